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

struct weir_id_bucket {
    uint32_t newest; /* the low half of a number */
    uint32_t bits;   /* two for each of its ids, so that most new ones need no search */
};

struct weir_id_table {
    struct weir_id *circle;
    struct weir_id_bucket *buckets; /* as many as its size */
    uint64_t next;                  /* the number of the next id */
    uint32_t place;                 /* and where that goes */
    uint32_t size;                  /* 0 if there is no table */
    uint32_t slack;
};

/* Returns false for want of memory. A size of 0 makes none. */
bool weir_id_table_init(struct weir_id_table *table, uint32_t size);
void weir_id_table_destroy(struct weir_id_table *table);

/* Forgets all, and goes on from this number. */
void weir_id_table_restart(struct weir_id_table *table, uint64_t next);

/* One of the latest, as far back as its size and slack. */
struct weir_id *weir_id_table_at(const struct weir_id_table *table, uint64_t number);

static inline struct weir_id_bucket *weir_id_table_bucket(const struct weir_id_table *table,
                                                          const struct weir_id *id)
{
    return &table->buckets[(uint64_t)id->low * table->size >> 32U];
}

static inline uint32_t weir_id_bits(const struct weir_id *id)
{
    return 1U << (id->high >> 59U) | 1U << (id->high >> 54U & 31U);
}

/* Goes through the id's bucket. */
bool weir_id_table_search(const struct weir_id_table *table, const struct weir_id *id);

static inline bool weir_id_table_has(const struct weir_id_table *table, const struct weir_id *id)
{
    return (weir_id_bits(id) & ~weir_id_table_bucket(table, id)->bits) == 0 &&
           weir_id_table_search(table, id);
}

static inline void weir_id_table_add(struct weir_id_table *table, const struct weir_id *id)
{
    struct weir_id_bucket *bucket = weir_id_table_bucket(table, id);
    struct weir_id *added = &table->circle[table->place];
    const uint32_t places = table->size + table->slack;
    const uint32_t is_in_use = (uint32_t)table->next - bucket->newest <= places;
    added->high = id->high;
    added->low = id->low;
    added->previous = bucket->newest;
    added->offset = id->offset;
    bucket->bits = (bucket->bits & (0 - is_in_use)) | weir_id_bits(id);
    bucket->newest = (uint32_t)table->next++;
    table->place = table->place + 1 == places ? 0 : table->place + 1;
}

/* Takes back the newest. Beyond its slack, that brings back no older one. */
void weir_id_table_take_back(struct weir_id_table *table);

#endif
