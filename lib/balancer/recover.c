#include "balancer/recover.h"

#include <inttypes.h>
#include <stdio.h>

#include "balancer/checkpoint.h"
#include "balancer/folder.h"
#include "balancer/group.h"
#include "balancer/replica.h"
#include "log/load.h"
#include "log/retire.h"
#include "os/file.h"

#define RINGS "rings"
#define MEMORY_FILESYSTEM "/dev/shm"

static bool has_found_ring(const struct weir_topic *topic)
{
    const struct weir_feed *feed = topic->feeds;
    while (feed != NULL && !feed->was_found) {
        feed = feed->next;
    }
    return feed != NULL;
}

static int load_log(struct weir_topic *topic, uint32_t partition, struct weir_reporter *reporter,
                    struct weir_error *error)
{
    struct weir_placement *placement = &topic->placements[partition];
    struct weir_loading loading = {.topic = topic->name,
                                   .is_unclean = placement->pending != 0,
                                   .was_cut = (placement->pending & WEIR_PENDING_CUT) != 0,
                                   .on_tail = has_found_ring(topic) ? weir_feed_note_stored : NULL,
                                   .context = topic,
                                   .reporter = reporter};
    weir_lock(&topic->balancer->lock);
    loading.highest_commit = weir_groups_set_floor(topic, partition);
    weir_unlock(&topic->balancer->lock);
    const int code = weir_log_load(weir_topic_log(topic, partition), &loading, error);
    placement->pending = code == WEIR_OK ? 0 : placement->pending;
    if (code < 0) {
        weir_feed_forget_stored(topic, partition);
    }
    return code;
}

int weir_recover_logs(struct weir_topic *topic, struct weir_reporter *reporter,
                      struct weir_error *error)
{
    int code = WEIR_OK;
    weir_lock(&topic->drain_lock);
    for (uint32_t partition = 0; partition < topic->partitions && code == WEIR_OK; partition++) {
        const struct weir_log *log = weir_topic_log(topic, partition);
        if (!log->is_loaded && (log->current & topic->balancer->site.online) != 0) {
            code = load_log(topic, partition, reporter, error);
        }
    }
    for (struct weir_feed *feed = topic->feeds; feed != NULL; feed = feed->next) {
        if (feed->was_found) {
            weir_feed_skip_stored(topic, feed);
        }
    }
    weir_unlock(&topic->drain_lock);
    weir_topic_update_gate(topic);
    weir_topic_announce(topic);
    return code;
}

int weir_recover_broker(struct weir_balancer *balancer, uint32_t broker, struct weir_error *error)
{
    struct weir_site *site = &balancer->site;
    int code = WEIR_OK;
    /* Copies that missed appends must be known as stale before the broker counts again. */
    (void)weir_replica_plan(balancer);
    for (uint32_t index = 0; index < balancer->topic_count; index++) {
        const struct weir_topic *topic = balancer->topics[index];
        for (uint32_t partition = 0; partition < topic->partitions; partition++) {
            struct weir_log *log = weir_topic_log(topic, partition);
            weir_lock(&log->lock);
            if (((log->current | log->filling) & weir_bit(broker)) != 0) {
                log->is_spoiled = log->active != NULL;
                log->rooted &= ~weir_bit(broker);
            }
            weir_unlock(&log->lock);
        }
    }
    weir_folders_sweep(balancer, broker);
    site->online |= weir_bit(broker);
    weir_folders_bury(balancer, NULL);
    for (uint32_t index = 0; index < balancer->topic_count && code == WEIR_OK; index++) {
        struct weir_topic *topic = balancer->topics[index];
        for (uint32_t partition = 0; partition < topic->partitions; partition++) {
            weir_log_sweep(weir_topic_log(topic, partition), broker);
        }
        code = weir_recover_logs(topic, NULL, error);
    }
    site->volumes[broker].is_dirty = true;
    balancer->wants_expiry = true;
    weir_site_ask_checkpoint(site);
    weir_site_wake(site, WEIR_SLOT_KEEPERS + broker);
    weir_site_wake(site, WEIR_SLOT_TENDER);
    return code;
}

/* A folder that is named after the store and its inode, so that a copy does not share it. */
static int name_ring_folder(struct weir_balancer *balancer, const char *parent)
{
    struct stat status;
    const int result = weir_sys_stat(balancer->directory, "", &status);
    (void)snprintf(balancer->ring_path, sizeof balancer->ring_path,
                   "%s/weir-%016" PRIx64 "-%" PRIx64, parent, balancer->store_id,
                   result < 0 ? 0 : (uint64_t)status.st_ino);
    return result;
}

static int open_ring_directory(struct weir_balancer *balancer, struct weir_error *error)
{
    const struct weir_access *access = &balancer->site.access;
    bool is_safe = false;
    int result = weir_file_is_safe_to_map(balancer->directory, &is_safe);
    const bool is_inside = is_safe && balancer->ring_choice[0] == '\0';
    if (is_inside) {
        (void)snprintf(balancer->ring_path, sizeof balancer->ring_path, "%s/" RINGS,
                       balancer->path);
    } else if (result == 0) {
        result = name_ring_folder(
            balancer, balancer->ring_choice[0] == '\0' ? MEMORY_FILESYSTEM : balancer->ring_choice);
    }
    const char *path = is_inside ? RINGS : balancer->ring_path;
    if (result == 0 && !balancer->site.is_read_only) {
        if (balancer->ring_choice[0] != '\0') {
            (void)weir_access_make_directory(access, AT_FDCWD, balancer->ring_choice);
        }
        result = weir_access_make_directory(access, balancer->directory, path);
    }
    if (result == 0) {
        result = is_inside || balancer->site.is_read_only
                     ? weir_directory_open(balancer->directory, path)
                     : weir_access_enter(access, balancer->directory, path);
        balancer->ring_directory = result < 0 ? -1 : result;
    }
    if (result == -EPERM && !is_inside) {
        return weir_fail(error, WEIR_E_IO, "cannot keep rings in %s: it belongs to another user",
                         balancer->ring_path);
    }
    /* Without the directory, reading and committing still work. */
    if (result < 0 && result != -ENOSPC && !balancer->site.is_read_only) {
        return weir_fail_system(error, result, "cannot keep rings in %s", balancer->ring_path);
    }
    return WEIR_OK;
}

struct ring_search {
    struct weir_balancer *balancer;
    const struct weir_legacy *legacy;
    struct weir_reporter *reporter;
    struct weir_error *error;
    int code;
};

static int adopt_ring(void *context, int directory, const char *name)
{
    struct ring_search *search = context;
    const struct weir_legacy *legacy = search->legacy;
    if (search->balancer->offsets.image.size > 0 && weir_groups_is_stray(search->balancer, name)) {
        (void)weir_file_remove(directory, name);
        return 0;
    }
    search->code = weir_feed_adopt(search->balancer, name, legacy->rings, legacy->ring_count,
                                   legacy->ring_serial, search->reporter, search->error);
    return search->code < 0;
}

static int recover_rings(struct weir_balancer *balancer, const struct weir_legacy *legacy,
                         struct weir_reporter *reporter, struct weir_error *error)
{
    struct ring_search search = {balancer, legacy, reporter, error,
                                 open_ring_directory(balancer, error)};
    for (struct weir_group *group = balancer->groups; group != NULL; group = group->next) {
        for (struct weir_subscription *one = group->subscriptions;
             one != NULL && search.code == WEIR_OK; one = one->next) {
            search.code = weir_subscription_read_file(balancer, one, error);
        }
    }
    if (search.code < 0 || balancer->ring_directory < 0 || balancer->site.is_read_only) {
        return search.code;
    }
    const int result = weir_directory_list(balancer->ring_directory, ".", adopt_ring, &search);
    return result < 0 ? weir_fail_system(error, result, "cannot list %s", balancer->ring_path)
                      : search.code;
}

/* Rings that were left behind are taken from the old place, so it changes only while it is empty.
 */
static int move_rings(struct weir_balancer *balancer, const char *directory,
                      struct weir_error *error)
{
    char choice[WEIR_PATH_SIZE];
    bool is_safe = false;
    if (directory == NULL || balancer->site.is_read_only ||
        weir_path_absolute(directory, choice, sizeof choice) < 0 ||
        strcmp(choice, balancer->ring_choice) == 0) {
        return WEIR_OK;
    }
    for (uint32_t index = 0; index < balancer->topic_count; index++) {
        if (balancer->topics[index]->feeds != NULL) {
            return WEIR_OK;
        }
    }
    if (balancer->ring_directory >= 0) {
        weir_sys_close(balancer->ring_directory);
        balancer->ring_directory = -1;
    }
    memcpy(balancer->ring_choice, choice, sizeof choice);
    const int code = open_ring_directory(balancer, error);
    if (code == WEIR_OK && weir_file_is_safe_to_map(balancer->ring_directory, &is_safe) == 0 &&
        !is_safe) {
        return weir_fail(error, WEIR_E_INVALID, "rings need ext4, xfs or tmpfs, and %s is on none",
                         choice);
    }
    return code;
}

static int recover_offsets(struct weir_balancer *balancer, bool is_new, struct weir_legacy *legacy,
                           struct weir_reporter *reporter, struct weir_error *error)
{
    /* Until the offsets say otherwise, nothing is known about how a topic was left. */
    for (uint32_t index = 0; index < balancer->topic_count; index++) {
        struct weir_topic *topic = balancer->topics[index];
        topic->is_live = true;
        for (uint32_t partition = 0; partition < topic->partitions; partition++) {
            topic->placements[partition].pending = WEIR_PENDING_UNCLEAN;
        }
    }
    if (balancer->offsets.image.size > 0) {
        struct weir_decoder decoder = weir_document_content(&balancer->offsets);
        return weir_offsets_decode(balancer, &decoder, legacy, error);
    }
    balancer->site.age_base_ns = -weir_sys_clock_ns(CLOCK_BOOTTIME);
    if (!is_new) {
        weir_report(reporter, WEIR_FINDING(WEIR_FOUND_METADATA),
                    "%s/offsets.0 and offsets.1 are both lost: every group starts again",
                    balancer->path);
    }
    return WEIR_OK;
}

static void report_unclean(const struct weir_topic *topic, struct weir_reporter *reporter)
{
    const uint32_t pending = topic->placements[0].pending;
    if (pending != 0 && !topic->balancer->site.is_read_only) {
        weir_report(reporter,
                    (struct weir_finding){.kind = WEIR_FOUND_UNCLEAN, .topic = topic->name},
                    "\"%s\" was not closed; %s", topic->name,
                    (pending & WEIR_PENDING_CUT) != 0
                        ? "what was not yet durable may be lost, and consumers get a gap"
                        : "the machine kept running, so what was accepted is still there");
    }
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
static bool gives_up_broker(struct weir_balancer *balancer, const struct weir_error *cause,
                            struct weir_reporter *reporter)
{
    struct weir_site *site = &balancer->site;
    if (cause->code != WEIR_E_IO || weir_bit_count(site->online) < 2 ||
        balancer->catalog.generation == 0) {
        return false;
    }
    weir_site_take_offline(site, site->culprit, cause);
    weir_recover_report_offline(reporter, site->culprit, cause);
    return true;
}

static int recover_folders(struct weir_balancer *balancer, struct weir_reporter *reporter,
                           struct weir_error *error)
{
    struct weir_error cause;
    while (weir_folders_adopt(balancer, reporter, &cause) < 0) {
        if (!gives_up_broker(balancer, &cause, reporter)) {
            return weir_fail_with(error, &cause);
        }
    }
    return WEIR_OK;
}

static int recover_topic(struct weir_topic *topic, struct weir_reporter *reporter,
                         struct weir_error *error)
{
    struct weir_error cause;
    report_unclean(topic, reporter);
    while (weir_recover_logs(topic, reporter, &cause) < 0) {
        if (!gives_up_broker(topic->balancer, &cause, reporter)) {
            return weir_fail_with(error, &cause);
        }
    }
    return WEIR_OK;
}

int weir_recover(struct weir_balancer *balancer, const struct weir_bus_options *options,
                 bool is_new, struct weir_reporter *reporter, struct weir_error *error)
{
    struct weir_legacy legacy = {0};
    const bool owns = !balancer->site.is_read_only;
    int code = recover_folders(balancer, reporter, error);
    if (code == WEIR_OK &&
        (code = recover_offsets(balancer, is_new, &legacy, reporter, error)) == 0 &&
        (code = recover_rings(balancer, &legacy, reporter, error)) == 0) {
        code = move_rings(balancer, options->ring_directory, error);
    }
    weir_sys_free(legacy.rings);
    for (uint32_t rest = balancer->site.online; code == WEIR_OK && owns && rest != 0;
         rest &= rest - 1) {
        weir_folders_sweep(balancer, weir_bit_first(rest));
    }
    for (uint32_t index = 0; index < balancer->topic_count && code == WEIR_OK; index++) {
        code = recover_topic(balancer->topics[index], reporter, error);
    }
    if (code < 0 || !owns) {
        return code;
    }
    weir_folders_bury(balancer, NULL);
    (void)weir_replica_plan(balancer);
    /* An old store opens even if it cannot be written. Producers need a checkpoint of their own. */
    code = weir_checkpoint(balancer, is_new ? error : NULL);
    return is_new ? code : WEIR_OK;
}
