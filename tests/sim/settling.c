#include "settling.h"

#include <inttypes.h>
#include <string.h>

#include "actors.h"
#include "audit.h"
#include "bus/bus.h"
#include "opening.h"
#include "pipeline.h"

#define PATIENCE_NS (60 * WEIR_SECOND)
#define MOST_ROWS 128

static char obstacle[400];

static bool is_served(const struct weir_group_info *cursor)
{
    if (strcmp(cursor->topic, LETTERS) == 0) {
        return true;
    }
    if (strcmp(cursor->topic, INGEST) == 0 || strcmp(cursor->topic, REFINED) == 0) {
        return false;
    }
    const uint32_t topic = catalog_find(world.ledger, cursor->topic);
    for (uint32_t group = 0; group < LEDGER_GROUPS; group++) {
        if (strcmp(cursor->group, world.ledger->group_names[group]) == 0) {
            return world.life.groups[group].is_served && !world.life.groups[group].is_refused &&
                   world.ledger->topics[topic].presence == PRESENT &&
                   (world.plan.group_topics[group] & 1U << topic) != 0;
        }
    }
    return false;
}

static bool have_groups_drained(void)
{
    struct weir_group_info cursors[MOST_ROWS];
    const int count =
        CALL(0, weir_group_list, world_balancer(), cursors, MOST_ROWS, sizeof *cursors);
    snprintf(obstacle, sizeof obstacle, "the groups cannot be listed");
    for (int i = 0; i < count; i++) {
        if (cursors[i].lag_messages > 0 && is_served(&cursors[i])) {
            snprintf(obstacle, sizeof obstacle, "%.20s stays at offset %" PRIu64 " of %.20s/%u",
                     cursors[i].group, cursors[i].committed_offset, cursors[i].topic,
                     cursors[i].partition);
            return false;
        }
    }
    return count >= 0;
}

/* A rebalance that is refused has named what stands in the way. */
static bool are_copies_restored(void)
{
    struct weir_bus_stats stats = {.size = sizeof stats};
    PROMPT_CALL(0, weir_bus_get_stats, world.life.bus, &stats);
    snprintf(obstacle, sizeof obstacle, "%u partitions lack a copy", stats.degraded_partitions);
    if (stats.degraded_partitions == 0) {
        return true;
    }
    const int result = CALL(MAY_WAIT, weir_broker_rebalance, world_balancer(), 0);
    return result == WEIR_E_FULL;
}

static bool has_drained(void)
{
    if (world_flush(WEIR_LEVEL_DURABLE, 5 * WEIR_SECOND) < 0) {
        snprintf(obstacle, sizeof obstacle, "a flush says: %.300s", why.text);
        return false;
    }
    return have_groups_drained() && pipeline_has_drained(obstacle, sizeof obstacle) &&
           are_copies_restored();
}

static bool is_obstacle_named(void)
{
    struct weir_client_info clients[MOST_ROWS];
    bool is_named = PROMPT_CALL(MAY_FAIL, weir_bus_status, world.life.bus) < 0;
    const int count =
        PROMPT_CALL(0, weir_client_list, world_balancer(), clients, MOST_ROWS, sizeof *clients);
    for (int i = 0; i < count; i++) {
        is_named = is_named || clients[i].status != WEIR_OK;
    }
    return is_named;
}

void settling_drain(void)
{
    cast_stop(ROLE_SOURCE);
    faults_mend();
    const int64_t deadline_ns = scheduler_now() + PATIENCE_NS;
    for (int64_t wait_ns = world.life.pace_ns; scheduler_now() < deadline_ns; wait_ns *= 2) {
        world_slow_down(wait_ns);
        actor_rest_until(scheduler_now() + wait_ns);
        if (has_drained()) {
            record_tally("drains that ended");
            cast_stop(ROLE_SINK);
            CALL(0, commits_audit, world.ledger, world.life.bus);
            letters_audit();
            CALL(MAY(WEIR_E_DAMAGED), weir_bus_verify, world.life.bus, opening_judge_finding, NULL);
            return;
        }
    }
    record_tally("drains that a status excused");
    PROMISE("drains", is_obstacle_named(), "all statuses are good, but %s", obstacle);
}

static bool is_a_copier_held_up(void)
{
    bool is_held_up = false;
    for (uint32_t broker = 0; broker < WEIR_MAX_BROKERS; broker++) {
        is_held_up |= world.life.bus->workers[WEIR_SLOT_COPIERS + broker].retry_ns != 0;
    }
    return is_held_up;
}

void settling_audit(void)
{
    if (world_flush(WEIR_LEVEL_STORED, PATIENCE_NS) < 0) {
        record_tally("audits that could not be made");
        return;
    }
    world.may_lack_room = false;
    world.may_have_uneven_copies = false;
    world.may_lack_file = world.may_lack_file && is_a_copier_held_up();
    record_tally("audits");
    for (uint32_t index = 0; index < LEDGER_TOPICS; index++) {
        if (world.ledger->topics[index].presence == PRESENT) {
            CALL(0, audit_topic, world.ledger, world.life.bus, index, scheduler_now);
        }
    }
}
