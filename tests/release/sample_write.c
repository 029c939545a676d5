/* Writes the sample store, in three lives of which the first and the last end without a close. */
#include <endian.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sample.h"

#define LONG_SEGMENT_BYTES 65536U

static struct weir_bus *open_store(const char *directory)
{
    char paths[2][WEIR_PATH_SIZE];
    snprintf(paths[0], sizeof paths[0], "%s/first", directory);
    snprintf(paths[1], sizeof paths[1], "%s/second", directory);
    const char *brokers[] = {paths[0], paths[1]};
    const struct weir_bus_options options = {
        .size = sizeof options,
        .flags = WEIR_OPEN_THREADLESS,
        .budget_bytes = SAMPLE_BUDGET_BYTES,
        .brokers = brokers,
        .broker_count = 2,
    };
    struct weir_bus *bus = NULL;
    must(weir_bus_open(directory, &options, &bus, &sample_why));
    return bus;
}

static struct weir_producer *open_producer(struct weir_bus *bus, const char *topic)
{
    const struct weir_producer_options options = {.size = sizeof options, .ring_bytes = 16384};
    struct weir_producer *producer = NULL;
    must(weir_producer_open(bus, topic, &options, &producer, &sample_why));
    return producer;
}

static void publish(struct weir_producer *producer, uint32_t from, uint32_t to, uint32_t partitions)
{
    for (uint32_t number = from; number < to; number++) {
        struct sample_message message;
        sample_message_make(&message, number, partitions);
        must(weir_producer_send(producer, &message.envelope, message.value, message.value_size,
                                60 * WEIR_SECOND, &sample_why));
    }
}

/* The group "late" is there from the start, and never reads. */
static void fill(struct weir_bus *bus, const char *topic, struct weir_topic_options options,
                 uint32_t count)
{
    struct weir_balancer *balancer = weir_bus_balancer(bus);
    options.size = sizeof options;
    options.segment_bytes = options.segment_bytes == 0 ? 4096 : options.segment_bytes;
    must(weir_topic_create(balancer, topic, &options, &sample_why));
    must(weir_group_reset(balancer, "late", topic, WEIR_ALL_PARTITIONS, WEIR_SEEK_START, 0,
                          &sample_why));
    struct weir_producer *producer = open_producer(bus, topic);
    publish(producer, 0, count, options.partitions);
    must(weir_producer_close(producer, &sample_why));
}

static void expire_all(struct weir_bus *bus, const char *topic)
{
    struct weir_balancer *balancer = weir_bus_balancer(bus);
    struct weir_topic_options options = {.size = sizeof options};
    must(weir_topic_get(balancer, topic, &options, &sample_why));
    options.max_age_ns = WEIR_MILLISECOND;
    must(weir_topic_set(balancer, topic, &options, &sample_why));
    struct weir_partition_info info = {0};
    for (int tries = 0; info.start_offset < SAMPLE_FEW; tries++) {
        int64_t wait_ns = 0;
        require(tries < 6000);
        usleep(10000);
        must(weir_bus_step(bus, &wait_ns, &sample_why));
        must(weir_partition_list(balancer, topic, &info, 1, sizeof info, &sample_why));
    }
}

/*
 * A spare is a retired segment under another name. In a quiet store it is reused or deleted at
 * once, so a second name is given to a segment that is about to expire.
 */
static void leave_spare(const char *directory)
{
    char path[WEIR_PATH_SIZE];
    glob_t found;
    snprintf(path, sizeof path, "%s/*/expired.*/0/*.seg", directory);
    require(glob(path, 0, NULL, &found) == 0);
    const char *segment = found.gl_pathv[0];
    const int folder_size = (int)(strrchr(segment, '/') - segment - 2);
    snprintf(path, sizeof path, "%.*s/spare-00000001", folder_size, segment);
    require(link(segment, path) == 0);
    globfree(&found);
}

/* Rejects the first message until it is dead-lettered, and then the second one once. */
static void reject_two(struct weir_bus *bus)
{
    struct weir_consumer *picky = sample_consumer(bus, "cut", "picky");
    struct weir_message message;
    do {
        message = sample_next(picky);
        must(weir_consumer_reject(picky, &message, "unreadable", &sample_why));
        must(weir_consumer_commit(picky, &sample_why));
    } while (message.offset == 0);
    must(weir_consumer_close(picky, &sample_why));
}

/* Finds the message by its timestamp, and changes the byte after that. */
static void damage(const char *directory)
{
    static uint8_t bytes[LONG_SEGMENT_BYTES];
    const uint64_t timestamp = htole64(SAMPLE_EPOCH_NS + SAMPLE_DAMAGED);
    char pattern[WEIR_PATH_SIZE];
    glob_t found;
    snprintf(pattern, sizeof pattern, "%s/*/long.*/0/*.seg", directory);
    require(glob(pattern, 0, NULL, &found) == 0);
    const int fd = open(found.gl_pathv[0], O_RDWR | O_CLOEXEC);
    require(fd >= 0 && pread(fd, bytes, sizeof bytes, 0) == sizeof bytes);
    uint8_t *at = memmem(bytes, sizeof bytes - 1, &timestamp, sizeof timestamp);
    require(at != NULL);
    at[sizeof timestamp] ^= 1U;
    require(pwrite(fd, bytes, sizeof bytes, 0) == sizeof bytes && close(fd) == 0);
    globfree(&found);
}

static void live_until_power_cut(const char *directory)
{
    sample_boot = SAMPLE_BOOT_BEFORE_CUT;
    struct weir_bus *bus = open_store(directory);
    fill(bus, "cut", (struct weir_topic_options){.partitions = 1}, 0);
    publish(open_producer(bus, "cut"), 0, SAMPLE_FEW / 2, 1);
    must(weir_bus_flush(bus, WEIR_LEVEL_DURABLE, WEIR_FOREVER, &sample_why));
}

static void live_to_the_close(const char *directory)
{
    const struct weir_topic_options plain = {.partitions = 1};
    const struct weir_topic_options tight = {
        .partitions = 1, .when_full = WEIR_FULL_DROP_OLDEST, .max_bytes = 128 << 10};
    struct weir_bus *bus = open_store(directory);
    publish(open_producer(bus, "cut"), SAMPLE_FEW / 2, SAMPLE_FEW, 1);
    fill(bus, "shapes", sample_shapes_options(), SAMPLE_SHAPES);
    fill(bus, "evicted", tight, SAMPLE_EVICTED);
    fill(bus, "dead", plain, 0);
    fill(bus, "pending", plain, 0);
    fill(bus, "wrapped", plain, 0);
    fill(bus, "again", plain, SAMPLE_FEW);
    fill(bus, "long",
         (struct weir_topic_options){.partitions = 1, .segment_bytes = LONG_SEGMENT_BYTES},
         SAMPLE_LONG);
    reject_two(bus);
    must(weir_group_reset(weir_bus_balancer(bus), "reader", "shapes", 1, WEIR_SEEK_OFFSET,
                          SAMPLE_COMMITTED, &sample_why));
    must(weir_bus_close(bus, &sample_why));
    damage(directory);
}

/* Leaves a spare segment, a commit that was never synced, and rings of which half is stored. */
static void live_until_killed(const char *directory)
{
    struct weir_bus *bus = open_store(directory);
    fill(bus, "expired", (struct weir_topic_options){.partitions = 1}, SAMPLE_FEW);
    leave_spare(directory);
    expire_all(bus, "expired");
    must(weir_topic_delete(weir_bus_balancer(bus), "again", &sample_why));
    must(weir_topic_create(weir_bus_balancer(bus), "again", NULL, &sample_why));
    struct weir_producer *wrapping = open_producer(bus, "wrapped");
    publish(wrapping, 0, SAMPLE_WRAPPED / 2, 1);
    must(weir_bus_flush(bus, WEIR_LEVEL_DURABLE, WEIR_FOREVER, &sample_why));
    struct weir_producer *producer = open_producer(bus, "pending");
    struct weir_consumer *reader = sample_consumer(bus, "pending", "reader");
    publish(producer, 0, SAMPLE_FEW / 2, 1);
    sample_next(reader);
    must(weir_consumer_commit(reader, &sample_why));
    publish(producer, SAMPLE_FEW / 2, SAMPLE_FEW, 1);
    publish(wrapping, SAMPLE_WRAPPED / 2, SAMPLE_WRAPPED, 1);
}

static void in_child(void (*live)(const char *), const char *directory)
{
    const pid_t child = fork();
    if (child == 0) {
        live(directory);
        _Exit(EXIT_SUCCESS);
    }
    int status = 0;
    require(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

void sample_write(const char *directory)
{
    in_child(live_until_power_cut, directory);
    live_to_the_close(directory);
    in_child(live_until_killed, directory);
}
