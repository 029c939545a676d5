/*
 * Public structs whose size depends on the header that the caller was compiled with.
 *
 * Fields that the caller lacks read as zero. Fields that the library lacks must be zero on the way
 * in, and are zeroed on the way out.
 */
#ifndef WEIR_BASE_SIZED_H
#define WEIR_BASE_SIZED_H

#include <weir.h>

/* The sizes in release 1.0 of the structs that the library needs whole. They may only grow. */
#define WEIR_MESSAGE_LEAST (offsetof(struct weir_message, attempts) + sizeof(uint32_t))
#define WEIR_HEADER_LEAST (offsetof(struct weir_header, value_size) + sizeof(size_t))

/* Copies as much as fits, and zeroes the rest. */
void weir_sized_copy(void *to, size_t to_size, const void *from, size_t from_size);

/* Copies in a struct that starts with its size. NULL gives all zeros. `what` names it in errors. */
int weir_sized_read(void *ours, size_t our_size, const void *theirs, const char *what,
                    struct weir_error *error);

/* Copies out to a struct that starts with its size, and leaves that size as it is. */
int weir_sized_write(void *theirs, const void *ours, size_t our_size, const char *what,
                     struct weir_error *error);

/* A caller's array that a listing fills. `count` goes on past `capacity`. */
struct weir_listing {
    void *elements;
    size_t capacity;
    size_t stride;
    size_t count;
};

int weir_listing_start(struct weir_listing *listing, void *elements, size_t capacity, size_t stride,
                       struct weir_error *error);
void weir_listing_add(struct weir_listing *listing, const void *element, size_t size);

#endif
