/*
 * Finding a key's messages through the key indexes of rewritten segments.
 */
#ifndef WEIR_LOG_KEY_INDEX_H
#define WEIR_LOG_KEY_INDEX_H

#include "log/log.h"

enum weir_key_search {
    WEIR_KEY_FOUND,     /* `*offset` is of a message whose key has the hash */
    WEIR_KEY_ABSENT,    /* none is retained */
    WEIR_KEY_UNINDEXED, /* from `*offset` up to `*before`, the messages must be read */
};

/*
 * Looks for the highest offset below `*before`, which it lowers past the segments that lack the
 * hash. Returns a weir_key_search.
 */
enum weir_key_search weir_log_find_key(struct weir_log *log, uint32_t hash, uint64_t *before,
                                       uint64_t *offset);

/* The offset from which no segment has a key index. */
uint64_t weir_log_unindexed_from(struct weir_log *log);

#endif
