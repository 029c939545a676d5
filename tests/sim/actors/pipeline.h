/*
 * A pipeline beside the ledger's topics: a source that resends whatever has no receipt, a stage
 * that makes several outputs of each input, and a sink that keeps its own offsets. Each output must
 * reach the sink exactly once.
 *
 * The topics remember few ids, so the source keeps its side of the bargain: it stays within a
 * window of a *horizon*, below which nothing can be sent or staged again.
 */
#ifndef TESTS_SIM_PIPELINE_H
#define TESTS_SIM_PIPELINE_H

#include "cast.h"

#define INGEST "ingest"
#define REFINED "refined"
#define STAGE_GROUP "stage"
#define SINK_GROUP "sink"

#define PIPELINE_PARTITIONS 3
#define PIPELINE_WINDOW 16
#define MOST_STAGES 3
#define MOST_OUTPUTS 3
#define MOST_INPUTS 8192
#define MOST_COMMANDS 8192

/* Its id, and the start of its value. */
struct parcel {
    uint32_t serial;
    uint32_t output; /* or COMMAND: then it has a deadline and no id, and is numbered apart */
};

#define COMMAND UINT32_MAX

struct input {
    uint64_t next_offset; /* 0 until the stage has seen it */
    uint32_t partition;
    uint32_t arrived; /* a bit for each of its outputs */
    bool has_receipt;
};

/* The bounds of a deadline, which was set during a call. */
struct command {
    int64_t earliest_ns;
    int64_t latest_ns;
};

struct pipeline {
    bool exists;
    bool has_lost_ids; /* to a failed read or a torn write */
    uint32_t count;
    uint32_t horizon;
    uint32_t in_hand[MOST_STAGES]; /* one more than the horizon when a stage began to poll, or 0 */
    bool is_refused[MOST_STAGES + 1]; /* a stage, or the sink, finds no room in the budget */
    /* Once the sink has come to these offsets, it has the outputs of all inputs below `due`. */
    uint64_t due_offsets[PIPELINE_PARTITIONS];
    uint32_t due;
    uint32_t checked;
    uint64_t sink_offsets[PIPELINE_PARTITIONS];
    uint32_t command_count;
    uint64_t expired;
    struct input inputs[MOST_INPUTS];
    struct command commands[MOST_COMMANDS];
};

extern struct pipeline pipeline;

static inline uint32_t outputs_of(uint32_t serial)
{
    return 1 + serial % MOST_OUTPUTS;
}

/* False until its topics are made, and once ids may have been forgotten, as in a promotion. */
bool pipeline_runs(void);

int pipeline_open_producer(struct dice *dice, const char *topic, struct weir_producer **producer);
int pipeline_send(struct weir_producer *producer, struct parcel parcel, int64_t ttl_ns,
                  int64_t timeout_ns);

/* Requires that a message is intact. */
struct parcel pipeline_read(const struct weir_message *message);

/* Moves the horizon as far as it safely can. */
void pipeline_advance(void);

/* Requires the outputs that are due, once the sink has come that far. */
void pipeline_check_due(void);

void pipeline_change_ids(struct dice *dice);

#endif
