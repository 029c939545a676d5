#include "snapshot.h"

#include "clock.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Returns the elements, which the caller frees. Does nothing after a failure in `*result`. */
static void *take_list(struct proxy *proxy, enum weir_call call, const char *topic, size_t stride,
                       size_t *count, int *result, struct weir_error *error)
{
    struct buffer list = {0};
    *result = *result < 0 ? *result : proxy_list(proxy, call, topic, stride, &list, error);
    *count = list.size / stride;
    return list.bytes;
}

int snapshot_take_topic(struct topic_snapshot *topic, struct proxy *proxy, const char *name,
                        struct weir_error *error)
{
    topic->options.size = sizeof topic->options;
    int result = proxy_topic_get(proxy, name, &topic->options, error);
    (void)snprintf(topic->info.name, sizeof topic->info.name, "%s", name);
    topic->partitions = take_list(proxy, WEIR_CALL_PARTITION_LIST, name, sizeof *topic->partitions,
                                  &topic->partition_count, &result, error);
    for (size_t index = 0; index < topic->partition_count; index++) {
        const struct weir_partition_info *partition = &topic->partitions[index];
        topic->stored += partition->end_offset;
        topic->retained += partition->end_offset - partition->start_offset;
    }
    return result;
}

/* One that is deleted meanwhile is left out. */
static int take_topics(struct snapshot *snapshot, struct proxy *proxy, struct weir_error *error)
{
    size_t count = 0;
    int result = WEIR_OK;
    struct weir_topic_info *infos =
        take_list(proxy, WEIR_CALL_TOPIC_LIST, NULL, sizeof *infos, &count, &result, error);
    snapshot->topics = calloc(count + 1, sizeof *snapshot->topics);
    if (snapshot->topics == NULL) {
        free(infos);
        return report_no_memory(error);
    }
    for (size_t index = 0; index < count && result >= 0; index++) {
        struct topic_snapshot topic = {.info = infos[index]};
        result = snapshot_take_topic(&topic, proxy, infos[index].name, error);
        if (result >= 0) {
            snapshot->topics[snapshot->topic_count++] = topic;
        } else {
            free(topic.partitions);
        }
        result = result == WEIR_E_NOT_FOUND ? WEIR_OK : result;
    }
    free(infos);
    return result;
}

int snapshot_take(struct snapshot *snapshot, struct proxy *proxy, struct weir_error *error)
{
    *snapshot = (struct snapshot){.taken_ns = monotonic_ns(),
                                  .bus = {.size = sizeof snapshot->bus},
                                  .is_live = proxy_is_remote(proxy)};
    snapshot->problem.code = proxy_status(proxy, &snapshot->problem);
    int result = proxy_get_stats(proxy, &snapshot->bus, error);
    result = result < 0 ? result : take_topics(snapshot, proxy, error);
    snapshot->brokers = take_list(proxy, WEIR_CALL_BROKER_LIST, NULL, sizeof *snapshot->brokers,
                                  &snapshot->broker_count, &result, error);
    snapshot->clients = take_list(proxy, WEIR_CALL_CLIENT_LIST, NULL, sizeof *snapshot->clients,
                                  &snapshot->client_count, &result, error);
    snapshot->cursors = take_list(proxy, WEIR_CALL_GROUP_LIST, NULL, sizeof *snapshot->cursors,
                                  &snapshot->cursor_count, &result, error);
    return result;
}

static int ask_for_snapshot(struct proxy *proxy, void *context, struct weir_error *error)
{
    const int result = snapshot_take(context, proxy, error);
    if (result < 0) {
        snapshot_free(context);
    }
    return result;
}

bool snapshot_ask_owner(struct snapshot *snapshot, const char *directory, bool warns)
{
    return proxy_ask_owner(directory, warns, ask_for_snapshot, snapshot);
}

void snapshot_free(struct snapshot *snapshot)
{
    for (size_t index = 0; index < snapshot->topic_count; index++) {
        free(snapshot->topics[index].partitions);
    }
    free(snapshot->topics);
    free(snapshot->brokers);
    free(snapshot->clients);
    free(snapshot->cursors);
    *snapshot = (struct snapshot){0};
}

struct weir_topic_info snapshot_topic_info(struct proxy *proxy, const char *name)
{
    struct weir_topic_info found = {0};
    struct weir_error error;
    size_t count = 0;
    int result = WEIR_OK;
    struct weir_topic_info *topics =
        take_list(proxy, WEIR_CALL_TOPIC_LIST, NULL, sizeof *topics, &count, &result, &error);
    for (size_t index = 0; index < count; index++) {
        found = strcmp(topics[index].name, name) == 0 ? topics[index] : found;
    }
    free(topics);
    return found;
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

const char *snapshot_client_state(const struct weir_client_info *client)
{
    if (client->state == WEIR_CLIENT_STATE_STALLED) {
        return "stalled";
    }
    return client->state == WEIR_CLIENT_STATE_WAITING ? "waiting" : "active";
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
