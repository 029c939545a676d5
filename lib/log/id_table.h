/*
 * A table that finds the latest so many ids that were added to it, by their digests.
 *
 * Ids are numbered as they come, and lie in a circle. Each bucket has the number of its newest, and
 * each id that of the one before it in its bucket. So nothing is ever deleted: a search ends at a
 * number that is too old. The circle has some slack, so that the newest few can be taken back.
 */
#ifndef WEIR_LOG_ID_TABLE_H
#define WEIR_LOG_ID_TABLE_H

#include <stdbool.h>

#include "os/cpu.h"

/* 96 bits of a keyed hash. No id has a `high` of 0, which marks one that is forgotten. */
struct weir_id {
    uint64_t high;
    uint32_t low;
    uint32_t previous; /* the low half of a number */
    uint64_t offset;   /* of its message */
};

struct weir_id_table {
    struct weir_id *circle;
    uint32_t *buckets; /* twice its size */
    uint64_t next;     /* the number of the next id */
    uint32_t place;    /* and where that goes */
    uint32_t size;     /* 0 if there is no table */
    uint32_t slack;
};

/* Returns false for want of memory. A size of 0 makes none. */
bool weir_id_table_init(struct weir_id_table *table, uint32_t size);
void weir_id_table_destroy(struct weir_id_table *table);

/* Forgets all, and goes on from this number. */
void weir_id_table_restart(struct weir_id_table *table, uint64_t next);

/* One of the latest, as far back as its size and slack. */
struct weir_id *weir_id_table_at(const struct weir_id_table *table, uint64_t number);

static inline uint32_t *weir_id_table_bucket(const struct weir_id_table *table,
                                             const struct weir_id *id)
{
    return &table->buckets[(uint64_t)id->low * table->size >> 31U];
}

static inline bool weir_id_table_has(const struct weir_id_table *table, const struct weir_id *id)
{
    uint32_t number = *weir_id_table_bucket(table, id);
    /* A number that has wrapped, or a bucket that was never used, leads to some other id. */
    for (uint32_t passed = 0, back = (uint32_t)table->next - number;
         back > passed && back <= table->size;
         passed = back, back = (uint32_t)table->next - number) {
        const struct weir_id *other =
            &table->circle[table->place - back +
                           (back > table->place ? table->size + table->slack : 0)];
        if (other->high == id->high && other->low == id->low) {
            return true;
        }
        number = other->previous;
    }
    return false;
}

static inline void weir_id_table_add(struct weir_id_table *table, struct weir_id id)
{
    uint32_t *bucket = weir_id_table_bucket(table, &id);
    id.previous = *bucket;
    *bucket = (uint32_t)table->next++;
    table->circle[table->place++] = id;
    table->place = table->place == table->size + table->slack ? 0 : table->place;
}

/* Takes back the newest. Beyond its slack, that brings back no older one. */
void weir_id_table_take_back(struct weir_id_table *table);

#endif
