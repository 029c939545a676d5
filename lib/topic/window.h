/*
 * A window: the first frames of a ring, which the drain takes together, grouped by partition.
 *
 * The order depends on the frames alone, so after a kill one count says which of them were stored.
 * Windows grow with the partitions, so that each partition's run stays worth a batch.
 */
#ifndef WEIR_TOPIC_WINDOW_H
#define WEIR_TOPIC_WINDOW_H

#include "log/append.h"
#include "topic/producer_ring.h"

struct weir_window {
    const struct weir_entry *entries; /* one that is to be skipped has the size 0 */
    uint32_t count;
    uint32_t end;                  /* in the ring */
    uint64_t cost;                 /* in credit */
    bool is_plain;                 /* one partition, and nothing to skip */
    struct weir_unlisted unlisted; /* what it may grow by, if it is seeded */

    uint32_t partitions;
    uint16_t *counts; /* for each partition; zero between windows */
    struct weir_entry memory[];
};

/* It is made in zeroed memory of this size. */
size_t weir_window_size(uint32_t partitions);
struct weir_window *weir_window_init(void *memory, uint32_t partitions);

/* Takes the ring's open window, or else about `most` frames for each partition, before `head`. */
void weir_window_fill(struct weir_window *window, const struct weir_producer_ring *producer_ring,
                      uint32_t head, uint32_t most, bool is_upgraded);

/*
 * Where all frames go to one log: takes only the first, and leaves it to the append to find the
 * others. Returns false if that frame or an open window forbids it, and it must then be filled.
 */
bool weir_window_seed(struct weir_window *window, const struct weir_producer_ring *producer_ring,
                      uint32_t head, uint32_t most);

/* Makes a seeded window the frames of the run that was written from it. */
void weir_window_grow(struct weir_window *window, const struct weir_producer_ring *producer_ring,
                      struct weir_run run);

/* How many entries from this one on go to the same log. */
uint32_t weir_window_run(const struct weir_window *window, uint32_t from);

#endif
