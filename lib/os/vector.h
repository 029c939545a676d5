/*
 * Growing an array through the allocation seam.
 */
#ifndef WEIR_OS_VECTOR_H
#define WEIR_OS_VECTOR_H

#include <string.h>

#include "os/sys.h"

/*
 * Returns an array with room for `needed` elements and the same contents, and updates `*capacity`.
 * Returns NULL, with the old array untouched, if memory is short.
 */
static inline void *weir_vector_grow(void *elements, size_t *capacity, size_t needed, size_t size)
{
    if (elements != NULL && needed <= *capacity) {
        return elements;
    }
    const size_t doubled = *capacity < 4 ? 8 : *capacity * 2;
    const size_t count = needed > doubled ? needed : doubled;
    void *grown = count > SIZE_MAX / size ? NULL : weir_sys_allocate(count * size);
    if (grown == NULL) {
        return NULL;
    }
    if (elements != NULL) {
        memcpy(grown, elements, *capacity * size);
        weir_sys_free(elements);
    }
    *capacity = count;
    return grown;
}

#endif
