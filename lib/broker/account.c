#include "broker/account.h"

bool weir_storage_pay(struct weir_storage *storage, uint64_t bytes, bool must)
{
    weir_lock(&storage->lock);
    const bool pays = must || bytes <= weir_less(storage->budget_bytes, storage->promised_bytes);
    if (pays) {
        storage->used_bytes += bytes;
        storage->promised_bytes += bytes;
    }
    weir_unlock(&storage->lock);
    return pays;
}

void weir_storage_refund(struct weir_storage *storage, uint64_t bytes)
{
    weir_lock(&storage->lock);
    storage->used_bytes -= bytes;
    storage->promised_bytes -= bytes;
    weir_unlock(&storage->lock);
}

static uint64_t room_of(const struct weir_account *account)
{
    const struct weir_storage *storage = account->storage;
    const uint64_t unpromised = weir_less(storage->budget_bytes, storage->promised_bytes);
    const uint64_t unused_reserve = weir_less(account->reserve_bytes, account->disk_bytes);
    return weir_min(weir_min(unpromised + unused_reserve,
                             weir_less(storage->budget_bytes, storage->used_bytes)),
                    weir_less(account->limit_bytes, account->disk_bytes));
}

static void set_usage(struct weir_account *account, uint64_t disk_bytes, uint64_t reserve_bytes)
{
    struct weir_storage *storage = account->storage;
    storage->used_bytes += disk_bytes - account->disk_bytes;
    storage->promised_bytes +=
        weir_max(disk_bytes, reserve_bytes) - weir_max(account->disk_bytes, account->reserve_bytes);
    account->disk_bytes = disk_bytes;
    account->reserve_bytes = reserve_bytes;
}

bool weir_account_pay(struct weir_account *account, uint64_t bytes, bool must)
{
    weir_lock(&account->storage->lock);
    const bool pays = must || bytes <= room_of(account);
    if (pays) {
        set_usage(account, account->disk_bytes + bytes, account->reserve_bytes);
    }
    weir_unlock(&account->storage->lock);
    return pays;
}

void weir_account_refund(struct weir_account *account, uint64_t bytes)
{
    weir_lock(&account->storage->lock);
    set_usage(account, account->disk_bytes - bytes, account->reserve_bytes);
    weir_unlock(&account->storage->lock);
}

uint64_t weir_account_room(struct weir_account *account)
{
    weir_lock(&account->storage->lock);
    const uint64_t room = room_of(account);
    weir_unlock(&account->storage->lock);
    return room;
}

uint64_t weir_account_disk(struct weir_account *account)
{
    weir_lock(&account->storage->lock);
    const uint64_t disk_bytes = account->disk_bytes;
    weir_unlock(&account->storage->lock);
    return disk_bytes;
}

void weir_account_set_limits(struct weir_account *account, uint64_t limit_bytes,
                             uint64_t reserve_bytes)
{
    weir_lock(&account->storage->lock);
    account->limit_bytes = limit_bytes;
    set_usage(account, account->disk_bytes, reserve_bytes);
    weir_unlock(&account->storage->lock);
}

void weir_account_init(struct weir_account *account, struct weir_storage *storage)
{
    account->storage = storage;
}

void weir_storage_set_budget(struct weir_storage *storage, uint64_t bytes)
{
    weir_lock(&storage->lock);
    storage->budget_bytes = bytes;
    weir_unlock(&storage->lock);
}

void weir_storage_begin_deletion(struct weir_storage *storage)
{
    atomic_fetch_add(&storage->deletions, 1);
}

void weir_storage_end_deletion(struct weir_storage *storage)
{
    atomic_fetch_sub(&storage->deletions, 1);
    weir_event_raise(&storage->dropped);
    weir_work_announce_room(storage->work);
}

void weir_storage_await_deletions(struct weir_storage *storage)
{
    for (uint32_t seen = weir_event_read(&storage->dropped); atomic_load(&storage->deletions) != 0;
         seen = weir_event_read(&storage->dropped)) {
        weir_event_wait(&storage->dropped, seen, WEIR_NEVER);
    }
}
