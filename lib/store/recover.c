#include "store/recover.h"

#include <inttypes.h>

#include "group/cursors.h"
#include "log/copy.h"
#include "log/load.h"
#include "log/marks.h"
#include "log/replicas.h"
#include "log/retire.h"
#include "ring/directory.h"
#include "ring/roster.h"
#include "store/checkpoint.h"
#include "store/footprint.h"
#include "store/id_file.h"
#include "store/offsets.h"
#include "store/ring_recovery.h"
#include "store/topic_directory.h"
#include "topic/durable_offsets.h"
#include "topic/placement.h"
#include "topic/replay.h"

struct tail_reader {
    struct weir_topic *topic;
    const struct weir_recovered_state *recovered_state;
};

static void read_tail_record(void *context, uint32_t partition, const struct weir_origin *origin,
                             bool is_first_copy)
{
    const struct tail_reader *reader = context;
    weir_replay_note_stored(reader->topic, partition, origin);
    if (is_first_copy) {
        weir_recovered_state_count(reader->recovered_state, origin);
    }
}

/* Whether the copies that are online may lack messages which were stored. */
static bool may_lack_messages(const struct weir_topic *topic, uint32_t partition)
{
    const struct weir_log *log = weir_topic_log(topic, partition);
    const uint32_t pending = atomic_load(&topic->placements[partition].pending);
    const bool lacks_copy = (atomic_load(&log->current) & ~weir_log_online(log)) != 0;
    return (pending & WEIR_PENDING_CUT) != 0 ||
           ((pending & WEIR_PENDING_UNEVEN) != 0 && lacks_copy);
}

static int load_log(struct weir_store *store, struct weir_topic *topic, uint32_t partition,
                    const struct weir_recovered_state *recovered_state,
                    struct weir_reporter *reporter, struct weir_error *error)
{
    const struct weir_placement *placement = &topic->placements[partition];
    struct tail_reader reader = {topic, recovered_state};
    const bool needs_tail =
        weir_replay_has_rings(topic) || weir_recovered_state_shortfall(recovered_state, topic) > 0;
    struct weir_loading loading = {.topic = topic->name,
                                   .is_unclean = atomic_load(&placement->pending) != 0,
                                   .had_power_cut = may_lack_messages(topic, partition),
                                   .on_tail = needs_tail ? read_tail_record : NULL,
                                   .checkpoint_age_ns = recovered_state->is_of_release_1
                                                            ? 0
                                                            : recovered_state->recorded_age_ns,
                                   .context = &reader,
                                   .reporter = reporter};
    weir_lock(&topic->registry->lock);
    loading.highest_commit = weir_groups_update_lowest_commit(store->coordinator, topic, partition);
    weir_unlock(&topic->registry->lock);
    const int code = weir_log_load(weir_topic_log(topic, partition), &loading, error);
    if (code < 0) {
        weir_replay_forget_stored(topic, partition);
    }
    return code;
}

/* A power cut can still take the tail that was found, though the topic was closed since. */
static void end_pending(struct weir_store *store, struct weir_topic *topic, uint32_t partition)
{
    struct weir_log *log = weir_topic_log(topic, partition);
    if (!store->storage->is_read_only && weir_log_synced(log) < atomic_load(&log->end)) {
        weir_lock(&store->lock);
        weir_topic_set_live(topic, true);
        weir_unlock(&store->lock);
    }
    weir_topic_set_pending(topic, partition, 0);
}

static int load_logs(struct weir_store *store, struct weir_topic *topic,
                     const struct weir_recovered_state *recovered_state,
                     struct weir_reporter *reporter, struct weir_error *error)
{
    int code = WEIR_OK;
    for (uint32_t partition = 0; partition < topic->partitions && code == WEIR_OK; partition++) {
        const struct weir_log *log = weir_topic_log(topic, partition);
        if (!atomic_load(&log->is_loaded) &&
            (atomic_load(&log->current) & atomic_load(&store->storage->online)) != 0) {
            code = load_log(store, topic, partition, recovered_state, reporter, error);
        }
    }
    weir_replay_skip_stored(topic);
    for (uint32_t partition = 0; partition < topic->partitions; partition++) {
        if (weir_log_start(weir_topic_log(topic, partition))) {
            end_pending(store, topic, partition);
        }
    }
    weir_topic_update_blocked(topic);
    weir_placement_choose_drainer(topic);
    return code;
}

int weir_recover_logs(struct weir_store *store, struct weir_topic *topic,
                      struct weir_reporter *reporter, struct weir_error *error)
{
    weir_assert(weir_holds_rank(WEIR_RANK_ADMIN));
    const struct weir_recovered_state no_rings = {0};
    return load_logs(store, topic, &no_rings, reporter, error);
}

/* Only logs with a copy on it are locked, since the others may be waiting for other disks. */
static void visit_copies_on(const struct weir_store *store, uint32_t broker,
                            void (*visit)(struct weir_log *log, uint32_t broker))
{
    for (uint32_t index = 0; index < store->registry->topic_count; index++) {
        const struct weir_topic *topic = store->registry->topics[index];
        for (uint32_t partition = 0; partition < topic->partitions; partition++) {
            struct weir_log *log = weir_topic_log(topic, partition);
            if (((atomic_load(&log->current) | atomic_load(&log->filling)) & weir_bit(broker)) !=
                0) {
                weir_lock(&log->lock);
                visit(log, broker);
                weir_unlock(&log->lock);
            }
        }
    }
}

int weir_recover_broker(struct weir_store *store, uint32_t broker, struct weir_error *error)
{
    weir_assert(weir_holds_rank(WEIR_RANK_ADMIN));
    int code = WEIR_OK;
    /* Copies that missed appends must be known as stale before the broker counts again. */
    visit_copies_on(store, broker, weir_log_note_return);
    weir_topic_directories_sweep(store, broker);
    weir_storage_take_online(store->storage, broker);
    weir_topic_directories_remove_deleted(store, NULL);
    visit_copies_on(store, broker, weir_log_sweep);
    for (uint32_t index = 0; index < store->registry->topic_count && code == WEIR_OK; index++) {
        struct weir_topic *topic = store->registry->topics[index];
        code = weir_recover_logs(store, topic, NULL, error);
        weir_placement_count_stale(topic, weir_bit(broker));
        weir_topic_files_ask(&topic->quota.topic_files,
                             WEIR_CHORE_PLAN | WEIR_CHORE_EXPIRE | WEIR_CHORE_TIDY);
    }
    weir_work_ask_checkpoint(store->work);
    weir_work_wake(store->work, WEIR_SLOT_BROKERS + broker);
    return code;
}

static int recover_offsets(struct weir_store *store, bool is_new,
                           struct weir_recovered_state *recovered_state,
                           struct weir_reporter *reporter, struct weir_error *error)
{
    /* Until the offsets say otherwise, nothing is known about how a topic was left. */
    for (uint32_t index = 0; index < store->registry->topic_count; index++) {
        struct weir_topic *topic = store->registry->topics[index];
        weir_topic_set_live(topic, true);
        for (uint32_t partition = 0; partition < topic->partitions; partition++) {
            weir_topic_set_pending(topic, partition, WEIR_PENDING_UNCLEAN);
        }
    }
    if (store->offsets.image.size > 0) {
        struct weir_decoder decoder = weir_metadata_file_content(&store->offsets);
        return weir_offsets_decode(store, &decoder, recovered_state, reporter, error);
    }
    weir_storage_set_age(store->storage, -weir_sys_clock_ns(CLOCK_BOOTTIME));
    if (!is_new) {
        weir_report(reporter, WEIR_FINDING(WEIR_FOUND_METADATA),
                    "%s/offsets.0 and offsets.1 are both lost: every group starts again",
                    store->storage->path);
    }
    return WEIR_OK;
}

static void report_unclean(const struct weir_topic *topic, bool may_be_lost,
                           struct weir_reporter *reporter)
{
    weir_report(reporter, (struct weir_finding){.kind = WEIR_FOUND_UNCLEAN, .topic = topic->name},
                "\"%s\" was not closed; %s", topic->name,
                may_be_lost ? "what was not yet durable may be lost, and consumers get a gap"
                            : "the machine kept running, so what was accepted is still there");
}

/* Returns whether messages that have left the rings are in no log. */
static bool report_shortfall(struct weir_topic *topic,
                             const struct weir_recovered_state *recovered_state,
                             struct weir_reporter *reporter)
{
    uint64_t since_checkpoint = weir_recovered_state_shortfall(recovered_state, topic);
    uint64_t before_checkpoint = 0;
    for (uint32_t partition = 0; partition < topic->partitions; partition++) {
        struct weir_log *log = weir_topic_log(topic, partition);
        if (!atomic_load(&log->is_loaded)) {
            return false;
        }
        since_checkpoint = weir_less(since_checkpoint, weir_log_retired_since_checkpoint(log));
        before_checkpoint +=
            weir_less(topic->placements[partition].recorded_end, atomic_load(&log->end));
    }
    const uint64_t missing = weir_max(since_checkpoint, before_checkpoint);
    if (missing == 0) {
        return false;
    }
    for (uint32_t partition = 0; partition < topic->partitions; partition++) {
        weir_log_add_gap(weir_topic_log(topic, partition));
    }
    weir_report(
        reporter,
        (struct weir_finding){.kind = WEIR_FOUND_UNCLEAN, .topic = topic->name, .count = missing},
        "the logs of \"%s\" lack %" PRIu64 " messages that had left its rings, as in a copy that "
        "was made while the store was open",
        topic->name, missing);
    return true;
}

void weir_recover_report_offline(struct weir_reporter *reporter, uint32_t broker,
                                 const struct weir_error *problem)
{
    weir_report(reporter, (struct weir_finding){.kind = WEIR_FOUND_BROKER, .broker = broker},
                "broker %u is offline: %s", broker, problem->text);
}

/*
 * A disk that fails while the store opens goes offline, like one that is not there. No other thread
 * runs yet, so the storage's `failed_broker` is the one that `cause` speaks of.
 */
static bool gives_up_broker(struct weir_store *store, const struct weir_error *cause,
                            struct weir_reporter *reporter)
{
    struct weir_storage *storage = store->storage;
    if (cause->code != WEIR_E_IO || weir_bit_count(atomic_load(&storage->online)) < 2 ||
        store->catalog.generation == 0) {
        return false;
    }
    const uint32_t broker = atomic_load(&storage->failed_broker);
    weir_storage_take_offline(storage, broker, cause);
    weir_recover_report_offline(reporter, broker, cause);
    return true;
}

static int recover_topic_directories(struct weir_store *store, struct weir_reporter *reporter,
                                     struct weir_error *error)
{
    struct weir_error cause;
    while (weir_topic_directories_adopt(store, reporter, &cause) < 0) {
        if (!gives_up_broker(store, &cause, reporter)) {
            return weir_fail_with(error, &cause);
        }
    }
    return WEIR_OK;
}

static int recover_topic(struct weir_store *store, struct weir_topic *topic,
                         const struct weir_recovered_state *recovered_state,
                         struct weir_reporter *reporter, struct weir_error *error)
{
    struct weir_error cause;
    bool is_unclean = false;
    bool may_be_lost = false;
    for (uint32_t partition = 0; partition < topic->partitions; partition++) {
        is_unclean = is_unclean || atomic_load(&topic->placements[partition].pending) != 0;
        may_be_lost = may_be_lost || may_lack_messages(topic, partition);
    }
    while (load_logs(store, topic, recovered_state, reporter, &cause) < 0) {
        if (!gives_up_broker(store, &cause, reporter)) {
            return weir_fail_with(error, &cause);
        }
    }
    if (is_unclean && !store->storage->is_read_only) {
        report_unclean(topic, may_be_lost || report_shortfall(topic, recovered_state, reporter),
                       reporter);
    }
    return WEIR_OK;
}

static int recover_rings(struct weir_store *store, struct weir_recovered_state *recovered_state,
                         struct weir_reporter *reporter, struct weir_error *error)
{
    const bool owns = !store->storage->is_read_only;
    /* Commits that were not durable are expected to go with a power cut. */
    struct weir_reporter *cursors_reporter =
        owns && !recovered_state->has_rebooted && !recovered_state->is_of_release_1 ? reporter
                                                                                    : NULL;
    int code = weir_ring_directory_open(store->rings, store->store_id, error);
    if (code < 0) {
        return code;
    }
    if (owns) {
        (void)weir_roster_make(store->rings);
    }
    code = weir_cursors_recover(store->coordinator, cursors_reporter, error);
    if (code == WEIR_OK && owns) {
        code = weir_ring_recovery_adopt(store, recovered_state, reporter, error);
    }
    return code;
}

static void count_stale_copies(const struct weir_store *store)
{
    for (uint32_t index = 0; index < store->registry->topic_count; index++) {
        weir_placement_count_stale(store->registry->topics[index],
                                   atomic_load(&store->storage->online));
    }
}

static void restore_copies(const struct weir_store *store)
{
    for (uint32_t index = 0; index < store->registry->topic_count; index++) {
        struct weir_topic *topic = store->registry->topics[index];
        for (uint32_t partition = 0; partition < topic->partitions; partition++) {
            weir_log_complete_tail(weir_topic_log(topic, partition));
        }
        (void)weir_placement_plan(topic, false, NULL);
    }
}

static int recover_store(struct weir_store *store, bool is_new,
                         struct weir_recovered_state *recovered_state,
                         struct weir_reporter *reporter, struct weir_error *error)
{
    const bool owns = !store->storage->is_read_only;
    weir_lock(&store->lock);
    int code = recover_topic_directories(store, reporter, error);
    if (code == WEIR_OK) {
        code = recover_offsets(store, is_new, recovered_state, reporter, error);
    }
    /* Before anything is made, since a power cut may have brought back spares. */
    for (uint32_t rest = atomic_load(&store->storage->online); code == WEIR_OK && owns && rest != 0;
         rest &= rest - 1) {
        weir_topic_directories_sweep(store, weir_bit_first(rest));
    }
    if (code == WEIR_OK) {
        code = recover_rings(store, recovered_state, reporter, error);
    }
    weir_id_files_measure(store);
    weir_footprint_update(store);
    weir_unlock(&store->lock);
    for (uint32_t index = 0; index < store->registry->topic_count && code == WEIR_OK; index++) {
        code =
            recover_topic(store, store->registry->topics[index], recovered_state, reporter, error);
    }
    if (code == WEIR_OK && owns) {
        weir_topic_directories_remove_deleted(store, NULL);
        count_stale_copies(store);
        restore_copies(store);
    }
    return code;
}

/* Rings that were left behind drain in the old place, so it changes only while there are none. */
static bool may_move_rings(const struct weir_store *store, const char *directory)
{
    for (uint32_t index = 0; index < store->registry->topic_count; index++) {
        if (store->registry->topics[index]->producer_rings != NULL) {
            return false;
        }
    }
    return weir_ring_directory_differs(store->rings, directory);
}

static int record_new_store(struct weir_store *store, const char *ring_directory,
                            struct weir_error *error)
{
    const int code = may_move_rings(store, ring_directory)
                         ? weir_ring_directory_move(store->rings, ring_directory, error)
                         : WEIR_OK;
    return code < 0 ? code : weir_checkpoint(store, error);
}

/* An old store opens even if it cannot be written. Producers need a checkpoint of their own. */
static int record_old_store(struct weir_store *store,
                            const struct weir_recovered_state *recovered_state,
                            const char *ring_directory, struct weir_error *error)
{
    if (weir_checkpoint(store, NULL) < 0) {
        return WEIR_OK;
    }
    weir_ring_recovery_sweep(store, recovered_state);
    weir_cursors_sweep(store->coordinator);
    if (!may_move_rings(store, ring_directory)) {
        return WEIR_OK;
    }
    weir_cursors_remove_all(store->coordinator);
    const int code = weir_ring_directory_move(store->rings, ring_directory, error);
    if (code == WEIR_OK) {
        (void)weir_checkpoint(store, NULL);
    }
    return code;
}

int weir_recover(struct weir_store *store, const struct weir_bus_options *options, bool is_new,
                 struct weir_reporter *reporter, struct weir_error *error)
{
    weir_assert(weir_holds_rank(WEIR_RANK_ADMIN));
    struct weir_recovered_state recovered_state = {0};
    const bool owns = !store->storage->is_read_only;
    int code = owns && weir_ring_directory_differs(store->rings, options->ring_directory)
                   ? weir_ring_directory_check(store->rings, options->ring_directory, error)
                   : WEIR_OK;
    code = code < 0 ? code : recover_store(store, is_new, &recovered_state, reporter, error);
    if (code == WEIR_OK && owns) {
        weir_lock(&store->lock);
        /* A crash may have left brokers, but nothing by which a later open could find them. */
        const bool is_unrecorded =
            store->catalog.generation == 0 && store->registry->topic_count == 0;
        code = is_new || is_unrecorded
                   ? record_new_store(store, options->ring_directory, error)
                   : record_old_store(store, &recovered_state, options->ring_directory, error);
        weir_footprint_update(store);
        weir_unlock(&store->lock);
    }
    if (code == WEIR_OK && !owns) {
        weir_durable_offsets_read(store->registry);
    }
    weir_sys_free(recovered_state.rings);
    return code;
}
