/*
 * A segment's header and records.
 */
#include "format/index.h"
#include "format/record.h"
#include "specimen.h"

static void repair(const char *path, uint8_t *bytes, size_t size)
{
    const uint32_t salt = specimen_salt(path);
    const bool fast = weir_crc32c_is_fast();
    if (size >= WEIR_SEGMENT_HEADER) {
        const size_t covered = WEIR_SEGMENT_HEADER - 4;
        weir_store32(bytes + covered, weir_crc32c(0, bytes, covered));
    }
    for (size_t at = WEIR_SEGMENT_HEADER; at + WEIR_RECORD_LEAST <= size;) {
        uint8_t *record = bytes + at;
        const uint32_t length = weir_record_size(record);
        if (length == 0 || length > size - at) {
            at += 8;
            continue;
        }
        const uint32_t body = weir_crc32c_words(fast, WEIR_CRC_START, record + WEIR_RECORD_HEAD,
                                                length - WEIR_RECORD_HEAD);
        weir_store32(record, weir_record_checksum(fast, record, salt, body));
        at += length;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size)
{
    return specimen_try(&(struct file_kind){.pattern = "*.seg", .repair = repair}, input, size);
}
