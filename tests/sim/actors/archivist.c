/*
 * Takes backups, and holds each against the ledger. One that was whole must be the same after any
 * crash, and one that was not must either be whole after all or not open.
 */
#include <inttypes.h>
#include <string.h>

#include "actors.h"
#include "descriptors.h"
#include "os/file.h"
#include "release.h"

#define PARENT SCRATCH DISKS
#define TARGET PARENT "/backup"
#define BATCH 64
#define MOST_CURSORS 128

static struct {
    enum {
        BACKUP_NONE,
        BACKUP_BEGUN,
        BACKUP_WHOLE,
        BACKUP_SPENT /* it has been restored, or is being removed */
    } state;
    uint64_t digest; /* of its messages, or 0 if they were never read */
} archive;

/* The bounds of what a backup must hold. */
struct expectation {
    struct ledger_topic before[LEDGER_TOPICS];
    uint32_t group_resets[LEDGER_GROUPS];
    uint32_t moves; /* that had ended, which changes of options count among */
    uint64_t needed_from[LEDGER_TOPICS][LEDGER_PARTITIONS];
    uint64_t commits[LEDGER_TOPICS][LEDGER_PARTITIONS]; /* the highest */
};

static bool is_judged(const struct expectation *expected, uint32_t index)
{
    const struct ledger_topic *topic = &world.ledger->topics[index];
    return expected != NULL && catalog_is_steady(topic, expected->before[index].epoch) &&
           !topic->is_forfeit;
}

static void check_commit(struct expectation *expected, struct seat seat, uint64_t commit)
{
    const struct cursor *then =
        &expected->before[seat.topic].partitions[seat.partition].cursors[seat.group];
    const uint64_t attempted = commits_cursor(world.ledger, seat)->attempted;
    const uint32_t resets = expected->group_resets[seat.group];
    PROMISE("backups",
            resets % 2 != 0 || resets != world.group_resets[seat.group] ||
                (commit >= then->committed && commit <= attempted),
            "the backup has %s at %" PRIu64 " of %s/%u, and not from %" PRIu64 " to %" PRIu64,
            world.ledger->group_names[seat.group], commit, expected->before[seat.topic].name,
            seat.partition, then->committed, attempted);
    raise_to(&expected->commits[seat.topic][seat.partition], commit);
}

static int check_commits(struct expectation *expected, struct weir_bus *bus)
{
    struct weir_group_info list[MOST_CURSORS];
    const int count =
        CALL(0, weir_group_list, weir_bus_balancer(bus), list, MOST_CURSORS, sizeof *list);
    for (uint32_t at = 0; at < LEDGER_TOPICS * LEDGER_PARTITIONS && count >= 0; at++) {
        struct seat seat = {0, at / LEDGER_PARTITIONS, at % LEDGER_PARTITIONS};
        uint64_t lowest = UINT64_MAX;
        for (const struct weir_group_info *info = list;
             info < list + count && is_judged(expected, seat.topic); info++) {
            if (info->partition == seat.partition &&
                strcmp(info->topic, expected->before[seat.topic].name) == 0) {
                for (seat.group = 0;
                     strcmp(info->group, world.ledger->group_names[seat.group]) != 0;) {
                    seat.group++;
                }
                check_commit(expected, seat, info->committed_offset);
                lower_to(&lowest, info->committed_offset);
            }
        }
        raise_to(&expected->needed_from[seat.topic][seat.partition],
                 lowest == UINT64_MAX ? 0 : lowest);
    }
    return count;
}

static void check_gap(const struct expectation *expected, uint32_t index,
                      const struct weir_message *gap)
{
    const struct ledger_topic *topic = &world.ledger->topics[index];
    const bool keeps = !expected->before[index].may_drop && !topic->may_drop && !topic->may_shed &&
                       topic->least_age_ns == 0 && !catalog_is_changing(topic) &&
                       world.life.moves_begun == expected->moves &&
                       world.life.moves_ended == expected->moves;
    uint64_t offset = gap->first_offset;
    ledger_judge_gap(world.ledger, gap, scheduler_now());
    for (raise_to(&offset, expected->needed_from[index][gap->partition]);
         keeps && offset < gap->next_offset; offset++) {
        PROMISE("backups",
                ledger_serial_at(world.ledger, index, gap->partition, offset) == NO_SERIAL,
                "the backup lacks %s/%u offset %" PRIu64 ", which its commits need", gap->topic,
                gap->partition, offset);
    }
}

static void check_ends(const struct expectation *expected, uint32_t index, const uint64_t *ends)
{
    for (uint32_t i = 0; i < expected->before[index].options.partitions; i++) {
        PROMISE("backups",
                ends[i] >= expected->before[index].partitions[i].stored_offset &&
                    ends[i] >= expected->commits[index][i],
                "the backup of %s/%u ends early, at %" PRIu64, expected->before[index].name, i,
                ends[i]);
    }
}

/* Adds to `*digest`, unless the topic's messages may expire. */
static int read_topic(const struct expectation *expected, struct weir_bus *bus, uint32_t index,
                      uint64_t *digest)
{
    const char *name = world.ledger->topics[index].name;
    struct weir_topic_options options = {.size = sizeof options};
    struct weir_consumer *consumer = NULL;
    uint64_t ends[LEDGER_PARTITIONS] = {0};
    int count = CALL(is_judged(expected, index) ? 0 : MAY_BE_GONE, weir_topic_get,
                     weir_bus_balancer(bus), name, &options);
    count = count < 0 ? count : CALL(0, weir_consumer_open, bus, &name, 1, NULL, &consumer);
    for (bool has_more = count >= 0; has_more; has_more = count > 0) {
        struct weir_message batch[BATCH];
        count = CALL(0, weir_consumer_poll, consumer, batch, BATCH, sizeof *batch, 0);
        for (const struct weir_message *message = batch; message < batch + (count < 0 ? 0 : count);
             message++) {
            PROMISE("backups", message->first_offset == ends[message->partition],
                    "the backup of %s/%u goes silently from offset %" PRIu64 " to %" PRIu64, name,
                    message->partition, ends[message->partition], message->first_offset);
            ends[message->partition] = message->next_offset;
            if (message->kind != WEIR_KIND_GAP) {
                const uint32_t serial = is_judged(expected, index)
                                            ? ledger_recognise(world.ledger, message)
                                            : ledger_identify(world.ledger, message);
                *digest +=
                    options.max_age_ns > 0 ? 0 : (serial + UINT64_C(1)) * message->next_offset;
            } else if (is_judged(expected, index)) {
                check_gap(expected, index, message);
            }
        }
    }
    CALL(0, weir_consumer_close, consumer);
    if (count == 0 && is_judged(expected, index)) {
        check_ends(expected, index, ends);
    }
    return count == WEIR_E_NOT_FOUND ? WEIR_OK : count;
}

static void object_to_finding(void *context, const struct weir_finding *finding)
{
    (void)context;
    PROMISE("backups", faults_have_failed_a_call(), "in the backup: %s", finding->text);
}

/* Without an expectation, the ledger may have moved on through a crash. */
static void check_backup(struct expectation *expected)
{
    const struct weir_bus_options options = {.size = sizeof options,
                                             .flags = WEIR_OPEN_READ_ONLY,
                                             .open_files = 16,
                                             .on_finding = object_to_finding};
    const uint32_t allowed = archive.state == BACKUP_BEGUN ? MAY_BE_GONE | MAY(WEIR_E_DAMAGED) : 0;
    struct weir_bus *bus = NULL;
    uint64_t digest = 1;
    if (CALL(allowed, weir_bus_open, TARGET, &options, &bus) < 0) {
        record_tally("backups that do not open");
        return;
    }
    int result = CALL(MAY(WEIR_E_DAMAGED), weir_bus_verify, bus, object_to_finding, NULL);
    result = result < 0 || expected == NULL ? result : check_commits(expected, bus);
    for (uint32_t index = 0; index < LEDGER_TOPICS && result >= 0; index++) {
        result = read_topic(expected, bus, index, &digest);
    }
    CALL(0, weir_bus_close, bus);
    if (result >= 0 && !faults_have_failed_a_call()) {
        record_tally(expected != NULL ? "backups checked" : "backups checked after a crash");
        PROMISE("backups", archive.digest == 0 || archive.digest == digest,
                "the backup has other messages than before");
        archive.digest = digest;
    }
}

static void restore(void)
{
    const struct weir_bus_options options = {.size = sizeof options,
                                             .flags = WEIR_OPEN_EXISTING | WEIR_OPEN_THREADLESS,
                                             .open_files = 16,
                                             .on_finding = object_to_finding};
    struct weir_bus *bus = NULL;
    archive.state = BACKUP_SPENT;
    if (CALL(0, weir_bus_open, TARGET, &options, &bus) == WEIR_OK) {
        record_tally("backups restored");
        CALL(0, weir_bus_close, bus);
    }
}

/* Through the seam, so that the model of power cuts follows. */
static int remove_tree(void *context, int directory, const char *name)
{
    int result = weir_file_remove(directory, name);
    if (result == -EISDIR &&
        (result = weir_directory_list(directory, name, remove_tree, context)) == 0) {
        result = weir_directory_remove(directory, name);
    }
    return result;
}

static bool clear_target(struct actor *actor)
{
    if (archive.state == BACKUP_WHOLE && dice_one_in(&actor->dice, 3)) {
        restore();
    }
    if (archive.state != BACKUP_NONE) {
        archive.state = BACKUP_SPENT;
        if (remove_tree(NULL, AT_FDCWD, TARGET) == 0 &&
            weir_directory_sync(AT_FDCWD, PARENT) == 0) {
            archive.state = BACKUP_NONE;
        }
    }
    return archive.state == BACKUP_NONE;
}

/* What a topic had let go by the time that it was held, the backup need not have. */
static void note_starts(struct expectation *expected)
{
    for (uint32_t index = 0; index < LEDGER_TOPICS; index++) {
        struct weir_partition_info partitions[LEDGER_PARTITIONS];
        const int count =
            PROMPT_CALL(MAY_BE_GONE, catalog_list, world.ledger, world.life.bus, index, partitions);
        for (int i = 0; i < count; i++) {
            expected->needed_from[index][i] = partitions[i].start_offset;
        }
    }
}

static void take_backup(struct actor *actor)
{
    const int64_t hold_ns = draw_scale(&actor->dice, WEIR_SECOND);
    const struct weir_backup_options options = {.size = sizeof options, .hold_timeout_ns = hold_ns};
    struct expectation expected = {.moves = world.life.moves_ended};
    struct weir_backup *backup = NULL;
    memcpy(expected.before, world.ledger->topics, sizeof expected.before);
    memcpy(expected.group_resets, world.group_resets, sizeof expected.group_resets);
    archive.state = BACKUP_BEGUN;
    archive.digest = 0;
    trial_trace("back up, with a hold of %" PRId64 " ns", hold_ns);
    int result = CALL(0, weir_backup_open, world.life.bus, TARGET, &options, &backup);
    note_starts(&expected);
    for (bool has_more = result == WEIR_OK; has_more;
         has_more = result > 0 && actor_goes_on(actor)) {
        if (dice_one_in(&actor->dice, 6)) {
            actor_rest(actor, 1);
        }
        result = CALL(MAY(WEIR_E_FULL) | MAY_BE_GONE, weir_backup_step, backup, NULL);
    }
    archive.state = result == 0 ? BACKUP_WHOLE : BACKUP_BEGUN;
    record_tally(result == WEIR_E_FULL ? "backups whose hold lapsed" : "backups");
    weir_backup_close(backup);
    check_backup(result == 0 ? &expected : NULL);
}

void act_back_up(struct actor *actor)
{
    if (archive.state == BACKUP_BEGUN || archive.state == BACKUP_WHOLE) {
        check_backup(NULL);
    }
    for (actor_rest(actor, 6); actor_goes_on(actor) && !release_is_first(); actor_rest(actor, 6)) {
        actor_await_trials(actor);
        if (clear_target(actor)) {
            take_backup(actor);
            trouble_after_change(&actor->dice);
        }
    }
}
