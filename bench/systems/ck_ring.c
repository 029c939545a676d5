/*
 * Concurrency Kit's ring for one producer and one consumer, with the messages in its slots.
 *
 * The producer writes in place. A side that finds the ring empty or full stays away for a while,
 * which lets the other work through a run of slots without losing the counters' cache lines. The
 * ring is typed, so it carries only the two sizes that are compared.
 */
#include "systems/systems.h"

#include <ck_ring.h>

#define BACK_OFF_NS (20 * MICROSECOND)
#define RECEIVE_BATCH 256

struct short_slot {
    uint64_t words[32 / sizeof(uint64_t)];
};

struct long_slot {
    uint64_t words[200 / sizeof(uint64_t)];
};

CK_RING_PROTOTYPE(short_slot, short_slot)
CK_RING_PROTOTYPE(long_slot, long_slot)

struct slot_ring {
    struct ck_ring *ring;
    void *slots;
    size_t size;
    bool spins;
};

static void *ring_open(const struct workload *workload, const char *directory)
{
    (void)directory;
    struct slot_ring *ring = allocate(1, sizeof *ring);
    ring->size = workload->message_bytes;
    if (ring->size != sizeof(struct short_slot) && ring->size != sizeof(struct long_slot)) {
        fail("ck_ring has no slots of %zu bytes", ring->size);
    }
    ring->spins = workload->consumer_spins && workload->per_second != 0;
    ring->slots = allocate(queue_slots(workload), ring->size);
    ring->ring = allocate(1, sizeof *ring->ring);
    ck_ring_init(ring->ring, queue_slots(workload));
    return ring;
}

static void back_off(const struct slot_ring *ring)
{
    if (ring->spins) {
        ck_pr_stall();
    } else {
        spin_until(monotonic_ns() + BACK_OFF_NS);
    }
}

static void *try_reserve(const struct slot_ring *ring)
{
    if (ring->size == sizeof(struct short_slot)) {
        return ck_ring_enqueue_reserve_spsc_short_slot(ring->ring, ring->slots);
    }
    return ck_ring_enqueue_reserve_spsc_long_slot(ring->ring, ring->slots);
}

static void ring_send(void *state, const struct stamp *stamp)
{
    const struct slot_ring *ring = state;
    void *slot;
    while ((slot = try_reserve(ring)) == NULL) {
        back_off(ring);
    }
    payload_write(slot, ring->size, stamp);
    ck_ring_enqueue_commit_spsc(ring->ring);
}

static bool try_dequeue(const struct slot_ring *ring, void *slot)
{
    if (ring->size == sizeof(struct short_slot)) {
        return ck_ring_dequeue_spsc_short_slot(ring->ring, ring->slots, slot);
    }
    return ck_ring_dequeue_spsc_long_slot(ring->ring, ring->slots, slot);
}

static void ring_receive(void *state, uint32_t group, struct checker *checker)
{
    (void)group;
    const struct slot_ring *ring = state;
    union {
        struct long_slot as_long;
        struct short_slot as_short;
    } slot = {0};
    for (int count = 0; count < RECEIVE_BATCH; count++) {
        if (!try_dequeue(ring, &slot)) {
            back_off(ring);
            return;
        }
        checker_take(checker, 0, &slot, ring->size);
    }
}

const struct transport ck_ring_transport = {
    .name = "ck_ring", .open = ring_open, .send = ring_send, .receive = ring_receive};
