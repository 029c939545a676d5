/*
 * What a message may have beside its key, headers and value. It lies among the headers, as the
 * first, with a size of name that no header can have. So it travels with any copy of them, and a
 * message that has none pays nothing.
 *
 *   0 WEIR_EXTRAS_MARK, 2 the size of all this, 4 flags
 *   then a deadline: an age of the store, and a timestamp or 0
 *   then an id: its size in one byte, and its bytes
 */
#ifndef WEIR_FORMAT_EXTRAS_H
#define WEIR_FORMAT_EXTRAS_H

#include <stdbool.h>

#include <weir.h>

#include "base/bytes.h"

#define WEIR_EXTRAS_MARK 0xffffU
#define WEIR_EXTRAS_LEAST 5U
#define WEIR_DEADLINE_BYTES 16U
#define WEIR_EXTRAS_MOST (WEIR_EXTRAS_LEAST + WEIR_DEADLINE_BYTES + 1 + WEIR_MAX_DEDUP_ID_BYTES)

#define WEIR_EXTRA_TOMBSTONE 0x01U
#define WEIR_EXTRA_DEADLINE 0x02U
#define WEIR_EXTRA_ID 0x04U

/* One moment, on both clocks. */
struct weir_moment {
    int64_t age_ns;
    int64_t wall_ns; /* 0 if that clock is not set */
};

struct weir_extras {
    const uint8_t *deadline; /* or NULL */
    const uint8_t *id;       /* or NULL */
    uint32_t id_size;
    uint32_t size; /* that they take of the headers */
    bool is_tombstone;
};

/* A part that reaches past their end is left out. */
static inline struct weir_extras weir_extras_read(const uint8_t *headers, uint32_t headers_size)
{
    struct weir_extras extras = {0};
    if (headers_size < WEIR_EXTRAS_LEAST || weir_load16(headers) != WEIR_EXTRAS_MARK) {
        return extras;
    }
    const uint32_t flags = headers[4];
    const uint32_t id_at =
        WEIR_EXTRAS_LEAST + ((flags & WEIR_EXTRA_DEADLINE) != 0 ? WEIR_DEADLINE_BYTES : 0);
    extras.size =
        (uint32_t)weir_min(weir_max(weir_load16(headers + 2), WEIR_EXTRAS_LEAST), headers_size);
    extras.is_tombstone = (flags & WEIR_EXTRA_TOMBSTONE) != 0;
    if ((flags & WEIR_EXTRA_DEADLINE) != 0 && id_at <= extras.size) {
        extras.deadline = headers + WEIR_EXTRAS_LEAST;
    }
    if ((flags & WEIR_EXTRA_ID) != 0 && id_at < extras.size &&
        headers[id_at] < extras.size - id_at) {
        extras.id = headers + id_at + 1;
        extras.id_size = headers[id_at];
    }
    return extras;
}

static inline struct weir_extras weir_extras_of(const struct weir_message *message)
{
    return weir_extras_read(message->headers, message->headers_size);
}

/* The time from `now` until the first clock reaches a deadline, or 0. */
static inline int64_t weir_deadline_left_ns(const uint8_t *deadline, struct weir_moment now)
{
    const uint64_t wall_ns = weir_load64(deadline + 8);
    return (int64_t)weir_min(
        weir_less(weir_load64(deadline), (uint64_t)now.age_ns),
        wall_ns == 0 ? INT64_MAX : weir_min(weir_less(wall_ns, (uint64_t)now.wall_ns), INT64_MAX));
}

/* The bytes that those of an envelope take. */
static inline uint32_t weir_extras_measure(const struct weir_envelope *envelope)
{
    const uint32_t parts =
        (envelope->ttl_ns > 0 ? WEIR_DEADLINE_BYTES : 0) +
        (envelope->dedup_id != NULL ? 1U + (uint8_t)envelope->dedup_id_size : 0U);
    return parts != 0 || (envelope->flags & WEIR_ENVELOPE_TOMBSTONE) != 0
               ? WEIR_EXTRAS_LEAST + parts
               : 0;
}

/* Returns their size. `now` counts only for a deadline. */
static inline uint32_t weir_extras_write(const struct weir_envelope *envelope,
                                         struct weir_moment now, uint8_t *out)
{
    const uint32_t size = weir_extras_measure(envelope);
    if (size == 0) {
        return 0;
    }
    uint32_t flags = (envelope->flags & WEIR_ENVELOPE_TOMBSTONE) != 0 ? WEIR_EXTRA_TOMBSTONE : 0;
    uint8_t *part = out + WEIR_EXTRAS_LEAST;
    if (envelope->ttl_ns > 0) {
        const uint64_t ttl_ns = (uint64_t)envelope->ttl_ns;
        flags |= WEIR_EXTRA_DEADLINE;
        weir_store64(part, (uint64_t)now.age_ns + ttl_ns);
        weir_store64(part + 8, now.wall_ns == 0 ? 0 : (uint64_t)now.wall_ns + ttl_ns);
        part += WEIR_DEADLINE_BYTES;
    }
    if (envelope->dedup_id != NULL) {
        flags |= WEIR_EXTRA_ID;
        part[0] = (uint8_t)envelope->dedup_id_size;
        memcpy(part + 1, envelope->dedup_id, envelope->dedup_id_size);
    }
    weir_store16(out, WEIR_EXTRAS_MARK);
    weir_store16(out + 2, (uint16_t)size);
    out[4] = (uint8_t)flags;
    return size;
}

#endif
