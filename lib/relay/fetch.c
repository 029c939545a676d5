#include "relay/fetch.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/cancel.h"
#include "base/error.h"
#include "consumer/consumer.h"
#include "os/clock.h"
#include "os/sys.h"

/* The lowest priority may fill all but one part in so many. Those above divide that part. */
#define FETCH_RESERVE_DIVISOR 4
/* A sweep visits all that is in flight, so deadlines bring one about at most this often. */
#define FETCH_SWEEP_NS (100 * WEIR_MILLISECOND)

static int by_falling_priority(const void *left, const void *right)
{
    const struct weir_topic_queue *one = left;
    const struct weir_topic_queue *other = right;

    return (one->priority < other->priority) - (one->priority > other->priority);
}

static bool starts_a_priority(const struct weir_relay *relay, size_t index)
{
    return index > 0 &&
           relay->topic_queues[index].priority != relay->topic_queues[index - 1].priority;
}

static uint64_t ceiling_at(uint64_t bound, uint64_t steps_down, uint64_t steps)
{
    const uint64_t part = steps > 0 ? bound / FETCH_RESERVE_DIVISOR / steps : 0;
    const uint64_t reserved = steps_down * (part > 0 ? part : 1);

    return reserved < bound ? bound - reserved : 1;
}

static void set_ceilings(struct weir_relay *relay)
{
    uint64_t steps = 0;
    uint64_t steps_down = 0;

    for (size_t index = 0; index < relay->topic_queue_count; index++) {
        steps += starts_a_priority(relay, index);
    }
    for (size_t index = 0; index < relay->topic_queue_count; index++) {
        struct weir_topic_queue *topic_queue = &relay->topic_queues[index];

        steps_down += starts_a_priority(relay, index);
        topic_queue->number = (uint32_t)index;
        topic_queue->ceiling_messages =
            (uint32_t)ceiling_at(relay->options.in_flight_messages, steps_down, steps);
        topic_queue->ceiling_bytes = ceiling_at(relay->options.in_flight_bytes, steps_down, steps);
    }
}

int weir_fetch_init(struct weir_relay *relay, struct weir_balancer *balancer,
                    const char *const *topics, size_t topic_count, struct weir_error *error)
{
    relay->topic_queues = weir_sys_allocate(topic_count * sizeof *relay->topic_queues);
    if (relay->topic_queues == NULL) {
        return weir_fail_memory(error);
    }
    relay->topic_queue_count = topic_count;
    for (size_t index = 0; index < topic_count; index++) {
        struct weir_topic_options options = {.size = sizeof options};
        const int result = weir_topic_get(balancer, topics[index], &options, error);

        if (result < 0) {
            return result;
        }
        snprintf(relay->topic_queues[index].topic, WEIR_NAME_SIZE, "%s", topics[index]);
        relay->topic_queues[index].priority = options.priority;
    }
    qsort(relay->topic_queues, topic_count, sizeof *relay->topic_queues, by_falling_priority);
    set_ceilings(relay);
    relay->last_topic_queue = relay->topic_queues;
    return WEIR_OK;
}

void weir_fetch_destroy(struct weir_relay *relay)
{
    for (size_t index = 0; index < relay->topic_queue_count; index++) {
        weir_uncommitted_discard(&relay->topic_queues[index]);
    }
    weir_sys_free(relay->topic_queues);
}

/* With nothing in flight any size fits, which is how a large message comes to travel alone. */
static bool has_room(const struct weir_uncommitted *uncommitted,
                     const struct weir_topic_queue *topic_queue, uint64_t bytes)
{
    return uncommitted->messages == 0 || (uncommitted->messages < topic_queue->ceiling_messages &&
                                          uncommitted->bytes + bytes <= topic_queue->ceiling_bytes);
}

void weir_fetch_report_gap(struct weir_relay *relay, const struct weir_message *gap)
{
    relay->counts.lost += gap->count;
    if (relay->options.on_gap != NULL) {
        const int cancel_state = weir_cancel_suspend();
        relay->options.on_gap(relay->options.context, gap);
        weir_cancel_resume(cancel_state);
    }
}

void weir_fetch_watch_deadline(struct weir_relay *relay, const struct weir_delivery *delivery)
{
    const int64_t left_ns =
        weir_storage_time_left(&relay->consumer->balancer->storage, &delivery->message);

    if (left_ns != WEIR_FOREVER) {
        weir_schedule_ask_sweep(
            &relay->schedule,
            weir_clock_deadline(left_ns > FETCH_SWEEP_NS ? left_ns : FETCH_SWEEP_NS));
    }
}

/* A probe that has passed is not lost, whatever has become of it on disk since. */
static void report_around_probes(struct weir_relay *relay, const struct weir_delivery *delivery)
{
    struct weir_message rest = delivery->message;
    uint64_t passed = 0;

    do {
        struct weir_message part = rest;

        passed = weir_scout_take_passed(&relay->scout, delivery->partition_queue, rest.next_offset);
        if (passed != WEIR_SCOUT_NOWHERE) {
            part.next_offset = passed;
            part.count = weir_min(weir_less(passed, part.first_offset), weir_less(rest.count, 1));
            rest.count = weir_less(rest.count, part.count + 1);
            rest.first_offset = passed + 1;
            rest.offset = passed + 1;
        }
        /* A gap may count nothing to begin with. */
        if (part.count > 0 || delivery->message.count == 0) {
            weir_fetch_report_gap(relay, &part);
        }
    } while (passed != WEIR_SCOUT_NOWHERE);
}

static bool has_passed_as_probe(struct weir_relay *relay, const struct weir_delivery *delivery)
{
    uint64_t passed = 0;

    do {
        passed = weir_scout_take_passed(&relay->scout, delivery->partition_queue,
                                        delivery->message.next_offset);
    } while (passed < delivery->message.offset);
    return passed == delivery->message.offset;
}

static void admit_delivery(struct weir_relay *relay, struct weir_delivery *delivery)
{
    weir_uncommitted_admit(&relay->uncommitted, delivery);
    if (delivery->message.kind == WEIR_KIND_GAP) {
        report_around_probes(relay, delivery);
    } else if (delivery->is_revoked || !has_passed_as_probe(relay, delivery)) {
        weir_schedule_add(&relay->schedule, delivery);
        weir_fetch_watch_deadline(relay, delivery);
        return;
    }
    weir_uncommitted_settle(&relay->uncommitted, delivery);
}

/* Returns whether the topic queue holds nothing back any more. */
static bool admit_held(struct weir_relay *relay, struct weir_topic_queue *topic_queue)
{
    if (relay->scout.probe != NULL && relay->scout.probe->topic_queue == topic_queue) {
        return false;
    }
    while (topic_queue->held != NULL) {
        const struct weir_delivery *oldest = (const void *)topic_queue->held;

        if (!has_room(&relay->uncommitted, topic_queue, weir_delivery_bytes(&oldest->message))) {
            return false;
        }
        admit_delivery(relay, weir_heap_pop(&topic_queue->held));
    }
    return true;
}

/* Admits what is held, from the top, and returns how many topic queues may be read after that. */
static size_t count_open_topic_queues(struct weir_relay *relay)
{
    size_t open = 0;

    while (open < relay->topic_queue_count && admit_held(relay, &relay->topic_queues[open])) {
        open++;
    }
    while (open > 0 && ((open < relay->topic_queue_count && !starts_a_priority(relay, open)) ||
                        !has_room(&relay->uncommitted, &relay->topic_queues[open - 1], 0))) {
        open--;
    }
    return open;
}

static void open_topic_queues(struct weir_relay *relay, size_t open)
{
    for (size_t index = 0; index < relay->topic_queue_count; index++) {
        struct weir_topic_queue *topic_queue = &relay->topic_queues[index];
        const bool is_paused = index >= open;

        if (is_paused != topic_queue->is_paused || relay->has_new_partitions) {
            /* It fails only where the consumer owns nothing, and then there is nothing to stop. */
            (void)weir_consumer_stop_at(relay->consumer, topic_queue->topic, WEIR_ALL_PARTITIONS,
                                        is_paused ? 0 : UINT64_MAX, NULL);
            topic_queue->is_paused = is_paused;
        }
    }
    relay->open_topic_queues = open;
    relay->has_new_partitions = false;
}

/* Returns 1 with a view in hand. One that could not be copied stays valid: no poll ends it. */
static int poll_view(struct weir_relay *relay, int64_t timeout_ns, struct weir_error *error)
{
    if (relay->has_view) {
        return 1;
    }
    const int count =
        weir_consumer_poll(relay->consumer, &relay->view, 1, sizeof relay->view, timeout_ns, error);

    relay->has_view = count > 0;
    return count;
}

/* Returns 1 if the topic queues that are open may stay so. */
static int take_view(struct weir_relay *relay, struct weir_error *error)
{
    struct weir_topic_queue *topic_queue = weir_relay_topic_queue(relay, relay->view.topic);
    struct weir_delivery *delivery =
        weir_uncommitted_record(&relay->uncommitted, topic_queue, &relay->view);

    if (delivery == NULL) {
        return weir_fail_memory(error);
    }
    delivery->stored_by_ns = weir_consumer_stored_by_ns(relay->consumer, &relay->view);
    relay->has_view = false;
    weir_heap_push(&topic_queue->held, &delivery->node, delivery->node.rank);
    return !topic_queue->is_paused && admit_held(relay, topic_queue) &&
           !relay->has_new_partitions &&
           has_room(&relay->uncommitted, &relay->topic_queues[relay->open_topic_queues - 1], 0);
}

int weir_fetch_fill(struct weir_relay *relay, bool is_stopping, struct weir_error *error)
{
    /* Enough for full batches, and little enough that acknowledgements do not wait for long. */
    const uint32_t limit = relay->options.batch_messages + 4096;
    int result = 0;

    for (uint32_t count = 0; count < limit; count++) {
        if (result == 0) {
            open_topic_queues(relay, is_stopping ? 0 : count_open_topic_queues(relay));
        }
        result = poll_view(relay, 0, error);
        if (result <= 0) {
            if (relay->open_topic_queues == relay->topic_queue_count) {
                weir_scout_rewind(&relay->scout);
            }
            return result;
        }
        result = take_view(relay, error);
        if (result < 0) {
            return result;
        }
    }
    return 1;
}

int weir_fetch_wait(struct weir_relay *relay, int64_t timeout_ns, struct weir_error *error)
{
    return poll_view(relay, timeout_ns, error);
}

void weir_fetch_reassign(struct weir_relay *relay, uint32_t change, const char *topic,
                         uint32_t partition)
{
    weir_scout_rewind(&relay->scout);
    if (change == WEIR_CHANGE_GAINED) {
        relay->has_new_partitions = true;
        return;
    }
    weir_scout_revoke(&relay->scout,
                      weir_uncommitted_revoke(weir_relay_topic_queue(relay, topic), partition));
}
