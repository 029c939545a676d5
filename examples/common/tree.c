#include "tree.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

#define WALK_DESCRIPTORS 8

const char *tree_temporary_parent(void)
{
    const char *parent = getenv("TMPDIR");
    return parent != NULL && parent[0] != '\0' ? parent : "/tmp";
}

bool tree_make_temporary(const char *prefix, char *path, size_t capacity)
{
    (void)snprintf(path, capacity, "%s/%s.XXXXXX", tree_temporary_parent(), prefix);
    return mkdtemp(path) != NULL;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status;
    (void)type;
    (void)walk;
    return remove(path);
}

bool tree_remove(const char *path)
{
    return nftw(path, remove_entry, WALK_DESCRIPTORS, FTW_DEPTH | FTW_PHYS) == 0;
}
