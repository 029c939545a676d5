#include "units.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "macros.h"

#define BILLION INT64_C(1000000000)

struct unit {
    const char *name;
    uint64_t scale;
};

static const struct unit span_units[] = {
    {"ns", 1},           {"us", 1000},          {"ms", 1000000},        {"s", BILLION},
    {"m", 60 * BILLION}, {"h", 3600 * BILLION}, {"d", 86400 * BILLION},
};

struct decimal {
    uint64_t whole;
    uint64_t billionths;
};

static bool is_digit(char character)
{
    return character >= '0' && character <= '9';
}

/* Steps over the next character if it is one of `choices`. */
static bool take_one_of(const char **text, const char *choices)
{
    if (**text == '\0' || strchr(choices, **text) == NULL) {
        return false;
    }
    ++*text;
    return true;
}

static bool take_whole(const char **text, uint64_t *whole)
{
    const char *first = *text;
    for (*whole = 0; is_digit(**text); ++*text) {
        const uint64_t digit = (uint64_t)(**text - '0');
        if (*whole > (UINT64_MAX - digit) / 10) {
            return false;
        }
        *whole = *whole * 10 + digit;
    }
    return *text != first;
}

/* Reads what follows a decimal point. Digits past the ninth count for nothing. */
static bool take_fraction(const char **text, uint64_t *billionths)
{
    const char *first = *text;
    *billionths = 0;
    for (uint64_t weight = BILLION / 10; is_digit(**text); ++*text) {
        *billionths += weight * (uint64_t)(**text - '0');
        weight /= 10;
    }
    return *text != first;
}

static bool take_decimal(const char **text, struct decimal *number)
{
    number->billionths = 0;
    if (!take_whole(text, &number->whole)) {
        return false;
    }
    return !take_one_of(text, ".") || take_fraction(text, &number->billionths);
}

static bool multiply(struct decimal number, uint64_t scale, uint64_t limit, uint64_t *product)
{
    /* Split so that neither term can overflow. */
    const uint64_t fraction =
        scale / BILLION * number.billionths + scale % BILLION * number.billionths / BILLION;
    if (number.whole > (limit - fraction) / scale) {
        return false;
    }
    *product = number.whole * scale + fraction;
    return true;
}

bool units_parse_count(const char *text, uint64_t *count)
{
    uint64_t whole = 0;
    if (!take_whole(&text, &whole) || *text != '\0') {
        return false;
    }
    *count = whole;
    return true;
}

/* Returns 0 for a suffix that is not a unit of size. */
static uint64_t size_scale(const char *suffix)
{
    static const char *const prefixes[] = {"kK", "mM", "gG", "tT"};
    for (size_t index = 0; index < COUNT_OF(prefixes); index++) {
        if (take_one_of(&suffix, prefixes[index])) {
            const bool known =
                *suffix == '\0' || strcasecmp(suffix, "b") == 0 || strcasecmp(suffix, "ib") == 0;
            return known ? UINT64_C(1024) << (10 * index) : 0;
        }
    }
    return *suffix == '\0' || strcasecmp(suffix, "b") == 0 ? 1 : 0;
}

bool units_parse_size(const char *text, uint64_t *bytes)
{
    struct decimal number;
    if (!take_decimal(&text, &number)) {
        return false;
    }
    (void)take_one_of(&text, " ");
    const uint64_t scale = size_scale(text);
    if (scale == 0 || (scale == 1 && number.billionths != 0)) {
        return false;
    }
    return multiply(number, scale, UINT64_MAX, bytes);
}

/* Case matters here: nobody who writes 1M means a minute. */
static uint64_t span_scale(const char *suffix)
{
    for (size_t index = 0; index < COUNT_OF(span_units); index++) {
        if (strcmp(suffix, span_units[index].name) == 0) {
            return span_units[index].scale;
        }
    }
    return 0;
}

bool units_parse_span(const char *text, int64_t *ns)
{
    struct decimal number;
    uint64_t product = 0;
    if (!take_decimal(&text, &number)) {
        return false;
    }
    (void)take_one_of(&text, " ");
    const bool bare_zero = *text == '\0' && number.whole == 0 && number.billionths == 0;
    const uint64_t scale = bare_zero ? 1 : span_scale(text);
    if (scale == 0 || !multiply(number, scale, INT64_MAX, &product)) {
        return false;
    }
    *ns = (int64_t)product;
    return true;
}

/* Reads exactly `width` digits that make a number from `low` to `high`. */
static bool take_field(const char **text, int width, int64_t low, int64_t high, int64_t *field)
{
    *field = 0;
    for (; width > 0; width--, ++*text) {
        if (!is_digit(**text)) {
            return false;
        }
        *field = *field * 10 + (**text - '0');
    }
    return *field >= low && *field <= high;
}

static bool take_day(const char **text, int64_t *days)
{
    int64_t year = 0;
    int64_t month = 0;
    int64_t day = 0;
    /* These are the whole years that fit in 64 bits of nanoseconds. */
    if (!take_field(text, 4, 1678, 2261, &year) || !take_one_of(text, "-") ||
        !take_field(text, 2, 1, 12, &month) || !take_one_of(text, "-") ||
        !take_field(text, 2, 1, 31, &day)) {
        return false;
    }
    struct tm date = {.tm_year = (int)year - 1900, .tm_mon = (int)month - 1, .tm_mday = (int)day};
    const time_t seconds = timegm(&date);
    *days = seconds / 86400;
    /* timegm moves a day that the month lacks into the next month. */
    return seconds != -1 && date.tm_mday == day;
}

static bool take_time(const char **text, int64_t *ns)
{
    int64_t hour = 0;
    int64_t minute = 0;
    int64_t second = 0;
    uint64_t fraction = 0;
    if (!take_field(text, 2, 0, 23, &hour) || !take_one_of(text, ":") ||
        !take_field(text, 2, 0, 59, &minute)) {
        return false;
    }
    if (take_one_of(text, ":") && (!take_field(text, 2, 0, 60, &second) ||
                                   (take_one_of(text, ".,") && !take_fraction(text, &fraction)))) {
        return false;
    }
    *ns = ((hour * 60 + minute) * 60 + second) * BILLION + (int64_t)fraction;
    return true;
}

/* Reads the rest of the text: nothing, Z, +01, +0100 or +01:00. */
static bool parse_zone(const char *text, int64_t *east_ns)
{
    const int64_t sign = *text == '-' ? -1 : 1;
    int64_t hours = 0;
    int64_t minutes = 0;
    if (!take_one_of(&text, "+-")) {
        (void)take_one_of(&text, "Zz");
    } else if (!take_field(&text, 2, 0, 23, &hours) ||
               ((take_one_of(&text, ":") || *text != '\0') &&
                !take_field(&text, 2, 0, 59, &minutes))) {
        return false;
    }
    *east_ns = sign * (hours * 60 + minutes) * 60 * BILLION;
    return *text == '\0';
}

bool units_parse_date(const char *text, int64_t *ns)
{
    int64_t days = 0;
    int64_t time_ns = 0;
    int64_t east_ns = 0;
    if (!take_day(&text, &days)) {
        return false;
    }
    if (*text != '\0' &&
        !(take_one_of(&text, "Tt ") && take_time(&text, &time_ns) && parse_zone(text, &east_ns))) {
        return false;
    }
    *ns = days * 86400 * BILLION + time_ns - east_ns;
    return true;
}

struct units_text units_format_size(uint64_t bytes)
{
    static const char prefixes[] = "KMGTPE";
    struct units_text result;
    if (bytes < 1024) {
        (void)snprintf(result.text, sizeof result.text, "%" PRIu64 " B", bytes);
        return result;
    }
    size_t index = 0;
    while ((bytes >> (10 * index)) >= UINT64_C(1024) * 1024) {
        index++;
    }
    (void)snprintf(result.text, sizeof result.text, "%.1f %ciB",
                   (double)bytes / (double)(UINT64_C(1024) << (10 * index)), prefixes[index]);
    return result;
}

struct units_text units_format_exact_size(uint64_t bytes)
{
    static const char *const names[] = {"B", "KiB", "MiB", "GiB"};
    struct units_text result;
    size_t index = 0;
    for (; index + 1 < COUNT_OF(names) && bytes != 0 && bytes % 1024 == 0; index++) {
        bytes /= 1024;
    }
    (void)snprintf(result.text, sizeof result.text, "%" PRIu64 " %s", bytes, names[index]);
    return result;
}

struct units_text units_format_span(int64_t ns)
{
    struct units_text result = {"0 s"};
    size_t index = COUNT_OF(span_units) - 1;
    while (index > 0 && ns < (int64_t)span_units[index].scale) {
        index--;
    }
    if (ns != 0) {
        (void)snprintf(result.text, sizeof result.text, "%.1f %s",
                       (double)ns / (double)span_units[index].scale, span_units[index].name);
    }
    return result;
}
