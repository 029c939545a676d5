/*
 * Ending the active segment and starting the next. It is called with the log locked,
 * unless it says otherwise.
 *
 * A segment is always a spare or a retired one first, and gets its name by a rename, so a file that
 * is named as a segment has its full size.
 */
#ifndef WEIR_LOG_ROLL_H
#define WEIR_LOG_ROLL_H

#include "log/log.h"

/*
 * Writes the footer and gives back the unused blocks, as far as the disk allows. An empty segment
 * is removed instead, and only that can fail.
 */
int weir_log_seal(struct weir_log *log, struct weir_error *error);

/* Seals, and starts a segment with room for a record. Gives WEIR_E_FULL if the budget has none. */
int weir_log_roll(struct weir_log *log, uint32_t record_size, struct weir_error *error);

/* Gives back the active segment's unused blocks. It stays active. */
int weir_log_trim(struct weir_log *log, struct weir_error *error);

/* Not locked. Makes the file of the next segment ahead of its roll, if the disk has room. */
void weir_log_prepare_spare(struct weir_log *log);

#endif
