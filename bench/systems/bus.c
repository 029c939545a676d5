/*
 * weir, with its default checksums, timestamps and syncing. Producers write in place, and consumers
 * belong to a group and commit after each batch.
 */
#include "systems/bus.h"

#include "systems/systems.h"

#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

#define TETHER_MESSAGES 16384U
#define SETTLED_NS (100 * MILLISECOND)

struct weir_bus *bus_open(const char *directory, struct weir_bus_options options,
                          uint32_t broker_count)
{
    struct path paths[WEIR_MAX_BROKERS];
    const char *brokers[WEIR_MAX_BROKERS];
    for (uint32_t index = 0; index < broker_count; index++) {
        char name[32];
        snprintf(name, sizeof name, "broker-%" PRIu32, index);
        paths[index] = path_join(directory, name);
        directory_make(paths[index].text);
        brokers[index] = paths[index].text;
    }
    options.size = sizeof options;
    options.brokers = broker_count > 0 ? brokers : NULL;
    options.broker_count = broker_count;
    const struct path store = path_join(directory, "store");
    struct weir_bus *bus = NULL;
    struct weir_error error;
    checked(weir_bus_open(store.text, &options, &bus, &error), &error);
    return bus;
}

void bus_close(struct weir_bus *bus)
{
    struct weir_error error;
    checked(weir_bus_close(bus, &error), &error);
}

void bus_flush(struct weir_bus *bus, uint32_t level)
{
    struct weir_error error;
    checked(weir_bus_flush(bus, level, WEIR_FOREVER, &error), &error);
}

void bus_topic(struct weir_bus *bus, const char *topic, struct weir_topic_options options)
{
    struct weir_error error;
    options.size = sizeof options;
    options.flags |= WEIR_TOPIC_IF_MISSING;
    checked(weir_topic_create(weir_bus_balancer(bus), topic, &options, &error), &error);
}

struct weir_producer *bus_producer(struct weir_bus *bus, const char *topic,
                                   struct weir_producer_options options)
{
    struct weir_producer *producer = NULL;
    struct weir_error error;
    options.size = sizeof options;
    checked(weir_producer_open(bus, topic, &options, &producer, &error), &error);
    return producer;
}

struct weir_consumer *bus_consumer(struct weir_bus *bus, const char *topic,
                                   struct weir_consumer_options options)
{
    struct weir_consumer *consumer = NULL;
    struct weir_error error;
    options.size = sizeof options;
    checked(weir_consumer_open(bus, &topic, 1, &options, &consumer, &error), &error);
    return consumer;
}

struct weir_topic_options bus_with_compression(struct weir_topic_options options, bool compresses)
{
#ifdef WEIR_FULL_FAIR
    options.compression = compresses ? WEIR_COMPRESSION_DEFLATE : WEIR_COMPRESSION_NONE;
#else
    (void)compresses;
#endif
    return options;
}

struct weir_topic_info bus_topic_info(struct weir_bus *bus)
{
    struct weir_topic_info info;
    struct weir_error error;
    checked(weir_topic_list(weir_bus_balancer(bus), &info, 1, sizeof info, &error), &error);
    return info;
}

#ifdef WEIR_FULL_FAIR
int64_t bus_step_until_rewritten(struct weir_bus *bus)
{
    uint64_t rewritten_bytes = 0;
    int64_t last_ns = monotonic_ns();
    for (int64_t idle_ns = 0; idle_ns < SETTLED_NS;) {
        struct weir_error error;
        int64_t wait_ns = 0;
        checked(weir_bus_step(bus, &wait_ns, &error), &error);
        const uint64_t bytes = bus_topic_info(bus).rewritten_bytes;
        if (bytes != rewritten_bytes) {
            rewritten_bytes = bytes;
            last_ns = monotonic_ns();
            idle_ns = 0;
        } else if (wait_ns != 0) {
            sleep_until(monotonic_ns() + MILLISECOND);
            idle_ns += MILLISECOND;
        }
    }
    return last_ns;
}
#endif

bool bus_publish(struct weir_producer *producer, const struct weir_envelope *envelope, size_t size,
                 const struct stamp *stamp, int64_t timeout_ns)
{
    struct weir_error error;
    void *value;
    const int result = weir_producer_reserve(producer, envelope, size, &value, timeout_ns, &error);
    if (timeout_ns != WEIR_FOREVER && (result == WEIR_E_AGAIN || result == WEIR_E_FULL)) {
        return false;
    }
    checked(result, &error);
    payload_write(value, size, stamp);
    checked(weir_producer_commit(producer, size, &error), &error);
    return true;
}

void bus_fail_at_gap(const struct weir_message *message)
{
    fail("%s has a gap of %" PRIu64 " at offset %" PRIu64 ": %s", message->topic, message->count,
         message->first_offset, weir_gap_text(message->reason));
}

void bus_read(struct weir_consumer *consumer, struct checker *checker)
{
    bus_read_with(consumer, checker, checker_take);
}

void bus_commit(struct weir_consumer *consumer)
{
    struct weir_error error;
    checked(weir_consumer_commit(consumer, &error), &error);
}

static void open_clients(struct channel *channel)
{
    const struct workload *workload = &channel->workload;
    channel->consumers = allocate(workload->groups, sizeof(struct weir_consumer *));
    for (uint32_t index = 0; index < workload->groups; index++) {
        char group[32];
        snprintf(group, sizeof group, "group-%" PRIu32, index);
        const struct weir_consumer_options options = {
            .flags = workload->consumer_spins ? WEIR_CONSUMER_SPIN : 0,
            .group = group,
            .linger_ns = workload->linger_ns};
        channel->consumers[index] = bus_consumer(channel->bus, BUS_TOPIC, options);
    }
    channel->producers = allocate(workload->producers, sizeof(struct weir_producer *));
    for (uint32_t index = 0; index < workload->producers; index++) {
        const struct weir_producer_options options = {
            .flags = workload->is_durable ? WEIR_PRODUCER_DURABLE : 0,
            .ring_bytes = workload->ring_bytes};
        channel->producers[index] = bus_producer(channel->bus, BUS_TOPIC, options);
    }
}

void *channel_open(const struct workload *workload, const char *directory)
{
    const struct weir_bus_options options = {.budget_bytes = workload->budget_bytes,
                                             .mapped_bytes = workload->mapped_bytes,
                                             .open_files = workload->open_files};
    const struct weir_topic_options topic = {.partitions = workload->partitions,
                                             .max_bytes = workload->log_bytes};
    struct channel *channel = allocate(1, sizeof *channel);
    channel->workload = *workload;
    channel->bus = bus_open(directory, options, workload->brokers);
    bus_topic(channel->bus, BUS_TOPIC, bus_with_compression(topic, workload->compresses));
    open_clients(channel);
    return channel;
}

static void channel_send(void *state, const struct stamp *stamp)
{
    const struct channel *channel = state;
    struct weir_producer *producer = channel->producers[stamp->producer];
    if (channel->workload.keys == 0) {
        bus_publish(producer, NULL, channel->workload.message_bytes, stamp, WEIR_FOREVER);
        return;
    }
    const uint32_t key = stamp_key(stamp, channel->workload.keys);
    const struct weir_envelope envelope = {
        .size = sizeof envelope, .key = &key, .key_size = sizeof key};
    bus_publish(producer, &envelope, channel->workload.message_bytes, stamp, WEIR_FOREVER);
}

static void channel_finish(void *state, uint32_t producer)
{
    const struct channel *channel = state;
    struct weir_error error;
    checked(
        weir_producer_flush(channel->producers[producer], WEIR_LEVEL_STORED, WEIR_FOREVER, &error),
        &error);
}

static void channel_receive(void *state, uint32_t group, struct checker *checker)
{
    const struct channel *channel = state;
    bus_read(channel->consumers[group], checker);
    bus_commit(channel->consumers[group]);
}

void channel_close(void *state)
{
    struct channel *channel = state;
    struct weir_error error;
    for (uint32_t index = 0; index < channel->workload.producers; index++) {
        checked(weir_producer_close(channel->producers[index], &error), &error);
    }
    /* Otherwise closing would spend seconds on syncing what is about to be removed. */
    checked(weir_topic_delete(weir_bus_balancer(channel->bus), BUS_TOPIC, &error), &error);
    bus_close(channel->bus);
    free(channel->producers);
    free(channel->consumers);
    free(channel);
}

const struct transport bus_transport = {.name = "weir",
                                        .open = channel_open,
                                        .send = channel_send,
                                        .finish = channel_finish,
                                        .receive = channel_receive,
                                        .close = channel_close};

static void tethered_send(void *state, const struct stamp *stamp)
{
    struct channel *channel = state;
    /* Relaxed, like the store in tethered_receive: the count only paces, and guards no memory. */
    while (stamp->sequence % POLL_BATCH == 0 &&
           stamp->sequence >
               atomic_load_explicit(&channel->committed, memory_order_relaxed) + TETHER_MESSAGES) {
        sched_yield();
    }
    channel_send(state, stamp);
}

static void tethered_receive(void *state, uint32_t group, struct checker *checker)
{
    struct channel *channel = state;
    channel_receive(state, group, checker);
    atomic_store_explicit(&channel->committed, checker->received, memory_order_relaxed);
}

const struct transport tethered_bus_transport = {.name = "weir-tethered",
                                                 .open = channel_open,
                                                 .send = tethered_send,
                                                 .finish = channel_finish,
                                                 .receive = tethered_receive,
                                                 .close = channel_close};
