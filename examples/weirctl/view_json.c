#include "view.h"

#include "text.h"

#include <inttypes.h>
#include <string.h>

/* These three add a member that is not its object's first. */
static void add_count(struct buffer *out, const char *name, uint64_t count)
{
    buffer_format(out, ",\"%s\":%" PRIu64, name, count);
}

static void add_signed(struct buffer *out, const char *name, int64_t number)
{
    buffer_format(out, ",\"%s\":%" PRId64, name, number);
}

static void add_text(struct buffer *out, const char *name, const char *text)
{
    buffer_add_byte(out, ',');
    if (text[0] == '\0') {
        buffer_format(out, "\"%s\":null", name);
    } else {
        text_add_json_member(out, name, text, strlen(text));
    }
}

static const char *separator(size_t index)
{
    return index > 0 ? "," : "";
}

void view_json_brokers(struct buffer *out, const struct snapshot *snapshot)
{
    buffer_add_byte(out, '[');
    for (size_t index = 0; index < snapshot->broker_count; index++) {
        const struct weir_broker_info *broker = &snapshot->brokers[index];
        buffer_format(out, "%s{\"id\":%" PRIu32, separator(index), broker->id);
        add_text(out, "path", broker->path);
        add_text(out, "state", snapshot_broker_state(broker));
        add_text(out, "problem", broker->problem);
        buffer_format(out, ",\"removable\":%s",
                      (broker->flags & WEIR_BROKER_REMOVABLE) != 0 ? "true" : "false");
        add_count(out, "load_level", broker->load_level);
        add_count(out, "partitions", broker->partitions);
        add_count(out, "messages", broker->messages);
        add_count(out, "bytes", broker->bytes);
        if (snapshot->is_live) {
            add_count(out, "readers", broker->readers);
            add_count(out, "read_bytes", broker->read_bytes);
            add_count(out, "syncs", broker->syncs);
            add_signed(out, "sync_total_ns", broker->sync_total_ns);
            add_signed(out, "sync_max_ns", broker->sync_max_ns);
        }
        buffer_add_byte(out, '}');
    }
    buffer_add_byte(out, ']');
}

static void add_settings(struct buffer *out, const struct topic_snapshot *topic)
{
    add_count(out, "replicas", topic->options.replicas);
    add_text(out, "when_full", snapshot_policy(topic));
    add_signed(out, "priority", topic->options.priority);
    add_count(out, "segment_bytes", topic->options.segment_bytes);
    add_count(out, "segment_messages", topic->options.segment_messages);
    add_count(out, "max_bytes", topic->options.max_bytes);
    add_signed(out, "max_age_ns", topic->options.max_age_ns);
    add_count(out, "reserve_bytes", topic->options.reserve_bytes);
    add_text(out, "compression", snapshot_compression(topic));
    add_count(out, "keep_per_key", topic->options.keep_per_key);
    add_count(out, "key_table_bytes", topic->options.key_table_bytes);
    add_count(out, "dedup_ids", topic->options.dedup_ids);
}

static void add_counters(struct buffer *out, const struct weir_topic_info *info)
{
    add_count(out, "messages", info->messages);
    add_count(out, "backlog", info->backlog);
    add_count(out, "disk_bytes", info->disk_bytes);
    add_count(out, "accepted", info->accepted);
    add_count(out, "refused_ring", info->refused_ring);
    add_count(out, "refused_full", info->refused_full);
    add_count(out, "refused_size", info->refused_size);
    add_count(out, "refused_fault", info->refused_fault);
    add_count(out, "evicted", info->evicted);
    add_count(out, "expired", info->expired);
    add_count(out, "saved_bytes", info->saved_bytes);
    add_count(out, "duplicates", info->duplicates);
}

static void add_status(struct buffer *out, int32_t status)
{
    add_text(out, "problem", status < 0 ? weir_code_text(status) : "");
}

static void add_live_counters(struct buffer *out, const struct weir_topic_info *info)
{
    add_status(out, info->status);
    add_count(out, "shed", info->shed);
    add_count(out, "rewritten_bytes", info->rewritten_bytes);
    add_count(out, "keys", info->keys);
    add_count(out, "key_rounds", info->key_rounds);
    add_count(out, "lookups", info->lookups);
}

static void add_partitions(struct buffer *out, const struct topic_snapshot *topic)
{
    buffer_add_text(out, ",\"partitions\":[");
    for (size_t index = 0; index < topic->partition_count; index++) {
        const struct weir_partition_info *partition = &topic->partitions[index];
        buffer_format(out, "%s{\"partition\":%zu", separator(index), index);
        add_text(out, "state", snapshot_partition_state(topic, index));
        add_count(out, "start_offset", partition->start_offset);
        add_count(out, "durable_offset", partition->durable_offset);
        add_count(out, "end_offset", partition->end_offset);
        add_count(out, "bytes", partition->bytes);
        add_count(out, "segments", partition->segments);
        buffer_format(out, ",\"brokers\":[%s],\"behind\":[%s]}",
                      snapshot_broker_ids(partition->current_mask).text,
                      snapshot_broker_ids(partition->behind_mask).text);
    }
    buffer_add_byte(out, ']');
}

/* The names of topics and groups have no character that JSON escapes. */
void view_json_topics(struct buffer *out, const struct snapshot *snapshot)
{
    buffer_add_byte(out, '[');
    for (size_t index = 0; index < snapshot->topic_count; index++) {
        const struct topic_snapshot *topic = &snapshot->topics[index];
        buffer_format(out, "%s{\"name\":\"%s\"", separator(index), topic->info.name);
        add_settings(out, topic);
        add_counters(out, &topic->info);
        if (snapshot->is_live) {
            add_live_counters(out, &topic->info);
        }
        add_partitions(out, topic);
        buffer_add_byte(out, '}');
    }
    buffer_add_byte(out, ']');
}

static void add_lag(struct buffer *out, uint64_t messages, uint64_t bytes, int64_t ns)
{
    add_count(out, "lag_messages", messages);
    add_count(out, "lag_bytes", bytes);
    add_signed(out, "lag_ns", ns);
}

static void add_cursors(struct buffer *out, const struct subscription *subscription)
{
    buffer_add_text(out, ",\"partitions\":[");
    for (size_t index = 0; index < subscription->cursor_count; index++) {
        const struct weir_group_info *cursor = &subscription->cursors[index];
        buffer_format(out, "%s{\"partition\":%" PRIu32, separator(index), cursor->partition);
        add_count(out, "committed_offset", cursor->committed_offset);
        add_lag(out, cursor->lag_messages, cursor->lag_bytes, cursor->lag_ns);
        buffer_add_byte(out, '}');
    }
    buffer_add_byte(out, ']');
}

void view_json_groups(struct buffer *out, const struct snapshot *snapshot)
{
    buffer_add_byte(out, '[');
    for (size_t index = 0; index < snapshot->cursor_count;) {
        const struct subscription total = snapshot_subscription(snapshot, index);
        buffer_format(out, "%s{\"name\":\"%s\"", separator(index), total.cursors->group);
        add_text(out, "topic", total.cursors->topic);
        add_lag(out, total.lag_messages, total.lag_bytes, total.lag_ns);
        if (snapshot->is_live) {
            add_count(out, "members", total.cursors->members);
        }
        add_cursors(out, &total);
        buffer_add_byte(out, '}');
        index += total.cursor_count;
    }
    buffer_add_byte(out, ']');
}

static void add_clients(struct buffer *out, const struct snapshot *snapshot)
{
    buffer_add_text(out, ",\"clients\":[");
    for (size_t index = 0; index < snapshot->client_count; index++) {
        const struct weir_client_info *client = &snapshot->clients[index];
        const bool produces = client->kind == WEIR_CLIENT_PRODUCER;
        buffer_format(out, "%s{\"kind\":\"%s\"", separator(index),
                      produces ? "producer" : "consumer");
        add_text(out, "name", client->name);
        add_text(out, produces ? "topic" : "group", client->subject);
        add_text(out, "state", snapshot_client_state(client));
        add_status(out, client->status);
        add_count(out, "messages", client->messages);
        if (produces) {
            add_count(out, "ring_bytes", client->ring_bytes);
            add_count(out, "ring_peak_bytes", client->ring_peak_bytes);
            add_count(out, "pending", client->pending);
        } else {
            add_count(out, "partitions", client->partitions);
        }
        buffer_add_byte(out, '}');
    }
    buffer_add_byte(out, ']');
}

void view_json_store(struct buffer *out, const struct snapshot *snapshot)
{
    buffer_format(out, "{\"budget_bytes\":%" PRIu64, snapshot->bus.budget_bytes);
    add_count(out, "used_bytes", snapshot->bus.used_bytes);
    add_count(out, "left_bytes", snapshot->bus.left_bytes);
    add_count(out, "ring_bytes", snapshot->bus.ring_bytes);
    add_count(out, "degraded_partitions", snapshot->bus.degraded_partitions);
    add_text(out, "problem", snapshot->problem.code < 0 ? snapshot->problem.text : "");
    buffer_add_text(out, ",\"brokers\":");
    view_json_brokers(out, snapshot);
    buffer_add_text(out, ",\"topics\":");
    view_json_topics(out, snapshot);
    buffer_add_text(out, ",\"groups\":");
    view_json_groups(out, snapshot);
    if (snapshot->is_live) {
        add_clients(out, snapshot);
    }
    buffer_add_byte(out, '}');
}
