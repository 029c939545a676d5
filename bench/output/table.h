/* A sheet as text: for the terminal, as Markdown, or as JSON Lines. */
#ifndef BENCH_TABLE_H
#define BENCH_TABLE_H

#include "harness/sheet.h"

#include <stdio.h>

enum table_style {
    TABLE_PLAIN,
    TABLE_MARKDOWN
};

/* The rows, each bar that they allow to be judged, and the ratios to another revision. */
void table_write(FILE *file, const struct sheet *sheet, enum table_style style);

/* One line for each row, and for each ratio to another revision. */
void table_write_json(FILE *file, const struct sheet *sheet);

#endif
