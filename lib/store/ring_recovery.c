#include "store/ring_recovery.h"

#include <inttypes.h>

#include "base/name.h"
#include "ring/roster.h"
#include "topic/replay.h"

struct ring_recovery {
    struct weir_store *store;
    struct weir_recovered_state *recovered_state;
    struct weir_reporter *reporter;
    struct weir_error *error;
    int code;
};

static int keep_ring(struct weir_topic *topic, struct weir_producer_ring *producer_ring,
                     const char *name, struct weir_reporter *reporter, struct weir_error *error)
{
    struct weir_registry *registry = topic->registry;
    const struct weir_ring *ring = &producer_ring->ring;
    if (!weir_replay_adopt(topic, producer_ring)) {
        weir_producer_ring_free(producer_ring);
        return weir_fail_memory(error);
    }
    const struct weir_finding finding = {.kind = WEIR_FOUND_REPLAY,
                                         .topic = topic->name,
                                         .count = ring->writer.sequence - ring->progress.sequence -
                                                  ring->progress.done};
    weir_report(reporter, finding, "%s/%s holds up to %" PRIu64 " accepted messages for \"%s\"",
                registry->rings->path, name, finding.count, topic->name);
    return WEIR_OK;
}

/* Nobody can say which partitions the messages were for, so each gets a gap. */
static void report_lost(const struct ring_recovery *recovery, const struct weir_topic *topic,
                        const char *name, const char *fate, uint32_t missing)
{
    const struct weir_store *store = recovery->store;
    for (uint32_t index = 0; index < store->registry->topic_count; index++) {
        struct weir_topic *victim = store->registry->topics[index];
        const bool is_affected = topic == NULL ? victim->is_live : victim == topic;
        for (uint32_t partition = 0; is_affected && partition < victim->partitions; partition++) {
            weir_topic_set_pending(victim, partition, WEIR_PENDING_UNCLEAN | WEIR_PENDING_CUT);
        }
    }
    const struct weir_finding finding = {
        .kind = WEIR_FOUND_UNCLEAN, .topic = topic == NULL ? NULL : topic->name, .count = missing};
    weir_report(recovery->reporter, finding,
                "the ring %s/%s is %s, and accepted messages may be lost", store->rings->path, name,
                fate);
}

static void note_uneven_copies(struct weir_topic *topic, uint32_t missed)
{
    for (uint32_t partition = 0; partition < topic->partitions; partition++) {
        if ((atomic_load(&weir_topic_log(topic, partition)->current) & missed) != 0) {
            weir_topic_set_pending(topic, partition,
                                   atomic_load(&topic->placements[partition].pending) |
                                       WEIR_PENDING_UNCLEAN | WEIR_PENDING_UNEVEN);
        }
    }
}

/* Returns the ring's topic if the ring has anything for it. */
static struct weir_topic *examine_ring(const struct ring_recovery *recovery, struct weir_ring *ring,
                                       const char *name, struct weir_known_ring *known)
{
    struct weir_store *store = recovery->store;
    struct weir_topic *topic = weir_topic_with_id(store->registry, ring->identity.topic_id);
    if (ring->identity.serial < INT64_MAX) {
        weir_ring_directory_skip_serials(store->rings, ring->identity.serial + 1);
    }
    /* A checkpoint that is younger than a ring and does not list it saw it drained and removed. */
    if (topic == NULL ||
        (!known->is_recorded && ring->identity.serial < recovery->recovered_state->next_serial)) {
        return NULL;
    }
    const uint32_t missing = weir_ring_recover(ring, known->is_recorded ? &known->recorded : NULL);
    if (missing > 0) {
        report_lost(recovery, topic, name, "damaged", missing);
    }
    note_uneven_copies(topic, weir_ring_missed(ring));
    weir_recovered_state_expect(recovery->recovered_state, known, topic, ring);
    return weir_ring_used(ring) > 0 ? topic : NULL;
}

/* Returns whether it may be there, and gives its topic if that is certain. */
static bool find_in_roster(const struct weir_store *store, uint64_t producer_id,
                           const struct weir_topic **topic)
{
    struct stat status;
    for (uint32_t index = 0; index < store->registry->topic_count; index++) {
        const uint64_t topic_id = store->registry->topics[index]->quota.topic_files.topic_id;
        const int result = weir_sys_stat(store->storage->directory,
                                         weir_roster_ring(producer_id, topic_id).text, &status);
        if (result != -ENOENT) {
            *topic = result == 0 ? store->registry->topics[index] : *topic;
            return true;
        }
    }
    return false;
}

/* A file that is no ring, and that nothing knows of, was caught in the making by a kill. */
static void report_if_in_use(const struct ring_recovery *recovery,
                             const struct weir_known_ring *known, const struct weir_mapped *file,
                             const char *name)
{
    const struct weir_ring ring = {.memory = file->memory};
    const struct weir_topic *topic = known->left_by_close;
    if (find_in_roster(recovery->store, known->producer_id, &topic) || known->is_recorded ||
        (file->memory != NULL && weir_ring_written(&ring) != 0)) {
        report_lost(recovery, topic, name, "damaged", 0);
    }
}

static int adopt_ring(const struct ring_recovery *recovery, const char *name, uint64_t producer_id)
{
    struct weir_store *store = recovery->store;
    struct weir_known_ring *known =
        weir_recovered_state_obtain(recovery->recovered_state, producer_id);
    struct weir_producer_ring *producer_ring = known == NULL ? NULL : weir_producer_ring_allocate();
    if (producer_ring == NULL) {
        return weir_fail_memory(recovery->error);
    }
    const int result = weir_mapped_open(&producer_ring->file, store->rings->fd, name);
    if (result < 0 && result != -EINVAL && result != -EISDIR) {
        weir_producer_ring_free(producer_ring);
        return weir_fail_system(recovery->error, result, "cannot open the ring %s/%s",
                                store->rings->path, name);
    }
    struct weir_topic *topic = NULL;
    if (result == 0 &&
        weir_ring_attach(&producer_ring->ring, producer_ring->file.memory,
                         producer_ring->file.size) &&
        producer_ring->ring.identity.producer_id == producer_id) {
        topic = examine_ring(recovery, &producer_ring->ring, name, known);
    } else {
        report_if_in_use(recovery, known, &producer_ring->file, name);
    }
    known->has_file = true;
    known->is_kept = topic != NULL;
    if (topic != NULL) {
        return keep_ring(topic, producer_ring, name, recovery->reporter, recovery->error);
    }
    weir_producer_ring_free(producer_ring);
    return WEIR_OK;
}

static int visit_ring(void *context, int directory, const char *name)
{
    struct ring_recovery *recovery = context;
    const char *rest = name;
    uint64_t producer_id = 0;
    (void)directory;
    if (weir_name_number(&rest, 16, 16, &producer_id) && strcmp(rest, ".ring") == 0) {
        recovery->code = adopt_ring(recovery, name, producer_id);
    }
    return recovery->code < 0;
}

/* A power cut may have brought back an entry that was removed, and gives its own gap. */
static int visit_roster_entry(void *context, int directory, const char *name)
{
    const struct ring_recovery *recovery = context;
    uint64_t producer_id = 0;
    uint64_t topic_id = 0;
    (void)directory;
    if (recovery->recovered_state->has_rebooted || recovery->recovered_state->is_of_release_1 ||
        !weir_roster_parse_ring(name, &producer_id, &topic_id)) {
        return 0;
    }
    const struct weir_known_ring *known =
        weir_recovered_state_find(recovery->recovered_state, producer_id);
    const struct weir_topic *topic = weir_topic_with_id(recovery->store->registry, topic_id);
    if (topic != NULL && topic->is_live && (known == NULL || !known->has_file)) {
        report_lost(recovery, topic, weir_producer_ring_name(producer_id).text, "missing", 0);
    }
    return 0;
}

/* Their topics count as closed, so neither the roster nor a reboot would give a gap. */
static void check_rings_left_by_close(const struct ring_recovery *recovery)
{
    for (size_t index = 0; index < recovery->recovered_state->count; index++) {
        const struct weir_known_ring *known = &recovery->recovered_state->rings[index];
        if (known->left_by_close != NULL && !known->has_file) {
            report_lost(recovery, known->left_by_close,
                        weir_producer_ring_name(known->producer_id).text, "missing", 0);
        }
    }
}

int weir_ring_recovery_adopt(struct weir_store *store, struct weir_recovered_state *recovered_state,
                             struct weir_reporter *reporter, struct weir_error *error)
{
    struct ring_recovery recovery = {store, recovered_state, reporter, error, WEIR_OK};
    int result = store->rings->fd < 0
                     ? 0
                     : weir_directory_list(store->rings->fd, ".", visit_ring, &recovery);
    if (result != 0) {
        return result < 0 ? weir_fail_system(error, result, "cannot list %s", store->rings->path)
                          : recovery.code;
    }
    check_rings_left_by_close(&recovery);
    result =
        weir_directory_list(store->storage->directory, WEIR_ROSTER, visit_roster_entry, &recovery);
    return result < 0 ? weir_fail_system(error, result, "cannot list %s/" WEIR_ROSTER,
                                         store->storage->path)
                      : WEIR_OK;
}

static int sweep_roster_entry(void *context, int directory, const char *name)
{
    const struct weir_recovered_state *recovered_state = context;
    uint64_t producer_id = 0;
    uint64_t topic_id = 0;
    if (!weir_roster_parse_ring(name, &producer_id, &topic_id)) {
        return 0;
    }
    const struct weir_known_ring *known = weir_recovered_state_find(recovered_state, producer_id);
    return known != NULL && known->is_kept ? 0 : weir_file_remove(directory, name);
}

void weir_ring_recovery_sweep(const struct weir_store *store,
                              const struct weir_recovered_state *recovered_state)
{
    struct weir_recovered_state view = *recovered_state;
    if (weir_directory_list(store->storage->directory, WEIR_ROSTER, sweep_roster_entry, &view) <
        0) {
        return;
    }
    for (size_t index = 0; index < recovered_state->count; index++) {
        const struct weir_known_ring *known = &recovered_state->rings[index];
        if (known->has_file && !known->is_kept) {
            (void)weir_file_remove(store->rings->fd,
                                   weir_producer_ring_name(known->producer_id).text);
        }
    }
}
