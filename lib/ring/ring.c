#include "ring/ring.h"

#include "base/crc32c.h"
#include "os/sys.h"

#define RING_MAGIC "weirring"
#define RING_VERSION 1U
#define RING_CHECKSUM_AT 40U
#define SLOT_CHOICE_AT 256U
#define SLOT_BYTES 24U
#define SLOT_DONE_AT 16U

static uint32_t slot_at(uint32_t choice)
{
    return SLOT_CHOICE_AT + 8 + (choice & 1U) * SLOT_BYTES;
}

static uint32_t slot_choice(const struct weir_ring *ring)
{
    return le32toh(
        atomic_load_explicit(weir_ring_word(ring, SLOT_CHOICE_AT), memory_order_relaxed));
}

/* Each store is a release, so that the acquires in weir_ring_progress see them in this order. */
static void show_progress(struct weir_ring *ring)
{
    const uint32_t version = atomic_load_explicit(&ring->shown.version, memory_order_relaxed);
    atomic_store_explicit(&ring->shown.version, version + 1, memory_order_release);
    atomic_store_explicit(&ring->shown.sequence, ring->progress.sequence, memory_order_release);
    atomic_store_explicit(&ring->shown.position, ring->progress.position, memory_order_release);
    atomic_store_explicit(&ring->shown.window, ring->progress.window, memory_order_release);
    atomic_store_explicit(&ring->shown.done, ring->progress.done, memory_order_release);
    atomic_store_explicit(&ring->shown.version, version + 2, memory_order_release);
}

struct weir_progress weir_ring_progress(const struct weir_ring *ring)
{
    for (;; weir_sys_yield()) {
        struct weir_progress progress;
        const uint32_t version = atomic_load(&ring->shown.version);
        progress.sequence = atomic_load(&ring->shown.sequence);
        progress.position = atomic_load(&ring->shown.position);
        progress.window = atomic_load(&ring->shown.window);
        progress.done = atomic_load(&ring->shown.done);
        if (version % 2 == 0 && version == atomic_load(&ring->shown.version)) {
            return progress;
        }
    }
}

static void save_progress(struct weir_ring *ring)
{
    const uint32_t choice = (slot_choice(ring) & 1U) ^ 1U;
    uint8_t *slot = ring->memory + slot_at(choice);
    weir_store64(slot, ring->progress.sequence);
    weir_store32(slot + 8, ring->progress.position);
    weir_store32(slot + 12, ring->progress.window);
    weir_store32(slot + SLOT_DONE_AT, ring->progress.done);
    /* For whoever comes after a kill: the slot is whole before it is chosen. */
    atomic_store_explicit(weir_ring_word(ring, SLOT_CHOICE_AT), htole32(choice),
                          memory_order_release);
    show_progress(ring);
}

void weir_ring_format(struct weir_ring *ring, uint8_t *memory, uint32_t size,
                      const struct weir_ring_identity *identity)
{
    weir_assert(size > WEIR_RING_HEADER && size % 8 == 0 && (uintptr_t)memory % 8 == 0);
    *ring = (struct weir_ring){.memory = memory, .size = size, .identity = *identity};
    ring->writer.position = WEIR_RING_HEADER;
    atomic_store(&ring->seen_head, WEIR_RING_HEADER);
    weir_ring_close_window(ring, WEIR_RING_HEADER);
    weir_ring_publish(ring->memory, ring->writer.position, ring->writer.sequence, false);
    memcpy(memory, RING_MAGIC, sizeof RING_MAGIC - 1);
    weir_store32(memory + 8, RING_VERSION);
    weir_store32(memory + 12, size);
    weir_store64(memory + 16, identity->producer_id);
    weir_store64(memory + 24, identity->topic_id);
    weir_store64(memory + 32, identity->serial);
    weir_store32(memory + RING_CHECKSUM_AT, weir_crc32c(0, memory, RING_CHECKSUM_AT));
}

bool weir_ring_attach(struct weir_ring *ring, uint8_t *memory, uint32_t size)
{
    if (size < WEIR_BLOCK || size % 8 != 0 || memcmp(memory, RING_MAGIC, 8) != 0 ||
        weir_load32(memory + RING_CHECKSUM_AT) != weir_crc32c(0, memory, RING_CHECKSUM_AT) ||
        weir_load32(memory + 8) != RING_VERSION || weir_load32(memory + 12) != size) {
        return false;
    }
    *ring = (struct weir_ring){.memory = memory, .size = size};
    ring->identity.producer_id = weir_load64(memory + 16);
    ring->identity.topic_id = weir_load64(memory + 24);
    ring->identity.serial = weir_load64(memory + 32);
    const uint8_t *slot = memory + slot_at(slot_choice(ring));
    ring->progress.sequence = weir_load64(slot);
    ring->progress.position = weir_load32(slot + 8);
    ring->progress.window = weir_load32(slot + 12);
    ring->progress.done = weir_load32(slot + SLOT_DONE_AT);
    return true;
}

static bool is_position(const struct weir_ring *ring, uint32_t position)
{
    return position >= WEIR_RING_HEADER && position <= ring->size - WEIR_FRAME_PREFIX &&
           position % 8 == 0;
}

/* Returns the position after the frame, or 0 if the frame does not verify. */
static uint32_t verify_frame(const struct weir_ring *ring, uint32_t position, uint64_t sequence)
{
    const bool wraps = (weir_load16(ring->memory + position + 6) & WEIR_FRAME_WRAP) != 0;
    if (!wraps && position + 2 * WEIR_FRAME_PREFIX > ring->size) {
        return 0;
    }
    struct weir_frame frame;
    const uint32_t next = weir_ring_read(ring, position, sequence, &frame);
    if (frame.size == 0 || !is_position(ring, next) || (wraps && next >= position)) {
        return 0;
    }
    const uint32_t checksum =
        weir_crc32c_words(weir_crc32c_is_fast(), WEIR_CRC_START, frame.content, frame.size);
    return checksum == frame.checksum ? next : 0;
}

static void find_head(struct weir_ring *ring)
{
    const uint32_t tail = ring->progress.position;
    bool has_wrapped = false;
    for (;;) {
        const uint32_t next = verify_frame(ring, ring->writer.position, ring->writer.sequence);
        const bool wraps = next < ring->writer.position;
        if (next == 0 || (wraps && has_wrapped) || ((wraps || has_wrapped) && next >= tail)) {
            return;
        }
        has_wrapped = has_wrapped || wraps;
        ring->writer.position = next;
        ring->writer.sequence++;
    }
}

static bool is_ahead(const struct weir_progress *left, const struct weir_progress *right)
{
    return left->sequence > right->sequence ||
           (left->sequence == right->sequence && left->done > right->done);
}

uint32_t weir_ring_recover(struct weir_ring *ring, const struct weir_progress *recorded)
{
    struct weir_progress *progress = &ring->progress;
    const uint32_t written = weir_ring_written(ring);
    if (recorded != NULL &&
        (!is_position(ring, progress->position) || is_ahead(recorded, progress))) {
        *progress = *recorded;
    }
    if (!is_position(ring, progress->position) || progress->done > progress->window) {
        *progress = (struct weir_progress){progress->sequence, WEIR_RING_HEADER, 0, 0};
    }
    ring->writer.position = progress->position;
    ring->writer.sequence = progress->sequence;
    find_head(ring);
    if (progress->done == 0) {
        progress->window = 0;
    }
    /* Without all of a window, nobody can tell which of its frames were done. */
    if (ring->writer.sequence - progress->sequence < progress->window) {
        *progress = (struct weir_progress){ring->writer.sequence, ring->writer.position, 0, 0};
    }
    save_progress(ring);
    atomic_store(&ring->tail, progress->position);
    atomic_store(&ring->seen_head, progress->position);
    weir_ring_publish(ring->memory, ring->writer.position, ring->writer.sequence, false);
    const int32_t missing = (int32_t)(written - (uint32_t)ring->writer.sequence);
    return missing > 0 ? (uint32_t)missing : 0;
}

uint8_t *weir_ring_reserve_far(struct weir_ring *ring, uint32_t size)
{
    /* Pairs with the store in weir_ring_close_window: the reader is done with those bytes. */
    const uint32_t tail = atomic_load(&ring->tail);
    const uint32_t position = ring->writer.position;
    const uint32_t frame = WEIR_FRAME_PREFIX + size;
    /* The head stays short of the tail, and leaves room at the end for a wrap. */
    ring->writer.limit = (tail > position ? tail : ring->size) - WEIR_FRAME_PREFIX;
    if (position + frame <= ring->writer.limit) {
        ring->writer.reserved = position;
    } else if (tail <= position && WEIR_RING_HEADER + frame < tail) {
        weir_store64(ring->memory + position, (uint64_t)WEIR_FRAME_WRAP << 48U);
        ring->writer.reserved = WEIR_RING_HEADER;
        /* It may be committed or not, so the next reservation must look again. */
        ring->writer.limit = 0;
    } else {
        return NULL;
    }
    return ring->memory + ring->writer.reserved + WEIR_FRAME_PREFIX;
}

void weir_ring_open_window(struct weir_ring *ring, uint32_t frames)
{
    ring->progress.window = frames;
    save_progress(ring);
}

void weir_ring_mark_done(struct weir_ring *ring, uint32_t frames)
{
    weir_assert(ring->progress.done + frames <= ring->progress.window);
    ring->progress.done += frames;
    atomic_store_explicit(weir_ring_word(ring, slot_at(slot_choice(ring)) + SLOT_DONE_AT),
                          htole32(ring->progress.done), memory_order_release);
    atomic_store_explicit(&ring->shown.done, ring->progress.done, memory_order_release);
}

void weir_ring_close_window(struct weir_ring *ring, uint32_t position)
{
    ring->progress = (struct weir_progress){
        .sequence = ring->progress.sequence + ring->progress.window, .position = position};
    save_progress(ring);
    atomic_store(&ring->tail, position);
}
