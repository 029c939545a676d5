/*
 * Each alarm once, from the device to the sink, however often this is killed and started again.
 *
 *   source -> "alarms" -> stage -> "notices" -> sink
 *
 * The source sends again whatever was not acknowledged, and the stage does again whatever it had
 * not committed. Both give their messages ids, by which the topics drop the repeats. The sink
 * writes each offset in the same row as its result, and goes on after the last row that it finds.
 * docs/recipes.md has the conditions.
 *
 * Usage: pipeline DIRECTORY [ALARMS]
 */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <weir.h>

#define DEVICES 50
#define PARTITIONS 4
#define UNACKNOWLEDGED 200 /* the most that the devices have under way */
#define BATCH 256
/* Far more than a partition gets between a message and its repeat. */
#define REMEMBERED_IDS 65536

static const char *const channels[] = {"log", "pager", "screen"};

#define CHANNELS (sizeof channels / sizeof channels[0])

struct source {
    struct weir_producer *producer;
    int devices_fd;        /* stands in for the devices, which remember what was acknowledged */
    uint64_t first;        /* the alarm that is the producer's sequence 0 */
    uint64_t acknowledged; /* this and the rest: counts of alarms, over all runs */
    uint64_t sent;
    uint64_t total;
};

struct stage {
    struct weir_consumer *consumer;
    struct weir_producer *producer;
};

struct sink {
    struct weir_consumer *consumer;
    FILE *table; /* stands in for a database. A row is PARTITION OFFSET ALARM CHANNEL */
    uint64_t next_offsets[PARTITIONS];
    uint64_t rows;
};

static struct weir_error error;

/* Exiting is as safe as a kill. */
static int must(int result)
{
    if (result < 0) {
        fprintf(stderr, "pipeline: %s\n", error.text);
        exit(EXIT_FAILURE);
    }
    return result;
}

static void require(int has_worked, const char *subject)
{
    if (!has_worked) {
        fprintf(stderr, "pipeline: %s: %s\n", subject, strerror(errno));
        exit(EXIT_FAILURE);
    }
}

/* A message that is not yet durable could be taken by a power cut, and then come a second time. */
static struct weir_consumer *join(struct weir_bus *bus, const char *group, const char *topic,
                                  weir_assignment_fn *on_assignment, void *context)
{
    const struct weir_consumer_options options = {.size = sizeof options,
                                                  .flags = WEIR_CONSUMER_DURABLE,
                                                  .group = group,
                                                  .on_assignment = on_assignment,
                                                  .context = context};
    struct weir_consumer *consumer = NULL;
    must(weir_consumer_open(bus, &topic, 1, &options, &consumer, &error));
    return consumer;
}

/* ---- The source ------------------------------------------------------------------------------ */

static void source_open(struct source *source, struct weir_bus *bus)
{
    char text[24] = "";
    source->devices_fd = open("acknowledged", O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    require(source->devices_fd >= 0 && read(source->devices_fd, text, sizeof text - 1) >= 0,
            "acknowledged");
    source->first = strtoull(text, NULL, 10);
    source->acknowledged = source->first;
    source->sent = source->first;
    must(weir_producer_open(bus, "alarms", NULL, &source->producer, &error));
}

/* The id is the device's name for the alarm, so it is the same in each delivery. */
static int source_send(const struct source *source, uint64_t alarm)
{
    char key[32];
    char id[64];
    char value[24];
    snprintf(key, sizeof key, "lock-%" PRIu64, alarm % DEVICES);
    snprintf(id, sizeof id, "%s/%" PRIu64, key, alarm / DEVICES);
    snprintf(value, sizeof value, "%" PRIu64, alarm);
    const struct weir_envelope envelope = {.size = sizeof envelope,
                                           .key = key,
                                           .key_size = strlen(key),
                                           .dedup_id = id,
                                           .dedup_id_size = strlen(id)};
    return weir_producer_send(source->producer, &envelope, value, strlen(value), 0, &error);
}

/* Returns how many alarms, over all runs, are durable. */
static uint64_t source_offer(struct source *source)
{
    while (source->sent < source->total && source->sent - source->acknowledged < UNACKNOWLEDGED) {
        const int result = source_send(source, source->sent);
        if (result == WEIR_E_AGAIN || result == WEIR_E_FULL) {
            break; /* The descriptor says when to try again. */
        }
        must(result);
        source->sent++;
    }
    struct weir_receipt receipt = {.size = sizeof receipt};
    must(weir_producer_receipt(source->producer, WEIR_RECEIPT_SYNC, &receipt, &error));
    return source->first + receipt.durable;
}

/* A device may forget an alarm only once it would survive a power cut. */
static void source_step(struct source *source)
{
    const uint64_t durable = source_offer(source);
    if (durable > source->acknowledged) {
        char text[24];
        const int size = snprintf(text, sizeof text, "%020" PRIu64 "\n", durable);
        require(pwrite(source->devices_fd, text, (size_t)size, 0) == size &&
                    fdatasync(source->devices_fd) == 0,
                "acknowledged");
        source->acknowledged = durable;
    }
}

/* ---- The stage ------------------------------------------------------------------------------- */

/* All of a notice follows from its alarm, so a second attempt makes the same id and partition. */
static void stage_notify(const struct stage *stage, const struct weir_message *alarm,
                         const char *channel)
{
    size_t alarm_id_size = 0;
    const char *alarm_id = weir_message_dedup_id(alarm, &alarm_id_size);
    char id[96];
    char value[48];
    snprintf(id, sizeof id, "%.*s/%s", (int)alarm_id_size, alarm_id, channel);
    snprintf(value, sizeof value, "%.*s %s", (int)alarm->value_size, (const char *)alarm->value,
             channel);
    const struct weir_envelope envelope = {.size = sizeof envelope,
                                           .key = alarm->key,
                                           .key_size = alarm->key_size,
                                           .dedup_id = id,
                                           .dedup_id_size = strlen(id)};
    must(weir_producer_send(stage->producer, &envelope, value, strlen(value), 60 * WEIR_SECOND,
                            &error));
}

static int stage_step(struct stage *stage)
{
    struct weir_message batch[BATCH];
    const int count =
        must(weir_consumer_poll(stage->consumer, batch, BATCH, sizeof batch[0], 0, &error));
    for (int index = 0; index < count; index++) {
        for (size_t at = 0; at < CHANNELS && batch[index].kind != WEIR_KIND_GAP; at++) {
            stage_notify(stage, &batch[index], channels[at]);
        }
    }
    if (count > 0) {
        must(weir_consumer_commit_after(stage->consumer, &stage->producer, 1, &error));
    }
    return count;
}

/* ---- The sink -------------------------------------------------------------------------------- */

/* Finds the offsets, and rolls back a row that a kill left unfinished. */
static void sink_recover(struct sink *sink)
{
    char row[128];
    off_t end = 0;
    sink->table = fopen("rows", "a+e");
    require(sink->table != NULL && fseeko(sink->table, 0, SEEK_SET) == 0, "rows");
    while (fgets(row, sizeof row, sink->table) != NULL && strchr(row, '\n') != NULL) {
        char *rest = NULL;
        const unsigned long partition = strtoul(row, &rest, 10);
        sink->next_offsets[partition % PARTITIONS] = strtoull(rest, NULL, 10) + 1;
        sink->rows++;
        end += (off_t)strlen(row);
    }
    require(!ferror(sink->table) && ftruncate(fileno(sink->table), end) == 0 &&
                fseeko(sink->table, 0, SEEK_END) == 0,
            "rows");
}

static void sink_on_assignment(void *context, struct weir_consumer *consumer, uint32_t change,
                               const char *topic, uint32_t partition)
{
    const struct sink *sink = context;
    if (change == WEIR_CHANGE_GAINED) {
        must(weir_consumer_seek(consumer, topic, partition, WEIR_SEEK_OFFSET,
                                (int64_t)sink->next_offsets[partition], &error));
    }
}

static int sink_step(struct sink *sink)
{
    struct weir_message batch[BATCH * CHANNELS];
    const int count = must(
        weir_consumer_poll(sink->consumer, batch, BATCH * CHANNELS, sizeof batch[0], 0, &error));
    for (const struct weir_message *notice = batch; notice < batch + count; notice++) {
        if (notice->kind != WEIR_KIND_GAP) {
            fprintf(sink->table, "%" PRIu32 " %" PRIu64 " %.*s\n", notice->partition,
                    notice->offset, (int)notice->value_size, (const char *)notice->value);
            sink->rows++;
        }
        sink->next_offsets[notice->partition] = notice->next_offset;
    }
    if (count > 0) {
        require(fflush(sink->table) == 0 && fdatasync(fileno(sink->table)) == 0, "rows");
        /* The table says where to go on. This only lets the topic free what is in it. */
        must(weir_consumer_commit(sink->consumer, &error));
    }
    return count;
}

/* ---- The loop -------------------------------------------------------------------------------- */

static struct weir_bus *open_bus(void)
{
    const struct weir_topic_options options = {.size = sizeof options,
                                               .flags = WEIR_TOPIC_IF_MISSING,
                                               .partitions = PARTITIONS,
                                               .segment_bytes = 256 * 1024,
                                               .dedup_ids = REMEMBERED_IDS};
    struct weir_bus *bus = NULL;
    must(weir_bus_open("store", NULL, &bus, &error));
    must(weir_topic_create(weir_bus_balancer(bus), "alarms", &options, &error));
    must(weir_topic_create(weir_bus_balancer(bus), "notices", &options, &error));
    return bus;
}

/* The receipt and the polls that find nothing clear the descriptors, so the wait misses nothing. */
static void run(struct source *source, struct stage *stage, struct sink *sink)
{
    struct pollfd watched[] = {
        {.fd = must(weir_producer_fd(source->producer, &error)), .events = POLLIN},
        {.fd = must(weir_consumer_fd(stage->consumer, &error)), .events = POLLIN},
        {.fd = must(weir_consumer_fd(sink->consumer, &error)), .events = POLLIN},
    };
    while (source->acknowledged < source->total) {
        const uint64_t before = source->acknowledged;
        source_step(source);
        while (stage_step(stage) + sink_step(sink) > 0) {
        }
        /* An acknowledgement lets the devices send more at once. */
        if (source->acknowledged == before) {
            require(poll(watched, 3, -1) >= 0 || errno == EINTR, "poll");
        }
    }
}

/* Every alarm is durable by now, and so the stage can see it. */
static void finish(struct stage *stage, struct sink *sink)
{
    do {
        must(weir_producer_flush(stage->producer, WEIR_LEVEL_DURABLE, WEIR_FOREVER, &error));
    } while (stage_step(stage) + sink_step(sink) > 0);
}

int main(int count, char **words)
{
    char *rest = NULL;
    struct source source = {.total = count == 3 ? strtoull(words[2], &rest, 10) : 10000};
    struct stage stage = {0};
    struct sink sink = {0};
    if (count < 2 || count > 3 || source.total == 0 || source.total > INT64_MAX ||
        (rest != NULL && *rest != '\0')) {
        fputs("usage: pipeline DIRECTORY [ALARMS]\n", stderr);
        return 2;
    }
    require((mkdir(words[1], 0777) == 0 || errno == EEXIST) && chdir(words[1]) == 0, words[1]);

    struct weir_bus *bus = open_bus();
    source_open(&source, bus);
    must(weir_producer_open(bus, "notices", NULL, &stage.producer, &error));
    stage.consumer = join(bus, "stage", "alarms", NULL, NULL);
    sink_recover(&sink);
    sink.consumer = join(bus, "sink", "notices", sink_on_assignment, &sink);

    run(&source, &stage, &sink);
    finish(&stage, &sink);
    must(weir_bus_close(bus, &error));
    require(fclose(sink.table) == 0 && close(source.devices_fd) == 0, "close");
    printf("%" PRIu64 " alarms, %" PRIu64 " rows\n", source.acknowledged, sink.rows);
    return EXIT_SUCCESS;
}
