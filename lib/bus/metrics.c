/*
 * Which statistics become which Prometheus metrics.
 *
 * Dashboards depend on the names and labels here: add to them, and never change one.
 */
#include <limits.h>
#include <string.h>

#include "base/error.h"
#include "bus/exposition.h"
#include "bus/snapshot.h"

enum reading {
    READ_64,
    READ_32,
    READ_NS,
    READ_BITS,
    READ_IS_FAILURE,
    READ_IS_ONLINE,
    READ_CAUSE /* 1 with the code as a label, or no sample */
};

/* A table of these ends with an empty one. A name that ends in _total is a counter. */
struct metric {
    const char *name;
    size_t offset; /* of its field in a row */
    enum reading reading;
    const char *help;   /* NULL continues the family above */
    const char *reason; /* a label, or NULL */
};

#define BUS(field) offsetof(struct weir_bus_stats, field)
#define BROKER(field) offsetof(struct weir_broker_info, field)
#define TOPIC(field) offsetof(struct weir_topic_info, field)
#define PARTITION(field) offsetof(struct weir_partition_row, info.field)
#define GROUP(field) offsetof(struct weir_group_info, field)
#define CLIENT(field) offsetof(struct weir_client_info, field)

static const struct metric bus_metrics[] = {
    {"weir_failing", BUS(status), READ_IS_FAILURE, "1 while a background failure stands.", NULL},
    {"weir_budget_bytes", BUS(budget_bytes), READ_64, "Disk that the store may use.", NULL},
    {"weir_budget_used_bytes", BUS(used_bytes), READ_64, "Disk in use.", NULL},
    {"weir_budget_left_bytes", BUS(left_bytes), READ_64, "Disk left in the budget.", NULL},
    {"weir_ring_bytes", BUS(ring_bytes), READ_64, "Size of all rings.", NULL},
    {"weir_mapped_bytes", BUS(mapped_bytes), READ_64, "Size of the mapped segments.", NULL},
    {"weir_open_files", BUS(open_files), READ_32, "Segments kept open.", NULL},
    {"weir_degraded_partitions", BUS(degraded_partitions), READ_32,
     "Partitions with too few current copies.", NULL},
    {0},
};

static const struct metric broker_metrics[] = {
    {"weir_broker_online", BROKER(state), READ_IS_ONLINE, "0 if missing or failing.", NULL},
    {"weir_broker_partitions", BROKER(partitions), READ_32, "Copies kept.", NULL},
    {"weir_broker_readers", BROKER(readers), READ_32, "Cursors that read from it.", NULL},
    {"weir_broker_load_level", BROKER(load_level), READ_32, "Share of the load, 0 to 100.", NULL},
    {"weir_broker_messages", BROKER(messages), READ_64, "Messages kept.", NULL},
    {"weir_broker_bytes", BROKER(bytes), READ_64, "Bytes kept.", NULL},
    {"weir_broker_read_bytes_total", BROKER(read_bytes), READ_64, "Bytes read.", NULL},
    {"weir_broker_syncs_total", BROKER(syncs), READ_64, "Syncs made.", NULL},
    {"weir_broker_sync_seconds_total", BROKER(sync_total_ns), READ_NS, "Time in syncs.", NULL},
    {"weir_broker_sync_max_seconds", BROKER(sync_max_ns), READ_NS, "The longest sync.", NULL},
    {0},
};

static const struct metric topic_metrics[] = {
    {"weir_topic_accepted_total", TOPIC(accepted), READ_64, "Messages accepted.", NULL},
    {"weir_topic_refused_total", TOPIC(refused_ring), READ_64, "Messages refused.", "ring"},
    {"weir_topic_refused_total", TOPIC(refused_full), READ_64, NULL, "full"},
    {"weir_topic_refused_total", TOPIC(refused_size), READ_64, NULL, "size"},
    {"weir_topic_refused_total", TOPIC(refused_fault), READ_64, NULL, "fault"},
    {"weir_topic_dropped_total", TOPIC(evicted), READ_64,
     "Messages dropped before every group had committed them.", "evicted"},
    {"weir_topic_dropped_total", TOPIC(expired), READ_64, NULL, "expired"},
    {"weir_topic_messages", TOPIC(messages), READ_64, "Messages retained.", NULL},
    {"weir_topic_backlog_messages", TOPIC(backlog), READ_64,
     "Messages retained that some group has not committed.", NULL},
    {"weir_topic_disk_bytes", TOPIC(disk_bytes), READ_64, "Disk in use, by all copies.", NULL},
    {"weir_topic_saved_bytes", TOPIC(saved_bytes), READ_64,
     "Disk that compression saves, on one copy.", NULL},
    {"weir_topic_rewritten_bytes_total", TOPIC(rewritten_bytes), READ_64,
     "Bytes of segments written anew, on one copy.", NULL},
    {"weir_topic_shed_total", TOPIC(shed), READ_64, "Messages dropped singly, committed or not.",
     NULL},
    {"weir_topic_keys", TOPIC(keys), READ_64, "Keys, when they were last counted to make room.",
     NULL},
    {"weir_topic_key_rounds", TOPIC(key_rounds), READ_64,
     "Rounds that took: over 1 if their table is too small.", NULL},
    {"weir_topic_lookups_total", TOPIC(lookups), READ_64, "Lookups of a key.", NULL},
    {"weir_topic_duplicates_total", TOPIC(duplicates), READ_64, "Messages dropped for their ids.",
     NULL},
    {"weir_topic_partitions", TOPIC(partitions), READ_32, "Partitions.", NULL},
    {"weir_topic_replicas", TOPIC(replicas), READ_32, "Copies asked for.", NULL},
    {"weir_topic_stalled", TOPIC(status), READ_CAUSE, "1 while producers are held up.", NULL},
    {0},
};

static const struct metric partition_metrics[] = {
    {"weir_partition_start_offset", PARTITION(start_offset), READ_64, "The oldest retained.", NULL},
    {"weir_partition_durable_offset", PARTITION(durable_offset), READ_64,
     "All below it is durable.", NULL},
    {"weir_partition_end_offset", PARTITION(end_offset), READ_64, "The next to be stored.", NULL},
    {"weir_partition_bytes", PARTITION(bytes), READ_64, "Size of one copy.", NULL},
    {"weir_partition_segments", PARTITION(segments), READ_32, "Segments of one copy.", NULL},
    {"weir_partition_current_replicas", PARTITION(current_mask), READ_BITS,
     "Copies that serve. 0 means offline.", NULL},
    {"weir_partition_behind_replicas", PARTITION(behind_mask), READ_BITS,
     "Copies that are stale, unreachable or being restored.", NULL},
    {0},
};

static const struct metric group_metrics[] = {
    {"weir_group_committed_offset", GROUP(committed_offset), READ_64, "The next to handle.", NULL},
    {"weir_group_lag_messages", GROUP(lag_messages), READ_64, "Messages not committed.", NULL},
    {"weir_group_lag_bytes", GROUP(lag_bytes), READ_64, "Bytes not committed.", NULL},
    {"weir_group_lag_seconds", GROUP(lag_ns), READ_NS,
     "Time since the oldest uncommitted message was stored.", NULL},
    {"weir_group_members", GROUP(members), READ_32, "Consumers in the group.", NULL},
    {0},
};

static const struct metric producer_metrics[] = {
    {"weir_producer_accepted_total", CLIENT(messages), READ_64, "Messages accepted.", NULL},
    {"weir_producer_pending_messages", CLIENT(pending), READ_32, "Messages in the ring.", NULL},
    {"weir_producer_ring_bytes", CLIENT(ring_bytes), READ_64, "Size of the ring.", NULL},
    {"weir_producer_ring_peak_bytes", CLIENT(ring_peak_bytes), READ_64,
     "The most that was seen waiting in the ring.", NULL},
    {0},
};

static const struct metric consumer_metrics[] = {
    {"weir_consumer_delivered_total", CLIENT(messages), READ_64, "Messages delivered.", NULL},
    {"weir_consumer_partitions", CLIENT(partitions), READ_32, "Partitions owned.", NULL},
    {"weir_consumer_stalled", CLIENT(status), READ_CAUSE, "1 while it or its relay is held up.",
     NULL},
    {0},
};

/* A read-only bus sees the files, and nothing of what goes on in the owner. */
static const char *const owner_only_metrics[] = {
    "weir_failing",
    "weir_ring_bytes",
    "weir_mapped_bytes",
    "weir_open_files",
    "weir_broker_readers",
    "weir_broker_load_level",
    "weir_broker_read_bytes_total",
    "weir_broker_syncs_total",
    "weir_broker_sync_seconds_total",
    "weir_broker_sync_max_seconds",
    "weir_topic_refused_total",
    "weir_topic_rewritten_bytes_total",
    "weir_topic_shed_total",
    "weir_topic_keys",
    "weir_topic_key_rounds",
    "weir_topic_lookups_total",
    "weir_topic_stalled",
    "weir_group_members",
};

/* Writes a sample's name and the labels of its row, or returns false to leave the row out. */
typedef bool start_fn(struct weir_exposition *out, const char *name, const void *row);

static bool start_bus(struct weir_exposition *out, const char *name, const void *row)
{
    (void)row;
    weir_exposition_name(out, name);
    return true;
}

static bool start_broker(struct weir_exposition *out, const char *name, const void *row)
{
    const struct weir_broker_info *broker = row;
    weir_exposition_name(out, name);
    weir_exposition_label_number(out, "broker", broker->id);
    weir_exposition_label(out, "path", broker->path);
    return true;
}

static bool start_topic(struct weir_exposition *out, const char *name, const void *row)
{
    const struct weir_topic_info *topic = row;
    weir_exposition_name(out, name);
    weir_exposition_label(out, "topic", topic->name);
    return true;
}

static bool start_partition(struct weir_exposition *out, const char *name, const void *row)
{
    const struct weir_partition_row *partition = row;
    weir_exposition_name(out, name);
    weir_exposition_label(out, "topic", partition->topic);
    weir_exposition_label_number(out, "partition", partition->info.partition);
    return true;
}

static bool start_group(struct weir_exposition *out, const char *name, const void *row)
{
    const struct weir_group_info *cursor = row;
    weir_exposition_name(out, name);
    weir_exposition_label(out, "group", cursor->group);
    weir_exposition_label(out, "topic", cursor->topic);
    weir_exposition_label_number(out, "partition", cursor->partition);
    return true;
}

/* Names need not be unique, so a number keeps the series apart, and is the same after a restart. */
static bool start_client(struct weir_exposition *out, const char *name,
                         const struct weir_client_info *client, uint32_t kind)
{
    if (client->kind != kind) {
        return false;
    }
    weir_exposition_name(out, name);
    weir_exposition_label(out, kind == WEIR_CLIENT_PRODUCER ? "topic" : "group", client->subject);
    weir_exposition_label(out, "name", client->name);
    weir_exposition_label_number(out, "id", client->instance);
    return true;
}

static bool start_producer(struct weir_exposition *out, const char *name, const void *row)
{
    return start_client(out, name, row, WEIR_CLIENT_PRODUCER);
}

static bool start_consumer(struct weir_exposition *out, const char *name, const void *row)
{
    return start_client(out, name, row, WEIR_CLIENT_CONSUMER);
}

static uint64_t read_field(const void *field, enum reading reading)
{
    switch (reading) {
    case READ_32:
        return *(const uint32_t *)field;
    case READ_BITS:
        return (uint64_t)__builtin_popcount(*(const uint32_t *)field);
    case READ_IS_FAILURE:
    case READ_CAUSE:
        return *(const int32_t *)field != WEIR_OK;
    case READ_IS_ONLINE:
        return *(const uint32_t *)field != WEIR_BROKER_STATE_OFFLINE;
    default:
        return *(const uint64_t *)field;
    }
}

static void end_sample(struct weir_exposition *out, const struct metric *metric, const char *row)
{
    const uint64_t value = read_field(row + metric->offset, metric->reading);
    if (metric->reason != NULL) {
        weir_exposition_label(out, "reason", metric->reason);
    }
    if (metric->reading == READ_CAUSE) {
        weir_exposition_label(
            out, "cause", weir_code_text(*(const int32_t *)(const void *)(row + metric->offset)));
    }
    if (metric->reading == READ_NS) {
        weir_exposition_seconds(out, (int64_t)value);
    } else {
        weir_exposition_count(out, value);
    }
}

static bool is_owner_only(const struct metric *metric)
{
    for (size_t at = 0; at < sizeof owner_only_metrics / sizeof *owner_only_metrics; at++) {
        if (strcmp(metric->name, owner_only_metrics[at]) == 0) {
            return true;
        }
    }
    return false;
}

/* The format wants a family's samples together, so the rows are walked once for each metric. */
static void write_section(struct weir_exposition *out, const struct metric *metrics,
                          const struct weir_rows *rows, start_fn *start, bool is_owner)
{
    for (const struct metric *metric = metrics; metric->name != NULL; metric++) {
        if (!is_owner && is_owner_only(metric)) {
            continue;
        }
        if (metric->help != NULL) {
            const char *type = strstr(metric->name, "_total") != NULL ? "counter" : "gauge";
            weir_exposition_family(out, metric->name, type, metric->help);
        }
        for (size_t i = 0; i < rows->count; i++) {
            const char *row = (const char *)rows->elements + i * rows->stride;
            const bool is_absent =
                metric->reading == READ_CAUSE && read_field(row + metric->offset, READ_CAUSE) == 0;
            if (!is_absent && start(out, metric->name, row)) {
                end_sample(out, metric, row);
            }
        }
    }
}

static void write_snapshot(struct weir_exposition *out, struct weir_snapshot *snapshot)
{
    const struct weir_rows bus = {&snapshot->bus, 1, sizeof snapshot->bus};
    write_section(out, bus_metrics, &bus, start_bus, snapshot->is_owner);
    write_section(out, broker_metrics, &snapshot->brokers, start_broker, snapshot->is_owner);
    write_section(out, topic_metrics, &snapshot->topics, start_topic, snapshot->is_owner);
    write_section(out, partition_metrics, &snapshot->partitions, start_partition,
                  snapshot->is_owner);
    write_section(out, group_metrics, &snapshot->groups, start_group, snapshot->is_owner);
    write_section(out, producer_metrics, &snapshot->clients, start_producer, snapshot->is_owner);
    write_section(out, consumer_metrics, &snapshot->clients, start_consumer, snapshot->is_owner);
}

int weir_bus_metrics(struct weir_bus *bus, char *text, size_t capacity, struct weir_error *error)
{
    if (text == NULL && capacity > 0) {
        return weir_fail(error, WEIR_E_INVALID, "the text is NULL, but its capacity is not 0");
    }
    struct weir_exposition out = {.text = text, .capacity = capacity};
    struct weir_snapshot snapshot;
    const int result = weir_snapshot_take(&snapshot, bus, error);
    if (result == WEIR_OK) {
        write_snapshot(&out, &snapshot);
    }
    weir_snapshot_free(&snapshot);
    weir_exposition_finish(&out);
    if (out.length > INT_MAX) {
        return weir_fail(error, WEIR_E_LIMIT, "the metrics are longer than the limit of 2 GiB");
    }
    return result < 0 ? result : (int)out.length;
}
