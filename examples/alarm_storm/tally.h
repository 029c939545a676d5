/*
 * Counts the alarms of each key and checks their order. The publisher keeps one tally and each
 * group another, and they are compared when the threads have ended.
 *
 * Everything is kept by severity, because critical alarms are meant to overtake routine ones.
 */
#ifndef ALARM_STORM_TALLY_H
#define ALARM_STORM_TALLY_H

#include "source.h"

struct tally_entry {
    uint32_t count;
    uint32_t last_number;
    bool has_major;
};

struct tally {
    struct tally_entry *keys;
    uint32_t *device_last_numbers;
    size_t entries;
    bool is_folding; /* summaries of a device's kinds interleave, so order holds only per key */
    uint64_t out_of_order;
};

bool tally_open(struct tally *tally, const struct source *source, bool is_folding);
void tally_close(struct tally *tally);

/* Counts an alarm that stands for `count` of its key, itself included. */
void tally_add(struct tally *tally, const struct alarm *alarm, uint32_t count);

/*
 * Counts the keys whose count or last alarm is not what was published. After a loss a key may fall
 * short, since a gap does not say whose alarms it took.
 */
uint64_t tally_mismatches(const struct tally *received, const struct tally *published,
                          bool has_losses);

/* Counts the keys that escalated and lost nothing, yet none of whose major alarms was shown. */
uint64_t tally_hidden_escalations(const struct tally *received, const struct tally *published);

/* What became of the alarms of a fleet with flooders, whether they were refused or dropped. */
struct flood_losses {
    uint64_t quiet_alarms; /* that were raised */
    uint64_t quiet_alarms_lost;
    uint64_t quiet_devices; /* that raised any */
    uint64_t quiet_devices_with_loss;
    uint64_t quiet_devices_silenced; /* none of whose alarms arrived */
    uint64_t flood_alarms;
    uint64_t flood_alarms_lost;
    uint64_t flooders_without_newest;
};

struct flood_losses tally_flood_losses(const struct tally *received, const struct tally *raised,
                                       const struct source *source);

#endif
