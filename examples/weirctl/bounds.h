/*
 * What --until and --last ask for, as a range of offsets in each partition.
 *
 * Offsets do not count messages, since gaps may lie among them. So the last messages are found by
 * reading each partition backwards, a stretch at a time, and taking the newest of all in turn.
 */
#ifndef WEIRCTL_BOUNDS_H
#define WEIRCTL_BOUNDS_H

#include "commands.h"
#include "probe.h"
#include "snapshot.h"

/*
 * Makes a range for each partition, which the caller frees, or none without either option. Only
 * --last gives `from` a meaning. Reports why it fails.
 */
enum status bounds_find(const struct request *request, const struct topic_snapshot *topic,
                        struct range **ranges);

/* Whether --key, if it is given, lets the message through. */
bool bounds_has_wanted_key(const struct arguments *arguments, const struct weir_message *message);

#endif
