/* The public calls on topics and their partitions. */
#include <inttypes.h>
#include <stdio.h>

#include "balancer/balancer.h"
#include "base/name.h"
#include "base/sized.h"
#include "group/group.h"
#include "log/read.h"
#include "log/segment.h"
#include "store/checkpoint.h"
#include "store/recover.h"
#include "store/topic_directory.h"
#include "topic/placement.h"

static int read_options(const struct weir_balancer *balancer, const char *name,
                        const struct weir_topic_options *given, struct weir_topic_options *options,
                        struct weir_error *error)
{
    int code = weir_balancer_check(balancer, true, error);
    if (code < 0 || (code = weir_name_check(name, "topic", error)) < 0) {
        return code;
    }
    code = weir_sized_read(options, sizeof *options, given, "weir_topic_options", error);
    if (code < 0) {
        return code;
    }
    if ((options->flags & ~WEIR_TOPIC_IF_MISSING) != 0) {
        return weir_fail(error, WEIR_E_INVALID, "the topic's flags hold an unknown one");
    }
    return WEIR_OK;
}

static int check_fit(struct weir_balancer *balancer, const struct weir_topic_options *options,
                     struct weir_topic *topic, struct weir_error *error)
{
    const uint32_t hosts = weir_bit_count(weir_placement_hosts(&balancer->registry));
    if (options->replicas > hosts &&
        (topic == NULL || options->replicas > atomic_load(&topic->replicas))) {
        return weir_fail(error, WEIR_E_LIMIT, "%u replicas need as many working brokers, not %u",
                         options->replicas, hosts);
    }
    const int code =
        weir_budget_check(&balancer->budget, options, topic == NULL ? NULL : &topic->quota, error);
    const uint64_t before = topic == NULL ? 0 : weir_budget_fixed(&topic->quota.options);
    const uint64_t more = weir_less(weir_budget_fixed(options), before);
    if (code < 0 || more == 0) {
        return code;
    }
    return weir_checkpoint_claim(&balancer->store, NULL, more, false, error);
}

static void tear_down_topic(struct weir_balancer *balancer, struct weir_topic *topic)
{
    weir_assert(weir_holds(&balancer->admin));
    weir_topic_unlist(topic);
    weir_topic_shut(topic);
    (void)weir_groups_rebind(&balancer->coordinator, topic, true);
    weir_topic_empty(topic);
    weir_topic_release(topic);
}

struct creation {
    struct weir_balancer *balancer;
    struct weir_topic *topic;
};

static void undo_creation(void *context)
{
    const struct creation *creation = context;
    tear_down_topic(creation->balancer, creation->topic);
}

static int create_topic(struct weir_balancer *balancer, const char *name,
                        struct weir_topic_options *options, struct weir_error *error)
{
    weir_assert(weir_holds(&balancer->admin));
    const bool may_exist = (options->flags & WEIR_TOPIC_IF_MISSING) != 0;
    if (weir_topic_named(&balancer->registry, name) != NULL) {
        return may_exist ? WEIR_OK
                         : weir_fail(error, WEIR_E_EXISTS, "the topic \"%s\" exists already", name);
    }
    if (balancer->registry.topic_count == WEIR_MAX_TOPICS) {
        return weir_fail(error, WEIR_E_LIMIT, "a store has at most %d topics", WEIR_MAX_TOPICS);
    }
    int code = weir_topic_complete_options(options, error);
    if (code < 0 || (code = check_fit(balancer, options, NULL, error)) < 0) {
        return code;
    }
    struct weir_topic *topic =
        weir_topic_add(&balancer->registry, name, weir_sys_random() | 1U, options);
    if (topic == NULL) {
        return weir_fail_memory(error);
    }
    weir_placement_place(topic);
    code = weir_recover_logs(&balancer->store, topic, NULL, error);
    if (code < 0) {
        tear_down_topic(balancer, topic);
        return code;
    }
    code = weir_checkpoint_change(
        &balancer->store,
        &(struct weir_change){.undo = undo_creation,
                              .context = &(struct creation){balancer, topic}},
        error);
    if (code == WEIR_OK && weir_groups_rebind(&balancer->coordinator, topic, false)) {
        /* Their cursors files have new names. After a failure, the checkpointer tries again. */
        (void)weir_checkpoint(&balancer->store, NULL);
    }
    return code;
}

int weir_topic_create(struct weir_balancer *balancer, const char *topic,
                      const struct weir_topic_options *options, struct weir_error *error)
{
    struct weir_topic_options ours;
    int code = read_options(balancer, topic, options, &ours, error);
    if (code == WEIR_OK) {
        weir_lock(&balancer->admin);
        code = create_topic(balancer, topic, &ours, error);
        weir_unlock(&balancer->admin);
    }
    return code;
}

int weir_topic_get(struct weir_balancer *balancer, const char *topic,
                   struct weir_topic_options *options, struct weir_error *error)
{
    struct weir_topic *found = NULL;
    const int code = weir_balancer_find_topic(balancer, topic, &found, error);
    if (code < 0) {
        return code;
    }
    const struct weir_topic_options ours = weir_budget_options(&balancer->budget, &found->quota);
    weir_topic_release(found);
    return weir_sized_write(options, &ours, sizeof ours, "weir_topic_options", error);
}

/* A caller that does not know of an option leaves it as it is. */
static void keep_unknown_options(struct weir_topic *topic, struct weir_topic_options *options)
{
    const struct weir_topic_options before =
        weir_budget_options(topic->registry->budget, &topic->quota);
    if (options->size != 0 && options->size < sizeof before) {
        memcpy((char *)options + options->size, (const char *)&before + options->size,
               sizeof before - options->size);
    }
}

static int set_options(struct weir_balancer *balancer, struct weir_topic *topic,
                       struct weir_topic_options *options, struct weir_error *error)
{
    weir_assert(weir_holds(&balancer->admin));
    keep_unknown_options(topic, options);
    if (options->partitions != 0 && options->partitions != topic->partitions) {
        return weir_fail(error, WEIR_E_INVALID,
                         "\"%s\" has %u partitions for good, so that keys keep theirs", topic->name,
                         topic->partitions);
    }
    options->partitions = topic->partitions;
    int code = weir_topic_complete_options(options, error);
    if (code < 0 || (code = check_fit(balancer, options, topic, error)) < 0) {
        return code;
    }
    code = weir_checkpoint_change(&balancer->store,
                                  &(struct weir_change){.topic = topic, .options = options}, error);
    if (code < 0) {
        return code;
    }
    weir_topic_apply(topic, options);
    (void)weir_budget_refill(&balancer->budget, &topic->quota, 0);
    weir_work_ask_expiry(&balancer->work);
    return code;
}

int weir_topic_set(struct weir_balancer *balancer, const char *topic,
                   const struct weir_topic_options *options, struct weir_error *error)
{
    struct weir_topic_options ours;
    struct weir_topic *found = NULL;
    int code = read_options(balancer, topic, options, &ours, error);
    if (code < 0) {
        return code;
    }
    weir_lock(&balancer->admin);
    code = weir_balancer_find_topic(balancer, topic, &found, error);
    if (code == WEIR_OK) {
        code = set_options(balancer, found, &ours, error);
        weir_topic_release(found);
    }
    weir_unlock(&balancer->admin);
    return code;
}

static int delete_topic(struct weir_balancer *balancer, struct weir_topic *topic,
                        struct weir_error *error)
{
    const int code = weir_checkpoint_delete_topic(&balancer->store, topic, error);
    if (code < 0) {
        return code;
    }
    tear_down_topic(balancer, topic);
    /*
     * A broker worker may be making a file there still, so the newest tombstone stays for a later
     * sweep.
     */
    weir_topic_directories_remove_deleted(&balancer->store, balancer->store.tombstones);
    return WEIR_OK;
}

int weir_topic_delete(struct weir_balancer *balancer, const char *topic, struct weir_error *error)
{
    struct weir_topic *found = NULL;
    int code = weir_balancer_check(balancer, true, error);
    if (code < 0) {
        return code;
    }
    weir_lock(&balancer->admin);
    code = weir_balancer_find_topic(balancer, topic, &found, error);
    if (code == WEIR_OK) {
        code = delete_topic(balancer, found, error);
        weir_topic_release(found);
    }
    weir_unlock(&balancer->admin);
    return code;
}

static uint64_t count_accepted(struct weir_topic *topic)
{
    uint64_t accepted = 0;
    weir_lock(&topic->drain_lock);
    for (const struct weir_producer_ring *producer_ring = topic->producer_rings;
         producer_ring != NULL; producer_ring = producer_ring->next) {
        const struct weir_progress *progress = &producer_ring->ring.progress;
        accepted +=
            weir_ring_written(&producer_ring->ring) - (uint32_t)progress->sequence - progress->done;
    }
    for (uint32_t partition = 0; partition < topic->partitions; partition++) {
        accepted += atomic_load(&weir_topic_log(topic, partition)->end);
    }
    weir_unlock(&topic->drain_lock);
    return accepted;
}

static int producer_status(struct weir_topic *topic)
{
    int code = weir_topic_status(topic, NULL);
    code = code < 0 ? code : weir_topic_check_online(topic, NULL);
    return code == WEIR_OK && atomic_load(&topic->quota.is_starved) ? WEIR_E_FULL : code;
}

static void describe_topic(struct weir_topic *topic, struct weir_listing *listing)
{
    struct weir_topic_info info = {
        .accepted = count_accepted(topic),
        .refused_ring = atomic_load(&topic->refusals[WEIR_REFUSED_RING]),
        .refused_full = atomic_load(&topic->refusals[WEIR_REFUSED_FULL]),
        .refused_size = atomic_load(&topic->refusals[WEIR_REFUSED_SIZE]),
        .refused_fault = atomic_load(&topic->refusals[WEIR_REFUSED_FAULT]),
        .evicted = atomic_load(&topic->quota.evicted),
        .expired = atomic_load(&topic->quota.expired),
        .backlog = weir_topic_backlog(topic),
        .disk_bytes = weir_account_disk(&topic->quota.topic_files.account),
        .partitions = topic->partitions,
        .replicas = atomic_load(&topic->replicas),
        .status = producer_status(topic)};
    weir_name_copy(info.name, topic->name);
    for (uint32_t partition = 0; partition < topic->partitions; partition++) {
        const struct weir_log *log = weir_topic_log(topic, partition);
        info.messages += weir_less(atomic_load(&log->end), atomic_load(&log->start));
    }
    weir_listing_add(listing, &info, sizeof info);
}

int weir_topic_list(struct weir_balancer *balancer, struct weir_topic_info *topics, size_t capacity,
                    size_t stride, struct weir_error *error)
{
    struct weir_listing listing;
    struct weir_topic_snapshot snapshot;
    int code = weir_balancer_check(balancer, false, error);
    if (code < 0 || (code = weir_listing_start(&listing, topics, capacity, stride, error)) < 0) {
        return code;
    }
    weir_topic_snapshot_take(&snapshot, &balancer->registry);
    for (uint32_t index = 0; index < snapshot.count; index++) {
        describe_topic(snapshot.topics[index], &listing);
    }
    weir_topic_snapshot_release(&snapshot);
    return (int)listing.count;
}

int weir_topic_watch(struct weir_balancer *balancer, const char *topic, uint64_t high, uint64_t low,
                     weir_backlog_fn *on_cross, void *context, struct weir_error *error)
{
    struct weir_topic *found = NULL;
    if (on_cross != NULL && low >= high) {
        return weir_fail(error, WEIR_E_INVALID, "the low mark must lie below the high one");
    }
    int code = weir_balancer_check(balancer, true, error);
    if (code < 0 || (code = weir_balancer_find_topic(balancer, topic, &found, error)) < 0) {
        return code;
    }
    weir_topic_set_watch(found, (struct weir_watch){on_cross, context, high, low});
    weir_topic_release(found);
    weir_work_wake(&balancer->work, WEIR_SLOT_DRAINER);
    return WEIR_OK;
}

int weir_partition_list(struct weir_balancer *balancer, const char *topic,
                        struct weir_partition_info *partitions, size_t capacity, size_t stride,
                        struct weir_error *error)
{
    struct weir_listing listing;
    struct weir_topic *found = NULL;
    int code = weir_listing_start(&listing, partitions, capacity, stride, error);
    if (code < 0 || (code = weir_balancer_find_topic(balancer, topic, &found, error)) < 0) {
        return code;
    }
    weir_lock(&balancer->registry.lock);
    for (uint32_t partition = 0; partition < found->partitions; partition++) {
        const struct weir_log *log = weir_topic_log(found, partition);
        struct weir_partition_info info = {.partition = partition,
                                           .start_offset = atomic_load(&log->start)};
        info.durable_offset = atomic_load(&log->durable);
        info.end_offset = atomic_load(&log->end);
        info.bytes = atomic_load(&log->bytes);
        info.segments = atomic_load(&log->count);
        info.current_mask = weir_log_serving(log);
        info.behind_mask = found->placements[partition].placed & ~info.current_mask;
        weir_listing_add(&listing, &info, sizeof info);
    }
    weir_unlock(&balancer->registry.lock);
    weir_topic_release(found);
    return (int)listing.count;
}

static int locate(struct weir_log *log, uint64_t offset, struct weir_place *place,
                  struct weir_error *error)
{
    weir_assert(weir_holds(&log->lock));
    const uint32_t index = weir_log_find(log, offset);
    const struct weir_segment *segment =
        index < atomic_load(&log->count) ? weir_log_segment(log, index) : NULL;
    if (weir_log_serving(log) == 0) {
        return weir_log_fail_offline(log, error);
    }
    if (segment == NULL || offset < segment->base ||
        (segment->present & weir_log_serving(log)) == 0) {
        return weir_fail(error, WEIR_E_NOT_FOUND, "%s does not hold the offset %" PRIu64,
                         weir_log_path(log).text, offset);
    }
    place->broker = weir_storage_idlest_broker(log->topic_files->storage,
                                               segment->present & weir_log_serving(log));
    place->segment_offset = segment->base;
    place->segment_messages = segment->end - segment->base;
    (void)snprintf(place->path, sizeof place->path, "%s", weir_segment_path(log, segment).text);
    return WEIR_OK;
}

int weir_partition_locate(struct weir_balancer *balancer, const char *topic, uint32_t partition,
                          uint64_t offset, struct weir_place *place, struct weir_error *error)
{
    struct weir_place ours = {0};
    struct weir_topic *found = NULL;
    int code = weir_balancer_find_topic(balancer, topic, &found, error);
    if (code < 0) {
        return code;
    }
    code = weir_topic_check_partition(found, partition, error);
    if (code == WEIR_OK) {
        struct weir_log *log = weir_topic_log(found, partition);
        weir_lock(&log->lock);
        code = locate(log, offset, &ours, error);
        weir_unlock(&log->lock);
    }
    weir_topic_release(found);
    return code < 0 ? code : weir_sized_write(place, &ours, sizeof ours, "weir_place", error);
}
