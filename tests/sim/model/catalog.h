/*
 * The ledger's topics. These functions make the call and note both the attempt and its outcome.
 * Each returns the call's result. One thread at a time may change a topic.
 */
#ifndef TESTS_SIM_CATALOG_H
#define TESTS_SIM_CATALOG_H

#include "ledger.h"

/* The index of a topic, which must have a name in the ledger. */
uint32_t catalog_find(const struct ledger *ledger, const char *name);

/* Whether the topic exists, and has not been deleted or made since it had this epoch. */
bool catalog_is_steady(const struct ledger_topic *topic, uint32_t epoch);
bool catalog_is_changing(const struct ledger_topic *topic);

/* A topic that is not ABSENT keeps the options with which it may have been made. */
int catalog_create(struct ledger *ledger, struct weir_bus *bus, uint32_t index,
                   const struct weir_topic_options *options, struct weir_error *error);

/* A change that is in doubt is repeated, in place of the one that is given. */
int catalog_set(struct ledger *ledger, struct weir_bus *bus, uint32_t index,
                const struct weir_topic_options *options, struct weir_error *error);
int catalog_delete(struct ledger *ledger, struct weir_bus *bus, uint32_t index,
                   struct weir_error *error);

/* Lists a topic's partitions, requires that no end has gone back, and notes what is durable. */
int catalog_list(struct ledger *ledger, struct weir_bus *bus, uint32_t index,
                 struct weir_partition_info partitions[LEDGER_PARTITIONS],
                 struct weir_error *error);

/* Just after an open: requires the topics to be as noted, and settles what was in doubt. */
void catalog_audit(struct ledger *ledger, struct weir_bus *bus);

#endif
