#include "text.h"

#include <stdint.h>
#include <string.h>

#include "utf8.h"

bool text_is_utf8(const char *text)
{
    for (const char *end = text + strlen(text); text < end;) {
        uint32_t code;
        const size_t size = utf8_decode(text, (size_t)(end - text), &code);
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
    for (const char *end = text + strlen(text); text < end;) {
        uint32_t code;
        size_t size = utf8_decode(text, (size_t)(end - text), &code);
        if (size == 0 || utf8_is_control(code)) {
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
