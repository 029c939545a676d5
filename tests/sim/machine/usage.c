#include "usage.h"

#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "trial.h"
#include "volumes.h"

#define BLOCK_BYTES 4096

/* Opening can truncate, and renaming can replace. */
#define CALL_RESIZE ((CALL_CHANGE & ~CALL_SYNC) | CALL_OPEN_WRITE)

static int64_t volume_bytes[VOLUMES + 1];
static bool is_counted[VOLUMES + 1];
static int64_t budget;
static bool is_excused;
static bool is_lowered;
static int64_t bytes_before;

static int64_t bytes_of(const struct stat *status)
{
    if (status->st_nlink == 0) {
        return 0;
    }
    return S_ISDIR(status->st_mode)
               ? BLOCK_BYTES
               : (status->st_size + BLOCK_BYTES - 1) / BLOCK_BYTES * BLOCK_BYTES;
}

static int64_t bytes_at(int directory, const char *path)
{
    struct stat status;
    return fstatat(directory, path, &status, AT_EMPTY_PATH) == 0 ? bytes_of(&status) : 0;
}

static int64_t measure(const struct seam_call *call)
{
    return bytes_at(call->fd, call->path) +
           (call->kind == CALL_RENAME ? bytes_at(call->fd, call->old_path) : 0);
}

static int64_t total(void)
{
    int64_t bytes = 0;
    for (uint32_t volume = 0; volume < VOLUMES; volume++) {
        bytes += is_counted[volume] ? volume_bytes[volume] : 0;
    }
    return bytes;
}

static int count_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)type;
    /* The directory in which the rings' own is made is not the store's. */
    if (walk->level > 1) {
        volume_bytes[volume_of(path + sizeof ".")] += bytes_of(status);
    }
    return 0;
}

void usage_recount(void)
{
    for (uint32_t volume = 0; volume < VOLUMES; volume++) {
        volume_bytes[volume] = 0;
    }
    REQUIRE(nftw(".", count_entry, 8, FTW_PHYS) == 0, "cannot count the files");
}

int64_t usage_bytes_of(uint32_t volume)
{
    return volume_bytes[volume];
}

void usage_owe(int64_t bytes)
{
    is_lowered = is_lowered || total() + bytes > budget;
}

void usage_excuse(void)
{
    is_excused = total() > budget;
}

bool usage_is_excused(void)
{
    return is_excused || is_lowered;
}

void usage_set_budget(uint64_t budget_bytes)
{
    is_lowered = is_lowered || (int64_t)budget_bytes < budget;
    budget = (int64_t)budget_bytes;
}

void usage_end_lowering(void)
{
    is_lowered = false;
}

void usage_count_volume(uint32_t volume, bool counts)
{
    const bool is_new = counts && !is_counted[volume];
    is_counted[volume] = counts;
    if (is_new) {
        usage_excuse();
    }
}

void usage_before(const struct seam_call *call)
{
    if ((call->kind & CALL_RESIZE) != 0) {
        bytes_before = measure(call);
    }
}

void usage_after(const struct seam_call *call, uint32_t volume)
{
    const bool is_write_in_place =
        call->kind == CALL_WRITE && (int64_t)(call->position + call->size) <= bytes_before;
    if ((call->kind & CALL_RESIZE) == 0 || is_write_in_place) {
        return;
    }
    const int64_t growth = measure(call) - bytes_before;
    volume_bytes[volume] += growth;
    is_excused = is_excused && total() > budget;
    PROMISE("budget", growth <= 0 || !is_counted[volume] || usage_is_excused() || total() <= budget,
            "%s takes the store to %" PRId64 " bytes, of a budget of %" PRId64, call->name, total(),
            budget);
}
