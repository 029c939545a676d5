/*
 * What the bus has promised so far, kept apart from the bus.
 *
 * Each message has a serial number, from which its bytes follow. A ledger is plain data, so it can
 * be copied with a disk image or shared with a child that is about to be killed. Whoever calls the
 * bus notes the attempt before the call and its outcome after it, so a crash at any moment leaves
 * bounds that hold: the least that must be there, and the most that may be.
 *
 * This header has the data, and the functions for messages and crashes. catalog.h has those for
 * topics, and commits.h those for groups.
 */
#ifndef TESTS_SIM_LEDGER_H
#define TESTS_SIM_LEDGER_H

#include <stdatomic.h>

#include "trial.h"

#define LEDGER_TOPICS 4
#define LEDGER_PARTITIONS 4 /* of one topic */
#define LEDGER_GROUPS 6
#define LEDGER_STREAMS 4096
#define LEDGER_NOTES 65536
#define LEDGER_OFFSETS (2 * LEDGER_NOTES)
#define LEDGER_NAME_SIZE 16

#define ANY_PARTITION UINT8_MAX
#define NO_SERIAL UINT32_MAX

enum fate {
    FATE_UNSURE,   /* it may be there or not */
    FATE_REFUSED,  /* it must never appear */
    FATE_ACCEPTED, /* it must be there, unless the power is cut */
    FATE_AT_RISK,  /* accepted, then the power was cut: it is there, or there is a gap */
    FATE_DURABLE,
    FATE_DISCARDED /* a recovery went on without it, so it must not come back */
};

enum presence {
    ABSENT,
    UNSURE,
    PRESENT
};

struct note {
    int64_t sent_ns;
    uint32_t value_size;    /* at least that of the serial number, with which it starts; or 0 for a
                               tombstone */
    uint32_t next_offset;   /* 0 until it is seen */
    uint32_t next_sequence; /* likewise */
    _Atomic uint32_t accepted_tick;
    uint16_t stream;      /* which opening of a producer sent it */
    uint8_t partition;    /* ANY_PARTITION until it is seen, if the bus chooses */
    uint8_t key;          /* 0 for none */
    _Atomic uint8_t fate; /* with the tick: a real producer and consumer may write it at once */
    bool owes_letter;     /* a group has passed it by, so it must be in the dead-letter topic */
    bool has_letter;
    bool is_shed;    /* an audit has found it rightly gone */
    bool is_handled; /* for a test with one group: it has tried to commit it */
};

struct stream {
    uint64_t producer_id; /* 0 until it is seen */
    uint32_t topic;
    uint32_t incarnation;
};

/* Where one group stands in one partition. */
struct cursor {
    uint64_t handled;        /* it has been given nothing from here on */
    uint64_t attempted;      /* its commit is at most this */
    uint64_t committed;      /* and at least this */
    uint64_t durable_commit; /* or this, after a power cut */
    uint32_t committed_tick;
};

struct ledger_partition {
    uint64_t stored_offset; /* the end is at least this */
    uint64_t durable_offset;
    uint64_t audited_offset; /* messages sent since the last audit lie from here on */
    uint64_t risk_offset;    /* the durable offset at the first loss since the last audit */
    uint64_t releasable;     /* below it, every group has at some time let go */
    struct cursor cursors[LEDGER_GROUPS];
};

struct subscription {
    enum presence presence;
    bool is_recorded; /* it outlasts a crash */
};

struct ledger_topic {
    char name[LEDGER_NAME_SIZE];
    enum presence presence;
    uint32_t incarnation; /* counts how often it was made */
    uint32_t epoch;       /* changes whenever its presence does */
    struct weir_topic_options options;
    struct weir_topic_options proposed; /* differs while a change is under way, or in doubt */
    bool may_drop;
    bool may_shed;        /* it has been fair or has kept keys, so gaps may lie anywhere */
    bool was_ungrouped;   /* since the last audit, there may have been a moment without a group */
    uint32_t least_keep;  /* the lowest keep_per_key since the last audit */
    int64_t least_age_ns; /* the lowest limit that it has had, or 0 */
    bool is_at_risk;      /* it has met a power cut or lost a ring since the last audit */
    bool was_at_risk;     /* or ever */
    bool is_forfeit;      /* anything may be lost, as when a stale copy was promoted */
    struct subscription subscriptions[LEDGER_GROUPS];
    struct ledger_partition partitions[LEDGER_PARTITIONS];
};

struct ledger {
    _Atomic uint32_t count;
    _Atomic uint32_t stream_count;
    _Atomic uint32_t tick; /* orders outcomes against the start of a flush */
    uint32_t offset_count; /* the rows of `serials` that were ever used */
    bool hides_power_cut;  /* there was one that the bus cannot tell from a kill */
    bool is_promoting;     /* so a topic that is made now is forfeit too */
    char group_names[LEDGER_GROUPS][LEDGER_NAME_SIZE];
    struct ledger_topic topics[LEDGER_TOPICS];
    struct stream streams[LEDGER_STREAMS];
    struct note notes[LEDGER_NOTES];
    uint32_t serials[LEDGER_OFFSETS][LEDGER_TOPICS][LEDGER_PARTITIONS]; /* plus one, or 0 */
};

static inline void raise_to(uint64_t *bound, uint64_t value)
{
    *bound = value > *bound ? value : *bound;
}

static inline void lower_to(uint64_t *bound, uint64_t value)
{
    *bound = value < *bound ? value : *bound;
}

/* An empty ledger that children share. It is kept in `path` unless that is NULL. */
struct ledger *ledger_map(const char *path);
void ledger_unmap(struct ledger *ledger);
void ledger_copy(struct ledger *to, const struct ledger *from);

/* Publishing */

/* All of a message but its value. It points into itself, so it cannot be copied. */
struct draft {
    uint32_t serial;
    uint8_t key;
    struct weir_header header;
    struct weir_envelope envelope;
};

uint16_t ledger_open_stream(struct ledger *ledger, uint32_t topic);

/* Notes an attempt. With a key and ANY_PARTITION, the key decides the partition. */
void ledger_draft(struct ledger *ledger, struct note note, struct draft *draft);
void ledger_write_value(const struct ledger *ledger, uint32_t serial, void *value);
void ledger_settle(struct ledger *ledger, uint32_t serial, enum fate fate);

/* Names the present moment, for ledger_flushed. */
uint32_t ledger_now(struct ledger *ledger);

/* What a durable flush or a close answers for. */
struct flush {
    uint32_t tick; /* when it began */
    uint32_t first_serial;
    bool is_of_stream; /* then it covers no commits */
    uint16_t stream;
};

void ledger_flushed(struct ledger *ledger, struct flush flush);

/* Reading */

/* The serial number that a message bears, or NO_SERIAL. */
uint32_t ledger_read_serial(const struct weir_message *message);

/* Whether a topic may have dropped what a group has not committed. */
static inline bool ledger_may_drop(const struct ledger_topic *topic)
{
    return topic->may_drop || (topic->may_shed && topic->was_ungrouped);
}

/* Whether a tombstone of a key may lie beyond an offset, or at it. */
bool ledger_may_be_deleted(const struct ledger *ledger, uint32_t topic, uint32_t partition,
                           uint8_t key, uint64_t offset);

/* Requires that a message is intact and was not refused. Returns its serial number. */
uint32_t ledger_identify(const struct ledger *ledger, const struct weir_message *message);

/* Whether the message is of its topic as that is now, and not of one that was deleted. */
bool ledger_is_current(const struct ledger *ledger, uint32_t serial);

/* Also requires that it has one offset and one id, and notes them. */
uint32_t ledger_recognise(struct ledger *ledger, const struct weir_message *message);

/* The message that was seen at an offset, or NO_SERIAL. */
uint32_t ledger_serial_at(const struct ledger *ledger, uint32_t topic, uint32_t partition,
                          uint64_t offset);

/* Requires that a gap has a reason to be there. */
void ledger_judge_gap(const struct ledger *ledger, const struct weir_message *gap, int64_t now_ns);

/* Crashes. Each withdraws the promises that it is allowed to break. */

void ledger_cut_power(struct ledger *ledger);
void ledger_lose_rings(struct ledger *ledger);

#endif
