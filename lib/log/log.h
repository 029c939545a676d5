/*
 * One partition on disk: a run of segments, with a byte-identical copy on each of its brokers.
 *
 * A segment is active, then sealed, then retired once the start has passed it. It is released, by a
 * rename, when no durable record depends on it any more, and becomes a spare when its last view has
 * ended. Retiring and releasing go in order, so a kill never leaves a hole. Sealed segments may
 * also be *superseded* by one that is rewritten from them, and are released once its name is
 * durable.
 *
 * A log has two locks. `lock` is for its files, and is held while waiting for their disks. The one
 * in `marks` never is, and is all that a sync, a checkpoint or a waiting consumer needs. So a
 * frozen disk holds up only those who read or write this log. The list of segments, with each one's
 * name and brokers, and the losses, change under both. Atomics may be read without either.
 * Functions take the locks themselves, unless they say "locked", which means `lock`.
 */
#ifndef WEIR_LOG_LOG_H
#define WEIR_LOG_LOG_H

#include "base/bitset.h"
#include "format/index.h"
#include "log/id_table.h"
#include "log/loss.h"
#include "log/topic_files.h"

/* What a file costs beyond its blocks: a directory entry, and its part of the extent blocks. */
#define WEIR_FILE_OVERHEAD 128U

/* What one copy of a log may take beyond its live bytes: a directory, and a last, partial block. */
#define WEIR_LOG_OVERHEAD (2 * (WEIR_BLOCK + 2 * WEIR_FILE_OVERHEAD))

/* How a segment was rewritten. */
#define WEIR_FORM_DEFLATED 1U
#define WEIR_FORM_KEYED 2U /* it has a key index */

/* What the name of a rewritten segment says. For any other it is all zeros. */
struct weir_rewriting {
    uint32_t generation; /* one more than that of any segment that it supersedes */
    uint32_t span;       /* of offsets */
    uint32_t messages;
    uint32_t plain_kib; /* that they took before */
    uint32_t form;
};

struct weir_segment {
    struct weir_segment *next; /* among the retired, the superseded or the spares */
    struct weir_handle *handles;
    uint64_t base;
    uint64_t end;
    int64_t created_ns; /* both are ages of the store */
    int64_t last_append_ns;
    int64_t latest_ns;   /* the highest timestamp */
    uint64_t paid_bytes; /* its part of the account's `files` */
    uint32_t live_bytes; /* and of `live` */
    uint32_t salt;
    uint32_t capacity;
    uint32_t used; /* the end of the records; the capacity until that is known */
    uint32_t pins;
    uint32_t generations;     /* weir_spare_generations of its brokers when it was released */
    uint32_t present;         /* the brokers that have a file of it */
    uint32_t needs_replacing; /* those whose file is read, but is to be copied anew */
    struct weir_rewriting rewriting;
    uint32_t futile_forms; /* into which it was not worth rewriting */
    uint32_t key_pages;    /* 0 until they are known */
    bool is_known;         /* `used` and `last_append_ns` have been read, or need not be */
    bool has_latest;
    bool is_reserved; /* its blocks were reserved by this process, so it may be written mapped */
    bool is_warm;     /* it is a reused spare, and is likely to be mapped still */
    bool is_retired;
    bool is_released;
    bool needs_mending;
};

/* An end of the log, with what it takes to read on from there. */
struct weir_point {
    uint64_t offset;
    uint32_t salt;     /* of the segment that it is in */
    uint32_t position; /* 0 if that segment takes no more records */
};

/* What a checkpoint keeps of a log. */
struct weir_log_checkpoint {
    uint64_t start;
    struct weir_point synced;
    int64_t last_append_ns;
    struct weir_losses losses;
};

/* The syncing of one copy. */
struct weir_copy {
    struct weir_point synced;
    uint64_t written_back; /* the files below it are synced, but perhaps not their names */
    uint64_t whole_from;   /* the start when it was first found filled, or UINT64_MAX until then */
    struct weir_log *next_dirty; /* these two are under the lock of the broker's queue */
    struct weir_log *next_awaited;
};

/* A consumer's wish to hear when it could read further. */
struct weir_listener {
    struct weir_listener *next;
    struct weir_bitset *ready; /* gets the log's partition */
    struct weir_waiter *waiter;
    const _Atomic bool *is_asleep; /* the waiter is signalled only then */
    bool wants_durable;
};

/* How far a log is stored, synced and recorded. Masks are of brokers. */
struct weir_marks {
    struct weir_mutex lock;
    struct weir_listener *listeners;
    struct weir_point tip;   /* the end, which is what a sync aims at */
    uint64_t aim;            /* the offset that the last sync set out to reach */
    uint64_t unsynced_bytes; /* since the last sync started */
    uint32_t dirty;          /* where it is queued for a routine sync */
    uint32_t awaited;        /* where it is queued because somebody waits */
    uint32_t syncing;        /* where a step of a sync is under way */
    uint32_t unsynced_names; /* where a segment's name awaits a sync */
    uint32_t synced_parents; /* where the directory's own name is durable */
    /* Changes that a checkpoint must keep before the durable offset moves on. */
    uint32_t changes;
    uint32_t recorded_changes;
    uint32_t last_drop; /* the change by which a copy was last dropped */
    uint64_t unrecorded_bytes;
    uint64_t recorded_end;    /* the synced offset, as of the last checkpoint */
    uint64_t recorded_need;   /* and `needed_from` */
    uint64_t awaited_record;  /* the rewriter is asked once a checkpoint has this synced; or 0 */
    uint64_t last_append_end; /* the end when `last_append_ns` was read */
    int64_t last_append_ns;
    struct weir_point synced; /* on every copy */
    struct weir_copy copies[WEIR_MAX_BROKERS];
};

/* The latest ids of its messages. See log/ids.h. */
struct weir_ids {
    struct weir_id_table table; /* it is replaced under both locks */
    uint64_t count;             /* of all that were ever noted; it changes under both */
    uint64_t saved;             /* under the catalog's lock: that count, in the last checkpoint */
};

struct weir_log {
    struct weir_mutex lock;
    struct weir_topic_files *topic_files;
    uint32_t partition;

    _Atomic uint64_t start;
    _Atomic uint64_t end;
    _Atomic uint64_t durable;
    _Atomic uint64_t wanted; /* somebody waits for this to be durable */
    _Atomic uint32_t waits;  /* counts the threads that have begun to */
    _Atomic uint64_t recorded_start;
    _Atomic uint64_t lowest_commit; /* the lowest commit of any group; 0 without one */
    _Atomic uint64_t needed_from;   /* the same, but UINT64_MAX without one */
    _Atomic uint64_t held_from;     /* for a backup, or UINT64_MAX. See quota/hold.h */
    /* For retention: 0 if nothing can be retired, and UINT64_MAX if only the active segment. */
    _Atomic uint64_t oldest_end;
    _Atomic int64_t oldest_ns;
    _Atomic uint32_t slack_bytes;  /* that trimming the active segment would give back */
    _Atomic uint32_t count;        /* of live segments */
    _Atomic uint32_t replacements; /* counts the times that some were superseded */
    _Atomic uint64_t bytes;
    _Atomic uint64_t thinned; /* offsets of live segments whose messages a rewrite has left out */
    _Atomic uint64_t saved_bytes; /* by deflating them */
    _Atomic uint64_t live_bytes;  /* its part of the account's `live` */
    _Atomic uint64_t inherited;   /* offsets that were not appended since the store was opened */
    _Atomic uint64_t lost_end;    /* of the last segment whose only file was removed from outside */
    _Atomic uint32_t current;
    _Atomic uint32_t filling;   /* copies that take appends, but lack older segments */
    _Atomic uint32_t repairing; /* brokers whose copier should look for something to restore */
    _Atomic uint32_t stale;     /* brokers whose dropped copies are still paid for */
    _Atomic uint32_t missing;   /* brokers whose dropped copies a catalog may still call current */
    _Atomic uint32_t joined;    /* current copies that no catalog may call so yet */
    _Atomic int sync_failure;   /* a negated errno; the durable offset is frozen */
    _Atomic bool is_loaded;
    _Atomic bool is_busy; /* it takes so much between syncs that it is written mapped */
    _Atomic bool is_moving;
    _Atomic bool has_retired;
    _Atomic bool has_superseded;
    _Atomic bool wants_spare;

    struct weir_segment **segments; /* the live ones, from `first` on */
    size_t segments_capacity;
    uint32_t first;
    struct weir_segment *active;
    struct weir_index *index;          /* of the active one */
    struct weir_record_place followed; /* on a read-only bus: where to walk on in that one */
    uint64_t listed_digest; /* read-only: of the last names that two listings agreed on */
    struct weir_segment *retired;
    struct weir_segment *last_retired;
    struct weir_segment *superseded;
    uint32_t last_used;     /* by the last sealed one, which sizes the next */
    bool needs_sealing;     /* a write failed, so the active one must be sealed */
    bool is_read;           /* its files have been read, and it is yet to be started */
    uint32_t has_directory; /* the brokers on which its directory is known to exist */
    uint64_t loaded_end;    /* an earlier owner may have called all below it durable */
    int64_t last_stored_ns; /* of the last record that loading found in the active one */
    uint64_t stale_bytes;
    struct weir_marks marks;
    struct weir_losses losses;
    struct weir_ids ids;
};

void weir_log_init(struct weir_log *log, struct weir_topic_files *topic_files, uint32_t partition);

/* Before it is loaded: says which brokers have its current copies. */
void weir_log_set_copies(struct weir_log *log, uint32_t brokers);

/* It is UINT64_MAX if the log has no group. */
void weir_log_set_lowest_commit(struct weir_log *log, uint64_t lowest_commit);

static inline void weir_log_hold_from(struct weir_log *log, uint64_t offset)
{
    atomic_store(&log->held_from, offset);
}

/* With either lock. A live segment, counting from the oldest. */
static inline struct weir_segment *weir_log_segment(const struct weir_log *log, uint32_t index)
{
    weir_assert(weir_holds(&log->lock) || weir_holds(&log->marks.lock));
    weir_assert(index < atomic_load(&log->count));
    return log->segments[log->first + index];
}

/* Locked. There must be one. */
static inline struct weir_segment *weir_log_last_segment(const struct weir_log *log)
{
    return weir_log_segment(log, atomic_load(&log->count) - 1);
}

static inline bool weir_segment_is_rewritten(const struct weir_segment *segment)
{
    return segment->rewriting.generation != 0;
}

static inline uint64_t weir_segment_messages(const struct weir_segment *segment)
{
    return weir_less(segment->end - segment->base,
                     segment->rewriting.span - segment->rewriting.messages);
}

/* The messages that are retained. */
static inline uint64_t weir_log_messages(const struct weir_log *log)
{
    return weir_less(atomic_load(&log->end), atomic_load(&log->start) + atomic_load(&log->thinned));
}

/* The bytes on disk that a segment counts for, with a file on each of these brokers. */
static inline uint64_t weir_segment_price(uint32_t capacity, uint32_t brokers)
{
    return (weir_whole_blocks(capacity) + WEIR_FILE_OVERHEAD) * weir_bit_count(brokers);
}

/* The brokers that have a file of it which is not to be replaced. */
static inline uint32_t weir_segment_intact_copies(const struct weir_segment *segment)
{
    return segment->present & ~segment->needs_replacing;
}

/* The store's brokers that are online, with or without a copy of this log. */
static inline uint32_t weir_log_online(const struct weir_log *log)
{
    return atomic_load(&log->topic_files->storage->online);
}

/* The brokers that can be read from: online, with a current copy. */
static inline uint32_t weir_log_serving(const struct weir_log *log)
{
    if (!atomic_load(&log->is_loaded)) {
        return 0;
    }
    return atomic_load(&log->current) & weir_log_online(log);
}

/* Those of them that an open would read. An append that reached no such copy could be lost. */
static inline uint32_t weir_log_recorded_copies(const struct weir_log *log)
{
    return weir_log_serving(log) & ~atomic_load(&log->joined);
}

/* The brokers that take appends: online, with a copy that is current or being filled. */
static inline uint32_t weir_log_writing(const struct weir_log *log)
{
    const uint32_t copies = atomic_load(&log->current) | atomic_load(&log->filling);
    return copies & weir_log_online(log);
}

/* For a log that no broker serves, which may be because its topic has been deleted. */
int weir_log_fail_offline(const struct weir_log *log, struct weir_error *error);

/* Locked. The index of the first live segment that ends after `offset`, or the count. */
uint32_t weir_log_find(const struct weir_log *log, uint64_t offset);

/* Locked. Makes sure that one more segment can be pushed. */
bool weir_log_make_slot(struct weir_log *log);
void weir_log_push(struct weir_log *log, struct weir_segment *segment);

/* Adds to the sizes of some brokers. */
void weir_log_count_on(const struct weir_log *log, uint32_t brokers, uint64_t bytes,
                       uint64_t messages);

/* Locked. Adds to the sizes of the log and its brokers or, with a sign of -1, subtracts. */
void weir_log_count(struct weir_log *log, uint32_t brokers, uint64_t bytes, uint64_t messages,
                    int64_t sign);

/* Locked. The same for all of a segment. */
void weir_log_count_segment(struct weir_log *log, const struct weir_segment *segment, int64_t sign);

/*
 * Locked. Puts a rewritten segment in the place of the live ones that start within it, which join
 * the superseded. There must be a slot.
 */
void weir_log_replace(struct weir_log *log, struct weir_segment *segment);

/* Locked. For a segment that is in no list. */
void weir_log_supersede(struct weir_log *log, struct weir_segment *segment);

/* The smallest file that holds `used` bytes and its footer. */
uint32_t weir_segment_capacity_for(uint32_t used);

/* Locked. Brings a segment's own figures in line with its state, and returns the change. */
struct weir_amounts weir_log_reckon(struct weir_log *log, struct weir_segment *segment);

/* Locked. The same, and makes that change to the account. */
void weir_log_account(struct weir_log *log, struct weir_segment *segment);

/* Locked. Says whether the topic's drainer should have a spare ready for it. */
void weir_log_want_spare(struct weir_log *log, bool wants_spare);

/* Locked. The active segment takes no more records, whatever becomes of it. */
void weir_log_end_active(struct weir_log *log);

/* Has the copiers of some brokers look for files to copy or to mend. */
void weir_log_ask_repair(struct weir_log *log, uint32_t brokers);

#endif
