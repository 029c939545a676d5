/* The lengths of rounds. */
#include "cases/rounds.h"

#include "systems/bus.h"
#include "systems/systems.h"

#include <sys/mman.h>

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
    if (against_is_second() && strncmp(system, "weir", strlen("weir")) != 0) {
        return false;
    }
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

/*
 * A hypervisor may take back memory that has lain free for seconds, and each page then costs many
 * times more at its first use. Without this, a system's rate depends on which one ran before it.
 */
static void claim_memory(size_t bytes)
{
    unsigned char *memory =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {
        return;
    }
    madvise(memory, bytes, MADV_HUGEPAGE);
    for (size_t at = 0; at < bytes; at += 4 * KIB) {
        memory[at] = 1;
    }
    munmap(memory, bytes);
}

static void run_flow(const struct settings *settings, const struct transport *transport,
                     struct workload workload, struct outcome *outcome)
{
    workload.window_ns = window_of(settings, workload.window_ns);
    if (settings->is_brief) {
        workload.warm_ns = 0;
        workload.warm_messages = 0;
        workload.messages = workload.messages == 0 ? 0 : BRIEF_MESSAGES;
    } else if (workload.is_backlog && workload.budget_bytes != 0) {
        claim_memory((size_t)workload.budget_bytes);
    }
    flow_run(transport, &workload, settings->work, outcome);
}

void round_run(const struct settings *settings, const struct transport *transport,
               struct workload workload, struct outcome *outcome)
{
    against_begin_turn();
    run_flow(settings, transport, workload, outcome);
    against_end_turn();
}

static const struct variant {
    const char *name;
    const struct transport *transport;
    bool compresses;
} variants[] = {{"weir-deflate", &bus_transport, true},
                {"weir-tethered", &tethered_bus_transport, false},
                {"weir-tethered-deflate", &tethered_bus_transport, true}};

/* A revision without compression still takes its turn, so that the two programs stay in step. */
static bool run_variant(const struct settings *settings, const struct variant *variant,
                        struct workload workload, struct outcome *outcome)
{
    const bool can_run = BUS_REWRITES || !variant->compresses;
    workload.compresses = variant->compresses;
    against_begin_turn();
    if (can_run) {
        run_flow(settings, variant->transport, workload, outcome);
    }
    against_end_turn();
    return can_run;
}

bool round_run_named(const struct settings *settings, const char *system, struct workload workload,
                     struct outcome *outcome)
{
    for (size_t index = 0; index < COUNT_OF(variants); index++) {
        if (strcmp(system, variants[index].name) == 0) {
            return is_wanted(settings, system) &&
                   run_variant(settings, &variants[index], workload, outcome);
        }
    }
    const struct transport *transport = transport_find(system, settings->with_peers);
    if (transport == NULL || !is_wanted(settings, system)) {
        return false;
    }
    if (transport == &bus_transport) {
        round_run(settings, transport, workload, outcome);
        return true;
    }
    /* A queue in memory has no log to fill and no sync to wait for, so its rate settles at once. */
    if (!workload.is_backlog && workload.per_second == 0) {
        workload.warm_ns = SECOND / 20;
        workload.warm_messages = 0;
        workload.window_ns /= 3;
    }
    run_flow(settings, transport, workload, outcome);
    return true;
}

void round_run_durable(const struct settings *settings, struct sheet *sheet, const char *system,
                       uint32_t threads)
{
    struct workload workload = usual_workload();
    struct outcome outcome;
    workload.is_backlog = true;
    workload.is_durable = true;
    workload.log_bytes = 0;
    workload.warm_ns = SECOND / 10;
    workload.window_ns = SECOND * 3 / 4;
    workload.producers = threads;
    if (round_run_named(settings, system, workload, &outcome)) {
        sheet_add(sheet, system, RATE_UNIT, outcome.per_second);
    }
}
