/*
 * A skew heap of nodes that live inside their owners, so that nothing here can fail.
 *
 * A heap is a pointer to its lowest rank, or NULL. Each call takes amortized logarithmic time.
 */
#ifndef WEIR_RELAY_HEAP_H
#define WEIR_RELAY_HEAP_H

#include <stdint.h>

struct weir_heap {
    struct weir_heap *left;
    struct weir_heap *right;
    int64_t rank;
};

void weir_heap_push(struct weir_heap **heap, struct weir_heap *node, int64_t rank);

/* Returns the lowest node's owner, whose first member it must be. The heap must not be empty. */
void *weir_heap_pop(struct weir_heap **heap);

#endif
