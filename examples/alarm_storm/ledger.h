/*
 * The books that a run is checked by. The publisher keeps one ledger and each group another, and
 * they are compared when the threads have ended.
 *
 * Everything is kept by severity, because critical alarms are meant to overtake routine ones.
 */
#ifndef ALARM_STORM_LEDGER_H
#define ALARM_STORM_LEDGER_H

#include "source.h"

struct ledger_entry {
    uint32_t count;
    uint32_t last_number;
};

struct ledger {
    struct ledger_entry *keys;
    uint32_t *device_last_numbers;
    size_t entries;
    bool is_folding; /* summaries of a device's kinds interleave, so order holds only per key */
    uint64_t out_of_order;
};

bool ledger_open(struct ledger *ledger, const struct source *source, bool is_folding);
void ledger_close(struct ledger *ledger);

/* Enters an alarm that stands for `count` of its key, itself included. */
void ledger_enter(struct ledger *ledger, const struct alarm *alarm, uint32_t count);

/*
 * Counts the keys whose count or last alarm is not what was published. After a loss a key may fall
 * short, since a gap does not say whose alarms it took.
 */
uint64_t ledger_mismatches(const struct ledger *received, const struct ledger *published,
                           bool has_losses);

#endif
