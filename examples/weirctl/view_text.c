#include "view.h"

#include "report.h"
#include "table.h"
#include "text.h"

#include <inttypes.h>
#include <string.h>

#include "units.h"

static const struct units_text none = {"-"};

static struct units_text size_or_none(uint64_t bytes)
{
    return bytes > 0 ? units_format_size(bytes) : none;
}

static struct units_text span_or_none(int64_t ns)
{
    return ns > 0 ? units_format_span(ns) : none;
}

static void add_budget(struct buffer *out, const struct snapshot *snapshot)
{
    const struct weir_bus_stats *bus = &snapshot->bus;
    buffer_format(out, "Budget: %s of %s used, %s left\n", units_format_size(bus->used_bytes).text,
                  units_format_size(bus->budget_bytes).text,
                  units_format_size(bus->left_bytes).text);
    if (bus->degraded_partitions > 0) {
        buffer_format(out, "Degraded: %" PRIu32 " partition%s short of copies\n",
                      bus->degraded_partitions, report_plural(bus->degraded_partitions));
    }
    if (snapshot->problem.code < 0) {
        buffer_add_text(out, "Problem: ");
        text_add_printable(out, snapshot->problem.text, strlen(snapshot->problem.text));
        buffer_add_byte(out, '\n');
    }
}

static void add_stalled_topics(struct buffer *out, const struct snapshot *snapshot)
{
    for (size_t index = 0; index < snapshot->topic_count && snapshot->is_live; index++) {
        const struct weir_topic_info *info = &snapshot->topics[index].info;
        if (info->status < 0) {
            buffer_format(out, "Stalled: %s: %s\n", info->name, weir_code_text(info->status));
        }
    }
}

/* Adds a cell with a rate. `before` is UINT64_MAX for something that is new. */
static void add_rate(struct buffer *rows, uint64_t now, uint64_t before, int64_t elapsed_ns)
{
    if (before > now || elapsed_ns <= 0) {
        buffer_add_text(rows, "\t-");
    } else {
        buffer_format(rows, "\t%.0f",
                      (double)(now - before) * (double)WEIR_SECOND / (double)elapsed_ns);
    }
}

static uint64_t stored_in(const struct snapshot *snapshot, const char *topic)
{
    for (size_t index = 0; index < snapshot->topic_count; index++) {
        if (strcmp(snapshot->topics[index].info.name, topic) == 0) {
            return snapshot->topics[index].stored;
        }
    }
    return UINT64_MAX;
}

static uint64_t committed_in(const struct snapshot *snapshot, const struct weir_group_info *wanted)
{
    for (size_t index = 0; index < snapshot->cursor_count; index++) {
        const struct weir_group_info *cursor = &snapshot->cursors[index];
        if (cursor->partition == wanted->partition && strcmp(cursor->group, wanted->group) == 0 &&
            strcmp(cursor->topic, wanted->topic) == 0) {
            return snapshot_subscription(snapshot, index).committed;
        }
    }
    return UINT64_MAX;
}

static void add_topics(struct buffer *out, const struct snapshot *snapshot,
                       const struct snapshot *earlier)
{
    struct buffer rows = {0};
    buffer_format(
        &rows, "TOPIC%s\tMESSAGES\tBACKLOG\tDISK\tREFUSED\tEVICTED\tEXPIRED\tDUPLICATES\tSAVED\n",
        earlier != NULL ? "\tIN/S" : "");
    for (size_t index = 0; index < snapshot->topic_count; index++) {
        const struct weir_topic_info *info = &snapshot->topics[index].info;
        buffer_add_text(&rows, info->name);
        if (earlier != NULL) {
            add_rate(&rows, snapshot->topics[index].stored, stored_in(earlier, info->name),
                     snapshot->taken_ns - earlier->taken_ns);
        }
        buffer_format(&rows, "\t%" PRIu64 "\t%" PRIu64 "\t%s\t%" PRIu64 "\t%" PRIu64 "\t%" PRIu64,
                      info->messages, info->backlog, units_format_size(info->disk_bytes).text,
                      info->refused_ring + info->refused_full + info->refused_size +
                          info->refused_fault,
                      info->evicted, info->expired);
        buffer_format(&rows, "\t%" PRIu64 "\t%s\n", info->duplicates,
                      size_or_none(info->saved_bytes).text);
    }
    table_finish(out, &rows, "lrrrrrrrrr");
}

static void add_lag(struct buffer *rows, uint64_t messages, uint64_t bytes, int64_t ns)
{
    buffer_format(rows, "\t%" PRIu64 "\t%s\t%s\n", messages, units_format_size(bytes).text,
                  span_or_none(ns).text);
}

static void add_groups(struct buffer *out, const struct snapshot *snapshot,
                       const struct snapshot *earlier)
{
    struct buffer rows = {0};
    buffer_format(&rows, "GROUP\tTOPIC%s\tLAG\tLAG-BYTES\tLAG-TIME\n",
                  earlier != NULL ? "\tOUT/S" : "");
    for (size_t index = 0; index < snapshot->cursor_count;) {
        const struct subscription total = snapshot_subscription(snapshot, index);
        buffer_format(&rows, "%s\t%s", total.cursors->group, total.cursors->topic);
        if (earlier != NULL) {
            add_rate(&rows, total.committed, committed_in(earlier, total.cursors),
                     snapshot->taken_ns - earlier->taken_ns);
        }
        add_lag(&rows, total.lag_messages, total.lag_bytes, total.lag_ns);
        index += total.cursor_count;
    }
    table_finish(out, &rows, "llrrrr");
}

static void add_client(struct buffer *rows, const struct weir_client_info *client)
{
    const bool produces = client->kind == WEIR_CLIENT_PRODUCER;
    const char *name = client->name[0] != '\0' ? client->name : none.text;
    text_add_printable(rows, name, strlen(name));
    buffer_format(rows, "\t%s\t%s\t%" PRIu64 "\t", produces ? "producer" : "consumer",
                  client->subject[0] != '\0' ? client->subject : none.text, client->messages);
    if (produces) {
        buffer_format(rows, "-\t%s\t%s\t%" PRIu32, units_format_size(client->ring_bytes).text,
                      units_format_size(client->ring_peak_bytes).text, client->pending);
    } else {
        buffer_format(rows, "%" PRIu32 "\t-\t-\t-", client->partitions);
    }
    buffer_format(rows, "\t%s", snapshot_client_state(client));
    if (client->status < 0) {
        buffer_format(rows, " (%s)", weir_code_text(client->status));
    }
    buffer_add_byte(rows, '\n');
}

static void add_clients(struct buffer *out, const struct snapshot *snapshot)
{
    struct buffer rows = {0};
    buffer_add_text(&rows, "CLIENT\tKIND\tOF\tMESSAGES\tPARTITIONS\tRING\tPEAK\tPENDING\tSTATE\n");
    for (size_t index = 0; index < snapshot->client_count; index++) {
        add_client(&rows, &snapshot->clients[index]);
    }
    table_finish(out, &rows, "lllrrrrrl");
}

static void add_syncs(struct buffer *out, const struct snapshot *snapshot)
{
    struct buffer rows = {0};
    buffer_add_text(&rows, "BROKER\tSYNCS\tSYNC-MEAN\tSYNC-MAX\tREADERS\tREAD\n");
    for (size_t index = 0; index < snapshot->broker_count; index++) {
        const struct weir_broker_info *broker = &snapshot->brokers[index];
        const int64_t mean_ns =
            broker->syncs == 0 ? 0 : broker->sync_total_ns / (int64_t)broker->syncs;
        buffer_format(&rows, "%" PRIu32 "\t%" PRIu64 "\t%s\t%s\t%" PRIu32 "\t%s\n", broker->id,
                      broker->syncs, span_or_none(mean_ns).text,
                      span_or_none(broker->sync_max_ns).text, broker->readers,
                      units_format_size(broker->read_bytes).text);
    }
    table_finish(out, &rows, "lrrrrr");
}

static void add_partition(struct buffer *rows, const struct topic_snapshot *topic, size_t index)
{
    const struct weir_partition_info *partition = &topic->partitions[index];
    buffer_format(rows, "%s/%zu\t%" PRIu64 "\t%" PRIu64 "\t%" PRIu64 "\t%s\t%s\t%s",
                  topic->info.name, index, partition->start_offset, partition->durable_offset,
                  partition->end_offset, units_format_size(partition->bytes).text,
                  partition->current_mask != 0 ? snapshot_broker_ids(partition->current_mask).text
                                               : none.text,
                  snapshot_partition_state(topic, index));
    if (partition->behind_mask != 0) {
        buffer_format(rows, " (behind: %s)", snapshot_broker_ids(partition->behind_mask).text);
    }
    buffer_add_byte(rows, '\n');
}

static void add_partitions(struct buffer *out, const struct snapshot *snapshot)
{
    struct buffer rows = {0};
    buffer_add_text(&rows, "PARTITION\tSTART\tDURABLE\tEND\tBYTES\tBROKERS\tSTATE\n");
    for (size_t topic = 0; topic < snapshot->topic_count; topic++) {
        for (size_t index = 0; index < snapshot->topics[topic].partition_count; index++) {
            add_partition(&rows, &snapshot->topics[topic], index);
        }
    }
    table_finish(out, &rows, "lrrrrll");
}

void view_text_brokers(struct buffer *out, const struct snapshot *snapshot)
{
    struct buffer rows = {0};
    buffer_add_text(&rows, "BROKER\tSTATE\tLOAD\tPARTITIONS\tMESSAGES\tBYTES\tPATH\n");
    for (size_t index = 0; index < snapshot->broker_count; index++) {
        const struct weir_broker_info *broker = &snapshot->brokers[index];
        buffer_format(&rows, "%" PRIu32 "\t%s%s\t%" PRIu32 "\t%" PRIu32 "\t%" PRIu64 "\t%s\t",
                      broker->id, snapshot_broker_state(broker),
                      (broker->flags & WEIR_BROKER_REMOVABLE) != 0 ? ",removable" : "",
                      broker->load_level, broker->partitions, broker->messages,
                      units_format_size(broker->bytes).text);
        text_add_printable(&rows, broker->path, strlen(broker->path));
        if (broker->problem[0] != '\0') {
            buffer_add_text(&rows, " (");
            text_add_printable(&rows, broker->problem, strlen(broker->problem));
            buffer_add_byte(&rows, ')');
        }
        buffer_add_byte(&rows, '\n');
    }
    table_finish(out, &rows, "llrrrrl");
}

void view_text_settings(struct buffer *out, const struct snapshot *snapshot)
{
    struct buffer rows = {0};
    buffer_add_text(&rows, "TOPIC\tPARTITIONS\tREPLICAS\tWHEN-FULL\tPRIORITY\tSEGMENT\tMAX-BYTES"
                           "\tMAX-AGE\tRESERVE\tDEDUP\tCOMPRESSION\tKEEP-PER-KEY\tKEY-TABLE\n");
    for (size_t index = 0; index < snapshot->topic_count; index++) {
        const struct topic_snapshot *topic = &snapshot->topics[index];
        const struct weir_topic_options *options = &topic->options;
        buffer_format(&rows, "%s\t%" PRIu32 "\t%" PRIu32 "\t%s\t%" PRId32 "\t%s\t%s\t%s\t%s",
                      topic->info.name, options->partitions, options->replicas,
                      snapshot_policy(topic), options->priority,
                      units_format_size(options->segment_bytes).text,
                      size_or_none(options->max_bytes).text, span_or_none(options->max_age_ns).text,
                      size_or_none(options->reserve_bytes).text);
        buffer_format(&rows, "\t%" PRIu64 "\t%s\t%" PRIu32 "\t%s\n", options->dedup_ids,
                      snapshot_compression(topic), options->keep_per_key,
                      units_format_size(options->key_table_bytes).text);
    }
    table_finish(out, &rows, "lrrlrrrrrrlrr");
}

void view_text_cursors(struct buffer *out, const struct snapshot *snapshot)
{
    struct buffer rows = {0};
    buffer_add_text(&rows, "GROUP\tTOPIC\tPARTITION\tCOMMITTED\tLAG\tLAG-BYTES\tLAG-TIME\n");
    for (size_t index = 0; index < snapshot->cursor_count; index++) {
        const struct weir_group_info *cursor = &snapshot->cursors[index];
        buffer_format(&rows, "%s\t%s\t%" PRIu32 "\t%" PRIu64, cursor->group, cursor->topic,
                      cursor->partition, cursor->committed_offset);
        add_lag(&rows, cursor->lag_messages, cursor->lag_bytes, cursor->lag_ns);
    }
    table_finish(out, &rows, "llrrrrr");
}

/* Partitions come last, since they are what a small screen can best do without. */
void view_text_rates(struct buffer *out, const struct snapshot *snapshot,
                     const struct snapshot *earlier)
{
    add_budget(out, snapshot);
    add_stalled_topics(out, snapshot);
    if (snapshot->topic_count > 0) {
        buffer_add_byte(out, '\n');
        add_topics(out, snapshot, earlier);
    }
    if (snapshot->cursor_count > 0) {
        buffer_add_byte(out, '\n');
        add_groups(out, snapshot, earlier);
    }
    if (snapshot->client_count > 0) {
        buffer_add_byte(out, '\n');
        add_clients(out, snapshot);
    }
    buffer_add_byte(out, '\n');
    view_text_brokers(out, snapshot);
    if (snapshot->is_live) {
        buffer_add_byte(out, '\n');
        add_syncs(out, snapshot);
    }
    if (snapshot->topic_count > 0) {
        buffer_add_byte(out, '\n');
        add_partitions(out, snapshot);
    }
}

void view_text_store(struct buffer *out, const struct snapshot *snapshot)
{
    view_text_rates(out, snapshot, NULL);
}
