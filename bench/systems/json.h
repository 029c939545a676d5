/* weir carrying alarms as JSON of about 200 bytes, with one serializer used in two ways. */
#ifndef BENCH_JSON_H
#define BENCH_JSON_H

#include "harness/flow.h"

/* The serializer writes into a buffer from malloc, which is sent and freed. */
extern const struct transport json_copied_transport;

/* The serializer writes into the ring. */
extern const struct transport json_in_place_transport;

#endif
