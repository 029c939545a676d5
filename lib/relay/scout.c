#include "relay/scout.h"

#include <string.h>

#include "consumer/consumer.h"
#include "os/sys.h"
#include "relay/relay.h"

#define SCOUT_MOST_PASSED 4096U
#define SCOUT_SKIPPED_BYTES 8192U
#define SCOUT_POLLS_PER_ROUND 4096U

struct scout_place {
    const struct weir_partition_queue *partition_queue;
    uint64_t offset;
};

struct weir_scout_memory {
    /* A bit for each key, by its hash. Keys that share one do not after a rewind. */
    uint8_t skipped[SCOUT_SKIPPED_BYTES];
    struct scout_place passed[SCOUT_MOST_PASSED];
};

void weir_scout_rewind(struct weir_scout *scout)
{
    (void)weir_consumer_close(scout->consumer, NULL);
    scout->consumer = NULL;
}

/* It reads only the partitions that the relay owns. */
static int follow_source(struct weir_consumer *consumer, const struct weir_source *source)
{
    int result = weir_consumer_stop_at(consumer, source->name, WEIR_ALL_PARTITIONS, 0, NULL);

    for (uint32_t index = 0; index < source->reader_count && result == WEIR_OK; index++) {
        const struct weir_partition_reader *reader = source->readers[index];

        result = weir_consumer_seek(consumer, source->name, reader->partition, WEIR_SEEK_OFFSET,
                                    (int64_t)reader->commit.offset, NULL);
        (void)weir_consumer_stop_at(consumer, source->name, reader->partition, UINT64_MAX, NULL);
    }
    return result;
}

static int open_consumer(struct weir_scout *scout, const struct weir_consumer *leader)
{
    const struct weir_consumer_options options = {
        .size = sizeof options, .flags = leader->options.flags, .name = "relay scout"};
    const char **topics = (const char **)weir_sys_allocate(leader->source_count * sizeof *topics);
    size_t count = 0;

    if (topics == NULL) {
        return WEIR_E_NO_MEMORY;
    }
    for (uint32_t index = 0; index < leader->source_count; index++) {
        topics[count] = leader->sources[index].name;
        count += leader->sources[index].topic != NULL;
    }
    int result =
        weir_consumer_create(leader->balancer, topics, count, &options, &scout->consumer, NULL);

    weir_sys_free((void *)topics);
    for (uint32_t index = 0; index < leader->source_count && result == WEIR_OK; index++) {
        if (leader->sources[index].topic != NULL) {
            result = follow_source(scout->consumer, &leader->sources[index]);
        }
    }
    return result;
}

static int start_search(struct weir_scout *scout, const struct weir_consumer *leader)
{
    if (scout->memory == NULL) {
        scout->memory = weir_sys_allocate(sizeof *scout->memory);
    }
    if (scout->memory == NULL) {
        return WEIR_E_NO_MEMORY;
    }
    memset(scout->memory->skipped, 0, SCOUT_SKIPPED_BYTES);
    scout->salt++;
    scout->is_stale = false;
    return open_consumer(scout, leader);
}

/* Returns whether the key was marked before. Messages without a key have no order to keep here. */
static bool look_up_key(struct weir_relay *relay, const struct weir_delivery *delivery, bool marks)
{
    const uint64_t hash = weir_schedule_hash(&relay->schedule, delivery) >> relay->scout.salt % 48;
    uint8_t *byte = &relay->scout.memory->skipped[hash / 8 % SCOUT_SKIPPED_BYTES];
    const bool was_marked = (*byte >> hash % 8 & 1) != 0;

    *byte |= (uint8_t)((marks && delivery->message.key != NULL) << hash % 8);
    return was_marked;
}

static bool has_passed_before(const struct weir_scout *scout, const struct weir_delivery *delivery)
{
    for (uint32_t index = 0; index < scout->passed_count; index++) {
        const struct scout_place *place = &scout->memory->passed[index];

        if (place->offset == delivery->message.offset &&
            place->partition_queue == delivery->partition_queue) {
            return true;
        }
    }
    return false;
}

static bool may_probe(struct weir_relay *relay, const struct weir_delivery *delivery)
{
    if (delivery->message.kind == WEIR_KIND_GAP || weir_uncommitted_was_admitted(delivery)) {
        return false;
    }
    const bool is_waiting =
        delivery->message.key != NULL && weir_schedule_has_key(&relay->schedule, delivery);
    const bool was_skipped = look_up_key(relay, delivery, is_waiting);

    relay->scout.is_stale |= was_skipped && !is_waiting;
    return !is_waiting && !was_skipped && !has_passed_before(&relay->scout, delivery);
}

static int look_at_next(struct weir_relay *relay)
{
    struct weir_message view;
    const int count = weir_consumer_poll(relay->scout.consumer, &view, 1, sizeof view, 0, NULL);

    if (count <= 0) {
        return count;
    }
    struct weir_delivery *delivery =
        weir_uncommitted_copy(weir_relay_topic_queue(relay, view.topic), &view);

    if (delivery == NULL) {
        return WEIR_E_NO_MEMORY;
    }
    if (may_probe(relay, delivery)) {
        relay->scout.probe = delivery;
    } else {
        weir_sys_free(delivery);
    }
    return 1;
}

int weir_scout_search(struct weir_relay *relay)
{
    struct weir_scout *scout = &relay->scout;

    /*
     * Those that are forgotten are sent again in their turn. If only some were, a key's old message
     * could come after its new one, and be the last that the far side sees.
     */
    if (scout->passed_count == SCOUT_MOST_PASSED) {
        scout->passed_count = 0;
        weir_scout_rewind(scout);
    }
    int result = scout->consumer != NULL || start_search(scout, relay->consumer) == 0 ? 1 : -1;

    for (uint32_t polls = 0; polls < SCOUT_POLLS_PER_ROUND && result > 0 && scout->probe == NULL;
         polls++) {
        result = look_at_next(relay);
    }
    if (result < 0 || (result == 0 && scout->is_stale)) {
        weir_scout_rewind(scout);
    } else {
        /* The next search may be far off, and a view would keep its segment until then. */
        weir_consumer_release(scout->consumer);
    }
    return result;
}

void weir_scout_finish(struct weir_relay *relay, bool has_passed)
{
    struct weir_scout *scout = &relay->scout;
    struct weir_delivery *probe = scout->probe;

    if (!has_passed) {
        (void)look_up_key(relay, probe, true);
        scout->is_stale = true;
    } else if (!probe->is_revoked) {
        scout->memory->passed[scout->passed_count++] =
            (struct scout_place){probe->partition_queue, probe->message.offset};
    }
    scout->probe = NULL;
    weir_sys_free(probe->reason);
    weir_sys_free(probe);
}

uint64_t weir_scout_take_passed(struct weir_scout *scout,
                                const struct weir_partition_queue *partition_queue, uint64_t end)
{
    struct scout_place *first = NULL;

    for (uint32_t index = 0; index < scout->passed_count; index++) {
        struct scout_place *place = &scout->memory->passed[index];

        if (place->partition_queue == partition_queue && place->offset < end) {
            first = place;
            end = place->offset;
        }
    }
    if (first == NULL) {
        return WEIR_SCOUT_NOWHERE;
    }
    *first = scout->memory->passed[--scout->passed_count];
    return end;
}

void weir_scout_revoke(struct weir_scout *scout, const struct weir_partition_queue *partition_queue)
{
    if (scout->probe != NULL && scout->probe->partition_queue == partition_queue) {
        scout->probe->is_revoked = true;
    }
    while (weir_scout_take_passed(scout, partition_queue, UINT64_MAX) != WEIR_SCOUT_NOWHERE) {
    }
}
