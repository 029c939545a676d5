#include "text.h"

#include <stdint.h>
#include <string.h>

/* Returns the size of the character at `text`, or 0 if it is not UTF-8. */
static size_t decode(const char *text, uint32_t *code)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    *code = bytes[0];
    if (bytes[0] < 0x80) {
        return 1;
    }
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4) {
        return 0;
    }
    const size_t size = bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
    *code &= 0x7fU >> size;
    for (size_t index = 1; index < size; index++) {
        if ((bytes[index] & 0xc0) != 0x80) {
            return 0;
        }
        *code = *code << 6 | (bytes[index] & 0x3fU);
    }
    const bool is_surrogate = *code >= 0xd800 && *code <= 0xdfff;
    return *code < least[size] || *code > 0x10ffff || is_surrogate ? 0 : size;
}

bool text_is_utf8(const char *text)
{
    while (*text != '\0') {
        uint32_t code;
        const size_t size = decode(text, &code);
        if (size == 0) {
            return false;
        }
        text += size;
    }
    return true;
}

void text_escape_json(const char *text, char *escaped)
{
    for (; *text != '\0'; text++) {
        const unsigned byte = (unsigned char)*text;
        if (byte < 0x20 || byte == '"' || byte == '\\') {
            escaped += snprintf(escaped, TEXT_JSON_GROWTH + 1, "\\u%04x", byte);
        } else {
            *escaped++ = *text;
        }
    }
    *escaped = '\0';
}

/* The characters in `markup` are written as HTML character references. */
static void put(FILE *out, const char *text, const char *markup)
{
    while (*text != '\0') {
        uint32_t code;
        size_t size = decode(text, &code);
        if (size == 0 || code < 0x20 || (code >= 0x7f && code < 0xa0)) {
            fprintf(out, "\\x%02x", (unsigned)(unsigned char)*text);
            size = 1;
        } else if (strchr(markup, *text) != NULL) {
            fprintf(out, "&#%d;", *text);
        } else {
            fwrite(text, 1, size, out);
        }
        text += size;
    }
}

void text_put_plain(FILE *out, const char *text)
{
    put(out, text, "");
}

void text_put_html(FILE *out, const char *text)
{
    put(out, text, "<>&\"'");
}
