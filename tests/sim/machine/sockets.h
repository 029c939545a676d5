/*
 * The control socket and the poller that watches it, in memory. A call moves some of the bytes that
 * it could, so requests and replies come in pieces of every size.
 */
#ifndef TESTS_SIM_SOCKETS_H
#define TESTS_SIM_SOCKETS_H

#include "scheduler.h"

struct channel;

void sockets_begin_life(uint64_t seed);

/* A client's end. Returns NULL if nobody listens. */
struct channel *sockets_connect(void);

/* Both wait, and return false once the owner has hung up. */
bool sockets_write(struct channel *channel, const void *bytes, size_t size);
bool sockets_read(struct channel *channel, void *bytes, size_t size);

/* Rests until there is something to read, or as scheduler_wait would. Returns whether there is. */
bool sockets_await(const struct channel *channel, int64_t deadline_ns);

/* Hangs up, and waits until the owner has closed its end. */
void sockets_close(struct channel *channel);

/* Rests until one of the library's descriptors is readable, or as scheduler_wait would. */
void sockets_await_descriptor(int fd, int64_t deadline_ns);

#endif
