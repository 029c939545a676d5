#include "broker/storage.h"

#include "base/crc32c.h"
#include "os/stamp.h"
#include "os/sys.h"

#define DEFAULT_MAPPED_BYTES (96 * WEIR_MIB)
#define MOST_OPEN_FILES 256U

static uint32_t default_open_files(void)
{
    return (uint32_t)weir_min(weir_max(weir_sys_descriptor_limit() / 4, 4), MOST_OPEN_FILES);
}

void weir_storage_init(struct weir_storage *storage, struct weir_work *work,
                       const struct weir_bus_options *options)
{
    storage->work = work;
    storage->directory = -1;
    storage->is_read_only = (options->flags & WEIR_OPEN_READ_ONLY) != 0;
    storage->may_map = !storage->is_read_only && (options->flags & WEIR_OPEN_PREAD) == 0;
    storage->append_mode = options->append_mode;
    storage->has_counter = weir_stamper_is_possible();
    storage->can_fence_others = !storage->is_read_only && weir_fence_prepare();
    weir_cache_init(&storage->cache,
                    options->open_files != 0 ? options->open_files : default_open_files(),
                    options->mapped_bytes != 0 ? options->mapped_bytes : DEFAULT_MAPPED_BYTES);
    weir_accounts_init(&storage->accounts);
    weir_mutex_init(&storage->lock, WEIR_RANK_STORAGE);
    storage->has_fast_crc = weir_crc32c_is_fast();
    for (uint32_t broker = 0; broker < WEIR_MAX_BROKERS; broker++) {
        atomic_init(&storage->brokers[broker].directory, -1);
    }
}

void weir_storage_destroy(struct weir_storage *storage)
{
    for (uint32_t broker = 0; broker < WEIR_MAX_BROKERS; broker++) {
        const int directory = weir_storage_broker_fd(storage, broker);
        if (directory >= 0) {
            weir_sys_close(directory);
        }
        weir_claim_drop(&storage->brokers[broker].claim);
    }
    weir_claim_drop(&storage->claim);
    if (storage->directory >= 0) {
        weir_sys_close(storage->directory);
    }
    weir_mutex_destroy(&storage->lock);
    weir_accounts_destroy(&storage->accounts);
    weir_cache_destroy(&storage->cache);
}

void weir_storage_set_upgraded(struct weir_storage *storage)
{
    atomic_store(&storage->is_upgraded, true);
}

void weir_storage_ask_maintenance(struct weir_storage *storage, uint32_t brokers)
{
    for (; brokers != 0; brokers &= brokers - 1) {
        const uint32_t broker = weir_bit_first(brokers);
        if (!atomic_exchange(&storage->brokers[broker].has_maintenance, true)) {
            weir_work_wake(storage->work, WEIR_SLOT_BROKERS + broker);
        }
    }
}

int64_t weir_storage_age_ns(const struct weir_storage *storage)
{
    return atomic_load(&storage->age_base_ns) + weir_sys_clock_ns(CLOCK_BOOTTIME);
}

struct weir_moment weir_storage_now(const struct weir_storage *storage)
{
    /* A machine without a battery starts in 1970 or 2000, until it learns the time. */
    const int64_t year_2020_ns = 1577836800 * WEIR_SECOND;
    const int64_t age_ns = weir_storage_age_ns(storage);
    const int64_t wall_ns = weir_clock_wall_ns();
    return (struct weir_moment){age_ns < 0 ? 0 : age_ns, wall_ns < year_2020_ns ? 0 : wall_ns};
}

int64_t weir_storage_time_left(const struct weir_storage *storage,
                               const struct weir_message *message)
{
    const uint8_t *deadline = weir_extras_of(message).deadline;
    return deadline == NULL ? WEIR_FOREVER
                            : weir_deadline_left_ns(deadline, weir_storage_now(storage));
}

void weir_storage_set_age(struct weir_storage *storage, int64_t age_at_boot_ns)
{
    atomic_store(&storage->age_base_ns, age_at_boot_ns);
}

void weir_storage_age_at_least(struct weir_storage *storage, int64_t age_ns)
{
    /* No true age comes near the end of the range, and sums must stay within it. */
    if (age_ns < 0 || age_ns >= INT64_MAX / 4 || storage->is_age_settled) {
        return;
    }
    const int64_t least_ns = age_ns - weir_sys_clock_ns(CLOCK_BOOTTIME);
    int64_t base_ns = atomic_load(&storage->age_base_ns);
    while (base_ns < least_ns &&
           !atomic_compare_exchange_weak(&storage->age_base_ns, &base_ns, least_ns)) {
    }
}

void weir_storage_settle_age(struct weir_storage *storage)
{
    storage->is_age_settled = true;
}

void weir_storage_path(struct weir_storage *storage, uint32_t broker, char path[WEIR_PATH_SIZE])
{
    weir_assert(broker < WEIR_MAX_BROKERS);
    weir_lock(&storage->lock);
    memcpy(path, storage->brokers[broker].path, WEIR_PATH_SIZE);
    weir_unlock(&storage->lock);
}

void weir_storage_begin_transit(struct weir_storage *storage)
{
    atomic_fetch_add(&storage->transits, 1);
}

void weir_storage_end_transit(struct weir_storage *storage, bool had_file)
{
    atomic_fetch_add(&storage->ended_transits, had_file);
    atomic_fetch_sub(&storage->transits, 1);
    if (atomic_load(&storage->is_transit_awaited) &&
        atomic_exchange(&storage->is_transit_awaited, false)) {
        weir_work_announce_progress(storage->work);
    }
}

bool weir_storage_await_transit(struct weir_storage *storage)
{
    if (atomic_load(&storage->transits) == 0) {
        return false;
    }
    atomic_store(&storage->is_transit_awaited, true);
    return atomic_load(&storage->transits) != 0;
}

int weir_storage_fail(struct weir_storage *storage, uint32_t broker, int result, const char *action,
                      const char *path, struct weir_error *error)
{
    char root[WEIR_PATH_SIZE];
    weir_storage_path(storage, broker, root);
    atomic_store(&storage->failed_broker, broker);
    return weir_fail_system(error, result, "cannot %s %s/%s", action, root, path);
}

void weir_storage_note_change(struct weir_storage *storage)
{
    atomic_fetch_add(&storage->epoch, 1);
    weir_work_wake_drainers(storage->work);
}

void weir_storage_take_online(struct weir_storage *storage, uint32_t broker)
{
    weir_assert(broker < WEIR_MAX_BROKERS);
    atomic_fetch_or(&storage->online, weir_bit(broker));
    weir_storage_note_change(storage);
}

void weir_storage_take_offline(struct weir_storage *storage, uint32_t broker,
                               const struct weir_error *problem)
{
    weir_assert(broker < WEIR_MAX_BROKERS);
    weir_lock(&storage->lock);
    storage->brokers[broker].problem = *problem;
    weir_unlock(&storage->lock);
    const uint32_t were_online = atomic_fetch_and(&storage->online, ~weir_bit(broker));
    if ((were_online & weir_bit(broker)) != 0) {
        weir_storage_note_change(storage);
        weir_work_wake(storage->work, WEIR_SLOT_BROKERS + broker);
    }
}

bool weir_storage_is_outside(struct weir_storage *storage, uint32_t broker)
{
    weir_lock(&storage->lock);
    const bool is_outside = storage->brokers[broker].location[0] == '/';
    weir_unlock(&storage->lock);
    return is_outside;
}
