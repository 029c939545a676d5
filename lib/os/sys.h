/*
 * The one seam: everything that the library asks of the system, locks and waits included.
 *
 * Each function is one call, and returns a negated errno on failure. None is a cancellation point,
 * raises SIGXFSZ or returns a descriptor below 3. Tests replace them at link time, with --wrap, so
 * the seam costs nothing and needs no global state.
 */
#ifndef WEIR_OS_SYS_H
#define WEIR_OS_SYS_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <sys/types.h>
#include <time.h>

/* Zeroed, and aligned to a cache line. NULL on failure. */
void *weir_sys_allocate(size_t size);
void weir_sys_free(void *memory);

/* Descriptors are close-on-exec. Files are made with mode 0666 and directories with 0777. */
int weir_sys_open(int directory, const char *path, int flags);
void weir_sys_close(int fd);
ssize_t weir_sys_pread(int fd, void *bytes, size_t size, uint64_t position);
ssize_t weir_sys_pwrite(int fd, const void *bytes, size_t size, uint64_t position);
/* Reads Linux directory entries, as getdents64 does. */
ssize_t weir_sys_read_directory(int fd, void *entries, size_t size);
/* An empty path means `directory` itself, which may then be any file. */
int weir_sys_stat(int directory, const char *path, struct stat *status);
/* When a file was made, which no copy can imitate. 0 if unknown. */
uint64_t weir_sys_created_ns(int fd);
int weir_sys_set_owner(int fd, uid_t user, gid_t group);
/* For what cannot be opened. Follows no link. */
int weir_sys_set_user_at(int directory, const char *path, uid_t user);
int weir_sys_set_mode(int fd, mode_t mode);
int weir_sys_fallocate(int fd, uint64_t size);
/* Gives a file blocks of its own in place of those that it shares with a copy. */
int weir_sys_unshare(int fd, uint64_t size);
int weir_sys_truncate(int fd, uint64_t size);
int weir_sys_sync_file(int fd);
int weir_sys_sync_directory(int fd);
int weir_sys_make_directory(int directory, const char *path);
int weir_sys_rename(int directory, const char *from, const char *to);
/* `flags` is 0 or AT_REMOVEDIR. */
int weir_sys_unlink(int directory, const char *path, int flags);
/* Takes an exclusive flock without waiting. */
int weir_sys_lock(int fd);
void weir_sys_unlock(int fd);
/* Makes the number `target` refer to the file of `fd`. */
int weir_sys_redirect(int fd, int target);
int weir_sys_set_file_flags(int fd, int flags);
int weir_sys_working_directory(char *path, size_t capacity);
uid_t weir_sys_user(void);
uint64_t weir_sys_descriptor_limit(void);
/* The f_type of statfs. */
int weir_sys_filesystem(int fd, uint32_t *magic);

/* Maps a file from its start, shared. */
int weir_sys_map(int fd, size_t size, bool writable, void **address);
void weir_sys_unmap(void *address, size_t size);
int weir_sys_advise(void *address, size_t size, int advice);

int weir_sys_eventfd(void);
void weir_sys_eventfd_add(int fd);
/* Returns how often it was added to since the last take. */
uint64_t weir_sys_eventfd_take(int fd);

/* Unix stream sockets, which never block and never raise SIGPIPE. */
int weir_sys_socket(void);
/* Gives -ENAMETOOLONG for a path that no address can hold. */
int weir_sys_bind(int fd, const char *path);
int weir_sys_listen(int fd);
int weir_sys_accept(int fd);
int weir_sys_peer_user(int fd, uid_t *user);
ssize_t weir_sys_receive(int fd, void *bytes, size_t size);
ssize_t weir_sys_send(int fd, const void *bytes, size_t size);
/* Ends a connection, also where the child of a fork still has its descriptor. */
void weir_sys_shutdown(int fd);

/* An epoll instance, and its calls. */
int weir_sys_poller(void);
int weir_sys_poller_control(int poller, int operation, int fd, uint32_t events, uint32_t token);
int weir_sys_poller_wait(int poller, struct epoll_event *events, int capacity, int timeout_ms);

/* The thread starts with all signals blocked. */
int weir_sys_start_thread(pthread_t *thread, void *(*run)(void *), void *argument);
void weir_sys_join_thread(pthread_t thread);
void weir_sys_yield(void);

void weir_sys_mutex_lock(pthread_mutex_t *mutex);
bool weir_sys_mutex_try_lock(pthread_mutex_t *mutex);
void weir_sys_mutex_unlock(pthread_mutex_t *mutex);

/* Sleeps while `*word` is `expected`, up to `timeout_ns` if that is not negative. */
void weir_sys_futex_wait(void *word, uint32_t expected, int64_t timeout_ns);
void weir_sys_futex_wake(void *word);

/* `command` is one of membarrier's. */
int weir_sys_membarrier(int command);

int64_t weir_sys_clock_ns(clockid_t clock);
/* Differs from one boot of the machine to the next. 0 if unknown. */
uint64_t weir_sys_boot_id(void);
uint64_t weir_sys_random(void);

/* How this processor best moves messages from another core's cache into cold memory. */
enum weir_copying {
    WEIR_COPY_EACH, /* one by one, behind prefetches */
    /*
     * The same, with weir_claim_span on the source. For AMD before Zen 4: Zen 3 is slow to write to
     * a line that it shares with another die, and quick to fetch one that the other die has written
     * to.
     */
    WEIR_COPY_AND_CLAIM,
    /* One large memcpy. Best on Zen 5, while on Zen 3 and Ice Lake it costs `steady` a tenth. */
    WEIR_COPY_IN_BULK,
};

enum weir_copying weir_sys_copying(void);

#endif
