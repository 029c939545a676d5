/*
 * Rewrites the measured parts of a Markdown page. Each stands between a line
 * `<!-- begin NAME -->` and a line `<!-- end NAME -->`. The rest of the page is kept as it is.
 */
#ifndef BENCH_PAGE_H
#define BENCH_PAGE_H

#include "harness/sheet.h"

/* The part that has the sheet's name. */
void page_put_sheet(const char *path, const struct sheet *sheet);

/* The part called "machine": this one, with the filesystem that holds `directory`. */
void page_put_machine(const char *path, const char *directory);

#endif
