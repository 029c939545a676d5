#include "buffer.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SMALLEST_CAPACITY 256

char *buffer_reserve(struct buffer *buffer, size_t extra)
{
    if (buffer->has_failed || extra > SIZE_MAX / 2 - buffer->size) {
        buffer->has_failed = true;
        return NULL;
    }
    if (buffer->bytes == NULL || extra > buffer->capacity - buffer->size) {
        size_t capacity = SMALLEST_CAPACITY;
        while (capacity < buffer->size + extra) {
            capacity *= 2;
        }
        char *bytes = realloc(buffer->bytes, capacity);
        if (bytes == NULL) {
            buffer->has_failed = true;
            return NULL;
        }
        buffer->bytes = bytes;
        buffer->capacity = capacity;
    }
    return buffer->bytes + buffer->size;
}

void buffer_add(struct buffer *buffer, const void *bytes, size_t size)
{
    char *room = buffer_reserve(buffer, size);
    if (room != NULL && size > 0) {
        memcpy(room, bytes, size);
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
    while (buffer_reserve(buffer, needed) != NULL) {
        const size_t room = buffer->capacity - buffer->size;
        va_list values;
        va_start(values, format);
        const int length = vsnprintf(buffer->bytes + buffer->size, room, format, values);
        va_end(values);
        if (length >= 0 && (size_t)length < room) {
            buffer->size += (size_t)length;
            return;
        }
        buffer->has_failed = length < 0;
        needed = (size_t)length + 1;
    }
}

void buffer_drop(struct buffer *buffer, size_t size)
{
    if (size > 0) {
        buffer->size -= size;
        memmove(buffer->bytes, buffer->bytes + size, buffer->size);
    }
}

void buffer_clear(struct buffer *buffer)
{
    buffer->size = 0;
    buffer->has_failed = false;
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->bytes);
    *buffer = (struct buffer){0};
}
