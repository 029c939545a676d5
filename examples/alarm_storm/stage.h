/* What the threads of a run share: the settings, the bus, the clock, and how far publishing is. */
#ifndef ALARM_STORM_STAGE_H
#define ALARM_STORM_STAGE_H

#include <stdatomic.h>

#include "store.h"

/* The longest that any thread waits before it looks whether the run was called off. */
#define STAGE_PATIENCE_NS (20 * WEIR_MILLISECOND)

struct stage {
    const struct options *options;
    const struct source *source;
    struct weir_bus *bus;
    int64_t origin_ns;
    _Atomic uint64_t published;
    atomic_bool is_all_stored;  /* nothing more will be published, and consumers can see it all */
    atomic_bool is_interrupted; /* by the user: stop, and say what happened so far */
    atomic_bool has_failed;
};

void stage_start_clock(struct stage *stage);

/* Monotonic, since the clock was started. */
int64_t stage_now(const struct stage *stage);

bool stage_is_called_off(const struct stage *stage);

/* Returns early if the run is called off. */
void stage_sleep_until(const struct stage *stage, int64_t due_ns);

#endif
