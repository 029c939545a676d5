/*
 * A ring's header, progress and frames, as replay reads them.
 */
#include "base/crc32c.h"
#include "ring/ring.h"
#include "specimen.h"

#define HEADER_CHECKSUM_AT 40U
#define MOST_FRAMES 64

static void repair_frames(const struct weir_ring *ring)
{
    uint32_t position = ring->progress.position;
    for (uint64_t count = 0; count < MOST_FRAMES; count++) {
        if (position < WEIR_RING_HEADER || position > ring->size - 2 * WEIR_FRAME_PREFIX) {
            return;
        }
        struct weir_frame frame;
        const uint64_t sequence = ring->progress.sequence + count;
        position = weir_ring_read(ring, position, sequence, &frame);
        if (frame.size == 0 || position > ring->size) {
            return;
        }
        const uint32_t checksum =
            weir_crc32c_words(weir_crc32c_is_fast(), WEIR_CRC_START, frame.content, frame.size);
        weir_store32(frame.content - WEIR_FRAME_PREFIX,
                     checksum ^
                         weir_frame_salt(ring->identity.producer_id + sequence, frame.partition));
    }
}

static void repair(const char *path, uint8_t *bytes, size_t size)
{
    (void)path;
    struct weir_ring ring;
    if (size >= WEIR_RING_HEADER) {
        weir_store32(bytes + HEADER_CHECKSUM_AT, weir_crc32c(0, bytes, HEADER_CHECKSUM_AT));
    }
    if (weir_ring_attach(&ring, bytes, (uint32_t)size)) {
        repair_frames(&ring);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size)
{
    return specimen_try(&(struct file_kind){.pattern = "*.ring", .repair = repair}, input, size);
}
