/*
 * One message as it is stored.
 *
 *   head  0 checksum, 4 index ^ salt, 8 time stored, 16 producer id, 24 sequence
 *   body  0 size and flags, 4 key size, 6 headers size, 8 timestamp,
 *        16 key and headers padded to 8, value padded to 8
 *
 * The producer writes the body into its ring and checksums it; the drain adds the head and extends
 * that checksum. The index is the offset within the segment. The salt is new for each use of a
 * segment's file, so what an earlier use left there does not verify, and since it also hides the
 * index, no value can be made to look like a run of heads.
 */
#ifndef WEIR_FORMAT_RECORD_H
#define WEIR_FORMAT_RECORD_H

#include <weir.h>

#include "base/crc32c.h"

#define WEIR_RECORD_HEAD 32U
#define WEIR_BODY_HEAD 16U
#define WEIR_RECORD_LEAST (WEIR_RECORD_HEAD + WEIR_BODY_HEAD)

#define WEIR_BODY_SIZE_MASK 0x3fffffffU
#define WEIR_BODY_HAS_KEY 0x40000000U
#define WEIR_BODY_COMPRESSED 0x80000000U /* reserved: never written, and not read as a message */

/* A header is its name's size, its value's size, the name, a NUL and the value. */
#define WEIR_HEADER_OVERHEAD 5U

/* A body on its way from a ring to a log. */
struct weir_entry {
    const uint8_t *body;
    uint64_t sequence;
    uint32_t size; /* padded */
    uint32_t checksum;
};

static inline uint32_t weir_body_value_at(uint32_t key_size, uint32_t headers_size)
{
    return WEIR_BODY_HEAD + weir_pad8(key_size + headers_size);
}

static inline int64_t weir_body_timestamp(const uint8_t *body)
{
    return (int64_t)weir_load64(body + 8);
}

static inline uint32_t weir_record_index(const uint8_t *record, uint32_t salt)
{
    return weir_load32(record + 4) ^ salt;
}

static inline int64_t weir_record_stored_ns(const uint8_t *record)
{
    return (int64_t)weir_load64(record + 8);
}

static inline uint64_t weir_record_producer(const uint8_t *record)
{
    return weir_load64(record + 16);
}

static inline uint64_t weir_record_sequence(const uint8_t *record)
{
    return weir_load64(record + 24);
}

/* From the first WEIR_RECORD_LEAST bytes: the padded size, or 0 if the sizes make no sense. */
static inline uint32_t weir_record_size(const uint8_t *record)
{
    const uint8_t *body = record + WEIR_RECORD_HEAD;
    const uint32_t word = weir_load32(body);
    const uint32_t size = word & WEIR_BODY_SIZE_MASK;
    const uint32_t value_at = weir_body_value_at(weir_load16(body + 4), weir_load16(body + 6));
    if (size < value_at || (word & WEIR_BODY_COMPRESSED) != 0) {
        return 0;
    }
    return WEIR_RECORD_HEAD + weir_pad8(size);
}

static inline uint32_t weir_record_extend(bool fast, uint32_t state, uint64_t index,
                                          uint64_t stored_ns, uint64_t producer, uint64_t sequence)
{
    const uint64_t words[] = {index << 32U, stored_ns, producer, sequence};
    if (!fast) {
        for (size_t at = 0; at < sizeof words / sizeof *words; at++) {
            state = weir_crc32c_word_portable(state, words[at]);
        }
        return state;
    }
    const uint64_t half =
        weir_crc32c_instruction(weir_crc32c_instruction(state, words[0]), words[1]);
    return (uint32_t)weir_crc32c_instruction(weir_crc32c_instruction(half, words[2]), words[3]);
}

/* The checksum that a record with this head and this checksum of its body must carry. */
static inline uint32_t weir_record_checksum(bool fast, const uint8_t *record, uint32_t salt,
                                            uint32_t body_checksum)
{
    return weir_record_extend(fast, body_checksum ^ salt, weir_record_index(record, salt),
                              weir_load64(record + 8), weir_record_producer(record),
                              weir_record_sequence(record));
}

static inline bool weir_record_verifies(bool fast, const uint8_t *record, uint32_t size,
                                        uint32_t salt)
{
    const uint32_t body_checksum =
        weir_crc32c_words(fast, WEIR_CRC_START, record + WEIR_RECORD_HEAD, size - WEIR_RECORD_HEAD);
    return weir_load32(record) == weir_record_checksum(fast, record, salt, body_checksum);
}

/*
 * From the first WEIR_RECORD_LEAST bytes: the record's size if it has an index from `first_index`
 * to `last_index` and fits into `room`, and otherwise 0. Its checksum is still to be verified.
 */
static inline uint32_t weir_record_probe(const uint8_t *record, uint32_t salt, uint32_t first_index,
                                         uint32_t last_index, uint32_t room)
{
    const uint32_t size = weir_record_size(record);
    const uint32_t index = weir_record_index(record, salt);
    /* An index below the range wraps round, so one comparison tests both ends. */
    return index - first_index <= last_index - first_index && size <= room ? size : 0;
}

/* `origin` gives the topic, the partition and the tenure. */
static inline void weir_record_decode(struct weir_message *message, const uint8_t *record,
                                      uint32_t size, uint64_t offset,
                                      const struct weir_message *origin)
{
    const uint8_t *body = record + WEIR_RECORD_HEAD;
    const uint32_t word = weir_load32(body);
    const uint32_t key_size = weir_load16(body + 4);
    const uint32_t headers_size = weir_load16(body + 6);
    const uint32_t value_at = weir_body_value_at(key_size, headers_size);
    const int64_t timestamp_ns = weir_body_timestamp(body);
    /* Field by field: for a literal, the compiler first clears the struct, and slowly. */
    message->topic = origin->topic;
    message->key = (word & WEIR_BODY_HAS_KEY) != 0 ? body + WEIR_BODY_HEAD : NULL;
    message->headers = body + WEIR_BODY_HEAD + key_size;
    message->value = body + value_at;
    message->offset = offset;
    message->first_offset = offset;
    message->next_offset = offset + 1;
    message->count = 1;
    message->producer_id = weir_record_producer(record);
    message->sequence = weir_record_sequence(record);
    message->timestamp_ns = timestamp_ns;
    message->first_ns = timestamp_ns;
    message->stored_ns = weir_record_stored_ns(record);
    message->key_size = key_size;
    message->headers_size = headers_size;
    message->value_size = (word & WEIR_BODY_SIZE_MASK) - value_at;
    message->stored_size = size;
    message->partition = origin->partition;
    message->tenure = origin->tenure;
    message->kind = WEIR_KIND_MESSAGE;
    message->reason = 0;
    message->attempts = 0;
}

/* What the records of one append share. */
struct weir_append_origin {
    uint64_t producer_id;
    int64_t stored_ns;
};

static inline void weir_record_write_head(bool fast, uint8_t *record, uint32_t salt, uint32_t index,
                                          struct weir_append_origin stamp,
                                          const struct weir_entry *entry)
{
    const uint32_t checksum =
        weir_record_extend(fast, entry->checksum ^ salt, index, (uint64_t)stamp.stored_ns,
                           stamp.producer_id, entry->sequence);
    weir_store64(record, (uint64_t)(index ^ salt) << 32U | checksum);
    weir_store64(record + 8, (uint64_t)stamp.stored_ns);
    weir_store64(record + 16, stamp.producer_id);
    weir_store64(record + 24, entry->sequence);
}

#endif
