/* The public calls on groups. */
#include "balancer/checkpoint.h"
#include "balancer/member.h"
#include "base/name.h"
#include "base/sized.h"
#include "log/seek.h"

static void list_subscription(const struct weir_subscription *one, struct weir_listing *listing)
{
    for (uint32_t partition = 0; partition < one->partitions; partition++) {
        const struct weir_seat *seat = &one->seats[partition];
        struct weir_group_info info = {.committed_offset = seat->commit.offset,
                                       .owner =
                                           seat->owner == NULL ? 0 : seat->owner->client->info.id,
                                       .partition = partition,
                                       .members = one->group->member_count};
        weir_name_copy(info.group, one->group->name);
        weir_name_copy(info.topic, one->topic_name);
        weir_listing_add(listing, &info, sizeof info);
    }
}

static void measure_lag(struct weir_balancer *balancer, struct weir_group_info *info)
{
    struct weir_topic *topic = NULL;
    if (weir_topic_acquire(balancer, info->topic, &topic, NULL) < 0) {
        return;
    }
    if (info->partition < topic->partitions) {
        struct weir_log *log = weir_topic_log(topic, info->partition);
        const uint64_t from = weir_max(info->committed_offset, log->start);
        info->lag_messages = weir_less(log->end, from);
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
    weir_lock(&balancer->lock);
    for (const struct weir_group *group = balancer->groups; group != NULL; group = group->next) {
        for (const struct weir_subscription *one = group->subscriptions;
             one != NULL && group->name[0] != '\0'; one = one->next) {
            list_subscription(one, &listing);
        }
    }
    weir_unlock(&balancer->lock);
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
    weir_lock(&balancer->lock);
    const uint32_t members = group == NULL ? 0 : group->member_count;
    weir_unlock(&balancer->lock);
    return members == 0 ? WEIR_OK
                        : weir_fail(error, WEIR_E_BUSY, "the group \"%s\" still has %u members",
                                    group->name, members);
}

static void withdraw_commits(void *context)
{
    struct weir_subscription *one = context;
    one->proposed = NULL;
    weir_group_withdraw(one->topic->balancer, one->group);
}

/* The group has no member, so nothing else changes its seats. */
static int replace_commits(struct weir_subscription *one, uint32_t partition,
                           struct weir_commit *commits, struct weir_error *error)
{
    struct weir_balancer *balancer = one->topic->balancer;
    for (uint32_t at = 0; at < one->partitions; at++) {
        if (partition != WEIR_ALL_PARTITIONS && partition != at) {
            commits[at] = one->seats[at].commit;
        }
        commits[at].version = one->seats[at].commit.version + 1;
    }
    one->proposed = commits;
    const int code =
        weir_checkpoint_change(balancer, &balancer->offsets, withdraw_commits, one, error);
    if (code < 0) {
        return code;
    }
    one->proposed = NULL;
    weir_lock(&balancer->lock);
    for (uint32_t at = 0; at < one->partitions; at++) {
        one->seats[at].commit = commits[at];
        weir_commit_save(&commits[at], &one->file, at);
    }
    weir_unlock(&balancer->lock);
    weir_group_confirm(one->group);
    weir_groups_set_floors(balancer);
    return WEIR_OK;
}

static int reset(struct weir_topic *topic, const char *name, uint32_t partition,
                 struct weir_commit *commits, struct weir_error *error)
{
    struct weir_balancer *balancer = topic->balancer;
    struct weir_group *group = weir_group_named(balancer, name);
    int code = check_empty(balancer, group, error);
    if (code < 0 || (code = weir_group_obtain(balancer, name, &group, error)) < 0) {
        return code;
    }
    struct weir_subscription *one = weir_group_subscribe(balancer, group, topic->name);
    if (one == NULL || (one->topic == NULL && !weir_subscription_bind(balancer, one, topic, 0))) {
        weir_group_withdraw(balancer, group);
        return weir_fail_memory(error);
    }
    return replace_commits(one, partition, commits, error);
}

static int resolve_and_reset(struct weir_topic *topic, const char *group, uint32_t partition,
                             uint32_t whence, int64_t target, struct weir_error *error)
{
    const bool is_all = partition == WEIR_ALL_PARTITIONS;
    struct weir_commit *commits = weir_sys_allocate(topic->partitions * sizeof *commits);
    if (commits == NULL) {
        return weir_fail_memory(error);
    }
    int code = is_all ? WEIR_OK : weir_topic_check_partition(topic, partition, error);
    for (uint32_t at = 0; at < topic->partitions && code == WEIR_OK; at++) {
        if (is_all || at == partition) {
            code = weir_topic_resolve(topic, at, whence, target, &commits[at].offset, error);
        }
    }
    if (code == WEIR_OK) {
        code = reset(topic, group, partition, commits, error);
    }
    weir_sys_free(commits);
    return code;
}

int weir_group_reset(struct weir_balancer *balancer, const char *group, const char *topic,
                     uint32_t partition, uint32_t whence, int64_t target, struct weir_error *error)
{
    struct weir_topic *found = NULL;
    int code = weir_balancer_check(balancer, true, error);
    if (code < 0 || (code = weir_name_check(group, "group", error)) < 0) {
        return code;
    }
    weir_lock(&balancer->admin);
    code = weir_topic_acquire(balancer, topic, &found, error);
    if (code == WEIR_OK) {
        code = resolve_and_reset(found, group, partition, whence, target, error);
        weir_topic_release(found);
    }
    weir_unlock(&balancer->admin);
    return code;
}

static void reprieve_group(void *group)
{
    ((struct weir_group *)group)->is_dying = false;
}

int weir_group_delete(struct weir_balancer *balancer, const char *group, struct weir_error *error)
{
    int code = weir_balancer_check(balancer, true, error);
    if (code < 0 || (code = weir_name_check(group, "group", error)) < 0) {
        return code;
    }
    weir_lock(&balancer->admin);
    struct weir_group *found = weir_group_named(balancer, group);
    code = found == NULL
               ? weir_fail(error, WEIR_E_NOT_FOUND, "%s has no group \"%s\"", balancer->path, group)
               : check_empty(balancer, found, error);
    if (code == WEIR_OK) {
        found->is_dying = true;
        code = weir_checkpoint_change(balancer, &balancer->offsets, reprieve_group, found, error);
    }
    if (code == WEIR_OK) {
        weir_group_unlist(balancer, found);
        weir_group_destroy(balancer, found, false);
        weir_groups_set_floors(balancer);
    }
    weir_unlock(&balancer->admin);
    return code;
}
