#include "buffer.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SMALLEST_CAPACITY 256

bool buffer_reserve(struct buffer *buffer, size_t extra)
{
    buffer->failed |= extra > SIZE_MAX / 2 - buffer->size;
    if (buffer->failed || (buffer->bytes != NULL && extra <= buffer->capacity - buffer->size)) {
        return !buffer->failed;
    }
    size_t capacity = SMALLEST_CAPACITY;
    while (capacity < buffer->size + extra) {
        capacity *= 2;
    }
    char *bytes = realloc(buffer->bytes, capacity);
    if (bytes == NULL) {
        buffer->failed = true;
        return false;
    }
    buffer->bytes = bytes;
    buffer->capacity = capacity;
    return true;
}

void buffer_add(struct buffer *buffer, const void *bytes, size_t size)
{
    if (size > 0 && buffer_reserve(buffer, size)) {
        memcpy(buffer->bytes + buffer->size, bytes, size);
        buffer->size += size;
    }
}

void buffer_add_byte(struct buffer *buffer, char byte)
{
    buffer_add(buffer, &byte, 1);
}

void buffer_add_text(struct buffer *buffer, const char *text)
{
    buffer_add(buffer, text, strlen(text));
}

void buffer_format(struct buffer *buffer, const char *format, ...)
{
    size_t needed = SMALLEST_CAPACITY;
    while (buffer_reserve(buffer, needed)) {
        const size_t room = buffer->capacity - buffer->size;
        va_list values;
        va_start(values, format);
        const int length = vsnprintf(buffer->bytes + buffer->size, room, format, values);
        va_end(values);
        if (length >= 0 && (size_t)length < room) {
            buffer->size += (size_t)length;
            return;
        }
        buffer->failed = length < 0;
        needed = (size_t)length + 1;
    }
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->bytes);
    *buffer = (struct buffer){0};
}
