#include "group/group.h"

#include "base/name.h"
#include "group/cursors.h"
#include "group/rebalance.h"

void weir_coordinator_init(struct weir_coordinator *coordinator, struct weir_registry *registry)
{
    coordinator->registry = registry;
    coordinator->work = registry->work;
    coordinator->storage = registry->storage;
    coordinator->budget = registry->budget;
    coordinator->rings = registry->rings;
}

struct weir_group *weir_group_named(const struct weir_coordinator *coordinator, const char *name)
{
    weir_assert(weir_holds_rank(WEIR_RANK_CATALOG));
    struct weir_group *group = coordinator->groups;
    while (group != NULL && strcmp(group->name, name) != 0) {
        group = group->next;
    }
    return group;
}

static void enlist_group(struct weir_coordinator *coordinator, struct weir_group *group)
{
    weir_lock(&coordinator->registry->lock);
    struct weir_group **link = &coordinator->groups;
    while (*link != NULL && strcmp((*link)->name, group->name) < 0) {
        link = &(*link)->next;
    }
    group->next = *link;
    *link = group;
    weir_unlock(&coordinator->registry->lock);
}

void weir_group_unlist(struct weir_coordinator *coordinator, const struct weir_group *group)
{
    weir_assert(weir_holds_rank(WEIR_RANK_CATALOG));
    weir_lock(&coordinator->registry->lock);
    struct weir_group **link = &coordinator->groups;
    while (*link != group) {
        weir_assert(*link != NULL);
        link = &(*link)->next;
    }
    *link = group->next;
    weir_unlock(&coordinator->registry->lock);
}

int weir_group_obtain(struct weir_coordinator *coordinator, const char *name,
                      struct weir_group **group, struct weir_error *error)
{
    weir_assert(weir_holds_rank(WEIR_RANK_CATALOG));
    *group = name[0] == '\0' ? NULL : weir_group_named(coordinator, name);
    if (*group != NULL) {
        return WEIR_OK;
    }
    uint32_t count = 0;
    for (const struct weir_group *other = coordinator->groups; other != NULL; other = other->next) {
        count += other->name[0] != '\0';
    }
    if (name[0] != '\0' && count >= WEIR_MAX_GROUPS) {
        return weir_fail(error, WEIR_E_LIMIT, "a store has at most %d groups", WEIR_MAX_GROUPS);
    }
    *group = weir_sys_allocate(sizeof **group);
    if (*group == NULL) {
        return weir_fail_memory(error);
    }
    weir_name_copy((*group)->name, name);
    enlist_group(coordinator, *group);
    return WEIR_OK;
}

static void free_subscription(struct weir_coordinator *coordinator,
                              struct weir_subscription *subscription, bool is_kept)
{
    weir_cursors_close(coordinator, subscription, is_kept);
    weir_mutex_destroy(&subscription->cursors_lock);
    weir_sys_free(subscription->assignments);
    weir_sys_free(subscription);
}

void weir_group_destroy(struct weir_coordinator *coordinator, struct weir_group *group,
                        bool is_kept)
{
    weir_assert(weir_holds_rank(WEIR_RANK_CATALOG));
    weir_assert(group->members == NULL);
    while (group->subscriptions != NULL) {
        struct weir_subscription *subscription = group->subscriptions;
        group->subscriptions = subscription->next;
        free_subscription(coordinator, subscription, is_kept);
    }
    weir_sys_free(group);
}

void weir_group_withdraw(struct weir_coordinator *coordinator, struct weir_group *group)
{
    weir_assert(weir_holds_rank(WEIR_RANK_CATALOG));
    for (struct weir_subscription **link = &group->subscriptions; *link != NULL;) {
        struct weir_subscription *subscription = *link;
        if (!subscription->is_tentative) {
            link = &subscription->next;
            continue;
        }
        weir_lock(&coordinator->registry->lock);
        *link = subscription->next;
        weir_unlock(&coordinator->registry->lock);
        free_subscription(coordinator, subscription, false);
    }
    if (group->subscriptions == NULL) {
        weir_group_unlist(coordinator, group);
        weir_sys_free(group);
    }
    weir_groups_update_lowest_commits(coordinator);
}

void weir_group_confirm(struct weir_group *group)
{
    weir_assert(weir_holds_rank(WEIR_RANK_CATALOG));
    for (struct weir_subscription *subscription = group->subscriptions; subscription != NULL;
         subscription = subscription->next) {
        subscription->is_tentative = false;
    }
}

struct weir_subscription *weir_group_subscribe(struct weir_coordinator *coordinator,
                                               struct weir_group *group, const char *topic_name)
{
    weir_assert(weir_holds_rank(WEIR_RANK_CATALOG));
    struct weir_subscription **link = &group->subscriptions;
    while (*link != NULL && strcmp((*link)->topic_name, topic_name) < 0) {
        link = &(*link)->next;
    }
    if (*link != NULL && strcmp((*link)->topic_name, topic_name) == 0) {
        return *link;
    }
    struct weir_subscription *subscription = weir_sys_allocate(sizeof *subscription);
    if (subscription != NULL) {
        weir_mutex_init(&subscription->cursors_lock, WEIR_RANK_CURSORS);
        subscription->group = group;
        subscription->is_tentative = true;
        weir_name_copy(subscription->topic_name, topic_name);
        weir_lock(&coordinator->registry->lock);
        subscription->next = *link;
        *link = subscription;
        weir_unlock(&coordinator->registry->lock);
    }
    return subscription;
}

bool weir_subscription_bind(struct weir_coordinator *coordinator,
                            struct weir_subscription *subscription, struct weir_topic *topic,
                            uint32_t flags)
{
    weir_assert(weir_holds_rank(WEIR_RANK_CATALOG));
    struct weir_assignment *assignments = NULL;
    if (topic != NULL) {
        assignments = weir_sys_allocate(topic->partitions * sizeof *assignments);
        if (assignments == NULL) {
            return false;
        }
        assignments[0].commit.flags = flags;
    }
    weir_cursors_close(coordinator, subscription, false);
    weir_lock(&subscription->cursors_lock);
    weir_lock(&coordinator->registry->lock);
    struct weir_assignment *old = subscription->assignments;
    subscription->assignments = assignments;
    subscription->topic = topic;
    subscription->partitions = topic == NULL ? 0 : topic->partitions;
    subscription->id = weir_sys_random() | 1U;
    weir_group_reassign(coordinator, subscription->group);
    weir_subscription_notify(subscription);
    weir_unlock(&coordinator->registry->lock);
    weir_unlock(&subscription->cursors_lock);
    weir_sys_free(old);
    return true;
}

bool weir_groups_rebind(struct weir_coordinator *coordinator, struct weir_topic *topic,
                        bool is_gone)
{
    weir_assert(weir_holds_rank(WEIR_RANK_CATALOG));
    bool has_any = false;
    for (struct weir_group *group = coordinator->groups; group != NULL; group = group->next) {
        for (struct weir_subscription *subscription = group->subscriptions; subscription != NULL;
             subscription = subscription->next) {
            const bool is_concerned = is_gone ? subscription->topic == topic
                                              : strcmp(subscription->topic_name, topic->name) == 0;
            if (!is_concerned) {
                continue;
            }
            has_any = true;
            if (weir_subscription_bind(coordinator, subscription, is_gone ? NULL : topic,
                                       WEIR_COMMIT_REPLACED) &&
                group->members != NULL) {
                (void)weir_cursors_make(coordinator, subscription, NULL);
            }
        }
    }
    weir_groups_update_lowest_commits(coordinator);
    return has_any;
}

/* Messages are kept for a commit that is still on its way to the file, since a kill undoes it. */
static uint64_t offset_after_kill(const struct weir_subscription *subscription, uint32_t partition)
{
    const struct weir_assignment *assignment = &subscription->assignments[partition];
    return assignment == subscription->saving
               ? weir_min(assignment->commit.offset, subscription->saved_offset)
               : assignment->commit.offset;
}

uint64_t weir_groups_update_lowest_commit(const struct weir_coordinator *coordinator,
                                          struct weir_topic *topic, uint32_t partition)
{
    weir_assert(weir_holds(&coordinator->registry->lock));
    uint64_t lowest = UINT64_MAX;
    uint64_t highest = 0;
    for (const struct weir_group *group = coordinator->groups; group != NULL; group = group->next) {
        for (const struct weir_subscription *subscription = group->subscriptions;
             subscription != NULL && group->name[0] != '\0'; subscription = subscription->next) {
            if (subscription->topic == topic) {
                const struct weir_commit *commit = &subscription->assignments[partition].commit;
                lowest = weir_min(lowest, offset_after_kill(subscription, partition));
                highest = weir_max(highest, weir_commit_reach(commit));
            }
        }
    }
    weir_log_set_lowest_commit(weir_topic_log(topic, partition), lowest);
    return highest;
}

void weir_groups_update_lowest_commits(struct weir_coordinator *coordinator)
{
    weir_assert(weir_holds_rank(WEIR_RANK_CATALOG));
    weir_lock(&coordinator->registry->lock);
    for (uint32_t index = 0; index < coordinator->registry->topic_count; index++) {
        struct weir_topic *topic = coordinator->registry->topics[index];
        for (uint32_t partition = 0; partition < topic->partitions; partition++) {
            (void)weir_groups_update_lowest_commit(coordinator, topic, partition);
        }
        weir_topic_note_commit(topic);
    }
    weir_unlock(&coordinator->registry->lock);
    weir_work_wake_drainers(coordinator->work);
}

void weir_subscription_begin_reset(struct weir_coordinator *coordinator,
                                   struct weir_subscription *subscription, uint32_t partition,
                                   struct weir_commit *commits)
{
    weir_assert(weir_holds_rank(WEIR_RANK_CATALOG));
    /* So that no commit is on its way to the file. */
    weir_lock(&subscription->cursors_lock);
    weir_lock(&coordinator->registry->lock);
    for (uint32_t at = 0; at < subscription->partitions; at++) {
        if (weir_partition_is_meant(partition, at)) {
            weir_assignment_fence(subscription, at);
            commits[at].version = subscription->assignments[at].commit.version + 1;
        }
    }
    weir_unlock(&coordinator->registry->lock);
    weir_unlock(&subscription->cursors_lock);
}

void weir_subscription_end_reset(struct weir_coordinator *coordinator,
                                 struct weir_subscription *subscription,
                                 const struct weir_commit *commits)
{
    weir_assert(weir_holds_rank(WEIR_RANK_CATALOG));
    weir_lock(&subscription->cursors_lock);
    for (uint32_t at = 0; at < subscription->partitions && commits != NULL; at++) {
        if (subscription->assignments[at].is_fenced) {
            weir_commit_save(&commits[at], &subscription->file, at);
        }
    }
    weir_unlock(&subscription->cursors_lock);
    weir_lock(&coordinator->registry->lock);
    for (uint32_t at = 0; at < subscription->partitions; at++) {
        struct weir_assignment *assignment = &subscription->assignments[at];
        if (assignment->is_fenced && commits != NULL) {
            assignment->commit = commits[at];
        }
        assignment->is_fenced = false;
    }
    weir_group_reassign(coordinator, subscription->group);
    weir_unlock(&coordinator->registry->lock);
    weir_groups_update_lowest_commits(coordinator);
}

void weir_subscription_restore(struct weir_subscription *subscription, uint64_t id)
{
    weir_assert(weir_holds_rank(WEIR_RANK_CATALOG));
    subscription->is_tentative = false;
    subscription->id = id;
}

void weir_subscription_restore_commit(struct weir_subscription *subscription, uint32_t partition,
                                      const struct weir_commit *commit)
{
    weir_assert(weir_holds_rank(WEIR_RANK_CATALOG));
    subscription->assignments[partition].commit = *commit;
}
