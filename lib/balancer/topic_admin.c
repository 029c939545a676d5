/* The public calls on topics and their partitions. */
#include <inttypes.h>
#include <stdio.h>

#include "balancer/balancer.h"
#include "base/name.h"
#include "base/sized.h"
#include "group/group.h"
#include "log/read.h"
#include "log/segment.h"
#include "quota/room.h"
#include "store/checkpoint.h"
#include "store/footprint.h"
#include "store/recover.h"
#include "store/topic_directory.h"
#include "topic/placement.h"
#include "topic/tend.h"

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

/* Claims what the topic, which is NULL if it is new, will take beyond its messages. */
static int claim_room(struct weir_balancer *balancer, const char *name,
                      const struct weir_topic_options *options, struct weir_topic *topic,
                      struct weir_account *claim, struct weir_error *error)
{
    const uint32_t hosts = weir_bit_count(weir_placement_hosts(&balancer->registry));
    if (options->replicas > hosts &&
        (topic == NULL || options->replicas > atomic_load(&topic->replicas))) {
        return weir_fail(error, WEIR_E_LIMIT, "%u replicas need as many working brokers, not %u",
                         options->replicas, hosts);
    }
    weir_lock(&balancer->store.lock);
    const bool has_new_ids = topic == NULL || options->dedup_ids != topic->quota.options.dedup_ids;
    const uint64_t added =
        (topic != NULL ? 0 : weir_footprint_of_topic(&balancer->store, name, options->partitions)) +
        (has_new_ids ? weir_footprint_of_ids(&balancer->store, options) : 0);
    const uint64_t footprint = balancer->store.footprint_bytes + added;
    weir_unlock(&balancer->store.lock);
    const int code = weir_budget_check(&balancer->budget, options,
                                       topic == NULL ? NULL : &topic->quota, footprint, error);
    const uint64_t before = topic == NULL ? 0 : weir_quota_fixed(&topic->quota.options);
    const struct weir_shortage shortage = {.brokers = UINT32_MAX, .is_lossless = topic != NULL};
    return code < 0
               ? code
               : weir_room_begin(&balancer->budget, claim,
                                 added + weir_less(weir_quota_fixed(options), before), shortage,
                                 topic == NULL ? "another topic" : "more replicas or ids", error);
}

/* Under the catalog's lock. */
static void withdraw_topic(struct weir_balancer *balancer, struct weir_topic *topic)
{
    weir_topic_unlist(topic);
    weir_topic_shut(topic);
    (void)weir_groups_rebind(&balancer->coordinator, topic, true);
}

/* For one that is not listed. The newest tombstone stays, since a roll may be making a file still.
 */
static void tear_down_topic(struct weir_balancer *balancer, struct weir_topic *topic,
                            bool has_files)
{
    weir_topic_shut(topic);
    weir_topic_empty(topic);
    if (has_files) {
        weir_topic_directories_remove_deleted(&balancer->store, balancer->store.tombstones);
    }
    weir_account_clear(&topic->quota.topic_files.account);
    weir_work_announce_progress(&balancer->work);
    weir_topic_release(topic);
}

struct creation {
    struct weir_balancer *balancer;
    struct weir_topic *topic;
};

static void undo_creation(void *context)
{
    const struct creation *creation = context;
    withdraw_topic(creation->balancer, creation->topic);
}

static int record_topic(struct weir_balancer *balancer, struct weir_topic *topic,
                        struct weir_error *error)
{
    const struct weir_change change = {.undo = undo_creation,
                                       .context = &(struct creation){balancer, topic}};
    weir_lock(&balancer->store.lock);
    weir_topic_enlist(topic);
    const int code = weir_checkpoint_change(&balancer->store, &change, error);
    if (code == WEIR_OK && weir_groups_rebind(&balancer->coordinator, topic, false)) {
        /* Their cursors files have new names. After a failure, the checkpointer tries again. */
        (void)weir_checkpoint(&balancer->store, NULL);
    }
    weir_unlock(&balancer->store.lock);
    return code;
}

static int make_topic(struct weir_balancer *balancer, const char *name,
                      const struct weir_topic_options *options, struct weir_error *error)
{
    struct weir_topic *topic =
        weir_topic_make(&balancer->registry, name, weir_sys_random() | 1U, options);
    if (topic == NULL) {
        return weir_fail_memory(error);
    }
    int code = weir_placement_place(topic, error);
    if (code < 0 || (code = weir_recover_logs(&balancer->store, topic, NULL, error)) < 0 ||
        (code = record_topic(balancer, topic, error)) < 0) {
        tear_down_topic(balancer, topic, false);
    }
    return code;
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
    struct weir_account claim;
    int code = weir_topic_complete_options(options, error);
    if (code < 0 || (code = claim_room(balancer, name, options, NULL, &claim, error)) < 0) {
        return code;
    }
    code = make_topic(balancer, name, options, error);
    weir_room_end(&balancer->budget, &claim);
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

/* More copies count from the moment that they are known to fit, since the topic goes on growing. */
static int record_options(struct weir_balancer *balancer, struct weir_topic *topic,
                          const struct weir_topic_options *options, struct weir_error *error)
{
    struct weir_account *account = &topic->quota.topic_files.account;
    const uint64_t more_copies = weir_less(options->replicas, atomic_load(&topic->replicas));
    const struct weir_shortage shortage = {.brokers = UINT32_MAX, .is_lossless = true};
    int code =
        weir_room_claim(&balancer->budget, account, (struct weir_amounts){.copies = more_copies},
                        shortage, "more replicas", error);
    if (code < 0) {
        return code;
    }
    weir_lock(&balancer->store.lock);
    code = weir_checkpoint_change(&balancer->store,
                                  &(struct weir_change){.topic = topic, .options = options}, error);
    if (code == WEIR_OK) {
        weir_topic_apply(topic, options);
        weir_footprint_update(&balancer->store);
    } else {
        weir_account_add(account, (struct weir_amounts){.copies = 0 - more_copies});
    }
    weir_unlock(&balancer->store.lock);
    return code;
}

/* The memory for ids is had first, so that a change that is recorded cannot fail. */
static int apply_options(struct weir_balancer *balancer, struct weir_topic *topic,
                         const struct weir_topic_options *options, struct weir_error *error)
{
    struct weir_id_table *tables = NULL;
    if (options->dedup_ids != topic->quota.options.dedup_ids &&
        (tables = weir_topic_make_id_tables(topic, options->dedup_ids)) == NULL) {
        return weir_fail_memory(error);
    }
    const int code = record_options(balancer, topic, options, error);
    weir_topic_end_id_tables(topic, tables, code == WEIR_OK);
    return code;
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
    struct weir_account claim;
    int code = weir_topic_complete_options(options, error);
    if (code < 0 || (code = claim_room(balancer, topic->name, options, topic, &claim, error)) < 0) {
        return code;
    }
    code = apply_options(balancer, topic, options, error);
    weir_room_end(&balancer->budget, &claim);
    weir_credit_settle(&balancer->budget, &topic->quota, 0, 0);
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
    weir_lock(&balancer->store.lock);
    const int code = weir_checkpoint_delete_topic(&balancer->store, topic, error);
    if (code == WEIR_OK) {
        withdraw_topic(balancer, topic);
        weir_footprint_update(&balancer->store);
    }
    weir_unlock(&balancer->store.lock);
    if (code == WEIR_OK) {
        tear_down_topic(balancer, topic, true);
    }
    return code;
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

static int producer_status(struct weir_topic *topic)
{
    int code = weir_topic_status(topic, NULL);
    code = code < 0 ? code : weir_topic_check_online(topic, NULL);
    return code == WEIR_OK && atomic_load(&topic->quota.is_full) ? WEIR_E_FULL : code;
}

static void describe_topic(struct weir_topic *topic, struct weir_listing *listing)
{
    struct weir_topic_info info = {
        .accepted = weir_topic_count_accepted(topic),
        .refused_ring = atomic_load(&topic->refusals[WEIR_REFUSED_RING]),
        .refused_full = atomic_load(&topic->refusals[WEIR_REFUSED_FULL]),
        .refused_size = atomic_load(&topic->refusals[WEIR_REFUSED_SIZE]),
        .refused_fault = atomic_load(&topic->refusals[WEIR_REFUSED_FAULT]),
        .evicted = atomic_load(&topic->quota.evicted),
        .expired = atomic_load(&topic->quota.expired),
        .backlog = weir_topic_backlog(topic),
        .disk_bytes = weir_account_read(&topic->quota.topic_files.account).files,
        .partitions = topic->partitions,
        .replicas = atomic_load(&topic->replicas),
        .status = producer_status(topic),
        .rewritten_bytes = atomic_load(&topic->rewriter.jobs.written_bytes),
        .shed = atomic_load(&topic->rewriter.jobs.shed),
        .keys = atomic_load(&topic->rewriter.keys),
        .key_rounds = atomic_load(&topic->rewriter.key_rounds),
        .lookups = atomic_load(&topic->lookups.count),
        .duplicates = atomic_load(&topic->duplicates)};
    weir_name_copy(info.name, topic->name);
    for (uint32_t partition = 0; partition < topic->partitions; partition++) {
        const struct weir_log *log = weir_topic_log(topic, partition);
        info.messages += weir_log_messages(log);
        info.saved_bytes += atomic_load(&log->saved_bytes);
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
    weir_tend_set_watch(found, (struct weir_watch){on_cross, context, high, low});
    weir_topic_release(found);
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
