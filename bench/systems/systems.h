/* The systems that a flow can drive. Each is set up as one who knows it well would. */
#ifndef BENCH_SYSTEMS_H
#define BENCH_SYSTEMS_H

#include "harness/flow.h"

/* What a queue that lives in memory may hold: as much as weir's default ring. */
#define QUEUE_BYTES (2 * MIB)

extern const struct transport bus_transport;
extern const struct transport mutex_transport;
extern const struct transport pwrite_transport;

/* weir with one producer and one group. The producer waits rather than let a backlog form. */
extern const struct transport tethered_bus_transport;

/* Sends nothing, which leaves the pacing loop alone. */
extern const struct transport pacing_transport;

/* Third-party peers, built with the option `peers`. */
extern const struct transport ck_ring_transport;
extern const struct transport lmdb_transport;
extern const struct transport zeromq_transport;

/* Returns NULL for a peer that is not built or not wanted. */
const struct transport *transport_find(const char *name, bool with_peers);

/* The largest power of two of the workload's messages that fits QUEUE_BYTES. */
uint32_t queue_slots(const struct workload *workload);

#endif
