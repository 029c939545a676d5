#include "topic/placement.h"

#include "log/copy.h"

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

void weir_placement_place(struct weir_topic *topic)
{
    weir_assert(weir_holds_rank(WEIR_RANK_ADMIN));
    struct weir_registry *registry = topic->registry;
    const uint32_t hosts = weir_placement_hosts(registry);
    uint64_t weights[WEIR_MAX_BROKERS];
    uint32_t unused_hosts = 0;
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
}

/* Under the log's lock and the registry's. Asks for missing copies, and returns those to drop. */
static uint32_t plan_partition(const struct weir_topic *topic, const struct weir_log *log,
                               struct weir_placement *placement, uint64_t *weights,
                               bool *has_changed)
{
    weir_assert(weir_holds(&log->lock) && weir_holds(&topic->registry->lock));
    const uint32_t hosts = weir_placement_hosts(topic->registry) & ~placement->leaving;
    const uint32_t filling = atomic_load(&log->filling);
    const uint32_t current = atomic_load(&log->current);
    const uint32_t replicas = atomic_load(&topic->replicas);
    placement->wanted &= hosts & ~(filling | current);
    placement->leaving &= current;
    uint32_t staying = (current | filling | placement->wanted) & hosts;
    while (weir_bit_count(staying) < replicas && (hosts & ~staying) != 0) {
        const uint32_t returned = hosts & ~staying & placement->placed;
        const uint32_t broker =
            pick_by_weight(weights, returned != 0 ? returned : hosts & ~staying, false);
        weights[broker] += atomic_load(&log->bytes) + WEIR_BLOCK;
        staying |= weir_bit(broker);
        placement->wanted |= weir_bit(broker);
        placement->placed |= weir_bit(broker);
        *has_changed = true;
    }
    uint32_t kept = weir_log_whole_copies(log) & hosts & placement->recorded_current;
    if (weir_bit_count(kept) < replicas) {
        /* A move whose target has gone is called off. */
        if (weir_bit_count(staying) < replicas) {
            placement->leaving = 0;
        }
        return filling & ~hosts;
    }
    while (weir_bit_count(kept) > replicas) {
        kept &= ~weir_bit(pick_by_weight(weights, kept, true));
    }
    placement->wanted = 0;
    return (current | filling) & ~kept;
}

bool weir_placement_plan(struct weir_registry *registry)
{
    weir_assert(weir_holds_rank(WEIR_RANK_ADMIN));
    uint64_t weights[WEIR_MAX_BROKERS];
    bool has_changed = false;
    weir_lock(&registry->lock);
    weigh_brokers(registry, weights);
    weir_unlock(&registry->lock);
    for (uint32_t index = 0; index < registry->topic_count; index++) {
        struct weir_topic *topic = registry->topics[index];
        for (uint32_t partition = 0; partition < topic->partitions; partition++) {
            struct weir_log *log = weir_topic_log(topic, partition);
            weir_lock(&log->lock);
            weir_log_drop_offline(log);
            if (weir_log_serving(log) != 0) {
                weir_lock(&registry->lock);
                const uint32_t dropped = plan_partition(topic, log, &topic->placements[partition],
                                                        weights, &has_changed);
                weir_unlock(&registry->lock);
                if (dropped != 0) {
                    weir_log_drop_copies(log, dropped);
                    has_changed = true;
                }
            }
            weir_unlock(&log->lock);
        }
        weir_topic_update_blocked(topic);
    }
    return has_changed;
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
           placement->leaving == 0;
}

bool weir_placement_is_settled(struct weir_registry *registry)
{
    weir_assert(weir_holds_rank(WEIR_RANK_ADMIN));
    bool is_settled = !weir_placement_plan(registry);
    if (!is_settled) {
        weir_work_ask_checkpoint(registry->work);
    }
    for (uint32_t index = 0; index < registry->topic_count && is_settled; index++) {
        is_settled = are_copies_whole(registry->topics[index]);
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

bool weir_placement_start_move(struct weir_registry *registry)
{
    weir_assert(weir_holds_rank(WEIR_RANK_ADMIN));
    const uint32_t hosts = weir_placement_hosts(registry);
    uint64_t weights[WEIR_MAX_BROKERS];
    struct weir_placement best = {0};
    struct weir_placement *chosen = NULL;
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
                best = (struct weir_placement){.leaving = weir_bit(from), .wanted = weir_bit(to)};
                chosen = &topic->placements[partition];
            }
        }
    }
    if (chosen != NULL) {
        chosen->leaving |= best.leaving;
        chosen->wanted |= best.wanted;
        chosen->placed |= best.wanted;
        weir_work_ask_checkpoint(registry->work);
    }
    weir_unlock(&registry->lock);
    return chosen != NULL;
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
    if (!is_stale || weir_log_serving(log) == 0) {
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
    placement->drafted_current = atomic_load(&weir_topic_log(topic, partition)->current);
    placement->drafted_placed = placement->placed;
    placement->maybe_current |= placement->drafted_current;
    return placement;
}

uint32_t weir_placement_confirm(struct weir_topic *topic, uint32_t partition)
{
    weir_assert(weir_holds_rank(WEIR_RANK_ADMIN));
    struct weir_placement *placement = &topic->placements[partition];
    weir_lock(&topic->registry->lock);
    placement->recorded_current = placement->drafted_current;
    placement->maybe_current = placement->drafted_current;
    placement->recorded_placed = placement->drafted_placed;
    const uint32_t stale =
        placement->placed & ~atomic_load(&weir_topic_log(topic, partition)->current);
    weir_unlock(&topic->registry->lock);
    return stale;
}

void weir_placement_forget_broker(struct weir_topic *topic, uint32_t broker)
{
    weir_assert(weir_holds(&topic->registry->lock));
    for (uint32_t partition = 0; partition < topic->partitions; partition++) {
        topic->placements[partition].placed &= ~weir_bit(broker);
    }
}
