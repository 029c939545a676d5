#include "snapshot.h"

#include "clock.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int fail_for_memory(struct weir_error *error)
{
    *error = (struct weir_error){.code = WEIR_E_NO_MEMORY, .text = "out of memory"};
    return WEIR_E_NO_MEMORY;
}

static size_t filled(int result, size_t capacity)
{
    if (result < 0) {
        return 0;
    }
    return (size_t)result < capacity ? (size_t)result : capacity;
}

int snapshot_take_topic(struct topic_snapshot *topic, struct weir_balancer *balancer,
                        const char *name, struct weir_error *error)
{
    topic->options.size = sizeof topic->options;
    int result = weir_topic_get(balancer, name, &topic->options, error);
    if (result < 0) {
        return result;
    }
    (void)snprintf(topic->info.name, sizeof topic->info.name, "%s", name);
    topic->partitions = calloc(topic->options.partitions, sizeof *topic->partitions);
    if (topic->partitions == NULL) {
        return fail_for_memory(error);
    }
    result = weir_partition_list(balancer, name, topic->partitions, topic->options.partitions,
                                 sizeof *topic->partitions, error);
    topic->partition_count = filled(result, topic->options.partitions);
    for (size_t index = 0; index < topic->partition_count; index++) {
        const struct weir_partition_info *partition = &topic->partitions[index];
        topic->stored += partition->end_offset;
        topic->retained += partition->end_offset - partition->start_offset;
    }
    return result;
}

static int take_topics(struct snapshot *snapshot, struct weir_balancer *balancer,
                       struct weir_error *error)
{
    int result = weir_topic_list(balancer, NULL, 0, sizeof(struct weir_topic_info), error);
    if (result <= 0) {
        return result;
    }
    const size_t capacity = (size_t)result;
    struct weir_topic_info *infos = calloc(capacity, sizeof *infos);
    snapshot->topics = calloc(capacity, sizeof *snapshot->topics);
    if (infos == NULL || snapshot->topics == NULL) {
        free(infos);
        return fail_for_memory(error);
    }
    result = weir_topic_list(balancer, infos, capacity, sizeof *infos, error);
    snapshot->topic_count = filled(result, capacity);
    for (size_t index = 0; index < snapshot->topic_count && result >= 0; index++) {
        snapshot->topics[index].info = infos[index];
        result = snapshot_take_topic(&snapshot->topics[index], balancer, infos[index].name, error);
    }
    free(infos);
    return result;
}

static int take_cursors(struct snapshot *snapshot, struct weir_balancer *balancer,
                        struct weir_error *error)
{
    int result = weir_group_list(balancer, NULL, 0, sizeof *snapshot->cursors, error);
    if (result <= 0) {
        return result;
    }
    const size_t capacity = (size_t)result;
    snapshot->cursors = calloc(capacity, sizeof *snapshot->cursors);
    if (snapshot->cursors == NULL) {
        return fail_for_memory(error);
    }
    result =
        weir_group_list(balancer, snapshot->cursors, capacity, sizeof *snapshot->cursors, error);
    snapshot->cursor_count = filled(result, capacity);
    return result;
}

int snapshot_take(struct snapshot *snapshot, struct weir_bus *bus, struct weir_error *error)
{
    struct weir_balancer *balancer = weir_bus_balancer(bus);
    *snapshot =
        (struct snapshot){.taken_ns = monotonic_ns(), .bus = {.size = sizeof snapshot->bus}};
    snapshot->problem.code = weir_bus_status(bus, &snapshot->problem);
    int result = weir_bus_get_stats(bus, &snapshot->bus, error);
    if (result >= 0) {
        result = weir_broker_list(balancer, snapshot->brokers, WEIR_MAX_BROKERS,
                                  sizeof snapshot->brokers[0], error);
        snapshot->broker_count = filled(result, WEIR_MAX_BROKERS);
    }
    if (result >= 0) {
        result = take_topics(snapshot, balancer, error);
    }
    return result >= 0 ? take_cursors(snapshot, balancer, error) : result;
}

void snapshot_free(struct snapshot *snapshot)
{
    for (size_t index = 0; index < snapshot->topic_count; index++) {
        free(snapshot->topics[index].partitions);
    }
    free(snapshot->topics);
    free(snapshot->cursors);
    *snapshot = (struct snapshot){0};
}

uint64_t snapshot_duplicates(struct weir_balancer *balancer)
{
    static struct weir_topic_info topics[WEIR_MAX_TOPICS];
    const int count = weir_topic_list(balancer, topics, WEIR_MAX_TOPICS, sizeof topics[0], NULL);
    uint64_t total = 0;
    for (int index = 0; index < count; index++) {
        total += topics[index].duplicates;
    }
    return total;
}

struct subscription snapshot_subscription(const struct snapshot *snapshot, size_t first)
{
    struct subscription total = {.cursors = &snapshot->cursors[first]};
    for (size_t index = first; index < snapshot->cursor_count; index++) {
        const struct weir_group_info *cursor = &snapshot->cursors[index];
        if (strcmp(cursor->group, total.cursors->group) != 0 ||
            strcmp(cursor->topic, total.cursors->topic) != 0) {
            break;
        }
        total.cursor_count++;
        total.committed += cursor->committed_offset;
        total.lag_messages += cursor->lag_messages;
        total.lag_bytes += cursor->lag_bytes;
        total.lag_ns = cursor->lag_ns > total.lag_ns ? cursor->lag_ns : total.lag_ns;
    }
    return total;
}

const char *snapshot_broker_state(const struct weir_broker_info *broker)
{
    if (broker->state == WEIR_BROKER_STATE_ONLINE) {
        return "online";
    }
    return broker->state == WEIR_BROKER_STATE_LEAVING ? "leaving" : "offline";
}

const char *snapshot_partition_state(const struct topic_snapshot *topic, size_t partition)
{
    uint32_t copies = 0;
    for (uint32_t mask = topic->partitions[partition].current_mask; mask != 0; mask >>= 1) {
        copies += mask & 1;
    }
    if (copies == 0) {
        return "offline";
    }
    return copies < topic->options.replicas ? "degraded" : "ok";
}

const char *snapshot_policy(const struct topic_snapshot *topic)
{
    if (topic->options.when_full == WEIR_FULL_FAIR) {
        return "fair";
    }
    return topic->options.when_full == WEIR_FULL_DROP_OLDEST ? "drop-oldest" : "reject";
}

const char *snapshot_compression(const struct topic_snapshot *topic)
{
    return topic->options.compression == WEIR_COMPRESSION_DEFLATE ? "deflate" : "none";
}

struct broker_ids snapshot_broker_ids(uint32_t mask)
{
    struct broker_ids ids = {""};
    size_t length = 0;
    for (unsigned id = 0; id < WEIR_MAX_BROKERS; id++) {
        if ((mask >> id & 1) != 0) {
            length += (size_t)snprintf(ids.text + length, sizeof ids.text - length, "%s%u",
                                       length > 0 ? "," : "", id);
        }
    }
    return ids;
}
