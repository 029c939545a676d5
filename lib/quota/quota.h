/*
 * One topic's part of the budget, and the credit that its producers draw from it without a lock.
 */
#ifndef WEIR_QUOTA_QUOTA_H
#define WEIR_QUOTA_QUOTA_H

#include "log/log.h"

/* What retention and a topic's rewriter tell each other. See quota/demand.h. */
struct weir_demand {
    _Atomic uint32_t need; /* WEIR_NEED_ */
    _Atomic uint32_t answers;
    _Atomic uint32_t gains;
    _Atomic uint32_t settings;     /* counts the times that the topic's options were set */
    _Atomic uint32_t formed_seals; /* the topic's `seals`, when none was left to compress */
    _Atomic bool is_failing;
    _Atomic uint64_t exhausted_at[2]; /* a weir_demand_state; the second with WEIR_NEED_LOSS */
};

/* What a backup and those who wait for it tell each other. See quota/hold.h. */
struct weir_hold {
    _Atomic int64_t timeout_ns;
    _Atomic int64_t lapse_ns;     /* when it lapses unless the backup comes so far; or 0 */
    _Atomic uint64_t pressed_end; /* how far the backup must come */
    _Atomic uint32_t pressed_log; /* the partition that is waited for */
    _Atomic bool has_lapsed;
};

/* One topic, as the budget sees it. */
struct weir_quota {
    struct weir_topic_files topic_files;
    struct weir_log *logs;

    /* Under the accounts' lock. */
    struct weir_quota *next;
    struct weir_topic_options options; /* with defaults */
    uint64_t ahead_bytes;  /* retention frees this much early, for the next segments' files */
    uint64_t shared_reach; /* the most that it could ever hold in the store, beyond `fixed` */
    uint32_t pool_target;
    uint32_t tombstone_credit; /* that only tombstones may take */
    uint32_t tombstone_target;
    uint64_t rewrite_bytes; /* set aside so far for a rewrite's files, among its `fixed` */
    uint64_t rewrite_target;
    bool is_rewrite_room_lent;  /* to messages, since compressing them has come to nothing */
    bool has_lent_rewrite_room; /* ever */

    _Atomic uint32_t pool;     /* credit that any of its producers may take */
    _Atomic uint32_t chunk;    /* what one takes at a time */
    _Atomic uint32_t largest;  /* the most credit that it could ever have, if it had no ring */
    _Atomic uint32_t busy_log; /* one more than a partition that retention found locked, or 0 */
    _Atomic bool is_full;      /* a producer was refused, and no room has come since */
    _Atomic bool cannot_free;  /* its drainer has failed to give back files, and will try again */
    _Atomic int64_t ask_again_ns; /* for room on a full disk, after it had none to give */
    _Atomic uint32_t pressure;    /* counts the times that uncommitted messages were in the way */
    _Atomic uint64_t evicted;
    _Atomic uint64_t expired;
    struct weir_demand demand;
    struct weir_hold hold;
    struct weir_wait_set pressed; /* consumers that hold repeats, and wait to hear of pressure */
};

/* Makes the topic's logs, or returns false for want of memory. Its files must have been named. */
bool weir_quota_init(struct weir_quota *quota);
void weir_quota_destroy(struct weir_quota *quota);

/* Sets the counts of lost messages to those of the last checkpoint. */
void weir_quota_restore_losses(struct weir_quota *quota, uint64_t evicted, uint64_t expired);

/* The bytes that a topic takes before it holds any message. */
uint64_t weir_quota_fixed(const struct weir_topic_options *options);

/* Whether a topic makes room by leaving messages out of segments, and whether it rewrites at all.
 */
static inline bool weir_options_shed(const struct weir_topic_options *options)
{
    return options->keep_per_key > 0 || options->when_full == WEIR_FULL_FAIR;
}

static inline bool weir_options_rewrite(const struct weir_topic_options *options)
{
    return weir_options_shed(options) || options->compression != WEIR_COMPRESSION_NONE;
}

/* What a record costs besides its bytes, in a topic whose segments take only so many. */
uint32_t weir_quota_surcharge(const struct weir_quota *quota);

#define WEIR_SHORT_RECORD 1024U

/* As weir_record_cost, below that size. */
static inline uint32_t weir_short_record_cost(uint32_t surcharge, uint32_t record_size)
{
    return 2 * record_size + record_size / 8 + surcharge;
}

/*
 * The most that storing a record can add to its log, which is what it costs in credit until then.
 * If it does not fit the active segment, it wastes the rest of a block, which is less than its own
 * size, and starts a file with a header and a footer.
 */
static inline uint32_t weir_record_cost(uint32_t surcharge, uint32_t record_size)
{
    const uint32_t most = WEIR_BLOCK + 2 * WEIR_FILE_OVERHEAD;
    const uint32_t waste = record_size + record_size / 8;
    if (__builtin_expect(record_size < WEIR_SHORT_RECORD, 1)) {
        return weir_short_record_cost(surcharge, record_size);
    }
    return record_size + (waste < most ? waste : most) + record_size / 1024 + surcharge;
}

/* Takes at least `needed` from the pool, or returns 0. */
static inline uint32_t weir_quota_take(struct weir_quota *quota, uint32_t needed)
{
    const uint32_t wanted = (uint32_t)weir_max(needed, atomic_load(&quota->chunk));
    uint32_t pool = atomic_load_explicit(&quota->pool, memory_order_relaxed);
    uint32_t taken = 0;
    do {
        taken = pool < needed ? 0 : (uint32_t)weir_min(pool, wanted);
    } while (taken != 0 && !atomic_compare_exchange_weak(&quota->pool, &pool, pool - taken));
    return taken;
}

/* Returns credit to the pool, without a lock. */
void weir_quota_give(struct weir_quota *quota, uint32_t credit);

/* Under the accounts' lock. Takes the pool back, and returns whether it held anything. */
bool weir_quota_recall(struct weir_quota *quota);

/* Under the accounts' lock. Gives back what is beyond its target. */
void weir_quota_limit_tombstone_credit(struct weir_quota *quota);

/* Counts messages that a rewrite has dropped before every group had committed them. */
void weir_quota_count_evicted(struct weir_quota *quota, uint64_t messages);

/* A commit or a rewrite may have made room. */
void weir_quota_note_commit(struct weir_quota *quota);

/* The option itself stays 0, since a program that does not know it may compare all options. */
static inline uint64_t weir_key_table_bytes(struct weir_topic_options options)
{
    return options.key_table_bytes != 0 ? options.key_table_bytes : 16 * WEIR_MIB;
}

#endif
