#include "store/recover.h"

#include <inttypes.h>

#include "group/cursors.h"
#include "log/load.h"
#include "log/retire.h"
#include "ring/directory.h"
#include "ring/roster.h"
#include "store/checkpoint.h"
#include "store/folder.h"
#include "store/offsets.h"
#include "store/salvage.h"
#include "topic/bulletin.h"
#include "topic/replay.h"
#include "topic/replica.h"

struct tail_reader {
    struct weir_topic *topic;
    const struct weir_census *census;
};

static void read_tail_record(void *context, uint32_t partition, const uint8_t *record,
                             bool is_first_copy)
{
    const struct tail_reader *reader = context;
    weir_replay_note_stored(reader->topic, partition, record);
    if (is_first_copy) {
        weir_census_count(reader->census, record);
    }
}

static bool has_found_ring(const struct weir_topic *topic)
{
    const struct weir_feed *feed = topic->feeds;
    while (feed != NULL && !feed->was_found) {
        feed = feed->next;
    }
    return feed != NULL;
}

static int load_log(struct weir_store *store, struct weir_topic *topic, uint32_t partition,
                    const struct weir_census *census, struct weir_reporter *reporter,
                    struct weir_error *error)
{
    const struct weir_placement *placement = &topic->placements[partition];
    struct tail_reader reader = {topic, census};
    const bool needs_tail = has_found_ring(topic) || weir_census_shortfall(census, topic) > 0;
    struct weir_loading loading = {.topic = topic->name,
                                   .is_unclean = placement->pending != 0,
                                   .was_cut = (placement->pending & WEIR_PENDING_CUT) != 0,
                                   .on_tail = needs_tail ? read_tail_record : NULL,
                                   .checkpoint_age_ns =
                                       census->is_of_release_1 ? 0 : census->recorded_age_ns,
                                   .context = &reader,
                                   .reporter = reporter};
    weir_lock(&topic->registry->lock);
    loading.highest_commit = weir_groups_set_floor(store->coordinator, topic, partition);
    weir_unlock(&topic->registry->lock);
    const int code = weir_log_load(weir_topic_log(topic, partition), &loading, error);
    if (code < 0) {
        weir_replay_forget_stored(topic, partition);
    } else {
        weir_topic_set_pending(topic, partition, 0);
    }
    return code;
}

static int load_logs(struct weir_store *store, struct weir_topic *topic,
                     const struct weir_census *census, struct weir_reporter *reporter,
                     struct weir_error *error)
{
    int code = WEIR_OK;
    weir_lock(&topic->drain_lock);
    for (uint32_t partition = 0; partition < topic->partitions && code == WEIR_OK; partition++) {
        const struct weir_log *log = weir_topic_log(topic, partition);
        if (!log->is_loaded && (log->current & topic->registry->site->online) != 0) {
            code = load_log(store, topic, partition, census, reporter, error);
        }
    }
    for (struct weir_feed *feed = topic->feeds; feed != NULL; feed = feed->next) {
        if (feed->was_found) {
            weir_replay_skip_stored(topic, feed);
        }
    }
    weir_unlock(&topic->drain_lock);
    weir_topic_update_gate(topic);
    weir_topic_announce(topic);
    return code;
}

int weir_recover_logs(struct weir_store *store, struct weir_topic *topic,
                      struct weir_reporter *reporter, struct weir_error *error)
{
    const struct weir_census no_rings = {0};
    return load_logs(store, topic, &no_rings, reporter, error);
}

int weir_recover_broker(struct weir_store *store, uint32_t broker, struct weir_error *error)
{
    struct weir_site *site = store->site;
    int code = WEIR_OK;
    /* Copies that missed appends must be known as stale before the broker counts again. */
    (void)weir_replica_plan(store->registry);
    for (uint32_t index = 0; index < store->registry->topic_count; index++) {
        const struct weir_topic *topic = store->registry->topics[index];
        for (uint32_t partition = 0; partition < topic->partitions; partition++) {
            weir_log_note_return(weir_topic_log(topic, partition), broker);
        }
    }
    weir_folders_sweep(store, broker);
    weir_site_take_online(site, broker);
    weir_folders_bury(store, NULL);
    for (uint32_t index = 0; index < store->registry->topic_count && code == WEIR_OK; index++) {
        struct weir_topic *topic = store->registry->topics[index];
        for (uint32_t partition = 0; partition < topic->partitions; partition++) {
            weir_log_sweep(weir_topic_log(topic, partition), broker);
        }
        code = weir_recover_logs(store, topic, NULL, error);
    }
    (void)weir_broker_mark_dirty(&site->brokers[broker]);
    weir_work_ask_expiry(store->work);
    weir_work_wake(site->work, WEIR_SLOT_KEEPERS + broker);
    weir_work_wake(site->work, WEIR_SLOT_TENDER);
    return code;
}

static int recover_offsets(struct weir_store *store, bool is_new, struct weir_census *census,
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
        struct weir_decoder decoder = weir_document_content(&store->offsets);
        return weir_offsets_decode(store, &decoder, census, error);
    }
    weir_site_set_age(store->site, -weir_sys_clock_ns(CLOCK_BOOTTIME));
    if (!is_new) {
        weir_report(reporter, WEIR_FINDING(WEIR_FOUND_METADATA),
                    "%s/offsets.0 and offsets.1 are both lost: every group starts again",
                    store->site->path);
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
static bool report_shortfall(struct weir_topic *topic, const struct weir_census *census,
                             struct weir_reporter *reporter)
{
    uint64_t since_checkpoint = weir_census_shortfall(census, topic);
    uint64_t before_checkpoint = 0;
    for (uint32_t partition = 0; partition < topic->partitions; partition++) {
        struct weir_log *log = weir_topic_log(topic, partition);
        if (!log->is_loaded) {
            return false;
        }
        since_checkpoint = weir_less(since_checkpoint, weir_log_retired_since_mark(log));
        before_checkpoint += weir_less(topic->placements[partition].recorded_end, log->end);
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
 * A disk that fails while the store opens is served around, like one that is not there. No other
 * thread runs yet, so the site's culprit is the one that `cause` speaks of.
 */
static bool gives_up_broker(struct weir_store *store, const struct weir_error *cause,
                            struct weir_reporter *reporter)
{
    struct weir_site *site = store->site;
    if (cause->code != WEIR_E_IO || weir_bit_count(site->online) < 2 ||
        store->catalog.generation == 0) {
        return false;
    }
    weir_site_take_offline(site, site->culprit, cause);
    weir_recover_report_offline(reporter, site->culprit, cause);
    return true;
}

static int recover_folders(struct weir_store *store, struct weir_reporter *reporter,
                           struct weir_error *error)
{
    struct weir_error cause;
    while (weir_folders_adopt(store, reporter, &cause) < 0) {
        if (!gives_up_broker(store, &cause, reporter)) {
            return weir_fail_with(error, &cause);
        }
    }
    return WEIR_OK;
}

static int recover_topic(struct weir_store *store, struct weir_topic *topic,
                         const struct weir_census *census, struct weir_reporter *reporter,
                         struct weir_error *error)
{
    struct weir_error cause;
    const uint32_t pending = topic->placements[0].pending;
    while (load_logs(store, topic, census, reporter, &cause) < 0) {
        if (!gives_up_broker(store, &cause, reporter)) {
            return weir_fail_with(error, &cause);
        }
    }
    if (pending != 0 && !topic->registry->site->is_read_only) {
        report_unclean(
            topic, (pending & WEIR_PENDING_CUT) != 0 || report_shortfall(topic, census, reporter),
            reporter);
    }
    return WEIR_OK;
}

static int recover_rings(struct weir_store *store, struct weir_census *census,
                         struct weir_reporter *reporter, struct weir_error *error)
{
    const bool owns = !store->site->is_read_only;
    /* Commits that were not durable are expected to go with a power cut. */
    struct weir_reporter *of_cursors =
        owns && !census->has_rebooted && !census->is_of_release_1 ? reporter : NULL;
    int code = weir_ring_directory_open(store->rings, store->store_id, error);
    if (code == WEIR_OK && owns) {
        (void)weir_roster_make(store->rings);
    }
    if (code == WEIR_OK &&
        (code = weir_cursors_recover(store->coordinator, of_cursors, error)) == 0 && owns) {
        code = weir_salvage_rings(store, census, reporter, error);
    }
    return code;
}

static int recover_store(struct weir_store *store, bool is_new, struct weir_census *census,
                         struct weir_reporter *reporter, struct weir_error *error)
{
    const bool owns = !store->site->is_read_only;
    int code = recover_folders(store, reporter, error);
    if (code == WEIR_OK && (code = recover_offsets(store, is_new, census, reporter, error)) == 0) {
        code = recover_rings(store, census, reporter, error);
    }
    for (uint32_t rest = store->site->online; code == WEIR_OK && owns && rest != 0;
         rest &= rest - 1) {
        weir_folders_sweep(store, weir_bit_first(rest));
    }
    for (uint32_t index = 0; index < store->registry->topic_count && code == WEIR_OK; index++) {
        code = recover_topic(store, store->registry->topics[index], census, reporter, error);
    }
    if (code == WEIR_OK && owns) {
        weir_folders_bury(store, NULL);
        (void)weir_replica_plan(store->registry);
    }
    return code;
}

/* Rings that were left behind drain in the old place, so it changes only while there are none. */
static bool may_move_rings(const struct weir_store *store, const char *directory)
{
    for (uint32_t index = 0; index < store->registry->topic_count; index++) {
        if (store->registry->topics[index]->feeds != NULL) {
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
static int record_old_store(struct weir_store *store, const struct weir_census *census,
                            const char *ring_directory, struct weir_error *error)
{
    if (weir_checkpoint(store, NULL) < 0) {
        return WEIR_OK;
    }
    weir_salvage_sweep(store, census);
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
    struct weir_census census = {0};
    const bool owns = !store->site->is_read_only;
    int code = owns && weir_ring_directory_differs(store->rings, options->ring_directory)
                   ? weir_ring_directory_check(store->rings, options->ring_directory, error)
                   : WEIR_OK;
    code = code < 0 ? code : recover_store(store, is_new, &census, reporter, error);
    if (code == WEIR_OK && owns) {
        code = is_new ? record_new_store(store, options->ring_directory, error)
                      : record_old_store(store, &census, options->ring_directory, error);
    }
    if (code == WEIR_OK && !owns) {
        weir_bulletin_read(store->registry);
    }
    weir_sys_free(census.rings);
    return code;
}
