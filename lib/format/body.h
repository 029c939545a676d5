/*
 * A message as its producer writes it into the ring. The same bytes go into the log.
 *
 *   0 size and flags, 4 key size, 6 headers size, 8 timestamp,
 *  16 key and headers padded to 8, value padded to 8
 *
 * The producer also sums it. Whatever holds a body ties that sum to its place, and nothing sums it
 * again but a reader.
 */
#ifndef WEIR_FORMAT_BODY_H
#define WEIR_FORMAT_BODY_H

#include "base/crc32c.h"

#define WEIR_BODY_HEAD 16U

#define WEIR_BODY_SIZE_MASK 0x3fffffffU
#define WEIR_BODY_HAS_KEY 0x40000000U
#define WEIR_BODY_IS_NONE 0x80000000U /* this word belongs to a batch's header */

/* A header is its name's size, its value's size, the name, a NUL and the value. */
#define WEIR_HEADER_OVERHEAD 5U

static inline uint32_t weir_body_value_at(uint32_t key_size, uint32_t headers_size)
{
    return WEIR_BODY_HEAD + weir_pad8(key_size + headers_size);
}

static inline int64_t weir_body_timestamp(const uint8_t *body)
{
    return (int64_t)weir_load64(body + 8);
}

/* From its head: the padded size, or 0 if the sizes make no sense. */
static inline uint32_t weir_body_size(const uint8_t *body)
{
    const uint32_t word = weir_load32(body);
    const uint32_t size = word & WEIR_BODY_SIZE_MASK;
    const uint32_t value_at = weir_body_value_at(weir_load16(body + 4), weir_load16(body + 6));
    return size < value_at || (word & WEIR_BODY_IS_NONE) != 0 ? 0 : weir_pad8(size);
}

static inline uint32_t weir_body_sum(bool fast, const uint8_t *body, uint32_t size)
{
    return weir_crc32c_words(fast, WEIR_CRC_START, body, size);
}

#endif
