#include "store/offsets.h"

#include "base/name.h"
#include "group/group.h"
#include "log/load.h"
#include "log/sync.h"
#include "ring/directory.h"
#include "store/id_file.h"
#include "topic/producer_ring.h"

#define MOST_RECORDED_OFFSET (UINT64_C(1) << 62U)
#define MOST_AGE (INT64_MAX / 4)

static void encode_log_checkpoint(const struct weir_log_checkpoint *checkpoint,
                                  struct weir_encoder *encoder)
{
    weir_put(encoder, checkpoint->start);
    weir_put(encoder, checkpoint->synced.offset);
    weir_put(encoder, checkpoint->synced.salt);
    weir_put(encoder, checkpoint->synced.position);
    weir_put(encoder, checkpoint->last_append_ns < 0 ? 0 : (uint64_t)checkpoint->last_append_ns);
    weir_put(encoder, checkpoint->losses.count);
    for (uint32_t at = 0; at < checkpoint->losses.count; at++) {
        weir_put(encoder, checkpoint->losses.notes[at].from);
        weir_put(encoder, checkpoint->losses.notes[at].to);
        weir_put(encoder, checkpoint->losses.notes[at].reason);
    }
}

static void decode_log_checkpoint(struct weir_log_checkpoint *checkpoint,
                                  struct weir_decoder *decoder)
{
    checkpoint->start = weir_get(decoder, MOST_RECORDED_OFFSET);
    checkpoint->synced.offset = weir_get(decoder, MOST_RECORDED_OFFSET);
    checkpoint->synced.salt = weir_get32(decoder, UINT32_MAX);
    checkpoint->synced.position = weir_get32(decoder, UINT32_MAX);
    checkpoint->last_append_ns = (int64_t)weir_get(decoder, INT64_MAX);
    checkpoint->losses.count = weir_get32(decoder, WEIR_LOSSES);
    for (uint32_t at = 0; at < checkpoint->losses.count; at++) {
        checkpoint->losses.notes[at].from = weir_get(decoder, MOST_RECORDED_OFFSET);
        checkpoint->losses.notes[at].to = weir_get(decoder, MOST_RECORDED_OFFSET);
        checkpoint->losses.notes[at].reason = weir_get32(decoder, WEIR_LOSS_AT_RISK);
    }
}

/* After the logs' checkpoints, so that a ring's progress covers every record before them. */
static void encode_rings(struct weir_topic *topic, struct weir_encoder *encoder)
{
    weir_lock(&topic->rings_lock);
    for (const struct weir_producer_ring *producer_ring = topic->producer_rings;
         producer_ring != NULL; producer_ring = producer_ring->next) {
        const struct weir_progress progress = weir_ring_progress(&producer_ring->ring);
        weir_put(encoder, producer_ring->ring.identity.producer_id);
        weir_put(encoder, progress.sequence);
        weir_put(encoder, progress.position);
        weir_put(encoder, progress.window);
        weir_put(encoder, progress.done);
    }
    weir_unlock(&topic->rings_lock);
    weir_put(encoder, 0);
}

void weir_offsets_take_counts(const struct weir_topic *topic, uint64_t counts[WEIR_TOPIC_COUNTS])
{
    counts[0] = atomic_load(&topic->quota.evicted);
    counts[1] = atomic_load(&topic->quota.expired);
    for (uint32_t refusal = 0; refusal < WEIR_REFUSAL_KINDS; refusal++) {
        counts[2 + refusal] = atomic_load(&topic->refusals[refusal]);
    }
}

static void encode_topic(const struct weir_topic *topic, bool is_live,
                         const uint64_t counts[WEIR_TOPIC_COUNTS], struct weir_encoder *encoder)
{
    weir_put(encoder, topic->quota.topic_files.topic_id);
    weir_put(encoder, is_live);
    for (uint32_t at = 0; at < WEIR_TOPIC_COUNTS; at++) {
        weir_put(encoder, counts[at]);
    }
    weir_put(encoder, topic->partitions);
}

static void encode_logs(struct weir_topic *topic, struct weir_encoder *encoder)
{
    uint64_t counts[WEIR_TOPIC_COUNTS];
    weir_offsets_take_counts(topic, counts);
    encode_topic(topic, topic->is_live, counts, encoder);
    for (uint32_t partition = 0; partition < topic->partitions; partition++) {
        struct weir_log *log = weir_topic_log(topic, partition);
        struct weir_log_checkpoint checkpoint;
        /* First, since loading clears it only once the log shows what came of it. */
        weir_put(encoder, atomic_load(&topic->placements[partition].pending));
        weir_log_take_checkpoint(log, &checkpoint, &topic->pending_checkpoints[partition]);
        encode_log_checkpoint(&checkpoint, encoder);
    }
    encode_rings(topic, encoder);
}

/*
 * Also after the logs' checkpoints, so that the commits are no older than a log's start, which they
 * allowed to move.
 */
static void encode_groups(struct weir_store *store, const struct weir_change *change,
                          struct weir_encoder *encoder)
{
    weir_lock(&store->registry->lock);
    for (const struct weir_group *group = store->coordinator->groups; group != NULL;
         group = group->next) {
        for (const struct weir_subscription *subscription = group->subscriptions;
             subscription != NULL && group->name[0] != '\0' && group != change->group;
             subscription = subscription->next) {
            weir_put_text(encoder, group->name);
            weir_put_text(encoder, subscription->topic_name);
            weir_put(encoder, subscription->id);
            weir_put(encoder, subscription->topic == NULL
                                  ? 0
                                  : subscription->topic->quota.topic_files.topic_id);
            weir_put(encoder, subscription->partitions);
            for (uint32_t partition = 0; partition < subscription->partitions; partition++) {
                const struct weir_assignment *assignment = &subscription->assignments[partition];
                weir_commit_encode(subscription == change->subscription && assignment->is_fenced
                                       ? &change->commits[partition]
                                       : &assignment->commit,
                                   encoder);
            }
        }
    }
    weir_unlock(&store->registry->lock);
    weir_put_text(encoder, "");
}

static void encode_ring_directory(struct weir_fingerprint fingerprint, uint64_t token,
                                  uint64_t first_serial, struct weir_encoder *encoder)
{
    weir_put(encoder, fingerprint.device);
    weir_put(encoder, fingerprint.inode);
    weir_put(encoder, fingerprint.created_ns);
    weir_put(encoder, fingerprint.path_hash);
    weir_put(encoder, token);
    weir_put(encoder, first_serial);
}

/* After the rings' progress, so that they cover every record that has left a ring. */
static void encode_ends(const struct weir_store *store, struct weir_encoder *encoder)
{
    for (uint32_t index = 0; index < store->registry->topic_count; index++) {
        const struct weir_topic *topic = store->registry->topics[index];
        if (!topic->is_live) {
            continue;
        }
        weir_put(encoder, topic->quota.topic_files.topic_id);
        weir_put(encoder, topic->partitions);
        for (uint32_t partition = 0; partition < topic->partitions; partition++) {
            weir_put(encoder, atomic_load(&weir_topic_log(topic, partition)->end));
        }
    }
    weir_put(encoder, 0);
}

static void encode_clock(const struct weir_store *store, struct weir_encoder *encoder)
{
    const int64_t boot_ns = weir_sys_clock_ns(CLOCK_BOOTTIME);
    const int64_t age_ns = atomic_load(&store->storage->age_base_ns) + boot_ns;
    weir_put(encoder, store->boot_id);
    weir_put(encoder, store->storage->device);
    weir_put(encoder, (uint64_t)boot_ns);
    weir_put(encoder, age_ns < 0 ? 0 : (uint64_t)age_ns);
}

void weir_offsets_encode(struct weir_store *store, const struct weir_change *change,
                         struct weir_encoder *encoder)
{
    weir_assert(weir_holds_rank(WEIR_RANK_CATALOG));
    encode_clock(store, encoder);
    weir_put(encoder, store->rings->next_serial);
    weir_put(encoder, store->registry->topic_count);
    for (uint32_t index = 0; index < store->registry->topic_count; index++) {
        encode_logs(store->registry->topics[index], encoder);
    }
    encode_groups(store, change, encoder);
    encode_ring_directory(weir_ring_directory_fingerprint(store->rings), store->rings->token,
                          store->rings->first_serial, encoder);
    encode_ends(store, encoder);
    weir_id_files_encode(store, change, encoder);
}

void weir_offsets_take_groups(struct weir_store *store, struct weir_encoder *groups)
{
    weir_assert(weir_holds_rank(WEIR_RANK_CATALOG));
    encode_groups(store, &(struct weir_change){0}, groups);
}

/* As a clean close leaves them: no topic is live, and there has been no ring. */
void weir_offsets_encode_backup(const struct weir_store *store,
                                const struct weir_backup_state *state, struct weir_encoder *encoder)
{
    encode_clock(store, encoder);
    weir_put(encoder, 0); /* the next serial of a ring */
    weir_put(encoder, state->topic_count);
    for (uint32_t index = 0; index < state->topic_count; index++) {
        const struct weir_backup_topic *saved = &state->topics[index];
        encode_topic(saved->topic, false, saved->counts, encoder);
        for (uint32_t partition = 0; partition < saved->options.partitions; partition++) {
            weir_put(encoder, 0); /* what is pending */
            encode_log_checkpoint(&saved->exports[partition].checkpoint, encoder);
        }
        weir_put(encoder, 0); /* the end of its rings */
    }
    weir_put_bytes(encoder, state->groups.bytes, state->groups.size);
    encode_ring_directory((struct weir_fingerprint){0}, 0, 0, encoder);
    weir_put(encoder, 0); /* the end of the live topics */
    weir_id_files_encode_backup(state, encoder);
}

/* Returns whether the page cache that the last owner wrote to may be gone. */
static bool decode_clock(struct weir_store *store, struct weir_decoder *decoder,
                         struct weir_recovered_state *recovered_state)
{
    const uint64_t boot_id = weir_get(decoder, UINT64_MAX);
    const uint64_t device = weir_get(decoder, UINT64_MAX);
    const int64_t boot_ns = (int64_t)weir_get(decoder, MOST_AGE);
    const int64_t age_ns = (int64_t)weir_get(decoder, MOST_AGE);
    const int64_t now_ns = weir_sys_clock_ns(CLOCK_BOOTTIME);
    /* Of the time since, only what this boot has seen is certain. */
    if (boot_id == 0 || store->boot_id == 0) {
        weir_storage_set_age(store->storage, age_ns - now_ns);
    } else if (boot_id == store->boot_id) {
        weir_storage_set_age(store->storage, age_ns - weir_clock_earlier(boot_ns, now_ns));
    } else {
        weir_storage_set_age(store->storage, age_ns);
    }
    recovered_state->recorded_age_ns = age_ns;
    recovered_state->has_rebooted = boot_id != store->boot_id || boot_id == 0;
    return recovered_state->has_rebooted || device != store->storage->device;
}

/* Returns the logs' topic, if the catalog has it. */
static const struct weir_topic *decode_logs(struct weir_store *store, struct weir_decoder *decoder,
                                            bool had_power_cut)
{
    struct weir_topic *topic = weir_topic_with_id(store->registry, weir_get(decoder, UINT64_MAX));
    const bool is_live = weir_get(decoder, 1) != 0;
    uint64_t counts[WEIR_TOPIC_COUNTS];
    for (uint32_t at = 0; at < WEIR_TOPIC_COUNTS; at++) {
        counts[at] = weir_get(decoder, UINT64_MAX);
    }
    if (topic != NULL) {
        weir_topic_set_live(topic, is_live);
        weir_quota_restore_losses(&topic->quota, counts[0], counts[1]);
        weir_topic_restore_refusals(topic, counts + 2);
    }
    const uint32_t partitions = weir_get32(decoder, WEIR_MAX_PARTITIONS);
    const uint32_t unclean = WEIR_PENDING_UNCLEAN | (had_power_cut ? WEIR_PENDING_CUT : 0);
    for (uint32_t partition = 0; partition < partitions && !decoder->has_failed; partition++) {
        struct weir_log_checkpoint checkpoint = {0};
        const uint32_t pending =
            weir_get32(decoder, WEIR_PENDING_UNCLEAN | WEIR_PENDING_CUT | WEIR_PENDING_UNEVEN);
        decode_log_checkpoint(&checkpoint, decoder);
        if (topic != NULL && partition < topic->partitions) {
            /* A log that was offline at a clean close may still have a tail that is not synced. */
            weir_topic_set_pending(topic, partition,
                                   pending | (is_live || pending != 0 ? unclean : 0));
            if (pending != 0 && store->storage->is_read_only) {
                weir_topic_set_live(topic, true);
            }
            weir_log_restore_checkpoint(weir_topic_log(topic, partition), &checkpoint);
        }
    }
    return topic;
}

static bool decode_rings(struct weir_decoder *decoder, const struct weir_topic *topic,
                         struct weir_recovered_state *recovered_state)
{
    for (uint64_t id = weir_get(decoder, UINT64_MAX); id != 0; id = weir_get(decoder, UINT64_MAX)) {
        struct weir_known_ring *ring = weir_recovered_state_obtain(recovered_state, id);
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
    const bool is_same = topic != NULL && topic->quota.topic_files.topic_id == topic_id &&
                         topic->partitions == partitions;
    struct weir_subscription *subscription =
        weir_group_subscribe(store->coordinator, group, topic_name);
    if (subscription == NULL ||
        !weir_subscription_bind(store->coordinator, subscription, topic, WEIR_COMMIT_REPLACED)) {
        return weir_fail_memory(error);
    }
    weir_subscription_restore(subscription, is_same || topic == NULL ? id : subscription->id);
    for (uint32_t partition = 0; partition < partitions && !decoder->has_failed; partition++) {
        struct weir_commit commit;
        weir_commit_decode(&commit, decoder);
        if (is_same) {
            weir_subscription_restore_commit(subscription, partition, &commit);
        }
    }
    return WEIR_OK;
}

static void decode_ring_directory(struct weir_store *store, struct weir_decoder *decoder,
                                  struct weir_recovered_state *recovered_state)
{
    struct weir_fingerprint fingerprint;
    fingerprint.device = weir_get(decoder, UINT64_MAX);
    fingerprint.inode = weir_get(decoder, UINT64_MAX);
    fingerprint.created_ns = weir_get(decoder, UINT64_MAX);
    fingerprint.path_hash = weir_get(decoder, UINT64_MAX);
    weir_ring_directory_recognise(store->rings, &fingerprint, weir_get(decoder, UINT64_MAX));
    recovered_state->first_serial = weir_get(decoder, INT64_MAX);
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
                        struct weir_recovered_state *recovered_state,
                        struct weir_reporter *reporter, struct weir_error *error)
{
    const bool had_power_cut = decode_clock(store, decoder, recovered_state);
    int code = WEIR_OK;
    recovered_state->next_serial = weir_get(decoder, INT64_MAX);
    weir_ring_directory_skip_serials(store->rings, recovered_state->next_serial);
    for (uint32_t left = weir_get32(decoder, WEIR_MAX_TOPICS); left > 0 && code == WEIR_OK;
         left--) {
        const struct weir_topic *topic = decode_logs(store, decoder, had_power_cut);
        code = decode_rings(decoder, topic, recovered_state) ? WEIR_OK : weir_fail_memory(error);
    }
    while (code == WEIR_OK) {
        char name[WEIR_NAME_SIZE];
        weir_get_text(decoder, name, sizeof name);
        if (weir_name_check(name, "group", NULL) < 0) {
            break;
        }
        code = decode_subscription(store, decoder, name, error);
    }
    /* Release 1.0 ends here, and names the rings' directory after the inode. */
    recovered_state->is_of_release_1 = decoder->next == decoder->end;
    recovered_state->first_serial = recovered_state->next_serial;
    if (code == WEIR_OK && !decoder->has_failed && !recovered_state->is_of_release_1) {
        decode_ring_directory(store, decoder, recovered_state);
        decode_ends(store, decoder);
        code = weir_id_files_decode(store, decoder, reporter, error);
    }
    if (code == WEIR_OK && decoder->has_failed) {
        return weir_fail(error, WEIR_E_DAMAGED,
                         "%s/offsets.0 passes its checksum but makes no sense",
                         store->storage->path);
    }
    return code;
}
