#include "follower.h"

#include "clock.h"
#include "store.h"

#include <inttypes.h>
#include <stdlib.h>

/* Reopening the store to compare takes at most 1/LOOK_SHARE of the time. */
#define LOOK_SHARE 50

/* One comparison can be wrong if retention replaces segments faster than they can be listed. */
#define ENOUGH_SUSPICIONS 2

struct look {
    struct topic_snapshot before; /* as the follower's bus saw it */
    struct topic_snapshot actual;
    struct topic_snapshot after;
    struct weir_error error;
};

/* The seek brings the bus's ends up to date, however far behind the printing is. */
static int see_own(const struct request *request, struct topic_snapshot *topic,
                   struct weir_error *error)
{
    const char *name = request->operands[0];
    struct weir_consumer *probe = NULL;
    int result = weir_consumer_open(request->proxy->bus, &name, 1, NULL, &probe, error);
    if (result >= 0) {
        result = weir_consumer_seek(probe, name, WEIR_ALL_PARTITIONS, WEIR_SEEK_END, 0, error);
    }
    (void)weir_consumer_close(probe, NULL);
    return result < 0 ? result : snapshot_take_topic(topic, request->proxy, name, error);
}

static int see_actual(const struct request *request, struct topic_snapshot *topic,
                      struct weir_error *error)
{
    const struct weir_bus_options options = {.size = sizeof options, .flags = STORE_READ};
    struct weir_bus *bus = NULL;
    int result = weir_bus_open(request->directory, &options, &bus, error);
    if (result >= 0) {
        result =
            snapshot_take_topic(topic, &(struct proxy){.bus = bus}, request->operands[0], error);
    }
    (void)weir_bus_close(bus, NULL);
    return result;
}

/*
 * A partition is cut off if our end offset stood still during the comparison, while a newly opened
 * bus finds messages and a different end offset.
 */
static bool is_cut_off(const struct look *look, size_t partition)
{
    if (look->actual.partition_count != look->after.partition_count) {
        return true;
    }
    const struct weir_partition_info *actual = &look->actual.partitions[partition];
    const uint64_t end = look->after.partitions[partition].end_offset;
    return look->before.partitions[partition].end_offset == end && actual->end_offset != end &&
           actual->start_offset < actual->end_offset;
}

static enum status judge(struct follower *follower, const struct look *look)
{
    for (uint32_t index = 0; index < look->after.partition_count; index++) {
        const bool is_chosen =
            follower->partition == WEIR_ALL_PARTITIONS || follower->partition == index;
        if (is_chosen && is_cut_off(look, index)) {
            return ++follower->suspicions < ENOUGH_SUSPICIONS
                       ? STATUS_DONE
                       : report(STATUS_FAILED,
                                "cannot follow %s/%" PRIu32 " past offset %" PRIu64 ": it is on "
                                "another broker now, or its topic was made again; run consume anew",
                                look->after.info.name, index,
                                look->after.partitions[index].end_offset);
        }
    }
    follower->suspicions = 0;
    return STATUS_DONE;
}

/* A look that fails for any cause but a deleted topic or store proves nothing. */
static enum status take_look(struct follower *follower, struct look *look)
{
    const struct request *request = follower->request;
    if (see_own(request, &look->before, &look->error) < 0) {
        return STATUS_DONE;
    }
    const int result = see_actual(request, &look->actual, &look->error);
    if (result == WEIR_E_NOT_FOUND) {
        return report(STATUS_FAILED, "cannot follow what was deleted: %s", look->error.text);
    }
    return result < 0 || see_own(request, &look->after, &look->error) < 0 ? STATUS_DONE
                                                                          : judge(follower, look);
}

enum status follower_check(struct follower *follower)
{
    const int64_t start_ns = monotonic_ns();
    if (start_ns < follower->next_look_ns) {
        return STATUS_DONE;
    }
    struct look look = {0};
    const enum status status = take_look(follower, &look);
    free(look.before.partitions);
    free(look.actual.partitions);
    free(look.after.partitions);
    follower->next_look_ns = start_ns + WEIR_SECOND + (monotonic_ns() - start_ns) * LOOK_SHARE;
    return status;
}

void follower_note_gap(struct follower *follower, const struct weir_message *gap)
{
    if (gap->reason == WEIR_GAP_EVICTED || gap->reason == WEIR_GAP_EXPIRED) {
        follower->has_gaps = true;
        follower->gaps[gap->partition] = (struct range){gap->first_offset, gap->next_offset};
    }
}

static bool find_message(void *context, const struct weir_message *message)
{
    bool *is_found = context;
    *is_found = message->kind != WEIR_KIND_GAP;
    return !*is_found;
}

/* Only reading can tell, since shedding leaves gaps among the offsets that are retained. */
static bool has_message_in(struct weir_bus *bus, const char *topic, uint32_t partition,
                           struct range range)
{
    struct probe probe;
    bool is_found = false;
    if (probe_open(&probe, bus, topic) >= 0) {
        (void)probe_read(&probe, partition, range, find_message, &is_found);
    }
    probe_close(&probe);
    return is_found;
}

static enum status compare_gaps(const struct follower *follower, struct weir_bus *bus,
                                const struct topic_snapshot *opened)
{
    const char *name = opened->info.name;
    struct topic_snapshot actual = {0};
    struct weir_error error;
    enum status status = STATUS_DONE;
    const bool compares =
        snapshot_take_topic(&actual, &(struct proxy){.bus = bus}, name, &error) >= 0 &&
        actual.partition_count == opened->partition_count;
    for (uint32_t index = 0; compares && index < actual.partition_count; index++) {
        const uint32_t mask = actual.partitions[index].current_mask;
        if (mask != 0 && mask != opened->partitions[index].current_mask &&
            has_message_in(bus, name, index, follower->gaps[index])) {
            status = report(STATUS_FAILED,
                            "%s/%" PRIu32 " moved to another broker while it was read, and still "
                            "has messages of that gap; run consume anew",
                            name, index);
        }
    }
    free(actual.partitions);
    return status;
}

enum status follower_check_gaps(const struct follower *follower,
                                const struct topic_snapshot *opened)
{
    const struct weir_bus_options options = {.size = sizeof options, .flags = STORE_READ};
    struct weir_bus *bus = NULL;
    if (!follower->has_gaps ||
        weir_bus_open(follower->request->directory, &options, &bus, NULL) < 0) {
        return STATUS_DONE;
    }
    const enum status status = compare_gaps(follower, bus, opened);
    (void)weir_bus_close(bus, NULL);
    return status;
}
