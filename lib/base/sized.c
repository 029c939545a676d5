#include "base/sized.h"

#include <string.h>

#include "base/error.h"

#define LEAST_STRUCT_BYTES 8U
#define MOST_STRUCT_BYTES 16384U

static int read_size(const void *theirs, size_t *size, const char *what, struct weir_error *error)
{
    uint32_t declared = 0;
    memcpy(&declared, theirs, sizeof declared);
    if (declared < LEAST_STRUCT_BYTES || declared > MOST_STRUCT_BYTES || declared % 4 != 0) {
        return weir_fail(error, WEIR_E_INVALID, "%s has size %u; set it to the struct's sizeof",
                         what, declared);
    }
    *size = declared;
    return WEIR_OK;
}

void weir_sized_copy(void *to, size_t to_size, const void *from, size_t from_size)
{
    const size_t common = to_size < from_size ? to_size : from_size;
    memcpy(to, from, common);
    memset((char *)to + common, 0, to_size - common);
}

int weir_sized_read(void *ours, size_t our_size, const void *theirs, const char *what,
                    struct weir_error *error)
{
    size_t size = 0;
    memset(ours, 0, our_size);
    if (theirs == NULL) {
        return WEIR_OK;
    }
    const int code = read_size(theirs, &size, what, error);
    if (code < 0) {
        return code;
    }
    for (size_t at = our_size; at < size; at++) {
        if (((const uint8_t *)theirs)[at] != 0) {
            return weir_fail(error, WEIR_E_INVALID, "%s sets a field that weir %s does not have",
                             what, WEIR_VERSION);
        }
    }
    weir_sized_copy(ours, our_size, theirs, size);
    return WEIR_OK;
}

int weir_sized_write(void *theirs, const void *ours, size_t our_size, const char *what,
                     struct weir_error *error)
{
    const size_t skip = sizeof(uint32_t);
    size_t size = 0;
    if (theirs == NULL) {
        return weir_fail(error, WEIR_E_INVALID, "%s is NULL", what);
    }
    const int code = read_size(theirs, &size, what, error);
    if (code == WEIR_OK) {
        weir_sized_copy((char *)theirs + skip, size - skip, (const char *)ours + skip,
                        our_size - skip);
    }
    return code;
}

int weir_listing_start(struct weir_listing *listing, void *elements, size_t capacity, size_t stride,
                       struct weir_error *error)
{
    *listing = (struct weir_listing){.elements = elements, .capacity = capacity, .stride = stride};
    if (capacity > 0 && elements == NULL) {
        return weir_fail(error, WEIR_E_INVALID, "the array is NULL, but its capacity is not 0");
    }
    if (capacity > 0 && (stride < LEAST_STRUCT_BYTES || stride > MOST_STRUCT_BYTES)) {
        return weir_fail(error, WEIR_E_INVALID, "the stride is %zu; pass an element's sizeof",
                         stride);
    }
    return WEIR_OK;
}

void weir_listing_add(struct weir_listing *listing, const void *element, size_t size)
{
    if (listing->count < listing->capacity) {
        weir_sized_copy((char *)listing->elements + listing->count * listing->stride,
                        listing->stride, element, size);
    }
    listing->count++;
}
