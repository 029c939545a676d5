#include "text.h"

#include "base64.h"

#include <inttypes.h>

#include <utf8.h>

void text_encode(struct buffer *out, uint32_t character)
{
    static const uint32_t marks[] = {0x00, 0xc0, 0xe0, 0xf0};
    unsigned tail = character < 0x80 ? 0 : character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
    buffer_add_byte(out, (char)(marks[tail] | character >> (6 * tail)));
    while (tail-- > 0) {
        buffer_add_byte(out, (char)(0x80 | (character >> (6 * tail) & 0x3f)));
    }
}

int text_hex_digit(char digit)
{
    if (digit >= '0' && digit <= '9') {
        return digit - '0';
    }
    const int lower = digit | 0x20;
    return lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : -1;
}

static const char *short_escape(uint32_t character)
{
    switch (character) {
    case '\n':
        return "\\n";
    case '\r':
        return "\\r";
    case '\t':
        return "\\t";
    case '"':
        return "\\\"";
    case '\\':
        return "\\\\";
    default:
        return NULL;
    }
}

/* Counts the leading bytes that can be shown as they are. */
static size_t plain_length(const char *bytes, size_t size, bool in_quotes)
{
    size_t plain = 0;
    while (plain < size) {
        uint32_t character = 0;
        const size_t length = utf8_decode(bytes + plain, size - plain, &character);
        if (length == 0 || utf8_is_control(character) ||
            (in_quotes && (character == '"' || character == '\\'))) {
            break;
        }
        plain += length;
    }
    return plain;
}

void text_add_printable(struct buffer *out, const void *bytes, size_t size)
{
    const char *text = bytes;
    for (size_t done = 0; done < size; done++) {
        const size_t plain = plain_length(text + done, size - done, false);
        buffer_add(out, text + done, plain);
        done += plain;
        if (done == size) {
            return;
        }
        const unsigned byte = (unsigned char)text[done];
        const char *escape = short_escape(byte);
        if (escape != NULL) {
            buffer_add_text(out, escape);
        } else {
            buffer_format(out, "\\x%02x", byte);
        }
    }
}

/* Returns false, part of the way through, if the bytes are not UTF-8. */
static bool add_json_characters(struct buffer *out, const char *text, size_t size)
{
    for (size_t done = 0; done < size;) {
        const size_t plain = plain_length(text + done, size - done, true);
        buffer_add(out, text + done, plain);
        done += plain;
        if (done == size) {
            break;
        }
        uint32_t character = 0;
        const size_t length = utf8_decode(text + done, size - done, &character);
        if (length == 0) {
            return false;
        }
        const char *escape = short_escape(character);
        if (escape != NULL) {
            buffer_add_text(out, escape);
        } else {
            buffer_format(out, "\\u%04" PRIx32, character);
        }
        done += length;
    }
    return true;
}

void text_add_json_member(struct buffer *out, const char *name, const void *bytes, size_t size)
{
    buffer_add_byte(out, '"');
    buffer_add_text(out, name);
    const size_t after_name = out->size;
    buffer_add_text(out, "\":\"");
    if (!add_json_characters(out, bytes, size)) {
        out->size = after_name;
        buffer_add_text(out, "_base64\":\"");
        base64_encode(out, bytes, size);
    }
    buffer_add_byte(out, '"');
}
