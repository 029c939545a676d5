/*
 * Segments whose files were removed behind the bus's back.
 *
 * A descriptor outlives its file's name, and a sync of it succeeds, though no recovery could find
 * what it holds. So syncing and verifying a segment also check its name. A file that is still open
 * is copied back into place. Any other is lost, which the log reports for as long as it matters.
 */
#ifndef WEIR_LOG_RESCUE_H
#define WEIR_LOG_RESCUE_H

#include "log/log.h"

/*
 * Locked. Returns 0 if the segment has its file on the broker, or has it again and synced, and
 * otherwise a negated errno.
 */
int weir_log_keep_file(struct weir_log *log, struct weir_segment *segment, uint32_t broker);

/* Fails while the log counts on a segment whose only file is lost. */
int weir_log_check_files(const struct weir_log *log, struct weir_error *error);

#endif
