/*
 * What the bus has promised so far, kept apart from the bus.
 *
 * Each message has a serial number, from which its size and bytes follow. A ledger is plain data,
 * so it can be copied with a disk image or shared with a child that is about to be killed. Each
 * field has one writer, which notes an attempt before a call and its outcome after it.
 */
#ifndef TESTS_CRASH_LEDGER_H
#define TESTS_CRASH_LEDGER_H

#include <stdatomic.h>

#include "trial.h"

/*
 * Partitions are numbered across both topics. The first two are of KEPT_TOPIC, which rejects when
 * it is full and is read by GROUP. The last is of SHED_TOPIC, which drops its oldest messages.
 */
#define PARTITIONS 3
#define KEPT_PARTITIONS 2
#define KEPT_TOPIC "kept"
#define SHED_TOPIC "shed"
#define GROUP "readers"

#define LEDGER_NOTES 65536
#define LEDGER_STREAMS 1024
#define MOST_VALUE_BYTES 1500

enum fate {
    FATE_UNSURE,   /* it may be there or not */
    FATE_REFUSED,  /* it must never appear */
    FATE_ACCEPTED, /* it must be there, unless the power is cut */
    FATE_AT_RISK,  /* accepted, then the power was cut: it is there, or there is a gap */
    FATE_DURABLE,
    FATE_DISCARDED /* a recovery went on without it, so it must not come back */
};

struct note {
    uint64_t next_offset; /* 0 until it is seen */
    uint16_t stream;      /* which opening of a producer sent it */
    uint8_t partition;
    uint8_t fate;
    bool is_handled; /* the group has tried to commit it */
};

struct promised_offsets {
    uint64_t audited_offset; /* the end, at the last audit */
    uint64_t durable_offset;
    uint64_t durable_at_cut; /* the durable offset at the first power cut since then */
    uint64_t committed_offset;
    uint64_t durable_commit;
};

struct ledger {
    _Atomic uint32_t count;
    _Atomic uint32_t streams;
    bool has_topics;
    bool has_group;
    bool had_power_cut;   /* since the last audit */
    bool hides_power_cut; /* the bus cannot tell it from a kill */
    struct promised_offsets partitions[PARTITIONS];
    struct note notes[LEDGER_NOTES];
};

/* An empty ledger that children share. It is kept in `path` unless that is NULL. */
struct ledger *ledger_map(const char *path);
void ledger_unmap(struct ledger *ledger);

/* The bytes at its start that are in use, and need to be copied or cleared. */
size_t ledger_size(const struct ledger *ledger);

/* Publishes the next message, and notes what became of it. */
int ledger_publish(struct ledger *ledger, struct weir_producer *producer, uint16_t stream,
                   uint8_t partition, int64_t timeout_ns, struct weir_error *error);

/* Requires that a delivered message is intact and has not moved. Returns its serial number. */
uint32_t ledger_recognise(struct ledger *ledger, const struct weir_message *message);
uint8_t ledger_partition_of(const struct weir_message *message);

/* After a durable flush: the first `count` messages, and all commits, are durable. */
void ledger_flushed(struct ledger *ledger, uint32_t count);

/* Withdraws the promises that a power cut is allowed to break. */
void ledger_cut_power(struct ledger *ledger);

#endif
