/*
 * A byte buffer that grows.
 *
 * A zeroed struct is an empty buffer. Running out of memory is sticky: later additions do nothing,
 * so a caller composes a whole text and checks `failed` once.
 */
#ifndef WEIRCTL_BUFFER_H
#define WEIRCTL_BUFFER_H

#include <stdbool.h>
#include <stddef.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(position) __attribute__((format(printf, position, (position) + 1)))

struct buffer {
    char *bytes;
    size_t size;
    size_t capacity;
    bool failed;
};

/* Makes room for `extra` more bytes. After success, `bytes` is not NULL. */
bool buffer_reserve(struct buffer *buffer, size_t extra);

void buffer_add(struct buffer *buffer, const void *bytes, size_t size);
void buffer_add_byte(struct buffer *buffer, char byte);
void buffer_add_text(struct buffer *buffer, const char *text);
void buffer_format(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2);

void buffer_free(struct buffer *buffer);

#endif
