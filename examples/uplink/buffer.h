/*
 * Bytes that grow at the end.
 *
 * A failed allocation is remembered and makes later additions do nothing, so a run of them needs
 * one check. A buffer of all zeros is empty.
 */
#ifndef UPLINK_BUFFER_H
#define UPLINK_BUFFER_H

#include <stdbool.h>
#include <stddef.h>

struct buffer {
    char *bytes;
    size_t size;
    size_t capacity;
    bool has_failed;
};

/* Returns room for `size` bytes past the end, or NULL. The caller adds what it fills to `size`. */
char *buffer_reserve(struct buffer *buffer, size_t size);

void buffer_add(struct buffer *buffer, const void *bytes, size_t size);
void buffer_add_text(struct buffer *buffer, const char *text);

/* Removes the first `size` bytes. */
void buffer_drop(struct buffer *buffer, size_t size);

/* Empties the buffer and forgets a failure, but keeps the memory. */
void buffer_clear(struct buffer *buffer);
void buffer_free(struct buffer *buffer);

#endif
