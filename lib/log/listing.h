/*
 * The segments that a log's directories hold, by their names alone.
 */
#ifndef WEIR_LOG_LISTING_H
#define WEIR_LOG_LISTING_H

#include "base/finding.h"
#include "log/segment.h"

struct weir_segment_names {
    struct weir_segment_name *names; /* by base, the latest generation first; the caller frees it */
    size_t count;
    size_t capacity;
};

/*
 * Merges the names on some brokers, marks those that are superseded, and reports the ones that it
 * does not understand.
 */
int weir_log_list(struct weir_log *log, uint32_t brokers, struct weir_segment_names *names,
                  struct weir_reporter *reporter, struct weir_error *error);

/*
 * Locked. Adds a sealed segment as weir_segment_named gives it, and ends the one before it there. A
 * copy that is shorter than another counts as needs_replacing. One that is superseded joins those.
 */
int weir_log_adopt(struct weir_log *log, const struct weir_segment_name *name,
                   struct weir_error *error);

/* Locked, on a read-only bus. Puts a rewritten segment in the place of those that it supersedes. */
int weir_log_adopt_rewritten(struct weir_log *log, const struct weir_segment_name *name,
                             struct weir_error *error);

/* Locked. Changes what a live segment is known to hold. */
void weir_log_resize(struct weir_log *log, struct weir_segment *segment, uint32_t used,
                     uint64_t end);

#endif
