/* The lengths of rounds. */
#include "cases/rounds.h"

#include "systems/systems.h"

#define BRIEF_WINDOW_NS (20 * MILLISECOND)
#define BRIEF_MESSAGES 20000

uint32_t rounds_of(const struct settings *settings, uint32_t usual)
{
    if (settings->rounds != 0) {
        return settings->rounds;
    }
    return settings->is_brief ? 1 : usual;
}

int64_t window_of(const struct settings *settings, int64_t usual_ns)
{
    if (settings->seconds != 0) {
        return settings->seconds * SECOND;
    }
    return settings->is_brief ? BRIEF_WINDOW_NS : usual_ns;
}

bool is_wanted(const struct settings *settings, const char *system)
{
    return settings->system == NULL || strcmp(settings->system, system) == 0;
}

struct workload usual_workload(void)
{
    return (struct workload){.message_bytes = USUAL_BYTES,
                             .producers = 1,
                             .groups = 1,
                             .partitions = 1,
                             .warm_ns = SECOND / 4,
                             .window_ns = SECOND,
                             .log_bytes = 64 * MIB};
}

void round_run(const struct settings *settings, const struct transport *transport,
               struct workload workload, struct outcome *outcome)
{
    workload.window_ns = window_of(settings, workload.window_ns);
    if (settings->is_brief) {
        workload.warm_ns = 0;
        workload.messages = workload.messages == 0 ? 0 : BRIEF_MESSAGES;
    }
    flow_run(transport, &workload, settings->work, outcome);
}

bool round_run_named(const struct settings *settings, const char *system, struct workload workload,
                     struct outcome *outcome)
{
    const struct transport *transport = transport_find(system, settings->with_peers);
    if (transport == NULL || !is_wanted(settings, system)) {
        return false;
    }
    /* A queue in memory has no log to fill and no sync to wait for, so its rate settles at once. */
    if (transport != &bus_transport && !workload.is_backlog && workload.per_second == 0) {
        workload.warm_ns = SECOND / 20;
        workload.window_ns /= 3;
    }
    round_run(settings, transport, workload, outcome);
    return true;
}
