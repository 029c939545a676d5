#include "format/segment_header.h"

#include "base/crc32c.h"

#define SEGMENT_MAGIC "weirsegm"
#define HEADER_VERSION 1U
#define HEADER_CREATED_AT 32U
#define HEADER_CHECKSUM_AT (WEIR_SEGMENT_HEADER - 4)

void weir_segment_header_encode(struct weir_segment_header header,
                                uint8_t bytes[WEIR_SEGMENT_HEADER])
{
    memset(bytes, 0, WEIR_SEGMENT_HEADER);
    memcpy(bytes, SEGMENT_MAGIC, sizeof SEGMENT_MAGIC - 1);
    weir_store32(bytes + 8, HEADER_VERSION);
    weir_store32(bytes + 12, header.salt);
    weir_store64(bytes + 16, header.topic_id);
    weir_store64(bytes + 24, header.base);
    weir_store64(bytes + HEADER_CREATED_AT, (uint64_t)header.created_ns);
    weir_store32(bytes + 40, header.partition);
    weir_store32(bytes + HEADER_CHECKSUM_AT, weir_crc32c(0, bytes, HEADER_CHECKSUM_AT));
}

bool weir_segment_header_matches(struct weir_segment_header header,
                                 const uint8_t bytes[WEIR_SEGMENT_HEADER], int64_t *created_ns)
{
    uint8_t expected[WEIR_SEGMENT_HEADER];
    header.created_ns = (int64_t)weir_load64(bytes + HEADER_CREATED_AT);
    weir_segment_header_encode(header, expected);
    if (header.created_ns < 0 || memcmp(bytes, expected, sizeof expected) != 0) {
        return false;
    }
    *created_ns = header.created_ns;
    return true;
}
