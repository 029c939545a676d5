/*
 * Where copies belong, and getting them there.
 *
 * A topic's drainer plans and each broker's copier carries out its part, and a checkpoint lies
 * between any two steps: a broker is recorded in `placed` before it gets files, a new copy is
 * recorded as current before the one that it replaces is dropped, and a copy is recorded as stale
 * before it misses an append or is wiped. So whenever the process stops, the catalog names only
 * copies that are whole.
 */
#ifndef WEIR_TOPIC_PLACEMENT_H
#define WEIR_TOPIC_PLACEMENT_H

#include "topic/topic.h"

/* The brokers that may be given a copy. */
static inline uint32_t weir_placement_hosts(const struct weir_registry *registry)
{
    return atomic_load(&registry->storage->known) & atomic_load(&registry->storage->online) &
           ~atomic_load(&registry->storage->leaving);
}

/*
 * Under `admin`. Places a new topic's copies, evenly and on the least loaded brokers first. Fails
 * if no broker works, since a partition without any copy would never get one.
 */
int weir_placement_place(struct weir_topic *topic, struct weir_error *error);

/*
 * Asks for the copies that are missing, and drops those that are replaced. With `refreshes`,
 * brokers have come or gone. Gives WEIR_E_FULL if a move lacks room.
 */
int weir_placement_plan(struct weir_topic *topic, bool refreshes, struct weir_error *error);

/* Gives it the drainer of the topics that lie on the same brokers. */
void weir_placement_choose_drainer(struct weir_topic *topic);

/* Under `admin`. Whether no copy is being made or waits to be removed from a working broker. */
bool weir_placement_is_settled(struct weir_registry *registry);

/*
 * Under `admin`. Starts the move that best evens out the brokers, and returns 1; or 0 if none
 * would, or WEIR_E_FULL.
 */
int weir_placement_start_move(struct weir_registry *registry, struct weir_error *error);

/* Starts to pay for the stale copies on brokers that have just come online. */
void weir_placement_count_stale(struct weir_topic *topic, uint32_t brokers);

/*
 * For a broker's copier: wipes a stale copy on its broker, and starts a new one if one is wanted.
 */
int weir_placement_renew(struct weir_topic *topic, uint32_t partition, uint32_t broker,
                         struct weir_error *error);

/* While the store opens: takes what the catalog says, and notes where directories were seen. */
void weir_placement_restore(struct weir_topic *topic, uint32_t partition, uint32_t current,
                            uint32_t placed);
void weir_placement_note_seen(struct weir_topic *topic, uint32_t partition, uint32_t broker);

/* Where the catalog's copies have no files and others do, the catalog is older than the log. */
void weir_placement_adopt_seen(struct weir_topic *topic);

/* Under the registry's lock. Fixes what the catalog that is being made will say. */
const struct weir_placement *weir_placement_draft(struct weir_topic *topic, uint32_t partition);

/* Once that catalog is durable. Returns the brokers whose copy is not current. */
uint32_t weir_placement_confirm(struct weir_topic *topic, uint32_t partition);

/* Forgets the stale copies on a broker, once its removal is durable. */
void weir_placement_forget_unknown(struct weir_registry *registry);

#endif
