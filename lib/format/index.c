#include "format/index.h"

#include "base/assert.h"
#include "base/crc32c.h"

#define TRAILER_MAGIC "weirindx"
#define TRAILER_WHOLE 1U
#define LEAST_STRIDE 16384U

uint32_t weir_footer_room(uint32_t capacity)
{
    return WEIR_TRAILER +
           WEIR_INDEX_ENTRY * (uint32_t)weir_min(capacity / LEAST_STRIDE, WEIR_INDEX_ENTRIES);
}

void weir_index_start(struct weir_index *index, uint32_t capacity)
{
    index->count = 0;
    index->stride = (uint32_t)weir_max(capacity / WEIR_INDEX_ENTRIES, LEAST_STRIDE);
    index->next_position = index->stride;
    index->is_whole = true;
    index->latest_ns = INT64_MIN;
}

void weir_index_add(struct weir_index *index, struct weir_record_place place)
{
    if (index->count < WEIR_INDEX_ENTRIES) {
        index->entries[index->count].place = place;
        index->entries[index->count].latest_ns = index->latest_ns;
        index->count++;
    }
    index->next_position = place.position + index->stride;
}

struct weir_record_place weir_index_find(const struct weir_index *index, uint32_t record)
{
    struct weir_record_place place = WEIR_FIRST_RECORD;
    for (uint32_t at = 0; at < index->count && index->entries[at].place.index <= record; at++) {
        place = index->entries[at].place;
    }
    return place;
}

struct weir_record_place weir_index_find_time(const struct weir_index *index, int64_t timestamp_ns)
{
    struct weir_record_place place = WEIR_FIRST_RECORD;
    for (uint32_t at = 0; at < index->count && index->entries[at].latest_ns < timestamp_ns; at++) {
        place = index->entries[at].place;
    }
    return place;
}

uint32_t weir_footer_encode(uint8_t footer[WEIR_FOOTER_MOST], const struct weir_index *index,
                            const struct weir_summary *summary, uint32_t salt)
{
    weir_assert(index->count <= WEIR_INDEX_ENTRIES);
    uint8_t *next = footer;
    uint32_t count = 0;
    for (; count < index->count && index->entries[count].place.position < summary->used; count++) {
        weir_store32(next, index->entries[count].place.index);
        weir_store32(next + 4, index->entries[count].place.position);
        weir_store64(next + 8, (uint64_t)index->entries[count].latest_ns);
        next += WEIR_INDEX_ENTRY;
    }
    const uint32_t size = count * WEIR_INDEX_ENTRY + WEIR_TRAILER;
    memcpy(next, TRAILER_MAGIC, sizeof TRAILER_MAGIC - 1);
    weir_store32(next + 8, count);
    weir_store32(next + 12, summary->used);
    weir_store32(next + 16, summary->span);
    weir_store32(next + 20, index->is_whole ? TRAILER_WHOLE : 0);
    weir_store64(next + 24, (uint64_t)index->latest_ns);
    weir_store64(next + 32, (uint64_t)summary->last_append_ns);
    weir_store32(next + 40, salt);
    weir_store32(next + 44, weir_crc32c(0, footer, size - 4));
    return size;
}

static bool decode_entries(const uint8_t *next, uint32_t count, uint32_t used,
                           struct weir_index *index)
{
    struct weir_record_place last = WEIR_FIRST_RECORD;
    for (; index->count < count; index->count++, next += WEIR_INDEX_ENTRY) {
        const struct weir_record_place place = {weir_load32(next), weir_load32(next + 4)};
        if (place.index < last.index || place.position < last.position || place.position >= used ||
            place.position % 8 != 0) {
            return false;
        }
        index->entries[index->count].place = place;
        index->entries[index->count].latest_ns = (int64_t)weir_load64(next + 8);
        last = place;
    }
    return true;
}

enum weir_footer_state weir_footer_decode(const uint8_t tail[WEIR_FOOTER_MOST], uint32_t capacity,
                                          uint32_t salt, struct weir_index *index,
                                          struct weir_summary *summary)
{
    const uint8_t *trailer = tail + WEIR_FOOTER_MOST - WEIR_TRAILER;
    if (memcmp(trailer, TRAILER_MAGIC, 8) != 0 || weir_load32(trailer + 40) != salt) {
        return WEIR_FOOTER_ABSENT;
    }
    const uint32_t count = weir_load32(trailer + 8);
    if (count > WEIR_INDEX_ENTRIES) {
        return WEIR_FOOTER_DAMAGED;
    }
    const uint32_t size = count * WEIR_INDEX_ENTRY + WEIR_TRAILER;
    const uint8_t *footer = tail + WEIR_FOOTER_MOST - size;
    summary->used = weir_load32(trailer + 12);
    summary->span = weir_load32(trailer + 16);
    summary->last_append_ns = (int64_t)weir_load64(trailer + 32);
    weir_index_start(index, capacity);
    index->is_whole = (weir_load32(trailer + 20) & TRAILER_WHOLE) != 0;
    index->latest_ns = (int64_t)weir_load64(trailer + 24);
    const bool is_sound =
        weir_load32(trailer + 44) == weir_crc32c(0, footer, size - 4) &&
        summary->used >= WEIR_SEGMENT_HEADER && summary->used <= weir_less(capacity, size) &&
        summary->last_append_ns >= 0 && decode_entries(footer, count, summary->used, index);
    return is_sound ? WEIR_FOOTER_SOUND : WEIR_FOOTER_DAMAGED;
}
