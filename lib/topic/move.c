#include "topic/move.h"

#include "log/replicas.h"
#include "quota/room.h"

/* Moves that run together take at most this part of the budget. */
#define TOGETHER_PART 16U

uint64_t weir_move_cost(const struct weir_log *log)
{
    struct weir_accounts *accounts = log->topic_files->account.accounts;
    weir_lock(&accounts->lock);
    const uint64_t cost =
        weir_account_move_cost(&log->topic_files->account, weir_log_move_amounts(log).moving);
    weir_unlock(&accounts->lock);
    return cost;
}

uint64_t weir_moves_largest(struct weir_registry *registry, uint32_t also_leaving)
{
    const uint32_t leaving = atomic_load(&registry->storage->leaving) | also_leaving;
    uint64_t largest = 0;
    weir_lock(&registry->lock);
    for (uint32_t index = 0; index < registry->topic_count; index++) {
        const struct weir_topic *topic = registry->topics[index];
        for (uint32_t partition = 0; partition < topic->partitions; partition++) {
            const struct weir_log *log = weir_topic_log(topic, partition);
            if ((weir_log_serving(log) & (leaving | topic->placements[partition].leaving)) != 0) {
                largest = weir_max(largest, weir_move_cost(log));
            }
        }
    }
    weir_unlock(&registry->lock);
    return largest;
}

int weir_moves_set_aside(struct weir_registry *registry, uint64_t bytes, struct weir_error *error)
{
    weir_assert(weir_holds_rank(WEIR_RANK_ADMIN));
    struct weir_account *store = &registry->budget->store;
    const struct weir_amounts change = {.move_room =
                                            weir_less(bytes, weir_account_read(store).move_room)};
    const struct weir_shortage shortage = {.brokers = UINT32_MAX, .is_lossless = true};
    return weir_room_claim(registry->budget, store, change, shortage,
                           "a second copy of a partition while it moves", error);
}

void weir_moves_give_back(struct weir_registry *registry)
{
    struct weir_account *store = &registry->budget->store;
    if (weir_account_read(store).move_room == 0) {
        return;
    }
    const uint64_t largest = weir_moves_largest(registry, 0);
    weir_lock(&store->accounts->lock);
    weir_account_add_locked(
        store,
        &(struct weir_amounts){.move_room = 0 - weir_less(store->amounts.move_room, largest)});
    weir_unlock(&store->accounts->lock);
    weir_work_announce_room(registry->work);
}

int weir_move_begin(struct weir_log *log)
{
    struct weir_accounts *accounts = log->topic_files->account.accounts;
    weir_lock(&accounts->lock);
    const bool is_first = accounts->sums.surplus == 0;
    const bool is_small = accounts->sums.surplus + weir_log_move_amounts(log).moving <=
                          accounts->limit_bytes / TOGETHER_PART;
    weir_unlock(&accounts->lock);
    if ((is_first || is_small) && weir_log_begin_move(log) == 0) {
        return WEIR_OK;
    }
    return is_first ? WEIR_E_FULL : WEIR_E_AGAIN;
}
