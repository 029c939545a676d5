#include "relay/intake.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/cancel.h"
#include "base/error.h"
#include "consumer/consumer.h"
#include "os/sys.h"

/* The lowest priority may fill all but one part in so many. Those above divide that part. */
#define INTAKE_RESERVE_DIVISOR 4

static int by_falling_priority(const void *left, const void *right)
{
    const struct weir_relay_lane *one = left;
    const struct weir_relay_lane *other = right;

    return (one->priority < other->priority) - (one->priority > other->priority);
}

static bool starts_a_priority(const struct weir_relay *relay, size_t index)
{
    return index > 0 && relay->lanes[index].priority != relay->lanes[index - 1].priority;
}

static uint64_t ceiling_at(uint64_t bound, uint64_t steps_down, uint64_t steps)
{
    const uint64_t share = steps > 0 ? bound / INTAKE_RESERVE_DIVISOR / steps : 0;
    const uint64_t reserved = steps_down * (share > 0 ? share : 1);

    return reserved < bound ? bound - reserved : 1;
}

static void set_ceilings(struct weir_relay *relay)
{
    uint64_t steps = 0;
    uint64_t steps_down = 0;

    for (size_t index = 0; index < relay->lane_count; index++) {
        steps += starts_a_priority(relay, index);
    }
    for (size_t index = 0; index < relay->lane_count; index++) {
        struct weir_relay_lane *lane = &relay->lanes[index];

        steps_down += starts_a_priority(relay, index);
        lane->ceiling_messages =
            (uint32_t)ceiling_at(relay->options.in_flight_messages, steps_down, steps);
        lane->ceiling_bytes = ceiling_at(relay->options.in_flight_bytes, steps_down, steps);
    }
}

int weir_intake_init(struct weir_relay *relay, struct weir_balancer *balancer,
                     const char *const *topics, size_t topic_count, struct weir_error *error)
{
    relay->lanes = weir_sys_allocate(topic_count * sizeof *relay->lanes);
    if (relay->lanes == NULL) {
        return weir_fail_memory(error);
    }
    relay->lane_count = topic_count;
    for (size_t index = 0; index < topic_count; index++) {
        struct weir_topic_options options = {.size = sizeof options};
        const int result = weir_topic_get(balancer, topics[index], &options, error);

        if (result < 0) {
            return result;
        }
        snprintf(relay->lanes[index].topic, WEIR_NAME_SIZE, "%s", topics[index]);
        relay->lanes[index].priority = options.priority;
    }
    qsort(relay->lanes, topic_count, sizeof *relay->lanes, by_falling_priority);
    set_ceilings(relay);
    relay->last_lane = relay->lanes;
    return WEIR_OK;
}

void weir_intake_destroy(struct weir_relay *relay)
{
    for (size_t index = 0; index < relay->lane_count; index++) {
        weir_ledger_discard(&relay->lanes[index]);
    }
    weir_sys_free(relay->lanes);
}

/* The consumer names only the relay's topics, and mostly the same one as last time. */
static struct weir_relay_lane *lane_of(struct weir_relay *relay, const char *topic)
{
    for (size_t index = 0; strcmp(relay->last_lane->topic, topic) != 0; index++) {
        relay->last_lane = &relay->lanes[index];
    }
    return relay->last_lane;
}

/* With nothing in flight any size fits, which is how a large message comes to travel alone. */
static bool has_room(const struct weir_ledger *ledger, const struct weir_relay_lane *lane,
                     uint64_t bytes)
{
    return ledger->messages == 0 || (ledger->messages < lane->ceiling_messages &&
                                     ledger->bytes + bytes <= lane->ceiling_bytes);
}

void weir_intake_report_gap(struct weir_relay *relay, const struct weir_message *gap)
{
    relay->counts.lost += gap->count;
    if (relay->options.on_gap != NULL) {
        const int cancel_state = weir_cancel_suspend();
        relay->options.on_gap(relay->options.context, gap);
        weir_cancel_resume(cancel_state);
    }
}

static void admit_parcel(struct weir_relay *relay, struct weir_parcel *parcel)
{
    weir_ledger_admit(&relay->ledger, parcel);
    if (parcel->message.kind != WEIR_KIND_GAP) {
        weir_schedule_add(&relay->schedule, parcel);
        return;
    }
    weir_intake_report_gap(relay, &parcel->message);
    weir_ledger_settle(&relay->ledger, parcel);
}

/* Returns whether the lane holds nothing back any more. */
static bool admit_held(struct weir_relay *relay, struct weir_relay_lane *lane)
{
    while (lane->held != NULL) {
        const struct weir_parcel *oldest = (const void *)lane->held;

        if (!has_room(&relay->ledger, lane, weir_parcel_bytes(&oldest->message))) {
            return false;
        }
        admit_parcel(relay, weir_heap_pop(&lane->held));
    }
    return true;
}

/* Admits what is held, from the top, and returns how many lanes may be read after that. */
static size_t count_open_lanes(struct weir_relay *relay)
{
    size_t open = 0;

    while (open < relay->lane_count && admit_held(relay, &relay->lanes[open])) {
        open++;
    }
    while (open > 0 && ((open < relay->lane_count && !starts_a_priority(relay, open)) ||
                        !has_room(&relay->ledger, &relay->lanes[open - 1], 0))) {
        open--;
    }
    return open;
}

static void open_lanes(struct weir_relay *relay, size_t open)
{
    for (size_t index = 0; index < relay->lane_count; index++) {
        struct weir_relay_lane *lane = &relay->lanes[index];
        const bool is_paused = index >= open;

        if (is_paused != lane->is_paused || relay->has_new_partitions) {
            /* It fails only where the consumer owns nothing, and then there is nothing to stop. */
            (void)weir_consumer_stop_at(relay->consumer, lane->topic, WEIR_ALL_PARTITIONS,
                                        is_paused ? 0 : UINT64_MAX, NULL);
            lane->is_paused = is_paused;
        }
    }
    relay->open_lanes = open;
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

/* Returns 1 if the lanes that are open may stay so. */
static int take_view(struct weir_relay *relay, struct weir_error *error)
{
    struct weir_relay_lane *lane = lane_of(relay, relay->view.topic);
    struct weir_parcel *parcel = weir_ledger_record(&relay->ledger, lane, &relay->view);

    if (parcel == NULL) {
        return weir_fail_memory(error);
    }
    parcel->stored_by_ns = weir_consumer_stored_by_ns(relay->consumer, &relay->view);
    relay->has_view = false;
    weir_heap_push(&lane->held, &parcel->node, parcel->node.rank);
    return !lane->is_paused && admit_held(relay, lane) && !relay->has_new_partitions &&
           has_room(&relay->ledger, &relay->lanes[relay->open_lanes - 1], 0);
}

int weir_intake_fill(struct weir_relay *relay, bool is_stopping, struct weir_error *error)
{
    /* Enough for full batches, and little enough that acknowledgements do not wait for long. */
    const uint32_t limit = relay->options.batch_messages + 4096;
    int result = 0;

    for (uint32_t count = 0; count < limit; count++) {
        if (result == 0) {
            open_lanes(relay, is_stopping ? 0 : count_open_lanes(relay));
        }
        result = poll_view(relay, 0, error);
        if (result <= 0) {
            return result;
        }
        result = take_view(relay, error);
        if (result < 0) {
            return result;
        }
    }
    return 1;
}

int weir_intake_wait(struct weir_relay *relay, int64_t timeout_ns, struct weir_error *error)
{
    return poll_view(relay, timeout_ns, error);
}

void weir_intake_reassign(struct weir_relay *relay, uint32_t change, const char *topic,
                          uint32_t partition)
{
    if (change == WEIR_CHANGE_GAINED) {
        relay->has_new_partitions = true;
    } else {
        weir_ledger_disown(lane_of(relay, topic), partition);
    }
}
