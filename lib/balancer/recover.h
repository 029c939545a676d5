/*
 * Bringing a store back, in the order in which its parts depend on each other: the catalog, the
 * brokers, the folders, the offsets, the rings, and the logs. An owner ends with a checkpoint.
 */
#ifndef WEIR_BALANCER_RECOVER_H
#define WEIR_BALANCER_RECOVER_H

#include "balancer/topic.h"

/* Opens or makes the store in a balancer whose site and settings are ready. */
int weir_store_open(struct weir_balancer *balancer, const char *directory,
                    const struct weir_bus_options *options, struct weir_error *error);

/* Frees all that the balancer holds, however far the open came. */
void weir_store_release(struct weir_balancer *balancer, bool is_recorded);

/* Everything after the brokers are attached. `is_new` says that there is nothing to miss. */
int weir_recover(struct weir_balancer *balancer, const struct weir_bus_options *options,
                 bool is_new, struct weir_reporter *reporter, struct weir_error *error);

void weir_recover_report_offline(struct weir_reporter *reporter, uint32_t broker,
                                 const struct weir_error *problem);

/* Under `admin`. Loads the logs that are not loaded and have a copy on a working broker. */
int weir_recover_logs(struct weir_topic *topic, struct weir_reporter *reporter,
                      struct weir_error *error);

/* Under `admin`. Takes a broker that has just been attached back into service. */
int weir_recover_broker(struct weir_balancer *balancer, uint32_t broker, struct weir_error *error);

/* How the catalog names a directory: relative to the store if it lies inside, else absolute. */
int weir_store_locate(const struct weir_balancer *balancer, const char *directory,
                      char location[WEIR_PATH_SIZE], struct weir_error *error);

/* Sets where a broker is, for the catalog and for messages. */
void weir_store_name_broker(struct weir_balancer *balancer, uint32_t broker, const char *location);

/* Under `admin`. Makes a directory with no identity a new broker, and returns its id. */
int weir_store_found_broker(struct weir_balancer *balancer, const char *location, uint32_t flags,
                            struct weir_error *error);

/* Makes the directory if need be. Returns a negated errno, and leaves no identity file then. */
int weir_store_write_identity(const struct weir_balancer *balancer, const char *location,
                              const struct weir_identity *identity);

/* Returns how many of a directory's identity files are sound: 0 also if it does not exist. */
int weir_store_identify(const struct weir_balancer *balancer, const char *location,
                        struct weir_identity *identity, struct weir_error *error);

#endif
