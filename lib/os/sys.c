#include "os/sys.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <weir.h>

#include "base/bytes.h"
#include "base/cancel.h"
#include "base/crc32c.h"

/* From linux/futex.h, which musl's compilers do not see. */
#define FUTEX_WAIT_IN_PROCESS 128
#define FUTEX_WAKE_IN_PROCESS 129

/* From linux/falloc.h, linux/fs.h and linux/stat.h. */
#define SET_FILE_FLAGS (0x40006602UL | sizeof(long) << 16U)
#define STATX_BIRTH_TIME 0x800U
#define FALLOCATE_UNSHARE 0x40

#define STANDARD_DESCRIPTORS 3
#define THREAD_STACK_BYTES (512 * WEIR_KIB)
#define LONGEST_SLEEP_SECONDS 86400

static int or_errno(int result)
{
    return result < 0 ? -errno : result;
}

static ssize_t size_or_errno(ssize_t result)
{
    return result < 0 ? -errno : result;
}

/* Ends a call that libc makes a cancellation point. Returns its result, or a negated errno. */
static ssize_t resume_cancel(int state, ssize_t result)
{
    const ssize_t kept = size_or_errno(result);
    weir_cancel_resume(state);
    return kept;
}

/* Asked beforehand, because the kernel refuses with SIGXFSZ, which would end the host. */
static bool exceeds_file_limit(uint64_t end)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY &&
           end > limit.rlim_cur;
}

/* A host that has closed a standard stream may still write to its number. */
static int above_standard_streams(int fd)
{
    if (fd < 0 || fd >= STANDARD_DESCRIPTORS) {
        return or_errno(fd);
    }
    const int moved = or_errno(fcntl(fd, F_DUPFD_CLOEXEC, STANDARD_DESCRIPTORS));
    weir_sys_close(fd);
    return moved;
}

/*
 * Another thread could write to a file before it has moved, so for the time of an open the free
 * numbers are taken by descriptors that refuse writes, as closed ones do. Returns how many.
 */
static int plug_standard_streams(int plugs[STANDARD_DESCRIPTORS])
{
    int count = 0;
    int fd = open("/", O_PATH | O_CLOEXEC);
    while (fd >= 0 && fd < STANDARD_DESCRIPTORS && count < STANDARD_DESCRIPTORS) {
        plugs[count++] = fd;
        fd = open("/", O_PATH | O_CLOEXEC);
    }
    if (fd >= 0) {
        (void)close(fd);
    }
    return count;
}

void *weir_sys_allocate(size_t size)
{
    void *memory = NULL;
    if (posix_memalign(&memory, WEIR_CACHE_LINE, size == 0 ? 1 : size) != 0) {
        return NULL;
    }
    return memset(memory, 0, size);
}

void weir_sys_free(void *memory)
{
    free(memory);
}

int weir_sys_open(int directory, const char *path, int flags)
{
    int plugs[STANDARD_DESCRIPTORS];
    const int state = weir_cancel_suspend();
    int plugged = (flags & O_ACCMODE) == O_RDONLY ? 0 : plug_standard_streams(plugs);
    /* Without O_NONBLOCK, a FIFO in a file's place would hang the caller. */
    const int fd =
        above_standard_streams(openat(directory, path, flags | O_CLOEXEC | O_NONBLOCK, 0666));
    while (plugged > 0) {
        (void)close(plugs[--plugged]);
    }
    weir_cancel_resume(state);
    return fd;
}

void weir_sys_close(int fd)
{
    const int state = weir_cancel_suspend();
    (void)resume_cancel(state, close(fd));
}

ssize_t weir_sys_pread(int fd, void *bytes, size_t size, uint64_t position)
{
    const int state = weir_cancel_suspend();
    return resume_cancel(state, pread(fd, bytes, size, (off_t)position));
}

ssize_t weir_sys_pwrite(int fd, const void *bytes, size_t size, uint64_t position)
{
    if (exceeds_file_limit(position + size)) {
        return -EFBIG;
    }
    const int state = weir_cancel_suspend();
    return resume_cancel(state, pwrite(fd, bytes, size, (off_t)position));
}

ssize_t weir_sys_read_directory(int fd, void *entries, size_t size)
{
    return size_or_errno(syscall(SYS_getdents64, fd, entries, size));
}

int weir_sys_stat(int directory, const char *path, struct stat *status)
{
    return or_errno(fstatat(directory, path, status, AT_EMPTY_PATH));
}

uint64_t weir_sys_created_ns(int fd)
{
    /* The layout of struct statx, which older releases of musl lack. */
    struct {
        uint32_t mask;
        uint32_t before_birth[19];
        uint64_t seconds;
        uint32_t nanoseconds;
        uint32_t after_birth[41];
    } status = {0};
    const long result = syscall(SYS_statx, fd, "", AT_EMPTY_PATH, STATX_BIRTH_TIME, &status);
    if (result < 0 || (status.mask & STATX_BIRTH_TIME) == 0) {
        return 0;
    }
    return status.seconds * WEIR_SECOND + status.nanoseconds;
}

int weir_sys_set_owner(int fd, uid_t user, gid_t group)
{
    return or_errno(fchown(fd, user, group));
}

int weir_sys_set_user_at(int directory, const char *path, uid_t user)
{
    return or_errno(fchownat(directory, path, user, (gid_t)-1, AT_SYMLINK_NOFOLLOW));
}

int weir_sys_set_mode(int fd, mode_t mode)
{
    return or_errno(fchmod(fd, mode));
}

static int allocate_blocks(int fd, int mode, uint64_t size)
{
    if (exceeds_file_limit(size)) {
        return -EFBIG;
    }
    const int state = weir_cancel_suspend();
    return (int)resume_cancel(state, fallocate(fd, mode, 0, (off_t)size));
}

int weir_sys_fallocate(int fd, uint64_t size)
{
    return allocate_blocks(fd, 0, size);
}

int weir_sys_unshare(int fd, uint64_t size)
{
    return allocate_blocks(fd, FALLOCATE_UNSHARE, size);
}

int weir_sys_truncate(int fd, uint64_t size)
{
    return exceeds_file_limit(size) ? -EFBIG : or_errno(ftruncate(fd, (off_t)size));
}

int weir_sys_sync_file(int fd)
{
    const int state = weir_cancel_suspend();
    return (int)resume_cancel(state, fdatasync(fd));
}

int weir_sys_sync_directory(int fd)
{
    const int state = weir_cancel_suspend();
    return (int)resume_cancel(state, fsync(fd));
}

int weir_sys_make_directory(int directory, const char *path)
{
    return or_errno(mkdirat(directory, path, 0777));
}

int weir_sys_rename(int directory, const char *from, const char *to)
{
    return or_errno(renameat(directory, from, directory, to));
}

int weir_sys_unlink(int directory, const char *path, int flags)
{
    return or_errno(unlinkat(directory, path, flags));
}

int weir_sys_lock(int fd)
{
    return or_errno(flock(fd, LOCK_EX | LOCK_NB));
}

void weir_sys_unlock(int fd)
{
    (void)flock(fd, LOCK_UN);
}

int weir_sys_redirect(int fd, int target)
{
    return dup3(fd, target, O_CLOEXEC) < 0 ? -errno : 0;
}

int weir_sys_set_file_flags(int fd, int flags)
{
    return (int)size_or_errno(syscall(SYS_ioctl, fd, SET_FILE_FLAGS, &flags));
}

int weir_sys_working_directory(char *path, size_t capacity)
{
    return getcwd(path, capacity) == NULL ? -errno : 0;
}

uid_t weir_sys_user(void)
{
    return geteuid();
}

uint64_t weir_sys_descriptor_limit(void)
{
    struct rlimit limit = {0};
    (void)getrlimit(RLIMIT_NOFILE, &limit);
    return limit.rlim_cur;
}

int weir_sys_filesystem(int fd, uint32_t *magic)
{
    struct statfs status;
    if (fstatfs(fd, &status) < 0) {
        return -errno;
    }
    *magic = (uint32_t)status.f_type;
    return 0;
}

int weir_sys_map(int fd, size_t size, bool writable, void **address)
{
    void *mapped = mmap(NULL, size, PROT_READ | (writable ? PROT_WRITE : 0), MAP_SHARED, fd, 0);
    if (mapped == MAP_FAILED) {
        return -errno;
    }
    *address = mapped;
    return 0;
}

void weir_sys_unmap(void *address, size_t size)
{
    (void)munmap(address, size);
}

int weir_sys_advise(void *address, size_t size, int advice)
{
    return or_errno(madvise(address, size, advice));
}

int weir_sys_eventfd(void)
{
    return above_standard_streams(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
}

void weir_sys_eventfd_add(int fd)
{
    const int state = weir_cancel_suspend();
    (void)resume_cancel(state, eventfd_write(fd, 1));
}

uint64_t weir_sys_eventfd_take(int fd)
{
    eventfd_t count = 0;
    const int state = weir_cancel_suspend();
    return resume_cancel(state, eventfd_read(fd, &count)) == 0 ? count : 0;
}

int weir_sys_socket(void)
{
    return above_standard_streams(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

int weir_sys_bind(int fd, const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (strlen(path) >= sizeof address.sun_path) {
        return -ENAMETOOLONG;
    }
    memcpy(address.sun_path, path, strlen(path));
    return or_errno(bind(fd, (const struct sockaddr *)&address, sizeof address));
}

int weir_sys_listen(int fd)
{
    return or_errno(listen(fd, SOMAXCONN));
}

int weir_sys_accept(int fd)
{
    const int state = weir_cancel_suspend();
    const int accepted =
        above_standard_streams(accept4(fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
    weir_cancel_resume(state);
    return accepted;
}

int weir_sys_peer_user(int fd, uid_t *user)
{
    struct ucred peer = {0};
    socklen_t size = sizeof peer;
    const int result = or_errno(getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size));
    *user = peer.uid;
    return result;
}

ssize_t weir_sys_receive(int fd, void *bytes, size_t size)
{
    const int state = weir_cancel_suspend();
    return resume_cancel(state, recv(fd, bytes, size, 0));
}

ssize_t weir_sys_send(int fd, const void *bytes, size_t size)
{
    const int state = weir_cancel_suspend();
    return resume_cancel(state, send(fd, bytes, size, MSG_NOSIGNAL));
}

void weir_sys_shutdown(int fd)
{
    (void)shutdown(fd, SHUT_RDWR);
}

int weir_sys_poller(void)
{
    return above_standard_streams(epoll_create1(EPOLL_CLOEXEC));
}

int weir_sys_poller_control(int poller, int operation, int fd, uint32_t events, uint32_t token)
{
    struct epoll_event event = {.events = events, .data.u64 = token};
    return or_errno(epoll_ctl(poller, operation, fd, &event));
}

int weir_sys_poller_wait(int poller, struct epoll_event *events, int capacity, int timeout_ms)
{
    const int state = weir_cancel_suspend();
    return (int)resume_cancel(state, epoll_wait(poller, events, capacity, timeout_ms));
}

int weir_sys_start_thread(pthread_t *thread, void *(*run)(void *), void *argument)
{
    sigset_t all;
    sigset_t before;
    pthread_attr_t attributes;
    int result = pthread_attr_init(&attributes);
    if (result != 0) {
        return -result;
    }
    (void)pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
    (void)sigfillset(&all);
    (void)pthread_sigmask(SIG_SETMASK, &all, &before);
    result = pthread_create(thread, &attributes, run, argument);
    if (result == EINVAL) {
        /* The host's thread-local storage does not fit a small stack. */
        result = pthread_create(thread, NULL, run, argument);
    }
    (void)pthread_sigmask(SIG_SETMASK, &before, NULL);
    (void)pthread_attr_destroy(&attributes);
    return -result;
}

void weir_sys_join_thread(pthread_t thread)
{
    const int state = weir_cancel_suspend();
    (void)pthread_join(thread, NULL);
    weir_cancel_resume(state);
}

void weir_sys_yield(void)
{
    (void)sched_yield();
}

void weir_sys_mutex_lock(pthread_mutex_t *mutex)
{
    (void)pthread_mutex_lock(mutex);
}

bool weir_sys_mutex_try_lock(pthread_mutex_t *mutex)
{
    return pthread_mutex_trylock(mutex) == 0;
}

void weir_sys_mutex_unlock(pthread_mutex_t *mutex)
{
    (void)pthread_mutex_unlock(mutex);
}

void weir_sys_futex_wait(void *word, uint32_t expected, int64_t timeout_ns)
{
    /* The kernel's timespec for this call is two longs, whatever the size of time_t. */
    const long span[2] = {
        (long)weir_min((uint64_t)(timeout_ns / WEIR_SECOND), LONGEST_SLEEP_SECONDS),
        (long)(timeout_ns % WEIR_SECOND)};
    (void)syscall(SYS_futex, word, FUTEX_WAIT_IN_PROCESS, expected, timeout_ns < 0 ? NULL : span);
}

void weir_sys_futex_wake(void *word)
{
    (void)syscall(SYS_futex, word, FUTEX_WAKE_IN_PROCESS, INT32_MAX);
}

int weir_sys_membarrier(int command)
{
    return (int)size_or_errno(syscall(SYS_membarrier, command, 0, 0));
}

int64_t weir_sys_clock_ns(clockid_t clock)
{
    struct timespec now = {0};
    (void)clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * WEIR_SECOND + now.tv_nsec;
}

uint64_t weir_sys_boot_id(void)
{
    char text[36];
    const int fd = weir_sys_open(AT_FDCWD, "/proc/sys/kernel/random/boot_id", O_RDONLY);
    if (fd < 0) {
        return 0;
    }
    const ssize_t size = weir_sys_pread(fd, text, sizeof text, 0);
    weir_sys_close(fd);
    if (size != (ssize_t)sizeof text) {
        return 0;
    }
    const size_t half = sizeof text / 2;
    return (uint64_t)weir_crc32c(0, text, half) << 32U | weir_crc32c(0, text + half, half);
}

uint64_t weir_sys_random(void)
{
    uint64_t value = 0;
    const int state = weir_cancel_suspend();
    if (resume_cancel(state, getrandom(&value, sizeof value, GRND_NONBLOCK)) ==
        (ssize_t)sizeof value) {
        return value;
    }
    /* Early in a boot the pool is not ready. What is asked for is difference, not secrecy. */
    const uint64_t odd = UINT64_C(0x9e3779b97f4a7c15);
    value = (weir_sys_boot_id() ^ (uint64_t)weir_sys_clock_ns(CLOCK_REALTIME)) * odd;
    value = (value ^ (value >> 32U) ^ (uint64_t)weir_sys_clock_ns(CLOCK_MONOTONIC)) * odd;
    return (value ^ (value >> 32U) ^ (uint64_t)syscall(SYS_gettid)) * odd;
}

enum weir_copying weir_sys_copying(void)
{
#if defined(__x86_64__)
    if (__builtin_cpu_is("amd")) {
        return __builtin_cpu_supports("avx512f") ? WEIR_COPY_IN_BULK : WEIR_COPY_AND_CLAIM;
    }
#endif
    return WEIR_COPY_EACH;
}
