#include "seam.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "os/stamp.h"
#include "os/sys.h"

/* Declares real_NAME and fake_NAME, under the symbols that the linker's --wrap gives them. */
#define WRAP_SYMBOL(name, symbol)                                                                  \
    __typeof__(symbol) real_##name __asm__("__real_" #symbol);                                     \
    __typeof__(symbol) fake_##name __asm__("__wrap_" #symbol)
#define WRAP(name) WRAP_SYMBOL(name, weir_sys_##name)

WRAP(allocate);
WRAP(free);
WRAP(open);
WRAP(close);
WRAP(pread);
WRAP(pwrite);
WRAP(read_directory);
WRAP(stat);
WRAP(fallocate);
WRAP(truncate);
WRAP(sync_file);
WRAP(sync_directory);
WRAP(make_directory);
WRAP(rename);
WRAP(unlink);
WRAP(lock);
WRAP(filesystem);
WRAP(map);
WRAP(unmap);
WRAP(advise);
WRAP(eventfd);
WRAP(start_thread);
WRAP(futex_wait);
WRAP(clock_ns);
WRAP(boot_id);
WRAP(random);
WRAP_SYMBOL(has_cycle_counter, weir_stamper_is_possible);

#define WALL_CLOCK_START_NS (INT64_C(1700000000) * WEIR_SECOND)

struct seam seam;

void seam_reset(uint64_t seed)
{
    seam = (struct seam){
        .is_simulated = true,
        .now_ns = WEIR_SECOND,
        .random_state = {seed},
        .boot_id = 1,
    };
}

void seam_break(uint32_t calls, const char *path, int error_number)
{
    seam.failing = (struct call_filter){calls, path};
    seam.fail_at = 1;
    seam.is_lasting = true;
    seam.error_number = error_number;
    seam.chosen = 0;
    seam.failed_calls = 0;
}

void seam_mend(void)
{
    seam.failing.calls = 0;
}

void seam_require_no_leak(void)
{
    REQUIRE(seam.allocations == 0 && seam.descriptors == 0 && seam.mappings == 0,
            "%" PRId64 " allocations, %" PRId64 " descriptors and %" PRId64 " mappings leaked",
            (int64_t)seam.allocations, (int64_t)seam.descriptors, (int64_t)seam.mappings);
}

static void name_file(int fd, const char *path, char whole[TRIAL_PATH_SIZE])
{
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    const ssize_t found = readlink(link, whole, TRIAL_PATH_SIZE - 1);
    const size_t length = found > 0 ? (size_t)found : 0;
    snprintf(whole + length, TRIAL_PATH_SIZE - length, "/%s", path);
}

static bool is_chosen(const struct call_filter *filter, uint32_t call, int fd, const char *path)
{
    if ((filter->calls & call) == 0 || filter->path == NULL) {
        return (filter->calls & call) != 0;
    }
    char whole[TRIAL_PATH_SIZE];
    name_file(fd, path, whole);
    return strstr(whole, filter->path) != NULL;
}

/* A fuzzed catalog may name any folder of the machine. */
static bool is_fenced_off(int fd, const char *path)
{
    if (seam.fence == NULL) {
        return false;
    }
    const size_t length = strlen(seam.fence);
    const bool is_inside =
        strncmp(path, seam.fence, length) == 0 && (path[length] == '/' || path[length] == '\0');
    return strstr(path, "../") != NULL || ((path[0] == '/' || fd == AT_FDCWD) && !is_inside);
}

static int suitable_error(uint32_t call)
{
    if ((call & (CALL_ALLOCATE | CALL_MAP | CALL_OTHER)) != 0) {
        return ENOMEM;
    }
    if (seam.fail_at % 2 == 0 && (call & (CALL_CREATE | CALL_WRITE | CALL_GROW)) != 0) {
        return ENOSPC;
    }
    return seam.fail_at % 2 == 0 && call == CALL_OPEN ? EMFILE : EIO;
}

/* Returns 0 if the call may go ahead, or the negated errno that it fails with. */
static int enter(uint32_t call, int fd, const char *path)
{
    char whole[TRIAL_PATH_SIZE];
    if ((call & CALL_CHANGE) != 0 && trial_is_tracing()) {
        name_file(fd, path, whole);
        trial_trace("    call %03x on %s", call, whole);
    }
    if (is_fenced_off(fd, path)) {
        return -ENOENT;
    }
    if (is_chosen(&seam.watched, call, fd, path)) {
        seam.on_call(seam.context);
    }
    if (!is_chosen(&seam.failing, call, fd, path)) {
        return 0;
    }
    const uint64_t number = ++seam.chosen;
    if (number < seam.fail_at || (number > seam.fail_at && !seam.is_lasting)) {
        return 0;
    }
    if (trial_is_tracing()) {
        name_file(fd, path, whole);
        trial_trace("    FAILED call %03x on %s", call, whole);
    }
    seam.failed_calls |= call;
    const int error_number = seam.error_number != 0 ? seam.error_number : suitable_error(call);
    seam.refusals_of_space += error_number == ENOSPC;
    return -error_number;
}

void *fake_allocate(size_t size)
{
    void *memory = enter(CALL_ALLOCATE, -1, "") == 0 ? real_allocate(size) : NULL;
    seam.allocations += memory != NULL;
    return memory;
}

void fake_free(void *memory)
{
    seam.allocations -= memory != NULL;
    real_free(memory);
}

int fake_open(int directory, const char *path, int flags)
{
    const bool creates = (flags & O_CREAT) != 0 && faccessat(directory, path, F_OK, 0) != 0;
    const int fault = enter(creates ? CALL_CREATE : CALL_OPEN, directory, path);
    const int fd = fault < 0 ? fault : real_open(directory, path, flags);
    seam.descriptors += fd >= 0;
    if (fd >= 0 && creates && seam.disk != NULL) {
        disk_created(seam.disk, directory, path);
    }
    return fd;
}

void fake_close(int fd)
{
    seam.descriptors -= fd >= 0;
    real_close(fd);
}

ssize_t fake_pread(int fd, void *bytes, size_t size, uint64_t position)
{
    const int fault = enter(CALL_READ, fd, "");
    const ssize_t result = fault < 0 ? fault : real_pread(fd, bytes, size, position);
    seam.bytes_read += result > 0 ? (uint64_t)result : 0;
    return result;
}

/* A write that fails may have written a part: here nothing, half or all. */
ssize_t fake_pwrite(int fd, const void *bytes, size_t size, uint64_t position)
{
    const int fault = enter(CALL_WRITE, fd, "");
    const size_t part = fault < 0 ? size * (size_t)((seam.fail_at - 1) % 3) / 2 : size;
    const ssize_t result = real_pwrite(fd, bytes, part, position);
    if (result > 0 && seam.disk != NULL) {
        disk_wrote(seam.disk, fd, position, (size_t)result);
    }
    return fault < 0 ? fault : result;
}

ssize_t fake_read_directory(int fd, void *entries, size_t size)
{
    const int fault = enter(CALL_READ, fd, "");
    return fault < 0 ? fault : real_read_directory(fd, entries, size);
}

int fake_stat(int directory, const char *path, struct stat *status)
{
    const int fault = enter(CALL_READ, directory, path);
    return fault < 0 ? fault : real_stat(directory, path, status);
}

int fake_fallocate(int fd, uint64_t size)
{
    const int fault = enter(CALL_GROW, fd, "");
    return fault < 0 ? fault : real_fallocate(fd, size);
}

int fake_truncate(int fd, uint64_t size)
{
    const int fault = enter(CALL_GROW, fd, "");
    return fault < 0 ? fault : real_truncate(fd, size);
}

static int sync_with(int (*real_sync)(int), uint32_t call, int fd)
{
    const int fault = enter(call, fd, "");
    if (seam.disk != NULL && fault < 0) {
        disk_sync_failed(seam.disk, fd);
    } else if (seam.disk != NULL && !is_chosen(&seam.ignored_syncs, call, fd, "")) {
        disk_synced(seam.disk, fd);
    }
    return fault == 0 && seam.really_syncs ? real_sync(fd) : fault;
}

int fake_sync_file(int fd)
{
    return sync_with(real_sync_file, CALL_SYNC_FILE, fd);
}

int fake_sync_directory(int fd)
{
    return sync_with(real_sync_directory, CALL_SYNC_FOLDER, fd);
}

int fake_make_directory(int directory, const char *path)
{
    if (faccessat(directory, path, F_OK, 0) == 0) {
        return -EEXIST;
    }
    const int fault = enter(CALL_CREATE, directory, path);
    const int result = fault < 0 ? fault : real_make_directory(directory, path);
    if (result == 0 && seam.disk != NULL) {
        disk_created(seam.disk, directory, path);
    }
    return result;
}

int fake_rename(int directory, const char *from, const char *to)
{
    const int fault = enter(CALL_RENAME, directory, to);
    const int result = fault < 0 ? fault : real_rename(directory, from, to);
    if (result == 0 && seam.disk != NULL) {
        disk_renamed(seam.disk, directory, from, to);
    }
    return result;
}

int fake_unlink(int directory, const char *path, int flags)
{
    const int fault = enter(CALL_UNLINK, directory, path);
    const int result = fault < 0 ? fault : real_unlink(directory, path, flags);
    if (result == 0 && seam.disk != NULL) {
        disk_unlinked(seam.disk, directory, path);
    }
    return result;
}

int fake_lock(int fd)
{
    const int fault = enter(CALL_OTHER, fd, "");
    return fault < 0 ? fault : real_lock(fd);
}

int fake_filesystem(int fd, uint32_t *magic)
{
    const int fault = enter(CALL_READ, fd, "");
    const int result = fault < 0 ? fault : real_filesystem(fd, magic);
    if (result == 0 && seam.filesystem != 0) {
        *magic = seam.filesystem;
    }
    return result;
}

int fake_map(int fd, size_t size, bool writable, void **address)
{
    const int fault = enter(CALL_MAP, fd, "");
    const int result = fault < 0 ? fault : real_map(fd, size, writable, address);
    seam.mappings += result == 0;
    return result;
}

void fake_unmap(void *address, size_t size)
{
    seam.mappings -= address != NULL;
    real_unmap(address, size);
}

int fake_advise(void *address, size_t size, int advice)
{
    const int fault = enter(CALL_OTHER, -1, "");
    return fault < 0 ? fault : real_advise(address, size, advice);
}

int fake_eventfd(void)
{
    const int fault = enter(CALL_OTHER, -1, "");
    const int fd = fault < 0 ? fault : real_eventfd();
    seam.descriptors += fd >= 0;
    return fd;
}

int fake_start_thread(pthread_t *thread, void *(*run)(void *), void *argument)
{
    const int fault = enter(CALL_OTHER, -1, "");
    return fault < 0 ? fault : real_start_thread(thread, run, argument);
}

void fake_futex_wait(void *word, uint32_t expected, int64_t timeout_ns)
{
    if (!seam.is_simulated) {
        real_futex_wait(word, expected, timeout_ns);
    } else if (*(const uint32_t *)word == expected) {
        REQUIRE(timeout_ns >= 0, "the only thread went to sleep for ever");
        seam.now_ns += timeout_ns;
    }
}

int64_t fake_clock_ns(clockid_t clock)
{
    if (!seam.is_simulated) {
        return real_clock_ns(clock);
    }
    seam.now_ns += 10000;
    const bool is_wall = clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE;
    return seam.now_ns + (is_wall ? WALL_CLOCK_START_NS : 0);
}

uint64_t fake_boot_id(void)
{
    return seam.boot_id;
}

uint64_t fake_random(void)
{
    return seam.is_simulated ? dice_roll(&seam.random_state) : real_random();
}

bool fake_has_cycle_counter(void)
{
    return !seam.is_simulated && real_has_cycle_counter();
}
