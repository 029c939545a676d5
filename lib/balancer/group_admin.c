/* The public calls on groups. */
#include "balancer/balancer.h"
#include "base/name.h"
#include "base/sized.h"
#include "log/seek.h"
#include "store/checkpoint.h"
#include "store/footprint.h"

static void list_subscription(const struct weir_subscription *subscription,
                              struct weir_listing *listing)
{
    weir_assert(weir_holds_rank(WEIR_RANK_REGISTRY));
    for (uint32_t partition = 0; partition < subscription->partitions; partition++) {
        const struct weir_assignment *assignment = &subscription->assignments[partition];
        struct weir_group_info info = {
            .committed_offset = assignment->commit.offset,
            .owner = assignment->owner == NULL ? 0 : assignment->owner->client->info.id,
            .partition = partition,
            .members = subscription->group->member_count};
        weir_name_copy(info.group, subscription->group->name);
        weir_name_copy(info.topic, subscription->topic_name);
        weir_listing_add(listing, &info, sizeof info);
    }
}

static void measure_lag(struct weir_balancer *balancer, struct weir_group_info *info)
{
    struct weir_topic *topic = NULL;
    if (weir_balancer_find_topic(balancer, info->topic, &topic, NULL) < 0) {
        return;
    }
    if (info->partition < topic->partitions) {
        struct weir_log *log = weir_topic_log(topic, info->partition);
        const uint64_t from = weir_max(info->committed_offset, atomic_load(&log->start));
        info->lag_messages = weir_less(atomic_load(&log->end), from);
        if (info->lag_messages > 0) {
            weir_log_measure_from(log, from, &info->lag_bytes, &info->lag_ns);
        }
    }
    weir_topic_release(topic);
}

static size_t list_groups(struct weir_balancer *balancer, struct weir_group_info *infos,
                          size_t capacity)
{
    struct weir_listing listing = {infos, capacity, sizeof *infos, 0};
    weir_lock(&balancer->registry.lock);
    for (const struct weir_group *group = balancer->coordinator.groups; group != NULL;
         group = group->next) {
        for (const struct weir_subscription *subscription = group->subscriptions;
             subscription != NULL && group->name[0] != '\0'; subscription = subscription->next) {
            list_subscription(subscription, &listing);
        }
    }
    weir_unlock(&balancer->registry.lock);
    return listing.count;
}

int weir_group_list(struct weir_balancer *balancer, struct weir_group_info *cursors,
                    size_t capacity, size_t stride, struct weir_error *error)
{
    struct weir_listing listing;
    int code = weir_balancer_check(balancer, false, error);
    if (code < 0 || (code = weir_listing_start(&listing, cursors, capacity, stride, error)) < 0) {
        return code;
    }
    /* Lag is measured without the lock, from fields that the caller's elements may lack. */
    struct weir_group_info *infos = NULL;
    size_t room = 0;
    size_t count = list_groups(balancer, NULL, 0);
    while (room < weir_min(count, capacity)) {
        room = (size_t)weir_min(count, capacity);
        weir_sys_free(infos);
        infos = weir_sys_allocate(room * sizeof *infos);
        if (infos == NULL) {
            return weir_fail_memory(error);
        }
        count = list_groups(balancer, infos, room);
    }
    for (size_t at = 0; at < weir_min(count, room); at++) {
        measure_lag(balancer, &infos[at]);
        weir_listing_add(&listing, &infos[at], sizeof *infos);
    }
    weir_sys_free(infos);
    return (int)count;
}

static int check_empty(struct weir_balancer *balancer, const struct weir_group *group,
                       struct weir_error *error)
{
    weir_lock(&balancer->registry.lock);
    const uint32_t members = group == NULL ? 0 : group->member_count;
    weir_unlock(&balancer->registry.lock);
    return members == 0 ? WEIR_OK
                        : weir_fail(error, WEIR_E_BUSY, "the group \"%s\" still has %u members",
                                    group->name, members);
}

struct reset {
    struct weir_balancer *balancer;
    const char *group;
    uint32_t partition;
    uint32_t whence;
    int64_t target;
    bool is_forced;
    struct weir_subscription *subscription;
};

static void undo_reset(void *context)
{
    const struct reset *reset = context;
    weir_subscription_end_reset(&reset->balancer->coordinator, reset->subscription, NULL);
    weir_group_withdraw(&reset->balancer->coordinator, reset->subscription->group);
}

static int record_reset(struct reset *reset, struct weir_topic *topic, struct weir_commit *commits,
                        struct weir_error *error)
{
    struct weir_balancer *balancer = reset->balancer;
    struct weir_coordinator *coordinator = &balancer->coordinator;
    weir_assert(weir_holds(&balancer->store.lock));
    if (weir_topic_is_deleted(topic)) {
        return weir_topic_fail_deleted(topic, error);
    }
    struct weir_group *group = weir_group_named(coordinator, reset->group);
    int code = reset->is_forced ? WEIR_OK : check_empty(balancer, group, error);
    if (code < 0 || (code = weir_group_obtain(coordinator, reset->group, &group, error)) < 0) {
        return code;
    }
    struct weir_subscription *subscription = weir_group_subscribe(coordinator, group, topic->name);
    if (subscription == NULL || (subscription->topic == NULL &&
                                 !weir_subscription_bind(coordinator, subscription, topic, 0))) {
        weir_group_withdraw(coordinator, group);
        return weir_fail_memory(error);
    }
    reset->subscription = subscription;
    weir_subscription_begin_reset(coordinator, subscription, reset->partition, commits);
    const struct weir_change change = {
        .subscription = subscription, .commits = commits, .undo = undo_reset, .context = reset};
    code = weir_checkpoint_change(&balancer->store, &change, error);
    if (code == WEIR_OK) {
        weir_group_confirm(group);
        weir_subscription_end_reset(coordinator, subscription, commits);
    }
    return code;
}

static int resolve_and_reset(struct reset *reset, struct weir_topic *topic,
                             struct weir_error *error)
{
    struct weir_commit *commits = weir_sys_allocate(topic->partitions * sizeof *commits);
    if (commits == NULL) {
        return weir_fail_memory(error);
    }
    int code = reset->partition == WEIR_ALL_PARTITIONS
                   ? WEIR_OK
                   : weir_topic_check_partition(topic, reset->partition, error);
    for (uint32_t at = 0; at < topic->partitions && code == WEIR_OK; at++) {
        if (weir_partition_is_meant(reset->partition, at)) {
            code = weir_topic_resolve(topic, at, reset->whence, reset->target, &commits[at].offset,
                                      error);
        }
    }
    struct weir_account claim;
    const char *const name = topic->name;
    if (code == WEIR_OK && (code = weir_balancer_begin_group(reset->balancer, reset->group, &name,
                                                             1, &claim, error)) == WEIR_OK) {
        code = record_reset(reset, topic, commits, error);
        weir_balancer_end_group(reset->balancer, &claim);
    }
    weir_sys_free(commits);
    return code;
}

static int reset_group(struct reset *reset, const char *topic, struct weir_error *error)
{
    struct weir_topic *found = NULL;
    int code = weir_balancer_check(reset->balancer, true, error);
    if (code < 0 || (code = weir_name_check(reset->group, "group", error)) < 0) {
        return code;
    }
    code = weir_balancer_find_topic(reset->balancer, topic, &found, error);
    if (code == WEIR_OK) {
        code = resolve_and_reset(reset, found, error);
        weir_topic_release(found);
    }
    return code;
}

int weir_group_reset(struct weir_balancer *balancer, const char *group, const char *topic,
                     uint32_t partition, uint32_t whence, int64_t target, struct weir_error *error)
{
    struct reset reset = {balancer, group, partition, whence, target, .is_forced = false};
    return reset_group(&reset, topic, error);
}

int weir_group_force_reset(struct weir_balancer *balancer, const char *group, const char *topic,
                           uint32_t partition, uint32_t whence, int64_t target,
                           struct weir_error *error)
{
    struct reset reset = {balancer, group, partition, whence, target, .is_forced = true};
    return reset_group(&reset, topic, error);
}

int weir_group_delete(struct weir_balancer *balancer, const char *group, struct weir_error *error)
{
    int code = weir_balancer_check(balancer, true, error);
    if (code < 0 || (code = weir_name_check(group, "group", error)) < 0) {
        return code;
    }
    weir_lock(&balancer->store.lock);
    struct weir_group *found = weir_group_named(&balancer->coordinator, group);
    code = found == NULL ? weir_fail(error, WEIR_E_NOT_FOUND, "%s has no group \"%s\"",
                                     balancer->storage.path, group)
                         : check_empty(balancer, found, error);
    if (code == WEIR_OK) {
        code =
            weir_checkpoint_change(&balancer->store, &(struct weir_change){.group = found}, error);
    }
    if (code == WEIR_OK) {
        weir_group_unlist(&balancer->coordinator, found);
        weir_group_destroy(&balancer->coordinator, found, false);
        weir_groups_update_lowest_commits(&balancer->coordinator);
        weir_footprint_update(&balancer->store);
    }
    weir_unlock(&balancer->store.lock);
    return code;
}
