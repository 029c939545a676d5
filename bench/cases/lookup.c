/*
 * Looking up a device's newest message against a scan for it, and opening such a store uncleanly.
 *
 * Devices publish in shifts: those of a shift take turns, and then fall silent for good. The newest
 * messages therefore lie all over the log. If all devices took turns, they would lie at its end,
 * where a lookup begins. A revision without lookups measures nothing.
 */
#include "cases/devices.h"
#include "cases/key_memory.h"
#include "cases/rounds.h"
#include "harness/trial.h"

#ifdef WEIR_FULL_FAIR

#define SHIFT_DEVICES 100U
#define SHIFT_MESSAGES (SHIFT_DEVICES * 54) /* so that 100,000 devices send 1 GiB of values */
#define ABSENT_DEVICES (UINT32_MAX / 2)     /* from this number on */

struct shadow {
    struct path directory;
    uint64_t segment_bytes;
    uint32_t shifts;
    uint32_t lookups;    /* in each measurement */
    uint32_t open_flags; /* of the bus that looks up */
};

struct times {
    int64_t first_ns;
    double present_us; /* both are means */
    double absent_us;
    int64_t scan_ns;
};

static uint64_t messages_of(const struct shadow *shadow)
{
    return (uint64_t)shadow->shifts * SHIFT_MESSAGES;
}

static uint32_t sender_of(uint64_t sequence)
{
    return (uint32_t)(sequence / SHIFT_MESSAGES * SHIFT_DEVICES + sequence % SHIFT_DEVICES);
}

static uint64_t newest_of(uint32_t device)
{
    return (uint64_t)(device / SHIFT_DEVICES + 1) * SHIFT_MESSAGES - SHIFT_DEVICES +
           device % SHIFT_DEVICES;
}

/* The budget is ample, so nothing is shed. */
static struct weir_bus *open_shadow(const struct shadow *shadow, uint32_t flags)
{
    const struct weir_bus_options options = {
        .flags = flags, .budget_bytes = flags == WEIR_OPEN_READ_ONLY ? 0 : 4 * GIB};
    return bus_open(shadow->directory.text, options, 0);
}

static void publish_from(struct weir_bus *bus, const struct shadow *shadow, uint64_t first)
{
    struct weir_producer *producer =
        bus_producer(bus, BUS_TOPIC, (struct weir_producer_options){0});
    for (uint64_t sequence = first; sequence < messages_of(shadow); sequence++) {
        device_publish(producer, sender_of(sequence), USUAL_BYTES, sequence);
    }
    bus_flush(bus, WEIR_LEVEL_STORED);
}

static void note_sequence(void *context, const struct weir_message *message)
{
    *(uint64_t *)context = payload_read(message->value, message->value_size).sequence;
}

static void look_up(struct weir_bus *bus, uint32_t device)
{
    const struct device_key key = device_key_of(device);
    struct weir_error error;
    uint64_t sequence = UINT64_MAX;
    checked(weir_key_lookup(weir_bus_balancer(bus), BUS_TOPIC, &key, sizeof key, 1, note_sequence,
                            &sequence, &error),
            &error);
    if (sequence != (device < ABSENT_DEVICES ? newest_of(device) : UINT64_MAX)) {
        fail("the lookup of device %" PRIu32 " did not give its newest message", device);
    }
}

/* Returns the mean in microseconds, for devices that are scattered over those from `first` on. */
static double time_lookups(struct weir_bus *bus, const struct shadow *shadow, uint32_t first)
{
    const int64_t start_ns = monotonic_ns();
    for (struct stamp stamp = {.sequence = 1}; stamp.sequence <= shadow->lookups;
         stamp.sequence++) {
        look_up(bus, first + stamp_key(&stamp, shadow->shifts * SHIFT_DEVICES));
    }
    return in_units(monotonic_ns() - start_ns, MICROSECOND) / shadow->lookups;
}

static int64_t time_scan(struct weir_bus *bus, const struct shadow *shadow, uint32_t device)
{
    const int64_t start_ns = monotonic_ns();
    struct weir_consumer *consumer =
        bus_consumer(bus, BUS_TOPIC, (struct weir_consumer_options){0});
    struct weir_error error;
    uint64_t sequence = UINT64_MAX;
    for (uint64_t received = 0; received < messages_of(shadow);) {
        struct weir_message batch[POLL_BATCH];
        const int count = checked(
            weir_consumer_poll(consumer, batch, POLL_BATCH, sizeof *batch, WEIR_FOREVER, &error),
            &error);
        for (int index = 0; index < count; index++, received++) {
            if (batch[index].kind != WEIR_KIND_MESSAGE) {
                bus_fail_at_gap(&batch[index]);
            }
            if (device_has_sent(device, &batch[index])) {
                note_sequence(&sequence, &batch[index]);
            }
        }
    }
    const int64_t span_ns = monotonic_ns() - start_ns;
    checked(weir_consumer_close(consumer, &error), &error);
    if (sequence != newest_of(device)) {
        fail("a scan did not find the newest message of device %" PRIu32, device);
    }
    return span_ns;
}

static void time_all(struct weir_bus *bus, const struct shadow *shadow, struct times *times)
{
    const int64_t start_ns = monotonic_ns();
    look_up(bus, 0);
    times->first_ns = monotonic_ns() - start_ns;
    times->present_us = time_lookups(bus, shadow, 0);
    times->absent_us = time_lookups(bus, shadow, ABSENT_DEVICES);
}

/* It looks up in the bus that wrote, once that has indexed its sealed segments. */
static void make_and_time(const void *input, void *result)
{
    const struct shadow *shadow = input;
    struct weir_bus *bus = open_shadow(shadow, WEIR_OPEN_THREADLESS);
    bus_topic(
        bus, BUS_TOPIC,
        (struct weir_topic_options){.segment_bytes = shadow->segment_bytes, .keep_per_key = 1});
    publish_from(bus, shadow, 0);
    bus_flush(bus, WEIR_LEVEL_DURABLE);
    bus_step_until_rewritten(bus);
    time_all(bus, shadow, result);
    bus_close(bus);
}

static void reopen_and_time(const void *input, void *result)
{
    const struct shadow *shadow = input;
    struct times *times = result;
    struct weir_bus *bus = open_shadow(shadow, shadow->open_flags);
    time_all(bus, shadow, times);
    times->scan_ns = time_scan(bus, shadow, 0);
    bus_close(bus);
}

/* Appends the last shift, and ends without closing. */
static void crash(const void *input, void *result)
{
    const struct shadow *shadow = input;
    publish_from(open_shadow(shadow, 0), shadow, messages_of(shadow) - SHIFT_MESSAGES);
    *(bool *)result = true;
}

static void recover(const void *input, void *result)
{
    const struct shadow *shadow = input;
    const int64_t start_ns = monotonic_ns();
    struct weir_bus *bus = open_shadow(shadow, 0);
    *(int64_t *)result = monotonic_ns() - start_ns;
    look_up(bus, 0);
    look_up(bus, sender_of(messages_of(shadow) - 1));
    bus_close(bus);
}

static void add(struct sheet *sheet, const char *what, const char *bus, double span_us)
{
    char name[SYSTEM_SIZE];
    snprintf(name, sizeof name, "%s_%s", what, bus);
    sheet_add(sheet, name, "us", span_us);
}

static void add_times(struct sheet *sheet, const char *bus, const struct times *times)
{
    add(sheet, "lookup", bus, times->present_us);
    add(sheet, "absent", bus, times->absent_us);
    add(sheet, "first", bus, in_units(times->first_ns, MICROSECOND));
}

static void add_reopened(struct sheet *sheet, const char *bus, struct shadow shadow, uint32_t flags)
{
    struct times times;
    shadow.open_flags = flags;
    trial_run("looking up", reopen_and_time, &shadow, &times, sizeof times);
    add_times(sheet, bus, &times);
    add(sheet, "scan", bus, in_units(times.scan_ns, MICROSECOND));
}

static void add_unclean_open(struct sheet *sheet, const char *name, struct shadow *shadow)
{
    bool has_crashed;
    int64_t open_ns;
    shadow->shifts++;
    trial_run("crashing", crash, shadow, &has_crashed, sizeof has_crashed);
    trial_run("recovering", recover, shadow, &open_ns, sizeof open_ns);
    sheet_add(sheet, name, "ms", in_units(open_ns, MILLISECOND));
}

static struct shadow make_shadow(const struct settings *settings, const char *name, uint32_t shifts,
                                 struct times *times)
{
    const struct shadow shadow = {.directory = path_join(settings->work, name),
                                  .segment_bytes = settings->is_brief ? 512 * KIB : 0,
                                  .shifts = shifts,
                                  .lookups = settings->is_brief ? 20 : 2000};
    directory_make(shadow.directory.text);
    trial_run("making a store", make_and_time, &shadow, times, sizeof *times);
    return shadow;
}

static void measure(const struct settings *settings, struct sheet *sheet)
{
    const uint32_t shifts = settings->is_brief ? 1 : 100;
    const uint32_t rounds = rounds_of(settings, 5);
    struct times times;
    directory_make(settings->work);
    struct shadow lesser = make_shadow(settings, "1x", shifts, &times);
    struct shadow greater = make_shadow(settings, "10x", 10 * shifts, &times);
    add_times(sheet, "live", &times);
    for (uint32_t round = 0; round < rounds; round++) {
        add_reopened(sheet, "reopened", greater, 0);
        add_reopened(sheet, "read_only", greater, WEIR_OPEN_READ_ONLY);
    }
    for (uint32_t round = 0; round < rounds; round++) {
        add_unclean_open(sheet, "open_1x", &lesser);
        add_unclean_open(sheet, "open_10x", &greater);
    }
    directory_remove(settings->work);
    key_memory_measure(settings, settings->work, sheet);
}

#endif

static void run_lookup(const struct settings *settings, struct sheet *sheet)
{
    against_begin_turn();
#ifdef WEIR_FULL_FAIR
    measure(settings, sheet);
#else
    (void)settings;
    (void)sheet;
#endif
    against_end_turn();
}

const struct bench_case lookup_case = {
    .name = "lookup",
    .summary = "one of 100,000 keys in 1 GiB against a scan, memory for keys, an unclean open",
    .run = run_lookup,
    .bars = (const struct bar[]){{"lookup_live", "scan_reopened", UNDER, 0.001},
                                 {"lookup_reopened", "scan_reopened", UNDER, 0.001},
                                 {"absent_reopened", "scan_reopened", UNDER, 0.001},
                                 {"lookup_read_only", "scan_read_only", UNDER, 0.001},
                                 {"absent_read_only", "scan_read_only", UNDER, 0.001},
                                 {"open_10x", "open_1x", AT_MOST, 3},
                                 {"memory_1x", "stated", AT_MOST, 1},
                                 {"memory_10x", "stated", AT_MOST, 1},
                                 {"memory_10x_lookups", "stated_lookups", AT_MOST, 1},
                                 {0}}};
