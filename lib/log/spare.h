/*
 * A topic's spare segments: files that are paid for, and wait to be used again under a new name.
 *
 * Reuse is what makes a busy log fast, since a spare's pages are cached and often still mapped.
 * Any thread may call, with or without a log's lock.
 */
#ifndef WEIR_LOG_SPARE_H
#define WEIR_LOG_SPARE_H

#include "log/log.h"

/* Counts how often these brokers were attached. One that comes back has its spares deleted. */
uint32_t weir_spare_generations(const struct weir_storage *storage, uint32_t brokers);

void weir_spare_put(struct weir_topic_files *topic_files, struct weir_segment *segment);

/* Takes the largest that lies on exactly these brokers and has a capacity in the range. */
struct weir_segment *weir_spare_take(struct weir_topic_files *topic_files, uint32_t brokers,
                                     uint32_t least, uint32_t most);

/* Makes a new one, on every broker or none. Names the broker that failed in `*failed_broker`. */
int weir_spare_make(const struct weir_log *log, uint32_t brokers, uint32_t capacity,
                    struct weir_segment **made, uint32_t *failed_broker, struct weir_error *error);

/* Deletes the files of a segment that is in no list, and frees it. */
void weir_spare_delete(struct weir_topic_files *topic_files, struct weir_segment *segment);

/* Deletes one spare: any, or one that will not be used again. Returns whether there was one. */
bool weir_spare_drop(struct weir_topic_files *topic_files, bool only_useless);

#endif
