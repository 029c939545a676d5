/* The wrappers of lib/os/sys.h. meson.build lists their names for the linker. */
#include "seam.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "os/sys.h"

#define WRAP(name)                                                                                 \
    __typeof__(weir_sys_##name) real_##name __asm__("__real_weir_sys_" #name);                     \
    __typeof__(weir_sys_##name) wrap_##name __asm__("__wrap_weir_sys_" #name)

#define LOAD(variable) atomic_load_explicit(&(variable), memory_order_relaxed)
#define ADD(variable, amount) atomic_fetch_add_explicit(&(variable), amount, memory_order_relaxed)

WRAP(allocate);
WRAP(free);
WRAP(open);
WRAP(pread);
WRAP(pwrite);
WRAP(stat);
WRAP(fallocate);
WRAP(truncate);
WRAP(sync_file);
WRAP(sync_directory);
WRAP(make_directory);
WRAP(rename);
WRAP(unlink);
WRAP(filesystem);
WRAP(map);
WRAP(advise);
WRAP(start_thread);
WRAP(futex_wait);
WRAP(futex_wake);
WRAP(clock_ns);
WRAP(boot_id);

enum access {
    READS,
    CHANGES,
    GROWS
};

static _Atomic uint64_t counters[SEAM_COUNTERS];
static _Thread_local uint64_t own_calls;
static uint64_t known_leaks;

static _Atomic int64_t monotonic_shift_ns;
static _Atomic int64_t boot_shift_ns;
static _Atomic int64_t wall_shift_ns;
static _Atomic uint64_t reboots;
static _Atomic uint32_t remounts;
static _Atomic uint32_t filesystem;
static _Atomic uint32_t lacking;
static atomic_bool is_jittery;
static _Atomic int64_t calls_until_fault;
static atomic_bool is_fault_lasting;
static _Atomic int broken_code;
static const char *_Atomic broken_directory;
static const char *_Atomic held_directory;
static const char *_Atomic foreign_directory;

uint64_t seam_count(enum seam_counter counter)
{
    return LOAD(counters[counter]);
}

uint64_t seam_own_calls(void)
{
    return own_calls;
}

void seam_pass(int64_t span_ns)
{
    monotonic_shift_ns += span_ns;
    boot_shift_ns += span_ns;
    wall_shift_ns += span_ns;
}

void seam_set_wall_clock(int64_t time_ns)
{
    wall_shift_ns = time_ns - real_clock_ns(CLOCK_REALTIME);
}

int64_t seam_wall_clock(void)
{
    return wrap_clock_ns(CLOCK_REALTIME);
}

void seam_reboot(void)
{
    reboots++;
    boot_shift_ns = WEIR_SECOND - real_clock_ns(CLOCK_BOOTTIME);
}

void seam_remount(void)
{
    remounts++;
}

static uint64_t count_activity(void)
{
    return seam_count(SEAM_WAKE_UPS) + seam_count(SEAM_WRITES) + seam_count(SEAM_SYNCS);
}

bool seam_is_quiet_for(int64_t span_ns)
{
    const uint64_t before = count_activity();
    check_sleep(span_ns);
    return count_activity() == before;
}

void seam_set_filesystem(const char *directory, uint32_t magic)
{
    filesystem = magic;
    foreign_directory = directory;
}

void seam_lack(enum seam_feature feature)
{
    lacking |= (uint32_t)feature;
}

void seam_jitter(void)
{
    is_jittery = true;
}

void seam_break(const char *directory, int code)
{
    broken_code = code;
    broken_directory = directory;
}

void seam_fail_at(uint32_t call, bool is_lasting)
{
    is_fault_lasting = is_lasting;
    calls_until_fault = call;
}

bool seam_has_failed(void)
{
    return calls_until_fault < 0;
}

/* The count is 0 while no fault is set, and -1 once it has struck. */
static bool is_struck(void)
{
    const int64_t left = LOAD(calls_until_fault);
    if (left > 0) {
        calls_until_fault = left == 1 ? -1 : left - 1;
    }
    return left == 1 || (left < 0 && is_fault_lasting);
}

void seam_hold_syncs(const char *directory)
{
    held_directory = directory;
}

void seam_mend(void)
{
    calls_until_fault = 0;
    broken_directory = NULL;
    held_directory = NULL;
}

int seam_tear_down(void **state)
{
    seam_mend();
    foreign_directory = NULL;
    int result = fixture_tear_down(state);
    wall_shift_ns = 0;
    lacking = 0;
    is_jittery = false;
    uint64_t leaks = seam_count(SEAM_ALLOCATIONS) - seam_count(SEAM_FREES);
    if (leaks != known_leaks) {
        print_error("the library leaked %d allocations\n", (int)(leaks - known_leaks));
        known_leaks = leaks;
        return -1;
    }
    return result;
}

static bool is_below(const char *directory, int fd, const char *name)
{
    char link[32];
    char base[sizeof(struct path)] = "";
    char path[2 * sizeof(struct path)];
    if (directory == NULL) {
        return false;
    }
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (name[0] != '/' && readlink(link, base, sizeof base - 1) < 0) {
        return false;
    }
    snprintf(path, sizeof path, "%s%s%s/", base, name[0] == '/' ? "" : "/", name);
    size_t length = strlen(directory);
    return strncmp(path, directory, length) == 0 && path[length] == '/';
}

/* Counts a call on a file, and returns the negated errno that it is to fail with, or 0. */
static int fault(enum access access, int fd, const char *name)
{
    own_calls++;
    if (access != READS) {
        ADD(counters[SEAM_WRITES], 1);
    }
    if (is_struck()) {
        return -EIO;
    }
    if (!is_below(broken_directory, fd, name)) {
        return 0;
    }
    int code = broken_code;
    bool is_spared = (code == EROFS && access == READS) || (code == ENOSPC && access != GROWS);
    return is_spared ? 0 : -code;
}

void *wrap_allocate(size_t size)
{
    void *memory = real_allocate(size);
    own_calls++;
    if (memory != NULL) {
        ADD(counters[SEAM_ALLOCATIONS], 1);
        ADD(counters[SEAM_ALLOCATED_BYTES], size);
    }
    return memory;
}

void wrap_free(void *memory)
{
    if (memory != NULL) {
        ADD(counters[SEAM_FREES], 1);
    }
    real_free(memory);
}

int wrap_open(int directory, const char *path, int flags)
{
    enum access access = (flags & O_ACCMODE) == O_RDONLY ? READS : CHANGES;
    int result = fault(access, directory, path);
    return result < 0 ? result : real_open(directory, path, flags);
}

ssize_t wrap_pread(int fd, void *bytes, size_t size, uint64_t position)
{
    int result = fault(READS, fd, "");
    return result < 0 ? result : real_pread(fd, bytes, size, position);
}

ssize_t wrap_pwrite(int fd, const void *bytes, size_t size, uint64_t position)
{
    int result = fault(CHANGES, fd, "");
    return result < 0 ? result : real_pwrite(fd, bytes, size, position);
}

int wrap_stat(int directory, const char *path, struct stat *status)
{
    const int result = real_stat(directory, path, status);
    if (result == 0) {
        status->st_ino += LOAD(remounts);
    }
    return result;
}

int wrap_fallocate(int fd, uint64_t size)
{
    int result = (LOAD(lacking) & SEAM_FALLOCATE) != 0 ? -EOPNOTSUPP : fault(GROWS, fd, "");
    return result < 0 ? result : real_fallocate(fd, size);
}

int wrap_truncate(int fd, uint64_t size)
{
    int result = fault(CHANGES, fd, "");
    return result < 0 ? result : real_truncate(fd, size);
}

int wrap_sync_file(int fd)
{
    ADD(counters[SEAM_SYNCS], 1);
    if (is_below(held_directory, fd, "")) {
        ADD(counters[SEAM_SYNCS_HELD], 1);
        while (held_directory != NULL) {
            check_sleep(WEIR_MILLISECOND);
        }
    }
    return fault(READS, fd, "");
}

int wrap_sync_directory(int fd)
{
    return (LOAD(lacking) & SEAM_DIRECTORY_SYNC) != 0 ? -EINVAL : wrap_sync_file(fd);
}

int wrap_make_directory(int directory, const char *path)
{
    int result = fault(GROWS, directory, path);
    if (result < 0 && faccessat(directory, path, F_OK, 0) != 0) {
        return result;
    }
    return real_make_directory(directory, path);
}

int wrap_rename(int directory, const char *from, const char *to)
{
    int result = fault(CHANGES, directory, from);
    return result < 0 ? result : real_rename(directory, from, to);
}

int wrap_unlink(int directory, const char *path, int flags)
{
    int result = fault(CHANGES, directory, path);
    return result < 0 ? result : real_unlink(directory, path, flags);
}

int wrap_filesystem(int fd, uint32_t *magic)
{
    *magic = LOAD(filesystem);
    return is_below(foreign_directory, fd, "") ? 0 : real_filesystem(fd, magic);
}

int wrap_map(int fd, size_t size, bool writable, void **address)
{
    int result = fault(READS, fd, "");
    return result < 0 ? result : real_map(fd, size, writable, address);
}

int wrap_advise(void *address, size_t size, int advice)
{
    own_calls++;
    return real_advise(address, size, advice);
}

int wrap_start_thread(pthread_t *thread, void *(*run)(void *), void *argument)
{
    ADD(counters[SEAM_THREADS], 1);
    return real_start_thread(thread, run, argument);
}

static void jitter(void)
{
    static _Atomic uint64_t rolls;
    if (!LOAD(is_jittery)) {
        return;
    }
    struct dice dice = dice_stream(ADD(rolls, 1));
    if (dice_one_in(&dice, 8)) {
        check_sleep(dice_below(&dice, 50000));
    }
}

void wrap_futex_wait(void *word, uint32_t expected, int64_t timeout_ns)
{
    own_calls++;
    jitter();
    ADD(counters[SEAM_SLEEPS], 1);
    real_futex_wait(word, expected, timeout_ns);
    ADD(counters[SEAM_WAKE_UPS], 1);
}

void wrap_futex_wake(void *word)
{
    own_calls++;
    jitter();
    real_futex_wake(word);
}

int64_t wrap_clock_ns(clockid_t clock)
{
    int64_t now_ns = real_clock_ns(clock);
    if (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE) {
        return now_ns + LOAD(wall_shift_ns);
    }
    return now_ns + (clock == CLOCK_BOOTTIME ? LOAD(boot_shift_ns) : LOAD(monotonic_shift_ns));
}

uint64_t wrap_boot_id(void)
{
    return real_boot_id() + LOAD(reboots);
}
