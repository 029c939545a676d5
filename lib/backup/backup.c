/*
 * The public calls on a backup.
 *
 * Opening puts a hold on the topics, then takes the commits, and last the ends. So every commit
 * lies within the copy, and what a topic keeps for one stays until it is copied. The partitions
 * take turns, but for one whose hold stands in a publisher's way.
 */
#include "backup/target.h"
#include "balancer/balancer.h"
#include "base/sized.h"
#include "quota/hold.h"
#include "store/offsets.h"
#include "topic/drain.h"

#define DEFAULT_HOLD_NS (5 * WEIR_SECOND)

/* For what is in the rings. A topic that cannot store is backed up all the same. */
#define DRAIN_NS WEIR_SECOND

struct weir_backup {
    struct weir_balancer *balancer;
    struct weir_backup_state state;
    struct weir_target target;
    struct weir_error failure; /* its code is 0 while there is none */
    uint64_t logs_left;
    uint32_t topic; /* this and `partition`: whose turn it was */
    uint32_t partition;
    bool holds;
    bool is_whole;
};

/* Under `admin`. */
static int take_topics(struct weir_backup *backup, int64_t hold_ns, struct weir_error *error)
{
    struct weir_balancer *balancer = backup->balancer;
    struct weir_backup_state *state = &backup->state;
    state->budget_bytes = atomic_load(&balancer->budget.total_bytes);
    state->broker_count = 1;
    state->topics = weir_sys_allocate(balancer->registry.topic_count * sizeof *state->topics);
    if (state->topics == NULL) {
        return weir_fail_memory(error);
    }
    backup->holds = true;
    while (state->topic_count < balancer->registry.topic_count) {
        struct weir_backup_topic *saved = &state->topics[state->topic_count];
        saved->topic = weir_topic_acquire(&balancer->registry,
                                          balancer->registry.topics[state->topic_count++]->name);
        saved->options = weir_budget_options(&balancer->budget, &saved->topic->quota);
        saved->exports = weir_sys_allocate(saved->options.partitions * sizeof *saved->exports);
        if (saved->exports == NULL) {
            return weir_fail_memory(error);
        }
        state->broker_count = (uint32_t)weir_max(state->broker_count, saved->options.replicas);
    }
    for (uint32_t id = 0; id < state->broker_count; id++) {
        state->broker_uids[id] = weir_sys_random();
    }
    weir_lock(&balancer->store.lock);
    for (uint32_t index = 0; index < state->topic_count; index++) {
        weir_hold_begin(&balancer->budget, &state->topics[index].topic->quota, hold_ns);
    }
    weir_offsets_take_groups(&balancer->store, &state->groups);
    weir_unlock(&balancer->store.lock);
    return state->groups.has_failed ? weir_fail_memory(error) : WEIR_OK;
}

/* Under `admin`. What was published before a commit is stored first, so the copy has both. */
static int take_ends(struct weir_backup *backup, struct weir_error *error)
{
    const struct weir_backup_state *state = &backup->state;
    const int64_t deadline_ns = weir_clock_deadline(DRAIN_NS);
    for (uint32_t index = 0; index < state->topic_count; index++) {
        (void)weir_flush_stored(state->topics[index].topic, NULL, deadline_ns, NULL);
    }
    for (uint32_t index = 0; index < state->topic_count; index++) {
        struct weir_backup_topic *saved = &state->topics[index];
        weir_offsets_take_counts(saved->topic, saved->counts);
        saved->duplicates = atomic_load(&saved->topic->duplicates);
        const int code = weir_target_begin_topic(&backup->target, saved, error);
        if (code < 0) {
            return code;
        }
        for (uint32_t partition = 0; partition < saved->options.partitions; partition++) {
            if (weir_export_is_done(&saved->exports[partition])) {
                weir_hold_advance(&saved->topic->quota, partition, UINT64_MAX);
            } else {
                backup->logs_left++;
            }
        }
    }
    return WEIR_OK;
}

static int begin(struct weir_backup *backup, const char *directory, int64_t hold_ns,
                 struct weir_error *error)
{
    struct weir_balancer *balancer = backup->balancer;
    int code = weir_target_open(&backup->target, &balancer->storage, directory, error);
    if (code < 0) {
        return code;
    }
    weir_lock(&balancer->admin);
    code = take_topics(backup, hold_ns != 0 ? hold_ns : DEFAULT_HOLD_NS, error);
    code = code < 0 ? code : take_ends(backup, error);
    weir_unlock(&balancer->admin);
    return code < 0 ? code : weir_target_make_brokers(&backup->target, &backup->state, error);
}

int weir_backup_open(struct weir_bus *bus, const char *directory,
                     const struct weir_backup_options *options, struct weir_backup **backup,
                     struct weir_error *error)
{
    struct weir_balancer *balancer = weir_bus_balancer(bus);
    struct weir_backup_options ours;
    if (backup == NULL) {
        return weir_fail(error, WEIR_E_INVALID, "the place for the backup is NULL");
    }
    *backup = NULL;
    int code = weir_balancer_check(balancer, true, error);
    if (code < 0 ||
        (code = weir_sized_read(&ours, sizeof ours, options, "weir_backup_options", error)) < 0) {
        return code;
    }
    if (ours.flags != 0) {
        return weir_fail(error, WEIR_E_INVALID, "the backup's options set an unknown flag");
    }
    struct weir_backup *made = weir_sys_allocate(sizeof *made);
    if (made == NULL) {
        return weir_fail_memory(error);
    }
    if (weir_balancer_set_backup(balancer, true)) {
        weir_sys_free(made);
        return weir_fail(error, WEIR_E_BUSY, "another backup of %s is under way",
                         balancer->storage.path);
    }
    made->balancer = balancer;
    code = begin(made, directory, ours.hold_timeout_ns, error);
    if (code < 0) {
        weir_backup_close(made);
        return code;
    }
    *backup = made;
    return WEIR_OK;
}

static bool has_work(const struct weir_backup *backup, uint32_t topic, uint32_t partition)
{
    const struct weir_backup_topic *saved = &backup->state.topics[topic];
    return partition < saved->options.partitions &&
           !weir_export_is_done(&saved->exports[partition]);
}

/* Some log has work left. */
static void pass_turn(struct weir_backup *backup)
{
    const struct weir_backup_state *state = &backup->state;
    for (uint32_t index = 0; index < state->topic_count; index++) {
        const uint32_t partition = weir_hold_pressed_log(&state->topics[index].topic->quota);
        if (has_work(backup, index, partition)) {
            backup->topic = index;
            backup->partition = partition;
            return;
        }
    }
    do {
        if (++backup->partition >= state->topics[backup->topic].options.partitions) {
            backup->topic = backup->topic + 1 < state->topic_count ? backup->topic + 1 : 0;
            backup->partition = 0;
        }
    } while (!has_work(backup, backup->topic, backup->partition));
}

/* After the copying, since either may have cost it messages. */
static int check_topic(const struct weir_topic *topic, struct weir_error *error)
{
    if (weir_topic_is_deleted(topic)) {
        return weir_topic_fail_deleted(topic, error);
    }
    return weir_hold_has_lapsed(&topic->quota)
               ? weir_fail(error, WEIR_E_FULL,
                           "the backup was too slow for the topic \"%s\", which needed the room "
                           "of messages that were not yet copied",
                           topic->name)
               : WEIR_OK;
}

static int copy_piece(struct weir_backup *backup, struct weir_error *error)
{
    pass_turn(backup);
    const struct weir_backup_topic *saved = &backup->state.topics[backup->topic];
    struct weir_export *export = &saved->exports[backup->partition];
    const int code = weir_export_step(export, weir_topic_log(saved->topic, backup->partition),
                                      &backup->target.logs, error);
    const int verdict = check_topic(saved->topic, error);
    if (code < 0 || verdict < 0) {
        return verdict < 0 ? verdict : code;
    }
    const bool is_done = weir_export_is_done(export);
    backup->logs_left -= is_done;
    weir_hold_advance(&saved->topic->quota, backup->partition, is_done ? UINT64_MAX : export->next);
    return WEIR_OK;
}

static void end_holds(struct weir_backup *backup)
{
    for (uint32_t index = 0; index < backup->state.topic_count && backup->holds; index++) {
        weir_hold_end(&backup->state.topics[index].topic->quota);
    }
    backup->holds = false;
}

static void advance(struct weir_backup *backup)
{
    struct weir_error cause;
    const bool is_last = backup->logs_left == 0;
    if (is_last) {
        end_holds(backup);
    }
    const int code = is_last ? weir_target_finish(&backup->target, &backup->balancer->store,
                                                  &backup->state, &cause)
                             : copy_piece(backup, &cause);
    if (code < 0) {
        backup->failure = cause;
        end_holds(backup);
    }
    backup->is_whole = is_last && code == WEIR_OK;
}

int weir_backup_step(struct weir_backup *backup, struct weir_backup_progress *progress,
                     struct weir_error *error)
{
    if (backup == NULL) {
        return weir_fail(error, WEIR_E_INVALID, "the backup is NULL");
    }
    int code = weir_balancer_check(backup->balancer, true, error);
    if (code < 0) {
        return code;
    }
    if (!backup->is_whole && backup->failure.code == WEIR_OK) {
        advance(backup);
    }
    if (progress != NULL) {
        code = weir_sized_write(progress, &backup->target.logs.progress, sizeof *progress,
                                "weir_backup_progress", error);
    }
    if (backup->failure.code < 0) {
        return weir_fail_with(error, &backup->failure);
    }
    return code < 0 ? code : !backup->is_whole;
}

void weir_backup_close(struct weir_backup *backup)
{
    if (backup == NULL || weir_balancer_check(backup->balancer, true, NULL) < 0) {
        return;
    }
    struct weir_backup_state *state = &backup->state;
    end_holds(backup);
    weir_target_close(&backup->target, state, backup->is_whole);
    for (uint32_t index = 0; index < state->topic_count; index++) {
        weir_topic_release(state->topics[index].topic);
        weir_sys_free(state->topics[index].exports);
    }
    weir_sys_free(state->topics);
    weir_encoder_destroy(&state->groups);
    (void)weir_balancer_set_backup(backup->balancer, false);
    weir_sys_free(backup);
}
