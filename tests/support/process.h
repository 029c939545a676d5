/* The threads, children and programs that a test starts, and what the kernel says of them. */
#ifndef SUPPORT_PROCESS_H
#define SUPPORT_PROCESS_H

#include <pthread.h>
#include <sys/resource.h>
#include <sys/types.h>

#include "check.h"
#include "scratch.h"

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

#define PROCESS_RUNNING (-1)
#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Looks in PATH and /usr/sbin. If the program is not there, the test ends as skipped. */
struct path process_need(const char *program);

/*
 * Runs a program that dies with the test, and sends its errors to its output. With `has_terminal`,
 * that is its controlling terminal. Wait for it with process_wait.
 */
pid_t process_spawn(const char *const *words, int input_fd, int output_fd, bool has_terminal);

/* The same with its output added to the file `log`, and an input that stays open and silent. */
pid_t process_start(const char *const *words, const char *log);

/*
 * For a program from process_start. Its exit status is as a shell would give it, and is given only
 * once. process_status returns PROCESS_RUNNING in place of waiting.
 */
int process_status(pid_t process);
int process_finish(pid_t process);
void process_end(pid_t process, int signal_number);

/* As fixture_tear_down, after it has killed what process_start left running. */
int process_tear_down(void **state);

#define PROCESS_TEST(test) cmocka_unit_test_setup_teardown(test, fixture_set_up, process_tear_down)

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

/* A field of /proc/PID/status, such as "RssAnon:", or 0 if the process has ended. */
uint64_t process_memory_bytes(pid_t process, const char *field);

/*
 * Binds a socket to a free port of the loopback address. A server that sets SO_REUSEADDR can still
 * listen there, but the port is given to nobody else while that server is down.
 */
int process_reserve_port(unsigned *port);

#endif
