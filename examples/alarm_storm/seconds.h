/*
 * The times of one trace: numbers of seconds, or ISO 8601 dates, but not both.
 *
 * "1.500" is one and a half in some countries and fifteen hundred in others. It is read as a
 * fraction, and the file is refused in the end unless something in it shows that to be right.
 * So is a file whose every time could be a date that a spreadsheet wrote as a number of days.
 */
#ifndef ALARM_STORM_SECONDS_H
#define ALARM_STORM_SECONDS_H

#include <stdint.h>

#include "failure.h"

struct decimal_mark {
    bool is_certain;
    uint32_t doubtful_line; /* the first with a number that could be read both ways, or 0 */
    char doubtful_text[8];
};

struct seconds_reader {
    bool has_numbers;
    bool has_dates;
    bool rules_out_days;        /* a number is not a day that a spreadsheet might mean */
    uint32_t day_fraction_line; /* the first with more decimals than milliseconds need, or 0 */
    struct decimal_mark point;
    struct decimal_mark comma;
};

struct seconds_reader seconds_start(char separator);

/* Returns NULL, or what is wrong with `text`, worded to follow it in a sentence. */
const char *seconds_read(struct seconds_reader *reader, const char *text, uint32_t line,
                         int64_t *ns);

/* Fails if a number was doubtful, and no other settled it. */
bool seconds_settle(const struct seconds_reader *reader, struct failure *failure);

#endif
