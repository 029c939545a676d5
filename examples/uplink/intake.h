/*
 * Publishes what a source receives, and says when each message may be acknowledged: once it is
 * durable, and all that came before it are. For one thread at a time.
 */
#ifndef UPLINK_INTAKE_H
#define UPLINK_INTAKE_H

#include <poll.h>
#include <stdbool.h>

#include <weir.h>

#define INTAKE_MOST_TOPICS 65
#define INTAKE_MOST_OWED 1024U

struct inlet {
    const char *topic;
    struct weir_producer *producer;
    int fd;
    uint64_t accepted;
    uint64_t awaited; /* so many must be durable for all that is owed */
    uint64_t asked;   /* a sync has been started for so many */
    uint64_t durable;
};

struct debt {
    uint64_t count; /* of the inlet's messages, which must be durable */
    uint16_t inlet;
    uint16_t id;
};

/* A zeroed one is ready. */
struct intake {
    struct inlet inlets[INTAKE_MOST_TOPICS];
    size_t inlet_count;
    struct debt debts[INTAKE_MOST_OWED];
    size_t first_debt;
    size_t debt_count;
};

/* Returns the inlet for a topic, which it opens unless it has. */
int intake_open(struct intake *intake, struct weir_bus *bus, const char *topic, uint64_t ring_bytes,
                struct weir_error *error);

/* As weir_producer_send with no timeout. */
int intake_publish(struct intake *intake, size_t inlet, const struct weir_envelope *envelope,
                   const void *value, size_t value_size, struct weir_error *error);

/* Notes that `id` is to be acknowledged once all that the inlet has accepted is durable. */
void intake_owe(struct intake *intake, size_t inlet, uint16_t id);

/* Takes the receipts, and starts the syncs that debts wait for. Returns a failure in their way. */
int intake_review(struct intake *intake, struct weir_error *error);

/* Takes the oldest debt, if that is due. */
bool intake_settle(struct intake *intake, uint16_t *id);

/* Fills in what to wait for after a review, and returns how many. */
size_t intake_interest(const struct intake *intake, struct pollfd *watched);

/* Waits until all is durable. */
void intake_flush(struct intake *intake, int64_t timeout_ns);

/* After an error, the bus keeps what is left in a ring. */
void intake_close(struct intake *intake);

#endif
