/*
 * Ending the active segment and starting the next. All of it is called with the log locked.
 *
 * A segment is always a spare first, and gets its name by a rename, so a file that is named as a
 * segment has its full size.
 */
#ifndef WEIR_LOG_ROLL_H
#define WEIR_LOG_ROLL_H

#include "log/log.h"

/*
 * Writes the footer and gives back the unused blocks, as far as the disk allows. An empty segment
 * is removed instead, and only that can fail.
 */
int weir_log_seal(struct weir_log *log, struct weir_error *error);

/* Writes a sealed segment's footer on each copy, if it has room. A hint, so it cannot fail. */
void weir_log_write_footer(struct weir_log *log, struct weir_segment *segment,
                           const struct weir_index *index);

/* Seals, and starts a segment with room for a record. Gives WEIR_E_FULL if the budget has none. */
int weir_log_roll(struct weir_log *log, uint32_t record_size, struct weir_error *error);

/* The size that the next segment should have, after one in which `used` bytes were used. */
uint32_t weir_log_next_capacity(const struct weir_log *log, uint32_t used);

#endif
