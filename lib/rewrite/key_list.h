/*
 * Listing a topic's keys by how many messages they hold.
 */
#ifndef WEIR_REWRITE_KEY_LIST_H
#define WEIR_REWRITE_KEY_LIST_H

#include "base/sized.h"
#include "quota/budget.h"

/* Fills the listing with those that hold the most, and returns how many there are. */
int weir_key_list_fill(struct weir_quota *quota, uint64_t table_bytes, struct weir_listing *listing,
                       struct weir_error *error);

#endif
