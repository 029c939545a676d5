/*
 * Opening after a crash, with a backlog and with ten times as much.
 *
 * In each round one process appends the same tail to either store and ends without closing it. The
 * next opens the store, and then reads all of it to show that nothing is missing.
 */
#include "cases/backlog.h"
#include "cases/rounds.h"
#include "harness/trial.h"
#include "systems/bus.h"

#define LESSER_BYTES (128 * MIB)
#define TAIL_MESSAGES 10000

struct recovery {
    int64_t open_ns;
    uint64_t open_peak_bytes;
    uint64_t read_peak_bytes;
};

static void crash(const void *input, void *result)
{
    backlog_append(backlog_open(input), input);
    *(bool *)result = true;
}

static void recover(const void *input, void *result)
{
    struct recovery *recovery = result;
    const int64_t start_ns = monotonic_ns();
    struct weir_bus *bus = backlog_open(input);
    recovery->open_ns = monotonic_ns() - start_ns;
    recovery->open_peak_bytes = memory_bytes("VmHWM:");
    backlog_read(bus, input);
    recovery->read_peak_bytes = memory_bytes("VmHWM:");
    bus_close(bus);
}

static void add(struct sheet *sheet, const char *what, const char *scale, const char *unit,
                double value)
{
    char name[SYSTEM_SIZE];
    snprintf(name, sizeof name, "%s_%s", what, scale);
    sheet_add(sheet, name, unit, value);
}

static void run_round(struct sheet *sheet, struct backlog *backlog, const char *scale)
{
    bool has_crashed;
    struct recovery recovery;
    backlog->first = backlog->end;
    backlog->end += TAIL_MESSAGES;
    against_begin_turn();
    trial_run("crashing", crash, backlog, &has_crashed, sizeof has_crashed);
    trial_run("recovering", recover, backlog, &recovery, sizeof recovery);
    against_end_turn();
    add(sheet, "open", scale, "ms", in_units(recovery.open_ns, MILLISECOND));
    add(sheet, "peak_open", scale, "MiB", in_mebibytes(recovery.open_peak_bytes));
    add(sheet, "peak_read", scale, "MiB", in_mebibytes(recovery.read_peak_bytes));
}

static void run_open(const struct settings *settings, struct sheet *sheet)
{
    const uint64_t messages = (settings->is_brief ? MIB / 4 : LESSER_BYTES) / USUAL_BYTES;
    struct backlog lesser = {.directory = path_join(settings->work, "1x"), .end = messages};
    struct backlog greater = {.directory = path_join(settings->work, "10x"), .end = 10 * messages};
    directory_make(settings->work);
    backlog_make(&lesser);
    backlog_make(&greater);
    for (uint32_t round = 0; round < rounds_of(settings, 5); round++) {
        run_round(sheet, &lesser, "1x");
        run_round(sheet, &greater, "10x");
    }
    directory_remove(settings->work);
}

const struct bench_case open_case = {
    .name = "open",
    .summary =
        "an unclean open and its peak memory, with 128 MiB of backlog and with ten times that",
    .run = run_open,
    .bars = (const struct bar[]){{"open_10x", "open_1x", AT_MOST, 3},
                                 {"peak_open_10x", "peak_open_1x", UNDER, 1.2},
                                 {"peak_read_10x", "peak_read_1x", UNDER, 1.2},
                                 {0}}};
