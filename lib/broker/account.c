#include "broker/account.h"

bool weir_site_pay(struct weir_site *site, uint64_t bytes, bool must)
{
    weir_lock(&site->ledger_lock);
    const bool pays = must || bytes <= weir_less(site->budget_bytes, site->promised_bytes);
    if (pays) {
        site->used_bytes += bytes;
        site->promised_bytes += bytes;
    }
    weir_unlock(&site->ledger_lock);
    return pays;
}

void weir_site_refund(struct weir_site *site, uint64_t bytes)
{
    weir_lock(&site->ledger_lock);
    site->used_bytes -= bytes;
    site->promised_bytes -= bytes;
    weir_unlock(&site->ledger_lock);
}

static uint64_t room_of(const struct weir_account *account)
{
    const struct weir_site *site = account->site;
    const uint64_t shared = weir_less(site->budget_bytes, site->promised_bytes);
    const uint64_t own = weir_less(account->reserve_bytes, account->disk_bytes);
    return weir_min(weir_min(shared + own, weir_less(site->budget_bytes, site->used_bytes)),
                    weir_less(account->limit_bytes, account->disk_bytes));
}

static void book(struct weir_account *account, uint64_t disk_bytes, uint64_t reserve_bytes)
{
    struct weir_site *site = account->site;
    site->used_bytes += disk_bytes - account->disk_bytes;
    site->promised_bytes +=
        weir_max(disk_bytes, reserve_bytes) - weir_max(account->disk_bytes, account->reserve_bytes);
    account->disk_bytes = disk_bytes;
    account->reserve_bytes = reserve_bytes;
}

bool weir_account_pay(struct weir_account *account, uint64_t bytes, bool must)
{
    weir_lock(&account->site->ledger_lock);
    const bool pays = must || bytes <= room_of(account);
    if (pays) {
        book(account, account->disk_bytes + bytes, account->reserve_bytes);
    }
    weir_unlock(&account->site->ledger_lock);
    return pays;
}

void weir_account_refund(struct weir_account *account, uint64_t bytes)
{
    weir_lock(&account->site->ledger_lock);
    book(account, account->disk_bytes - bytes, account->reserve_bytes);
    weir_unlock(&account->site->ledger_lock);
}

uint64_t weir_account_room(struct weir_account *account)
{
    weir_lock(&account->site->ledger_lock);
    const uint64_t room = room_of(account);
    weir_unlock(&account->site->ledger_lock);
    return room;
}

uint64_t weir_account_disk(struct weir_account *account)
{
    weir_lock(&account->site->ledger_lock);
    const uint64_t disk_bytes = account->disk_bytes;
    weir_unlock(&account->site->ledger_lock);
    return disk_bytes;
}

void weir_account_set_limits(struct weir_account *account, uint64_t limit_bytes,
                             uint64_t reserve_bytes)
{
    weir_lock(&account->site->ledger_lock);
    account->limit_bytes = limit_bytes;
    book(account, account->disk_bytes, reserve_bytes);
    weir_unlock(&account->site->ledger_lock);
}

void weir_account_init(struct weir_account *account, struct weir_site *site)
{
    account->site = site;
}

void weir_site_set_budget(struct weir_site *site, uint64_t bytes)
{
    weir_lock(&site->ledger_lock);
    site->budget_bytes = bytes;
    weir_unlock(&site->ledger_lock);
}

void weir_site_begin_deletion(struct weir_site *site)
{
    site->dropping++;
}

void weir_site_end_deletion(struct weir_site *site)
{
    site->dropping--;
    weir_event_raise(&site->dropped);
    weir_work_announce_room(site->work);
}

void weir_site_await_deletions(struct weir_site *site)
{
    for (uint32_t seen = weir_event_read(&site->dropped); site->dropping != 0;
         seen = weir_event_read(&site->dropped)) {
        weir_event_wait(&site->dropped, seen, WEIR_NEVER);
    }
}
