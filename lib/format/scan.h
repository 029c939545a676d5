/*
 * Reading consecutive records from memory, as fast as can be. It stops at the first that does not
 * verify or does not fit; log/walk.h is the careful way past that.
 */
#ifndef WEIR_FORMAT_SCAN_H
#define WEIR_FORMAT_SCAN_H

#include <weir.h>

#include "format/record.h"

struct weir_scan {
    const uint8_t *next;
    uint32_t left; /* bytes */
    uint32_t index;
    uint32_t salt;
    bool is_trusted;      /* the bodies need not be summed */
    bool has_met_headers; /* weir_scan_decode has, so some of its messages may have extras */
    bool has_fast_crc;
    struct weir_batch_header batch; /* the last that was entered */
};

#define WEIR_SCAN_INLINE static inline __attribute__((always_inline))

WEIR_SCAN_INLINE bool weir_scan_has(const struct weir_scan *scan, const struct weir_record *record,
                                    uint32_t head_size)
{
    return record->index == scan->index && record->body_size != 0 &&
           record->body_size <= scan->left - head_size;
}

WEIR_SCAN_INLINE const uint8_t *weir_scan_lone(const struct weir_scan *scan,
                                               struct weir_record *record)
{
    const uint8_t *body = scan->next + WEIR_RECORD_HEAD;
    *record = weir_lone_read_head(scan->next, scan->salt);
    return weir_scan_has(scan, record, WEIR_RECORD_HEAD) &&
                   (scan->is_trusted ||
                    weir_lone_verifies(scan->has_fast_crc, scan->next, scan->salt,
                                       weir_body_sum(scan->has_fast_crc, body, record->body_size)))
               ? body
               : NULL;
}

/* `skip` is the size of the header that lies before it, or 0. */
WEIR_SCAN_INLINE const uint8_t *weir_scan_batched(const struct weir_scan *scan,
                                                  const struct weir_batch_header *batch,
                                                  uint32_t skip, struct weir_record *record)
{
    if (scan->left < skip + WEIR_BATCHED_LEAST) {
        return NULL;
    }
    const uint8_t *head = scan->next + skip;
    const uint8_t *body = head + WEIR_BATCHED_HEAD;
    *record = weir_batched_read_head(head, batch);
    return weir_scan_has(scan, record, skip + WEIR_BATCHED_HEAD) &&
                   (scan->is_trusted ||
                    weir_batched_verifies(
                        head, batch->key,
                        weir_body_sum(scan->has_fast_crc, body, record->body_size)))
               ? body
               : NULL;
}

/* Returns the next record's body, or NULL. It may pass a header, but not the record. */
WEIR_SCAN_INLINE const uint8_t *weir_scan_peek(struct weir_scan *scan, struct weir_record *record)
{
    struct weir_batch_header batch;
    if (weir_batch_holds(&scan->batch, scan->index)) {
        return weir_scan_batched(scan, &scan->batch, 0, record);
    }
    if (scan->left < WEIR_RECORD_LEAST) {
        return NULL;
    }
    if (!weir_batch_read_header(scan->has_fast_crc, scan->next, scan->salt, &batch)) {
        return weir_scan_lone(scan, record);
    }
    const uint8_t *body = batch.first_index == scan->index
                              ? weir_scan_batched(scan, &batch, WEIR_BATCH_HEADER, record)
                              : NULL;
    if (body != NULL) {
        scan->batch = batch;
        scan->next += WEIR_BATCH_HEADER;
        scan->left -= WEIR_BATCH_HEADER;
    }
    return body;
}

WEIR_SCAN_INLINE void weir_scan_step(struct weir_scan *scan, const uint8_t *body,
                                     const struct weir_record *record)
{
    const uint8_t *end = body + record->body_size;
    scan->left -= (uint32_t)(end - scan->next);
    scan->next = end;
    scan->index++;
}

/* `blank` gives the topic, the partition and the tenure. */
static inline void weir_record_decode(struct weir_message *message, const uint8_t *body,
                                      const struct weir_record *record, uint64_t offset,
                                      const struct weir_message *blank)
{
    const uint32_t word = weir_load32(body);
    const uint32_t key_size = weir_load16(body + 4);
    const uint32_t headers_size = weir_load16(body + 6);
    const uint32_t value_at = weir_body_value_at(key_size, headers_size);
    const int64_t timestamp_ns = weir_body_timestamp(body);
    /* Field by field: for a literal, the compiler first clears the struct, and slowly. */
    message->topic = blank->topic;
    message->key = (word & WEIR_BODY_HAS_KEY) != 0 ? body + WEIR_BODY_HEAD : NULL;
    message->headers = body + WEIR_BODY_HEAD + key_size;
    message->value = body + value_at;
    message->offset = offset;
    message->first_offset = offset;
    message->next_offset = offset + 1;
    message->count = 1;
    message->producer_id = record->origin.producer_id;
    message->sequence = record->origin.sequence;
    message->timestamp_ns = timestamp_ns;
    message->first_ns = timestamp_ns;
    message->stored_ns = record->origin.stored_ns;
    message->key_size = key_size;
    message->headers_size = headers_size;
    message->value_size = (word & WEIR_BODY_SIZE_MASK) - value_at;
    message->stored_size = record->stored_size;
    message->partition = blank->partition;
    message->tenure = blank->tenure;
    message->kind = WEIR_KIND_MESSAGE;
    message->reason = 0;
    message->attempts = 0;
}

/* Decodes up to `most` records, and returns how many. `base` is their segment's first offset. */
size_t weir_scan_decode(struct weir_scan *scan, uint64_t base, const struct weir_message *blank,
                        struct weir_message *messages, size_t most);

#endif
