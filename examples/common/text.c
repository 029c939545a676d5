#include "text.h"

#include "base64.h"
#include "utf8.h"

#include <inttypes.h>
#include <string.h>

struct escape {
    char text[8];
};

bool text_is_utf8(const char *text)
{
    for (const char *end = text + strlen(text); text < end;) {
        uint32_t character = 0;
        const size_t length = utf8_decode(text, (size_t)(end - text), &character);
        if (length == 0) {
            return false;
        }
        text += length;
    }
    return true;
}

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

size_t text_unescape(const char *text, const char *letters, char *byte)
{
    if (text[0] != '\\' || text[1] == '\0') {
        return 0;
    }
    if (text[1] == 'x' && text_hex_digit(text[2]) >= 0 && text_hex_digit(text[3]) >= 0) {
        *byte = (char)(text_hex_digit(text[2]) * 16 + text_hex_digit(text[3]));
        return 4;
    }
    if (strchr(letters, text[1]) == NULL) {
        return 0;
    }
    *byte = (char)(text[1] == 'n' ? '\n' : text[1] == 'r' ? '\r' : text[1] == 't' ? '\t' : '\\');
    return 2;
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

/* Counts the leading bytes that can be shown as they are, which `special` ones cannot. */
static size_t plain_length(const char *bytes, size_t size, const char *special)
{
    size_t plain = 0;
    while (plain < size) {
        uint32_t character = 0;
        const size_t length = utf8_decode(bytes + plain, size - plain, &character);
        if (length == 0 || utf8_is_control(character) ||
            (special[0] != '\0' && strchr(special, bytes[plain]) != NULL)) {
            break;
        }
        plain += length;
    }
    return plain;
}

static struct escape escape_byte(enum text_style style, unsigned byte)
{
    struct escape escape = {"?"};
    if (style == TEXT_ESCAPED && short_escape(byte) != NULL) {
        (void)snprintf(escape.text, sizeof escape.text, "%s", short_escape(byte));
    } else if (style == TEXT_HTML && byte >= ' ' && byte <= '~') {
        (void)snprintf(escape.text, sizeof escape.text, "&#%u;", byte);
    } else if (style != TEXT_MASKED) {
        (void)snprintf(escape.text, sizeof escape.text, "\\x%02x", byte & 0xff);
    }
    return escape;
}

void text_add_printable(struct buffer *out, const void *bytes, size_t size)
{
    const char *text = bytes;
    for (size_t done = 0; done < size; done++) {
        const size_t plain = plain_length(text + done, size - done, "");
        buffer_add(out, text + done, plain);
        done += plain;
        if (done < size) {
            buffer_add_text(out, escape_byte(TEXT_ESCAPED, (unsigned char)text[done]).text);
        }
    }
}

void text_put(FILE *out, enum text_style style, const char *text)
{
    const char *special = style == TEXT_HTML ? "<>&\"'" : "";
    for (size_t done = 0, size = strlen(text); done < size; done++) {
        const size_t plain = plain_length(text + done, size - done, special);
        (void)fwrite(text + done, 1, plain, out);
        done += plain;
        if (done < size) {
            (void)fputs(escape_byte(style, (unsigned char)text[done]).text, out);
        }
    }
}

/* Returns false, part of the way through, if the bytes are not UTF-8. */
static bool add_json_characters(struct buffer *out, const char *text, size_t size)
{
    for (size_t done = 0; done < size;) {
        const size_t plain = plain_length(text + done, size - done, "\"\\");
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

size_t text_escape_json(const char *text, char *escaped)
{
    size_t length = 0;
    for (; *text != '\0'; text++) {
        const unsigned byte = (unsigned char)*text;
        if (byte < ' ' || byte == '"' || byte == '\\') {
            length += (size_t)snprintf(escaped + length, TEXT_JSON_GROWTH + 1, "\\u%04x", byte);
        } else {
            escaped[length++] = *text;
        }
    }
    escaped[length] = '\0';
    return length;
}
