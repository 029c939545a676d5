/*
 * Turns a dead letter back into the message that it was made from.
 *
 * Dead-lettering puts an origin, which starts with weir.topic, after a message's own headers. Only
 * the last origin is read and taken off. So a letter that was dead-lettered again goes back one
 * step, and is there the letter that it was before.
 */
#ifndef WEIRCTL_LETTER_H
#define WEIRCTL_LETTER_H

#include "buffer.h"

#include <weir.h>

#define LETTER_ID_PREFIX "requeue:"

/* Zero it once and reuse it. It points into the message, and lives until the next reading. */
struct letter {
    char topic[WEIR_NAME_SIZE];
    int64_t partition;             /* that it came from, or -1 */
    struct weir_envelope envelope; /* all of it but the partition */
    char dedup_id[sizeof LETTER_ID_PREFIX + WEIR_ID_SIZE];
    struct buffer headers; /* check its `has_failed` */
};

/* Returns NULL, or why the letter must not be sent. */
const char *letter_read(struct letter *letter, const struct weir_message *message);

void letter_free(struct letter *letter);

#endif
