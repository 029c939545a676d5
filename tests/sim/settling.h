/*
 * What the host requires of a bus to which nobody publishes.
 */
#ifndef TESTS_SIM_SETTLING_H
#define TESTS_SIM_SETTLING_H

/*
 * Stops the sources and the faults. Everything must then become durable, be restored and reach the
 * groups that are served, or else a status must name what stands in the way.
 */
void settling_drain(void);

/* Reads every topic and holds it against the ledger, if all that was accepted can be stored. */
void settling_audit(void);

#endif
