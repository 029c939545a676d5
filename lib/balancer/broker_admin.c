/* The public calls on brokers. */
#include "balancer/balancer.h"
#include "base/sized.h"
#include "broker/attach.h"
#include "broker/identity.h"
#include "log/load.h"
#include "os/file.h"
#include "quota/room.h"
#include "store/checkpoint.h"
#include "store/footprint.h"
#include "store/recover.h"
#include "store/topic_directory.h"
#include "topic/move.h"
#include "topic/placement.h"

static bool has_broker(const _Atomic uint32_t *mask, uint32_t id)
{
    return (atomic_load(mask) & weir_bit(id)) != 0;
}

/* Under the registry's lock. */
static uint32_t count_copies(const struct weir_balancer *balancer, uint32_t broker)
{
    weir_assert(weir_holds(&balancer->registry.lock));
    uint32_t count = 0;
    for (uint32_t index = 0; index < balancer->registry.topic_count; index++) {
        const struct weir_topic *topic = balancer->registry.topics[index];
        for (uint32_t partition = 0; partition < topic->partitions; partition++) {
            const uint32_t copies = atomic_load(&weir_topic_log(topic, partition)->current);
            count += (copies & weir_bit(broker)) != 0;
        }
    }
    return count;
}

static uint32_t load_level(const struct weir_balancer *balancer, const struct weir_broker *broker)
{
    const uint64_t own[3] = {atomic_load(&broker->bytes), atomic_load(&broker->messages),
                             atomic_load(&broker->readers)};
    uint64_t all[3] = {0};
    uint64_t level = 0;
    uint64_t measures = 0;
    for (uint32_t rest = atomic_load(&balancer->storage.known); rest != 0; rest &= rest - 1) {
        const struct weir_broker *other = &balancer->storage.brokers[weir_bit_first(rest)];
        all[0] += atomic_load(&other->bytes);
        all[1] += atomic_load(&other->messages);
        all[2] += atomic_load(&other->readers);
    }
    for (size_t at = 0; at < 3; at++) {
        level += all[at] == 0 ? 0 : weir_min(own[at] * 100 / all[at], 100);
        measures += all[at] != 0;
    }
    return measures == 0 ? 0 : (uint32_t)(level / measures);
}

static void describe_broker(struct weir_balancer *balancer, uint32_t id,
                            struct weir_listing *listing)
{
    const struct weir_broker *broker = &balancer->storage.brokers[id];
    struct weir_broker_info info = {.id = id,
                                    .state = has_broker(&balancer->storage.leaving, id)
                                                 ? WEIR_BROKER_STATE_LEAVING
                                                 : WEIR_BROKER_STATE_ONLINE,
                                    .readers = atomic_load(&broker->readers),
                                    .load_level = load_level(balancer, broker),
                                    .messages = atomic_load(&broker->messages),
                                    .bytes = atomic_load(&broker->bytes),
                                    .read_bytes = atomic_load(&broker->read_bytes),
                                    .syncs = atomic_load(&broker->syncs),
                                    .sync_total_ns = atomic_load(&broker->sync_total_ns),
                                    .sync_max_ns = atomic_load(&broker->sync_max_ns)};
    weir_lock(&balancer->storage.lock);
    memcpy(info.path, broker->path, sizeof info.path);
    if (!has_broker(&balancer->storage.online, id)) {
        info.state = WEIR_BROKER_STATE_OFFLINE;
        memcpy(info.problem, broker->problem.text, sizeof info.problem);
    }
    weir_unlock(&balancer->storage.lock);
    weir_lock(&balancer->registry.lock);
    info.flags = atomic_load(&balancer->storage.brokers[id].flags);
    info.partitions = count_copies(balancer, id);
    weir_unlock(&balancer->registry.lock);
    weir_listing_add(listing, &info, sizeof info);
}

int weir_broker_list(struct weir_balancer *balancer, struct weir_broker_info *brokers,
                     size_t capacity, size_t stride, struct weir_error *error)
{
    struct weir_listing listing;
    int code = weir_balancer_check(balancer, false, error);
    if (code < 0 || (code = weir_listing_start(&listing, brokers, capacity, stride, error)) < 0) {
        return code;
    }
    for (uint32_t rest = atomic_load(&balancer->storage.known); rest != 0; rest &= rest - 1) {
        describe_broker(balancer, weir_bit_first(rest), &listing);
    }
    return (int)listing.count;
}

/* Without `is_final` the catalog may name it after all, so it keeps its files. */
static void forget_broker(struct weir_balancer *balancer, uint32_t id, bool is_final)
{
    weir_assert(weir_holds(&balancer->admin));
    const int directory = atomic_load(&balancer->storage.brokers[id].directory);
    const bool removes = is_final && has_broker(&balancer->storage.online, id);
    weir_storage_forget_broker(&balancer->storage, id);
    for (uint32_t index = 0; removes && index < balancer->registry.topic_count; index++) {
        (void)weir_topic_directory_remove(
            directory, balancer->registry.topics[index]->quota.topic_files.directory_name);
    }
    if (removes) {
        weir_metadata_file_remove(balancer->store.catalog.name, directory);
        weir_metadata_file_remove(balancer->store.offsets.name, directory);
        (void)weir_identity_remove(directory);
    }
    weir_work_clear_broker(&balancer->work, id);
}

/* Records that a broker is added or removed, and then makes it so. */
static int toggle_broker(struct weir_balancer *balancer, uint32_t id, struct weir_error *error)
{
    weir_lock(&balancer->store.lock);
    const int code = weir_checkpoint_change(
        &balancer->store, &(struct weir_change){.toggled_brokers = weir_bit(id)}, error);
    if (code == WEIR_OK) {
        weir_storage_set_known(&balancer->storage, id, !has_broker(&balancer->storage.known, id));
        weir_placement_forget_unknown(&balancer->registry);
        weir_footprint_update(&balancer->store);
    }
    weir_unlock(&balancer->store.lock);
    return code;
}

static int checkpoint(struct weir_balancer *balancer, struct weir_error *error)
{
    weir_lock(&balancer->store.lock);
    const int code = weir_checkpoint(&balancer->store, error);
    weir_unlock(&balancer->store.lock);
    return code;
}

static int start_broker(struct weir_balancer *balancer, uint32_t id, const char *location,
                        struct weir_error *error)
{
    const int code = weir_work_start(&balancer->work, WEIR_SLOT_BROKERS + id, error);
    if (code < 0 || has_broker(&balancer->storage.online, id)) {
        return code;
    }
    return weir_broker_attach(&balancer->storage.brokers[id], &balancer->storage, location, false,
                              NULL, error);
}

static int make_broker(struct weir_balancer *balancer, const char *location, uint32_t flags,
                       struct weir_error *error)
{
    const int made = weir_storage_create_broker(&balancer->storage, balancer->store.store_id,
                                                location, flags, error);
    if (made < 0) {
        return made;
    }
    const uint32_t id = (uint32_t)made;
    int code = start_broker(balancer, id, location, error);
    if (code < 0 || (code = weir_recover_broker(&balancer->store, id, error)) < 0 ||
        (code = toggle_broker(balancer, id, error)) < 0) {
        forget_broker(balancer, id, code != WEIR_E_IN_DOUBT);
        return code;
    }
    /* For its mirror. */
    weir_storage_ask_maintenance(&balancer->storage, weir_bit(id));
    return made;
}

static int add_new(struct weir_balancer *balancer, const char *location, uint32_t flags,
                   struct weir_error *error)
{
    struct weir_account claim;
    weir_lock(&balancer->store.lock);
    const uint64_t bytes = weir_footprint_of_broker(&balancer->store, location);
    weir_unlock(&balancer->store.lock);
    int code = weir_topic_directories_require_none(&balancer->store, location, error);
    if (code < 0 ||
        (code = weir_room_begin(&balancer->budget, &claim, bytes, (struct weir_shortage){0},
                                "another broker", error)) < 0) {
        return code;
    }
    code = make_broker(balancer, location, flags, error);
    weir_room_end(&balancer->budget, &claim);
    return code;
}

/* Once it is attached, its copies serve and may be written, so there is no way back. */
static int take_back(struct weir_balancer *balancer, uint32_t id, const char *location,
                     uint32_t flags, struct weir_error *error)
{
    const bool was_online = has_broker(&balancer->storage.online, id);
    struct weir_error cause;
    int code = start_broker(balancer, id, location, error);
    if (code < 0) {
        return code;
    }
    weir_lock(&balancer->store.lock);
    weir_storage_place_broker(&balancer->storage, id, location, flags);
    weir_storage_set_leaving(&balancer->storage, id, false);
    weir_footprint_update(&balancer->store);
    weir_unlock(&balancer->store.lock);
    weir_broker_choose_access(&balancer->storage.brokers[id], &balancer->storage);
    code = was_online ? WEIR_OK : weir_recover_broker(&balancer->store, id, &cause);
    if (code < 0 || checkpoint(balancer, &cause) < 0) {
        return weir_checkpoint_fail_in_doubt(error, &cause);
    }
    return (int)id;
}

/* A working broker goes on writing where it is, so a copy of it would fall behind unnoticed. */
static int check_same_place(struct weir_balancer *balancer, uint32_t id, const char *location,
                            struct weir_error *error)
{
    struct stat working;
    struct stat named;
    if (!has_broker(&balancer->storage.online, id)) {
        return WEIR_OK;
    }
    int result = weir_sys_stat(atomic_load(&balancer->storage.brokers[id].directory), "", &working);
    const int directory =
        result < 0 ? result : weir_directory_open(balancer->storage.directory, location);
    result = directory < 0 ? directory : weir_sys_stat(directory, "", &named);
    if (directory >= 0) {
        weir_sys_close(directory);
    }
    if (result < 0) {
        return weir_fail_system(error, result, "cannot compare %s with broker %u", location, id);
    }
    return working.st_dev == named.st_dev && working.st_ino == named.st_ino
               ? WEIR_OK
               : weir_fail(error, WEIR_E_EXISTS, "%s is a copy of broker %u, which is online at %s",
                           location, id, balancer->storage.brokers[id].path);
}

/* Returns WEIR_MAX_BROKERS if there is none. */
static uint32_t offline_broker_at(const struct weir_balancer *balancer, const char *location)
{
    uint32_t rest = atomic_load(&balancer->storage.known) & ~atomic_load(&balancer->storage.online);
    while (rest != 0 &&
           strcmp(balancer->storage.brokers[weir_bit_first(rest)].location, location) != 0) {
        rest &= rest - 1;
    }
    return rest == 0 ? WEIR_MAX_BROKERS : weir_bit_first(rest);
}

/* Without identity files, only its place and its topics' ids can tell which broker this is. */
static int add_anonymous(struct weir_balancer *balancer, const char *location, uint32_t flags,
                         struct weir_error *error)
{
    const uint32_t id = offline_broker_at(balancer, location);
    const int is_ours = id == WEIR_MAX_BROKERS
                            ? 0
                            : weir_topic_directories_are_ours(&balancer->store, location, error);
    if (is_ours <= 0) {
        return is_ours < 0 ? is_ours : add_new(balancer, location, flags, error);
    }
    const int result = weir_storage_write_identity(&balancer->storage, location,
                                                   &balancer->storage.brokers[id].identity);
    return result < 0 ? weir_fail_system(error, result, "cannot write to the broker %s", location)
                      : take_back(balancer, id, location, flags, error);
}

static int add_broker(struct weir_balancer *balancer, const char *location, uint32_t flags,
                      struct weir_error *error)
{
    weir_assert(weir_holds(&balancer->admin));
    struct weir_identity identity = {0};
    const int sound = weir_storage_identify(&balancer->storage, location, &identity, error);
    if (sound <= 0) {
        return sound < 0 ? sound : add_anonymous(balancer, location, flags, error);
    }
    if (identity.store_id != balancer->store.store_id) {
        return weir_fail(error, WEIR_E_EXISTS, "%s is a broker of another store", location);
    }
    if (!has_broker(&balancer->storage.known, identity.id) ||
        balancer->storage.brokers[identity.id].identity.uid != identity.uid) {
        return add_new(balancer, location, flags, error);
    }
    const int code = check_same_place(balancer, identity.id, location, error);
    return code < 0 ? code : take_back(balancer, identity.id, location, flags, error);
}

int weir_broker_add(struct weir_balancer *balancer, const char *directory, uint32_t flags,
                    struct weir_error *error)
{
    char location[WEIR_PATH_SIZE];
    int code = weir_balancer_check(balancer, true, error);
    if (code < 0 ||
        (code = weir_storage_locate(&balancer->storage, directory, location, error)) < 0) {
        return code;
    }
    if ((flags & ~WEIR_BROKER_REMOVABLE) != 0) {
        return weir_fail(error, WEIR_E_INVALID, "the broker's flags hold an unknown one");
    }
    weir_lock(&balancer->admin);
    code = add_broker(balancer, location, flags, error);
    weir_unlock(&balancer->admin);
    return code;
}

static int check_known(const struct weir_balancer *balancer, uint32_t id, struct weir_error *error)
{
    return id < WEIR_MAX_BROKERS && has_broker(&balancer->storage.known, id)
               ? WEIR_OK
               : weir_fail(error, WEIR_E_NOT_FOUND, "%s has no broker %u", balancer->storage.path,
                           id);
}

static int check_removable(const struct weir_balancer *balancer, uint32_t id,
                           struct weir_error *error)
{
    const uint32_t others =
        weir_bit_count(weir_placement_hosts(&balancer->registry) & ~weir_bit(id));
    if (others == 0) {
        return weir_fail(error, WEIR_E_LIMIT, "no other working broker could take the copies of %u",
                         id);
    }
    for (uint32_t index = 0; index < balancer->registry.topic_count; index++) {
        const struct weir_topic *topic = balancer->registry.topics[index];
        if (atomic_load(&topic->replicas) > others) {
            return weir_fail(error, WEIR_E_LIMIT,
                             "\"%s\" has %u replicas, and %u brokers would be left", topic->name,
                             (uint32_t)atomic_load(&topic->replicas), others);
        }
        for (uint32_t partition = 0; partition < topic->partitions; partition++) {
            const struct weir_log *log = weir_topic_log(topic, partition);
            if ((atomic_load(&log->current) & weir_bit(id)) != 0 && weir_log_serving(log) == 0) {
                return weir_fail(error, WEIR_E_OFFLINE,
                                 "broker %u is offline and has the only current copy of %s/%u", id,
                                 topic->name, partition);
            }
        }
    }
    return WEIR_OK;
}

static void set_leaving(struct weir_balancer *balancer, uint32_t id, bool is_leaving)
{
    weir_lock(&balancer->store.lock);
    weir_storage_set_leaving(&balancer->storage, id, is_leaving);
    weir_unlock(&balancer->store.lock);
    weir_work_ask_checkpoint(&balancer->work);
}

static uint64_t catalog_written(struct weir_balancer *balancer)
{
    weir_lock(&balancer->store.lock);
    const uint64_t written = balancer->store.catalog.pair.written;
    weir_unlock(&balancer->store.lock);
    return written;
}

/* Returns WEIR_E_AGAIN while the broker still has a copy that counts. */
static int try_remove(struct weir_balancer *balancer, uint32_t id, struct weir_error *error)
{
    weir_assert(weir_holds(&balancer->admin));
    int code = check_known(balancer, id, error);
    if (code < 0 || (code = check_removable(balancer, id, error)) < 0) {
        return code;
    }
    code = weir_moves_set_aside(&balancer->registry,
                                weir_moves_largest(&balancer->registry, weir_bit(id)), error);
    if (code < 0) {
        return code;
    }
    if (!has_broker(&balancer->storage.leaving, id)) {
        set_leaving(balancer, id, true);
    }
    if (!weir_placement_is_settled(&balancer->registry)) {
        return WEIR_E_AGAIN;
    }
    weir_lock(&balancer->registry.lock);
    const bool is_empty = count_copies(balancer, id) == 0;
    weir_unlock(&balancer->registry.lock);
    if (!is_empty) {
        return WEIR_E_AGAIN;
    }
    code = toggle_broker(balancer, id, error);
    if (code == WEIR_OK) {
        forget_broker(balancer, id, true);
    }
    return code;
}

static int try_rebalance(struct weir_balancer *balancer, uint32_t unused, struct weir_error *error)
{
    (void)unused;
    if (!weir_placement_is_settled(&balancer->registry)) {
        return WEIR_E_AGAIN;
    }
    const int code = weir_placement_start_move(&balancer->registry, error);
    return code > 0 ? WEIR_E_AGAIN : code;
}

/* Tries again after each piece of background work, until that work fails or the time is up. */
static int retry_until_done(struct weir_balancer *balancer,
                            int (*attempt)(struct weir_balancer *, uint32_t, struct weir_error *),
                            uint32_t id, int64_t timeout_ns, struct weir_error *error)
{
    const int64_t deadline_ns = weir_clock_deadline(timeout_ns);
    uint32_t failures[WEIR_BACKGROUND_KINDS];
    int code = weir_balancer_check(balancer, true, error);
    for (uint32_t kind = 0; code == WEIR_OK && kind < WEIR_BACKGROUND_KINDS; kind++) {
        failures[kind] = weir_work_failures(&balancer->work, kind);
    }
    while (code == WEIR_OK) {
        const uint32_t seen = weir_event_read(&balancer->work.progress);
        weir_lock(&balancer->admin);
        code = attempt(balancer, id, error);
        weir_unlock(&balancer->admin);
        if (code != WEIR_E_AGAIN) {
            return code;
        }
        if (weir_clock_remaining(deadline_ns) == 0) {
            return weir_fail(error, WEIR_E_AGAIN, "copies are still being moved");
        }
        weir_work_await(&balancer->work, &balancer->work.progress, seen, deadline_ns);
        code = WEIR_OK;
        for (uint32_t kind = 0; code == WEIR_OK && kind < WEIR_BACKGROUND_KINDS; kind++) {
            code = weir_work_fresh_error(&balancer->work, kind, failures[kind], error);
        }
    }
    return code;
}

/* The copies that have moved stay where they are, and no more follow. */
static int call_off_removal(struct weir_balancer *balancer, uint32_t id, uint64_t written,
                            const struct weir_error *cause, struct weir_error *error)
{
    weir_lock(&balancer->admin);
    const bool is_leaving = has_broker(&balancer->storage.leaving, id);
    set_leaving(balancer, id, false);
    weir_moves_give_back(&balancer->registry);
    const bool may_be_recorded = is_leaving && catalog_written(balancer) != written;
    const bool is_in_doubt = may_be_recorded && checkpoint(balancer, NULL) < 0;
    weir_unlock(&balancer->admin);
    return is_in_doubt ? weir_checkpoint_fail_in_doubt(error, cause) : weir_fail_with(error, cause);
}

int weir_broker_remove(struct weir_balancer *balancer, uint32_t broker, int64_t timeout_ns,
                       struct weir_error *error)
{
    struct weir_error cause;
    int code = weir_balancer_check(balancer, true, error);
    if (code < 0 || (code = check_known(balancer, broker, error)) < 0) {
        return code;
    }
    const bool was_leaving = has_broker(&balancer->storage.leaving, broker);
    const uint64_t written = catalog_written(balancer);
    code = retry_until_done(balancer, try_remove, broker, timeout_ns, &cause);
    if (code == WEIR_OK || code == WEIR_E_AGAIN || was_leaving) {
        return code < 0 ? weir_fail_with(error, &cause) : WEIR_OK;
    }
    return call_off_removal(balancer, broker, written, &cause, error);
}

int weir_broker_rebalance(struct weir_balancer *balancer, int64_t timeout_ns,
                          struct weir_error *error)
{
    return retry_until_done(balancer, try_rebalance, 0, timeout_ns, error);
}

static int promote_topic(struct weir_store *store, struct weir_topic *topic, uint32_t id,
                         struct weir_error *error)
{
    int count = 0;
    for (uint32_t partition = 0; partition < topic->partitions; partition++) {
        struct weir_log *log = weir_topic_log(topic, partition);
        weir_lock(&topic->registry->lock);
        const bool is_placed = (topic->placements[partition].placed & weir_bit(id)) != 0;
        weir_unlock(&topic->registry->lock);
        if (weir_log_serving(log) != 0 || !is_placed) {
            continue;
        }
        weir_topic_set_pending(topic, partition, WEIR_PENDING_UNCLEAN | WEIR_PENDING_CUT);
        weir_log_promote(log, id);
        count++;
    }
    const int code = count == 0 ? WEIR_OK : weir_recover_logs(store, topic, NULL, error);
    return code < 0 ? code : count;
}

/* A copy that has been promoted may be written at once, so there is no way back. */
static int promote(struct weir_balancer *balancer, uint32_t id, struct weir_error *error)
{
    weir_assert(weir_holds(&balancer->admin));
    struct weir_error cause;
    int count = 0;
    for (uint32_t index = 0; index < balancer->registry.topic_count; index++) {
        const int promoted =
            promote_topic(&balancer->store, balancer->registry.topics[index], id, &cause);
        if (promoted < 0) {
            return weir_checkpoint_fail_in_doubt(error, &cause);
        }
        count += promoted;
    }
    weir_storage_note_change(&balancer->storage);
    if (checkpoint(balancer, &cause) < 0) {
        return weir_checkpoint_fail_in_doubt(error, &cause);
    }
    return count;
}

int weir_broker_promote(struct weir_balancer *balancer, uint32_t broker, struct weir_error *error)
{
    int code = weir_balancer_check(balancer, true, error);
    if (code < 0) {
        return code;
    }
    weir_lock(&balancer->admin);
    code = check_known(balancer, broker, error);
    if (code == WEIR_OK && !has_broker(&balancer->storage.online, broker)) {
        code = weir_fail(error, WEIR_E_OFFLINE, "broker %u is offline", broker);
    }
    code = code < 0 ? code : promote(balancer, broker, error);
    weir_unlock(&balancer->admin);
    return code;
}
