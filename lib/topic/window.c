#include "topic/window.h"

#include "os/cpu.h"

/* These two are part of the format: after a kill, an open window is read again in one piece. */
#define WINDOW_FRAMES 1024U
#define MOST_FRAMES 8192U

#define WINDOW_BYTES (96 * WEIR_KIB)
#define PREFETCH_BYTES 2048U

_Static_assert(WEIR_FRAME_PREFIX == WEIR_BATCHED_HEAD, "a frame becomes a batched record");
_Static_assert(WEIR_RECORD_HEAD + WEIR_UNLISTED_BYTES < WEIR_SHORT_RECORD,
               "the cost of unlisted entries follows from their total size");

static uint32_t most_frames(uint32_t partitions)
{
    return (uint32_t)weir_min((uint64_t)partitions * WINDOW_FRAMES, MOST_FRAMES);
}

/* As they are read, and again as they are grouped. */
static size_t count_entries(uint32_t partitions)
{
    return 2 * (size_t)most_frames(partitions);
}

size_t weir_window_size(uint32_t partitions)
{
    return sizeof(struct weir_window) + count_entries(partitions) * sizeof(struct weir_entry) +
           partitions * sizeof(uint16_t);
}

struct weir_window *weir_window_init(void *memory, uint32_t partitions)
{
    struct weir_window *window = memory;
    window->partitions = partitions;
    window->counts = (uint16_t *)(void *)(window->memory + count_entries(partitions));
    return window;
}

/* Adds frames until there are `most`, one reaches `stop`, or the ring wraps. */
static __attribute__((noinline)) void read_stretch(struct weir_window *window,
                                                   const struct weir_producer_ring *producer_ring,
                                                   uint32_t written, uint32_t stop, uint32_t most)
{
    const struct weir_ring *ring = &producer_ring->ring;
    uint8_t *const memory = ring->memory;
    const uint64_t first = ring->identity.producer_id + ring->progress.sequence;
    const uint32_t fetched_end = (uint32_t)weir_less(written, PREFETCH_BYTES + WEIR_PREFETCH_STEP);
    uint32_t position = window->end;
    uint32_t count = window->count;
    uint64_t cost = 0;
    /* Each frame's place depends on the one before, and all lie in another core's cache. */
    for (uint32_t at = position; at < written && at < position + PREFETCH_BYTES;
         at += WEIR_CACHE_LINE) {
        weir_prefetch(memory + at, false);
    }
    for (; count < most && position < stop && !weir_frame_wraps(memory + position); count++) {
        const struct weir_frame frame = weir_frame_read(memory + position, first + count);
        if (position + frame.size < fetched_end) {
            weir_prefetch_span(memory + position + PREFETCH_BYTES, frame.size, false);
        }
        window->memory[count] = (struct weir_entry){position, frame.size, frame.checksum,
                                                    (uint16_t)count, (uint16_t)frame.partition};
        if (__builtin_expect(frame.is_skipped, 0)) {
            window->memory[count].size = 0;
            window->is_plain = false;
        }
        cost += weir_record_cost(0, WEIR_RECORD_HEAD + frame.size);
        position += WEIR_FRAME_PREFIX + frame.size;
    }
    window->cost += cost + (uint64_t)(count - window->count) * producer_ring->surcharge;
    window->count = count;
    window->end = position;
}

static bool has_one_partition(const struct weir_window *window)
{
    uint32_t at = window->partitions == 1 ? window->count : 1;
    while (at < window->count && window->memory[at].partition == window->memory[0].partition) {
        at++;
    }
    return at >= window->count;
}

/* The frames from `position` on end here at the latest, or wrap. */
static uint32_t written_from(const struct weir_ring *ring, uint32_t position, uint32_t head)
{
    return head > position ? head : ring->size;
}

static void read_frames(struct weir_window *window, const struct weir_producer_ring *producer_ring,
                        uint32_t head, uint32_t frames, uint32_t most_bytes)
{
    const struct weir_ring *ring = &producer_ring->ring;
    window->entries = window->memory;
    window->count = 0;
    window->end = ring->progress.position;
    window->cost = 0;
    window->is_plain = true;
    window->unlisted = (struct weir_unlisted){0};
    while (window->count < frames && window->end != head && most_bytes > 0) {
        window->end = weir_frame_wraps(ring->memory + window->end) ? WEIR_RING_HEADER : window->end;
        const uint32_t from = window->end;
        const uint32_t written = written_from(ring, from, head);
        read_stretch(window, producer_ring, written,
                     (uint32_t)weir_min(written, (uint64_t)from + most_bytes), frames);
        most_bytes = (uint32_t)weir_less(most_bytes, window->end - from);
    }
    window->is_plain = window->is_plain && has_one_partition(window);
}

/* The partitions come in the order in which they first appear. */
static void group_by_partition(struct weir_window *window)
{
    const uint16_t placed = 0x8000U;
    struct weir_entry *entries = window->memory;
    struct weir_entry *grouped = entries + window->count;
    uint16_t *counts = window->counts;
    const uint32_t count = window->count;
    uint16_t next = 0;
    for (uint32_t at = 0; at < count; at++) {
        if (entries[at].partition >= window->partitions) {
            entries[at].partition = 0;
        }
        counts[entries[at].partition]++;
    }
    for (uint32_t at = 0; at < count; at++) {
        uint16_t *slot = &counts[entries[at].partition];
        if (*slot < placed) {
            const uint16_t start = next;
            next = (uint16_t)(next + *slot);
            *slot = (uint16_t)(placed + start);
        }
        grouped[(*slot)++ - placed] = entries[at];
    }
    memset(counts, 0, window->partitions * sizeof *counts);
    window->entries = grouped;
}

void weir_window_fill(struct weir_window *window, const struct weir_producer_ring *producer_ring,
                      uint32_t head, uint32_t most, bool is_upgraded)
{
    const uint32_t open = producer_ring->ring.progress.window;
    /* Release 1.0 could not finish a larger one. */
    const uint32_t scale = open != 0 || is_upgraded ? window->partitions : 1;
    const uint64_t frames = weir_min(open != 0 ? open : (uint64_t)most * scale, most_frames(scale));
    read_frames(window, producer_ring, head, (uint32_t)frames,
                open != 0 ? UINT32_MAX : (uint32_t)(scale * WINDOW_BYTES));
    if (!window->is_plain) {
        group_by_partition(window);
    }
}

bool weir_window_seed(struct weir_window *window, const struct weir_producer_ring *producer_ring,
                      uint32_t head, uint32_t most)
{
    const struct weir_ring *ring = &producer_ring->ring;
    read_frames(window, producer_ring, head, 1, WINDOW_BYTES);
    const struct weir_entry *first = window->entries;
    if (ring->progress.window != 0 || !weir_frame_is_plain(ring->memory + first->position) ||
        first->size > WEIR_UNLISTED_BYTES) {
        return false;
    }
    const uint32_t written = written_from(ring, first->position, head);
    window->unlisted =
        (struct weir_unlisted){(uint32_t)weir_min(written, first->position + WINDOW_BYTES),
                               (uint32_t)weir_min(most, WINDOW_FRAMES)};
    return true;
}

void weir_window_grow(struct weir_window *window, const struct weir_producer_ring *producer_ring,
                      struct weir_run run)
{
    const uint32_t record_bytes =
        run.frame_bytes + run.count * (WEIR_RECORD_HEAD - WEIR_FRAME_PREFIX);
    window->count = run.count;
    window->end = window->entries->position + run.frame_bytes;
    window->cost =
        weir_short_record_cost(0, record_bytes) + (uint64_t)run.count * producer_ring->surcharge;
}

uint32_t weir_window_run(const struct weir_window *window, uint32_t from)
{
    const struct weir_entry *entries = window->entries;
    uint32_t to = window->is_plain ? window->count : from + 1;
    while (to < window->count && entries[to].partition == entries[from].partition &&
           entries[to].size != 0) {
        to++;
    }
    return to - from;
}
