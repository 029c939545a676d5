#include "host.h"

#include <stdio.h>
#include <string.h>

#include "audit.h"
#include "catalog.h"
#include "commits.h"

#define GROUP "readers"
#define MOST_VALUE_BYTES 1500
#define BATCH 24
#define PATIENCE_NS (30 * WEIR_SECOND)

struct plan host_plan(const char *directory, struct dice *dice)
{
    struct plan plan = {.directory = directory, .flags = WEIR_OPEN_THREADLESS, .replicas = 1};
    plan.flags |= dice_one_in(dice, 5) ? WEIR_OPEN_PREAD : 0;
    plan.append_mode = dice_below(dice, 3);
    plan.segment_bytes = dice_one_in(dice, 3) ? 16384 : 4096;
    plan.topic_bytes = 96 * 1024;
    plan.sync_interval_ns = dice_one_in(dice, 6) ? -1 : 0;
    return plan;
}

struct path host_broker_path(const struct plan *plan, uint32_t number)
{
    char name[32];
    snprintf(name, sizeof name, "disk-%u", number);
    return scratch_join(plan->directory, name);
}

bool host_check(const struct host *host, int result, const struct weir_error *error)
{
    if (result >= 0) {
        return true;
    }
    trial_trace("  failed: %s", error->text);
    REQUIRE(error->code == result && error->text[0] != '\0', "error %d is not explained", result);
    REQUIRE(host->expects_errors || result == WEIR_E_FULL || result == WEIR_E_AGAIN,
            "a call failed for no reason: %s", error->text);
    return false;
}

static void note_finding(void *context, const struct weir_finding *finding)
{
    struct host *host = context;
    trial_trace("  found: %s", finding->text);
    host->findings |= 1U << finding->kind;
}

bool host_open_bus(struct host *host)
{
    struct path paths[HOST_MOST_BROKERS];
    const char *brokers[HOST_MOST_BROKERS];
    for (uint32_t i = 0; i < HOST_MOST_BROKERS; i++) {
        paths[i] = host_broker_path(&host->plan, i);
        brokers[i] = paths[i].text;
    }
    const struct path store = scratch_join(host->plan.directory, "store");
    const struct weir_bus_options options = {
        .size = sizeof options,
        .flags = host->plan.flags,
        .sync_interval_ns = host->plan.sync_interval_ns,
        .append_mode = host->plan.append_mode,
        .brokers = host->plan.brokers > 0 ? brokers : NULL,
        .broker_count = host->plan.brokers,
        .on_finding = note_finding,
        .context = host,
    };
    struct weir_error error;
    return host->bus != NULL ||
           host_check(host, weir_bus_open(store.text, &options, &host->bus, &error), &error);
}

static struct weir_topic_options options_for(const struct host *host, uint32_t partitions,
                                             uint32_t policy)
{
    return (struct weir_topic_options){
        .size = sizeof(struct weir_topic_options),
        .flags = WEIR_TOPIC_IF_MISSING,
        .partitions = partitions,
        .replicas = host->plan.replicas,
        .when_full = policy,
        .segment_bytes = host->plan.segment_bytes,
        .max_bytes = host->plan.topic_bytes * host->plan.replicas * (partitions + 1) / 3,
    };
}

static bool create_topic(struct host *host, uint32_t index, const char *name,
                         struct weir_topic_options options)
{
    struct weir_error error;
    stpcpy(host->ledger->topics[index].name, name);
    return host->ledger->topics[index].presence == PRESENT ||
           host_check(host, catalog_create(host->ledger, host->bus, index, &options, &error),
                      &error);
}

bool host_has_topics(const struct host *host)
{
    return host->ledger->topics[KEPT].presence == PRESENT &&
           host->ledger->topics[SHED].presence == PRESENT;
}

static bool open_consumer(struct host *host)
{
    static const char *const topics[] = {KEPT_TOPIC};
    const struct weir_consumer_options options = {
        .size = sizeof options,
        .group = GROUP,
        .stall_timeout_ns = 86400 * WEIR_SECOND,
    };
    struct weir_error error;
    if (host->consumer != NULL) {
        return true;
    }
    stpcpy(host->ledger->group_names[0], GROUP);
    commits_joining(host->ledger, 0, KEPT);
    const uint64_t refusals = seam_count(SEAM_NO_SPACE_FAULTS);
    const int result = weir_consumer_open(host->bus, topics, 1, &options, &host->consumer, &error);
    host->joined_full_disk = seam_count(SEAM_NO_SPACE_FAULTS) != refusals;
    return host_check(host, result, &error);
}

/* The last producer writes to the topic that drops its oldest messages. */
static bool open_producer(struct host *host, uint32_t index)
{
    if (host->producers[index] != NULL) {
        return true;
    }
    const struct weir_producer_options options = {.size = sizeof options,
                                                  .ring_bytes = 4096U << (index % 2 * 2)};
    const char *topic = index == HOST_PRODUCERS - 1 ? SHED_TOPIC : KEPT_TOPIC;
    struct weir_error error;
    const int result =
        weir_producer_open(host->bus, topic, &options, &host->producers[index], &error);
    if (result == WEIR_OK) {
        host->streams[index] =
            ledger_open_stream(host->ledger, index == HOST_PRODUCERS - 1 ? SHED : KEPT);
    }
    return host_check(host, result, &error);
}

bool host_open_clients(struct host *host)
{
    if (!host_open_bus(host) ||
        !create_topic(host, KEPT, KEPT_TOPIC,
                      options_for(host, KEPT_PARTITIONS, WEIR_FULL_REJECT)) ||
        !create_topic(host, SHED, SHED_TOPIC, options_for(host, 1, WEIR_FULL_DROP_OLDEST)) ||
        !open_consumer(host)) {
        return false;
    }
    /* A group that joins on a failing disk reads on, and status says that it is not recorded. */
    if (weir_bus_status(host->bus, NULL) == WEIR_OK) {
        commits_joined(host->ledger, 0, KEPT, true);
    }
    bool are_open = true;
    for (uint32_t i = 0; i < HOST_PRODUCERS; i++) {
        are_open = open_producer(host, i) && are_open;
    }
    return are_open;
}

/* Values are mostly short, and some span several sectors. */
int host_send(struct host *host, uint32_t producer, uint32_t partition, int64_t timeout_ns,
              struct weir_error *error)
{
    const uint32_t count = host->ledger->count;
    struct dice dice = {count};
    const uint32_t bound = dice_one_in(&dice, 6) ? MOST_VALUE_BYTES : 250;
    const struct note note = {.sent_ns = seam_wall_clock(),
                              .value_size = 4 + dice_below(&dice, bound - 4),
                              .stream = host->streams[producer],
                              .partition = (uint8_t)(partition % KEPT_PARTITIONS),
                              .key = (uint8_t)(count % 3)};
    struct draft draft;
    uint8_t value[MOST_VALUE_BYTES];
    ledger_draft(host->ledger, note, &draft);
    ledger_write_value(host->ledger, draft.serial, value);
    const int result = weir_producer_send(host->producers[producer], &draft.envelope, value,
                                          note.value_size, timeout_ns, error);
    ledger_settle(host->ledger, draft.serial, result == WEIR_OK ? FATE_ACCEPTED : FATE_REFUSED);
    return result;
}

bool host_publish(struct host *host, uint32_t producer, struct dice *dice, int64_t timeout_ns)
{
    const uint32_t partition =
        producer == HOST_PRODUCERS - 1 ? KEPT_PARTITIONS : dice_below(dice, 2);
    struct weir_error error;
    return host->producers[producer] != NULL &&
           host_check(host, host_send(host, producer, partition, timeout_ns, &error), &error);
}

static struct seat seat_of(const struct weir_message *message)
{
    return (struct seat){.topic = KEPT, .partition = message->partition};
}

static void commit_batch(struct host *host, const struct weir_message *batch, int count)
{
    for (int i = 0; i < count; i++) {
        if (batch[i].kind == WEIR_KIND_MESSAGE) {
            host->ledger->notes[ledger_recognise(host->ledger, &batch[i])].is_handled = true;
        }
        commits_attempt(host->ledger, seat_of(&batch[i]), batch[i].next_offset);
    }
    struct weir_error error;
    if (host_check(host, weir_consumer_commit(host->consumer, &error), &error) &&
        !host->joined_full_disk) {
        for (int i = 0; i < count; i++) {
            commits_confirm(host->ledger, seat_of(&batch[i]), batch[i].next_offset);
        }
    }
}

int host_consume(struct host *host, int64_t timeout_ns)
{
    struct weir_message batch[BATCH];
    struct weir_error error;
    const int count =
        weir_consumer_poll(host->consumer, batch, BATCH, sizeof *batch, timeout_ns, &error);
    if (!host_check(host, count, &error) || count == 0) {
        return 0;
    }
    for (int i = 0; i < count; i++) {
        REQUIRE(batch[i].next_offset > commits_cursor(host->ledger, seat_of(&batch[i]))->committed,
                "the group was given something that it had committed");
    }
    commit_batch(host, batch, count);
    return count;
}

int host_list_partitions(struct host *host, struct weir_partition_info partitions[PARTITIONS],
                         struct weir_error *error)
{
    struct weir_partition_info kept[LEDGER_PARTITIONS] = {{0}};
    struct weir_partition_info shed[LEDGER_PARTITIONS] = {{0}};
    int result = catalog_list(host->ledger, host->bus, KEPT, kept, error);
    result = result < 0 ? result : catalog_list(host->ledger, host->bus, SHED, shed, error);
    memcpy(partitions, kept, KEPT_PARTITIONS * sizeof *partitions);
    partitions[KEPT_PARTITIONS] = shed[0];
    return result;
}

static void note_durable_offsets(struct host *host)
{
    struct weir_partition_info partitions[PARTITIONS];
    struct weir_error error;
    if (host_has_topics(host)) {
        host_check(host, host_list_partitions(host, partitions, &error), &error);
    }
}

void host_note_durable(struct host *host)
{
    ledger_flushed(host->ledger, (struct flush){.tick = ledger_now(host->ledger)});
}

bool host_flush(struct host *host)
{
    struct weir_error error;
    const int result = weir_bus_flush(host->bus, WEIR_LEVEL_DURABLE, PATIENCE_NS, &error);
    REQUIRE(result == WEIR_OK || host->expects_errors || !seam_is_simulated(), "flush failed: %s",
            error.text);
    if (result == WEIR_OK) {
        host_note_durable(host);
    }
    note_durable_offsets(host);
    return host_check(host, result, &error);
}

static bool has_offline_partition(const struct host *host)
{
    struct weir_topic_info topics[8];
    const int count =
        weir_topic_list(weir_bus_balancer(host->bus), topics, 8, sizeof *topics, NULL);
    for (int at = 0; at < count; at++) {
        if (topics[at].status == WEIR_E_OFFLINE) {
            return true;
        }
    }
    return false;
}

bool host_close(struct host *host)
{
    struct weir_error error;
    /* A close cannot sync what an earlier process left on a broker that is offline. */
    const bool makes_all_durable = host->bus != NULL && !has_offline_partition(host);
    const int result = weir_bus_close(host->bus, &error);
    host->bus = NULL;
    host->consumer = NULL;
    memset(host->producers, 0, sizeof host->producers);
    if (result == WEIR_OK && makes_all_durable) {
        host_note_durable(host);
    }
    REQUIRE(!seam_report_leaks(), "a closed bus has leaked");
    return host_check(host, result, &error);
}

void host_pass_time(struct host *host, int64_t span_ns)
{
    seam_pass(span_ns);
    int64_t wait_ns = 0;
    for (uint32_t steps = 0; wait_ns == 0; steps++) {
        REQUIRE(steps < 10000, "the background work never ends");
        struct weir_error error;
        if (!host_check(host, weir_bus_step(host->bus, &wait_ns, &error), &error)) {
            break;
        }
    }
    note_durable_offsets(host);
}

static void publish_burst(struct host *host)
{
    const uint32_t producer = dice_below(&host->dice, HOST_PRODUCERS);
    uint32_t count = 1 + dice_below(&host->dice, dice_one_in(&host->dice, 3) ? 60 : 8);
    trial_trace("publish %u from %u on", count, (uint32_t)host->ledger->count);
    while (count > 0 && host_publish(host, producer, &host->dice, 20 * WEIR_MILLISECOND)) {
        count--;
    }
}

static void consume_some(struct host *host)
{
    trial_trace("consume");
    uint32_t polls = 1 + dice_below(&host->dice, 6);
    while (polls > 0 && host->consumer != NULL && host_consume(host, 0) > 0) {
        polls--;
    }
}

static void close_producer(struct host *host)
{
    const uint32_t index = dice_below(&host->dice, HOST_PRODUCERS);
    struct weir_error error;
    trial_trace("close producer %u", index);
    host_check(host, weir_producer_close(host->producers[index], &error), &error);
    host->producers[index] = NULL;
}

/* Keeps the catalog changing, with a topic that comes, takes a message and goes. */
static void toggle_topic(struct host *host)
{
    struct weir_error error;
    trial_trace("toggle a topic");
    const int result = weir_topic_delete(weir_bus_balancer(host->bus), "passing", &error);
    if (result != WEIR_E_NOT_FOUND) {
        host_check(host, result, &error);
        return;
    }
    const struct weir_producer_options options = {.size = sizeof options, .ring_bytes = 4096};
    struct weir_producer *producer = NULL;
    const struct weir_topic_options passing = options_for(host, 1, WEIR_FULL_REJECT);
    if (host_check(host,
                   weir_topic_create(weir_bus_balancer(host->bus), "passing", &passing, &error),
                   &error) &&
        host_check(host, weir_producer_open(host->bus, "passing", &options, &producer, &error),
                   &error)) {
        host_check(host, weir_producer_send(producer, NULL, "hello", 5, 0, &error), &error);
        host_check(host, weir_producer_close(producer, &error), &error);
    }
}

static void do_one_thing(struct host *host)
{
    const uint32_t choice = dice_below(&host->dice, 100);
    if (choice < 48) {
        publish_burst(host);
    } else if (choice < 70) {
        consume_some(host);
    } else if (choice < 88) {
        trial_trace("pass time");
        host_pass_time(host, (choice < 82 ? 10 : 1100) * WEIR_MILLISECOND);
    } else if (choice < 93) {
        trial_trace("flush");
        host_flush(host);
    } else if (choice < 96) {
        close_producer(host);
    } else if (choice < 98) {
        toggle_topic(host);
    } else {
        trial_trace("close");
        host_close(host);
    }
}

void host_work(struct host *host, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        host_open_clients(host);
        if (host->bus != NULL) {
            do_one_thing(host);
        }
    }
}

void host_fill(struct host *host, uint32_t producer, uint32_t count)
{
    REQUIRE(host_open_clients(host), "the clients do not open");
    for (uint32_t i = 0; i < count; i++) {
        REQUIRE(host_publish(host, producer, &host->dice, PATIENCE_NS), "a publish was refused");
    }
}

void host_catch_up(struct host *host)
{
    int count = 0;
    do {
        count = host_consume(host, 0);
    } while (count > 0);
}

void host_resume(struct host *host)
{
    for (int i = 0; i < 4 && host->bus != NULL; i++) {
        host_pass_time(host, 10 * WEIR_SECOND);
    }
    /* Only a failed sync may need the store to be opened again. */
    if (host->bus != NULL && (seam_failed_kinds() & CALL_SYNC) != 0 && !host_flush(host)) {
        host_close(host);
    }
    host->expects_errors = false;
    REQUIRE(host_open_clients(host), "the clients do not open");
    host_catch_up(host);
    for (uint32_t i = 0; i < HOST_PRODUCERS; i++) {
        host_fill(host, i, 2);
    }
    host_flush(host);
}

/*
 * A power cut takes commits back and seals segments early, so a full topic may have no room for
 * what its rings still hold until its group commits again. The audit must not commit.
 */
static void store_what_rings_hold(struct host *host)
{
    const struct ledger_topic *topic = &host->ledger->topics[KEPT];
    struct weir_topic_options options = topic->options;
    struct weir_error error;
    int code = weir_bus_flush(host->bus, WEIR_LEVEL_STORED, 600 * WEIR_SECOND, &error);
    if (code == WEIR_E_FULL && topic->is_at_risk) {
        options.flags = 0;
        options.max_bytes += options.max_bytes / 4;
        SUCCEED(catalog_set(host->ledger, host->bus, KEPT, &options, &error), &error);
        code = weir_bus_flush(host->bus, WEIR_LEVEL_STORED, 600 * WEIR_SECOND, &error);
    }
    SUCCEED(code, &error);
}

void host_audit(struct host *host)
{
    struct weir_error error;
    catalog_audit(host->ledger, host->bus);
    if (!host_has_topics(host)) {
        return;
    }
    store_what_rings_hold(host);
    SUCCEED(commits_audit(host->ledger, host->bus, &error), &error);
    SUCCEED(audit_topic(host->ledger, host->bus, KEPT, seam_wall_clock, &error), &error);
    SUCCEED(audit_topic(host->ledger, host->bus, SHED, seam_wall_clock, &error), &error);
}

void host_recover(struct host *host)
{
    REQUIRE(host_open_bus(host), "the store does not open");
    host_audit(host);
}
