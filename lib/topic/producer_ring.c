#include "topic/producer_ring.h"

#include <inttypes.h>
#include <stdio.h>

#include "log/retire.h"
#include "log/spare.h"
#include "ring/directory.h"
#include "ring/roster.h"

struct weir_ring_name weir_producer_ring_name(uint64_t producer_id)
{
    struct weir_ring_name name;
    (void)snprintf(name.text, sizeof name.text, "%016" PRIx64 ".ring", producer_id);
    return name;
}

void weir_producer_ring_free(struct weir_producer_ring *producer_ring)
{
    weir_mapped_close(&producer_ring->file);
    weir_sys_free(producer_ring->ends);
    weir_sys_free(producer_ring);
}

void weir_producer_ring_enlist(struct weir_topic *topic, struct weir_producer_ring *producer_ring)
{
    weir_lock(&topic->drain_lock);
    struct weir_producer_ring **link = &topic->producer_rings;
    while (*link != NULL && (*link)->ring.identity.serial < producer_ring->ring.identity.serial) {
        link = &(*link)->next;
    }
    producer_ring->next = *link;
    *link = producer_ring;
    weir_unlock(&topic->drain_lock);
}

int weir_producer_ring_create(struct weir_topic *topic, uint32_t size,
                              struct weir_producer_ring **producer_ring, struct weir_error *error)
{
    weir_assert(weir_holds_rank(WEIR_RANK_ADMIN));
    struct weir_registry *registry = topic->registry;
    const struct weir_ring_identity identity = {
        .producer_id = weir_sys_random() | 1U,
        .topic_id = topic->quota.topic_files.topic_id,
        .serial = weir_ring_directory_take_serial(registry->rings)};
    const struct weir_ring_name name = weir_producer_ring_name(identity.producer_id);
    struct weir_producer_ring *made = weir_sys_allocate(sizeof *made);
    if (made == NULL) {
        return weir_fail_memory(error);
    }
    weir_ring_directory_revive(registry->rings);
    made->ends = weir_sys_allocate(topic->partitions * sizeof *made->ends);
    int result = made->ends == NULL ? -ENOMEM
                                    : weir_mapped_create(&made->file, &registry->storage->access,
                                                         registry->rings->fd, name.text, size);
    if (result < 0) {
        weir_producer_ring_free(made);
        return weir_fail_system(error, result, "cannot make the ring %s/%s", registry->rings->path,
                                name.text);
    }
    weir_ring_format(&made->ring, made->file.memory, size, &identity);
    const struct weir_roster_path entry = weir_roster_ring(identity.producer_id, identity.topic_id);
    result = weir_roster_add(registry->rings, entry);
    if (result < 0) {
        weir_producer_ring_free(made);
        (void)weir_file_remove(registry->rings->fd, name.text);
        return weir_fail_system(error, result, "cannot make %s/%s", registry->storage->path,
                                entry.text);
    }
    made->cost_model = weir_quota_cost_model(&topic->quota);
    weir_producer_ring_enlist(topic, made);
    *producer_ring = made;
    return WEIR_OK;
}

static void remove_files(const struct weir_registry *registry, uint64_t producer_id,
                         uint64_t topic_id)
{
    /* A ring that stays behind is found empty, or older than the checkpoint, by the next open. */
    if (weir_roster_remove(registry->rings, weir_roster_ring(producer_id, topic_id)) == 0) {
        (void)weir_file_remove(registry->rings->fd, weir_producer_ring_name(producer_id).text);
    }
}

void weir_producer_ring_destroy(struct weir_topic *topic, struct weir_producer_ring *producer_ring,
                                bool is_kept)
{
    weir_assert(weir_holds(&topic->drain_lock));
    struct weir_registry *registry = topic->registry;
    const int64_t size = producer_ring->file.size;
    struct weir_producer_ring **link = &topic->producer_rings;
    while (*link != producer_ring) {
        weir_assert(*link != NULL);
        link = &(*link)->next;
    }
    *link = producer_ring->next;
    /* If it was another ring that was lost, the next round of syncs says so again. */
    weir_background_error_set(registry->work, &topic->lost_ring, WEIR_OK, NULL);
    if (!is_kept) {
        remove_files(registry, producer_ring->ring.identity.producer_id,
                     producer_ring->ring.identity.topic_id);
    }
    weir_producer_ring_free(producer_ring);
    weir_budget_charge(registry->budget, &topic->quota, -size);
}

int weir_producer_ring_sync(const struct weir_registry *registry,
                            const struct weir_producer_ring *producer_ring)
{
    return weir_mapped_sync(registry->rings->fd,
                            weir_producer_ring_name(producer_ring->ring.identity.producer_id).text);
}

int weir_producer_rings_check_files(struct weir_topic *topic, struct weir_error *error)
{
    const struct weir_registry *registry = topic->registry;
    int code = WEIR_OK;
    weir_lock(&topic->drain_lock);
    for (const struct weir_producer_ring *producer_ring = topic->producer_rings;
         producer_ring != NULL && code == WEIR_OK; producer_ring = producer_ring->next) {
        const struct weir_ring_name name =
            weir_producer_ring_name(producer_ring->ring.identity.producer_id);
        struct stat status;
        if (weir_sys_stat(registry->rings->fd, name.text, &status) == -ENOENT) {
            code = weir_fail(error, WEIR_E_DAMAGED,
                             "the ring %s/%s was removed, so a kill would lose what waits in it; "
                             "open its producer of \"%s\" anew",
                             registry->rings->path, name.text, topic->name);
        }
    }
    weir_unlock(&topic->drain_lock);
    return code;
}

void weir_topic_empty(struct weir_topic *topic)
{
    weir_assert((atomic_load(&topic->blocked) & WEIR_BLOCKED_DELETED) != 0);
    weir_lock(&topic->drain_lock);
    weir_budget_remove(topic->registry->budget, &topic->quota);
    for (struct weir_producer_ring *producer_ring = topic->producer_rings, *next = NULL;
         producer_ring != NULL; producer_ring = next) {
        next = producer_ring->next;
        if (producer_ring->is_closed) {
            weir_producer_ring_destroy(topic, producer_ring, false);
        }
    }
    for (uint32_t partition = 0; partition < topic->partitions; partition++) {
        weir_log_unload(weir_topic_log(topic, partition));
    }
    weir_unlock(&topic->drain_lock);
    while (weir_spare_drop(&topic->quota.topic_files, false)) {
    }
    weir_topic_announce(topic);
}

void weir_producer_ring_close(struct weir_producer_ring *producer_ring)
{
    weir_assert(weir_holds_rank(WEIR_RANK_DRAIN));
    producer_ring->is_closed = true;
}
