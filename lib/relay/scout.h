/*
 * Reading ahead of a full window, for a relay with a limit on attempts.
 *
 * A failure counts only once another message has passed, and none can while failing keys hold the
 * whole window. The scout is a second consumer, without a group, that then looks further on for a
 * *probe*: a message that has nothing of its key before it. One probe at a time goes to the sink
 * out of turn. If it passes, its place is remembered, and it is not sent again when its turn comes.
 * If it fails it is dropped, and stays on disk for its turn.
 *
 * Each message that the scout has left behind is admitted, or has passed, or has its key marked as
 * skipped. So a probe never overtakes its own key. Only the worker calls these.
 */
#ifndef WEIR_RELAY_SCOUT_H
#define WEIR_RELAY_SCOUT_H

#include "relay/delivery.h"

#define WEIR_SCOUT_NOWHERE UINT64_MAX

struct weir_scout {
    struct weir_consumer *consumer;   /* only while it is needed */
    struct weir_scout_memory *memory; /* from its first use on */
    struct weir_delivery *probe;      /* its topic admits nothing until the sink has answered */
    uint32_t passed_count;
    uint32_t salt;
    bool is_stale; /* a key that it has skipped may be free by now */
};

/*
 * Sets `probe` if it finds one. Returns 1 if there may be more to look at, and 0 or an error if
 * there is nothing for now.
 */
int weir_scout_search(struct weir_relay *relay);

/* Frees the probe. */
void weir_scout_finish(struct weir_relay *relay, bool has_passed);

/* Forgets the partition's first probe that has passed, if it is below `end`, and says where. */
uint64_t weir_scout_take_passed(struct weir_scout *scout,
                                const struct weir_partition_queue *partition_queue, uint64_t end);

/* The partition has changed hands. */
void weir_scout_revoke(struct weir_scout *scout,
                       const struct weir_partition_queue *partition_queue);

/* The next search starts again from the commits. */
void weir_scout_rewind(struct weir_scout *scout);

#endif
