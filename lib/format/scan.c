#include "format/scan.h"

#include "os/cpu.h"

#define READ_AHEAD_BYTES 2048U
#define GROUP 4U /* records that are verified together */

WEIR_SCAN_INLINE void note_headers(struct weir_scan *scan, const uint8_t *body)
{
    if (__builtin_expect(weir_load16(body + 6) != 0, 0)) {
        scan->has_met_headers = true;
    }
}

/* Follows a message with the rest of its batch, up to `end`. Returns where it has stopped. */
WEIR_SCAN_INLINE struct weir_message *decode_rest(struct weir_scan *scan,
                                                  struct weir_message *restrict out,
                                                  const struct weir_message *end, bool is_trusted)
{
    const struct weir_message first = out[-1];
    const struct weir_batch_header batch = scan->batch;
    const bool fast = scan->has_fast_crc;
    const uint8_t *head = scan->next;
    const uint8_t *const limit = head + scan->left;
    uint32_t number = scan->index - batch.first_index;
    for (uint64_t offset = first.next_offset;
         out < end && (size_t)(limit - head) >= WEIR_BATCHED_LEAST; offset++) {
        const uint8_t *body = head + WEIR_BATCHED_HEAD;
        const uint32_t numbers = weir_load32(head + 4) ^ batch.key;
        const uint32_t size = weir_body_size(body);
        if ((uint16_t)numbers != number || size == 0 || size > (size_t)(limit - body) ||
            (!is_trusted &&
             !weir_batched_verifies(head, batch.key, weir_body_sum(fast, body, size)))) {
            break;
        }
        if (!is_trusted && (size_t)(limit - head) > READ_AHEAD_BYTES + WEIR_PREFETCH_REACH) {
            weir_prefetch_span(head + READ_AHEAD_BYTES, size, false);
        }
        struct weir_record record = {batch.origin, batch.first_index + number++, size,
                                     WEIR_BATCHED_HEAD + size};
        record.origin.sequence += numbers >> 16U;
        note_headers(scan, body);
        weir_record_decode(out++, body, &record, offset, &first);
        head = body + size;
    }
    scan->left = (uint32_t)(limit - head);
    scan->next = head;
    scan->index = batch.first_index + number;
    return out;
}

/* Each is a function of its own, so that its loop has all the registers. */
static __attribute__((noinline)) struct weir_message *
decode_trusted(struct weir_scan *scan, struct weir_message *out, const struct weir_message *end)
{
    return decode_rest(scan, out, end, true);
}

static __attribute__((noinline)) struct weir_message *
decode_verified(struct weir_scan *scan, struct weir_message *out, const struct weir_message *end)
{
    return decode_rest(scan, out, end, false);
}

/* From one record to the next, if it is like the last, whose body is `last`. */
static size_t stride_after(const struct weir_scan *scan, const uint8_t *last)
{
    return WEIR_BATCHED_HEAD + (size_t)(scan->next - last);
}

/*
 * Counts records that have the sizes of the last and verify, in whole groups. The sums of a group
 * are worked out side by side, so none waits for the instruction's result, or needs combining.
 */
static __attribute__((noinline)) size_t count_sound_alike(const struct weir_scan *scan,
                                                          const uint8_t *last, size_t most)
{
    const size_t stride = stride_after(scan, last);
    const uint64_t sizes = weir_load64(last);
    const uint32_t key = scan->batch.key;
    const uint8_t *head = scan->next;
    size_t left = scan->left;
    size_t count = 0;
    if (!scan->has_fast_crc || stride > WEIR_CRC_SHORT_BYTES) {
        return 0;
    }
    for (; most - count >= GROUP && left >= GROUP * stride &&
           weir_load64(head + WEIR_BATCHED_HEAD) == sizes;
         count += GROUP, head += GROUP * stride, left -= GROUP * stride) {
        const uint8_t *ahead =
            left > READ_AHEAD_BYTES + GROUP * stride ? head + READ_AHEAD_BYTES : head;
        uint64_t sums[GROUP] = {WEIR_CRC_START, WEIR_CRC_START, WEIR_CRC_START, WEIR_CRC_START};
        for (size_t at = WEIR_BATCHED_HEAD; at < stride; at += 8) {
            weir_prefetch(ahead + GROUP * at, false);
#pragma GCC unroll 4
            for (size_t record = 0; record < GROUP; record++) {
                sums[record] =
                    weir_crc32c_instruction(sums[record], weir_load64(head + record * stride + at));
            }
        }
#pragma GCC unroll 4
        for (size_t record = 0; record < GROUP; record++) {
            if (!weir_batched_verifies(head + record * stride, key, (uint32_t)sums[record])) {
                return count + record;
            }
        }
    }
    return count;
}

/* Two neighbouring fields of a message. Decoding is bound by its stores, and a pair takes one. */
typedef uintptr_t __attribute__((vector_size(2 * sizeof(uintptr_t)))) address_pair;
typedef uint64_t __attribute__((vector_size(2 * sizeof(uint64_t)))) number_pair;

#define STORE_PAIR(message, first, second, pair)                                                   \
    do {                                                                                           \
        _Static_assert(offsetof(struct weir_message, second) ==                                    \
                           offsetof(struct weir_message, first) + sizeof(pair) / 2,                \
                       "they are neighbours");                                                     \
        memcpy((char *)(message) + offsetof(struct weir_message, first), &(pair), sizeof(pair));   \
    } while (0)

/*
 * As decode_trusted, while records have the sizes of the last message, whose body is `last`. Most
 * fields then stay or move in step, and no record's place waits for the one before.
 */
static __attribute__((noinline)) struct weir_message *
decode_alike(struct weir_scan *scan, const uint8_t *last, struct weir_message *restrict out,
             const struct weir_message *end)
{
    const size_t same_from = offsetof(struct weir_message, stored_ns);
    const uint64_t sizes = weir_load64(last);
    const size_t stride = stride_after(scan, last);
    const struct weir_batch_header batch = scan->batch;
    const uint8_t *head = scan->next;
    uint32_t number = scan->index - batch.first_index;
    struct weir_message like = out[-1];
    const address_pair key_step = {0, like.key != NULL ? stride : 0};
    address_pair topic_and_key = {(uintptr_t)like.topic, (uintptr_t)like.key};
    address_pair headers_and_value = {(uintptr_t)like.headers, (uintptr_t)like.value};
    number_pair offsets = {like.offset, like.offset};
    number_pair next_and_count = {like.next_offset, 1};
    like.stored_size = (uint32_t)stride;
    end = out + weir_min((uint64_t)(end - out), scan->left / stride);
    for (; out < end; out++, head += stride, number++) {
        const uint8_t *body = head + WEIR_BATCHED_HEAD;
        const uint32_t numbers = weir_load32(head + 4) ^ batch.key;
        if ((uint16_t)numbers != number || weir_load64(body) != sizes) {
            break;
        }
        const number_pair id = {like.producer_id, batch.origin.sequence + (numbers >> 16U)};
        const uint64_t timestamp_ns = (uint64_t)weir_body_timestamp(body);
        const number_pair times = {timestamp_ns, timestamp_ns};
        topic_and_key += key_step;
        headers_and_value += stride;
        offsets += 1;
        next_and_count += (number_pair){1, 0};
        STORE_PAIR(out, topic, key, topic_and_key);
        STORE_PAIR(out, headers, value, headers_and_value);
        STORE_PAIR(out, offset, first_offset, offsets);
        STORE_PAIR(out, next_offset, count, next_and_count);
        STORE_PAIR(out, producer_id, sequence, id);
        STORE_PAIR(out, timestamp_ns, first_ns, times);
        memcpy((char *)out + same_from, (const char *)&like + same_from, sizeof like - same_from);
    }
    scan->left -= (uint32_t)(head - scan->next);
    scan->next = head;
    scan->index = batch.first_index + number;
    return out;
}

size_t weir_scan_decode(struct weir_scan *scan, uint64_t base, const struct weir_message *blank,
                        struct weir_message *messages, size_t most)
{
    struct weir_message *out = messages;
    const struct weir_message *end = messages + most;
    struct weir_record record;
    for (const uint8_t *body = NULL; out < end && (body = weir_scan_peek(scan, &record)) != NULL;) {
        if (!scan->is_trusted && scan->left > READ_AHEAD_BYTES + WEIR_PREFETCH_REACH) {
            weir_prefetch_span(scan->next + READ_AHEAD_BYTES, record.body_size, false);
        }
        note_headers(scan, body);
        weir_record_decode(out++, body, &record, base + scan->index, blank);
        weir_scan_step(scan, body, &record);
        if (weir_batch_holds(&scan->batch, scan->index)) {
            const struct weir_message *stop =
                out + weir_min(scan->batch.first_index + scan->batch.count - scan->index,
                               (uint64_t)(end - out));
            const struct weir_message *sound =
                scan->is_trusted ? stop : out + count_sound_alike(scan, body, (size_t)(stop - out));
            out = sound > out ? decode_alike(scan, body, out, sound) : out;
            out = (scan->is_trusted ? decode_trusted : decode_verified)(scan, out, stop);
        }
    }
    return (size_t)(out - messages);
}
