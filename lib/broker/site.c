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
        atomic_init(&site->brokers[volume].directory, -1);
    }
}

void weir_site_destroy(struct weir_site *site)
{
    for (uint32_t volume = 0; volume < WEIR_MAX_BROKERS; volume++) {
        if (site->brokers[volume].directory >= 0) {
            weir_sys_close(site->brokers[volume].directory);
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
        if (!atomic_exchange(&site->brokers[volume].has_chores, true)) {
            weir_work_wake(site->work, WEIR_SLOT_KEEPERS + volume);
        }
    }
}

int64_t weir_site_age_ns(const struct weir_site *site)
{
    return atomic_load(&site->age_base_ns) + weir_sys_clock_ns(CLOCK_BOOTTIME);
}

void weir_site_set_age(struct weir_site *site, int64_t age_at_boot_ns)
{
    site->age_base_ns = age_at_boot_ns;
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
    memcpy(path, site->brokers[volume].path, WEIR_PATH_SIZE);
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

void weir_site_take_online(struct weir_site *site, uint32_t volume)
{
    site->online |= weir_bit(volume);
}

void weir_site_take_offline(struct weir_site *site, uint32_t volume,
                            const struct weir_error *problem)
{
    weir_lock(&site->ledger_lock);
    site->brokers[volume].problem = *problem;
    weir_unlock(&site->ledger_lock);
    if ((atomic_fetch_and(&site->online, ~weir_bit(volume)) & weir_bit(volume)) != 0) {
        weir_work_ask_checkpoint(site->work);
        weir_work_wake(site->work, WEIR_SLOT_KEEPERS + volume);
    }
}

bool weir_site_is_outside(struct weir_site *site, uint32_t broker)
{
    weir_lock(&site->ledger_lock);
    const bool is_outside = site->brokers[broker].location[0] == '/';
    weir_unlock(&site->ledger_lock);
    return is_outside;
}
