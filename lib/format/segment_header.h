/*
 * The first bytes of a segment. All but the time of its creation can also be told from its path.
 *
 *   0 magic, 8 version, 12 salt, 16 topic id, 24 base offset, 32 the store's age at creation,
 *  40 partition, 60 checksum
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

/* Returns whether the bytes are this header, whatever their `created_ns`, and gives that. */
bool weir_segment_header_matches(struct weir_segment_header header,
                                 const uint8_t bytes[WEIR_SEGMENT_HEADER], int64_t *created_ns);

#endif
