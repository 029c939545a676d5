/*
 * Why offsets of a partition hold no message: the last few ranges that were lost, and how.
 *
 * A reader finds a hole by itself, and this only gives it its reason. With no note on it, a hole
 * below the log's start was evicted and any other is damage.
 */
#ifndef WEIR_LOG_LOSS_H
#define WEIR_LOG_LOSS_H

#include <stdbool.h>
#include <stdint.h>

#define WEIR_LOSSES 8U

/* Beside the WEIR_GAP_ reasons: a range that was not yet durable when the power went. */
#define WEIR_LOSS_AT_RISK 16U

struct weir_loss {
    uint64_t from;
    uint64_t to;
    uint32_t reason;
};

struct weir_losses {
    uint32_t count;
    struct weir_loss notes[WEIR_LOSSES];
};

struct weir_gap {
    uint64_t from;
    uint64_t to;
    uint32_t reason;
    bool is_counted; /* false where offsets were skipped for an unknown number of messages */
};

void weir_losses_note(struct weir_losses *losses, uint64_t from, uint64_t to, uint32_t reason);

/* Returns the first part of a hole that has one reason. */
struct weir_gap weir_losses_explain(const struct weir_losses *losses, uint64_t from, uint64_t to,
                                    uint64_t log_start);

bool weir_losses_is_at_risk(const struct weir_losses *losses, uint64_t from, uint64_t to);

#endif
