#include "topic/topic.h"

#include <inttypes.h>

#include "base/name.h"
#include "log/follow.h"
#include "log/ids.h"
#include "log/rescue.h"
#include "log/sync.h"
#include "log/visit.h"

#define DEFAULT_SEGMENT_BYTES (8 * WEIR_MIB)
#define LEAST_KEY_TABLE_BYTES (256 * WEIR_KIB)

void weir_registry_init(struct weir_registry *registry, struct weir_budget *budget,
                        struct weir_ring_directory *rings)
{
    registry->work = budget->storage->work;
    registry->storage = budget->storage;
    registry->budget = budget;
    registry->rings = rings;
    registry->drainer_count = 1;
    weir_mutex_init(&registry->lock, WEIR_RANK_REGISTRY);
    weir_mutex_init(&registry->watch_lock, WEIR_RANK_WATCH);
    for (uint32_t broker = 0; broker < WEIR_MAX_BROKERS; broker++) {
        weir_sync_queue_init(&registry->queues[broker], broker);
    }
}

void weir_registry_destroy(struct weir_registry *registry)
{
    weir_assert(registry->topic_count == 0);
    for (uint32_t broker = 0; broker < WEIR_MAX_BROKERS; broker++) {
        weir_sync_queue_destroy(&registry->queues[broker]);
    }
    weir_mutex_destroy(&registry->watch_lock);
    weir_mutex_destroy(&registry->lock);
}

void weir_topic_snapshot_take(struct weir_topic_snapshot *snapshot, struct weir_registry *registry)
{
    weir_lock(&registry->lock);
    snapshot->count = registry->topic_count;
    for (uint32_t index = 0; index < snapshot->count; index++) {
        snapshot->topics[index] = registry->topics[index];
        weir_topic_retain(snapshot->topics[index]);
    }
    weir_unlock(&registry->lock);
}

void weir_topic_snapshot_release(const struct weir_topic_snapshot *snapshot)
{
    for (uint32_t index = 0; index < snapshot->count; index++) {
        weir_topic_release(snapshot->topics[index]);
    }
}

static void free_topic(struct weir_topic *topic)
{
    weir_sys_free(topic->placements);
    weir_sys_free(topic->pending_checkpoints);
    for (uint32_t at = 0; at < WEIR_IDLE_DRAINS; at++) {
        weir_sys_free(atomic_load(&topic->idle_drains[at]));
    }
    weir_sys_free(topic);
}

static struct weir_topic *allocate_topic(uint32_t partitions)
{
    struct weir_topic *topic = weir_sys_allocate(sizeof *topic);
    if (topic == NULL) {
        return NULL;
    }
    topic->placements = weir_sys_allocate(partitions * sizeof *topic->placements);
    topic->pending_checkpoints = weir_sys_allocate(partitions * sizeof *topic->pending_checkpoints);
    if (topic->placements == NULL || topic->pending_checkpoints == NULL) {
        free_topic(topic);
        return NULL;
    }
    return topic;
}

static bool is_listed_before(const struct weir_topic *left, const struct weir_topic *right)
{
    const int32_t left_priority = atomic_load(&left->priority);
    const int32_t right_priority = atomic_load(&right->priority);
    if (left_priority != right_priority) {
        return left_priority > right_priority;
    }
    return strcmp(left->name, right->name) < 0;
}

static void insert_topic(struct weir_registry *registry, struct weir_topic *topic)
{
    weir_assert(registry->topic_count < WEIR_MAX_TOPICS);
    uint32_t at = registry->topic_count++;
    for (; at > 0 && is_listed_before(topic, registry->topics[at - 1]); at--) {
        registry->topics[at] = registry->topics[at - 1];
    }
    registry->topics[at] = topic;
}

struct weir_id_table *weir_topic_make_id_tables(const struct weir_topic *topic, uint64_t dedup_ids)
{
    struct weir_id_table *tables = weir_sys_allocate(topic->partitions * sizeof *tables);
    for (uint32_t made = 0; tables != NULL && made < topic->partitions; made++) {
        if (!weir_id_table_init(&tables[made], (uint32_t)dedup_ids)) {
            while (made > 0) {
                weir_id_table_destroy(&tables[--made]);
            }
            weir_sys_free(tables);
            return NULL;
        }
    }
    return tables;
}

void weir_topic_end_id_tables(struct weir_topic *topic, struct weir_id_table *tables, bool applies)
{
    for (uint32_t partition = 0; tables != NULL && partition < topic->partitions; partition++) {
        if (applies) {
            weir_ids_exchange(weir_topic_log(topic, partition), &tables[partition]);
        }
        weir_id_table_destroy(&tables[partition]);
    }
    weir_sys_free(tables);
}

static bool give_ids(struct weir_topic *topic, uint64_t dedup_ids)
{
    bool has_memory = true;
    for (uint32_t partition = 0; partition < topic->partitions && has_memory; partition++) {
        has_memory = weir_ids_init(weir_topic_log(topic, partition), (uint32_t)dedup_ids);
    }
    return has_memory;
}

struct weir_topic *weir_topic_make(struct weir_registry *registry, const char *name, uint64_t id,
                                   const struct weir_topic_options *options)
{
    weir_assert(weir_holds_rank(WEIR_RANK_ADMIN));
    struct weir_topic *topic = allocate_topic(options->partitions);
    if (topic == NULL) {
        return NULL;
    }
    weir_topic_files_init(&topic->quota.topic_files, registry->storage, registry->queues);
    weir_topic_files_name(&topic->quota.topic_files, name, id, options->partitions);
    if (!weir_quota_init(&topic->quota)) {
        free_topic(topic);
        return NULL;
    }
    topic->registry = registry;
    topic->partitions = options->partitions;
    if (!registry->storage->is_read_only && !give_ids(topic, options->dedup_ids)) {
        weir_quota_destroy(&topic->quota);
        free_topic(topic);
        return NULL;
    }
    topic->references = 1;
    atomic_store(&topic->priority, options->priority);
    atomic_store(&topic->replicas, options->replicas);
    atomic_store(&topic->blocked, WEIR_BLOCKED_OFFLINE);
    weir_name_copy(topic->name, name);
    weir_mutex_init(&topic->rings_lock, WEIR_RANK_RINGS);
    weir_rewriter_init(&topic->rewriter, registry->budget, &topic->quota);
    weir_lookups_init(&topic->lookups);
    topic->epoch = atomic_load(&registry->storage->epoch);
    weir_budget_set(registry->budget, &topic->quota, options);
    return topic;
}

void weir_topic_enlist(struct weir_topic *topic)
{
    weir_assert(weir_holds_rank(WEIR_RANK_ADMIN) && weir_holds_rank(WEIR_RANK_CATALOG));
    weir_lock(&topic->registry->lock);
    insert_topic(topic->registry, topic);
    weir_unlock(&topic->registry->lock);
    weir_topic_files_wake(&topic->quota.topic_files);
}

static void remove_topic(struct weir_registry *registry, const struct weir_topic *topic)
{
    uint32_t kept = 0;
    for (uint32_t at = 0; at < registry->topic_count; at++) {
        if (registry->topics[at] != topic) {
            registry->topics[kept++] = registry->topics[at];
        }
    }
    weir_assert(kept + 1 == registry->topic_count);
    registry->topic_count = kept;
}

void weir_topic_unlist(struct weir_topic *topic)
{
    weir_assert(weir_holds_rank(WEIR_RANK_ADMIN) && weir_holds_rank(WEIR_RANK_CATALOG));
    weir_lock(&topic->registry->lock);
    remove_topic(topic->registry, topic);
    weir_unlock(&topic->registry->lock);
}

void weir_topic_apply(struct weir_topic *topic, const struct weir_topic_options *options)
{
    weir_assert(weir_holds_rank(WEIR_RANK_ADMIN) && weir_holds_rank(WEIR_RANK_CATALOG));
    struct weir_registry *registry = topic->registry;
    weir_budget_set(registry->budget, &topic->quota, options);
    weir_lock(&registry->lock);
    remove_topic(registry, topic);
    atomic_store(&topic->priority, options->priority);
    atomic_store(&topic->replicas, options->replicas);
    insert_topic(registry, topic);
    weir_unlock(&registry->lock);
    weir_topic_files_ask(&topic->quota.topic_files, WEIR_CHORE_PLAN | WEIR_CHORE_EXPIRE |
                                                        WEIR_CHORE_TIDY | WEIR_CHORE_REWRITE);
}

struct weir_topic *weir_topic_named(const struct weir_registry *registry, const char *name)
{
    weir_assert(weir_holds_rank(WEIR_RANK_ADMIN) || weir_holds_rank(WEIR_RANK_CATALOG) ||
                weir_holds(&registry->lock) || registry->storage->is_read_only);
    for (uint32_t index = 0; index < registry->topic_count; index++) {
        if (strcmp(registry->topics[index]->name, name) == 0) {
            return registry->topics[index];
        }
    }
    return NULL;
}

struct weir_topic *weir_topic_with_id(const struct weir_registry *registry, uint64_t id)
{
    weir_assert(weir_holds_rank(WEIR_RANK_ADMIN) || weir_holds_rank(WEIR_RANK_CATALOG) ||
                weir_holds(&registry->lock) || registry->storage->is_read_only);
    for (uint32_t index = 0; index < registry->topic_count; index++) {
        if (registry->topics[index]->quota.topic_files.topic_id == id) {
            return registry->topics[index];
        }
    }
    return NULL;
}

struct weir_topic *weir_topic_acquire(struct weir_registry *registry, const char *name)
{
    weir_lock(&registry->lock);
    struct weir_topic *topic = weir_topic_named(registry, name);
    if (topic != NULL) {
        weir_topic_retain(topic);
    }
    weir_unlock(&registry->lock);
    return topic;
}

void weir_topic_retain(struct weir_topic *topic)
{
    weir_assert(weir_holds(&topic->registry->lock) && topic->references > 0);
    topic->references++;
}

void weir_topic_set_recorded_ids(struct weir_topic *topic, uint32_t recorded_ids)
{
    weir_assert(weir_holds_rank(WEIR_RANK_CATALOG));
    topic->recorded_ids = recorded_ids;
}

void weir_topic_set_live(struct weir_topic *topic, bool is_live)
{
    weir_assert(weir_holds_rank(WEIR_RANK_CATALOG));
    topic->is_live = is_live;
}

void weir_topic_release(struct weir_topic *topic)
{
    weir_lock(&topic->registry->lock);
    weir_assert(topic->references > 0);
    const bool is_last = --topic->references == 0;
    weir_unlock(&topic->registry->lock);
    if (!is_last) {
        return;
    }
    weir_assert(topic->producer_rings == NULL);
    weir_rewriter_destroy(&topic->rewriter);
    weir_lookups_destroy(&topic->lookups);
    weir_quota_destroy(&topic->quota);
    weir_mutex_destroy(&topic->rings_lock);
    free_topic(topic);
}

int weir_topic_check_partition(const struct weir_topic *topic, uint32_t partition,
                               struct weir_error *error)
{
    if (partition >= topic->partitions) {
        return weir_fail(error, WEIR_E_INVALID, "\"%s\" has the partitions 0 to %u, and no %u",
                         topic->name, topic->partitions - 1, partition);
    }
    return WEIR_OK;
}

int weir_topic_fail_deleted(const struct weir_topic *topic, struct weir_error *error)
{
    return weir_fail(error, WEIR_E_NOT_FOUND, "the topic \"%s\" has been deleted", topic->name);
}

static int check_rewriting(const struct weir_topic_options *options, struct weir_error *error)
{
    if (options->when_full > WEIR_FULL_FAIR) {
        return weir_fail(error, WEIR_E_INVALID, "when_full is %u, which is no WEIR_FULL_ value",
                         options->when_full);
    }
    if (options->compression > WEIR_COMPRESSION_DEFLATE) {
        return weir_fail(error, WEIR_E_INVALID,
                         "compression is %u, which is no WEIR_COMPRESSION_ value",
                         options->compression);
    }
    if ((options->key_table_bytes != 0 && options->key_table_bytes < LEAST_KEY_TABLE_BYTES) ||
        options->key_table_bytes > 64 * WEIR_GIB) {
        return weir_fail(error, WEIR_E_LIMIT,
                         "key_table_bytes is %" PRIu64 ", not 256 KiB to 64 GiB",
                         options->key_table_bytes);
    }
    return WEIR_OK;
}

int weir_topic_complete_options(struct weir_topic_options *options, struct weir_error *error)
{
    options->size = sizeof *options;
    options->flags = 0;
    options->partitions = options->partitions == 0 ? 1 : options->partitions;
    options->replicas = options->replicas == 0 ? 1 : options->replicas;
    options->when_full = options->when_full == 0 ? WEIR_FULL_REJECT : options->when_full;
    if (options->segment_bytes == 0) {
        options->segment_bytes = DEFAULT_SEGMENT_BYTES;
    }
    if (options->partitions > WEIR_MAX_PARTITIONS || options->replicas > WEIR_MAX_REPLICAS) {
        return weir_fail(
            error, WEIR_E_LIMIT, "a topic has at most %d partitions and %d replicas, not %u and %u",
            WEIR_MAX_PARTITIONS, WEIR_MAX_REPLICAS, options->partitions, options->replicas);
    }
    if (options->segment_bytes < WEIR_BLOCK || options->segment_bytes > WEIR_GIB) {
        return weir_fail(error, WEIR_E_LIMIT, "segment_bytes is %" PRIu64 ", not 4 KiB to 1 GiB",
                         options->segment_bytes);
    }
    if (options->max_bytes > UINT64_MAX / 2048 || options->reserve_bytes > UINT64_MAX / 2048) {
        return weir_fail(error, WEIR_E_LIMIT, "max_bytes and reserve_bytes are under 8 PiB");
    }
    if (options->dedup_ids > WEIR_MAX_DEDUP_IDS / options->partitions) {
        return weir_fail(error, WEIR_E_LIMIT,
                         "dedup_ids is %" PRIu64 ", but %u partitions remember at most %u each",
                         options->dedup_ids, options->partitions,
                         WEIR_MAX_DEDUP_IDS / options->partitions);
    }
    options->max_age_ns = options->max_age_ns < 0 ? 0 : options->max_age_ns;
    return check_rewriting(options, error);
}

void weir_topic_note_commit(struct weir_topic *topic)
{
    weir_quota_note_commit(&topic->quota);
    weir_work_announce_room(topic->registry->work);
    if (atomic_load(&topic->is_high)) {
        weir_topic_files_wake(&topic->quota.topic_files);
    }
}

void weir_topic_update_blocked(struct weir_topic *topic)
{
    bool is_whole = true;
    for (uint32_t partition = 0; partition < topic->partitions && is_whole; partition++) {
        is_whole = weir_log_serving(weir_topic_log(topic, partition)) != 0;
    }
    if (is_whole) {
        atomic_fetch_and(&topic->blocked, ~WEIR_BLOCKED_OFFLINE);
    } else {
        atomic_fetch_or(&topic->blocked, WEIR_BLOCKED_OFFLINE);
    }
}

uint64_t weir_topic_backlog(const struct weir_topic *topic)
{
    uint64_t backlog = 0;
    for (uint32_t partition = 0; partition < topic->partitions; partition++) {
        const struct weir_log *log = weir_topic_log(topic, partition);
        backlog += weir_min(weir_less(atomic_load(&log->end), atomic_load(&log->lowest_commit)),
                            weir_log_messages(log));
    }
    return backlog;
}

int weir_topic_resolve(struct weir_topic *topic, uint32_t partition, uint32_t whence,
                       int64_t target, uint64_t *offset, struct weir_error *error)
{
    struct weir_log *log = weir_topic_log(topic, partition);
    const int code = topic->registry->storage->is_read_only ? weir_log_follow(log, error) : WEIR_OK;
    if (code < 0) {
        return code;
    }
    switch (whence) {
    case WEIR_SEEK_START:
        *offset = atomic_load(&log->start);
        return WEIR_OK;
    case WEIR_SEEK_END:
        *offset = atomic_load(&log->end);
        return WEIR_OK;
    case WEIR_SEEK_TIME:
        return weir_log_serving(log) == 0 ? weir_log_fail_offline(log, error)
                                          : weir_log_seek_time(log, target, offset, error);
    case WEIR_SEEK_OFFSET:
        *offset = (uint64_t)target;
        if (*offset > atomic_load(&log->end)) {
            return weir_fail(error, WEIR_E_INVALID,
                             "offset %" PRId64 " is outside %s/%u, which ends at %" PRIu64, target,
                             topic->name, partition, (uint64_t)atomic_load(&log->end));
        }
        return WEIR_OK;
    default:
        return weir_fail(error, WEIR_E_INVALID, "whence is %u, which is no WEIR_SEEK_ value",
                         whence);
    }
}

static int log_status(const struct weir_log *log, struct weir_error *error)
{
    const int code = weir_log_check_syncs(log, error);
    return code < 0 ? code : weir_log_check_files(log, error);
}

int weir_topic_status(struct weir_topic *topic, struct weir_error *error)
{
    struct weir_registry *registry = topic->registry;
    int code = weir_background_error_get(registry->work, &topic->fault, error);
    for (uint32_t partition = 0; partition < topic->partitions && code == WEIR_OK; partition++) {
        code = log_status(weir_topic_log(topic, partition), error);
    }
    code = code < 0 ? code : weir_background_error_get(registry->work, &topic->no_room, error);
    code = code < 0 ? code : weir_background_error_get(registry->work, &topic->lost_ring, error);
    code = code < 0 ? code
                    : weir_background_error_get(registry->work, &topic->rewriter.failure, error);
    return code < 0 ? code : weir_background_error_get(registry->work, &topic->failed_chore, error);
}

int weir_topic_check_online(const struct weir_topic *topic, struct weir_error *error)
{
    for (uint32_t partition = 0; partition < topic->partitions; partition++) {
        const struct weir_log *log = weir_topic_log(topic, partition);
        /* A topic that is being made has no copy yet. */
        const uint32_t current = atomic_load(&log->current);
        if (current != 0 && (current & atomic_load(&topic->registry->storage->online)) == 0) {
            return weir_log_fail_offline(log, error);
        }
    }
    return WEIR_OK;
}

void weir_topic_shut(struct weir_topic *topic)
{
    weir_assert(weir_holds_rank(WEIR_RANK_ADMIN));
    atomic_fetch_or(&topic->blocked, WEIR_BLOCKED_DELETED);
    weir_topic_files_announce(&topic->quota.topic_files);
    weir_work_announce_progress(topic->registry->work);
}

void weir_topic_set_pending(struct weir_topic *topic, uint32_t partition, uint32_t pending)
{
    weir_assert(weir_holds_rank(WEIR_RANK_ADMIN));
    atomic_store(&topic->placements[partition].pending, pending);
}

void weir_topic_set_recorded_end(struct weir_topic *topic, uint32_t partition, uint64_t end)
{
    topic->placements[partition].recorded_end = end;
}

void weir_topic_restore_duplicates(struct weir_topic *topic, uint64_t duplicates)
{
    atomic_store(&topic->duplicates, duplicates);
    atomic_fetch_add(&topic->accepted_before, duplicates);
}

void weir_topic_count_refusal(struct weir_topic *topic, enum weir_refusal refusal)
{
    atomic_fetch_add(&topic->refusals[refusal], 1);
    weir_work_edited(topic->registry->work);
}

void weir_topic_restore_refusals(struct weir_topic *topic,
                                 const uint64_t refusals[WEIR_REFUSAL_KINDS])
{
    for (uint32_t refusal = 0; refusal < WEIR_REFUSAL_KINDS; refusal++) {
        atomic_store(&topic->refusals[refusal], refusals[refusal]);
    }
}

void weir_topic_count_unfenced(struct weir_topic *topic, bool is_unfenced)
{
    atomic_fetch_add(&topic->unfenced, is_unfenced ? 1 : UINT32_MAX);
}
