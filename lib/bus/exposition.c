#include "bus/exposition.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include <weir.h>

static void put_bytes(struct weir_exposition *out, const char *bytes, size_t size)
{
    if (out->length < out->capacity) {
        const size_t room = out->capacity - (size_t)out->length;
        memcpy(out->text + out->length, bytes, size < room ? size : room);
    }
    out->length += size;
}

static void put(struct weir_exposition *out, const char *text)
{
    put_bytes(out, text, strlen(text));
}

/* The size of the printable UTF-8 character that starts a string, or 0 if there is none. */
static size_t printable_size(const unsigned char *text)
{
    static const uint32_t least[] = {0, 0, 0xa0, 0x800, 0x10000};
    if (text[0] < 0xc0 || text[0] > 0xf4) {
        return text[0] >= 0x20 && text[0] < 0x7f;
    }
    const size_t size = 2U + (text[0] >= 0xe0) + (text[0] >= 0xf0);
    uint32_t point = text[0] & (0x7fU >> size);
    for (size_t i = 1; i < size; i++) {
        if ((text[i] & 0xc0) != 0x80) {
            return 0;
        }
        point = point << 6 | (text[i] & 0x3fU);
    }
    const bool is_surrogate = point >= 0xd800 && point <= 0xdfff;
    return point < least[size] || point > 0x10ffff || is_surrogate ? 0 : size;
}

static void put_escaped(struct weir_exposition *out, const char *text)
{
    while (*text != '\0') {
        const size_t size = printable_size((const unsigned char *)text);
        if (*text == '\\' || *text == '"') {
            put(out, "\\");
        }
        if (size > 0) {
            put_bytes(out, text, size);
        } else {
            put(out, *text == '\n' ? "\\n" : "\xef\xbf\xbd");
        }
        text += size > 0 ? size : 1;
    }
}

static void put_value(struct weir_exposition *out, const char *value)
{
    put(out, out->has_labels ? "} " : " ");
    put(out, value);
    put(out, "\n");
}

static void put_comment(struct weir_exposition *out, const char *keyword, const char *name,
                        const char *text)
{
    put(out, keyword);
    weir_exposition_name(out, name);
    put_value(out, text);
}

void weir_exposition_family(struct weir_exposition *out, const char *name, const char *type,
                            const char *help)
{
    put_comment(out, "# HELP ", name, help);
    put_comment(out, "# TYPE ", name, type);
}

void weir_exposition_name(struct weir_exposition *out, const char *name)
{
    put(out, name);
    out->has_labels = false;
}

void weir_exposition_label(struct weir_exposition *out, const char *label, const char *value)
{
    put(out, out->has_labels ? "," : "{");
    put(out, label);
    put(out, "=\"");
    put_escaped(out, value);
    put(out, "\"");
    out->has_labels = true;
}

void weir_exposition_label_number(struct weir_exposition *out, const char *label, uint64_t value)
{
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRIu64, value);
    weir_exposition_label(out, label, digits);
}

void weir_exposition_count(struct weir_exposition *out, uint64_t value)
{
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRIu64, value);
    put_value(out, digits);
}

void weir_exposition_seconds(struct weir_exposition *out, int64_t value_ns)
{
    const int64_t span_ns = value_ns > 0 ? value_ns : 0;
    char digits[32];
    snprintf(digits, sizeof digits, "%" PRId64 ".%09" PRId64, span_ns / WEIR_SECOND,
             span_ns % WEIR_SECOND);
    put_value(out, digits);
}

void weir_exposition_finish(struct weir_exposition *out)
{
    if (out->capacity > 0) {
        out->text[out->length < out->capacity ? (size_t)out->length : out->capacity - 1] = '\0';
    }
}
