#include "broker/site.h"

#include "base/crc32c.h"
#include "os/stamp.h"
#include "os/sys.h"

#define DEFAULT_MAPPED_BYTES (96 * WEIR_MIB)
#define MOST_OPEN_FILES 256U

static uint32_t default_open_files(void)
{
    return (uint32_t)weir_min(weir_max(weir_sys_descriptor_limit() / 4, 4), MOST_OPEN_FILES);
}

void weir_site_init(struct weir_site *site, struct weir_work *work,
                    const struct weir_bus_options *options)
{
    site->work = work;
    site->directory = -1;
    site->is_read_only = (options->flags & WEIR_OPEN_READ_ONLY) != 0;
    site->may_map = !site->is_read_only && (options->flags & WEIR_OPEN_PREAD) == 0;
    site->append_mode = options->append_mode;
    site->has_counter = weir_stamper_is_possible();
    site->can_fence_others = !site->is_read_only && weir_fence_prepare();
    weir_cache_init(&site->cache,
                    options->open_files != 0 ? options->open_files : default_open_files(),
                    options->mapped_bytes != 0 ? options->mapped_bytes : DEFAULT_MAPPED_BYTES);
    weir_mutex_init(&site->ledger_lock, WEIR_RANK_STORAGE);
    site->has_fast_crc = weir_crc32c_is_fast();
    for (uint32_t volume = 0; volume < WEIR_MAX_BROKERS; volume++) {
        atomic_init(&site->volumes[volume].directory, -1);
    }
}

void weir_site_destroy(struct weir_site *site)
{
    for (uint32_t volume = 0; volume < WEIR_MAX_BROKERS; volume++) {
        if (site->volumes[volume].directory >= 0) {
            weir_sys_close(site->volumes[volume].directory);
        }
        weir_claim_drop(&site->brokers[volume].claim);
    }
    weir_claim_drop(&site->claim);
    if (site->directory >= 0) {
        weir_sys_close(site->directory);
    }
    weir_mutex_destroy(&site->ledger_lock);
    weir_cache_destroy(&site->cache);
}

void weir_site_give_chores(struct weir_site *site, uint32_t volumes)
{
    for (; volumes != 0; volumes &= volumes - 1) {
        const uint32_t volume = weir_bit_first(volumes);
        if (!atomic_exchange(&site->volumes[volume].has_chores, true)) {
            weir_work_wake(site->work, WEIR_SLOT_KEEPERS + volume);
        }
    }
}

int64_t weir_site_age_ns(const struct weir_site *site)
{
    return atomic_load(&site->age_base_ns) + weir_sys_clock_ns(CLOCK_BOOTTIME);
}

void weir_site_age_at_least(struct weir_site *site, int64_t age_ns)
{
    const int64_t now_ns = weir_site_age_ns(site);
    /* No true age comes near the end of the range, and sums must stay within it. */
    if (age_ns > now_ns && age_ns < INT64_MAX / 4) {
        atomic_fetch_add(&site->age_base_ns, age_ns - now_ns);
    }
}

void weir_site_path(struct weir_site *site, uint32_t volume, char path[WEIR_PATH_SIZE])
{
    weir_lock(&site->ledger_lock);
    memcpy(path, site->volumes[volume].path, WEIR_PATH_SIZE);
    weir_unlock(&site->ledger_lock);
}

int weir_site_fail(struct weir_site *site, uint32_t volume, int result, const char *action,
                   const char *path, struct weir_error *error)
{
    char root[WEIR_PATH_SIZE];
    weir_site_path(site, volume, root);
    site->culprit = volume;
    return weir_fail_system(error, result, "cannot %s %s/%s", action, root, path);
}

void weir_site_take_offline(struct weir_site *site, uint32_t volume,
                            const struct weir_error *problem)
{
    weir_lock(&site->ledger_lock);
    site->volumes[volume].problem = *problem;
    weir_unlock(&site->ledger_lock);
    if ((atomic_fetch_and(&site->online, ~weir_bit(volume)) & weir_bit(volume)) != 0) {
        weir_work_ask_checkpoint(site->work);
        weir_work_wake(site->work, WEIR_SLOT_KEEPERS + volume);
    }
}

bool weir_site_pay(struct weir_site *site, uint64_t bytes, bool must)
{
    weir_lock(&site->ledger_lock);
    const bool pays = must || bytes <= weir_less(site->budget_bytes, site->promised_bytes);
    if (pays) {
        site->used_bytes += bytes;
        site->promised_bytes += bytes;
    }
    weir_unlock(&site->ledger_lock);
    return pays;
}

void weir_site_refund(struct weir_site *site, uint64_t bytes)
{
    weir_lock(&site->ledger_lock);
    site->used_bytes -= bytes;
    site->promised_bytes -= bytes;
    weir_unlock(&site->ledger_lock);
}

static uint64_t room_of(const struct weir_shelf *shelf)
{
    const struct weir_site *site = shelf->site;
    const uint64_t shared = weir_less(site->budget_bytes, site->promised_bytes);
    const uint64_t own = weir_less(shelf->reserve_bytes, shelf->disk_bytes);
    return weir_min(weir_min(shared + own, weir_less(site->budget_bytes, site->used_bytes)),
                    weir_less(shelf->limit_bytes, shelf->disk_bytes));
}

static void book(struct weir_shelf *shelf, uint64_t disk_bytes, uint64_t reserve_bytes)
{
    struct weir_site *site = shelf->site;
    site->used_bytes += disk_bytes - shelf->disk_bytes;
    site->promised_bytes +=
        weir_max(disk_bytes, reserve_bytes) - weir_max(shelf->disk_bytes, shelf->reserve_bytes);
    shelf->disk_bytes = disk_bytes;
    shelf->reserve_bytes = reserve_bytes;
}

bool weir_shelf_pay(struct weir_shelf *shelf, uint64_t bytes, bool must)
{
    weir_lock(&shelf->site->ledger_lock);
    const bool pays = must || bytes <= room_of(shelf);
    if (pays) {
        book(shelf, shelf->disk_bytes + bytes, shelf->reserve_bytes);
    }
    weir_unlock(&shelf->site->ledger_lock);
    return pays;
}

void weir_shelf_refund(struct weir_shelf *shelf, uint64_t bytes)
{
    weir_lock(&shelf->site->ledger_lock);
    book(shelf, shelf->disk_bytes - bytes, shelf->reserve_bytes);
    weir_unlock(&shelf->site->ledger_lock);
}

uint64_t weir_shelf_room(struct weir_shelf *shelf)
{
    weir_lock(&shelf->site->ledger_lock);
    const uint64_t room = room_of(shelf);
    weir_unlock(&shelf->site->ledger_lock);
    return room;
}

uint64_t weir_shelf_disk(struct weir_shelf *shelf)
{
    weir_lock(&shelf->site->ledger_lock);
    const uint64_t disk_bytes = shelf->disk_bytes;
    weir_unlock(&shelf->site->ledger_lock);
    return disk_bytes;
}

void weir_shelf_set_limits(struct weir_shelf *shelf, uint64_t limit_bytes, uint64_t reserve_bytes)
{
    weir_lock(&shelf->site->ledger_lock);
    shelf->limit_bytes = limit_bytes;
    book(shelf, shelf->disk_bytes, reserve_bytes);
    weir_unlock(&shelf->site->ledger_lock);
}

bool weir_site_is_outside(struct weir_site *site, uint32_t broker)
{
    weir_lock(&site->ledger_lock);
    const bool is_outside = site->brokers[broker].location[0] == '/';
    weir_unlock(&site->ledger_lock);
    return is_outside;
}
