/*
 * What the relay has read and not yet committed, in the order of each partition.
 *
 * A commit passes only settled parcels with no unsettled one before them. A parcel counts as in
 * flight from its admission until that commit, which bounds both the memory and what a kill makes
 * the next relay send again.
 */
#ifndef WEIR_RELAY_LEDGER_H
#define WEIR_RELAY_LEDGER_H

#include "relay/parcel.h"

struct weir_ledger {
    struct weir_track *movable; /* partitions whose oldest parcel is settled */
    int64_t arrivals;
    uint64_t bytes;
    uint32_t messages;
};

/* Copies a view. Returns NULL if memory is short. */
struct weir_parcel *weir_ledger_record(struct weir_ledger *ledger, struct weir_relay_lane *lane,
                                       const struct weir_message *message);

/* Counts a parcel as in flight. It must be admitted before it is settled. */
void weir_ledger_admit(struct weir_ledger *ledger, const struct weir_parcel *parcel);

void weir_ledger_settle(struct weir_ledger *ledger, struct weir_parcel *parcel);

/* Commits and frees all that it can. After a failure, the next call tries the rest again. */
int weir_ledger_commit(struct weir_ledger *ledger, struct weir_consumer *consumer,
                       struct weir_error *error);

/* Makes orphans of a partition's parcels. */
void weir_ledger_disown(struct weir_relay_lane *lane, uint32_t partition);

/* Frees a lane's parcels, wherever else they are linked. */
void weir_ledger_discard(struct weir_relay_lane *lane);

#endif
