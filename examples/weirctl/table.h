/* Lines up text in columns. */
#ifndef WEIRCTL_TABLE_H
#define WEIRCTL_TABLE_H

#include "buffer.h"

/*
 * Adds `rows` to `out` and frees them. Cells are parted by tabs, and each row ends with LF.
 * `alignment` has an l or an r for each column. Widths are counted in bytes, so text that may not
 * be ASCII belongs in the last column.
 */
void table_finish(struct buffer *out, struct buffer *rows, const char *alignment);

#endif
