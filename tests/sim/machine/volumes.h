/*
 * The directories that fail on their own: the brokers outside the store, the store, and one in
 * memory for rings.
 */
#ifndef TESTS_SIM_VOLUMES_H
#define TESTS_SIM_VOLUMES_H

#include <stdint.h>

#define BROKER_VOLUMES 8
#define STORE_VOLUME BROKER_VOLUMES
#define MEMORY_VOLUME (STORE_VOLUME + 1)
#define VOLUMES (MEMORY_VOLUME + 1)
#define NO_VOLUME VOLUMES

/* All but the one in memory lie in this directory, which the model of power cuts follows. */
#define DISKS "disks"

/* The absolute path, as the library gets it. */
const char *volume_path(uint32_t volume);

/* Takes a path that is absolute, or relative to the scratch directory. */
uint32_t volume_of(const char *path);

#endif
