/*
 * sample_features write|check|check-mirrors, in the directory that holds the sample.
 *
 * A small store with what format 2 has beyond the first sample, through weir.h alone. A copy that
 * release 1.1 wrote is kept, so what is checked here may never change. Its two brokers lie outside
 * it, and so have mirrors. A message's number is its offset, and all of it follows from that.
 *
 *   batched  has batches, ids and deadlines, one of which has passed
 *   packed   is compressed
 *   keyed    keeps each key's last, has key pages and a tombstone, and has shed
 *   fair     has shed its loudest key
 *   pending  has messages with extras in the ring of a killed process, and a commit never synced
 */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <weir.h>

#define EPOCH_NS (INT64_C(1700000000) * WEIR_SECOND)
#define CENTURY_NS (WEIR_SECOND * 86400 * 365 * 100)
#define PATIENCE_NS (60 * WEIR_SECOND)
#define EXPIRED 7U    /* the number in batched */
#define TOMBSTONE 40U /* and in keyed */

#define require(condition) ((condition) ? (void)0 : fail(#condition, __LINE__))
#define must(call) ((call) >= 0 ? (void)0 : fail(why.text, __LINE__))

enum topic_index {
    BATCHED,
    PACKED,
    KEYED,
    FAIR,
    PENDING,
    TOPICS
};

static const struct topic {
    const char *name;
    uint32_t count;
    struct weir_topic_options options;
} topics[TOPICS] = {
    [BATCHED] = {"batched", 500, {.dedup_ids = 64}},
    [PACKED] = {"packed", 1000, {.compression = WEIR_COMPRESSION_DEFLATE}},
    [KEYED] = {"keyed",
               4000,
               {.when_full = WEIR_FULL_DROP_OLDEST,
                .max_bytes = 512 << 10,
                .keep_per_key = 1,
                .key_table_bytes = 256 << 10}},
    [FAIR] = {"fair", 4000, {.when_full = WEIR_FULL_FAIR, .max_bytes = 512 << 10}},
    [PENDING] = {"pending", 20, {.dedup_ids = 8}},
};

struct sample {
    struct weir_envelope envelope;
    struct weir_header header;
    char key[24];
    char id[24];
    char value[100];
    size_t value_size;
};

static struct weir_error why;

/* After another boot, the kill would count as a power cut. */
uint64_t __wrap_weir_sys_boot_id(void);

uint64_t __wrap_weir_sys_boot_id(void)
{
    return 1;
}

_Noreturn static void fail(const char *text, int line)
{
    fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, line, text);
    _Exit(EXIT_FAILURE);
}

/* Each 20th is the only one of its key. */
static bool is_quiet(uint64_t number)
{
    return number % 20 == 0;
}

static void make_sample(struct sample *sample, enum topic_index topic, uint32_t number)
{
    const bool is_tombstone = topic == KEYED && number == TOMBSTONE;

    snprintf(sample->key, sizeof sample->key, "device-%u", is_quiet(number) ? number : 1U);
    snprintf(sample->id, sizeof sample->id, "id-%u", number);
    snprintf(sample->value, sizeof sample->value, "{\"alarm\":%060u}", number * 7919U);
    sample->value_size = is_tombstone ? 0 : strlen(sample->value);
    sample->header = (struct weir_header){"trace", "\0\xfe", 2};
    sample->envelope = (struct weir_envelope){
        .size = sizeof sample->envelope,
        .flags = is_tombstone ? WEIR_ENVELOPE_TOMBSTONE : 0,
        .key = sample->key,
        .key_size = strlen(sample->key),
        .headers = &sample->header,
        .header_count = number % 2,
        .timestamp_ns = EPOCH_NS + number,
        .dedup_id = number % 3 == 1 ? sample->id : NULL,
        .dedup_id_size = number % 3 == 1 ? strlen(sample->id) : 0,
        .ttl_ns = topic == BATCHED && number == EXPIRED ? 1 : (number % 5 == 1) * CENTURY_NS,
    };
}

/* The paths are absolute, as those of outside brokers must be, and yet hold anywhere. */
static struct weir_bus *open_store(uint32_t flags, weir_finding_fn *on_finding)
{
    const char *const brokers[] = {"/proc/self/cwd/left", "/proc/self/cwd/right"};
    const struct weir_bus_options options = {.size = sizeof options,
                                             .flags = flags | WEIR_OPEN_THREADLESS,
                                             .budget_bytes = UINT64_C(16) << 20,
                                             .brokers = brokers,
                                             .broker_count = 2,
                                             .on_finding = on_finding};
    struct weir_bus *bus = NULL;

    must(weir_bus_open("/proc/self/cwd/home", &options, &bus, &why));
    return bus;
}

static struct weir_producer *publish(struct weir_bus *bus, enum topic_index topic, uint32_t from,
                                     uint32_t to)
{
    const struct weir_producer_options options = {.size = sizeof options, .ring_bytes = 16384};
    struct weir_producer *producer = NULL;
    struct sample sample;

    must(weir_producer_open(bus, topics[topic].name, &options, &producer, &why));
    for (uint32_t number = from; number < to; number++) {
        make_sample(&sample, topic, number);
        must(weir_producer_send(producer, &sample.envelope, sample.value, sample.value_size,
                                PATIENCE_NS, &why));
    }
    return producer;
}

static struct weir_consumer *open_consumer(struct weir_bus *bus, enum topic_index topic,
                                           const char *group)
{
    const struct weir_consumer_options options = {.size = sizeof options, .group = group};
    struct weir_consumer *consumer = NULL;

    must(weir_consumer_open(bus, &topics[topic].name, 1, &options, &consumer, &why));
    return consumer;
}

static struct weir_message next_message(struct weir_consumer *consumer)
{
    struct weir_message message;

    require(weir_consumer_poll(consumer, &message, 1, sizeof message, PATIENCE_NS, &why) == 1);
    return message;
}

static struct weir_topic_info info_of(struct weir_bus *bus, enum topic_index topic)
{
    struct weir_topic_info infos[TOPICS];
    size_t index = 0;

    require(weir_topic_list(weir_bus_balancer(bus), infos, TOPICS, sizeof *infos, &why) == TOPICS);
    while (strcmp(infos[index].name, topics[topic].name) != 0) {
        require(++index < TOPICS);
    }
    return infos[index];
}

static void write_sample(void)
{
    struct weir_bus *bus = open_store(WEIR_OPEN_NEW, NULL);

    for (enum topic_index topic = BATCHED; topic < TOPICS; topic++) {
        struct weir_topic_options options = topics[topic].options;

        options.size = sizeof options;
        options.replicas = 2;
        options.segment_bytes = 16384;
        must(weir_topic_create(weir_bus_balancer(bus), topics[topic].name, &options, &why));
        must(weir_group_reset(weir_bus_balancer(bus), "late", topics[topic].name, 0,
                              WEIR_SEEK_START, 0, &why));
        must(weir_producer_close(
            publish(bus, topic, 0, topic == PENDING ? 10 : topics[topic].count), &why));
    }
    for (int tries = 0; info_of(bus, PACKED).saved_bytes < 60000; tries++) {
        require(tries < 6000 && usleep(10000) == 0);
        must(weir_bus_step(bus, NULL, &why));
    }
    struct weir_consumer *reader = open_consumer(bus, PENDING, "late");

    must(weir_bus_flush(bus, WEIR_LEVEL_DURABLE, PATIENCE_NS, &why));
    next_message(reader);
    must(weir_consumer_commit(reader, &why));
    publish(bus, PENDING, 10, topics[PENDING].count);
    _Exit(EXIT_SUCCESS);
}

static bool are_same(const void *one, size_t size, const void *other, size_t other_size)
{
    return size == other_size && (size == 0 || memcmp(one, other, size) == 0);
}

static void check_message(struct weir_bus *bus, enum topic_index topic,
                          const struct weir_message *message)
{
    struct sample sample;
    struct weir_header header;
    size_t position = 0;
    size_t id_size = 0;
    const void *id = weir_message_dedup_id(message, &id_size);

    make_sample(&sample, topic, (uint32_t)message->offset);
    require(are_same(message->key, message->key_size, sample.key, sample.envelope.key_size));
    require(are_same(message->value, message->value_size, sample.value, sample.value_size));
    require(are_same(id, id_size, sample.id, sample.envelope.dedup_id_size));
    require(message->timestamp_ns == sample.envelope.timestamp_ns);
    require(weir_message_is_tombstone(message) == (sample.envelope.flags != 0));
    require(sample.envelope.ttl_ns == 0 ? weir_message_ttl(bus, message) == 0
                                        : sample.envelope.ttl_ns == CENTURY_NS &&
                                              weir_message_ttl(bus, message) > WEIR_SECOND);
    if (sample.envelope.header_count > 0) {
        require(weir_message_header(message, &position, &header) == 1);
        require(strcmp(header.name, "trace") == 0 &&
                are_same(header.value, header.value_size, sample.header.value, 2));
    }
    require(weir_message_header(message, &position, &header) == 0);
}

static void check_gap(enum topic_index topic, const struct weir_message *gap)
{
    if (topic == BATCHED) {
        require(gap->reason == WEIR_GAP_EXPIRED && gap->first_offset == EXPIRED && gap->count == 1);
        return;
    }
    require((topic == KEYED || topic == FAIR) && gap->reason == WEIR_GAP_EVICTED);
    for (uint64_t number = gap->first_offset; number < gap->next_offset; number++) {
        require(!is_quiet(number) || (topic == KEYED && number == TOMBSTONE));
    }
}

static void check_topic(struct weir_bus *bus, enum topic_index topic, uint32_t count)
{
    const struct weir_topic_options *wanted = &topics[topic].options;
    struct weir_topic_options options = {.size = sizeof options};
    struct weir_consumer *consumer = open_consumer(bus, topic, NULL);
    bool has_gap = false;

    must(weir_topic_get(weir_bus_balancer(bus), topics[topic].name, &options, &why));
    require(options.compression == wanted->compression && options.dedup_ids == wanted->dedup_ids &&
            options.keep_per_key == wanted->keep_per_key &&
            options.key_table_bytes == wanted->key_table_bytes &&
            (options.when_full == WEIR_FULL_FAIR) == (topic == FAIR));
    for (uint64_t offset = 0; offset < count;) {
        const struct weir_message message = next_message(consumer);

        require(message.first_offset == offset);
        offset = message.next_offset;
        has_gap = has_gap || message.kind == WEIR_KIND_GAP;
        if (message.kind == WEIR_KIND_GAP) {
            check_gap(topic, &message);
        } else {
            check_message(bus, topic, &message);
        }
    }
    require(has_gap == (topic != PACKED && topic != PENDING));
    must(weir_consumer_close(consumer, &why));
}

static void note_offset(void *context, const struct weir_message *message)
{
    *(uint64_t *)context = message->offset;
}

/* Returns UINT64_MAX for none. */
static uint64_t look_up(struct weir_bus *bus, const char *key)
{
    uint64_t offset = UINT64_MAX;

    must(weir_key_lookup(weir_bus_balancer(bus), "keyed", key, strlen(key), 1, note_offset, &offset,
                         &why));
    return offset;
}

static void allow_only_the_kill(void *context, const struct weir_finding *finding)
{
    (void)context;
    if (finding->kind != WEIR_FOUND_UNCLEAN && finding->kind != WEIR_FOUND_REPLAY) {
        fail(finding->text, __LINE__);
    }
}

/* What lay in the store's own directory: the ring, the commit and the file of ids. */
static void check_home(struct weir_bus *bus)
{
    check_topic(bus, PENDING, topics[PENDING].count);
    require(next_message(open_consumer(bus, PENDING, "late")).offset == 1);
    must(weir_producer_close(publish(bus, BATCHED, 499, 500), &why));
    must(weir_producer_close(publish(bus, PENDING, 19, 20), &why));
    require(info_of(bus, BATCHED).duplicates == 1 && info_of(bus, PENDING).duplicates == 1);
}

static void check_sample(bool has_home)
{
    require((access("home", F_OK) == 0) == has_home);
    struct weir_bus *bus = open_store(0, has_home ? allow_only_the_kill : NULL);

    must(weir_bus_verify(bus, NULL, NULL, &why));
    for (enum topic_index topic = BATCHED; topic < PENDING; topic++) {
        check_topic(bus, topic, topics[topic].count);
    }
    require(info_of(bus, PACKED).saved_bytes > 0);
    require(look_up(bus, "device-20") == 20 && look_up(bus, "device-40") == UINT64_MAX);
    require(look_up(bus, "device-1") == topics[KEYED].count - 1);
    if (has_home) {
        check_home(bus);
    }
    must(weir_bus_close(bus, &why));
}

int main(int argc, char **argv)
{
    const char *action = argc == 2 ? argv[1] : "";

    if (strcmp(action, "write") == 0) {
        write_sample();
    } else if (strcmp(action, "check") == 0 || strcmp(action, "check-mirrors") == 0) {
        check_sample(strcmp(action, "check") == 0);
    } else {
        fputs("usage: sample_features write|check|check-mirrors\n", stderr);
        return 2;
    }
    return EXIT_SUCCESS;
}
