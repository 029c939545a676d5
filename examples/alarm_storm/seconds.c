#include "seconds.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "units.h"

/* Close to the most that 64 bits of nanoseconds hold. */
#define MAX_SECONDS 9e9L

/* The years 2009 to 2036, as spreadsheets count days. */
#define FIRST_SERIAL_DAY 40000
#define LAST_SERIAL_DAY 50000

static const char digits[] = "0123456789";

struct seconds_reader seconds_start(char separator)
{
    /* Where the comma is the decimal mark, spreadsheets do not separate cells with it. */
    return (struct seconds_reader){.point.is_certain = separator == ','};
}

static bool parse_number(const char *text, long double *seconds)
{
    char copy[48];
    const size_t size = strlen(text);
    if (size == 0 || size >= sizeof copy || strspn(text, "0123456789.,eE+-") != size) {
        return false;
    }
    memcpy(copy, text, size + 1);
    char *comma = strchr(copy, ',');
    if (comma != NULL) {
        *comma = '.';
    }
    char *end;
    *seconds = strtold(copy, &end);
    return *end == '\0';
}

static void note_mark(struct seconds_reader *reader, const char *text, uint32_t line)
{
    const char *sign = strpbrk(text, ".,");
    if (sign == NULL) {
        return;
    }
    struct decimal_mark *mark = *sign == '.' ? &reader->point : &reader->comma;
    const size_t before = (size_t)(sign - text);
    const bool could_group = before >= 1 && before <= 3 && text[0] != '0' &&
                             strspn(sign + 1, digits) == 3 && sign[4] == '\0';
    if (!could_group) {
        mark->is_certain = true;
    } else if (mark->doubtful_line == 0) {
        mark->doubtful_line = line;
        snprintf(mark->doubtful_text, sizeof mark->doubtful_text, "%s", text);
    }
}

static void note_days(struct seconds_reader *reader, const char *text, uint32_t line,
                      long double number)
{
    const char *sign = strpbrk(text, ".,");
    if (number < FIRST_SERIAL_DAY || number > LAST_SERIAL_DAY) {
        reader->rules_out_days = true;
    } else if (sign != NULL && strspn(sign + 1, digits) > 3 && strpbrk(sign, "eE") == NULL &&
               reader->day_fraction_line == 0) {
        reader->day_fraction_line = line;
    }
}

const char *seconds_read(struct seconds_reader *reader, const char *text, uint32_t line,
                         int64_t *ns)
{
    long double seconds;
    if (parse_number(text, &seconds)) {
        if (seconds < 0 || seconds > MAX_SECONDS) {
            return "is outside 0 to 9000000000: times are in seconds";
        }
        note_mark(reader, text, line);
        note_days(reader, text, line, seconds);
        reader->has_numbers = true;
        *ns = (int64_t)(seconds * 1e9L + 0.5L);
    } else if (!units_parse_date(text, ns)) {
        return "is not a time: write seconds, such as 1500.25, or a date, such as "
               "2024-03-01T12:30:00";
    } else if (*ns < 0) {
        return "is before 1970";
    } else {
        reader->has_dates = true;
    }
    return reader->has_numbers && reader->has_dates
               ? "is unlike the times before it: use seconds or dates, not both"
               : NULL;
}

static bool settle_mark(const struct decimal_mark *mark, struct failure *failure)
{
    return mark->is_certain || mark->doubtful_line == 0 ||
           failure_set(failure,
                       "line %" PRIu32 ": the time \"%s\" is ambiguous: drop the thousands "
                       "separator, or if it is a fraction, write it as %s0",
                       mark->doubtful_line, mark->doubtful_text, mark->doubtful_text);
}

bool seconds_settle(const struct seconds_reader *reader, struct failure *failure)
{
    if (!reader->rules_out_days && reader->day_fraction_line != 0) {
        return failure_set(failure,
                           "line %" PRIu32
                           ": the times look like a spreadsheet's days: save them as ISO 8601 "
                           "dates, or if they are seconds, round them to three decimals",
                           reader->day_fraction_line);
    }
    return settle_mark(&reader->point, failure) && settle_mark(&reader->comma, failure);
}
