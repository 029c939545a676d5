/* Twenty clients of a store's control socket that hang, flood it or die halfway. */
#ifndef BENCH_CROWD_H
#define BENCH_CROWD_H

#include <sys/types.h>

/*
 * Starts them in a process of their own, which ends with the caller's. The caller must have only
 * one thread. They keep trying until the store is served, and read and join the topic.
 */
pid_t crowd_start(const char *store, const char *topic);
void crowd_stop(pid_t crowd);

#endif
