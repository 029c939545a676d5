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

struct weir_producer_ring *weir_producer_ring_allocate(void)
{
    struct weir_producer_ring *producer_ring = weir_sys_allocate(sizeof *producer_ring);
    if (producer_ring != NULL) {
        weir_mutex_init(&producer_ring->lock, WEIR_RANK_DRAIN);
    }
    return producer_ring;
}

void weir_producer_ring_free(struct weir_producer_ring *producer_ring)
{
    weir_mutex_destroy(&producer_ring->lock);
    weir_mapped_close(&producer_ring->file);
    weir_sys_free(producer_ring->trails);
    weir_sys_free(producer_ring->ends);
    weir_sys_free(producer_ring);
}

void weir_producer_ring_enlist(struct weir_topic *topic, struct weir_producer_ring *producer_ring)
{
    weir_lock(&topic->rings_lock);
    struct weir_producer_ring **link = &topic->producer_rings;
    while (*link != NULL && (*link)->ring.identity.serial < producer_ring->ring.identity.serial) {
        link = &(*link)->next;
    }
    producer_ring->next = *link;
    *link = producer_ring;
    weir_unlock(&topic->rings_lock);
}

int weir_producer_ring_create(struct weir_topic *topic, uint32_t size,
                              struct weir_producer_ring **producer_ring, struct weir_error *error)
{
    weir_assert(weir_holds_rank(WEIR_RANK_CATALOG));
    struct weir_registry *registry = topic->registry;
    const struct weir_ring_identity identity = {
        .producer_id = weir_sys_random() | 1U,
        .topic_id = topic->quota.topic_files.topic_id,
        .serial = weir_ring_directory_take_serial(registry->rings)};
    const struct weir_ring_name name = weir_producer_ring_name(identity.producer_id);
    struct weir_producer_ring *made = weir_producer_ring_allocate();
    if (made == NULL) {
        return weir_fail_memory(error);
    }
    made->trails = weir_sys_allocate(topic->partitions * sizeof *made->trails);
    int result = made->trails == NULL ? -ENOMEM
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
    made->surcharge = weir_quota_surcharge(&topic->quota);
    made->users = 1;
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

static uint64_t count_written(const struct weir_producer_ring *producer_ring)
{
    const uint64_t drained = weir_ring_drained(&producer_ring->ring);
    return producer_ring->is_recovered
               ? 0
               : drained + (weir_ring_written(&producer_ring->ring) - (uint32_t)drained);
}

static void unlist(struct weir_topic *topic, const struct weir_producer_ring *producer_ring)
{
    struct weir_producer_ring **link = &topic->producer_rings;
    while (*link != producer_ring) {
        link = &(*link)->next;
    }
    *link = producer_ring->next;
    atomic_fetch_add(&topic->accepted_before, count_written(producer_ring));
}

static void destroy(struct weir_topic *topic, struct weir_producer_ring *producer_ring,
                    bool is_kept)
{
    struct weir_registry *registry = topic->registry;
    const uint64_t size = producer_ring->file.size;
    /* If it was another ring that was lost, the next round of syncs says so again. */
    weir_background_error_set(registry->work, &topic->lost_ring, WEIR_OK, NULL);
    if (!is_kept) {
        remove_files(registry, producer_ring->ring.identity.producer_id,
                     producer_ring->ring.identity.topic_id);
    }
    weir_producer_ring_free(producer_ring);
    weir_budget_count_ring(registry->budget, &topic->quota, 0 - size);
}

/* Until a checkpoint, only the ring would tell the next open that a copy lacks its messages. */
static bool is_witness(const struct weir_topic *topic, const struct weir_ring *ring)
{
    const uint32_t missed = weir_ring_missed(ring);
    for (uint32_t partition = 0; missed != 0 && partition < topic->partitions; partition++) {
        if ((atomic_load(&weir_topic_log(topic, partition)->missing) & missed) != 0) {
            return true;
        }
    }
    return false;
}

static bool is_finished(const struct weir_topic *topic,
                        const struct weir_producer_ring *producer_ring)
{
    const struct weir_ring *ring = &producer_ring->ring;
    return producer_ring->is_closed && ((weir_ring_used(ring) == 0 && !is_witness(topic, ring)) ||
                                        weir_topic_is_deleted(topic));
}

static void let_go_and_unlock(struct weir_topic *topic, struct weir_producer_ring *producer_ring)
{
    const bool goes =
        producer_ring != NULL && --producer_ring->users == 0 && is_finished(topic, producer_ring);
    if (goes) {
        unlist(topic, producer_ring);
    }
    weir_unlock(&topic->rings_lock);
    if (goes) {
        destroy(topic, producer_ring, false);
    }
}

void weir_producer_ring_close(struct weir_topic *topic, struct weir_producer_ring *producer_ring)
{
    weir_lock(&topic->rings_lock);
    producer_ring->is_closed = true;
    /* No walk takes it any more, and those that have it are about to go on. */
    while (producer_ring->users > 1 && is_finished(topic, producer_ring)) {
        weir_unlock(&topic->rings_lock);
        weir_lock(&producer_ring->lock);
        weir_producer_ring_unlock(topic, producer_ring);
        weir_sys_yield();
        weir_lock(&topic->rings_lock);
    }
    let_go_and_unlock(topic, producer_ring);
}

static bool is_passed_over(const struct weir_topic *topic,
                           const struct weir_producer_ring *producer_ring, bool skips_idle)
{
    if (producer_ring->is_closed) {
        return producer_ring->users > 0 && is_finished(topic, producer_ring);
    }
    return skips_idle && weir_ring_seen_used(&producer_ring->ring) == 0 &&
           weir_ring_used(&producer_ring->ring) == 0;
}

struct weir_producer_ring *weir_producer_ring_next(struct weir_topic *topic,
                                                   struct weir_producer_ring *producer_ring,
                                                   bool skips_idle)
{
    weir_lock(&topic->rings_lock);
    struct weir_producer_ring *next =
        producer_ring == NULL ? topic->producer_rings : producer_ring->next;
    while (next != NULL && is_passed_over(topic, next, skips_idle)) {
        next = next->next;
    }
    if (next != NULL) {
        next->users++;
    }
    let_go_and_unlock(topic, producer_ring);
    return next;
}

int weir_producer_ring_sync(const struct weir_registry *registry,
                            const struct weir_producer_ring *producer_ring)
{
    return weir_mapped_sync(registry->rings->fd,
                            weir_producer_ring_name(producer_ring->ring.identity.producer_id).text);
}

void weir_producer_rings_check_files(struct weir_topic *topic)
{
    const struct weir_registry *registry = topic->registry;
    struct weir_error cause;
    int code = WEIR_OK;
    for (struct weir_producer_ring *ring = NULL;
         (ring = weir_producer_ring_next(topic, ring, false)) != NULL;) {
        const struct weir_ring_name name = weir_producer_ring_name(ring->ring.identity.producer_id);
        struct stat status;
        if (weir_sys_stat(registry->rings->fd, name.text, &status) == -ENOENT) {
            code = weir_fail(&cause, WEIR_E_DAMAGED,
                             "the ring %s/%s was removed, so a kill would lose what waits in it; "
                             "open its producer of \"%s\" anew",
                             registry->rings->path, name.text, topic->name);
            /* While it is still listed, so that its going clears this. */
            weir_background_error_set(registry->work, &topic->lost_ring, code, &cause);
        }
    }
    if (code == WEIR_OK) {
        weir_background_error_set(registry->work, &topic->lost_ring, WEIR_OK, NULL);
    }
}

bool weir_producer_rings_have_flowed(struct weir_topic *topic)
{
    bool have = false;
    weir_lock(&topic->rings_lock);
    for (struct weir_producer_ring *ring = topic->producer_rings; ring != NULL; ring = ring->next) {
        const uint32_t written = weir_ring_written(&ring->ring);
        have = have || written != ring->seen_written;
        ring->seen_written = written;
    }
    weir_unlock(&topic->rings_lock);
    return have;
}

uint64_t weir_topic_count_accepted(struct weir_topic *topic)
{
    weir_lock(&topic->rings_lock);
    uint64_t accepted = atomic_load(&topic->accepted_before);
    for (const struct weir_producer_ring *ring = topic->producer_rings; ring != NULL;
         ring = ring->next) {
        accepted += count_written(ring);
    }
    weir_unlock(&topic->rings_lock);
    for (uint32_t partition = 0; partition < topic->partitions; partition++) {
        const struct weir_log *log = weir_topic_log(topic, partition);
        accepted +=
            atomic_load(topic->registry->storage->is_read_only ? &log->end : &log->inherited);
    }
    return accepted;
}

static void drop_rings(struct weir_topic *topic)
{
    if (weir_topic_is_deleted(topic)) {
        /* Each closed one goes as the walk passes it, and the others go with their producers. */
        for (struct weir_producer_ring *ring = NULL;
             (ring = weir_producer_ring_next(topic, ring, false)) != NULL;) {
        }
        return;
    }
    /* The bus is closing, so no other thread is left. */
    for (struct weir_producer_ring *ring = NULL; (ring = topic->producer_rings) != NULL;) {
        unlist(topic, ring);
        destroy(topic, ring, true);
    }
}

void weir_topic_empty(struct weir_topic *topic)
{
    struct weir_topic_files *topic_files = &topic->quota.topic_files;
    weir_budget_remove(topic->registry->budget, &topic->quota);
    drop_rings(topic);
    for (uint32_t partition = 0; partition < topic->partitions; partition++) {
        weir_log_close(weir_topic_log(topic, partition));
    }
    for (uint32_t broker = 0; broker < WEIR_MAX_BROKERS; broker++) {
        weir_sync_queue_forget(&topic->registry->queues[broker], topic_files);
    }
    while (weir_spare_drop(topic_files, false)) {
    }
}

void weir_producer_ring_watch(struct weir_producer_ring *producer_ring, uint32_t slot)
{
    atomic_store(&producer_ring->watcher, slot + 1);
}

void weir_producer_ring_unlock(struct weir_topic *topic, struct weir_producer_ring *producer_ring)
{
    weir_unlock(&producer_ring->lock);
    /* An exchange, for its fence: the other thread either gets the lock, or is seen here. */
    if (atomic_exchange(&producer_ring->is_contended, false)) {
        weir_work_announce_room(topic->registry->work);
        weir_wait_set_wake(&topic->accepted, topic->registry->work->waiters);
    }
}

bool weir_producer_ring_lock(struct weir_producer_ring *producer_ring, bool waits)
{
    if (waits) {
        weir_lock(&producer_ring->lock);
        return true;
    }
    if (weir_try_lock(&producer_ring->lock)) {
        return true;
    }
    atomic_store(&producer_ring->is_contended, true);
    return weir_try_lock(&producer_ring->lock);
}
