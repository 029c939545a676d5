/*
 * Turns Ctrl-C, SIGTERM and SIGHUP into a request to stop.
 *
 * Commands that do not listen simply die of them, which a store survives like any kill. Those that
 * do wait for at most STOP_CHECK_MS at a time, so that a request is never missed.
 */
#ifndef WEIRCTL_STOP_H
#define WEIRCTL_STOP_H

#include <stdbool.h>

#include <weir.h>

#define STOP_CHECK_MS 200

void stop_listen(void);
bool stop_requested(void);

/* Sleeps until there is a request. */
void stop_await(void);

/* A request also ends this producer's wait for room. Pass NULL before closing it. */
void stop_wakes(struct weir_producer *producer);

#endif
