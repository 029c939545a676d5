/*
 * A gate in the seam holds the calls that match. If the test's own thread gets stuck behind it, the
 * gate opens by itself after a while, and the next assert_held names the step that was stuck.
 */
#ifndef SUPPORT_GATE_H
#define SUPPORT_GATE_H

#include <pthread.h>
#include <stdatomic.h>

#include "fixture.h"

#define GATE_ERRANDS 3U

#define GATE_TEST(test) cmocka_unit_test_setup_teardown(test, gate_set_up, gate_tear_down)
#define assert_held() assert_false(atomic_load(&gate.has_given_up))

struct gate {
    char path[WEIR_PATH_SIZE];
    _Atomic uint32_t kinds; /* 0 while it is open */
    _Atomic uint32_t arrived;
    _Atomic uint32_t admitted; /* the first so many that arrive may pass */
    _Atomic bool has_given_up;
    _Atomic uint32_t checkpoints;
};

extern struct gate gate;

/* One call that may hang, on a thread of its own. */
struct errand {
    int (*run)(struct errand *errand);
    struct fixture *fixture;
    struct weir_producer *producer;
    uint32_t partition;
    pthread_t thread;
    int code;
    uint64_t calls; /* that its thread made through the seam */
    _Atomic bool is_done;
    _Atomic bool must_stop;
};

/* Two things for one to run: a send to its partition, and the same with a flush to the log. */
int errand_send_one(struct errand *errand);
int errand_store_one(struct errand *errand);

int gate_set_up(void **state);
int gate_tear_down(void **state);

/* At most once in a test. */
void gate_shut(uint32_t kinds, const char *path);
void gate_await_arrival(void);

struct errand *gate_start_errand(struct errand plan);

/* Opens the gate and ends the errands. Returns the first failure among them. */
int gate_thaw(void);

#endif
