/* weir as a transport, and its parts for the cases that need more than a flow. */
#ifndef BENCH_BUS_H
#define BENCH_BUS_H

#include "harness/flow.h"

#define BUS_TOPIC "messages"
#define POLL_BATCH 256

/* The header of release 1.0 has no compression, no fair shedding and no lookups. */
#ifdef WEIR_FULL_FAIR
#define BUS_REWRITES true
#else
#define BUS_REWRITES false
#endif

/* Nor has it a control socket or backups. */
#ifdef WEIR_OPEN_CONTROL
#define BUS_IS_LIVE true
#else
#define BUS_IS_LIVE false
#endif

struct channel {
    struct workload workload;
    struct weir_bus *bus;
    struct weir_producer **producers;
    struct weir_consumer **consumers;
    _Alignas(APART) _Atomic uint64_t committed; /* only in tethered_bus_transport */
};

/* With `broker_count` directories beside the store, or for 0 the one inside it. */
struct weir_bus *bus_open(const char *directory, struct weir_bus_options options,
                          uint32_t broker_count);
void bus_close(struct weir_bus *bus);
void bus_flush(struct weir_bus *bus, uint32_t level);

/* Leaves a topic that exists as it is. These calls fill in the size of their options. */
void bus_topic(struct weir_bus *bus, const char *topic, struct weir_topic_options options);
struct weir_producer *bus_producer(struct weir_bus *bus, const char *topic,
                                   struct weir_producer_options options);
struct weir_consumer *bus_consumer(struct weir_bus *bus, const char *topic,
                                   struct weir_consumer_options options);

/* Gives the options with compression on or off. Without BUS_REWRITES it stays off. */
struct weir_topic_options bus_with_compression(struct weir_topic_options options, bool compresses);

/* Of the bus's only topic. */
struct weir_topic_info bus_topic_info(struct weir_bus *bus);

#ifdef WEIR_FULL_FAIR
/* Steps a threadless bus until it has rewritten all that it will. Returns when it last did so. */
int64_t bus_step_until_rewritten(struct weir_bus *bus);
#endif

/* Writes the payload in place. Returns false if there was no room by the timeout. */
bool bus_publish(struct weir_producer *producer, const struct weir_envelope *envelope, size_t size,
                 const struct stamp *stamp, int64_t timeout_ns);

_Noreturn void bus_fail_at_gap(const struct weir_message *message);

typedef void check_fn(struct checker *checker, uint32_t partition, const void *value, size_t size);

/* Polls one batch and checks each message. A gap is a failure. Inline, so that the check is too. */
static inline void bus_read_with(struct weir_consumer *consumer, struct checker *checker,
                                 check_fn *check)
{
    struct weir_message batch[POLL_BATCH];
    struct weir_error error;
    const int count = checked(
        weir_consumer_poll(consumer, batch, POLL_BATCH, sizeof *batch, WEIR_FOREVER, &error),
        &error);
    for (int index = 0; index < count; index++) {
        if (batch[index].kind != WEIR_KIND_MESSAGE) {
            bus_fail_at_gap(&batch[index]);
        }
        check(checker, batch[index].partition, batch[index].value, batch[index].value_size);
    }
}

/* The same for the usual payload. */
void bus_read(struct weir_consumer *consumer, struct checker *checker);
void bus_commit(struct weir_consumer *consumer);

/* The transport's own open and close. Its state is a struct channel. */
void *channel_open(const struct workload *workload, const char *directory);
void channel_close(void *state);

#endif
