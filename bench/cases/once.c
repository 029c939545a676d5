/*
 * What it costs to have each message once: ids on keyed messages, and an event loop that goes by
 * receipts. A revision without them measures only the rows that it can.
 */
#include "cases/rounds.h"
#include "harness/trial.h"
#include "systems/bus.h"
#include "systems/systems.h"

#include <poll.h>

#define REMEMBERED_IDS 100000U /* in all partitions together */
#define OUTSTANDING 1000U

#ifdef WEIR_RECEIPT_SYNC

static void *open_with_ids(const struct workload *workload, const char *directory)
{
    struct channel *channel = channel_open(workload, directory);
    struct weir_balancer *balancer = weir_bus_balancer(channel->bus);
    struct weir_topic_options options = {.size = sizeof options};
    struct weir_error error;
    checked(weir_topic_get(balancer, BUS_TOPIC, &options, &error), &error);
    options.dedup_ids = REMEMBERED_IDS / workload->partitions;
    checked(weir_topic_set(balancer, BUS_TOPIC, &options, &error), &error);
    return channel;
}

/* The id is as long as a UUID. */
static void send_with_id(void *state, const struct stamp *stamp)
{
    const struct channel *channel = state;
    const uint32_t key = stamp_key(stamp, channel->workload.keys);
    const uint64_t id[2] = {key, stamp->sequence};
    const struct weir_envelope envelope = {.size = sizeof envelope,
                                           .key = &key,
                                           .key_size = sizeof key,
                                           .dedup_id = id,
                                           .dedup_id_size = sizeof id};
    bus_publish(channel->producers[stamp->producer], &envelope, channel->workload.message_bytes,
                stamp, WEIR_FOREVER);
}

static uint64_t take_durable(struct weir_producer *producer, uint32_t flags)
{
    struct weir_receipt receipt = {.size = sizeof receipt};
    struct weir_error error;
    checked(weir_producer_receipt(producer, flags, &receipt, &error), &error);
    return receipt.durable;
}

/* Gives the messages a second that have a receipt as durable. */
static void measure_event_loop(const void *input, void *result)
{
    const struct settings *settings = input;
    struct weir_bus *bus = bus_open(settings->work, (struct weir_bus_options){0}, 0);
    struct weir_error error;
    bus_topic(bus, BUS_TOPIC, (struct weir_topic_options){.when_full = WEIR_FULL_DROP_OLDEST});
    struct weir_producer *producer =
        bus_producer(bus, BUS_TOPIC, (struct weir_producer_options){0});
    struct pollfd watched = {.fd = checked(weir_producer_fd(producer, &error), &error),
                             .events = POLLIN};
    struct stamp stamp = {0};
    uint64_t durable = 0;
    const int64_t start_ns = monotonic_ns();
    while (monotonic_ns() - start_ns < window_of(settings, SECOND * 3 / 4)) {
        while (stamp.sequence < durable + OUTSTANDING &&
               bus_publish(producer, NULL, USUAL_BYTES, &stamp, 0)) {
            stamp.sequence++;
        }
        const uint64_t before = durable;
        durable = take_durable(producer, WEIR_RECEIPT_SYNC);
        if (durable == before && poll(&watched, 1, -1) < 0) {
            fail("cannot wait for a receipt");
        }
    }
    *(double *)result = (double)durable / in_units(monotonic_ns() - start_ns, SECOND);
    bus_close(bus);
}

#endif

static void run_keyed(const struct settings *settings, struct sheet *sheet, uint32_t partitions,
                      bool has_ids)
{
    struct transport transport = bus_transport;
    struct workload workload = usual_workload();
    struct outcome outcome;
    char row[SYSTEM_SIZE];
    workload.keys = 100000;
    workload.partitions = partitions;
    workload.warm_ns = SECOND;
    if (has_ids) {
#ifdef WEIR_RECEIPT_SYNC
        transport.open = open_with_ids;
        transport.send = send_with_id;
#else
        against_begin_turn();
        against_end_turn();
        return;
#endif
    }
    snprintf(row, sizeof row, "weir%s/%" PRIu32, has_ids ? "-ids" : "", partitions);
    round_run(settings, &transport, workload, &outcome);
    sheet_add(sheet, row, RATE_UNIT, outcome.per_second);
}

static void run_event_loop(const struct settings *settings, struct sheet *sheet)
{
    against_begin_turn();
#ifdef WEIR_RECEIPT_SYNC
    double per_second = 0;
    directory_make(settings->work);
    trial_run("an event loop", measure_event_loop, settings, &per_second, sizeof per_second);
    directory_remove(settings->work);
    sheet_add(sheet, "weir-receipts", RATE_UNIT, per_second);
#else
    (void)settings;
    (void)sheet;
#endif
    against_end_turn();
}

static void run_once(const struct settings *settings, struct sheet *sheet)
{
    const bool has_weir = is_wanted(settings, "weir");
    for (uint32_t round = 0; round < rounds_of(settings, 5); round++) {
        if (has_weir) {
            run_event_loop(settings, sheet);
        }
        round_run_durable(settings, sheet, "pwrite", 1);
    }
    for (uint32_t round = 0; round < rounds_of(settings, 5) && has_weir; round++) {
        for (uint32_t turn = 0; turn < 4; turn++) {
            run_keyed(settings, sheet, turn < 2 ? 1 : 16, (turn + round) % 2 == 1);
        }
    }
}

const struct bench_case once_case = {
    .name = "once",
    .summary = "an event loop with 1,000 messages awaiting receipts, and keyed messages with ids",
    .run = run_once,
    .bars = (const struct bar[]){{"weir-receipts", "pwrite", AT_LEAST, 30},
                                 {"weir-ids/1", "weir/1", AT_LEAST, 0.5},
                                 {"weir-ids/16", "weir/16", AT_LEAST, 0.5},
                                 {0}}};
