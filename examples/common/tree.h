/* Temporary directories. A call that returns false has set errno. */
#ifndef WEIR_EXAMPLES_TREE_H
#define WEIR_EXAMPLES_TREE_H

#include <stdbool.h>
#include <stddef.h>

/* $TMPDIR, or /tmp. */
const char *tree_temporary_parent(void);

/* Makes an empty directory PREFIX.XXXXXX there, and gives its path. */
bool tree_make_temporary(const char *prefix, char *path, size_t capacity);

/* Removes a directory with all that is in it, and follows no links. */
bool tree_remove(const char *path);

#endif
