/*
 * A byte buffer that grows.
 *
 * A zeroed struct is an empty buffer. Running out of memory is sticky: later additions do nothing,
 * so a caller composes a whole text and checks `has_failed` once.
 */
#ifndef WEIR_EXAMPLES_BUFFER_H
#define WEIR_EXAMPLES_BUFFER_H

#include <stdbool.h>
#include <stddef.h>

#include "macros.h"

struct buffer {
    char *bytes;
    size_t size;
    size_t capacity;
    bool has_failed;
};

/* Returns room for `extra` bytes past the end, or NULL. The caller adds what it fills to `size`. */
char *buffer_reserve(struct buffer *buffer, size_t extra);

void buffer_add(struct buffer *buffer, const void *bytes, size_t size);
void buffer_add_byte(struct buffer *buffer, char byte);
void buffer_add_text(struct buffer *buffer, const char *text);
void buffer_format(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2);

/* Removes the first `size` bytes. */
void buffer_drop(struct buffer *buffer, size_t size);

/* Empties the buffer and forgets a failure, but keeps the memory. */
void buffer_clear(struct buffer *buffer);
void buffer_free(struct buffer *buffer);

#endif
