/*
 * Messages in a segment. A *record* is a body behind a head, and stands alone or in a batch.
 *
 *   lone     0 check, 4 index ^ salt, 8 time stored, 16 producer id, 24 sequence, 32 body
 *   header   0 check, 4 to 31 the same for the batch's first record,
 *           32 size and WEIR_BODY_IS_NONE, 36 count, 38 kind, 40 records
 *   batched  0 check, 4 (its number in the batch, its sequence less the first) ^ key, 8 body
 *
 * The index is the offset within the segment. The salt is new for each use of a segment's file, and
 * a batch's key follows from the salt and its header. So what an earlier use left does not verify,
 * and since both also hide the numbers, no value can be made to look like a run of heads.
 *
 * A batched record is as large as a ring's frame, so the drain copies frames and changes one word.
 */
#ifndef WEIR_FORMAT_RECORD_H
#define WEIR_FORMAT_RECORD_H

#include "format/body.h"

#define WEIR_RECORD_HEAD 32U /* of a lone one. None takes more, with its share of a header */
#define WEIR_RECORD_LEAST (WEIR_RECORD_HEAD + WEIR_BODY_HEAD)
#define WEIR_BATCH_HEADER 40U
#define WEIR_BATCHED_HEAD 8U
#define WEIR_BATCHED_LEAST (WEIR_BATCHED_HEAD + WEIR_BODY_HEAD)
#define WEIR_BATCH_BYTES 65536U /* at most, since a damaged header costs all of them */

#define WEIR_BATCH_PLAIN 0U

/* Where a record came from, and when. */
struct weir_origin {
    int64_t stored_ns;
    uint64_t producer_id;
    uint64_t sequence;
};

/* All zeros stand for none. */
struct weir_batch_header {
    struct weir_origin origin; /* of its first record */
    uint32_t key;
    uint32_t first_index;
    uint32_t count;
    uint32_t size;
};

/* What a head says. */
struct weir_record {
    struct weir_origin origin;
    uint32_t index;
    uint32_t body_size;   /* padded */
    uint32_t stored_size; /* the first of a batch counts its header */
};

static inline uint32_t weir_record_index(const uint8_t *head, uint32_t salt)
{
    return weir_load32(head + 4) ^ salt;
}

static inline struct weir_origin weir_record_origin(const uint8_t *head)
{
    return (struct weir_origin){(int64_t)weir_load64(head + 8), weir_load64(head + 16),
                                weir_load64(head + 24)};
}

static inline uint32_t weir_record_extend(bool fast, uint32_t state, uint64_t index,
                                          struct weir_origin origin)
{
    state = weir_crc32c_word(fast, state, index << 32U);
    state = weir_crc32c_word(fast, state, (uint64_t)origin.stored_ns);
    state = weir_crc32c_word(fast, state, origin.producer_id);
    return weir_crc32c_word(fast, state, origin.sequence);
}

static inline void weir_record_store_head(uint8_t *head, uint32_t check, uint32_t hidden_index,
                                          struct weir_origin origin)
{
    weir_store64(head, (uint64_t)hidden_index << 32U | check);
    weir_store64(head + 8, (uint64_t)origin.stored_ns);
    weir_store64(head + 16, origin.producer_id);
    weir_store64(head + 24, origin.sequence);
}

/* ---- Lone records ---- */

static inline void weir_lone_write_head(bool fast, uint8_t *head, uint32_t salt, uint32_t index,
                                        struct weir_origin origin, uint32_t body_sum)
{
    weir_record_store_head(head, weir_record_extend(fast, body_sum ^ salt, index, origin),
                           index ^ salt, origin);
}

/* From WEIR_RECORD_LEAST bytes. Its `body_size` is 0 if it is no lone record. */
static inline struct weir_record weir_lone_read_head(const uint8_t *head, uint32_t salt)
{
    const uint32_t body_size = weir_body_size(head + WEIR_RECORD_HEAD);
    return (struct weir_record){weir_record_origin(head), weir_record_index(head, salt), body_size,
                                WEIR_RECORD_HEAD + body_size};
}

static inline bool weir_lone_verifies(bool fast, const uint8_t *head, uint32_t salt,
                                      uint32_t body_sum)
{
    return weir_load32(head) == weir_record_extend(fast, body_sum ^ salt,
                                                   weir_record_index(head, salt),
                                                   weir_record_origin(head));
}

/* ---- Batches ---- */

/* Gives an empty batch, to which the caller adds each record's `count` and `size`. */
static inline struct weir_batch_header weir_batch_begin(bool fast, uint32_t salt, uint32_t index,
                                                        struct weir_origin origin)
{
    return (struct weir_batch_header){origin, weir_record_extend(fast, salt, index, origin), index,
                                      0, WEIR_BATCH_HEADER};
}

static inline void weir_batch_write_header(bool fast, uint8_t *header, uint32_t salt,
                                           const struct weir_batch_header *batch)
{
    const uint64_t sizes = (uint64_t)WEIR_BATCH_PLAIN << 48U | (uint64_t)batch->count << 32U |
                           WEIR_BODY_IS_NONE | batch->size;
    weir_record_store_head(header, weir_crc32c_word(fast, batch->key, sizes),
                           batch->first_index ^ salt, batch->origin);
    weir_store64(header + WEIR_RECORD_HEAD, sizes);
}

/* Returns whether it is a header, and verifies. */
static inline bool weir_batch_read_header(bool fast, const uint8_t *header, uint32_t salt,
                                          struct weir_batch_header *batch)
{
    const uint64_t sizes = weir_load64(header + WEIR_RECORD_HEAD);
    const uint32_t size = (uint32_t)sizes ^ WEIR_BODY_IS_NONE;
    if (size > WEIR_BATCH_BYTES || sizes >> 48U != WEIR_BATCH_PLAIN) {
        return false;
    }
    *batch =
        weir_batch_begin(fast, salt, weir_record_index(header, salt), weir_record_origin(header));
    batch->count = (uint32_t)(sizes >> 32U);
    batch->size = size;
    return weir_load32(header) == weir_crc32c_word(fast, batch->key, sizes) && batch->count > 0 &&
           size >= WEIR_BATCH_HEADER + batch->count * WEIR_BATCHED_LEAST && size % 8 == 0;
}

static inline bool weir_batch_holds(const struct weir_batch_header *batch, uint32_t index)
{
    return index - batch->first_index < batch->count;
}

/* What a batched record's check is XORed with. The factor is odd, so all numbers differ. */
static inline uint32_t weir_batched_salt(uint32_t key, uint32_t numbers)
{
    return key ^ numbers * 0x9e3779b1U;
}

static inline void weir_batched_write_head(uint8_t *head, uint32_t key, uint32_t number,
                                           uint32_t sequence_step, uint32_t body_sum)
{
    const uint32_t numbers = sequence_step << 16U | number;
    weir_store64(head,
                 (uint64_t)(numbers ^ key) << 32U | (body_sum ^ weir_batched_salt(key, numbers)));
}

/* From WEIR_BATCHED_LEAST bytes. Its `body_size` is 0 if it is no record. */
static inline struct weir_record weir_batched_read_head(const uint8_t *head,
                                                        const struct weir_batch_header *batch)
{
    const uint32_t numbers = weir_load32(head + 4) ^ batch->key;
    const uint32_t number = numbers & UINT16_MAX;
    const uint32_t body_size = weir_body_size(head + WEIR_BATCHED_HEAD);
    return (struct weir_record){{batch->origin.stored_ns, batch->origin.producer_id,
                                 batch->origin.sequence + (numbers >> 16U)},
                                batch->first_index + number,
                                body_size,
                                WEIR_BATCHED_HEAD + body_size +
                                    (number == 0 ? WEIR_BATCH_HEADER : 0)};
}

static inline bool weir_batched_verifies(const uint8_t *head, uint32_t key, uint32_t body_sum)
{
    return weir_load32(head) == (body_sum ^ weir_batched_salt(key, weir_load32(head + 4) ^ key));
}

#endif
