/* The public calls on topics and their partitions. */
#include <inttypes.h>
#include <stdio.h>

#include "balancer/checkpoint.h"
#include "balancer/folder.h"
#include "balancer/group.h"
#include "balancer/recover.h"
#include "balancer/replica.h"
#include "base/name.h"
#include "base/sized.h"
#include "log/follow.h"
#include "log/read.h"
#include "log/segment.h"
#include "log/spare.h"

static int read_options(const struct weir_balancer *balancer, const char *name,
                        const struct weir_topic_options *given, struct weir_topic_options *options,
                        struct weir_error *error)
{
    int code = weir_balancer_check(balancer, true, error);
    if (code < 0 || (code = weir_name_check(name, "topic", error)) < 0 ||
        (code = weir_sized_read(options, sizeof *options, given, "weir_topic_options", error)) <
            0) {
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
    const uint32_t hosts = weir_bit_count(weir_replica_hosts(balancer));
    if (options->replicas > hosts && (topic == NULL || options->replicas > topic->replicas)) {
        return weir_fail(error, WEIR_E_LIMIT, "%u replicas need as many working brokers, not %u",
                         options->replicas, hosts);
    }
    const int code =
        weir_budget_check(&balancer->budget, options, topic == NULL ? NULL : &topic->share, error);
    const uint64_t before = topic == NULL ? 0 : weir_budget_fixed(&topic->share.options);
    const uint64_t more = weir_less(weir_budget_fixed(options), before);
    return code < 0 || more == 0 ? code : weir_checkpoint_claim(balancer, NULL, more, false, error);
}

static void dismantle(void *context)
{
    struct weir_topic *topic = context;
    struct weir_balancer *balancer = topic->balancer;
    weir_topic_unlist(topic);
    topic->gate |= WEIR_GATE_DELETED;
    (void)weir_groups_rebind(topic, true);
    weir_lock(&topic->drain_lock);
    weir_budget_remove(&balancer->budget, &topic->share);
    for (struct weir_feed *feed = topic->feeds, *next = NULL; feed != NULL; feed = next) {
        next = feed->next;
        if (feed->is_orphan) {
            weir_feed_destroy(topic, feed, false);
        }
    }
    for (uint32_t partition = 0; partition < topic->partitions; partition++) {
        weir_log_unload(weir_topic_log(topic, partition));
    }
    weir_unlock(&topic->drain_lock);
    while (weir_spare_drop(&topic->share.shelf, false)) {
    }
    weir_topic_announce(topic);
    weir_topic_release(topic);
}

static int create(struct weir_balancer *balancer, const char *name,
                  struct weir_topic_options *options, struct weir_error *error)
{
    const bool may_exist = (options->flags & WEIR_TOPIC_IF_MISSING) != 0;
    if (weir_topic_named(balancer, name) != NULL) {
        return may_exist ? WEIR_OK
                         : weir_fail(error, WEIR_E_EXISTS, "the topic \"%s\" exists already", name);
    }
    if (balancer->topic_count == WEIR_MAX_TOPICS) {
        return weir_fail(error, WEIR_E_LIMIT, "a store has at most %d topics", WEIR_MAX_TOPICS);
    }
    int code = weir_topic_complete_options(options, error);
    if (code < 0 || (code = check_fit(balancer, options, NULL, error)) < 0) {
        return code;
    }
    struct weir_topic *topic = weir_topic_add(balancer, name, weir_sys_random() | 1U, options);
    if (topic == NULL) {
        return weir_fail_memory(error);
    }
    weir_replica_place(topic);
    code = weir_recover_logs(topic, NULL, error);
    if (code < 0) {
        dismantle(topic);
        return code;
    }
    code = weir_checkpoint_change(balancer, &balancer->catalog, dismantle, topic, error);
    if (code == WEIR_OK && weir_groups_rebind(topic, false)) {
        /* Their cursors files have new names. A failure is latched, and the checkpoint owed. */
        (void)weir_checkpoint(balancer, NULL);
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
        code = create(balancer, topic, &ours, error);
        weir_unlock(&balancer->admin);
    }
    return code;
}

int weir_topic_get(struct weir_balancer *balancer, const char *topic,
                   struct weir_topic_options *options, struct weir_error *error)
{
    struct weir_topic *found = NULL;
    const int code = weir_topic_acquire(balancer, topic, &found, error);
    if (code < 0) {
        return code;
    }
    const struct weir_topic_options ours = weir_budget_options(&balancer->budget, &found->share);
    weir_topic_release(found);
    return weir_sized_write(options, &ours, sizeof ours, "weir_topic_options", error);
}

static void withdraw_options(void *topic)
{
    ((struct weir_topic *)topic)->proposed = NULL;
}

/* A caller that does not know of an option leaves it as it is. */
static void keep_unknown_options(struct weir_topic *topic, struct weir_topic_options *options)
{
    const struct weir_topic_options before =
        weir_budget_options(&topic->balancer->budget, &topic->share);
    if (options->size != 0 && options->size < sizeof before) {
        memcpy((char *)options + options->size, (const char *)&before + options->size,
               sizeof before - options->size);
    }
}

static int set(struct weir_topic *topic, struct weir_topic_options *options,
               struct weir_error *error)
{
    struct weir_balancer *balancer = topic->balancer;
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
    topic->proposed = options;
    code = weir_checkpoint_change(balancer, &balancer->catalog, withdraw_options, topic, error);
    if (code < 0) {
        return code;
    }
    topic->proposed = NULL;
    weir_topic_apply(topic, options);
    (void)weir_budget_refill(&balancer->budget, &topic->share, 0);
    balancer->wants_expiry = true;
    weir_site_ask_checkpoint(&balancer->site);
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
    code = weir_topic_acquire(balancer, topic, &found, error);
    if (code == WEIR_OK) {
        code = set(found, &ours, error);
        weir_topic_release(found);
    }
    weir_unlock(&balancer->admin);
    return code;
}

static void reprieve(void *context)
{
    struct weir_topic *topic = context;
    struct weir_tombstone *tombstone = topic->balancer->tombstones;
    topic->is_dying = false;
    topic->balancer->tombstones = tombstone->next;
    weir_sys_free(tombstone);
}

static int delete_topic(struct weir_topic *topic, struct weir_error *error)
{
    struct weir_balancer *balancer = topic->balancer;
    struct weir_tombstone *tombstone = weir_sys_allocate(sizeof *tombstone);
    if (tombstone == NULL) {
        return weir_fail_memory(error);
    }
    memcpy(tombstone->folder, topic->share.shelf.folder, sizeof tombstone->folder);
    tombstone->next = balancer->tombstones;
    balancer->tombstones = tombstone;
    topic->is_dying = true;
    const int code = weir_checkpoint_change(balancer, &balancer->catalog, reprieve, topic, error);
    if (code < 0) {
        return code;
    }
    dismantle(topic);
    /* A keeper may be making a file there still, so this tombstone stays for a later sweep. */
    weir_folders_bury(balancer, tombstone);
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
    code = weir_topic_acquire(balancer, topic, &found, error);
    if (code == WEIR_OK) {
        code = delete_topic(found, error);
        weir_topic_release(found);
    }
    weir_unlock(&balancer->admin);
    return code;
}

static uint64_t count_accepted(struct weir_topic *topic)
{
    uint64_t accepted = 0;
    weir_lock(&topic->drain_lock);
    for (const struct weir_feed *feed = topic->feeds; feed != NULL; feed = feed->next) {
        const struct weir_progress *progress = &feed->ring.progress;
        accepted += weir_ring_written(&feed->ring) - (uint32_t)progress->sequence - progress->done;
    }
    for (uint32_t partition = 0; partition < topic->partitions; partition++) {
        accepted += weir_topic_log(topic, partition)->end;
    }
    weir_unlock(&topic->drain_lock);
    return accepted;
}

static int find_obstacle(struct weir_topic *topic)
{
    int code = weir_topic_status(topic, NULL);
    code = code < 0 ? code : weir_topic_check_online(topic, NULL);
    return code == WEIR_OK && topic->share.is_starved ? WEIR_E_FULL : code;
}

static void describe_topic(struct weir_topic *topic, struct weir_listing *listing)
{
    struct weir_topic_info info = {.accepted = count_accepted(topic),
                                   .refused_ring = topic->tallies[WEIR_REFUSED_RING],
                                   .refused_full = topic->tallies[WEIR_REFUSED_FULL],
                                   .refused_size = topic->tallies[WEIR_REFUSED_SIZE],
                                   .refused_fault = topic->tallies[WEIR_REFUSED_FAULT],
                                   .evicted = topic->share.evicted,
                                   .expired = topic->share.expired,
                                   .backlog = weir_topic_backlog(topic),
                                   .disk_bytes = weir_shelf_disk(&topic->share.shelf),
                                   .partitions = topic->partitions,
                                   .replicas = topic->replicas,
                                   .status = find_obstacle(topic)};
    weir_name_copy(info.name, topic->name);
    for (uint32_t partition = 0; partition < topic->partitions; partition++) {
        const struct weir_log *log = weir_topic_log(topic, partition);
        info.messages += weir_less(log->end, log->start);
    }
    weir_listing_add(listing, &info, sizeof info);
}

int weir_topic_list(struct weir_balancer *balancer, struct weir_topic_info *topics, size_t capacity,
                    size_t stride, struct weir_error *error)
{
    struct weir_listing listing;
    struct weir_tour tour;
    int code = weir_balancer_check(balancer, false, error);
    if (code < 0 || (code = weir_listing_start(&listing, topics, capacity, stride, error)) < 0) {
        return code;
    }
    weir_tour_start(&tour, balancer);
    for (uint32_t index = 0; index < tour.count; index++) {
        describe_topic(tour.topics[index], &listing);
    }
    weir_tour_end(&tour);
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
    if (code < 0 || (code = weir_topic_acquire(balancer, topic, &found, error)) < 0) {
        return code;
    }
    weir_lock(&found->drain_lock);
    found->watch = (struct weir_watch){on_cross, context, high, low};
    found->is_high = false;
    weir_unlock(&found->drain_lock);
    weir_topic_release(found);
    weir_site_wake(&balancer->site, WEIR_SLOT_TENDER);
    return WEIR_OK;
}

int weir_partition_list(struct weir_balancer *balancer, const char *topic,
                        struct weir_partition_info *partitions, size_t capacity, size_t stride,
                        struct weir_error *error)
{
    struct weir_listing listing;
    struct weir_topic *found = NULL;
    int code = weir_listing_start(&listing, partitions, capacity, stride, error);
    if (code < 0 || (code = weir_topic_acquire(balancer, topic, &found, error)) < 0) {
        return code;
    }
    weir_lock(&balancer->lock);
    for (uint32_t partition = 0; partition < found->partitions; partition++) {
        const struct weir_log *log = weir_topic_log(found, partition);
        struct weir_partition_info info = {.partition = partition, .start_offset = log->start};
        info.durable_offset = log->durable;
        info.end_offset = log->end;
        info.bytes = log->bytes;
        info.segments = log->count;
        info.current_mask = weir_log_serving(log);
        info.behind_mask = found->placements[partition].placed & ~info.current_mask;
        weir_listing_add(&listing, &info, sizeof info);
    }
    weir_unlock(&balancer->lock);
    weir_topic_release(found);
    return (int)listing.count;
}

static int locate(struct weir_log *log, uint64_t offset, struct weir_place *place,
                  struct weir_error *error)
{
    const uint32_t index = weir_log_find(log, offset);
    const struct weir_segment *segment = index < log->count ? weir_log_segment(log, index) : NULL;
    if (weir_log_serving(log) == 0) {
        return weir_log_fail_offline(log, error);
    }
    if (segment == NULL || offset < segment->base ||
        (segment->present & weir_log_serving(log)) == 0) {
        return weir_fail(error, WEIR_E_NOT_FOUND, "%s does not hold the offset %" PRIu64,
                         weir_log_path(log).text, offset);
    }
    place->broker = weir_site_idlest(log->shelf->site, segment->present & weir_log_serving(log));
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
    int code = weir_topic_acquire(balancer, topic, &found, error);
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
