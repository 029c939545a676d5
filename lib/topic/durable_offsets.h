/*
 * The file roster/durable, which tells readers in other processes how far each log is durable.
 *
 * A checkpoint says so too, but a slow log gets one only rarely. This file is never synced, and
 * need not be: what it says stays true, and one that fails its checksum is ignored.
 *
 *   0 checksum, 4 size of the content, 8 for each topic its id, partitions and durable offsets
 */
#ifndef WEIR_TOPIC_DURABLE_OFFSETS_H
#define WEIR_TOPIC_DURABLE_OFFSETS_H

#include "topic/topic.h"

/* Says that more has become durable. */
void weir_durable_offsets_note(struct weir_registry *registry);

/*
 * Under the catalog's lock. Writes the file if anything has changed, a few times a second at most.
 * Returns when the next write is due.
 */
int64_t weir_durable_offsets_write(struct weir_registry *registry, bool is_forced);

/* For a read-only bus: raises the durable offsets of its logs. */
void weir_durable_offsets_read(struct weir_registry *registry);

#endif
