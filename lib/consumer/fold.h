/*
 * The table that folds a key's repeats into one summary. All its memory is taken at the start.
 *
 * Windows have one length, so they close in the order in which they opened. Each partition also
 * lists the entries that hold repeats, oldest first, which says how far a commit may go. A
 * summary's memory is a view like any other, and is reused only after the next poll has begun.
 */
#ifndef WEIR_CONSUMER_FOLD_H
#define WEIR_CONSUMER_FOLD_H

#include <stdbool.h>

#include <weir.h>

#define WEIR_FOLD_KEY_BYTES 256U

struct weir_fold;

/* Entries are named by number, from 1. */
struct weir_fold_list {
    uint32_t first;
    uint32_t last;
};

/* What the table keeps of one partition. */
struct weir_fold_partition {
    struct weir_fold_list holding;
    uint64_t read_end; /* after the last message or gap that was taken in; set by the reader */
    uint32_t entries;
};

struct weir_fold *weir_fold_create(const struct weir_consumer_options *options);
void weir_fold_destroy(struct weir_fold *fold);

/* Takes back the memory of the summaries that were handed out. */
void weir_fold_recycle(struct weir_fold *fold);

/*
 * Returns how many of the two `out` messages are to be delivered for one that was read: none if it
 * is held, and two if it ended a window and opened the next. With `catches_up`, a key's first
 * message is held too. If only a summary of earlier messages comes out, as when `room` is for one
 * of two, the message must be offered again.
 */
uint32_t weir_fold_offer(struct weir_fold *fold, struct weir_fold_partition *partition,
                         const struct weir_message *message, int64_t now_ns, bool catches_up,
                         size_t room, struct weir_message out[2]);

/* Gives the next summary that is due. */
bool weir_fold_next(struct weir_fold *fold, int64_t now_ns, struct weir_message *summary);

/* When the next summary is due, or INT64_MAX. */
int64_t weir_fold_deadline(const struct weir_fold *fold);

/* Makes a partition's summaries due now. */
void weir_fold_close(struct weir_fold *fold, struct weir_fold_partition *partition);

/* Forgets a partition's keys, and what they held. */
void weir_fold_forget(struct weir_fold *fold, struct weir_fold_partition *partition);

/* The first offset that is held, or UINT64_MAX. */
uint64_t weir_fold_lowest_held(const struct weir_fold *fold,
                               const struct weir_fold_partition *partition);

/*
 * How far a commit through `message` goes, apart from what is held: over all that was delivered
 * before it, and into none of the summaries that come after it in the last batch.
 */
uint64_t weir_fold_reach(const struct weir_fold *fold, const struct weir_fold_partition *partition,
                         const struct weir_message *message);

uint64_t weir_fold_held(const struct weir_fold *fold);

#endif
