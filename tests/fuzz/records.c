#include "records.h"

#include "format/record.h"

/* Both return the bytes that they have dealt with, or 0. */
static size_t repair_lone(uint8_t *head, size_t room, uint32_t salt)
{
    const bool fast = weir_crc32c_is_fast();
    const struct weir_record record = weir_lone_read_head(head, salt);
    if (record.body_size == 0 || record.stored_size > room) {
        return 0;
    }
    weir_lone_write_head(fast, head, salt, record.index, record.origin,
                         weir_body_sum(fast, head + WEIR_RECORD_HEAD, record.body_size));
    return record.stored_size;
}

static size_t repair_batch(uint8_t *header, size_t room, uint32_t salt, bool are_numbers_plain)
{
    const bool fast = weir_crc32c_is_fast();
    const uint64_t sizes = weir_load64(header + WEIR_RECORD_HEAD);
    if ((sizes & WEIR_BODY_IS_NONE) == 0) {
        return 0;
    }
    const uint32_t key =
        weir_batch_begin(fast, salt, weir_record_index(header, salt), weir_record_origin(header))
            .key;
    weir_store32(header, weir_crc32c_word(fast, key, sizes));
    size_t at = WEIR_BATCH_HEADER;
    for (uint32_t left = (uint16_t)(sizes >> 32U); left > 0 && at + WEIR_BATCHED_LEAST <= room;
         left--) {
        const uint32_t size = weir_body_size(header + at + WEIR_BATCHED_HEAD);
        const uint32_t numbers = weir_load32(header + at + 4) ^ (are_numbers_plain ? 0 : key);
        if (size == 0 || size > room - at - WEIR_BATCHED_HEAD) {
            break;
        }
        weir_batched_write_head(header + at, key, numbers & UINT16_MAX, numbers >> 16U,
                                weir_body_sum(fast, header + at + WEIR_BATCHED_HEAD, size));
        at += WEIR_BATCHED_HEAD + size;
    }
    return at;
}

void records_repair(uint8_t *bytes, size_t size, uint32_t salt, bool are_numbers_plain)
{
    for (size_t at = 0; at + WEIR_RECORD_LEAST <= size;) {
        size_t length = repair_lone(bytes + at, size - at, salt);
        length =
            length != 0 ? length : repair_batch(bytes + at, size - at, salt, are_numbers_plain);
        at += length != 0 ? length : 8;
    }
}
