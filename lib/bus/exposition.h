/*
 * Prometheus's text format, written into a caller's buffer as snprintf would: what does not fit is
 * counted and dropped. Nothing here depends on the locale.
 */
#ifndef WEIR_BUS_EXPOSITION_H
#define WEIR_BUS_EXPOSITION_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct weir_exposition {
    char *text;
    size_t capacity;
    uint64_t length; /* of the whole text, whether it fits or not */
    bool has_labels; /* the sample being written has opened its braces */
};

void weir_exposition_family(struct weir_exposition *out, const char *name, const char *type,
                            const char *help);

/* A sample is its name, any number of labels and one value. */
void weir_exposition_name(struct weir_exposition *out, const char *name);
/* Bytes that are not printable UTF-8 become U+FFFD, since one would spoil the whole scrape. */
void weir_exposition_label(struct weir_exposition *out, const char *label, const char *value);
void weir_exposition_label_number(struct weir_exposition *out, const char *label, uint64_t value);
void weir_exposition_count(struct weir_exposition *out, uint64_t value);
void weir_exposition_seconds(struct weir_exposition *out, int64_t value_ns);

/* Ends what fits with a NUL. */
void weir_exposition_finish(struct weir_exposition *out);

#endif
