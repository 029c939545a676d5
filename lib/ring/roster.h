/*
 * The directory "roster" in the store, which has an entry for each ring and cursors file that
 * exists.
 *
 * Those files may lie in a place that a container's restart wipes, or be cleaned away. An entry is
 * made after its file and removed before it, so one without a file shows a loss. Nothing here is
 * synced: after a power cut recovery assumes the worst anyway.
 *
 *   PRODUCER.TOPIC.open   empty; the ids of a ring's producer and topic
 *   ID.cursors            empty, or a copy of the slots in which attempts are counted
 *
 * Failures are negated errnos.
 */
#ifndef WEIR_RING_ROSTER_H
#define WEIR_RING_ROSTER_H

#include "ring/directory.h"

#define WEIR_ROSTER "roster"

/* Relative to the store. */
struct weir_roster_path {
    char text[64];
};

struct weir_roster_path weir_roster_ring(uint64_t producer_id, uint64_t topic_id);
struct weir_roster_path weir_roster_cursors(uint64_t subscription_id);

/* Returns whether `name` is a ring's entry. */
bool weir_roster_parse_ring(const char *name, uint64_t *producer_id, uint64_t *topic_id);

/* Adding an entry makes the directory too, if there was no room for it before. */
int weir_roster_make(const struct weir_ring_directory *rings);
/* For writing. Makes the entry if need be. */
int weir_roster_open(const struct weir_ring_directory *rings, struct weir_roster_path entry);
int weir_roster_add(const struct weir_ring_directory *rings, struct weir_roster_path entry);
int weir_roster_remove(const struct weir_ring_directory *rings, struct weir_roster_path entry);

#endif
