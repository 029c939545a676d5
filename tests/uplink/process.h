/*
 * Programs that a test starts, and ports for them. None outlives the test, however that ends.
 */
#ifndef TESTS_UPLINK_PROCESS_H
#define TESTS_UPLINK_PROCESS_H

#include <sys/types.h>

#include "buffer.h"
#include "fixture.h"

#define PROCESS_RUNNING (-1)
#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Looks in PATH and /usr/sbin. If the program is not there, the test ends as skipped. */
struct path process_need(const char *program);

/* Its output and errors are added to the file `log`. Its input stays open and silent. */
pid_t process_start(const char *const *words, const char *log);

/* PROCESS_RUNNING, or the exit status as a shell would give it. That is given only once. */
int process_status(pid_t process);
int process_wait(pid_t process);
void process_end(pid_t process, int signal_number);

/* As fixture_tear_down, after it has killed what is still running. */
int process_tear_down(void **state);

#define PROCESS_TEST(test) cmocka_unit_test_setup_teardown(test, fixture_set_up, process_tear_down)

/* A field of /proc/PID/status, such as "RssAnon:", or 0 if the process has ended. */
uint64_t process_memory_bytes(pid_t process, const char *field);

/* A whole file with a NUL after it, or "" if there is none. It lives until the next call. */
const char *text_of(const char *path);

/*
 * Binds a socket to a free port of the loopback address. A server that sets SO_REUSEADDR can still
 * listen there, but the port is given to nobody else while that server is down.
 */
int reserve_port(unsigned *port);

#endif
