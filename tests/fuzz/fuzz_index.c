/*
 * The index and the summary in a segment's footer.
 */
#include "base/crc32c.h"
#include "format/index.h"
#include "specimen.h"

/* The active segments get a footer too, which makes them look sealed. */
static void repair(const char *path, uint8_t *bytes, size_t size)
{
    static const uint8_t magic[8] = "weirindx";
    if (size < WEIR_FOOTER_MOST) {
        return;
    }
    uint8_t *trailer = bytes + size - WEIR_TRAILER;
    const size_t entries = (size_t)weir_min(weir_load32(trailer + 8), WEIR_INDEX_ENTRIES);
    const size_t before = entries * WEIR_INDEX_ENTRY;
    memcpy(trailer, magic, sizeof magic);
    weir_store32(trailer + 40, specimen_salt(path));
    weir_store32(trailer + 44, weir_crc32c(0, trailer - before, before + WEIR_TRAILER - 4));
}

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size)
{
    const struct file_kind kind = {
        .pattern = "*.seg", .last_bytes = WEIR_TRAILER + 3 * WEIR_INDEX_ENTRY, .repair = repair};
    return specimen_try(&kind, input, size);
}
