#include "machine.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "descriptors.h"
#include "disk.h"
#include "faults.h"
#include "locks.h"
#include "record.h"
#include "system.h"
#include "usage.h"
#include "volumes.h"

#define MAGIC_TMPFS 0x01021994U

#define REWRITTEN_NAME_LEAST 64 /* no other name is as long */

static struct dice dice;
static struct disk *disk;
static struct seam_filter ignored;
static uint32_t crash_kinds;
static uint32_t crash_countdown;
static uint32_t emptying_odds;                   /* 0 for never */
static _Thread_local char path[SHORT_PATH_SIZE]; /* of the call that is being made */

static void count_towards_crash(const struct seam_call *call)
{
    if ((call->kind & crash_kinds) != 0 && crash_countdown > 0 && --crash_countdown == 0) {
        scheduler_stop();
    }
}

static bool has_emptied_directory(const struct seam_call *call)
{
    char old_path[SHORT_PATH_SIZE];
    snprintf(old_path, sizeof old_path, "%s", call->old_path);
    const int fd = openat(call->fd, dirname(old_path), O_RDONLY | O_DIRECTORY);
    DIR *directory = fd < 0 ? NULL : fdopendir(fd);
    if (directory == NULL) {
        return false;
    }
    const struct dirent *entry = readdir(directory);
    while (entry != NULL && entry->d_name[0] == '.') {
        entry = readdir(directory);
    }
    const bool is_empty = entry == NULL;
    closedir(directory);
    return is_empty;
}

/* Recovery then has the metadata alone to go by, and the state is too brief to be hit by chance. */
static void crash_if_emptied(const struct seam_call *call)
{
    if (emptying_odds > 0 && call->kind == CALL_RENAME && call->result == 0 &&
        has_emptied_directory(call) && dice_one_in(&dice, emptying_odds)) {
        record_tally("crashes brought on by an emptied directory");
        emptying_odds = 0;
        scheduler_stop_after((uint64_t)draw_scale(&dice, 4000));
    }
}

static void before_call(struct seam_call *call)
{
    const bool is_for_disk = (call->kind & CALL_DISK) != 0;
    path[0] = '\0';
    if (is_for_disk) {
        descriptors_find_path(call, path);
        locks_enter_disk(call->name, path);
    }
    scheduler_point();
    if ((call->kind & CALL_FALLIBLE) != 0) {
        faults_apply(call, is_for_disk ? volume_of(path) : NO_VOLUME);
    }
    count_towards_crash(call);
    usage_before(call);
}

static void trace_call(const struct seam_call *call)
{
    const char *verdict = call->result < 0 ? strerror(-call->result) : "";
    if (call->kind == CALL_WRITE) {
        trial_trace("  pwrite %s %" PRIu64 "+%zu %s", path, call->position, call->size, verdict);
    } else if (call->kind == CALL_RENAME) {
        if (strlen(strrchr(path, '/')) > REWRITTEN_NAME_LEAST) {
            record_tally("segments rewritten");
        }
        trial_trace("  rename %s from %s %s", path, call->old_path, verdict);
    } else if ((call->kind & CALL_CHANGE) != 0 || call->result < 0) {
        trial_trace("  %s %s %s", call->name, path, verdict);
    }
}

static void after_call(struct seam_call *call)
{
    descriptors_follow(call, path);
    trace_call(call);
    if ((call->kind & CALL_DISK) == 0) {
        return;
    }
    locks_leave_disk();
    if (!seam_matches(ignored, call)) {
        disk_follow(disk, call);
    }
    usage_after(call, volume_of(path));
    if ((call->kind & CALL_CHANGE) != 0 && dice_one_in(&dice, 8)) {
        disk_write_back(disk, &dice);
    }
    crash_if_emptied(call);
    count_towards_crash(call);
}

static void watch_call(void *context, struct seam_call *call)
{
    (void)context;
    (call->is_over ? after_call : before_call)(call);
}

static void allow_many_descriptors(void)
{
    struct rlimit limit;
    REQUIRE(getrlimit(RLIMIT_NOFILE, &limit) == 0, "cannot read the limit of descriptors");
    limit.rlim_cur = limit.rlim_max < MOST_DESCRIPTORS ? limit.rlim_max : MOST_DESCRIPTORS;
    REQUIRE(setrlimit(RLIMIT_NOFILE, &limit) == 0, "cannot raise the limit of descriptors");
}

void machine_begin(uint64_t seed, struct seam_filter ignored_syncs)
{
    allow_many_descriptors();
    dice.state = seed;
    ignored = ignored_syncs;
    umask(022);
    REQUIRE(mkdir(DISKS, 0777) == 0 && mkdir(volume_path(MEMORY_VOLUME), 0777) == 0,
            "cannot make the volumes");
    disk = disk_watch(DISKS);
    system_begin(dice_roll(&dice));
    seam_set_filesystem(NULL, MAGIC_TMPFS);
    seam_watch(watch_call, NULL);
}

void machine_crash_at(uint32_t kinds, uint32_t nth)
{
    crash_kinds = kinds;
    crash_countdown = nth;
}

void machine_crash_at_emptying(uint32_t odds)
{
    emptying_odds = odds;
}

void machine_end_process(void)
{
    emptying_odds = 0;
    crash_countdown = 0;
    locks_forget();
    descriptors_release_all();
}

void machine_empty_memory(void)
{
    trial_empty_directory(volume_path(MEMORY_VOLUME));
    usage_recount();
}

void machine_cut_power(bool is_hidden)
{
    struct disk *snapshot = disk_snapshot(disk);
    disk_free(disk);
    disk = snapshot;
    disk_cut_power(disk, &dice);
    disk_restore(disk);
    const int64_t memory_bytes = usage_bytes_of(MEMORY_VOLUME);
    if (!is_hidden) {
        system_reboot();
        trial_empty_directory(volume_path(MEMORY_VOLUME));
    }
    usage_recount();
    usage_excuse();
    usage_owe(memory_bytes - usage_bytes_of(MEMORY_VOLUME));
}
