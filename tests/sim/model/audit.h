/*
 * Checks one topic against the ledger, by reading all that it retains:
 *
 *   - Each message is whole, is there once, is in its producer's order and has an id of its own.
 *   - What was promised is there, at the offset where it was seen, unless retention took it.
 *   - What a power cut took is reported by a gap, and every gap has a reason.
 *   - What was refused or discarded is not there.
 *
 * The ledger then records what was found, so that later audits require that too.
 */
#ifndef TESTS_SIM_AUDIT_H
#define TESTS_SIM_AUDIT_H

#include "ledger.h"

/*
 * All that was accepted must have been stored, and nobody may publish meanwhile. `clock` gives the
 * time as the notes have it. Returns the first failure of a call, and has then judged no absence.
 */
int audit_topic(struct ledger *ledger, struct weir_bus *bus, uint32_t index, int64_t (*clock)(void),
                struct weir_error *error);

#endif
