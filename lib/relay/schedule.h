/*
 * Which delivery goes to the sink next: the oldest whose key is neither in another batch nor
 * backing off.
 *
 * The messages without a key in one partition share a stand-in for it. They may be in several
 * batches at once, but they back off together, so a sink that takes one batch at a time gets them
 * in order. Nothing fails after weir_schedule_init, which makes room for every key in flight.
 */
#ifndef WEIR_RELAY_SCHEDULE_H
#define WEIR_RELAY_SCHEDULE_H

#include "relay/delivery.h"

struct weir_schedule {
    struct weir_schedule_key *keys;
    struct weir_schedule_key *unused;
    struct weir_schedule_key **buckets;
    struct weir_heap *waiting; /* keys that back off, by when they are due */
    size_t bucket_mask;
    int64_t sweep_ns; /* when a sweep is due, or WEIR_NEVER */
    uint64_t seed;
    uint64_t batch; /* the number of the one that is being filled */
};

int weir_schedule_init(struct weir_schedule *schedule, uint32_t in_flight_messages,
                       struct weir_error *error);
void weir_schedule_destroy(struct weir_schedule *schedule);

void weir_schedule_add(struct weir_schedule *schedule, struct weir_delivery *delivery);

/* Of a delivery's topic and key. It need not be in the schedule. */
uint64_t weir_schedule_hash(const struct weir_schedule *schedule,
                            const struct weir_delivery *delivery);
bool weir_schedule_has_key(const struct weir_schedule *schedule,
                           const struct weir_delivery *delivery);

/* Ends the back-offs that are over. */
void weir_schedule_advance(struct weir_schedule *schedule, int64_t now_ns);

/* When the next back-off ends, or WEIR_NEVER. */
int64_t weir_schedule_deadline(const struct weir_schedule *schedule);

/* Takes up to `limit` deliveries for one batch, and returns how many. 0 means no key is ready. */
uint32_t weir_schedule_take(struct weir_schedule *schedule, struct weir_topic_queue *topic_queue,
                            uint32_t limit, int64_t now_ns, struct weir_delivery_queue *batch);

/* Each delivery that was taken comes back through one of these. */
void weir_schedule_finish(struct weir_schedule *schedule, struct weir_delivery *delivery);
void weir_schedule_retry(struct weir_schedule *schedule, struct weir_delivery *delivery,
                         int64_t due_ns);

/*
 * Before a retry. Once the sink has none of the key, a sweep is due, in which all of the key is
 * given up. A delivery without a key is given up alone.
 */
void weir_schedule_give_up(struct weir_schedule *schedule, struct weir_delivery *delivery);

void weir_schedule_ask_sweep(struct weir_schedule *schedule, int64_t due_ns);

/*
 * Shows `keep` each delivery that is not with the sink, in the order of its key and with `key`
 * NULL. Those that it does not keep have left. The caller first empties each topic queue's `ready`.
 */
void weir_schedule_sweep(struct weir_schedule *schedule, bool ends_back_offs,
                         bool (*keep)(void *context, struct weir_delivery *delivery),
                         void *context);

#endif
