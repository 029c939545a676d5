/*
 * Real NATS servers on the loopback address, with one stream on the subjects "site.>".
 */
#ifndef TESTS_UPLINK_CLUSTER_H
#define TESTS_UPLINK_CLUSTER_H

#include "buffer.h"
#include "fixture.h"
#include "nats_writer.h"
#include "payloads.h"
#include "process.h"

#define CLUSTER_MAX_NODES 3

struct node {
    struct path configuration;
    struct path log;
    unsigned ports[2]; /* for clients and for routes */
    int reservations[2];
    pid_t process; /* 0 while it is down */
};

struct cluster {
    struct node nodes[CLUSTER_MAX_NODES];
    size_t count;
    char servers[80]; /* as --nats takes them */
    struct nats_credentials credentials;
    /* The test's own connection. */
    int fd;
    struct buffer input;
    size_t input_read;
    unsigned requests;
};

/* `settings` is added to each server's configuration. */
void cluster_start(struct cluster *cluster, const struct fixture *fixture, size_t count,
                   const char *settings);
void cluster_finish(struct cluster *cluster);

void cluster_start_node(struct cluster *cluster, size_t node);
void cluster_end_node(struct cluster *cluster, size_t node, int signal_number);

/* With a copy on every node. `settings` is more members of its JSON, each after a comma. */
void cluster_make_stream(struct cluster *cluster, const char *settings);

void cluster_purge_stream(struct cluster *cluster);

/* Both wait until the stream has a leader. */
uint64_t cluster_stream_messages(struct cluster *cluster);
size_t cluster_stream_leader(struct cluster *cluster);

/* Hands the whole stream to payloads_receive. */
void cluster_read_back(struct cluster *cluster, struct payloads *payloads);

#endif
