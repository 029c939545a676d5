/* The time and the memory that a large group takes to form, and one a tenth as large each way. */
#include "cases/rounds.h"
#include "harness/trial.h"
#include "systems/bus.h"

#include <stdlib.h>

#define BRIEF_DIVISOR 10U

struct group_size {
    const char *time_row;
    const char *memory_row;
    uint32_t members;
    uint32_t partitions;
};

struct group_trial {
    const char *directory;
    uint32_t members;
    uint32_t partitions;
};

struct cost {
    int64_t join_ns;
    uint64_t memory_bytes;
};

/* Polls a member of a topic without messages, and returns how many partitions it then owns. */
static uint32_t poll_member(struct weir_consumer *member)
{
    struct weir_message message;
    struct weir_consumer_stats stats = {.size = sizeof stats};
    struct weir_error error;
    checked(weir_consumer_poll(member, &message, 1, sizeof message, 0, &error), &error);
    checked(weir_consumer_get_stats(member, &stats, &error), &error);
    return stats.partitions;
}

/* In the first pass partitions are given up, and in the second taken. */
static void settle(struct weir_consumer **members, const struct group_trial *trial)
{
    uint32_t total = 0;
    for (uint32_t index = 0; index < trial->members; index++) {
        poll_member(members[index]);
    }
    for (uint32_t index = 0; index < trial->members; index++) {
        const uint32_t owned = poll_member(members[index]);
        if (owned < trial->partitions / trial->members) {
            fail("member %" PRIu32 " has only %" PRIu32 " partitions", index, owned);
        }
        total += owned;
    }
    if (total != trial->partitions) {
        fail("the members own %" PRIu32 " partitions of %" PRIu32, total, trial->partitions);
    }
}

/* It ends without closing the bus, which is not what is measured and may take as long. */
static void measure(const void *input, void *result)
{
    const struct group_trial *trial = input;
    struct cost *cost = result;
    struct weir_consumer **members = allocate(trial->members, sizeof(struct weir_consumer *));
    struct weir_bus *bus = bus_open(trial->directory, (struct weir_bus_options){0}, 0);
    bus_topic(bus, BUS_TOPIC, (struct weir_topic_options){.partitions = trial->partitions});
    /* The first to join makes the group's files, which would time the disk. */
    const struct weir_consumer_options options = {.group = "members"};
    struct weir_error error;
    checked(weir_consumer_close(bus_consumer(bus, BUS_TOPIC, options), &error), &error);

    const uint64_t before_bytes = memory_bytes("VmRSS:");
    const int64_t start_ns = monotonic_ns();
    for (uint32_t index = 0; index < trial->members; index++) {
        members[index] = bus_consumer(bus, BUS_TOPIC, options);
    }
    settle(members, trial);
    cost->join_ns = monotonic_ns() - start_ns;
    const uint64_t peak_bytes = memory_bytes("VmHWM:");
    cost->memory_bytes = peak_bytes > before_bytes ? peak_bytes - before_bytes : 0;
    free((void *)members);
}

static void run_round(const struct settings *settings, struct sheet *sheet,
                      const struct group_size *size)
{
    const uint32_t divisor = settings->is_brief ? BRIEF_DIVISOR : 1;
    const struct group_trial trial = {settings->work, size->members / divisor,
                                      size->partitions / divisor};
    struct cost cost;
    against_begin_turn();
    directory_make(settings->work);
    trial_run("members", measure, &trial, &cost, sizeof cost);
    directory_remove(settings->work);
    against_end_turn();
    sheet_add(sheet, size->time_row, "ms", in_units(cost.join_ns, MILLISECOND));
    sheet_add(sheet, size->memory_row, "MiB", in_mebibytes(cost.memory_bytes));
}

static void run_members(const struct settings *settings, struct sheet *sheet)
{
    static const struct group_size sizes[] = {{"join_100", "memory_100", 100, 409},
                                              {"join_1000", "memory_1000", 1000, 4096}};
    for (uint32_t turn = 0; turn < rounds_of(settings, 3) * COUNT_OF(sizes); turn++) {
        run_round(settings, sheet, &sizes[turn % COUNT_OF(sizes)]);
    }
}

const struct bench_case members_case = {
    .name = "members",
    .summary = "100 members join a group on 409 partitions, and 1,000 on 4,096",
    .run = run_members};
