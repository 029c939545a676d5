#include "balancer/group.h"

#include <inttypes.h>
#include <stdio.h>

#include "balancer/member.h"
#include "base/hash.h"
#include "base/name.h"
#include "os/file.h"

struct cursors_name {
    char text[32];
};

static struct cursors_name name_cursors(const struct weir_subscription *subscription)
{
    struct cursors_name name;
    (void)snprintf(name.text, sizeof name.text, "%016" PRIx64 ".cursors", subscription->id);
    return name;
}

struct weir_group *weir_group_named(const struct weir_balancer *balancer, const char *name)
{
    struct weir_group *group = balancer->groups;
    while (group != NULL && strcmp(group->name, name) != 0) {
        group = group->next;
    }
    return group;
}

void weir_group_enlist(struct weir_balancer *balancer, struct weir_group *group)
{
    weir_lock(&balancer->lock);
    struct weir_group **link = &balancer->groups;
    while (*link != NULL && strcmp((*link)->name, group->name) < 0) {
        link = &(*link)->next;
    }
    group->next = *link;
    *link = group;
    weir_unlock(&balancer->lock);
}

void weir_group_unlist(struct weir_balancer *balancer, const struct weir_group *group)
{
    weir_lock(&balancer->lock);
    struct weir_group **link = &balancer->groups;
    while (*link != group) {
        link = &(*link)->next;
    }
    *link = group->next;
    weir_unlock(&balancer->lock);
}

int weir_group_obtain(struct weir_balancer *balancer, const char *name, struct weir_group **group,
                      struct weir_error *error)
{
    *group = name[0] == '\0' ? NULL : weir_group_named(balancer, name);
    if (*group != NULL) {
        return WEIR_OK;
    }
    uint32_t count = 0;
    for (const struct weir_group *other = balancer->groups; other != NULL; other = other->next) {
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
    weir_group_enlist(balancer, *group);
    return WEIR_OK;
}

static void close_cursors(struct weir_balancer *balancer, struct weir_subscription *subscription,
                          bool is_kept)
{
    weir_lock(&balancer->lock);
    struct weir_mapped file = subscription->file;
    subscription->file.memory = NULL;
    weir_unlock(&balancer->lock);
    if (file.memory == NULL) {
        return;
    }
    weir_mapped_close(&file);
    weir_budget_charge(&balancer->budget, NULL, -(int64_t)file.size);
    if (!is_kept) {
        (void)weir_file_remove(balancer->ring_directory, name_cursors(subscription).text);
    }
}

void weir_group_destroy(struct weir_balancer *balancer, struct weir_group *group, bool is_kept)
{
    while (group->subscriptions != NULL) {
        struct weir_subscription *subscription = group->subscriptions;
        group->subscriptions = subscription->next;
        close_cursors(balancer, subscription, is_kept);
        weir_sys_free(subscription->seats);
        weir_sys_free(subscription);
    }
    weir_sys_free(group);
}

struct weir_subscription *weir_group_subscribe(struct weir_balancer *balancer,
                                               struct weir_group *group, const char *topic_name)
{
    struct weir_subscription **link = &group->subscriptions;
    while (*link != NULL && strcmp((*link)->topic_name, topic_name) < 0) {
        link = &(*link)->next;
    }
    if (*link != NULL && strcmp((*link)->topic_name, topic_name) == 0) {
        return *link;
    }
    struct weir_subscription *subscription = weir_sys_allocate(sizeof *subscription);
    if (subscription != NULL) {
        subscription->group = group;
        weir_name_copy(subscription->topic_name, topic_name);
        weir_lock(&balancer->lock);
        subscription->next = *link;
        *link = subscription;
        weir_unlock(&balancer->lock);
    }
    return subscription;
}

bool weir_subscription_bind(struct weir_balancer *balancer, struct weir_subscription *subscription,
                            struct weir_topic *topic, uint32_t flags)
{
    struct weir_seat *seats = NULL;
    if (topic != NULL) {
        seats = weir_sys_allocate(topic->partitions * sizeof *seats);
        if (seats == NULL) {
            return false;
        }
        seats[0].commit.flags = flags;
    }
    close_cursors(balancer, subscription, false);
    weir_lock(&balancer->lock);
    struct weir_seat *old = subscription->seats;
    subscription->seats = seats;
    subscription->topic = topic;
    subscription->partitions = topic == NULL ? 0 : topic->partitions;
    subscription->id = weir_sys_random() | 1U;
    weir_group_reassign(balancer, subscription->group);
    weir_unlock(&balancer->lock);
    weir_sys_free(old);
    return true;
}

void weir_groups_rebind(struct weir_topic *topic, bool is_gone)
{
    struct weir_balancer *balancer = topic->balancer;
    for (struct weir_group *group = balancer->groups; group != NULL; group = group->next) {
        for (struct weir_subscription *one = group->subscriptions; one != NULL; one = one->next) {
            if (strcmp(one->topic_name, topic->name) == 0 &&
                weir_subscription_bind(balancer, one, is_gone ? NULL : topic,
                                       WEIR_COMMIT_REPLACED) &&
                group->members != NULL) {
                (void)weir_subscription_make_file(balancer, one, NULL);
            }
        }
    }
    weir_groups_set_floors(balancer);
}

static uint32_t hash_ring_path(const struct weir_balancer *balancer)
{
    return weir_hash_key(balancer->ring_path, strlen(balancer->ring_path));
}

static void keep_cursors(struct weir_balancer *balancer, struct weir_subscription *subscription,
                         struct weir_mapped file)
{
    weir_budget_charge(&balancer->budget, NULL, file.size);
    weir_lock(&balancer->lock);
    subscription->file = file;
    subscription->file_home = hash_ring_path(balancer);
    weir_unlock(&balancer->lock);
}

int weir_subscription_make_file(struct weir_balancer *balancer,
                                struct weir_subscription *subscription, struct weir_error *error)
{
    struct weir_mapped file = {0};
    const uint64_t size =
        weir_whole_blocks((uint64_t)subscription->partitions * 2 * WEIR_COMMIT_SLOT);
    if (subscription->file_home != hash_ring_path(balancer)) {
        /* The rings have moved since it was found, and the next open will look only there. */
        close_cursors(balancer, subscription, true);
    }
    if (subscription->file.memory != NULL || size == 0 || subscription->group->name[0] == '\0' ||
        balancer->ring_directory < 0) {
        return WEIR_OK;
    }
    const int result = weir_mapped_create(&file, &balancer->site.access, balancer->ring_directory,
                                          name_cursors(subscription).text, (uint32_t)size);
    if (result == 0) {
        keep_cursors(balancer, subscription, file);
    }
    return result == 0 || result == -ENOSPC || result == -EDQUOT
               ? WEIR_OK
               : weir_fail_system(error, result, "cannot make %s/%s", balancer->ring_path,
                                  name_cursors(subscription).text);
}

/* A reader writes nothing, and takes a copy. */
static int copy_cursors(const struct weir_balancer *balancer, const char *name,
                        struct weir_mapped *file)
{
    const int fd = weir_sys_open(balancer->ring_directory, name, O_RDONLY);
    if (fd < 0) {
        return fd == -EACCES ? -ENOENT : fd;
    }
    file->memory = weir_sys_allocate(file->size);
    const int result =
        file->memory == NULL ? -ENOMEM : weir_file_read(fd, file->memory, file->size, 0);
    weir_sys_close(fd);
    return result;
}

int weir_subscription_read_file(struct weir_balancer *balancer,
                                struct weir_subscription *subscription, struct weir_error *error)
{
    const struct cursors_name name = name_cursors(subscription);
    const bool is_read_only = balancer->site.is_read_only;
    const uint32_t size = subscription->partitions * 2 * WEIR_COMMIT_SLOT;
    struct weir_mapped file = {.size = size};
    if (balancer->ring_directory < 0 || size == 0) {
        return WEIR_OK;
    }
    const int result = is_read_only ? copy_cursors(balancer, name.text, &file)
                                    : weir_mapped_open(&file, balancer->ring_directory, name.text);
    for (uint32_t partition = 0; result == 0 && partition < subscription->partitions; partition++) {
        weir_commit_restore(&subscription->seats[partition].commit, &file, partition);
    }
    if (is_read_only) {
        weir_sys_free(file.memory);
    } else if (result == 0 && file.size >= size) {
        keep_cursors(balancer, subscription, file);
    } else {
        weir_mapped_close(&file);
    }
    return result == 0 || result == -ENOENT || result == -EINVAL || result == -EISDIR
               ? WEIR_OK
               : weir_fail_system(error, result, "cannot read %s/%s", balancer->ring_path,
                                  name.text);
}

bool weir_groups_is_stray(const struct weir_balancer *balancer, const char *name)
{
    uint64_t id = 0;
    if (!weir_name_number(&name, 16, 16, &id) || strcmp(name, ".cursors") != 0) {
        return false;
    }
    for (const struct weir_group *group = balancer->groups; group != NULL; group = group->next) {
        for (const struct weir_subscription *one = group->subscriptions; one != NULL;
             one = one->next) {
            if (one->id == id) {
                return false;
            }
        }
    }
    return true;
}

uint64_t weir_groups_set_floor(struct weir_topic *topic, uint32_t partition)
{
    uint64_t lowest = UINT64_MAX;
    uint64_t highest = 0;
    for (const struct weir_group *group = topic->balancer->groups; group != NULL;
         group = group->next) {
        for (const struct weir_subscription *one = group->subscriptions;
             one != NULL && group->name[0] != '\0'; one = one->next) {
            if (one->topic == topic) {
                lowest = weir_min(lowest, one->seats[partition].commit.offset);
                highest = weir_max(highest, one->seats[partition].commit.offset);
            }
        }
    }
    weir_topic_log(topic, partition)->floor = lowest == UINT64_MAX ? 0 : lowest;
    return highest;
}

void weir_groups_set_floors(struct weir_balancer *balancer)
{
    weir_lock(&balancer->lock);
    for (uint32_t index = 0; index < balancer->topic_count; index++) {
        struct weir_topic *topic = balancer->topics[index];
        for (uint32_t partition = 0; partition < topic->partitions; partition++) {
            (void)weir_groups_set_floor(topic, partition);
        }
        topic->share.is_starved = false;
    }
    weir_unlock(&balancer->lock);
    weir_bell_ring(&balancer->site.room, balancer->site.waiters);
    weir_site_wake(&balancer->site, WEIR_SLOT_TENDER);
}
