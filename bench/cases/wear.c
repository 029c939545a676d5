/*
 * What a trickle of messages costs the flash, in bytes that reach the device.
 *
 * Each writer has a fresh ext4 on a loop device of its own, so nothing else is counted and all can
 * run at once. The mounts are private to the trial's process, and go with it. Every 30 seconds all
 * that is dirty is written back, rings included, whatever this kernel's own settings are.
 */
#include "cases/rounds.h"
#include "harness/trial.h"
#include "systems/bus.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>
#include <unistd.h>

#define IMAGE_BYTES (1536 * MIB) /* sparse, and above the default budget */
#define PER_SECOND 10
#define WRITEBACK_SECONDS 30
#define SPREAD_PARTITIONS 8U
#define SECTOR_BYTES 512
#define WRITTEN_SECTORS_FIELD 6

enum {
    PLAIN,
    PUBLISHING,
    COMMITTING,
    SPREADING,
    IDLE,
    WRITER_COUNT
};

static const char *const names[WRITER_COUNT] = {"pwrite", "weir", "weir-committing",
                                                "weir-8-partitions", "weir-idle"};

struct writer {
    struct path mount;
    int descriptor; /* the plain writer's file, or else the mounted directory */
    struct weir_bus *bus;
    struct weir_producer *producer;
    struct weir_consumer *consumer;
    struct checker checker;
    uint32_t partitions;
};

struct wear {
    uint64_t device_bytes[WRITER_COUNT];
    uint64_t messages;
};

static void run_program(char *const arguments[])
{
    pid_t child;
    int status = 0;
    errno = posix_spawnp(&child, arguments[0], NULL, NULL, arguments, environ);
    require(errno == 0 && waitpid(child, &status, 0) == child, "run", arguments[0]);
    if (status != 0) {
        fail("%s failed", arguments[0]);
    }
}

static void mount_fresh(struct path mount_point)
{
    struct path image = path_join(mount_point.text, "image");
    directory_make(mount_point.text);
    file_close(file_open(image.text, "w"), image.text);
    require(truncate(image.text, (off_t)IMAGE_BYTES) == 0, "size", image.text);
    /* Left lazy, the kernel would be writing inode tables during the measurement. */
    run_program((char *[]){"mkfs.ext4", "-q", "-b4096", "-Elazy_itable_init=0,lazy_journal_init=0",
                           image.text, NULL});
    run_program((char *[]){"mount", "-oloop", image.text, mount_point.text, NULL});
}

static uint64_t device_bytes(const struct writer *writer)
{
    struct stat status;
    char path[64];
    char line[512];
    require(fstat(writer->descriptor, &status) == 0, "examine", writer->mount.text);
    snprintf(path, sizeof path, "/sys/dev/block/%u:%u/stat", major(status.st_dev),
             minor(status.st_dev));
    FILE *file = file_open(path, "r");
    require(fgets(line, sizeof line, file) != NULL, "read", path);
    file_close(file, path);
    char *rest = line;
    uint64_t value = 0;
    for (int field = 0; field <= WRITTEN_SECTORS_FIELD; field++) {
        value = strtoull(rest, &rest, 10);
    }
    return value * SECTOR_BYTES;
}

static void writer_open(struct writer *writer, int kind, const char *work)
{
    writer->mount = path_join(work, names[kind]);
    mount_fresh(writer->mount);
    const struct path file = path_join(writer->mount.text, kind == PLAIN ? "log" : ".");
    writer->descriptor = open(file.text, kind == PLAIN ? O_WRONLY | O_CREAT : O_RDONLY, 0600);
    require(writer->descriptor >= 0, "open", file.text);
    if (kind == PLAIN) {
        return;
    }
    writer->bus = bus_open(writer->mount.text, (struct weir_bus_options){0}, 0);
    writer->partitions = kind == SPREADING ? SPREAD_PARTITIONS : 1;
    bus_topic(writer->bus, BUS_TOPIC,
              (struct weir_topic_options){.partitions = writer->partitions});
    writer->producer = bus_producer(writer->bus, BUS_TOPIC, (struct weir_producer_options){0});
    if (kind == COMMITTING || kind == IDLE) {
        const struct workload workload = usual_workload();
        writer->checker = checker_for(&workload, NULL);
        writer->consumer =
            bus_consumer(writer->bus, BUS_TOPIC, (struct weir_consumer_options){.group = "group"});
    }
}

static void writer_send(struct writer *writer, uint64_t sequence)
{
    const struct stamp stamp = {.sequence = sequence};
    if (writer->bus == NULL) {
        unsigned char value[USUAL_BYTES];
        payload_write(value, sizeof value, &stamp);
        const off_t offset = (off_t)(sequence * sizeof value);
        require(pwrite(writer->descriptor, value, sizeof value, offset) == USUAL_BYTES &&
                    (sequence % PER_SECOND != 0 || fdatasync(writer->descriptor) == 0),
                "write in", writer->mount.text);
        return;
    }
    const struct weir_envelope envelope = {.size = sizeof envelope,
                                           .flags = WEIR_ENVELOPE_PARTITION,
                                           .partition = (uint32_t)(sequence % writer->partitions)};
    bus_publish(writer->producer, &envelope, USUAL_BYTES, &stamp, WEIR_FOREVER);
    if (writer->consumer != NULL) {
        bus_read(writer->consumer, &writer->checker);
        bus_commit(writer->consumer);
    }
}

static void write_back(const struct writer *writers)
{
    for (int kind = 0; kind < WRITER_COUNT; kind++) {
        require(syncfs(writers[kind].descriptor) == 0, "sync", writers[kind].mount.text);
    }
}

/* Each writer has sent one message and come to rest before the counting starts. */
static void prepare(struct writer *writers, const struct settings *settings)
{
    require(unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0,
            "get", "mounts of its own, for which wear must run as root");
    for (int kind = 0; kind < WRITER_COUNT; kind++) {
        writer_open(&writers[kind], kind, settings->work);
        writer_send(&writers[kind], 0);
    }
    sleep_until(monotonic_ns() + (settings->is_brief ? 0 : 3 * SECOND));
    write_back(writers);
}

static void measure(const void *input, void *result)
{
    struct wear *wear = result;
    struct writer writers[WRITER_COUNT] = {0};
    uint64_t before[WRITER_COUNT];
    prepare(writers, input);
    for (int kind = 0; kind < WRITER_COUNT; kind++) {
        before[kind] = device_bytes(&writers[kind]);
    }
    wear->messages = (uint64_t)((window_of(input, 120 * SECOND) - 1) / SECOND + 1) * PER_SECOND;
    const int64_t start_ns = monotonic_ns();
    for (uint64_t sequence = 1; sequence <= wear->messages; sequence++) {
        sleep_until(start_ns + (int64_t)sequence * SECOND / PER_SECOND);
        for (int kind = 0; kind < IDLE; kind++) {
            writer_send(&writers[kind], sequence);
        }
        if (sequence % (WRITEBACK_SECONDS * PER_SECOND) == 0 && sequence < wear->messages) {
            write_back(writers);
        }
    }
    for (int kind = PUBLISHING; kind < IDLE; kind++) {
        bus_flush(writers[kind].bus, WEIR_LEVEL_DURABLE);
    }
    write_back(writers);
    for (int kind = 0; kind < WRITER_COUNT; kind++) {
        wear->device_bytes[kind] = device_bytes(&writers[kind]) - before[kind];
        free(writers[kind].checker.next);
    }
}

static void run_wear(const struct settings *settings, struct sheet *sheet)
{
    for (uint32_t round = 0; round < rounds_of(settings, 1); round++) {
        struct wear wear;
        against_begin_turn();
        directory_make(settings->work);
        trial_run("wear", measure, settings, &wear, sizeof wear);
        directory_remove(settings->work);
        against_end_turn();
        for (int kind = 0; kind < WRITER_COUNT; kind++) {
            sheet_add(sheet, names[kind], "KiB", (double)wear.device_bytes[kind] / KIB);
        }
        sheet_add(sheet, "commits", "KiB",
                  ((double)wear.device_bytes[COMMITTING] - (double)wear.device_bytes[PUBLISHING]) /
                      KIB);
        sheet_add(sheet, "values", "KiB", (double)wear.messages * USUAL_BYTES / KIB);
    }
}

const struct bench_case wear_case = {
    .name = "wear",
    .summary = "device bytes for 10 messages a second over two minutes; needs root",
    .run = run_wear,
    .bars =
        (const struct bar[]){{"weir", "pwrite", AT_MOST, 2}, {"weir-idle", NULL, AT_MOST, 0}, {0}},
    .is_on_request = true};
