/*
 * The ledger's groups: which topics they hold back, and the bounds of their commits.
 */
#ifndef TESTS_SIM_COMMITS_H
#define TESTS_SIM_COMMITS_H

#include "ledger.h"

/* One group in one partition. */
struct seat {
    uint32_t group;
    uint32_t topic;
    uint32_t partition;
};

struct cursor *commits_cursor(struct ledger *ledger, struct seat seat);

/* Before and after a member joins. One that joins on a failing disk may go unrecorded. */
void commits_joining(struct ledger *ledger, uint32_t group, uint32_t topic);
void commits_joined(struct ledger *ledger, uint32_t group, uint32_t topic, bool is_recorded);

/* Before and after a commit. */
void commits_attempt(struct ledger *ledger, struct seat seat, uint64_t offset);
void commits_confirm(struct ledger *ledger, struct seat seat, uint64_t offset);

/* These make the call, for a group that has no members and gains none meanwhile. */
int commits_reset(struct ledger *ledger, struct weir_bus *bus, struct seat seat, uint64_t offset,
                  struct weir_error *error);
int commits_delete(struct ledger *ledger, struct weir_bus *bus, uint32_t group,
                   struct weir_error *error);

/* The same with members, whose commits count again only for a tenure that begins after it. */
int commits_force_reset(struct ledger *ledger, struct weir_bus *bus, struct seat seat,
                        uint64_t offset, struct weir_error *error);

void commits_flushed(struct ledger *ledger, uint32_t tick);

/* Commits that were not durable may have gone back, and groups that were not recorded have gone. */
void commits_put_at_risk(struct ledger *ledger);

/*
 * Just after an open, with no members: requires each commit to lie within its bounds, and then
 * narrows them to it. Returns the result of listing the groups.
 */
int commits_audit(struct ledger *ledger, struct weir_bus *bus, struct weir_error *error);

#endif
