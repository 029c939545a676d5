/* The model's two phases. Nodes are numbered brokers first, then producers, then consumers. */
#include "model/cluster.h"

#include "harness/trial.h"
#include "model/network.h"
#include "systems/bus.h"

#include <stdlib.h>

#define RING_BYTES (64 * KIB)
#define REQUEST_BYTES 32

/* The paper's numbers. Further nodes repeat them. */
static const uint32_t paper_publishes[] = {8000, 5000, 11000};
static const uint32_t paper_pulls[] = {300, 1100};

struct topic {
    char name[24];
    struct weir_partition_info partitions[MODEL_MAX_PARTITIONS * WEIR_MAX_BROKERS];
    struct weir_producer *producers[MODEL_MAX_NODES];
};

struct cluster {
    const struct model *model;
    const struct model_settings *settings;
    struct history *history;
    struct weir_bus *bus;
    struct network *network;
    struct topic *topics;
    uint32_t partitions; /* of each topic */
    size_t passage_count;
    uint64_t random;
    int64_t start_ns;
    int64_t start_timestamp_ns;
    uint32_t pulls_left[MODEL_MAX_NODES];
};

static uint32_t publishes_of(const struct model *model, uint32_t producer)
{
    return paper_publishes[producer % COUNT_OF(paper_publishes)] * model->percent / 100;
}

static uint32_t pulls_of(const struct model *model, uint32_t consumer)
{
    return paper_pulls[consumer % COUNT_OF(paper_pulls)] * model->percent / 100;
}

/* Knuth's linear congruential generator, of which only the high bits are good. */
static uint32_t random_below(struct cluster *cluster, uint64_t bound)
{
    cluster->random = cluster->random * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)((cluster->random >> 32) * bound >> 32);
}

static void list_partitions(const struct cluster *cluster, struct topic *topic)
{
    struct weir_error error;
    checked(weir_partition_list(weir_bus_balancer(cluster->bus), topic->name, topic->partitions,
                                cluster->partitions, sizeof *topic->partitions, &error),
            &error);
}

static void open_topic(struct cluster *cluster, uint32_t index)
{
    struct topic *topic = &cluster->topics[index];
    const struct weir_topic_options options = {.partitions = cluster->partitions,
                                               .replicas = cluster->model->replicas,
                                               .segment_messages = MODEL_SEGMENT_MESSAGES};
    const struct weir_producer_options producer = {.ring_bytes = RING_BYTES +
                                                                 4 * cluster->settings->max_bytes};
    snprintf(topic->name, sizeof topic->name, "topic-%" PRIu32, index);
    bus_topic(cluster->bus, topic->name, options);
    list_partitions(cluster, topic);
    for (uint32_t node = 0; node < cluster->settings->producers; node++) {
        topic->producers[node] = bus_producer(cluster->bus, topic->name, producer);
    }
}

static void begin_phase(struct cluster *cluster)
{
    cluster->start_ns = monotonic_ns();
    cluster->start_timestamp_ns = clock_ns(CLOCK_REALTIME);
}

typedef void arrival_fn(struct cluster *cluster, const struct transfer *transfer);

/* Lets the network run up to a time, or for INT64_MAX until it is empty. */
static void advance(struct cluster *cluster, int64_t until_ns, arrival_fn *on_arrival)
{
    while (network_due(cluster->network) < until_ns) {
        spin_until(network_due(cluster->network));
        struct transfer *transfer = network_step(cluster->network);
        if (transfer != NULL) {
            on_arrival(cluster, transfer);
            free(transfer);
        }
    }
}

static void send_message(struct cluster *cluster, uint32_t producer, int64_t due_ns, void *buffer)
{
    const struct model_settings *settings = cluster->settings;
    const size_t index = cluster->passage_count++;
    struct passage *passage = &cluster->history->passages[index];
    passage->node = producer;
    passage->message = index;
    passage->topic = random_below(cluster, settings->topics);
    passage->partition = random_below(cluster, cluster->partitions);
    passage->size =
        settings->min_bytes + random_below(cluster, settings->max_bytes - settings->min_bytes + 1);
    passage->begun_ns = due_ns - cluster->start_ns;
    /* With two replicas, messages take turns at entering through either. */
    const uint32_t mask =
        cluster->topics[passage->topic].partitions[passage->partition].current_mask;
    passage->broker = (uint32_t)(index % 2 == 0 ? __builtin_ctz(mask) : 31 - __builtin_clz(mask));
    payload_write(buffer, passage->size, &(struct stamp){.sequence = index, .producer = producer});
    network_send(cluster->network, settings->brokers + producer, passage->broker, index, buffer,
                 passage->size, due_ns);
}

static void publish(struct cluster *cluster, const struct transfer *transfer)
{
    const struct passage *passage = &cluster->history->passages[transfer->tag];
    const struct weir_envelope envelope = {.size = sizeof envelope,
                                           .flags = WEIR_ENVELOPE_PARTITION,
                                           .partition = passage->partition,
                                           .timestamp_ns =
                                               cluster->start_timestamp_ns + passage->begun_ns};
    struct weir_error error;
    checked(weir_producer_send(cluster->topics[passage->topic].producers[passage->node], &envelope,
                               transfer->assembled, transfer->size, 60 * SECOND, &error),
            &error);
}

static void run_producers(struct cluster *cluster)
{
    void *buffer = allocate(1, cluster->settings->max_bytes);
    begin_phase(cluster);
    for (uint32_t turn = 0, senders = 1; senders > 0; turn++) {
        const int64_t due_ns =
            cluster->start_ns + (int64_t)turn * cluster->settings->interval_us * MICROSECOND;
        advance(cluster, due_ns, publish);
        senders = 0;
        for (uint32_t node = 0; node < cluster->settings->producers; node++) {
            if (turn < publishes_of(cluster->model, node)) {
                send_message(cluster, node, due_ns, buffer);
                senders++;
            }
        }
    }
    advance(cluster, INT64_MAX, publish);
    bus_flush(cluster->bus, WEIR_LEVEL_STORED);
    free(buffer);
}

static struct weir_place locate(const struct cluster *cluster, const struct passage *passage)
{
    struct weir_place place = {.size = sizeof place};
    struct weir_error error;
    checked(weir_partition_locate(weir_bus_balancer(cluster->bus),
                                  cluster->topics[passage->topic].name, passage->partition,
                                  passage->offset, &place, &error),
            &error);
    return place;
}

static struct weir_message poll_one(struct weir_consumer *consumer)
{
    struct weir_message message;
    struct weir_error error;
    while (checked(weir_consumer_poll(consumer, &message, 1, sizeof message, WEIR_FOREVER, &error),
                   &error) == 0) {
    }
    if (message.kind != WEIR_KIND_MESSAGE) {
        bus_fail_at_gap(&message);
    }
    return message;
}

static void note_stored(struct cluster *cluster, uint32_t topic, const struct weir_message *message)
{
    const uint64_t index = payload_read(message->value, message->value_size).sequence;
    struct passage *passage = &cluster->history->passages[index % cluster->passage_count];
    if (passage->message != index || passage->ended_ns != 0 || passage->topic != topic ||
        passage->partition != message->partition || passage->size != message->value_size) {
        fail("message %" PRIu64 " is stored twice, or not as it was sent", index);
    }
    passage->offset = message->offset;
    passage->segment = locate(cluster, passage).segment_offset;
    passage->ended_ns = message->stored_ns - cluster->start_timestamp_ns;
    cluster->history->published++;
}

/* Reads a topic once through, for each message's place and the time that the bus stored it. */
static void survey_topic(struct cluster *cluster, uint32_t index)
{
    struct topic *topic = &cluster->topics[index];
    uint64_t left = 0;
    list_partitions(cluster, topic);
    for (uint32_t partition = 0; partition < cluster->partitions; partition++) {
        if (topic->partitions[partition].end_offset > MODEL_MAX_SEGMENTS * MODEL_SEGMENT_MESSAGES) {
            fail("a partition needs more than the model's %d segments; give it more partitions",
                 MODEL_MAX_SEGMENTS);
        }
        left += topic->partitions[partition].end_offset;
        cluster->history->segments += topic->partitions[partition].segments;
    }
    struct weir_consumer *consumer =
        bus_consumer(cluster->bus, topic->name, (struct weir_consumer_options){0});
    for (; left > 0; left--) {
        const struct weir_message message = poll_one(consumer);
        note_stored(cluster, index, &message);
    }
    struct weir_error error;
    checked(weir_consumer_close(consumer, &error), &error);
}

static void request(struct cluster *cluster, uint32_t consumer)
{
    static const unsigned char bytes[REQUEST_BYTES];
    if (cluster->pulls_left[consumer] == 0) {
        return;
    }
    cluster->pulls_left[consumer]--;
    struct history *history = cluster->history;
    const size_t index = cluster->passage_count++;
    struct passage *passage = &history->passages[index];
    *passage = history->passages[random_below(cluster, history->published)];
    passage->node = consumer;
    passage->begun_ns = monotonic_ns() - cluster->start_ns;
    passage->broker = locate(cluster, passage).broker;
    history->served[passage->broker]++;
    network_send(cluster->network,
                 cluster->settings->brokers + cluster->settings->producers + consumer,
                 passage->broker, index, bytes, sizeof bytes, monotonic_ns());
}

/* A consumer for each pull, since one that stayed parked would count as a broker's reader. */
static void answer(const struct cluster *cluster, const struct transfer *transfer)
{
    const struct passage *passage = &cluster->history->passages[transfer->tag];
    const char *topic = cluster->topics[passage->topic].name;
    struct weir_consumer *consumer =
        bus_consumer(cluster->bus, topic, (struct weir_consumer_options){0});
    struct weir_error error;
    checked(weir_consumer_stop_at(consumer, topic, WEIR_ALL_PARTITIONS, 0, &error), &error);
    checked(weir_consumer_seek(consumer, topic, passage->partition, WEIR_SEEK_OFFSET,
                               (int64_t)passage->offset, &error),
            &error);
    checked(weir_consumer_stop_at(consumer, topic, passage->partition, passage->offset + 1, &error),
            &error);
    const struct weir_message message = poll_one(consumer);
    network_send(cluster->network, transfer->to, transfer->from, transfer->tag, message.value,
                 message.value_size, monotonic_ns());
    checked(weir_consumer_close(consumer, &error), &error);
}

static void answer_or_deliver(struct cluster *cluster, const struct transfer *transfer)
{
    struct passage *passage = &cluster->history->passages[transfer->tag];
    if (transfer->to < cluster->settings->brokers) {
        answer(cluster, transfer);
        return;
    }
    passage->ended_ns = monotonic_ns() - cluster->start_ns;
    if (transfer->size != passage->size ||
        payload_read(transfer->assembled, transfer->size).sequence != passage->message) {
        fail("a pull of message %" PRIu64 " brought another", passage->message);
    }
    cluster->history->consumed++;
    request(cluster, passage->node);
}

static void run_consumers(struct cluster *cluster)
{
    begin_phase(cluster);
    for (uint32_t node = 0; node < cluster->settings->consumers; node++) {
        cluster->pulls_left[node] = pulls_of(cluster->model, node);
        request(cluster, node);
    }
    advance(cluster, INT64_MAX, answer_or_deliver);
}

static void open_cluster(struct cluster *cluster)
{
    const struct model_settings *settings = cluster->settings;
    cluster->partitions = settings->partitions * settings->brokers;
    cluster->random = settings->seed;
    cluster->topics = allocate(settings->topics, sizeof *cluster->topics);
    cluster->network = network_open(
        (struct links){.nodes = settings->brokers + settings->producers + settings->consumers,
                       .mbps = settings->link_mbps,
                       .packet_bytes = settings->packet_bytes,
                       .delay_ns = settings->link_delay_us * MICROSECOND});
    cluster->bus = bus_open(cluster->model->directory,
                            (struct weir_bus_options){.budget_bytes = 16 * GIB}, settings->brokers);
    for (uint32_t index = 0; index < settings->topics; index++) {
        open_topic(cluster, index);
    }
}

static void close_cluster(struct cluster *cluster)
{
    struct weir_error error;
    checked(weir_broker_list(weir_bus_balancer(cluster->bus), cluster->history->brokers,
                             WEIR_MAX_BROKERS, sizeof(struct weir_broker_info), &error),
            &error);
    bus_close(cluster->bus);
    network_close(cluster->network);
    free(cluster->topics);
}

static void run_model(const void *input, void *result)
{
    const struct model *model = input;
    struct cluster cluster = {.model = model, .settings = &model->settings, .history = result};
    open_cluster(&cluster);
    run_producers(&cluster);
    for (uint32_t index = 0; index < model->settings.topics; index++) {
        survey_topic(&cluster, index);
    }
    if (cluster.history->published != cluster.passage_count) {
        fail("%zu messages were sent and %zu stored", cluster.passage_count,
             cluster.history->published);
    }
    run_consumers(&cluster);
    close_cluster(&cluster);
}

struct history *cluster_run(const struct model *model)
{
    size_t passages = 0;
    for (uint32_t node = 0; node < MODEL_MAX_NODES; node++) {
        passages += node < model->settings.producers ? publishes_of(model, node) : 0;
        passages += node < model->settings.consumers ? pulls_of(model, node) : 0;
    }
    const size_t size = sizeof(struct history) + passages * sizeof(struct passage);
    struct history *history = allocate(1, size);
    directory_make(model->directory);
    trial_run("the model", run_model, model, history, size);
    directory_remove(model->directory);
    return history;
}
