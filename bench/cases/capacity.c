/*
 * How many alarms a budget holds, and how fast they are packed and read back.
 *
 * A producer fills a rejecting topic, whose group reads nothing, until it is first refused for want
 * of room. All that was accepted is then read and compared. In a revision without compression the
 * rows that would have it are measured without, so that a comparison shows what it has gained.
 */
#include "cases/alarms.h"
#include "cases/rounds.h"
#include "harness/trial.h"
#include "systems/bus.h"

#include <stdlib.h>

#define PARTITIONS 4 /* as in the example */
#define GROUP "uplink"
#define FLEET_BUDGET_BYTES (64 * MIB)
#define TRACE_BUDGET_BYTES (32 * MIB)
#define TIMED_ALARMS 500000U
#define RELEASE_1_0 "@47f9e64"

struct filling {
    const struct settings *settings;
    const struct alarms *alarms; /* NULL for random bytes */
    uint64_t budget_bytes;
    bool compresses;
};

/* SplitMix64, from the index on. The first four bytes are the index itself. */
static void draw_random(uint32_t index, uint64_t words[USUAL_BYTES / 8])
{
    for (uint64_t at = 0; at < USUAL_BYTES / 8; at++) {
        uint64_t bits = ((uint64_t)index * USUAL_BYTES + at) * UINT64_C(0x9e3779b97f4a7c15);
        bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
        bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
        words[at] = bits ^ bits >> 31;
    }
    memcpy(words, &index, sizeof index);
}

static int publish_random(uint32_t index, struct weir_producer *producer, int64_t timeout_ns)
{
    uint64_t words[USUAL_BYTES / 8];
    draw_random(index, words);
    struct weir_error error;
    const int result = weir_producer_send(producer, NULL, words, sizeof words, timeout_ns, &error);
    return result == WEIR_E_AGAIN || result == WEIR_E_FULL ? result : checked(result, &error);
}

static uint32_t check_random(const struct weir_message *message)
{
    uint64_t words[USUAL_BYTES / 8];
    uint32_t index = 0;
    if (message->value_size == sizeof words) {
        memcpy(&index, message->value, sizeof index);
    }
    draw_random(index, words);
    if (message->value_size != sizeof words || memcmp(message->value, words, sizeof words) != 0) {
        fail("the message at offset %" PRIu64 " has the wrong bytes", message->offset);
    }
    return index;
}

static uint32_t publish_until_full(struct weir_bus *bus, const struct filling *filling)
{
    const bool is_brief = filling->settings->is_brief;
    const int64_t timeout_ns = (is_brief ? 10 : 200) * MILLISECOND;
    struct weir_producer *producer = bus_producer(
        bus, BUS_TOPIC, (struct weir_producer_options){.ring_bytes = is_brief ? 64 * KIB : 0});
    uint32_t accepted = 0;
    for (int result = WEIR_OK; result != WEIR_E_FULL;) {
        result = filling->alarms == NULL
                     ? publish_random(accepted, producer, timeout_ns)
                     : alarms_publish(filling->alarms, accepted, producer, timeout_ns);
        accepted += result >= 0;
    }
    return accepted;
}

/* Returns at least one message, and no gap. */
static size_t poll_messages(struct weir_consumer *consumer, struct weir_message batch[POLL_BATCH])
{
    struct weir_error error;
    const size_t count = (size_t)checked(
        weir_consumer_poll(consumer, batch, POLL_BATCH, sizeof *batch, 60 * SECOND, &error),
        &error);
    if (count == 0) {
        fail("messages that were accepted do not arrive");
    }
    for (size_t index = 0; index < count; index++) {
        if (batch[index].kind != WEIR_KIND_MESSAGE) {
            bus_fail_at_gap(&batch[index]);
        }
    }
    return count;
}

static void check_all(struct weir_bus *bus, const struct alarms *alarms, uint32_t accepted)
{
    struct weir_consumer *consumer =
        bus_consumer(bus, BUS_TOPIC, (struct weir_consumer_options){0});
    bool *has_come = allocate(accepted, sizeof *has_come);
    for (size_t received = 0; received < accepted;) {
        struct weir_message batch[POLL_BATCH];
        const size_t count = poll_messages(consumer, batch);
        for (size_t at = 0; at < count; at++) {
            const uint32_t index =
                alarms == NULL ? check_random(&batch[at]) : alarms_check(alarms, &batch[at]);
            if (index >= accepted || has_come[index]) {
                fail("message %" PRIu32 " came twice, or was never accepted", index);
            }
            has_come[index] = true;
        }
        received += count;
    }
    free(has_come);
}

static void make_backlog_topic(struct weir_bus *bus, struct weir_topic_options options)
{
    struct weir_error error;
    bus_topic(bus, BUS_TOPIC, options);
    struct weir_consumer *consumer =
        bus_consumer(bus, BUS_TOPIC, (struct weir_consumer_options){.group = GROUP});
    checked(weir_consumer_close(consumer, &error), &error);
}

static void fill(const void *input, void *result)
{
    const struct filling *filling = input;
    const char *work = filling->settings->work;
    const struct weir_topic_options topic = {.partitions =
                                                 filling->settings->is_brief ? 1 : PARTITIONS};
    const struct weir_bus_options options = {.budget_bytes = filling->budget_bytes};
    struct weir_bus *bus = bus_open(work, options, 0);
    make_backlog_topic(bus, bus_with_compression(topic, filling->compresses));
    const uint32_t accepted = publish_until_full(bus, filling);
    bus_flush(bus, WEIR_LEVEL_STORED);
    const uint64_t disk_bytes = tree_bytes(path_join(work, "store").text);
    if (disk_bytes > filling->budget_bytes) {
        fail("the store takes %" PRIu64 " bytes, which is over its budget", disk_bytes);
    }
    check_all(bus, filling->alarms, accepted);
    *(uint32_t *)result = accepted;
}

static void run_in_new_store(const struct settings *settings, const char *name, trial_fn *trial,
                             const void *input, void *result, size_t size)
{
    directory_make(settings->work);
    trial_run(name, trial, input, result, size);
    directory_remove(settings->work);
}

static void add_filling(struct sheet *sheet, const char *name, const struct filling *filling)
{
    uint32_t held = 0;
    against_begin_turn();
    run_in_new_store(filling->settings, name, fill, filling, &held, sizeof held);
    against_end_turn();
    sheet_add(sheet, name, "messages", held);
}

static void compare_fillings(const struct settings *settings, struct sheet *sheet, const char *name,
                             const struct alarms *alarms, uint64_t budget_bytes)
{
    struct filling filling = {settings, alarms, settings->is_brief ? MIB : budget_bytes, false};
    char plain_name[SYSTEM_SIZE];
    snprintf(plain_name, sizeof plain_name, "%s_plain", name);
    add_filling(sheet, plain_name, &filling);
    filling.compresses = true;
    add_filling(sheet, name, &filling);
}

#ifdef WEIR_FULL_FAIR

struct speeds {
    double packed_per_second;
    double packed_per_cpu_second;
    double read_per_second;
};

static void write_plain_backlog(const struct settings *settings)
{
    const struct alarms alarms = alarms_of_fleet();
    const uint32_t count = settings->is_brief ? 5000 : TIMED_ALARMS;
    struct weir_bus *bus = bus_open(settings->work, (struct weir_bus_options){0}, 0);
    make_backlog_topic(
        bus, (struct weir_topic_options){.segment_bytes = settings->is_brief ? 256 * KIB : 0});
    struct weir_producer *producer =
        bus_producer(bus, BUS_TOPIC, (struct weir_producer_options){0});
    for (uint32_t index = 0; index < count;) {
        index += alarms_publish(&alarms, index, producer, WEIR_FOREVER) == WEIR_OK;
    }
    bus_close(bus);
}

/* The messages before the last segment, which is never packed. */
static uint64_t count_sealed(struct weir_bus *bus)
{
    struct weir_place place = {.size = sizeof place};
    struct weir_error error;
    checked(weir_partition_locate(weir_bus_balancer(bus), BUS_TOPIC, 0,
                                  bus_topic_info(bus).messages - 1, &place, &error),
            &error);
    return place.segment_offset;
}

static void turn_compression_on(struct weir_bus *bus)
{
    struct weir_topic_options options = {.size = sizeof options};
    struct weir_error error;
    checked(weir_topic_get(weir_bus_balancer(bus), BUS_TOPIC, &options, &error), &error);
    options.compression = WEIR_COMPRESSION_DEFLATE;
    checked(weir_topic_set(weir_bus_balancer(bus), BUS_TOPIC, &options, &error), &error);
}

/* Packing that stopped early would seem fast. */
static void check_packed(struct weir_bus *bus, uint64_t sealed, uint64_t plain_bytes)
{
    const struct weir_topic_info info = bus_topic_info(bus);
    const uint64_t sealed_bytes = plain_bytes / info.messages * sealed;
    if (info.saved_bytes + info.rewritten_bytes < sealed_bytes / 100 * 95) {
        fail("packing has ended with part of the backlog left");
    }
}

static uint64_t partition_bytes(struct weir_bus *bus)
{
    struct weir_partition_info info;
    struct weir_error error;
    checked(weir_partition_list(weir_bus_balancer(bus), BUS_TOPIC, &info, 1, sizeof info, &error),
            &error);
    return info.bytes;
}

static int64_t time_reading(struct weir_bus *bus, uint64_t end)
{
    struct weir_consumer *consumer =
        bus_consumer(bus, BUS_TOPIC, (struct weir_consumer_options){0});
    const int64_t start_ns = monotonic_ns();
    for (uint64_t next = 0; next < end;) {
        struct weir_message batch[POLL_BATCH];
        const size_t count = poll_messages(consumer, batch);
        for (size_t at = 0; at < count; at++, next++) {
            if (alarms_index_of(&batch[at]) != next) {
                fail("another alarm came when %" PRIu64 " was next", next + 1);
            }
        }
    }
    return monotonic_ns() - start_ns;
}

/* A threadless bus does all its work on the calling thread, and so on one core. */
static void time_packing(const void *input, void *result)
{
    const struct settings *settings = input;
    struct speeds *speeds = result;
    write_plain_backlog(settings);
    struct weir_bus *bus =
        bus_open(settings->work, (struct weir_bus_options){.flags = WEIR_OPEN_THREADLESS}, 0);
    const uint64_t sealed = count_sealed(bus);
    const uint64_t plain_bytes = partition_bytes(bus);
    const int64_t start_ns = monotonic_ns();
    const int64_t start_cpu_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    turn_compression_on(bus);
    const int64_t span_ns = bus_step_until_rewritten(bus) - start_ns;
    const int64_t cpu_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID) - start_cpu_ns;
    check_packed(bus, sealed, plain_bytes);
    speeds->packed_per_second = (double)sealed / in_units(span_ns, SECOND);
    speeds->packed_per_cpu_second = (double)sealed / in_units(cpu_ns, SECOND);
    speeds->read_per_second = (double)sealed / in_units(time_reading(bus, sealed), SECOND);
}

static void add_speeds(const struct settings *settings, struct sheet *sheet)
{
    struct speeds speeds;
    run_in_new_store(settings, "packing", time_packing, settings, &speeds, sizeof speeds);
    sheet_add(sheet, "pack", RATE_UNIT, speeds.packed_per_second);
    sheet_add(sheet, "pack_cpu", "messages/cpu-s", speeds.packed_per_cpu_second);
    sheet_add(sheet, "read_packed", RATE_UNIT, speeds.read_per_second);
}

#endif

/* Rows are named by a trace's place on the command line, so that no path gets into a page. */
static void compare_trace(const struct settings *settings, struct sheet *sheet, size_t index)
{
    struct trace trace;
    struct failure failure = {""};
    if (!trace_load(&trace, settings->alarm_traces[index], &columns_standard, &failure)) {
        fail("%s: %s", settings->alarm_traces[index], failure.text);
    }
    const struct alarms alarms = alarms_of_trace(&trace);
    char name[32];
    snprintf(name, sizeof name, "trace_%zu", index + 1);
    compare_fillings(settings, sheet, name, &alarms, TRACE_BUDGET_BYTES);
    trace_free(&trace);
}

static void run_capacity(const struct settings *settings, struct sheet *sheet)
{
    const struct alarms fleet = alarms_of_fleet();
    for (uint32_t round = 0; round < rounds_of(settings, 3); round++) {
        compare_fillings(settings, sheet, "fleet", &fleet, FLEET_BUDGET_BYTES);
        for (size_t index = 0; index < settings->alarm_trace_count; index++) {
            compare_trace(settings, sheet, index);
        }
        compare_fillings(settings, sheet, "random", NULL, FLEET_BUDGET_BYTES);
        against_begin_turn();
#ifdef WEIR_FULL_FAIR
        add_speeds(settings, sheet);
#endif
        against_end_turn();
    }
}

const struct bench_case capacity_case = {
    .name = "capacity",
    .summary = "the alarms that a budget holds, without and with compression, and its speed",
    .run = run_capacity,
    .bars = (const struct bar[]){{"fleet", "fleet_plain", AT_LEAST, 5},
                                 {"fleet", "fleet" RELEASE_1_0, AT_LEAST, 5},
                                 {"trace_1", "trace_1_plain", AT_LEAST, 7},
                                 {"trace_1", "trace_1" RELEASE_1_0, AT_LEAST, 7},
                                 {"trace_2", "trace_2_plain", AT_LEAST, 7},
                                 {"trace_2", "trace_2" RELEASE_1_0, AT_LEAST, 7},
                                 {"trace_3", "trace_3_plain", AT_LEAST, 7},
                                 {"trace_3", "trace_3" RELEASE_1_0, AT_LEAST, 7},
                                 {"trace_4", "trace_4_plain", AT_LEAST, 7},
                                 {"trace_4", "trace_4" RELEASE_1_0, AT_LEAST, 7},
                                 {"random", "random_plain", AT_LEAST, 0.98},
                                 {"pack", NULL, AT_LEAST, 300000},
                                 {"read_packed", NULL, AT_LEAST, 1000000},
                                 {0}}};
