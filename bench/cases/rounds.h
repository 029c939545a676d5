/* How the settings shape a case: its rounds, their length, and the systems that take part. */
#ifndef BENCH_ROUNDS_H
#define BENCH_ROUNDS_H

#include "cases/cases.h"
#include "harness/against.h"

uint32_t rounds_of(const struct settings *settings, uint32_t usual);
int64_t window_of(const struct settings *settings, int64_t usual_ns);
bool is_wanted(const struct settings *settings, const char *system);

/* One producer and one consumer, 200 bytes, a 64 MiB log, and a window of one sync interval. */
struct workload usual_workload(void);

/* Runs a flow of weir or of the pacing loop, for as long as the settings say. */
void round_run(const struct settings *settings, const struct transport *transport,
               struct workload workload, struct outcome *outcome);

/* The same for any system, by name. Returns false if the system does not take part. */
bool round_run_named(const struct settings *settings, const char *system, struct workload workload,
                     struct outcome *outcome);

/* Adds the rate of a system whose threads each wait for every message to be durable. */
void round_run_durable(const struct settings *settings, struct sheet *sheet, const char *system,
                       uint32_t threads);

#endif
