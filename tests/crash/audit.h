/*
 * Holds an open bus to its ledger, by reading all that it retains:
 *
 *   - Each message is whole, is there once, is in its producer's order and has an id of its own.
 *   - What was promised is there, at the offset where it was seen, unless it was rightly freed.
 *   - What a power cut took is reported by a gap, and no gap lies in what was durable.
 *   - What was refused or discarded is not there.
 *   - The group's commits have not gone back, and pass nothing that it has not handled.
 *
 * The ledger then records what was found, so that later audits hold the bus to that too.
 */
#ifndef TESTS_CRASH_AUDIT_H
#define TESTS_CRASH_AUDIT_H

#include "ledger.h"

void audit_bus(struct weir_bus *bus, struct ledger *ledger);

/* Lists the lanes' partitions. Returns a weir code. */
int audit_list_lanes(struct weir_bus *bus, struct weir_partition_info lanes[LANES],
                     struct weir_error *error);

#endif
