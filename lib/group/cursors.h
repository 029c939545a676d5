/*
 * A subscription's cursors file, which carries its commits across a kill.
 *
 * Outside the store it can be lost while the store is not. Commits then fall back to the last
 * checkpoint, which is safe. But attempts that are lost let a message crash its handler for ever,
 * so a member that counts them also writes its slots to the file's entry in the roster.
 */
#ifndef WEIR_GROUP_CURSORS_H
#define WEIR_GROUP_CURSORS_H

#include "group/group.h"

#include "base/finding.h"

/* A member's descriptor of the entry that it wrote last. All zero if it has none. */
struct weir_cursors_copy {
    uint64_t subscription_id;
    int fd;
};

/* All but the calls on a copy are made under the catalog's lock. */

/*
 * A full disk is no error, since only commits can free it. Without the file, each commit asks for a
 * checkpoint.
 */
int weir_cursors_make(struct weir_coordinator *coordinator, struct weir_subscription *subscription,
                      struct weir_error *error);

/* Takes newer commits from the files that the last owner left. `reporter` hears of lost ones. */
int weir_cursors_recover(struct weir_coordinator *coordinator, struct weir_reporter *reporter,
                         struct weir_error *error);

void weir_cursors_close(struct weir_coordinator *coordinator,
                        struct weir_subscription *subscription, bool is_kept);

/* After a checkpoint. The first removes the files that no subscription has open. */
void weir_cursors_sweep(struct weir_coordinator *coordinator);
void weir_cursors_remove_all(struct weir_coordinator *coordinator);

/* Without a lock, since it may wait for the disk. Returns whether it was written. */
bool weir_cursors_copy_write(struct weir_cursors_copy *copy,
                             const struct weir_coordinator *coordinator, uint64_t subscription_id,
                             uint32_t partition, const struct weir_commit *commit);
void weir_cursors_copy_close(struct weir_cursors_copy *copy);

/* The disk that one subscription's files take. */
uint64_t weir_cursors_bytes(const struct weir_coordinator *coordinator, uint32_t partitions);

#endif
