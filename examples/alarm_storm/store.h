/* The rehearsal's store: its directory, its budget, and a topic for each severity. */
#ifndef ALARM_STORM_STORE_H
#define ALARM_STORM_STORE_H

#include <weir.h>

#include "options.h"

/* The header of each message that names the kind of alarm. */
#define STORE_KIND_HEADER "alarm"
/* A second header, which only a major alarm has. */
#define STORE_MAJOR_HEADER "major"

extern const char *const store_topics[SEVERITY_COUNT];

struct store {
    struct weir_bus *bus;
    char temporary_path[WEIR_PATH_SIZE]; /* empty if the store is to be kept */
};

/* Close the store after a failure too. */
bool store_open(struct store *store, const struct options *options, struct failure *failure);

/* What compression saves on the routine alarms that are retained now. */
uint64_t store_saved_bytes(struct weir_bus *bus);

/* Closes the producers and consumers too, and removes a temporary store. */
bool store_close(struct store *store, struct failure *failure);

#endif
