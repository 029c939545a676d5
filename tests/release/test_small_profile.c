/*
 * The small profile of docs/installing.md stays within 4 MiB of resident memory and 8 MiB of disk,
 * while ten times its budget passes through and one of its two groups never reads.
 *
 * The whole process is measured, so this test does without cmocka.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <weir.h>

#include "dice.h"
#include "scratch.h"

#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)
#define BATCH 64

static struct weir_error why;

static int must(int result)
{
    if (result < 0) {
        fprintf(stderr, "%s\n", why.text);
        exit(EXIT_FAILURE);
    }
    return result;
}

static struct weir_bus *open_small_bus(const char *directory)
{
    const struct weir_bus_options options = {
        .size = sizeof options,
        .budget_bytes = 7 * MIB,
        .mapped_bytes = 512 * KIB,
        .append_mode = WEIR_APPEND_PWRITE,
    };
    const struct weir_topic_options topic = {
        .size = sizeof topic,
        .when_full = WEIR_FULL_DROP_OLDEST,
        .segment_bytes = 256 * KIB,
    };
    struct weir_bus *bus = NULL;
    must(weir_bus_open(directory, &options, &bus, &why));
    must(weir_topic_create(weir_bus_balancer(bus), "alarms", &topic, &why));
    return bus;
}

static struct weir_consumer *join(struct weir_bus *bus, const char *group)
{
    const char *topic = "alarms";
    const struct weir_consumer_options options = {.size = sizeof options, .group = group};
    struct weir_consumer *consumer = NULL;
    must(weir_consumer_open(bus, &topic, 1, &options, &consumer, &why));
    return consumer;
}

/* Returns how many messages were delivered or reported in a gap. */
static uint64_t read_to_end(struct weir_bus *bus, struct weir_consumer *consumer)
{
    struct weir_message messages[BATCH];
    uint64_t seen = 0;
    int count = 0;
    must(weir_bus_flush(bus, WEIR_LEVEL_STORED, WEIR_FOREVER, &why));
    do {
        count = must(weir_consumer_poll(consumer, messages, BATCH, sizeof messages[0], 0, &why));
        for (int i = 0; i < count; i++) {
            seen += messages[i].count;
        }
    } while (count > 0);
    must(weir_consumer_commit(consumer, &why));
    return seen;
}

static void publish(struct weir_producer *producer, uint32_t count, struct dice *dice)
{
    for (uint32_t i = 0; i < count; i++) {
        char value[200];
        dice_fill(dice, value, sizeof value);
        const struct weir_envelope envelope = {
            .size = sizeof envelope, .key = value, .key_size = 8};
        must(weir_producer_send(producer, &envelope, value, sizeof value, WEIR_FOREVER, &why));
    }
}

/* Returns the most disk that was seen in use, or UINT64_MAX if a message went missing. */
static uint64_t run_traffic(struct weir_bus *bus, const char *directory)
{
    const struct weir_producer_options options = {.size = sizeof options, .ring_bytes = 64 * KIB};
    struct weir_producer *producer = NULL;
    must(weir_producer_open(bus, "alarms", &options, &producer, &why));
    struct weir_consumer *live = join(bus, "live");
    struct weir_consumer *late = join(bus, "late");
    struct dice dice = dice_stream(0);
    const uint64_t total = quick_or_long(300000, 10000000);
    uint64_t seen = 0;
    uint64_t disk_bytes = 0;
    for (uint64_t sent = 0; sent < total; sent += 2000) {
        publish(producer, 2000, &dice);
        seen += read_to_end(bus, live);
        const uint64_t now = scratch_disk_bytes(directory);
        disk_bytes = now > disk_bytes ? now : disk_bytes;
    }
    return seen == total && read_to_end(bus, late) == total ? disk_bytes : UINT64_MAX;
}

/* Not getrusage, whose peak includes that of the process that started this one. */
static uint64_t peak_resident_bytes(void)
{
    uint64_t peak = UINT64_MAX;
    char line[128];
    FILE *status = fopen("/proc/self/status", "r");
    if (status == NULL) {
        puts("/proc is not mounted, so resident memory cannot be read");
        exit(77);
    }
    while (fgets(line, sizeof line, status) != NULL) {
        if (strncmp(line, "VmHWM:", 6) == 0) {
            peak = strtoull(line + 6, NULL, 10) * KIB;
        }
    }
    fclose(status);
    return peak;
}

int main(void)
{
    const struct path root = scratch_make();
    const struct path store = scratch_join(root.text, "store");
    struct weir_bus *bus = open_small_bus(store.text);
    const uint64_t disk_bytes = run_traffic(bus, store.text);
    must(weir_bus_close(bus, &why));
    scratch_remove(root.text);
    if (disk_bytes == UINT64_MAX) {
        fputs("The groups did not account for every message\n", stderr);
        return EXIT_FAILURE;
    }
    const uint64_t resident_bytes = peak_resident_bytes();
    printf("The small profile peaked at %" PRIu64 " KiB resident and %" PRIu64 " KiB of disk\n",
           resident_bytes / KIB, disk_bytes / KIB);
    return resident_bytes <= 4 * MIB && disk_bytes <= 8 * MIB ? EXIT_SUCCESS : EXIT_FAILURE;
}
