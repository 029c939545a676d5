/*
 * Sizes, spans of time and dates, as people write them and read them.
 *
 * A parser takes the whole text or none of it, and leaves its result alone when it refuses.
 * Nothing depends on the locale or the time zone.
 */
#ifndef WEIR_EXAMPLES_UNITS_H
#define WEIR_EXAMPLES_UNITS_H

#include <stdbool.h>
#include <stdint.h>

/* Decimal digits only: no sign, no space. */
bool units_parse_count(const char *text, uint64_t *count);

/* 4096, 64K, 1.5G, 16MiB or 16mb. Every suffix is a power of two. */
bool units_parse_size(const char *text, uint64_t *bytes);

/* 500ms, 1.5s, 5m, 2h or 7d; also ns and us. Only zero may go without a unit. */
bool units_parse_span(const char *text, int64_t *ns);

/*
 * ISO 8601, as nanoseconds since 1970: 2024-03-01, 2024-03-01T12:30 or
 * "2024-03-01 12:30:05.25+01:00". Without a zone, the time is UTC.
 */
bool units_parse_date(const char *text, int64_t *ns);

/* Returned by value, so that several can be arguments of one printf. */
struct units_text {
    char text[32];
};

/* Both round, for people to read: "1.5 MiB", "2.0 s". */
struct units_text units_format_size(uint64_t bytes);
struct units_text units_format_span(int64_t ns);

/* In the largest unit that divides it: "200 B", "64 KiB". */
struct units_text units_format_exact_size(uint64_t bytes);

#endif
