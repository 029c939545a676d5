#include "commits.h"

#include <inttypes.h>
#include <string.h>

#include "catalog.h"

/* The bus may have some groups and topics that the ledger does not follow. */
#define MOST_CURSORS (2 * LEDGER_GROUPS * LEDGER_TOPICS * LEDGER_PARTITIONS)

struct cursor *commits_cursor(struct ledger *ledger, struct seat seat)
{
    return &ledger->topics[seat.topic].partitions[seat.partition].cursors[seat.group];
}

/* A topic with no group frees nothing, so a group that may exist can only add to what is freed. */
static void release_partition(const struct ledger_topic *topic, struct ledger_partition *partition)
{
    uint64_t slowest = UINT64_MAX;
    uint64_t fastest = 0;
    for (uint32_t group = 0; group < LEDGER_GROUPS; group++) {
        raise_to(&fastest, partition->cursors[group].attempted);
        if (topic->subscriptions[group].presence == PRESENT) {
            lower_to(&slowest, partition->cursors[group].attempted);
        }
    }
    lower_to(&slowest, fastest);
    raise_to(&partition->releasable, slowest);
}

static void set_presence(struct ledger_topic *topic, uint32_t group, enum presence presence)
{
    topic->subscriptions[group].presence = presence;
    topic->subscriptions[group].is_recorded = presence == PRESENT;
    for (uint32_t i = 0; i < LEDGER_PARTITIONS; i++) {
        if (presence == ABSENT) {
            topic->partitions[i].cursors[group] = (struct cursor){0};
        }
        release_partition(topic, &topic->partitions[i]);
    }
}

void commits_joining(struct ledger *ledger, uint32_t group, uint32_t topic)
{
    if (ledger->topics[topic].subscriptions[group].presence == ABSENT) {
        set_presence(&ledger->topics[topic], group, UNSURE);
    }
}

void commits_joined(struct ledger *ledger, uint32_t group, uint32_t topic, bool is_recorded)
{
    struct subscription *subscription = &ledger->topics[topic].subscriptions[group];
    subscription->presence = PRESENT;
    subscription->is_recorded = subscription->is_recorded || is_recorded;
}

void commits_attempt(struct ledger *ledger, struct seat seat, uint64_t offset)
{
    struct ledger_topic *topic = &ledger->topics[seat.topic];
    raise_to(&commits_cursor(ledger, seat)->attempted, offset);
    release_partition(topic, &topic->partitions[seat.partition]);
}

void commits_confirm(struct ledger *ledger, struct seat seat, uint64_t offset)
{
    struct cursor *cursor = commits_cursor(ledger, seat);
    if (offset > cursor->committed) {
        cursor->committed = offset;
        cursor->committed_tick = ledger_now(ledger);
    }
}

static void widen_bounds(struct ledger *ledger, struct seat seat, uint64_t offset)
{
    struct cursor *cursor = commits_cursor(ledger, seat);
    commits_joining(ledger, seat.group, seat.topic);
    commits_attempt(ledger, seat, offset);
    raise_to(&cursor->handled, offset);
    lower_to(&cursor->committed, offset);
    lower_to(&cursor->durable_commit, offset);
}

int commits_force_reset(struct ledger *ledger, struct weir_bus *bus, struct seat seat,
                        uint64_t offset, struct weir_error *error)
{
    const struct ledger_topic *topic = &ledger->topics[seat.topic];
    struct cursor *cursor = commits_cursor(ledger, seat);
    const uint32_t epoch = topic->epoch;
    widen_bounds(ledger, seat, offset);
    const int result =
        weir_group_force_reset(weir_bus_balancer(bus), ledger->group_names[seat.group], topic->name,
                               seat.partition, WEIR_SEEK_OFFSET, (int64_t)offset, error);
    if (!catalog_is_steady(topic, epoch)) {
        widen_bounds(ledger, seat, offset);
    } else if (result == WEIR_OK) {
        cursor->committed = offset;
        cursor->durable_commit = offset;
        commits_joined(ledger, seat.group, seat.topic, true);
    }
    return result;
}

int commits_reset(struct ledger *ledger, struct weir_bus *bus, struct seat seat, uint64_t offset,
                  struct weir_error *error)
{
    struct ledger_topic *topic = &ledger->topics[seat.topic];
    struct cursor *cursor = commits_cursor(ledger, seat);
    const struct cursor before = *cursor;
    const struct subscription subscription = topic->subscriptions[seat.group];
    widen_bounds(ledger, seat, offset);
    const int result =
        weir_group_reset(weir_bus_balancer(bus), ledger->group_names[seat.group], topic->name,
                         seat.partition, WEIR_SEEK_OFFSET, (int64_t)offset, error);
    if (result == WEIR_OK) {
        *cursor = (struct cursor){offset, offset, offset, offset, 0};
        commits_joined(ledger, seat.group, seat.topic, true);
    } else if (result != WEIR_E_IN_DOUBT) {
        *cursor = before;
        topic->subscriptions[seat.group] = subscription;
    }
    return result;
}

static void doubt_subscription(struct ledger_topic *topic, uint32_t group)
{
    if (topic->subscriptions[group].presence == PRESENT) {
        set_presence(topic, group, UNSURE);
    }
    for (uint32_t i = 0; i < LEDGER_PARTITIONS; i++) {
        topic->partitions[i].cursors[group].committed = 0;
        topic->partitions[i].cursors[group].durable_commit = 0;
    }
}

static void restore_subscription(struct ledger_topic *topic, const struct ledger_topic *before,
                                 uint32_t group)
{
    topic->subscriptions[group] = before->subscriptions[group];
    for (uint32_t i = 0; i < LEDGER_PARTITIONS; i++) {
        topic->partitions[i].cursors[group] = before->partitions[i].cursors[group];
    }
}

int commits_delete(struct ledger *ledger, struct weir_bus *bus, uint32_t group,
                   struct weir_error *error)
{
    struct ledger_topic before[LEDGER_TOPICS];
    memcpy(before, ledger->topics, sizeof before);
    for (uint32_t i = 0; i < LEDGER_TOPICS; i++) {
        doubt_subscription(&ledger->topics[i], group);
        ledger->topics[i].was_ungrouped = true;
    }
    const int result = weir_group_delete(weir_bus_balancer(bus), ledger->group_names[group], error);
    for (uint32_t i = 0; i < LEDGER_TOPICS; i++) {
        if (result == WEIR_OK) {
            set_presence(&ledger->topics[i], group, ABSENT);
        } else if (result != WEIR_E_IN_DOUBT && ledger->topics[i].epoch == before[i].epoch) {
            restore_subscription(&ledger->topics[i], &before[i], group);
        }
    }
    return result;
}

/* Moves to the next seat, and returns false after the last. */
static bool advance(struct seat *seat)
{
    seat->partition = (seat->partition + 1) % LEDGER_PARTITIONS;
    seat->topic = (seat->topic + (seat->partition == 0)) % LEDGER_TOPICS;
    seat->group += seat->partition == 0 && seat->topic == 0;
    return seat->group < LEDGER_GROUPS;
}

void commits_flushed(struct ledger *ledger, uint32_t tick)
{
    struct seat seat = {0};
    do {
        struct cursor *cursor = commits_cursor(ledger, seat);
        if (cursor->committed_tick < tick) {
            cursor->durable_commit = cursor->committed;
        }
    } while (advance(&seat));
}

void commits_put_at_risk(struct ledger *ledger)
{
    struct seat seat = {0};
    do {
        struct cursor *cursor = commits_cursor(ledger, seat);
        struct ledger_topic *topic = &ledger->topics[seat.topic];
        cursor->committed = cursor->durable_commit;
        if (topic->subscriptions[seat.group].presence == PRESENT &&
            !topic->subscriptions[seat.group].is_recorded) {
            set_presence(topic, seat.group, UNSURE);
        }
    } while (advance(&seat));
}

static const struct weir_group_info *find_seat(const struct ledger *ledger, struct seat seat,
                                               const struct weir_group_info *list, int count)
{
    for (const struct weir_group_info *info = list; info < list + count; info++) {
        if (info->partition == seat.partition &&
            strcmp(info->group, ledger->group_names[seat.group]) == 0 &&
            strcmp(info->topic, ledger->topics[seat.topic].name) == 0) {
            return info;
        }
    }
    return NULL;
}

static void audit_seat(struct ledger *ledger, struct seat seat, const struct weir_group_info *info)
{
    struct ledger_topic *topic = &ledger->topics[seat.topic];
    struct cursor *cursor = commits_cursor(ledger, seat);
    const char *group = ledger->group_names[seat.group];
    const uint64_t commit = info != NULL ? info->committed_offset : 0;
    PROMISE("changes",
            topic->subscriptions[seat.group].presence != (info != NULL ? ABSENT : PRESENT),
            "the group %s %s %s", group, info != NULL ? "should not be in" : "has gone from",
            topic->name);
    PROMISE("commits", commit >= cursor->committed || topic->is_forfeit,
            "the commit of %s in %s/%u went back from %" PRIu64 " to %" PRIu64, group, topic->name,
            seat.partition, cursor->committed, commit);
    PROMISE("commits", commit <= cursor->attempted || topic->is_forfeit,
            "the commit of %s in %s/%u is %" PRIu64 ", but it has only handled %" PRIu64, group,
            topic->name, seat.partition, commit, cursor->attempted);
    *cursor = (struct cursor){commit, commit, commit, cursor->durable_commit, ledger_now(ledger)};
    set_presence(topic, seat.group, info != NULL ? PRESENT : ABSENT);
}

int commits_audit(struct ledger *ledger, struct weir_bus *bus, struct weir_error *error)
{
    struct weir_group_info list[MOST_CURSORS];
    const int count =
        weir_group_list(weir_bus_balancer(bus), list, MOST_CURSORS, sizeof *list, error);
    struct seat seat = {0};
    do {
        const struct ledger_topic *topic = &ledger->topics[seat.topic];
        if (count >= 0 && topic->presence == PRESENT &&
            seat.partition < topic->options.partitions) {
            audit_seat(ledger, seat, find_seat(ledger, seat, list, count));
        }
    } while (advance(&seat));
    return count;
}
