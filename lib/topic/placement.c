#include "topic/placement.h"

#include <inttypes.h>

#include "log/copy.h"
#include "log/replicas.h"
#include "log/sync.h"
#include "quota/room.h"
#include "topic/move.h"

/* Each copy weighs a block more than its bytes, so that empty ones spread too. */
static void weigh_brokers(const struct weir_registry *registry, uint64_t weights[WEIR_MAX_BROKERS])
{
    weir_assert(weir_holds(&registry->lock));
    memset(weights, 0, WEIR_MAX_BROKERS * sizeof *weights);
    for (uint32_t index = 0; index < registry->topic_count; index++) {
        const struct weir_topic *topic = registry->topics[index];
        for (uint32_t partition = 0; partition < topic->partitions; partition++) {
            const struct weir_log *log = weir_topic_log(topic, partition);
            uint32_t copies = atomic_load(&log->current) | atomic_load(&log->filling) |
                              topic->placements[partition].wanted;
            for (; copies != 0; copies &= copies - 1) {
                weights[weir_bit_first(copies)] += atomic_load(&log->bytes) + WEIR_BLOCK;
            }
        }
    }
}

static uint32_t pick_by_weight(const uint64_t weights[WEIR_MAX_BROKERS], uint32_t among,
                               bool heaviest)
{
    uint32_t best = weir_bit_first(among);
    for (; among != 0; among &= among - 1) {
        const uint64_t weight = weights[weir_bit_first(among)];
        if (heaviest ? weight > weights[best] : weight < weights[best]) {
            best = weir_bit_first(among);
        }
    }
    return best;
}

int weir_placement_place(struct weir_topic *topic, struct weir_error *error)
{
    weir_assert(weir_holds_rank(WEIR_RANK_ADMIN));
    struct weir_registry *registry = topic->registry;
    const uint32_t hosts = weir_placement_hosts(registry);
    uint64_t weights[WEIR_MAX_BROKERS];
    uint32_t unused_hosts = 0;
    if (hosts == 0) {
        return weir_fail(error, WEIR_E_OFFLINE, "the last working broker has just failed");
    }
    weir_lock(&registry->lock);
    weigh_brokers(registry, weights);
    for (uint32_t partition = 0; partition < topic->partitions; partition++) {
        uint32_t chosen = 0;
        while (weir_bit_count(chosen) < atomic_load(&topic->replicas) && (hosts & ~chosen) != 0) {
            if ((unused_hosts & ~chosen) == 0) {
                unused_hosts = hosts;
            }
            const uint32_t broker = pick_by_weight(weights, unused_hosts & ~chosen, false);
            chosen |= weir_bit(broker);
            unused_hosts &= ~weir_bit(broker);
            weights[broker] += WEIR_BLOCK;
        }
        topic->placements[partition].placed = chosen;
        weir_log_set_copies(weir_topic_log(topic, partition), chosen);
    }
    weir_unlock(&registry->lock);
    return WEIR_OK;
}

/* One partition's turn in a plan. It is made under the log's lock and the registry's. */
struct plan {
    const struct weir_topic *topic;
    struct weir_log *log;
    struct weir_placement *placement;
    uint64_t weights[WEIR_MAX_BROKERS];
};

static uint32_t all_copies(const struct plan *plan)
{
    return atomic_load(&plan->log->current) | atomic_load(&plan->log->filling) |
           plan->placement->wanted;
}

/* Returns what weir_move_begin does, if a new copy has to wait for that. */
static int add_copies(struct plan *plan, uint32_t hosts)
{
    struct weir_placement *placement = plan->placement;
    const uint32_t replicas = atomic_load(&plan->topic->replicas);
    placement->wanted &=
        hosts & ~(atomic_load(&plan->log->current) | atomic_load(&plan->log->filling));
    for (uint32_t free = hosts & ~all_copies(plan);
         weir_bit_count(all_copies(plan) & hosts) < replicas && free != 0;
         free &= ~placement->wanted) {
        if (weir_bit_count(all_copies(plan)) >= replicas && !atomic_load(&plan->log->is_moving)) {
            const int code = weir_move_begin(plan->log);
            if (code < 0) {
                return code;
            }
        }
        const uint32_t returned = free & placement->placed;
        const uint32_t broker =
            pick_by_weight(plan->weights, returned != 0 ? returned : free, false);
        plan->weights[broker] += atomic_load(&plan->log->bytes) + WEIR_BLOCK;
        placement->wanted |= weir_bit(broker);
        placement->placed |= weir_bit(broker);
        weir_work_ask_checkpoint(plan->topic->registry->work);
    }
    if (weir_bit_count(all_copies(plan) & hosts) < replicas) {
        /* A move whose target has gone is called off. */
        placement->leaving = 0;
    }
    return WEIR_OK;
}

static uint32_t choose_dropped(const struct plan *plan, uint32_t hosts)
{
    const uint32_t replicas = atomic_load(&plan->topic->replicas);
    const uint32_t filling = atomic_load(&plan->log->filling);
    uint32_t kept = weir_log_whole_copies(plan->log) & hosts & plan->placement->recorded_current;
    if (weir_bit_count(kept) < replicas) {
        return filling & ~hosts;
    }
    while (weir_bit_count(kept) > replicas) {
        kept &= ~weir_bit(pick_by_weight(plan->weights, kept, true));
    }
    plan->placement->wanted = 0;
    return (atomic_load(&plan->log->current) | filling) & ~kept;
}

/* With the log locked. Returns 1 if a move has ended. */
static int plan_partition(struct plan *plan)
{
    struct weir_registry *registry = plan->topic->registry;
    struct weir_log *log = plan->log;
    uint32_t dropped = 0;
    int code = WEIR_OK;
    weir_lock(&registry->lock);
    if (weir_log_serving(log) != 0) {
        const uint32_t hosts = weir_placement_hosts(registry) & ~plan->placement->leaving;
        code = add_copies(plan, hosts);
        const uint32_t unwanted = choose_dropped(plan, hosts);
        plan->placement->dismissed = unwanted & plan->placement->maybe_current;
        dropped = unwanted & ~plan->placement->dismissed;
        if (plan->placement->dismissed != 0) {
            weir_work_ask_checkpoint(registry->work);
        }
        plan->placement->leaving &= atomic_load(&log->current) & ~dropped;
    }
    const bool has_surplus =
        weir_bit_count(all_copies(plan) & ~dropped) > atomic_load(&plan->topic->replicas);
    weir_unlock(&registry->lock);
    if (dropped != 0) {
        weir_log_drop_copies(log, dropped);
    }
    if (weir_log_serving(log) != 0) {
        /* No repair has been asked for yet after an open, and one stops when its source goes. */
        weir_log_ask_repair(log, weir_log_writing(log) & ~weir_log_whole_copies(log));
    }
    if (has_surplus || !atomic_load(&log->is_moving)) {
        return code;
    }
    weir_log_end_move(log);
    return 1;
}

static int plan_with_room(struct weir_topic *topic, struct plan *plan, bool refreshes)
{
    const struct weir_shortage shortage = weir_shortage_lossless(&topic->quota);
    int code = WEIR_OK;
    do {
        weir_lock(&plan->log->lock);
        (refreshes ? weir_log_refresh : weir_log_drop_offline)(plan->log);
        code = plan_partition(plan);
        weir_unlock(&plan->log->lock);
    } while (code == WEIR_E_FULL && weir_room_make(topic->registry->budget, shortage));
    return code;
}

int weir_placement_plan(struct weir_topic *topic, bool refreshes, struct weir_error *error)
{
    struct weir_registry *registry = topic->registry;
    struct plan plan = {.topic = topic};
    bool has_ended_move = false;
    int failure = WEIR_OK;
    weir_lock(&registry->lock);
    weigh_brokers(registry, plan.weights);
    weir_unlock(&registry->lock);
    for (uint32_t partition = 0; partition < topic->partitions; partition++) {
        plan.log = weir_topic_log(topic, partition);
        plan.placement = &topic->placements[partition];
        const int code = plan_with_room(topic, &plan, refreshes);
        has_ended_move = has_ended_move || code > 0;
        if (code == WEIR_E_FULL) {
            failure = weir_fail(error, code, "moving %s/%u needs room for %" PRIu64 " bytes",
                                topic->name, partition, weir_move_cost(plan.log));
            weir_lock(&registry->lock);
            plan.placement->leaving = 0;
            weir_unlock(&registry->lock);
        }
    }
    weir_topic_update_blocked(topic);
    weir_placement_choose_drainer(topic);
    weir_moves_give_back(registry);
    if (has_ended_move) {
        /* The moves that waited for it may be of any topic. */
        weir_storage_note_change(registry->storage);
    }
    return failure;
}

/* Under the registry's lock. Returns WEIR_DRAINERS if a new one is to be started. */
static uint32_t find_drainer(struct weir_registry *registry, uint32_t brokers)
{
    if (registry->drainer_brokers[0] == 0) {
        registry->drainer_brokers[0] = brokers;
    }
    for (uint32_t slot = 0; slot < registry->drainer_count; slot++) {
        if (registry->drainer_brokers[slot] == brokers) {
            return slot;
        }
    }
    return registry->drainer_count < WEIR_DRAINERS ? WEIR_DRAINERS : 0;
}

void weir_placement_choose_drainer(struct weir_topic *topic)
{
    struct weir_registry *registry = topic->registry;
    uint32_t brokers = 0;
    weir_lock(&registry->lock);
    for (uint32_t partition = 0; partition < topic->partitions; partition++) {
        brokers |= weir_log_writing(weir_topic_log(topic, partition)) |
                   topic->placements[partition].wanted;
    }
    uint32_t slot =
        brokers == 0 || registry->work->is_threadless ? 0 : find_drainer(registry, brokers);
    if (slot == WEIR_DRAINERS) {
        slot = registry->drainer_count;
        /* Without a thread of its own, it shares the first drainer until its next plan. */
        if (weir_work_start(registry->work, slot, NULL) == WEIR_OK) {
            registry->drainer_brokers[registry->drainer_count++] = brokers;
        } else {
            slot = 0;
        }
    }
    weir_topic_files_place(&topic->quota.topic_files, brokers, slot);
    weir_unlock(&registry->lock);
}

static bool are_copies_whole(const struct weir_topic *topic)
{
    bool are_whole = true;
    for (uint32_t partition = 0; partition < topic->partitions && are_whole; partition++) {
        struct weir_log *log = weir_topic_log(topic, partition);
        weir_lock(&log->lock);
        are_whole = weir_log_whole_copies(log) == weir_log_serving(log);
        weir_unlock(&log->lock);
    }
    return are_whole;
}

static bool is_partition_settled(const struct weir_topic *topic, uint32_t partition)
{
    const struct weir_storage *storage = topic->registry->storage;
    const struct weir_log *log = weir_topic_log(topic, partition);
    const struct weir_placement *placement = &topic->placements[partition];
    if (weir_log_serving(log) == 0) {
        return true;
    }
    const uint32_t reachable = placement->placed & atomic_load(&storage->online);
    const uint32_t current = atomic_load(&log->current);
    return reachable == current && placement->recorded_current == current &&
           (placement->leaving | placement->dismissed) == 0;
}

bool weir_placement_is_settled(struct weir_registry *registry)
{
    weir_assert(weir_holds_rank(WEIR_RANK_ADMIN));
    bool is_settled = true;
    for (uint32_t index = 0; index < registry->topic_count; index++) {
        (void)weir_placement_plan(registry->topics[index], false, NULL);
        is_settled = is_settled && are_copies_whole(registry->topics[index]);
    }
    weir_lock(&registry->lock);
    for (uint32_t index = 0; index < registry->topic_count; index++) {
        const struct weir_topic *topic = registry->topics[index];
        for (uint32_t partition = 0; partition < topic->partitions; partition++) {
            is_settled = is_settled && is_partition_settled(topic, partition);
        }
    }
    weir_unlock(&registry->lock);
    return is_settled;
}

int weir_placement_start_move(struct weir_registry *registry, struct weir_error *error)
{
    weir_assert(weir_holds_rank(WEIR_RANK_ADMIN));
    const uint32_t hosts = weir_placement_hosts(registry);
    uint64_t weights[WEIR_MAX_BROKERS];
    const struct weir_log *chosen_log = NULL;
    struct weir_placement *chosen = NULL;
    uint32_t chosen_from = 0;
    uint64_t best_gain = 0;
    weir_lock(&registry->lock);
    weigh_brokers(registry, weights);
    for (uint32_t index = 0; index < registry->topic_count; index++) {
        const struct weir_topic *topic = registry->topics[index];
        for (uint32_t partition = 0; partition < topic->partitions; partition++) {
            const struct weir_log *log = weir_topic_log(topic, partition);
            const uint32_t sources = weir_log_serving(log) & hosts;
            if (sources == 0 || hosts == sources) {
                continue;
            }
            const uint32_t from = pick_by_weight(weights, sources, true);
            const uint32_t to = pick_by_weight(weights, hosts & ~sources, false);
            const uint64_t weight = atomic_load(&log->bytes) + WEIR_BLOCK;
            const uint64_t rest = weir_less(weights[from], weights[to] + weight);
            /* A move that gains little would be undone by the next few messages. */
            if (rest > weight / 4 && weir_min(weight, rest) > best_gain) {
                best_gain = weir_min(weight, rest);
                chosen_from = from;
                chosen_log = log;
                chosen = &topic->placements[partition];
            }
        }
    }
    weir_unlock(&registry->lock);
    const int code = chosen == NULL
                         ? WEIR_OK
                         : weir_moves_set_aside(registry, weir_move_cost(chosen_log), error);
    if (chosen == NULL || code < 0) {
        return code;
    }
    /* The plan then finds the same lightest broker for it. */
    weir_lock(&registry->lock);
    chosen->leaving |= weir_bit(chosen_from);
    weir_unlock(&registry->lock);
    weir_topic_files_ask(chosen_log->topic_files, WEIR_CHORE_PLAN);
    return 1;
}

void weir_placement_count_stale(struct weir_topic *topic, uint32_t brokers)
{
    for (uint32_t partition = 0; partition < topic->partitions; partition++) {
        struct weir_log *log = weir_topic_log(topic, partition);
        weir_lock(&topic->registry->lock);
        const uint32_t stale =
            topic->placements[partition].placed & brokers & ~weir_log_writing(log);
        weir_unlock(&topic->registry->lock);
        for (uint32_t rest = stale & ~atomic_load(&log->stale); rest != 0; rest &= rest - 1) {
            weir_lock(&log->lock);
            weir_log_count_stale(log, weir_bit_first(rest));
            weir_unlock(&log->lock);
        }
    }
}

int weir_placement_renew(struct weir_topic *topic, uint32_t partition, uint32_t broker,
                         struct weir_error *error)
{
    struct weir_registry *registry = topic->registry;
    struct weir_log *log = weir_topic_log(topic, partition);
    struct weir_placement *placement = &topic->placements[partition];
    const uint32_t bit = weir_bit(broker);
    weir_lock(&registry->lock);
    const bool is_wanted = (placement->wanted & bit) != 0;
    const uint32_t in_use =
        atomic_load(&log->current) | atomic_load(&log->filling) | placement->maybe_current;
    const bool is_stale = (placement->placed & placement->recorded_placed & ~in_use & bit) != 0;
    weir_unlock(&registry->lock);
    if (!is_stale || weir_log_serving(log) == 0 || weir_log_is_syncing(log, broker)) {
        return WEIR_OK;
    }
    int code = weir_log_wipe(log, broker, error);
    if (code == WEIR_OK && is_wanted) {
        code = weir_log_start_copy(log, broker, error);
    }
    weir_lock(&registry->lock);
    if (code == WEIR_OK && !is_wanted && (placement->wanted & bit) == 0) {
        placement->placed &= ~bit;
        weir_work_ask_checkpoint(registry->work);
    }
    weir_unlock(&registry->lock);
    return code;
}

void weir_placement_restore(struct weir_topic *topic, uint32_t partition, uint32_t current,
                            uint32_t placed)
{
    struct weir_placement *placement = &topic->placements[partition];
    weir_log_set_copies(weir_topic_log(topic, partition), current);
    placement->placed = placed;
    placement->recorded_current = current;
    /* The other catalog file or a mirror may disagree, so nothing is wiped before a checkpoint. */
    placement->maybe_current = placed;
}

void weir_placement_note_seen(struct weir_topic *topic, uint32_t partition, uint32_t broker)
{
    topic->placements[partition].seen |= weir_bit(broker);
}

void weir_placement_adopt_seen(struct weir_topic *topic)
{
    struct weir_registry *registry = topic->registry;
    const uint32_t hosts = weir_placement_hosts(registry);
    const bool is_uncatalogued = topic->placements[0].placed == 0;
    struct weir_topic_options options = topic->quota.options;
    for (uint32_t partition = 0; partition < topic->partitions; partition++) {
        struct weir_placement *placement = &topic->placements[partition];
        struct weir_log *log = weir_topic_log(topic, partition);
        const uint32_t online = atomic_load(&registry->storage->online);
        const uint32_t recorded = atomic_load(&log->current);
        const uint32_t found = placement->seen & online;
        const uint32_t unrecorded = found & ~placement->placed;
        if ((found & recorded) == 0 && (recorded & ~online) == 0 && unrecorded != 0) {
            weir_log_set_copies(log, unrecorded);
        } else if (is_uncatalogued && hosts != 0) {
            weir_log_set_copies(log, weir_bit(weir_bit_first(hosts)));
        }
        const uint32_t current = atomic_load(&log->current);
        placement->placed |= current;
        placement->maybe_current |= current;
        if (is_uncatalogued) {
            options.replicas = (uint32_t)weir_min(
                weir_max(options.replicas, weir_bit_count(current)), WEIR_MAX_REPLICAS);
        }
    }
    atomic_store(&topic->replicas, options.replicas);
    weir_budget_set(registry->budget, &topic->quota, &options);
}

const struct weir_placement *weir_placement_draft(struct weir_topic *topic, uint32_t partition)
{
    struct weir_placement *placement = &topic->placements[partition];
    weir_assert(weir_holds(&topic->registry->lock));
    const uint32_t current = atomic_load(&weir_topic_log(topic, partition)->current);
    const uint32_t kept = current & ~placement->dismissed;
    placement->drafted_current = kept != 0 ? kept : current;
    placement->drafted_placed = placement->placed;
    placement->maybe_current |= placement->drafted_current;
    return placement;
}

uint32_t weir_placement_confirm(struct weir_topic *topic, uint32_t partition)
{
    weir_assert(weir_holds_rank(WEIR_RANK_CATALOG));
    struct weir_placement *placement = &topic->placements[partition];
    weir_lock(&topic->registry->lock);
    if (placement->recorded_current != placement->drafted_current || placement->dismissed != 0) {
        weir_topic_files_ask(&topic->quota.topic_files, WEIR_CHORE_PLAN);
    }
    placement->recorded_current = placement->drafted_current;
    placement->maybe_current = placement->drafted_current;
    placement->recorded_placed = placement->drafted_placed;
    const uint32_t stale =
        placement->placed & ~atomic_load(&weir_topic_log(topic, partition)->current);
    weir_unlock(&topic->registry->lock);
    return stale;
}

void weir_placement_forget_unknown(struct weir_registry *registry)
{
    weir_lock(&registry->lock);
    for (uint32_t index = 0; index < registry->topic_count; index++) {
        const struct weir_topic *topic = registry->topics[index];
        for (uint32_t partition = 0; partition < topic->partitions; partition++) {
            topic->placements[partition].placed &= atomic_load(&registry->storage->known);
        }
    }
    weir_unlock(&registry->lock);
}
