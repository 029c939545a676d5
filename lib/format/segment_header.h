/*
 * The first bytes of a segment. All but its birth can also be told from its path.
 *
 *   0 magic, 8 format, 12 salt, 16 topic id, 24 base, 32 age at birth, 40 partition, last: checksum
 */
#ifndef WEIR_FORMAT_SEGMENT_HEADER_H
#define WEIR_FORMAT_SEGMENT_HEADER_H

#include "format/index.h"

struct weir_segment_header {
    uint64_t topic_id;
    uint64_t base;
    int64_t created_ns;
    uint32_t salt;
    uint32_t partition;
};

void weir_segment_header_encode(struct weir_segment_header header,
                                uint8_t bytes[WEIR_SEGMENT_HEADER]);

/* Returns whether the bytes are this header, with whatever birth, and gives that birth. */
bool weir_segment_header_matches(struct weir_segment_header header,
                                 const uint8_t bytes[WEIR_SEGMENT_HEADER], int64_t *created_ns);

#endif
