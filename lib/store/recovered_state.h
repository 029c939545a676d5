/*
 * What recovery knows of the last owner's rings: from the offsets, the files and the logs' tails.
 *
 * Every frame that a ring has drained since the checkpoint must be in a tail, unless retention has
 * taken it or it was a duplicate. If some are not, the logs are older than the ring, as in a copy
 * of a live store.
 */
#ifndef WEIR_STORE_RECOVERED_STATE_H
#define WEIR_STORE_RECOVERED_STATE_H

#include "format/record.h"
#include "ring/ring.h"

struct weir_topic;

struct weir_known_ring {
    uint64_t producer_id;
    struct weir_progress recorded;
    const struct weir_topic *left_by_close; /* its topic, if a clean close could not empty it */
    const struct weir_topic *topic; /* whose tails must hold the frames from `first` to `end` */
    uint64_t first;
    uint64_t end;
    uint64_t in_tails;
    bool is_recorded; /* the checkpoint lists it */
    bool has_file;
    bool is_kept; /* it has frames left to store */
};

struct weir_recovered_state {
    struct weir_known_ring *rings; /* the caller frees it */
    size_t count;
    size_t capacity;
    uint64_t next_serial;  /* when the checkpoint was made */
    uint64_t first_serial; /* of the rings that the last owner made itself */
    int64_t recorded_age_ns;
    bool has_rebooted;
    bool is_of_release_1; /* which keeps no roster, and lets a segment span any time */
};

struct weir_known_ring *weir_recovered_state_find(const struct weir_recovered_state *state,
                                                  uint64_t producer_id);

/* Finds or adds. NULL for want of memory. */
struct weir_known_ring *weir_recovered_state_obtain(struct weir_recovered_state *state,
                                                    uint64_t producer_id);

/* Notes what a recovered ring has drained since the checkpoint. */
void weir_recovered_state_expect(const struct weir_recovered_state *state,
                                 struct weir_known_ring *known, const struct weir_topic *topic,
                                 const struct weir_ring *ring);

/* Counts a record in a tail. */
void weir_recovered_state_count(const struct weir_recovered_state *state,
                                const struct weir_origin *origin);

/* The frames of a topic that were expected and have not been counted. */
uint64_t weir_recovered_state_shortfall(const struct weir_recovered_state *state,
                                        const struct weir_topic *topic);

#endif
