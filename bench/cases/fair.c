/*
 * Quiet devices among a few that flood, into a topic that nobody reads until they are done.
 *
 * Each quiet device sends one alarm, and these are spread evenly through the flood. A message's
 * sequence number says who sent it, so the reader needs no record of what was published.
 */
#include "cases/devices.h"
#include "cases/rounds.h"
#include "harness/trial.h"

#define FLOODERS 10U
#define PARTITIONS 4
#define GROUP "uplink"

struct flood {
    const char *directory;
    uint64_t budget_bytes;
    uint64_t ring_bytes;
    uint32_t quiet_devices;
    uint32_t period; /* one quiet alarm, and then the flood up to the next */
    uint32_t when_full;
};

struct arrivals {
    double per_second; /* that were accepted and stored */
    uint64_t accepted;
    uint64_t delivered;
    uint64_t in_gaps;
    uint32_t quiet;
    uint32_t newest; /* flooders whose last message came */
};

static uint64_t messages_of(const struct flood *flood)
{
    return (uint64_t)flood->quiet_devices * flood->period;
}

/* The flooders have the lowest numbers, and take turns. */
static uint32_t sender_of(const struct flood *flood, uint64_t sequence)
{
    const uint64_t period = sequence / flood->period;
    return (uint32_t)(sequence % flood->period == 0 ? FLOODERS + period
                                                    : (sequence - period) % FLOODERS);
}

static void publish_all(struct weir_bus *bus, const struct flood *flood, struct arrivals *arrivals)
{
    struct weir_producer *producer = bus_producer(
        bus, BUS_TOPIC, (struct weir_producer_options){.ring_bytes = flood->ring_bytes});
    const int64_t start_ns = monotonic_ns();
    for (; arrivals->accepted < messages_of(flood); arrivals->accepted++) {
        device_publish(producer, sender_of(flood, arrivals->accepted), USUAL_BYTES,
                       arrivals->accepted);
    }
    bus_flush(bus, WEIR_LEVEL_STORED);
    arrivals->per_second = (double)arrivals->accepted / in_units(monotonic_ns() - start_ns, SECOND);
}

/* `next` is the least sequence number that may come in each partition, so none counts twice. */
static void take(const struct flood *flood, const struct weir_message *message,
                 uint64_t next[PARTITIONS], struct arrivals *arrivals)
{
    if (message->kind == WEIR_KIND_GAP) {
        arrivals->in_gaps += message->count;
        return;
    }
    if (message->value_size != USUAL_BYTES) {
        fail("a message has %" PRIu32 " bytes", message->value_size);
    }
    const uint64_t sequence = payload_read(message->value, message->value_size).sequence;
    const uint32_t sender = sender_of(flood, sequence);
    if (sequence < next[message->partition] || !device_has_sent(sender, message)) {
        fail("message %" PRIu64 " came out of order, or with another's key", sequence);
    }
    next[message->partition] = sequence + 1;
    arrivals->delivered++;
    arrivals->quiet += sender >= FLOODERS;
    arrivals->newest += sequence >= messages_of(flood) - FLOODERS;
}

/* It looks once more when all is accounted for, so that too much shows as well as too little. */
static void read_all(struct weir_bus *bus, const struct flood *flood, struct arrivals *arrivals)
{
    struct weir_consumer *consumer =
        bus_consumer(bus, BUS_TOPIC, (struct weir_consumer_options){.group = GROUP});
    uint64_t next[PARTITIONS] = {0};
    for (int count = 1; count > 0;) {
        struct weir_message batch[POLL_BATCH];
        struct weir_error error;
        const bool is_owed = arrivals->delivered + arrivals->in_gaps < arrivals->accepted;
        count = checked(weir_consumer_poll(consumer, batch, POLL_BATCH, sizeof *batch,
                                           is_owed ? 10 * SECOND : 0, &error),
                        &error);
        for (int index = 0; index < count; index++) {
            take(flood, &batch[index], next, arrivals);
        }
    }
}

static void run_flood(const void *input, void *result)
{
    const struct flood *flood = input;
    struct weir_error error;
    struct weir_bus *bus = bus_open(
        flood->directory, (struct weir_bus_options){.budget_bytes = flood->budget_bytes}, 0);
    bus_topic(bus, BUS_TOPIC,
              (struct weir_topic_options){.partitions = PARTITIONS, .when_full = flood->when_full});
    struct weir_consumer *absent =
        bus_consumer(bus, BUS_TOPIC, (struct weir_consumer_options){.group = GROUP});
    checked(weir_consumer_close(absent, &error), &error);
    publish_all(bus, flood, result);
    read_all(bus, flood, result);
}

static void add(struct sheet *sheet, const char *policy, const char *what, const char *unit,
                double value)
{
    char name[SYSTEM_SIZE];
    snprintf(name, sizeof name, "%s_%s", policy, what);
    sheet_add(sheet, name, unit, value);
}

static struct arrivals measure(struct sheet *sheet, const char *policy, const struct flood *flood)
{
    struct arrivals arrivals;
    directory_make(flood->directory);
    trial_run(policy, run_flood, flood, &arrivals, sizeof arrivals);
    directory_remove(flood->directory);
    if (arrivals.delivered + arrivals.in_gaps != arrivals.accepted) {
        fail("%s: %" PRIu64 " were delivered and %" PRIu64 " in gaps, but %" PRIu64 " accepted",
             policy, arrivals.delivered, arrivals.in_gaps, arrivals.accepted);
    }
    add(sheet, policy, "quiet", "devices", arrivals.quiet);
    add(sheet, policy, "newest", "flooders", arrivals.newest);
    add(sheet, policy, "accepted", "messages", (double)arrivals.accepted);
    add(sheet, policy, "delivered", "messages", (double)arrivals.delivered);
    add(sheet, policy, "gaps", "messages", (double)arrivals.in_gaps);
    add(sheet, policy, "rate", RATE_UNIT, arrivals.per_second);
    return arrivals;
}

#ifdef WEIR_FULL_FAIR
static void measure_fair(struct sheet *sheet, struct flood flood)
{
    flood.when_full = WEIR_FULL_FAIR;
    const struct arrivals arrivals = measure(sheet, "fair", &flood);
    if (arrivals.quiet != flood.quiet_devices || arrivals.newest != FLOODERS) {
        fail("fair: %" PRIu32 " of %" PRIu32 " quiet alarms came, and the newest of %" PRIu32
             " of %u flooders",
             arrivals.quiet, flood.quiet_devices, arrivals.newest, FLOODERS);
    }
}
#endif

static void run_fair(const struct settings *settings, struct sheet *sheet)
{
    const bool is_brief = settings->is_brief;
    struct flood flood = {.directory = settings->work,
                          .budget_bytes = (is_brief ? 2 : 64) * MIB,
                          .ring_bytes = is_brief ? 64 * KIB : 0,
                          .quiet_devices = is_brief ? 1000 : 100000,
                          .when_full = WEIR_FULL_DROP_OLDEST};
    const uint64_t flood_messages = (is_brief ? 3 : 100) * flood.budget_bytes / USUAL_BYTES;
    /* One more to round up, and one for the quiet alarm. */
    flood.period = (uint32_t)(flood_messages / flood.quiet_devices) + 2;
    for (uint32_t round = 0; round < rounds_of(settings, 1); round++) {
        against_begin_turn();
#ifdef WEIR_FULL_FAIR
        measure_fair(sheet, flood);
#endif
        measure(sheet, "drop_oldest", &flood);
        against_end_turn();
    }
}

const struct bench_case fair_case = {
    .name = "fair",
    .summary = "100,000 quiet devices, and ten that send 100 times a 64 MiB budget, unread",
    .run = run_fair};
