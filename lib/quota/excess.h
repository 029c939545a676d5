/*
 * Giving back the disk of files that hold nothing: spares, retired segments, and the unused ends of
 * active ones.
 *
 * A topic's drainer does that ahead of need. Whoever runs short all the same does it for the topics
 * on its own disks, and asks the drainers of the others.
 */
#ifndef WEIR_QUOTA_EXCESS_H
#define WEIR_QUOTA_EXCESS_H

#include "quota/retention.h"

/*
 * Takes one step towards room for a file that the accounts, or else the disk, have refused. Returns
 * WEIR_E_AGAIN if background work must come first, WEIR_E_FULL if no step is left, or a failure.
 */
int weir_excess_free(struct weir_budget *budget, struct weir_shortage shortage, bool is_disk_full,
                     struct weir_error *error);

/* The same for a segment of the requester's, with files of `bytes` in all. */
int weir_excess_free_for_segment(struct weir_budget *budget, struct weir_shortage shortage,
                                 uint64_t bytes, bool is_disk_full, struct weir_error *error);

/* The chores TIDY and GIVE_BACK. Tidying also sheds what is beyond a limit that was lowered. */
int weir_excess_tidy(struct weir_budget *budget, struct weir_quota *quota,
                     struct weir_error *error);
int weir_excess_give_back(struct weir_quota *quota, struct weir_error *error);

/* Says whether its drainer fails to give back files. Whoever waits must give up, or may hope. */
void weir_excess_set_stuck(struct weir_quota *quota, bool cannot_free);

/* Makes a spare of a retired segment that its log would not reuse soon, or returns false. */
bool weir_excess_release_far(struct weir_quota *quota);

#endif
