/*
 * A byte ring with one writer and one reader at a time, in memory that outlives a killed process.
 *
 * A reservation is contiguous and stays invisible until it is committed, so an abandoned one leaves
 * no trace. Frames are numbered, and a frame's check ties its content to its number and its ring,
 * so what an earlier lap or a power cut left behind does not pass for a message.
 *
 *   header   0 magic, 8 version, 12 size, 16 producer id, 24 topic id, 32 serial, 40 checksum
 *          128 head, 132 frames written (low 32 bits)
 *          256 which of two progress slots counts, 264 and 288 the slots, 312 brokers missed
 *          320 the sequence after the last window in which a duplicate was dropped
 *   frame    0 check, 4 partition, 6 flags, 8 content, padded to 8
 *
 * Content starts with its own size, in the low 30 bits of a word.
 */
#ifndef WEIR_RING_RING_H
#define WEIR_RING_RING_H

#include <stdatomic.h>
#include <stdbool.h>

#include "base/assert.h"
#include "base/bytes.h"
#include "os/cpu.h"

#define WEIR_RING_HEADER 512U
#define WEIR_RING_HEAD_AT 128U
#define WEIR_RING_MISSED_AT 312U
#define WEIR_RING_DROPPED_AT 320U
#define WEIR_RING_AHEAD 3072U /* how far the writer prefetches */
#define WEIR_FRAME_PREFIX 8U
#define WEIR_FRAME_SIZE_MASK 0x3fffffffU
#define WEIR_FRAME_WRAP 1U /* no content: the next frame is at the start */
#define WEIR_FRAME_SKIP 2U /* the log has it already */

struct weir_ring_identity {
    uint64_t producer_id;
    uint64_t topic_id;
    uint64_t serial; /* counts the store's rings, so a checkpoint knows which are newer */
};

/*
 * How far the reader has come. It takes a window of frames and handles them partition by partition,
 * in an order that depends on the frames alone, so one count says which of them are done.
 */
struct weir_progress {
    uint64_t sequence; /* of the window's first frame */
    uint32_t position;
    uint32_t window; /* frames; 0 if none is open */
    uint32_t done;
};

struct weir_ring {
    struct {
        _Alignas(WEIR_CACHE_LINE) uint8_t *memory;
        uint32_t size;
        struct weir_ring_identity identity;
    };
    struct {
        _Alignas(WEIR_CACHE_LINE) uint64_t sequence;
        uint32_t position; /* where the next frame goes */
        uint32_t limit;    /* how far it may reach without another look at the tail */
        uint32_t reserved; /* where the reservation is: `position`, or the start */
    } writer;
    /* Apart from the rest, since a writer that lacks room keeps looking at it. */
    _Alignas(WEIR_CACHE_LINE) _Atomic uint32_t tail;
    struct {
        /* Each look at the head takes its cache line from the writer. */
        _Alignas(WEIR_CACHE_LINE) _Atomic uint32_t seen_head;
        struct weir_progress progress;
        /* A copy for other threads. The version is odd while it is being written. */
        struct {
            _Atomic uint64_t sequence;
            _Atomic uint32_t version;
            _Atomic uint32_t position;
            _Atomic uint32_t window;
            _Atomic uint32_t done;
        } shown;
    };
};

/* The memory that lets one frame hold half of `ring_bytes`, wherever the head stands. */
static inline uint64_t weir_ring_size(uint64_t ring_bytes)
{
    return weir_whole_blocks(ring_bytes) + WEIR_BLOCK;
}

/* Starts a ring in zeroed memory. */
void weir_ring_format(struct weir_ring *ring, uint8_t *memory, uint32_t size,
                      const struct weir_ring_identity *identity);

/* Opens a ring that another process left. Returns false if this is not one. */
bool weir_ring_attach(struct weir_ring *ring, uint8_t *memory, uint32_t size);

/*
 * Sets the head after the last frame that verifies, reading on from the ring's own progress or from
 * `recorded`, if that is later. Returns how many frames the writer counted beyond that.
 */
uint32_t weir_ring_recover(struct weir_ring *ring, const struct weir_progress *recorded);

static inline _Atomic uint32_t *weir_ring_word(const struct weir_ring *ring, uint32_t at)
{
    return (_Atomic uint32_t *)(void *)(ring->memory + at);
}

/* What a frame's checksum is XORed with. `mark` is its producer's id plus its sequence. */
static inline uint32_t weir_frame_salt(uint64_t mark, uint32_t partition)
{
    return (uint32_t)mark ^ (partition * 0x9e3779b1U);
}

/* ---- The writer ---- */

/* Looks at the tail for room that weir_ring_reserve did not know of. */
uint8_t *weir_ring_reserve_far(struct weir_ring *ring, uint32_t size);

/* Whether there is known to be room for `size` bytes of content, a multiple of 8. */
static inline bool weir_ring_has_room(const struct weir_ring *ring, uint32_t size)
{
    return ring->writer.position + WEIR_FRAME_PREFIX + size <= ring->writer.limit;
}

/* Takes that room. */
static inline uint8_t *weir_ring_reserve_near(struct weir_ring *ring)
{
    ring->writer.reserved = ring->writer.position;
    return ring->memory + ring->writer.position + WEIR_FRAME_PREFIX;
}

/* Returns room for `size` bytes of content, or NULL. */
static inline uint8_t *weir_ring_reserve(struct weir_ring *ring, uint32_t size)
{
    return weir_ring_has_room(ring, size) ? weir_ring_reserve_near(ring)
                                          : weir_ring_reserve_far(ring, size);
}

/* Pairs with the load in weir_ring_head: the frames are written before the head moves. */
static inline void weir_ring_publish(void *memory, uint32_t position, uint64_t written,
                                     bool with_fence)
{
    _Atomic uint32_t *head = (_Atomic uint32_t *)memory + WEIR_RING_HEAD_AT / sizeof *head;
    atomic_store_explicit(head + 1, htole32((uint32_t)written), memory_order_release);
    if (with_fence) {
        atomic_store(head, htole32(position));
    } else {
        atomic_store_explicit(head, htole32(position), memory_order_release);
    }
}

/* Completes the frame, which a kill then no longer loses, and shows it to the reader. */
static inline __attribute__((always_inline)) void
weir_ring_commit(struct weir_ring *ring, uint32_t size, uint32_t partition, uint32_t checksum,
                 bool with_fence)
{
    const uint64_t sequence = ring->writer.sequence;
    const uint64_t prefix =
        (uint64_t)partition << 32U |
        (checksum ^ weir_frame_salt(ring->identity.producer_id + sequence, partition));
    uint8_t *memory = ring->memory;
    const uint32_t start = ring->writer.reserved;
    const uint32_t end = start + WEIR_FRAME_PREFIX + size;
    weir_assert(size % 8 == 0 && end <= ring->size - WEIR_FRAME_PREFIX);
    weir_store64(memory + start, prefix);
    ring->writer.sequence = sequence + 1;
    ring->writer.position = end;
    weir_ring_publish(memory, end, sequence + 1, with_fence);
    /* The reader's core has the lines ahead, and each would stall a store unless asked for. */
    if (__builtin_expect(end + WEIR_RING_AHEAD + WEIR_PREFETCH_REACH < ring->writer.limit, 1)) {
        weir_prefetch_span(memory + end + WEIR_RING_AHEAD, size, true);
    }
}

/* ---- Anyone ---- */

static inline uint32_t weir_ring_head(const struct weir_ring *ring)
{
    return le32toh(atomic_load(weir_ring_word(ring, WEIR_RING_HEAD_AT)));
}

/* The low 32 bits of the number of frames written. It may be one ahead of the head. */
static inline uint32_t weir_ring_written(const struct weir_ring *ring)
{
    return le32toh(atomic_load(weir_ring_word(ring, WEIR_RING_HEAD_AT) + 1));
}

static inline uint32_t weir_ring_distance(const struct weir_ring *ring, uint32_t from, uint32_t to)
{
    return to >= from ? to - from : to + (ring->size - WEIR_RING_HEADER) - from;
}

static inline uint32_t weir_ring_used(const struct weir_ring *ring)
{
    const uint32_t tail = atomic_load(&ring->tail);
    return weir_ring_distance(ring, tail, weir_ring_head(ring));
}

/* The bytes that wait, as far as the reader has seen. It does not look at the head. */
static inline uint32_t weir_ring_seen_used(const struct weir_ring *ring)
{
    const uint32_t tail = atomic_load(&ring->tail);
    return weir_ring_distance(ring, tail, atomic_load(&ring->seen_head));
}

struct weir_progress weir_ring_progress(const struct weir_ring *ring);

/* The brokers whose copies have missed some of its frames, while a catalog called them current. */
static inline uint32_t weir_ring_missed(const struct weir_ring *ring)
{
    return le32toh(atomic_load(weir_ring_word(ring, WEIR_RING_MISSED_AT)));
}

/* Of a ring that was left behind. From this frame on, none was dropped as a duplicate. */
static inline uint64_t weir_ring_kept_from(const struct weir_ring *ring)
{
    return weir_load64(ring->memory + WEIR_RING_DROPPED_AT);
}

/* The frames whose windows are closed. */
static inline uint64_t weir_ring_drained(const struct weir_ring *ring)
{
    return atomic_load(&ring->shown.sequence);
}

/* ---- The reader ---- */

/* Returns the head, or an earlier one if at least `enough` bytes lie before that. */
static inline uint32_t weir_ring_look(struct weir_ring *ring, uint32_t enough)
{
    if (weir_ring_seen_used(ring) < enough) {
        atomic_store_explicit(&ring->seen_head, weir_ring_head(ring), memory_order_relaxed);
    }
    return atomic_load(&ring->seen_head);
}

struct weir_frame {
    uint8_t *content;
    uint32_t size;     /* padded */
    uint32_t checksum; /* of the content */
    uint32_t partition;
    bool is_skipped;
};

static inline bool weir_frame_wraps(const uint8_t *start)
{
    return (weir_load16(start + 6) & WEIR_FRAME_WRAP) != 0;
}

/* Whether it is for the first partition, and has no flag. */
static inline bool weir_frame_is_plain(const uint8_t *start)
{
    return weir_load32(start + 4) == 0;
}

/* Reads one that does not wrap. */
static inline struct weir_frame weir_frame_read(uint8_t *start, uint64_t mark)
{
    const uint32_t partition = weir_load16(start + 4);
    return (struct weir_frame){
        .content = start + WEIR_FRAME_PREFIX,
        .size = weir_pad8(weir_load32(start + WEIR_FRAME_PREFIX) & WEIR_FRAME_SIZE_MASK),
        .checksum = weir_load32(start) ^ weir_frame_salt(mark, partition),
        .partition = partition,
        .is_skipped = (weir_load16(start + 6) & WEIR_FRAME_SKIP) != 0};
}

/* Reads the frame numbered `sequence`, which is before the head. Returns the next position. */
static inline uint32_t weir_ring_read(const struct weir_ring *ring, uint32_t position,
                                      uint64_t sequence, struct weir_frame *frame)
{
    position = weir_frame_wraps(ring->memory + position) ? WEIR_RING_HEADER : position;
    *frame = weir_frame_read(ring->memory + position, ring->identity.producer_id + sequence);
    return position + WEIR_FRAME_PREFIX + frame->size;
}

static inline void weir_frame_skip(const struct weir_frame *frame)
{
    weir_store16(frame->content - 2, WEIR_FRAME_SKIP);
}

static inline void weir_ring_note_missed(struct weir_ring *ring, uint32_t brokers)
{
    if (brokers != 0) {
        atomic_fetch_or(weir_ring_word(ring, WEIR_RING_MISSED_AT), htole32(brokers));
    }
}

/* Before frames of the open window are counted as done that no log will have. */
static inline void weir_ring_note_dropping(struct weir_ring *ring)
{
    weir_store64(ring->memory + WEIR_RING_DROPPED_AT,
                 ring->progress.sequence + ring->progress.window);
}

/* Each of these takes effect with one store, so a kill finds the progress before it or after. */
void weir_ring_open_window(struct weir_ring *ring, uint32_t frames);
void weir_ring_mark_done(struct weir_ring *ring, uint32_t frames);
/* Gives the window's bytes, which end at `position`, back to the writer. */
void weir_ring_close_window(struct weir_ring *ring, uint32_t position);

#endif
