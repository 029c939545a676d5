/* What a trace calls its columns: the standard names, or those that --columns gives. */
#ifndef ALARM_STORM_COLUMNS_H
#define ALARM_STORM_COLUMNS_H

#include "failure.h"

#define COLUMNS_SYNTAX "kind=NAME,device=NAME,start=NAME[,end=NAME]"
#define COLUMNS_MAX_NAME_BYTES 120

enum column {
    COLUMN_KIND,
    COLUMN_DEVICE,
    COLUMN_START,
    COLUMN_END, /* the only one that a trace can do without */
    COLUMN_COUNT,
};

struct columns {
    char names[COLUMN_COUNT][COLUMNS_MAX_NAME_BYTES + 1]; /* only the end's may be empty */
    bool are_given;
};

/* How well a header's cell fits a name, from worst to best. */
enum likeness {
    LIKENESS_NONE,
    LIKENESS_LOOSE, /* apart from ASCII letter case, blanks and punctuation */
    LIKENESS_EXACT,
};

extern const struct columns columns_standard;

/* Reads COLUMNS_SYNTAX, in any order. A name may be quoted as a cell of a CSV file is. */
bool columns_parse(struct columns *columns, const char *text, struct failure *failure);

enum likeness columns_compare(const struct columns *columns, enum column column, const char *cell);

#endif
