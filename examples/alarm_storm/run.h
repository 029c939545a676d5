/* What the threads of a run share: the settings, the bus, the clock, and how far publishing is. */
#ifndef ALARM_STORM_RUN_H
#define ALARM_STORM_RUN_H

#include <stdatomic.h>

#include "store.h"

/* The longest that any thread waits before it looks whether the run was cancelled. */
#define RUN_CHECK_NS (20 * WEIR_MILLISECOND)

struct run {
    const struct options *options;
    const struct source *source;
    struct weir_bus *bus;
    int64_t origin_ns;
    _Atomic uint64_t published;
    _Atomic uint64_t refused;   /* by a full topic during an outage, and given up */
    atomic_bool is_all_stored;  /* nothing more will be published, and consumers can see it all */
    atomic_bool is_interrupted; /* by the user: stop, and say what happened so far */
    atomic_bool has_failed;
};

void run_start_clock(struct run *run);

/* Monotonic, since the clock was started. */
int64_t run_now(const struct run *run);

bool run_is_cancelled(const struct run *run);

/* Returns early if the run is cancelled. */
void run_sleep_until(const struct run *run, int64_t due_ns);

#endif
