/*
 * What a message may have beside its key, headers and value. It lies among the headers, as the
 * first, with a size of name that no header can have. So it travels with any copy of them, and a
 * message that has none pays nothing.
 *
 *   0 WEIR_EXTRAS_MARK, 2 the size of all this, 4 flags
 */
#ifndef WEIR_FORMAT_EXTRAS_H
#define WEIR_FORMAT_EXTRAS_H

#include <stdbool.h>

#include <weir.h>

#include "base/bytes.h"

#define WEIR_EXTRAS_MARK 0xffffU
#define WEIR_EXTRAS_LEAST 5U
#define WEIR_EXTRA_TOMBSTONE 0x01U

/* The bytes that they take of a message's headers, or 0. */
static inline uint32_t weir_extras_size(const struct weir_message *message)
{
    const uint8_t *extras = message->headers;
    if (message->headers_size < WEIR_EXTRAS_LEAST || weir_load16(extras) != WEIR_EXTRAS_MARK) {
        return 0;
    }
    return (uint32_t)weir_min(weir_max(weir_load16(extras + 2), WEIR_EXTRAS_LEAST),
                              message->headers_size);
}

static inline uint32_t weir_extras_flags(const struct weir_message *message)
{
    return weir_extras_size(message) == 0 ? 0 : ((const uint8_t *)message->headers)[4];
}

static inline bool weir_extras_has_tombstone(const struct weir_message *message)
{
    return (weir_extras_flags(message) & WEIR_EXTRA_TOMBSTONE) != 0;
}

/* The bytes that those of an envelope take. */
static inline uint32_t weir_extras_measure(const struct weir_envelope *envelope)
{
    return (envelope->flags & WEIR_ENVELOPE_TOMBSTONE) != 0 ? WEIR_EXTRAS_LEAST : 0;
}

static inline uint32_t weir_extras_write(const struct weir_envelope *envelope, uint8_t *out)
{
    const uint32_t size = weir_extras_measure(envelope);
    if (size != 0) {
        weir_store16(out, WEIR_EXTRAS_MARK);
        weir_store16(out + 2, (uint16_t)size);
        out[4] = WEIR_EXTRA_TOMBSTONE;
    }
    return size;
}

#endif
