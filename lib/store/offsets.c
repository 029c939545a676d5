#include "store/offsets.h"

#include "base/name.h"
#include "group/group.h"
#include "log/load.h"
#include "log/sync.h"
#include "ring/directory.h"
#include "topic/feed.h"

#define MOST_MARK (UINT64_C(1) << 62U)
#define MOST_AGE (INT64_MAX / 4)

static void encode_mark(const struct weir_mark *mark, struct weir_encoder *encoder)
{
    weir_put(encoder, mark->start);
    weir_put(encoder, mark->synced.offset);
    weir_put(encoder, mark->synced.salt);
    weir_put(encoder, mark->synced.position);
    weir_put(encoder, mark->touched_ns < 0 ? 0 : (uint64_t)mark->touched_ns);
    weir_put(encoder, mark->losses.count);
    for (uint32_t at = 0; at < mark->losses.count; at++) {
        weir_put(encoder, mark->losses.notes[at].from);
        weir_put(encoder, mark->losses.notes[at].to);
        weir_put(encoder, mark->losses.notes[at].reason);
    }
}

static void decode_mark(struct weir_mark *mark, struct weir_decoder *decoder)
{
    mark->start = weir_get(decoder, MOST_MARK);
    mark->synced.offset = weir_get(decoder, MOST_MARK);
    mark->synced.salt = weir_get32(decoder, UINT32_MAX);
    mark->synced.position = weir_get32(decoder, UINT32_MAX);
    mark->touched_ns = (int64_t)weir_get(decoder, INT64_MAX);
    mark->losses.count = weir_get32(decoder, WEIR_LOSSES);
    for (uint32_t at = 0; at < mark->losses.count; at++) {
        mark->losses.notes[at].from = weir_get(decoder, MOST_MARK);
        mark->losses.notes[at].to = weir_get(decoder, MOST_MARK);
        mark->losses.notes[at].reason = weir_get32(decoder, WEIR_LOSS_AT_RISK);
    }
}

/* After the marks: a ring's progress then covers every record that lies before them. */
static void encode_rings(struct weir_topic *topic, struct weir_encoder *encoder)
{
    weir_lock(&topic->drain_lock);
    for (const struct weir_feed *feed = topic->feeds; feed != NULL; feed = feed->next) {
        weir_put(encoder, feed->ring.identity.producer_id);
        weir_put(encoder, feed->ring.progress.sequence);
        weir_put(encoder, feed->ring.progress.position);
        weir_put(encoder, feed->ring.progress.window);
        weir_put(encoder, feed->ring.progress.done);
    }
    weir_unlock(&topic->drain_lock);
    weir_put(encoder, 0);
}

static void encode_logs(struct weir_topic *topic, struct weir_encoder *encoder)
{
    weir_put(encoder, topic->share.shelf.topic_id);
    weir_put(encoder, topic->is_live);
    weir_put(encoder, topic->share.evicted);
    weir_put(encoder, topic->share.expired);
    for (uint32_t tally = 0; tally < WEIR_TALLIES; tally++) {
        weir_put(encoder, topic->tallies[tally]);
    }
    weir_put(encoder, topic->partitions);
    for (uint32_t partition = 0; partition < topic->partitions; partition++) {
        struct weir_log *log = weir_topic_log(topic, partition);
        struct weir_mark mark;
        weir_lock(&log->lock);
        weir_log_mark(log, &mark, &topic->pledges[partition]);
        weir_unlock(&log->lock);
        weir_put(encoder, topic->placements[partition].pending);
        encode_mark(&mark, encoder);
    }
    encode_rings(topic, encoder);
}

/* After the marks too: the commits that let a log's start move are no older than that start. */
static void encode_groups(struct weir_store *store, const struct weir_change *change,
                          struct weir_encoder *encoder)
{
    weir_lock(&store->registry->lock);
    for (const struct weir_group *group = store->coordinator->groups; group != NULL;
         group = group->next) {
        for (const struct weir_subscription *one = group->subscriptions;
             one != NULL && group->name[0] != '\0' && group != change->group; one = one->next) {
            weir_put_text(encoder, group->name);
            weir_put_text(encoder, one->topic_name);
            weir_put(encoder, one->id);
            weir_put(encoder, one->topic == NULL ? 0 : one->topic->share.shelf.topic_id);
            weir_put(encoder, one->partitions);
            for (uint32_t partition = 0; partition < one->partitions; partition++) {
                weir_commit_encode(one == change->subscription ? &change->commits[partition]
                                                               : &one->seats[partition].commit,
                                   encoder);
            }
        }
    }
    weir_unlock(&store->registry->lock);
    weir_put_text(encoder, "");
}

static void encode_ring_folder(const struct weir_store *store, struct weir_encoder *encoder)
{
    const struct weir_fingerprint place = weir_ring_directory_fingerprint(store->rings);
    weir_put(encoder, place.device);
    weir_put(encoder, place.inode);
    weir_put(encoder, place.birth_ns);
    weir_put(encoder, place.path_hash);
    weir_put(encoder, store->rings->token);
    weir_put(encoder, store->rings->first_serial);
}

/* After the rings' progress, so that they cover every record that has left a ring. */
static void encode_ends(const struct weir_store *store, struct weir_encoder *encoder)
{
    for (uint32_t index = 0; index < store->registry->topic_count; index++) {
        const struct weir_topic *topic = store->registry->topics[index];
        if (topic->is_live) {
            weir_put(encoder, topic->share.shelf.topic_id);
            weir_put(encoder, topic->partitions);
        }
        for (uint32_t partition = 0; topic->is_live && partition < topic->partitions; partition++) {
            weir_put(encoder, weir_topic_log(topic, partition)->end);
        }
    }
    weir_put(encoder, 0);
}

void weir_offsets_encode(struct weir_store *store, const struct weir_change *change,
                         struct weir_encoder *encoder)
{
    const int64_t boot_ns = weir_sys_clock_ns(CLOCK_BOOTTIME);
    const int64_t age_ns = store->site->age_base_ns + boot_ns;
    weir_put(encoder, store->boot_id);
    weir_put(encoder, store->site->device);
    weir_put(encoder, (uint64_t)boot_ns);
    weir_put(encoder, age_ns < 0 ? 0 : (uint64_t)age_ns);
    weir_put(encoder, store->rings->next_serial);
    weir_put(encoder, store->registry->topic_count);
    for (uint32_t index = 0; index < store->registry->topic_count; index++) {
        encode_logs(store->registry->topics[index], encoder);
    }
    encode_groups(store, change, encoder);
    encode_ring_folder(store, encoder);
    encode_ends(store, encoder);
}

/* Returns whether the page cache that the last owner wrote to may be gone. */
static bool decode_clock(struct weir_store *store, struct weir_decoder *decoder,
                         struct weir_census *census)
{
    const uint64_t boot_id = weir_get(decoder, UINT64_MAX);
    const uint64_t device = weir_get(decoder, UINT64_MAX);
    const int64_t boot_ns = (int64_t)weir_get(decoder, MOST_AGE);
    const int64_t age_ns = (int64_t)weir_get(decoder, MOST_AGE);
    const int64_t now_ns = weir_sys_clock_ns(CLOCK_BOOTTIME);
    /* Of the time since, only what this boot has seen is certain. */
    if (boot_id == 0 || store->boot_id == 0) {
        weir_site_set_age(store->site, age_ns - now_ns);
    } else if (boot_id == store->boot_id) {
        weir_site_set_age(store->site, age_ns - weir_clock_earlier(boot_ns, now_ns));
    } else {
        weir_site_set_age(store->site, age_ns);
    }
    census->recorded_age_ns = age_ns;
    census->has_rebooted = boot_id != store->boot_id || boot_id == 0;
    return census->has_rebooted || device != store->site->device;
}

/* Returns their topic, if the catalog has it. */
static const struct weir_topic *decode_logs(struct weir_store *store, struct weir_decoder *decoder,
                                            bool was_cut)
{
    struct weir_topic *topic = weir_topic_with_id(store->registry, weir_get(decoder, UINT64_MAX));
    const bool is_live = weir_get(decoder, 1) != 0;
    uint64_t counts[2 + WEIR_TALLIES];
    for (size_t at = 0; at < sizeof counts / sizeof *counts; at++) {
        counts[at] = weir_get(decoder, UINT64_MAX);
    }
    if (topic != NULL) {
        weir_topic_set_live(topic, is_live);
        weir_share_restore_losses(&topic->share, counts[0], counts[1]);
        weir_topic_restore_refusals(topic, counts + 2);
    }
    const uint32_t partitions = weir_get32(decoder, WEIR_MAX_PARTITIONS);
    const uint32_t unclean = WEIR_PENDING_UNCLEAN | (was_cut ? WEIR_PENDING_CUT : 0);
    for (uint32_t partition = 0; partition < partitions && !decoder->has_failed; partition++) {
        struct weir_mark mark = {0};
        const uint32_t pending = weir_get32(decoder, WEIR_PENDING_UNCLEAN | WEIR_PENDING_CUT);
        decode_mark(&mark, decoder);
        if (topic != NULL && partition < topic->partitions) {
            /* A log that was offline at a clean close may still have a tail that is not synced. */
            weir_topic_set_pending(topic, partition,
                                   pending | (is_live || pending != 0 ? unclean : 0));
            weir_log_set_mark(weir_topic_log(topic, partition), &mark);
        }
    }
    return topic;
}

static bool decode_rings(struct weir_decoder *decoder, const struct weir_topic *topic,
                         struct weir_census *census)
{
    for (uint64_t id = weir_get(decoder, UINT64_MAX); id != 0; id = weir_get(decoder, UINT64_MAX)) {
        struct weir_known_ring *ring = weir_census_obtain(census, id);
        if (ring == NULL) {
            return false;
        }
        ring->is_recorded = true;
        ring->left_by_close = topic != NULL && !topic->is_live ? topic : NULL;
        ring->recorded.sequence = weir_get(decoder, UINT64_MAX);
        ring->recorded.position = weir_get32(decoder, UINT32_MAX);
        ring->recorded.window = weir_get32(decoder, UINT32_MAX);
        ring->recorded.done = weir_get32(decoder, UINT32_MAX);
    }
    return true;
}

static int decode_subscription(struct weir_store *store, struct weir_decoder *decoder,
                               const char *group_name, struct weir_error *error)
{
    char topic_name[WEIR_NAME_SIZE];
    struct weir_group *group = NULL;
    weir_get_text(decoder, topic_name, sizeof topic_name);
    const uint64_t id = weir_get(decoder, UINT64_MAX);
    const uint64_t topic_id = weir_get(decoder, UINT64_MAX);
    const uint32_t partitions = weir_get32(decoder, WEIR_MAX_PARTITIONS);
    const int code = weir_group_obtain(store->coordinator, group_name, &group, error);
    if (code < 0) {
        return code;
    }
    struct weir_topic *topic = weir_topic_named(store->registry, topic_name);
    const bool is_same =
        topic != NULL && topic->share.shelf.topic_id == topic_id && topic->partitions == partitions;
    struct weir_subscription *one = weir_group_subscribe(store->coordinator, group, topic_name);
    if (one == NULL ||
        !weir_subscription_bind(store->coordinator, one, topic, WEIR_COMMIT_REPLACED)) {
        return weir_fail_memory(error);
    }
    weir_subscription_restore(one, is_same || topic == NULL ? id : one->id);
    for (uint32_t partition = 0; partition < partitions && !decoder->has_failed; partition++) {
        struct weir_commit commit;
        weir_commit_decode(&commit, decoder);
        if (is_same) {
            weir_subscription_restore_commit(one, partition, &commit);
        }
    }
    return WEIR_OK;
}

static void decode_ring_folder(struct weir_store *store, struct weir_decoder *decoder,
                               struct weir_census *census)
{
    struct weir_fingerprint place;
    place.device = weir_get(decoder, UINT64_MAX);
    place.inode = weir_get(decoder, UINT64_MAX);
    place.birth_ns = weir_get(decoder, UINT64_MAX);
    place.path_hash = weir_get(decoder, UINT64_MAX);
    weir_ring_directory_recognise(store->rings, &place, weir_get(decoder, UINT64_MAX));
    census->first_serial = weir_get(decoder, INT64_MAX);
}

static void decode_ends(struct weir_store *store, struct weir_decoder *decoder)
{
    for (uint64_t id = weir_get(decoder, UINT64_MAX); id != 0; id = weir_get(decoder, UINT64_MAX)) {
        struct weir_topic *topic = weir_topic_with_id(store->registry, id);
        const uint32_t partitions = weir_get32(decoder, WEIR_MAX_PARTITIONS);
        for (uint32_t partition = 0; partition < partitions; partition++) {
            const uint64_t end = weir_get(decoder, UINT64_MAX);
            if (topic != NULL && partition < topic->partitions) {
                weir_topic_set_recorded_end(topic, partition, end);
            }
        }
    }
}

int weir_offsets_decode(struct weir_store *store, struct weir_decoder *decoder,
                        struct weir_census *census, struct weir_error *error)
{
    const bool was_cut = decode_clock(store, decoder, census);
    int code = WEIR_OK;
    census->next_serial = weir_get(decoder, INT64_MAX);
    weir_ring_directory_skip_serials(store->rings, census->next_serial);
    for (uint32_t left = weir_get32(decoder, WEIR_MAX_TOPICS); left > 0 && code == WEIR_OK;
         left--) {
        const struct weir_topic *topic = decode_logs(store, decoder, was_cut);
        code = decode_rings(decoder, topic, census) ? WEIR_OK : weir_fail_memory(error);
    }
    while (code == WEIR_OK) {
        char name[WEIR_NAME_SIZE];
        weir_get_text(decoder, name, sizeof name);
        if (weir_name_check(name, "group", NULL) < 0) {
            break;
        }
        code = decode_subscription(store, decoder, name, error);
    }
    /* Release 1.0 ends here, and names the rings' folder after the inode. */
    census->is_of_release_1 = decoder->next == decoder->end;
    census->first_serial = census->next_serial;
    if (code == WEIR_OK && !decoder->has_failed && !census->is_of_release_1) {
        decode_ring_folder(store, decoder, census);
        decode_ends(store, decoder);
    }
    if (code == WEIR_OK && decoder->has_failed) {
        return weir_fail(error, WEIR_E_DAMAGED,
                         "%s/offsets.0 passes its checksum but makes no sense", store->site->path);
    }
    return code;
}
