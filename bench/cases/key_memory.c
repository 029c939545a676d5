/*
 * Keys are counted when a topic needs room. So devices take turns to publish into a topic that
 * keeps one message of each, until it has counted them all and shed. A thread samples the anonymous
 * memory meanwhile. The same store with a few keys shows what does not depend on their number.
 */
#include "cases/key_memory.h"

#include "cases/devices.h"
#include "harness/trial.h"

#include <stdatomic.h>

#ifdef WEIR_FULL_FAIR

#define BYTES_PER_KEY (72 + sizeof(struct device_key)) /* as weir.h states */
#define BYTES_PER_INDEXED 32U                          /* likewise */
#define LEAST_STORED_BYTES                                                                         \
    (sizeof(struct device_key) + STAMP_BYTES + 8) /* with its index entry                          \
                                                   */
#define SEGMENTS 16U                              /* in the budget */
#define FEW_KEYS 100U
#define CHECK_EVERY 1024U

struct crowd {
    const char *directory;
    uint64_t table_bytes;
    uint64_t budget_bytes;
    uint32_t keys;
    bool looks_up;
};

struct usage {
    _Atomic bool is_done;
    uint64_t peak_bytes;
    uint64_t rounds;
};

static void *sample(void *context)
{
    struct usage *usage = context;
    while (!atomic_load(&usage->is_done)) {
        const uint64_t bytes = memory_bytes("RssAnon:");
        usage->peak_bytes = bytes > usage->peak_bytes ? bytes : usage->peak_bytes;
        sleep_until(monotonic_ns() + MILLISECOND);
    }
    return NULL;
}

static void ignore(void *context, const struct weir_message *message)
{
    (void)context;
    (void)message;
}

static void look_up(struct weir_bus *bus, uint32_t number)
{
    const struct device_key key = device_key_of(number);
    struct weir_error error;
    if (checked(weir_key_lookup(weir_bus_balancer(bus), BUS_TOPIC, &key, sizeof key, 1, ignore,
                                NULL, &error),
                &error) != 1) {
        fail("device %" PRIu32 " has lost its last message", number);
    }
}

static void publish_until_counted(struct weir_bus *bus, const struct crowd *crowd)
{
    struct weir_producer *producer =
        bus_producer(bus, BUS_TOPIC, (struct weir_producer_options){.ring_bytes = 256 * KIB});
    struct weir_topic_info info = {0};
    uint32_t device = 0;
    for (uint64_t sequence = 0; info.keys < crowd->keys || info.shed == 0;) {
        for (uint32_t step = 0; step < CHECK_EVERY; step++, sequence++) {
            device = device + 1 < crowd->keys ? device + 1 : 0;
            device_publish(producer, device, STAMP_BYTES, sequence);
        }
        if (crowd->looks_up) {
            look_up(bus, device);
        }
        info = bus_topic_info(bus);
        if (sequence * STAMP_BYTES > 10 * crowd->budget_bytes) {
            fail("%" PRIu64 " of %" PRIu32 " keys were counted", info.keys, crowd->keys);
        }
    }
}

static void run_crowd(const void *input, void *result)
{
    const struct crowd *crowd = input;
    struct usage *usage = result;
    const uint64_t inherited_bytes = memory_bytes("RssAnon:");
    const pthread_t sampler = thread_start(sample, usage);
    struct weir_bus *bus = bus_open(
        crowd->directory, (struct weir_bus_options){.budget_bytes = crowd->budget_bytes}, 0);
    bus_topic(
        bus, BUS_TOPIC,
        (struct weir_topic_options){.keep_per_key = 1, .key_table_bytes = crowd->table_bytes});
    publish_until_counted(bus, crowd);
    usage->rounds = bus_topic_info(bus).key_rounds;
    atomic_store(&usage->is_done, true);
    pthread_join(sampler, NULL);
    usage->peak_bytes -= inherited_bytes;
}

static void measure(const struct crowd *crowd, struct usage *usage)
{
    directory_make(crowd->directory);
    trial_run("counting keys", run_crowd, crowd, usage, sizeof *usage);
    directory_remove(crowd->directory);
}

void key_memory_measure(const struct settings *settings, const char *directory, struct sheet *sheet)
{
    const uint64_t table_bytes = settings->is_brief ? 256 * KIB : 4 * MIB;
    const uint32_t bound = (uint32_t)(table_bytes / BYTES_PER_KEY);
    struct crowd crowd = {directory, table_bytes, 16 * table_bytes, FEW_KEYS, false};
    struct usage usage;
    measure(&crowd, &usage);
    const double base = in_mebibytes(usage.peak_bytes);
    sheet_add(sheet, "memory_base", "MiB", base);

    const uint64_t stated_bytes =
        table_bytes + crowd.budget_bytes / SEGMENTS / LEAST_STORED_BYTES * BYTES_PER_INDEXED;
    sheet_add(sheet, "stated", "MiB", in_mebibytes(stated_bytes));
    sheet_add(sheet, "stated_lookups", "MiB", in_mebibytes(stated_bytes + table_bytes));

    crowd.keys = bound;
    measure(&crowd, &usage);
    sheet_add(sheet, "memory_1x", "MiB", in_mebibytes(usage.peak_bytes) - base);
    sheet_add(sheet, "key_rounds_1x", "rounds", (double)usage.rounds);

    crowd.keys = 10 * bound;
    measure(&crowd, &usage);
    sheet_add(sheet, "memory_10x", "MiB", in_mebibytes(usage.peak_bytes) - base);
    sheet_add(sheet, "key_rounds_10x", "rounds", (double)usage.rounds);

    crowd.looks_up = true;
    measure(&crowd, &usage);
    sheet_add(sheet, "memory_10x_lookups", "MiB", in_mebibytes(usage.peak_bytes) - base);
}

#endif
