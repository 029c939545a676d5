/*
 * A star of full-duplex links, modelled in real time on one thread.
 *
 * A transfer is split into packets. Each waits its turn on the sender's link, crosses to the hub,
 * waits its turn on the receiver's link, and is copied into the receiver's buffer when it arrives.
 * A link takes a packet's bits at its rate and then its delay, and never drops or reorders.
 */
#ifndef BENCH_NETWORK_H
#define BENCH_NETWORK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct links {
    uint32_t nodes;
    uint32_t mbps;
    uint32_t packet_bytes;
    int64_t delay_ns;
};

struct transfer {
    uint32_t from;
    uint32_t to;
    size_t tag; /* the sender's own */
    size_t size;
    size_t arrived;
    unsigned char *sent;
    unsigned char *assembled;
};

struct network;

struct network *network_open(struct links links);
void network_close(struct network *network);

/* Copies `bytes`, of which there is at least one. */
void network_send(struct network *network, uint32_t from, uint32_t to, size_t tag,
                  const void *bytes, size_t size, int64_t time_ns);

/* When the next packet reaches the hub or a node, or INT64_MAX if none is on its way. */
int64_t network_due(const struct network *network);

/* Moves that packet on. Returns the transfer that it completed, for the caller to free, or NULL. */
struct transfer *network_step(struct network *network);

#endif
