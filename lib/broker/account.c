#include "broker/account.h"

#include "base/bytes.h"

#define NO_LIMIT (UINT64_MAX / 4)

void weir_accounts_init(struct weir_accounts *accounts)
{
    weir_mutex_init(&accounts->lock, WEIR_RANK_BUDGET);
}

void weir_accounts_destroy(struct weir_accounts *accounts)
{
    weir_mutex_destroy(&accounts->lock);
}

/* What was promised under a higher limit must still be stored. */
static void follow_limit(struct weir_accounts *accounts)
{
    accounts->file_limit =
        weir_max(accounts->limit_bytes,
                 weir_min(accounts->file_limit, accounts->sums.claimed + accounts->sums.surplus));
}

void weir_accounts_set_limit(struct weir_accounts *accounts, uint64_t limit_bytes)
{
    weir_assert(weir_holds(&accounts->lock));
    accounts->limit_bytes = limit_bytes;
    follow_limit(accounts);
}

void weir_account_init(struct weir_account *account, struct weir_accounts *accounts)
{
    *account =
        (struct weir_account){.accounts = accounts, .amounts.copies = 1, .limit_bytes = NO_LIMIT};
}

/* What counts against its own limit. */
static uint64_t own_bytes(const struct weir_amounts *amounts)
{
    return amounts->fixed + (amounts->live + amounts->credit) * amounts->copies;
}

/* All that is promised, and all that its reserve allows, could go to the partition that moves. */
uint64_t weir_account_move_cost(const struct weir_account *account, uint64_t bytes)
{
    const struct weir_amounts *amounts = &account->amounts;
    const uint64_t unused = weir_less(account->reserve_bytes, own_bytes(amounts) + amounts->rings);
    return bytes + amounts->credit + unused / amounts->copies;
}

static struct weir_sums sum_up(const struct weir_account *account)
{
    const struct weir_amounts *amounts = &account->amounts;
    struct weir_sums sums = {.files = account->closed_bytes + amounts->other_files,
                             .held = amounts->rings,
                             .move_room = amounts->move_room};
    if (!account->is_closed) {
        sums.files += amounts->files;
        sums.held += own_bytes(amounts);
        sums.surplus = amounts->moves == 0 ? 0 : weir_account_move_cost(account, amounts->moving);
    }
    sums.claimed = weir_max(sums.held, account->reserve_bytes);
    sums.guarded = weir_max(sums.files, account->reserve_bytes);
    sums.excess = weir_less(sums.files, sums.claimed + sums.surplus);
    return sums;
}

static void recount(struct weir_account *account)
{
    weir_assert(weir_holds(&account->accounts->lock));
    struct weir_sums *all = &account->accounts->sums;
    const struct weir_sums before = account->sums;
    const struct weir_sums after = sum_up(account);
    all->files += after.files - before.files;
    all->held += after.held - before.held;
    all->claimed += after.claimed - before.claimed;
    all->guarded += after.guarded - before.guarded;
    all->surplus += after.surplus - before.surplus;
    all->excess += after.excess - before.excess;
    all->move_room += after.move_room - before.move_room;
    account->sums = after;
    follow_limit(account->accounts);
}

void weir_account_set_limits(struct weir_account *account, uint64_t limit_bytes,
                             uint64_t reserve_bytes)
{
    account->limit_bytes = limit_bytes == 0 ? NO_LIMIT : limit_bytes;
    account->reserve_bytes = reserve_bytes;
    recount(account);
}

void weir_account_add_locked(struct weir_account *account, const struct weir_amounts *change)
{
    struct weir_amounts *amounts = &account->amounts;
    amounts->files += change->files;
    amounts->other_files += change->other_files;
    amounts->fixed += change->fixed;
    amounts->rings += change->rings;
    amounts->live += change->live;
    amounts->credit += change->credit;
    amounts->copies += change->copies;
    amounts->moves += change->moves;
    amounts->moving += change->moving;
    amounts->move_room += change->move_room;
    weir_assert(amounts->files < NO_LIMIT && amounts->other_files < NO_LIMIT);
    weir_assert(amounts->credit < NO_LIMIT && amounts->copies > 0);
    recount(account);
}

void weir_account_add(struct weir_account *account, struct weir_amounts change)
{
    weir_lock(&account->accounts->lock);
    weir_account_add_locked(account, &change);
    weir_unlock(&account->accounts->lock);
}

static uint64_t all_claimed(const struct weir_accounts *accounts)
{
    return accounts->sums.claimed + weir_max(accounts->sums.surplus, accounts->sums.move_room);
}

/* How far a sum that has grown is now past a limit. */
static uint64_t overdraft(uint64_t before, uint64_t after, uint64_t limit)
{
    return weir_less(after, weir_max(before, limit));
}

uint64_t weir_account_try(struct weir_account *account, const struct weir_amounts *change,
                          uint64_t headroom)
{
    const struct weir_accounts *accounts = account->accounts;
    const struct weir_amounts amounts = account->amounts;
    const uint64_t claimed = all_claimed(accounts);
    const uint64_t held = accounts->sums.held;
    weir_account_add_locked(account, change);
    /* A reserve that was made in a full store is good only as far as room has come free. */
    const uint64_t lacking = weir_max(
        overdraft(claimed, all_claimed(accounts), weir_less(accounts->limit_bytes, headroom)),
        overdraft(held, accounts->sums.held, accounts->limit_bytes));
    if (lacking > 0) {
        account->amounts = amounts;
        recount(account);
    }
    return lacking;
}

uint64_t weir_account_overdraft(const struct weir_account *account)
{
    return weir_max(weir_less(own_bytes(&account->amounts), account->limit_bytes),
                    weir_less(all_claimed(account->accounts), account->accounts->limit_bytes));
}

uint64_t weir_account_own_room(const struct weir_account *account)
{
    return weir_less(account->limit_bytes, own_bytes(&account->amounts)) / account->amounts.copies;
}

uint64_t weir_account_reserved_room(const struct weir_account *account)
{
    const struct weir_accounts *accounts = account->accounts;
    return weir_min(account->sums.claimed - account->sums.held,
                    weir_less(accounts->limit_bytes, accounts->sums.held)) /
           account->amounts.copies;
}

uint64_t weir_account_shared_room(const struct weir_account *account, uint64_t headroom)
{
    const struct weir_accounts *accounts = account->accounts;
    return weir_less(accounts->limit_bytes, all_claimed(accounts) + headroom) /
           (account->amounts.copies + (account->amounts.moves > 0));
}

/* What was promised before its limit was lowered must still be stored. */
uint64_t weir_account_file_limit(const struct weir_account *account)
{
    return weir_max(account->limit_bytes, own_bytes(&account->amounts)) + account->sums.surplus;
}

/*
 * For what it has claimed, it may take any disk that is free and is no other account's reserve. For
 * more than that, only what nobody has claimed.
 */
uint64_t weir_account_shared_file_room(const struct weir_account *account)
{
    const struct weir_sums *all = &account->accounts->sums;
    const struct weir_sums *own = &account->sums;
    const uint64_t limit = account->accounts->limit_bytes;
    const uint64_t owed = weir_less(own->claimed + own->surplus, own->files);
    const uint64_t unguarded =
        weir_less(weir_max(limit, all->claimed + all->surplus), all->guarded) + own->guarded -
        own->files;
    const uint64_t unclaimed = weir_less(limit, all->claimed + all->surplus + all->excess);
    return weir_min(weir_min(owed, unguarded) + unclaimed,
                    weir_less(account->accounts->file_limit, all->files));
}

static uint64_t own_file_room(const struct weir_account *account)
{
    return weir_less(weir_account_file_limit(account), account->amounts.files);
}

uint64_t weir_account_file_room(struct weir_account *account)
{
    weir_lock(&account->accounts->lock);
    const uint64_t room = weir_min(own_file_room(account), weir_account_shared_file_room(account));
    weir_unlock(&account->accounts->lock);
    return room;
}

bool weir_account_take_files(struct weir_account *account, struct weir_amounts change)
{
    weir_lock(&account->accounts->lock);
    const bool fits = change.files <= own_file_room(account) &&
                      change.files + change.other_files <= weir_account_shared_file_room(account);
    if (fits) {
        weir_account_add_locked(account, &change);
    }
    weir_unlock(&account->accounts->lock);
    return fits;
}

bool weir_account_take_back(struct weir_account *account, struct weir_amounts change)
{
    const struct weir_accounts *accounts = account->accounts;
    weir_lock(&account->accounts->lock);
    const bool fits =
        accounts->sums.files > accounts->limit_bytes ||
        change.files + change.other_files <= accounts->limit_bytes - accounts->sums.files;
    if (fits) {
        weir_account_add_locked(account, &change);
    }
    weir_unlock(&account->accounts->lock);
    return fits;
}

void weir_account_close(struct weir_account *account)
{
    account->closed_bytes = account->amounts.files;
    account->is_closed = true;
    weir_account_set_limits(account, 0, 0);
}

void weir_account_clear(struct weir_account *account)
{
    weir_lock(&account->accounts->lock);
    account->closed_bytes = 0;
    recount(account);
    weir_unlock(&account->accounts->lock);
}

struct weir_amounts weir_account_read(struct weir_account *account)
{
    weir_lock(&account->accounts->lock);
    const struct weir_amounts amounts = account->amounts;
    weir_unlock(&account->accounts->lock);
    return amounts;
}
