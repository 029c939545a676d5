/*
 * A consumer that holds all that it is given against the ledger, and notes its commits there.
 */
#ifndef TESTS_SIM_MEMBER_H
#define TESTS_SIM_MEMBER_H

#include "cast.h"

#define NO_GROUP UINT32_MAX
#define MOST_BATCH 48

/* How far it has read one partition, within one tenure. */
struct position {
    bool is_known;
    bool is_rejected; /* the rest of the batch is skipped */
    uint32_t incarnation;
    uint32_t tenure;
    uint32_t forced_resets; /* before the poll in which it began */
    uint64_t next;
    uint64_t lowest;   /* these three are for folding: the first offset that it has heard of, */
    uint64_t base;     /* the most that the group had handled before, */
    uint64_t reported; /* and how many offsets it has heard of */
};

struct member {
    struct actor *actor;
    uint32_t group;
    struct weir_consumer_options options; /* the caller sets all but the group and the callbacks */
    struct weir_consumer *consumer;       /* NULL while it is closed */
    uint32_t topics;
    struct position positions[LEDGER_TOPICS][LEDGER_PARTITIONS];
    struct weir_message batch[MOST_BATCH];
    int count;

    /* As they were when the last poll began. */
    uint32_t forced_resets;
    uint32_t epochs[LEDGER_TOPICS];
    uint64_t committed[LEDGER_TOPICS][LEDGER_PARTITIONS];
};

/* What a consumer and a relay both note when they join a group. */
struct joining {
    uint32_t group;
    uint32_t topics; /* those that exist, of those that were asked for */
    const char *names[LEDGER_TOPICS];
    size_t count;
    uint32_t epochs[LEDGER_TOPICS];
};

/* Returns false if there is nothing to join, or the group is claimed. */
bool joining_begin(struct joining *joining, uint32_t group, uint32_t topics);
void joining_end(const struct joining *joining, int result);

/* The topics of its group that exist now. */
uint32_t member_present_topics(uint32_t group);

/* Returns a weir code. */
int member_open(struct member *member, uint32_t topics);
void member_close(struct member *member);

/* Returns the size of the batch, or a weir code. With a dead-letter topic, it rejects some. */
int member_poll(struct member *member, uint32_t capacity, int64_t timeout_ns);
int member_commit(struct member *member);

/* For one that neither folds nor rejects, with an index into the last batch. */
void member_commit_through(struct member *member, int index);

/* For a consumer that is polled in another way: what comes before and after each call. */
void member_prepare_poll(struct member *member);
void member_follow_batch(struct member *member, int count);
void member_note_commit_through(const struct member *member, int index, bool is_confirmed);

/* Whether a handler fails on this message, every time. */
bool is_poison(uint32_t serial);

#endif
