/*
 * Which member of a group should own which partition. A pure function.
 *
 * Loads end within one of each other, as far as subscriptions allow, and as few partitions move as
 * that permits.
 */
#ifndef WEIR_GROUP_ASSIGN_H
#define WEIR_GROUP_ASSIGN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define WEIR_NOBODY UINT32_MAX

struct weir_assign_problem {
    uint32_t members;
    size_t partitions;
    const uint32_t *topics; /* of each partition */
    const bool *eligible;   /* at topic * members + member */
    uint32_t *owners;       /* of each partition: before, and then after */
    uint32_t *loads;        /* of each member, as a result */
};

void weir_assign(const struct weir_assign_problem *problem);

#endif
