/*
 * A copy of everything that the listing calls show, from which the metrics are written.
 *
 * The bus runs on while it is taken, so the lists are each consistent but not of one instant. A
 * topic that is deleted meanwhile has no partitions in it.
 */
#ifndef WEIR_BUS_SNAPSHOT_H
#define WEIR_BUS_SNAPSHOT_H

#include <stdbool.h>

#include <weir.h>

struct weir_rows {
    void *elements;
    size_t count;
    size_t stride;
};

struct weir_partition_row {
    struct weir_partition_info info;
    const char *topic; /* within the snapshot's topics */
};

struct weir_snapshot {
    bool is_owner;
    struct weir_bus_stats bus;
    struct weir_rows brokers;    /* of struct weir_broker_info */
    struct weir_rows topics;     /* of struct weir_topic_info */
    struct weir_rows partitions; /* of struct weir_partition_row */
    struct weir_rows groups;     /* of struct weir_group_info */
    struct weir_rows clients;    /* of struct weir_client_info */
};

/* The snapshot must be freed even if this fails. */
int weir_snapshot_take(struct weir_snapshot *snapshot, struct weir_bus *bus,
                       struct weir_error *error);
void weir_snapshot_free(struct weir_snapshot *snapshot);

#endif
