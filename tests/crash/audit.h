/*
 * Checks an open bus against its ledger, by reading all that it retains:
 *
 *   - Each message is whole, is there once, is in its producer's order and has an id of its own.
 *   - What was promised is there, at the offset where it was seen, unless retention took it.
 *   - What a power cut took is reported by a gap, and no gap lies in what was durable.
 *   - What was refused or discarded is not there.
 *   - The group's commits have not gone back, and pass nothing that it has not handled.
 *
 * The ledger then records what was found, so that later audits require that too.
 */
#ifndef TESTS_CRASH_AUDIT_H
#define TESTS_CRASH_AUDIT_H

#include "ledger.h"

void audit_bus(struct weir_bus *bus, struct ledger *ledger);

/* Lists the partitions of both topics, in the ledger's order. Returns a weir code. */
int audit_list_partitions(struct weir_bus *bus, struct weir_partition_info partitions[PARTITIONS],
                          struct weir_error *error);

#endif
