/*
 * Bringing a store back, in the order in which its parts depend on each other: the catalog, the
 * brokers, the directories, the offsets, the rings, and the logs. An owner ends with a checkpoint.
 */
#ifndef WEIR_STORE_RECOVER_H
#define WEIR_STORE_RECOVER_H

#include "topic/topic.h"

#include "store/store.h"

/* Everything after the brokers are attached. `is_new` says that there is nothing to miss. */
int weir_recover(struct weir_store *store, const struct weir_bus_options *options, bool is_new,
                 struct weir_reporter *reporter, struct weir_error *error);

void weir_recover_report_offline(struct weir_reporter *reporter, uint32_t broker,
                                 const struct weir_error *problem);

/* Under `admin`. Loads the logs that are not loaded and have a copy on a working broker. */
int weir_recover_logs(struct weir_store *store, struct weir_topic *topic,
                      struct weir_reporter *reporter, struct weir_error *error);

/* Under `admin`. Takes a broker that has just been attached back into service. */
int weir_recover_broker(struct weir_store *store, uint32_t broker, struct weir_error *error);

#endif
