/*
 * The accounts of the store's disk, in the bytes that the disk charges: one for each topic, one for
 * the store's own files, and one for each change that is under way.
 *
 * An account *holds* what its messages need, whether they are stored or only promised as credit,
 * and what is set aside for it. It also has *files*, which may be larger: spares, retired segments
 * and the unused ends of active ones. That excess can always be given back without losing anything
 * and without needing room. Two rules then keep the budget:
 *
 *   - Nothing is promised unless all that is held, and every reserve, still fits.
 *   - No file is made or grown unless all files, and every reserve, still fit.
 *
 * So what was promised can be stored, at the latest once the excess has been given back.
 *
 * Functions take the lock themselves unless they say "locked". It never waits for a disk.
 */
#ifndef WEIR_BROKER_ACCOUNT_H
#define WEIR_BROKER_ACCOUNT_H

#include <stdint.h>

#include "os/mutex.h"

/* An account's balances, or a change to them, in which a negated amount wraps and so subtracts. */
struct weir_amounts {
    uint64_t files;       /* segments, spares and directories, which count against its limit */
    uint64_t other_files; /* rings, and copies that are being made or wait to be wiped */
    uint64_t fixed;       /* set aside before it holds any message */
    uint64_t rings;
    uint64_t live;   /* of one copy: what only retention can free */
    uint64_t credit; /* of one copy: promised to producers, or waiting in their rings */
    uint64_t copies;
    uint64_t moves;     /* partitions that have one copy more for now */
    uint64_t moving;    /* the bytes of those copies */
    uint64_t move_room; /* set aside for moves, whichever topics they are of */
};

/* What one account, or all together, count for. */
struct weir_sums {
    uint64_t files;
    uint64_t held;
    uint64_t claimed; /* held, or reserved if that is more */
    uint64_t guarded; /* files, or reserved if that is more */
    uint64_t surplus; /* what moves may come to need */
    uint64_t excess;  /* files beyond what is claimed and the surplus */
    uint64_t move_room;
};

struct weir_accounts {
    struct weir_mutex lock;
    uint64_t limit_bytes;
    uint64_t
        file_limit; /* the same, or after it was lowered what is still claimed, if that is more */
    struct weir_sums sums;
};

struct weir_account {
    struct weir_accounts *accounts;
    struct weir_amounts amounts;
    struct weir_sums sums; /* its part */
    uint64_t limit_bytes;
    uint64_t reserve_bytes;
    uint64_t closed_bytes; /* once it is closed: the files that are still to be deleted */
    bool is_closed;
};

void weir_accounts_init(struct weir_accounts *accounts);
void weir_accounts_destroy(struct weir_accounts *accounts);
void weir_accounts_set_limit(struct weir_accounts *accounts, uint64_t limit_bytes); /* locked */

/* It starts empty, with no limit. An empty one needs no destroying. */
void weir_account_init(struct weir_account *account, struct weir_accounts *accounts);

/* Locked. */
void weir_account_set_limits(struct weir_account *account, uint64_t limit_bytes,
                             uint64_t reserve_bytes);

/* Makes a change without asking: one that frees, was paid for, or records what recovery found. */
void weir_account_add(struct weir_account *account, struct weir_amounts change);
void weir_account_add_locked(struct weir_account *account, const struct weir_amounts *change);

/*
 * Locked. Makes a change to what it holds, if that leaves `headroom` unclaimed or claims nothing.
 * Returns 0 if it did, and otherwise the bytes that are lacking.
 */
uint64_t weir_account_try(struct weir_account *account, const struct weir_amounts *change,
                          uint64_t headroom);

/* Locked. The credit that it could be given: under its own limit, and in the store. */
uint64_t weir_account_own_room(const struct weir_account *account);
uint64_t weir_account_reserved_room(const struct weir_account *account);
uint64_t weir_account_shared_room(const struct weir_account *account, uint64_t headroom);

/* Locked. By how much it holds more than its own limit allows, or all hold more than the store's.
 */
uint64_t weir_account_overdraft(const struct weir_account *account);

/* Locked. What moving a partition of `bytes` would add to the surplus, if it were the only move. */
uint64_t weir_account_move_cost(const struct weir_account *account, uint64_t bytes);

/* Locked. The bytes of files that its own limit allows, and that it could add in the store. */
uint64_t weir_account_file_limit(const struct weir_account *account);
uint64_t weir_account_shared_file_room(const struct weir_account *account);

/* The bytes of segments that it could add now. */
uint64_t weir_account_file_room(struct weir_account *account);

/* Pays for `files` or `other_files`, if there is room. */
bool weir_account_take_files(struct weir_account *account, struct weir_amounts change);

/*
 * The same for files that a crash has taken. They were paid for, perhaps under a higher limit, so
 * they go before every claim, and are refused only if it is they that would pass the limit.
 */
bool weir_account_take_back(struct weir_account *account, struct weir_amounts change);

/*
 * Locked. From now on it holds only its rings, and its segments count as they stand until
 * weir_account_clear says that they have been deleted.
 */
void weir_account_close(struct weir_account *account);
void weir_account_clear(struct weir_account *account);

struct weir_amounts weir_account_read(struct weir_account *account);

#endif
