/*
 * A segment's sparse index, and the footer that keeps it at the end of a sealed segment's file.
 *
 *   entry    0 index, 4 position, 8 the latest timestamp of the records before it
 *   trailer  0 magic, 8 entries, 12 end of the records, 16 offsets spanned, 20 flags,
 *           24 latest timestamp, 32 age at the last append, 40 salt, 44 checksum with the entries
 *
 * All of it is a hint: whatever it points to is verified, and it is rebuilt from the records.
 */
#ifndef WEIR_FORMAT_INDEX_H
#define WEIR_FORMAT_INDEX_H

#include <stdbool.h>

#include "base/bytes.h"

#define WEIR_SEGMENT_HEADER 64U
#define WEIR_INDEX_ENTRIES 128U
#define WEIR_INDEX_ENTRY 16U
#define WEIR_TRAILER 48U
#define WEIR_FOOTER_MOST (WEIR_INDEX_ENTRIES * WEIR_INDEX_ENTRY + WEIR_TRAILER)

/* A place in a segment: no record from `position` on has a lower index. */
struct weir_record_place {
    uint32_t index;
    uint32_t position;
};

#define WEIR_FIRST_RECORD ((struct weir_record_place){0, WEIR_SEGMENT_HEADER})

struct weir_index {
    uint32_t count;
    uint32_t stride;
    uint32_t next_position; /* the first record from here on gets an entry */
    bool is_whole;          /* false if some records were never noted in it */
    int64_t latest_ns;
    struct {
        struct weir_record_place place;
        int64_t latest_ns;
    } entries[WEIR_INDEX_ENTRIES];
};

/* What a trailer says besides the index. */
struct weir_summary {
    uint32_t used;
    uint32_t span;
    int64_t last_append_ns;
};

/* The room to leave for the footer in a file of this size. */
uint32_t weir_footer_room(uint32_t capacity);

void weir_index_start(struct weir_index *index, uint32_t capacity);
void weir_index_add(struct weir_index *index, struct weir_record_place place);

static inline void weir_index_note(struct weir_index *index, struct weir_record_place place,
                                   int64_t timestamp_ns)
{
    if (place.position >= index->next_position) {
        weir_index_add(index, place);
    }
    if (timestamp_ns > index->latest_ns) {
        index->latest_ns = timestamp_ns;
    }
}

/* Where to start looking for a record, or for the first whose timestamp is not earlier. */
struct weir_record_place weir_index_find(const struct weir_index *index, uint32_t record);
struct weir_record_place weir_index_find_time(const struct weir_index *index, int64_t timestamp_ns);

/* Returns the size of the footer, which leaves out entries past the end of the records. */
uint32_t weir_footer_encode(uint8_t footer[WEIR_FOOTER_MOST], const struct weir_index *index,
                            const struct weir_summary *summary, uint32_t salt);

enum weir_footer_state {
    WEIR_FOOTER_ABSENT,
    WEIR_FOOTER_DAMAGED,
    WEIR_FOOTER_SOUND,
};

/* `tail` is the last WEIR_FOOTER_MOST bytes of a file of `capacity` bytes. */
enum weir_footer_state weir_footer_decode(const uint8_t tail[WEIR_FOOTER_MOST], uint32_t capacity,
                                          uint32_t salt, struct weir_index *index,
                                          struct weir_summary *summary);

#endif
