/*
 * Reading a backlog that is in the page cache, and far larger than the processor's.
 *
 * Each system goes over the bytes once before it is timed, so that none pays for first touches.
 * `weir` may keep the whole backlog mapped. `weir-remapping` has the default mapped_bytes, and so
 * maps each segment again as it comes to it.
 */
#include "cases/backlog.h"
#include "cases/rounds.h"
#include "harness/trial.h"
#include "systems/bus.h"

#include <stdlib.h>

#define BACKLOG_BYTES (256 * MIB)
#define TIMED_PASSES 3

static void replay_bus(const void *input, void *result)
{
    int64_t *span_ns = result;
    struct weir_bus *bus = backlog_open(input);
    backlog_read(bus, input);
    for (int pass = 0; pass < TIMED_PASSES; pass++) {
        *span_ns += backlog_read(bus, input);
    }
    bus_close(bus);
}

/* Only the copying is timed. The check afterwards keeps the compiler from dropping it. */
static void replay_memcpy(const void *input, void *result)
{
    const size_t count = (size_t)((const struct backlog *)input)->end;
    int64_t *span_ns = result;
    unsigned char *source = allocate(count, USUAL_BYTES);
    unsigned char *copy = allocate(count, USUAL_BYTES);
    for (size_t index = 0; index < count; index++) {
        payload_write(source + index * USUAL_BYTES, USUAL_BYTES,
                      &(struct stamp){.sequence = index});
    }
    for (int pass = 0; pass < TIMED_PASSES; pass++) {
        const struct workload workload = usual_workload();
        struct checker checker = checker_for(&workload, NULL);
        const int64_t start_ns = monotonic_ns();
        memcpy(copy, source, count * USUAL_BYTES);
        *span_ns += monotonic_ns() - start_ns;
        for (size_t index = 0; index < count; index++) {
            checker_take(&checker, 0, copy + index * USUAL_BYTES, USUAL_BYTES);
        }
        free(checker.next);
    }
    free(source);
    free(copy);
}

static void run_replay(const struct settings *settings, struct sheet *sheet)
{
    static const struct entry {
        const char *system;
        trial_fn *trial;
        uint64_t mapped_bytes;
    } entries[] = {{"weir", replay_bus, 2 * BACKLOG_BYTES},
                   {"memcpy", replay_memcpy, 0},
                   {"weir-remapping", replay_bus, 0}};
    struct backlog backlog = {.directory = path_join(settings->work, "backlog"),
                              .end = (settings->is_brief ? MIB : BACKLOG_BYTES) / USUAL_BYTES};
    directory_make(settings->work);
    backlog_make(&backlog);
    for (uint32_t turn = 0; turn < rounds_of(settings, 5) * COUNT_OF(entries); turn++) {
        const struct entry *entry = &entries[turn % COUNT_OF(entries)];
        if (is_wanted(settings, entry->system)) {
            int64_t span_ns;
            backlog.mapped_bytes = entry->mapped_bytes;
            if (entry->trial == replay_bus) {
                against_begin_turn();
                trial_run(entry->system, replay_bus, &backlog, &span_ns, sizeof span_ns);
                against_end_turn();
            } else {
                trial_run(entry->system, entry->trial, &backlog, &span_ns, sizeof span_ns);
            }
            sheet_add(sheet, entry->system, RATE_UNIT,
                      TIMED_PASSES * (double)backlog.end / in_units(span_ns, SECOND));
        }
    }
    directory_remove(settings->work);
}

const struct bench_case replay_case = {
    .name = "replay",
    .summary = "reading a cached backlog of 256 MiB, with checksums verified",
    .run = run_replay,
    .bars = (const struct bar[]){{"weir", "memcpy", AT_LEAST, 0.5}, {0}}};
