/*
 * Reads one line of JSON Lines as a message to publish: the inverse of render_json.
 *
 * Fields that only describe where a message was, and unknown ones, are checked and passed over.
 * A field given twice is refused, since either choice would lose something.
 */
#ifndef WEIRCTL_RECORD_H
#define WEIRCTL_RECORD_H

#include "buffer.h"

#include <weir.h>

enum record_kind {
    RECORD_MESSAGE,
    RECORD_BLANK,
    RECORD_GAP,
    RECORD_BROKEN,
};

/* Zero it once and reuse it. Its pointers live until the next parse. */
struct record {
    struct weir_envelope envelope; /* all of it but the partition */
    const char *value;
    size_t value_size;
    int64_t partition;   /* that the message came from, or -1 */
    const char *problem; /* why a line is broken */
    size_t column;       /* where, in bytes from 1 */
    struct buffer bytes;
    struct buffer headers;
};

enum record_kind record_parse(struct record *record, const char *line, size_t size);
void record_free(struct record *record);

#endif
