#include "relay/heap.h"

#include <stddef.h>

/* Swapping the children along the way is what keeps the right-hand paths short. */
static struct weir_heap *meld(struct weir_heap *one, struct weir_heap *other)
{
    struct weir_heap *root = NULL;
    struct weir_heap **link = &root;

    while (one != NULL && other != NULL) {
        struct weir_heap *lower = other->rank < one->rank ? other : one;

        other = lower == one ? other : one;
        one = lower->right;
        lower->right = lower->left;
        *link = lower;
        link = &lower->left;
    }
    *link = one != NULL ? one : other;
    return root;
}

void weir_heap_push(struct weir_heap **heap, struct weir_heap *node, int64_t rank)
{
    *node = (struct weir_heap){.rank = rank};
    *heap = meld(*heap, node);
}

void *weir_heap_pop(struct weir_heap **heap)
{
    struct weir_heap *lowest = *heap;

    *heap = meld(lowest->left, lowest->right);
    return lowest;
}
