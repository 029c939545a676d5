/*
 * The count of bytes on disk. No file is made or grown before it is paid for here, which is what
 * keeps the store within its budget. The counts are under the storage's lock, which these functions
 * take themselves.
 */
#ifndef WEIR_BROKER_ACCOUNT_H
#define WEIR_BROKER_ACCOUNT_H

#include "broker/storage.h"

/* One topic's part. */
struct weir_account {
    struct weir_storage *storage;
    uint64_t limit_bytes;
    uint64_t reserve_bytes;
    uint64_t disk_bytes;
};

void weir_storage_set_budget(struct weir_storage *storage, uint64_t bytes);
void weir_account_init(struct weir_account *account, struct weir_storage *storage);

/* Pays for a file that belongs to no topic, if the budget has room. With `must` it may overdraw. */
bool weir_storage_pay(struct weir_storage *storage, uint64_t bytes, bool must);
void weir_storage_refund(struct weir_storage *storage, uint64_t bytes);

/* The same for a topic's files. */
bool weir_account_pay(struct weir_account *account, uint64_t bytes, bool must);
void weir_account_refund(struct weir_account *account, uint64_t bytes);
uint64_t weir_account_room(struct weir_account *account);
uint64_t weir_account_disk(struct weir_account *account);
void weir_account_set_limits(struct weir_account *account, uint64_t limit_bytes,
                             uint64_t reserve_bytes);

/* A file that is being deleted will soon free room, which is worth waiting for. */
void weir_storage_begin_deletion(struct weir_storage *storage);
void weir_storage_end_deletion(struct weir_storage *storage);
void weir_storage_await_deletions(struct weir_storage *storage);

#endif
