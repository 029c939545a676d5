/*
 * Which directories make up a store: opening its own, and defining, attaching and forgetting
 * brokers.
 *
 * All of it is called under the balancer's `admin` lock, or while the store opens.
 * What a checkpoint records also takes the catalog's lock.
 */
#ifndef WEIR_BROKER_ATTACH_H
#define WEIR_BROKER_ATTACH_H

#include "base/finding.h"
#include "broker/storage.h"

/* Opens the store's directory, making it if `may_make`. An owner also locks it. */
int weir_storage_open_directory(struct weir_storage *storage, const char *directory, bool may_make,
                                struct weir_error *error);

/* How the catalog names a directory: relative to the store if it lies inside, else absolute. */
int weir_storage_locate(const struct weir_storage *storage, const char *directory,
                        char location[WEIR_PATH_SIZE], struct weir_error *error);

/* Returns how many of a directory's identity files are sound: 0 also if it does not exist. */
int weir_storage_identify(const struct weir_storage *storage, const char *location,
                          struct weir_identity *identity, struct weir_error *error);

/* Makes the directory if need be. Returns a negated errno, and leaves no identity file then. */
int weir_storage_write_identity(const struct weir_storage *storage, const char *location,
                                const struct weir_identity *identity);

/* Takes note of a broker that the catalog or an identity file names. */
void weir_storage_define_broker(struct weir_storage *storage, const struct weir_identity *identity,
                                const char *location, uint32_t flags);

/* Says where a broker is from now on. */
void weir_storage_place_broker(struct weir_storage *storage, uint32_t id, const char *location,
                               uint32_t flags);

/* Gives a directory the identity of a new broker, which is not known yet, and returns its id. */
int weir_storage_create_broker(struct weir_storage *storage, uint64_t store_id,
                               const char *location, uint32_t flags, struct weir_error *error);

/*
 * Opens a broker's directory, which the caller then takes online. An owner also locks it, and with
 * `tests_writing` makes sure that the disk takes a write and a sync.
 */
int weir_broker_attach(struct weir_broker *broker, struct weir_storage *storage,
                       const char *location, bool tests_writing, struct weir_reporter *reporter,
                       struct weir_error *error);

/* Without a lock. If an offline broker's disk hangs, this is where, and not in attaching it. */
void weir_broker_await_disk(struct weir_storage *storage, uint32_t id);

/* Decides whether the broker's files may be mapped. */
void weir_broker_choose_access(struct weir_broker *broker, const struct weir_storage *storage);

void weir_storage_set_known(struct weir_storage *storage, uint32_t id, bool is_known);
void weir_storage_set_leaving(struct weir_storage *storage, uint32_t id, bool is_leaving);

/* Takes a broker out of every mask, and unlocks its directory. Its files stay. */
void weir_storage_forget_broker(struct weir_storage *storage, uint32_t id);

/* While the store opens: a newer catalog is about to name the brokers anew. */
void weir_storage_clear_brokers(struct weir_storage *storage);

#endif
