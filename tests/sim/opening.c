#include "opening.h"

#include <inttypes.h>
#include <string.h>

#include "actors.h"
#include "usage.h"

#define PROBE_RESERVE_BYTES (128 * KIB)
#define LETTERS_RESERVE_BYTES (128 * KIB)

static uint64_t budget_bytes; /* with which the store was last opened */

void opening_begin(void)
{
    budget_bytes = world.plan.budget_bytes;
    usage_set_budget(budget_bytes);
    usage_count_volume(STORE_VOLUME, true);
    usage_count_volume(MEMORY_VOLUME, true);
    world.brokers[STORE_VOLUME] = world.plan.brokers == 0 ? PRESENT : ABSENT;
    for (; world.volumes_used < world.plan.brokers; world.volumes_used++) {
        world.brokers[world.volumes_used] = PRESENT;
        usage_count_volume(world.volumes_used, true);
    }
}

void opening_judge_finding(void *context, const struct weir_finding *finding)
{
    (void)context;
    trial_trace("found: %s", finding->text);
    const bool is_torn_index =
        world.may_have_torn_index && strstr(finding->text, "the index is damaged") != NULL;
    /* Its copier has been refused room, by the budget or by the disk. */
    const bool awaits_room = (world.may_be_overbooked || world.may_lack_file) &&
                             strstr(finding->text, "lacks the file") != NULL;
    PROMISE("damage",
            finding->kind != WEIR_FOUND_DAMAGE || is_torn_index || awaits_room ||
                world.ledger->hides_power_cut || world.has_promoted || faults_have_failed_a_call(),
            "damage is found where there is none: %s", finding->text);
}

/* It may fail, since a crash can tear one of the two copies of a metadata file. */
static void verify_read_only(void)
{
    const struct weir_bus_options options = {.size = sizeof options,
                                             .flags = WEIR_OPEN_READ_ONLY,
                                             .open_files = 16,
                                             .on_finding = opening_judge_finding};
    struct weir_bus *bus = NULL;
    if (CALL(0, weir_bus_open, volume_path(STORE_VOLUME), &options, &bus) == WEIR_OK) {
        record_tally("verified before recovery");
        CALL(MAY(WEIR_E_DAMAGED), weir_bus_verify, bus, opening_judge_finding, NULL);
        CALL(0, weir_bus_close, bus);
    }
}

static void judge_recovery(void *context, const struct weir_finding *finding)
{
    opening_judge_finding(context, finding);
    pipeline_judge_finding(finding);
    if (finding->kind == WEIR_FOUND_BROKER && world.may_have_uneven_copies) {
        /* The copy that is away may be the only one that took the last appends. */
        ledger_cut_power(world.ledger);
    }
}

static int try_to_open(uint64_t budget)
{
    const char *brokers[BROKER_VOLUMES];
    struct weir_bus_options options = world.life.options;
    for (uint32_t i = 0; i < world.plan.brokers && !world.has_store; i++) {
        brokers[options.broker_count++] = volume_path(i);
        options.brokers = brokers;
    }
    options.budget_bytes = budget;
    options.on_finding = judge_recovery;
    usage_set_budget(budget);
    trial_trace("open with %" PRIu64 " KiB, flags %#x, append mode %u, linger %" PRId64
                " us, syncs each %" PRId64 " ms",
                budget / KIB, options.flags, options.append_mode, options.linger_ns / MICROSECOND,
                options.sync_interval_ns / WEIR_MILLISECOND);
    /* A lower budget may be refused. */
    const uint32_t allowed = budget < budget_bytes ? MAY_NOT_FIT | MAY(WEIR_E_INVALID) : 0;
    budget_bytes = budget > budget_bytes ? budget : budget_bytes;
    return CALL(allowed, weir_bus_open, volume_path(STORE_VOLUME), &options, &world.life.bus);
}

void opening_open(struct dice *dice)
{
    uint64_t budget = budget_bytes;
    world.life.options = plan_draw_bus(&world.plan, dice);
    world.life.options.flags |= cast_has(act_operate) ? WEIR_OPEN_CONTROL : 0;
    if (world.plan.changes_budget && dice_one_in(dice, 4)) {
        record_tally("budgets changed");
        budget = plan_draw_budget(dice);
    }
    if (world.has_store && faults_count() == 0 && dice_one_in(dice, 6)) {
        verify_read_only();
    }
    trouble_before_open(dice);
    if (try_to_open(budget) < 0) {
        record_tally("opens that failed");
        faults_mend();
        budget = budget_bytes;
        if (try_to_open(budget) < 0) {
            trial_break("opens", "the store does not open: %s", why.text);
            scheduler_stop();
        }
    }
    budget_bytes = budget;
    world.has_store = true;
}

/* A higher one that is refused stays the bound, and the next open sets it. */
int opening_set_budget(uint64_t budget)
{
    const bool is_lower = budget < budget_bytes;
    if (!is_lower) {
        budget_bytes = budget;
        usage_set_budget(budget);
    }
    trial_trace("set the budget to %" PRIu64 " KiB", budget / KIB);
    world.life.budget_changes++;
    const int result =
        CALL(is_lower ? MAY_NOT_FIT : 0, weir_bus_set_budget, world.life.bus, budget);
    world.life.budget_changes++;
    if (result == WEIR_OK) {
        budget_bytes = budget;
        usage_set_budget(budget);
    }
    return result;
}

static void create_topic(uint32_t index, const struct weir_topic_options *options)
{
    struct ledger_topic *topic = &world.ledger->topics[index];
    if (topic->presence == ABSENT) {
        plan_trace_topic("create", topic->name, options);
        CALL(MAY_NOT_FIT | MAY(WEIR_E_INVALID), catalog_create, world.ledger, world.life.bus, index,
             options);
    }
}

/* Reserves come first, while nothing else has taken the room. */
static void create_own_topics(struct dice *dice)
{
    struct weir_topic_options options = {.size = sizeof options,
                                         .partitions = 1,
                                         .replicas = 1,
                                         .when_full = WEIR_FULL_REJECT,
                                         .segment_bytes = 4 * KIB,
                                         .reserve_bytes = PROBE_RESERVE_BYTES};
    if (cast_has(act_probe) && world.ledger->count == 0) {
        options.priority = (int32_t)dice_below(dice, 3);
        create_topic(PROBE_TOPIC, &options);
    }
    if ((cast_has(act_reject) || cast_has(act_relay)) && !world.has_letters) {
        options.flags = WEIR_TOPIC_IF_MISSING;
        options.segment_bytes = 16 * KIB;
        options.reserve_bytes = LETTERS_RESERVE_BYTES;
        world.has_letters = CALL(MAY_NOT_FIT | MAY(WEIR_E_INVALID), weir_topic_create,
                                 world_balancer(), LETTERS, &options) == WEIR_OK;
    }
}

void opening_prepare(struct dice *dice)
{
    catalog_audit(world.ledger, world.life.bus);
    brokers_audit();
    CALL(0, commits_audit, world.ledger, world.life.bus);
    create_own_topics(dice);
    pipeline_prepare(dice);
    for (uint32_t index = FIRST_SHARED_TOPIC; index < world.plan.topic_count; index++) {
        const struct weir_topic_options options = plan_draw_topic(&world.plan, dice);
        create_topic(index, &options);
    }
}
