/*
 * One run of the Kafka model: producers, brokers and consumers on a modelled network, with a real
 * bus behind the brokers.
 *
 * Producers send to random partitions at a fixed interval, and a message is published when its last
 * packet reaches the partition's broker. When all are stored, consumers pull random messages, one
 * at a time each: the balancer locates the message, a request travels to that broker, and the
 * broker seeks, polls and sends the message back.
 */
#ifndef BENCH_CLUSTER_H
#define BENCH_CLUSTER_H

#include "cases/cases.h"

#define MODEL_SEGMENT_MESSAGES 100
#define MODEL_MAX_SEGMENTS 100

struct model {
    struct model_settings settings;
    uint32_t replicas;
    uint32_t percent; /* of the paper's numbers of messages */
    const char *directory;
};

/* What happened to a message on its way in, or out. Times count from the start of that phase. */
struct passage {
    uint32_t node; /* the producer or the consumer */
    uint32_t topic;
    uint32_t partition;
    uint32_t broker;
    uint32_t size;
    uint64_t message; /* its place among all that were published */
    uint64_t offset;
    uint64_t segment; /* that segment's first offset */
    int64_t begun_ns; /* published, or requested */
    int64_t ended_ns; /* stored, or delivered */
};

struct history {
    struct weir_broker_info brokers[WEIR_MAX_BROKERS];
    uint64_t served[WEIR_MAX_BROKERS]; /* pulls, by the broker that the balancer chose */
    uint64_t segments;
    size_t published; /* and found in the log */
    size_t consumed;
    struct passage passages[]; /* those published, and then those consumed */
};

/* Runs the model as a trial. The caller frees the history. */
struct history *cluster_run(const struct model *model);

#endif
