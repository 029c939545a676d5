/* Threads and children of a test, and what the kernel says that the process holds. */
#ifndef SUPPORT_PROCESS_H
#define SUPPORT_PROCESS_H

#include <pthread.h>
#include <sys/resource.h>
#include <sys/types.h>

#include "check.h"

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define PROCESS_IS_SANITIZED 1
#elif defined(__has_feature)
#define PROCESS_IS_SANITIZED (__has_feature(address_sanitizer) || __has_feature(thread_sanitizer))
#else
#define PROCESS_IS_SANITIZED 0
#endif

pthread_t process_start_thread(void *(*run)(void *), void *context);
void process_join(pthread_t thread);

/* Runs `run` in a child, where a failed assertion aborts. It exits with 0 if `run` returns. */
pid_t process_fork(void (*run)(void *), void *context);

/* Waits until the child ends or stops. Returns the signal, or the negated exit status. */
int process_wait(pid_t child);

/* Each C library has its own type for it. */
#ifdef __GLIBC__
typedef __rlimit_resource_t process_resource;
#else
typedef int process_resource;
#endif

/* Sets the soft limit of a resource, and returns what it was. */
uint64_t process_limit(process_resource resource, uint64_t limit);

/* Count the descriptors and the mappings whose path contains both texts. */
uint32_t process_descriptors(const char *text, const char *other_text);
uint32_t process_mappings(const char *text, const char *other_text);

uint64_t process_resident_bytes(void);
bool process_is_readable(int fd, int64_t timeout_ns);

#endif
