/*
 * A segment's header and records.
 */
#include "format/index.h"
#include "format/record.h"
#include "records.h"
#include "specimen.h"

static void repair(const char *path, uint8_t *bytes, size_t size)
{
    if (size >= WEIR_SEGMENT_HEADER) {
        const size_t covered = WEIR_SEGMENT_HEADER - 4;
        weir_store32(bytes + covered, weir_crc32c(0, bytes, covered));
        records_repair(bytes + WEIR_SEGMENT_HEADER, size - WEIR_SEGMENT_HEADER, specimen_salt(path),
                       false);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size)
{
    return specimen_try(&(struct file_kind){.pattern = "*.seg", .repair = repair}, input, size);
}
