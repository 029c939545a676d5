#include "group/cursors.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/name.h"
#include "ring/directory.h"
#include "ring/roster.h"

struct cursors_name {
    char text[32];
};

static struct cursors_name name_cursors(const struct weir_subscription *subscription)
{
    struct cursors_name name;
    (void)snprintf(name.text, sizeof name.text, "%016" PRIx64 ".cursors", subscription->id);
    return name;
}

static uint32_t slot_bytes(const struct weir_subscription *subscription)
{
    return subscription->partitions * 2 * WEIR_COMMIT_SLOT;
}

/* With room for the copy in the roster. */
static uint64_t budget_bytes(const struct weir_coordinator *coordinator, uint64_t file_bytes)
{
    return file_bytes * (coordinator->rings->is_outside ? 2 : 1);
}

uint64_t weir_cursors_bytes(const struct weir_coordinator *coordinator, uint32_t partitions)
{
    return budget_bytes(coordinator,
                        weir_whole_blocks((uint64_t)partitions * 2 * WEIR_COMMIT_SLOT)) +
           2 * WEIR_FILE_OVERHEAD;
}

static void keep_cursors(struct weir_coordinator *coordinator,
                         struct weir_subscription *subscription, struct weir_mapped file)
{
    weir_account_add(&coordinator->budget->store,
                     (struct weir_amounts){.other_files = budget_bytes(coordinator, file.size)});
    weir_lock(&subscription->cursors_lock);
    subscription->file = file;
    weir_unlock(&subscription->cursors_lock);
}

void weir_cursors_close(struct weir_coordinator *coordinator,
                        struct weir_subscription *subscription, bool is_kept)
{
    weir_assert(weir_holds_rank(WEIR_RANK_CATALOG));
    weir_lock(&subscription->cursors_lock);
    struct weir_mapped file = subscription->file;
    subscription->file.memory = NULL;
    weir_unlock(&subscription->cursors_lock);
    if (file.memory == NULL) {
        return;
    }
    weir_mapped_close(&file);
    if (!is_kept &&
        weir_roster_remove(coordinator->rings, weir_roster_cursors(subscription->id)) == 0) {
        (void)weir_file_remove(coordinator->rings->fd, name_cursors(subscription).text);
    }
    weir_account_add(
        &coordinator->budget->store,
        (struct weir_amounts){.other_files = 0 - budget_bytes(coordinator, file.size)});
}

int weir_cursors_make(struct weir_coordinator *coordinator, struct weir_subscription *subscription,
                      struct weir_error *error)
{
    weir_assert(weir_holds_rank(WEIR_RANK_CATALOG));
    const struct cursors_name name = name_cursors(subscription);
    const uint32_t size = (uint32_t)weir_whole_blocks(slot_bytes(subscription));
    struct weir_mapped file = {0};
    if (subscription->file.memory != NULL || size == 0 || subscription->group->name[0] == '\0' ||
        coordinator->rings->fd < 0) {
        return WEIR_OK;
    }
    weir_ring_directory_revive(coordinator->rings);
    int result = weir_mapped_create(&file, &coordinator->storage->access, coordinator->rings->fd,
                                    name.text, size);
    if (result == 0 &&
        (result = weir_roster_add(coordinator->rings, weir_roster_cursors(subscription->id))) < 0) {
        weir_mapped_close(&file);
        (void)weir_file_remove(coordinator->rings->fd, name.text);
    }
    if (result == 0) {
        keep_cursors(coordinator, subscription, file);
    }
    if (result < 0 && result != -ENOSPC && result != -EDQUOT) {
        return weir_fail_system(error, result, "cannot make %s/%s", coordinator->rings->path,
                                name.text);
    }
    return WEIR_OK;
}

static void restore_commits(struct weir_subscription *subscription, const struct weir_mapped *file)
{
    for (uint32_t partition = 0; partition < subscription->partitions; partition++) {
        weir_commit_restore(&subscription->assignments[partition].commit, file, partition);
    }
}

static int read_commits(struct weir_subscription *subscription, int directory, const char *path)
{
    const int fd = weir_sys_open(directory, path, O_RDONLY);
    if (fd < 0) {
        return fd == -EACCES ? -ENOENT : fd;
    }
    struct weir_mapped file = {weir_sys_allocate(slot_bytes(subscription)),
                               slot_bytes(subscription)};
    const int result =
        file.memory == NULL ? -ENOMEM : weir_file_read(fd, file.memory, file.size, 0);
    if (result == 0) {
        restore_commits(subscription, &file);
    }
    weir_sys_free(file.memory);
    weir_sys_close(fd);
    return result;
}

/* A read-only bus writes nothing, and a full disk may leave no room to unshare the file. */
static int take_over_file(struct weir_coordinator *coordinator,
                          struct weir_subscription *subscription)
{
    const struct cursors_name name = name_cursors(subscription);
    struct weir_mapped file = {0};
    if (coordinator->rings->fd < 0) {
        return -ENOENT;
    }
    const int result = coordinator->storage->is_read_only
                           ? -EROFS
                           : weir_mapped_open(&file, coordinator->rings->fd, name.text);
    if (result == -EROFS || result == -ENOSPC || result == -EDQUOT) {
        return read_commits(subscription, coordinator->rings->fd, name.text);
    }
    if (result == 0) {
        restore_commits(subscription, &file);
    }
    if (result == 0 && file.size >= slot_bytes(subscription)) {
        (void)weir_roster_add(coordinator->rings, weir_roster_cursors(subscription->id));
        keep_cursors(coordinator, subscription, file);
    } else {
        weir_mapped_close(&file);
    }
    return result;
}

static bool is_gone(int result)
{
    return result == -ENOENT || result == -EINVAL || result == -EISDIR;
}

static int recover_cursors(struct weir_coordinator *coordinator,
                           struct weir_subscription *subscription, struct weir_reporter *reporter,
                           struct weir_error *error)
{
    const struct weir_roster_path entry = weir_roster_cursors(subscription->id);
    int result = take_over_file(coordinator, subscription);
    if (result == 0) {
        return WEIR_OK;
    }
    if (!is_gone(result)) {
        return weir_fail_system(error, result, "cannot read %s/%s", coordinator->rings->path,
                                name_cursors(subscription).text);
    }
    result = read_commits(subscription, coordinator->storage->directory, entry.text);
    if (result == 0) {
        weir_report(
            reporter,
            (struct weir_finding){.kind = WEIR_FOUND_METADATA, .topic = subscription->topic_name},
            "%s/%s is damaged or missing, so the group \"%s\" may get messages of \"%s\" again",
            coordinator->rings->path, name_cursors(subscription).text, subscription->group->name,
            subscription->topic_name);
    }
    return result == 0 || is_gone(result)
               ? WEIR_OK
               : weir_fail_system(error, result, "cannot read %s/%s", coordinator->storage->path,
                                  entry.text);
}

int weir_cursors_recover(struct weir_coordinator *coordinator, struct weir_reporter *reporter,
                         struct weir_error *error)
{
    weir_assert(weir_holds_rank(WEIR_RANK_CATALOG));
    int code = WEIR_OK;
    for (const struct weir_group *group = coordinator->groups; group != NULL; group = group->next) {
        for (struct weir_subscription *subscription = group->subscriptions;
             subscription != NULL && code == WEIR_OK; subscription = subscription->next) {
            if (subscription->partitions > 0) {
                code = recover_cursors(coordinator, subscription, reporter, error);
            }
        }
    }
    return code;
}

static bool is_open(const struct weir_coordinator *coordinator, uint64_t id)
{
    for (const struct weir_group *group = coordinator->groups; group != NULL; group = group->next) {
        for (const struct weir_subscription *subscription = group->subscriptions;
             subscription != NULL; subscription = subscription->next) {
            if (subscription->id == id) {
                return subscription->file.memory != NULL;
            }
        }
    }
    return false;
}

static int sweep_cursors(void *coordinator, int directory, const char *name)
{
    const char *rest = name;
    uint64_t id = 0;
    if (weir_name_number(&rest, 16, 16, &id) && strcmp(rest, ".cursors") == 0 &&
        !is_open(coordinator, id)) {
        (void)weir_file_remove(directory, name);
    }
    return 0;
}

void weir_cursors_sweep(struct weir_coordinator *coordinator)
{
    weir_assert(weir_holds_rank(WEIR_RANK_CATALOG));
    (void)weir_directory_list(coordinator->storage->directory, WEIR_ROSTER, sweep_cursors,
                              coordinator);
    if (coordinator->rings->fd >= 0) {
        (void)weir_directory_list(coordinator->rings->fd, ".", sweep_cursors, coordinator);
    }
}

void weir_cursors_remove_all(struct weir_coordinator *coordinator)
{
    weir_assert(weir_holds_rank(WEIR_RANK_CATALOG));
    for (const struct weir_group *group = coordinator->groups; group != NULL; group = group->next) {
        for (struct weir_subscription *subscription = group->subscriptions; subscription != NULL;
             subscription = subscription->next) {
            weir_cursors_close(coordinator, subscription, false);
        }
    }
}

bool weir_cursors_copy_write(struct weir_cursors_copy *copy,
                             const struct weir_coordinator *coordinator, uint64_t subscription_id,
                             uint32_t partition, const struct weir_commit *commit)
{
    weir_assert(!weir_holds(&coordinator->registry->lock));
    uint8_t slot[WEIR_COMMIT_SLOT] = {0};
    if (copy->subscription_id != subscription_id) {
        weir_cursors_copy_close(copy);
        /* It is never made here: the subscription may have been given another id meanwhile. */
        const int fd = weir_sys_open(coordinator->storage->directory,
                                     weir_roster_cursors(subscription_id).text, O_WRONLY);
        if (fd < 0) {
            return false;
        }
        *copy = (struct weir_cursors_copy){subscription_id, fd};
    }
    weir_commit_fill_slot(commit, slot, partition);
    return weir_file_write(copy->fd, slot, sizeof slot,
                           weir_commit_slot_at(partition, commit->version)) == 0;
}

void weir_cursors_copy_close(struct weir_cursors_copy *copy)
{
    if (copy->subscription_id != 0) {
        weir_sys_close(copy->fd);
        *copy = (struct weir_cursors_copy){0};
    }
}
