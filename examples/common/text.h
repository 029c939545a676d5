/* Shows any bytes so that they stay text: on a terminal, in HTML and in JSON. */
#ifndef WEIR_EXAMPLES_TEXT_H
#define WEIR_EXAMPLES_TEXT_H

#include "buffer.h"

#include <stdint.h>
#include <stdio.h>

/* The most bytes that one byte becomes in text_escape_json. */
#define TEXT_JSON_GROWTH 6

/* How to show a byte of a control character, or one that is not UTF-8. */
enum text_style {
    TEXT_ESCAPED, /* \n, \r, \t or \xNN */
    TEXT_HEX,     /* \xNN */
    TEXT_HTML,    /* \xNN, and markup becomes character references */
    TEXT_MASKED,  /* ? */
};

bool text_is_utf8(const char *text);

/* Adds a character as UTF-8. */
void text_encode(struct buffer *out, uint32_t character);

/* Returns the value of a hexadecimal digit, or -1. */
int text_hex_digit(char digit);

/*
 * Decodes the escape at the start of `text`: \xNN, or a backslash and one of `letters`, which are
 * among n, r, t and the backslash. Returns its length, or 0 if there is none.
 */
size_t text_unescape(const char *text, const char *letters, char *byte);

/* Adds bytes in the style TEXT_ESCAPED. */
void text_add_printable(struct buffer *out, const void *bytes, size_t size);

/* Allocates nothing, so it can report that memory has run out. */
void text_put(FILE *out, enum text_style style, const char *text);

/* Adds "name":"text", or "name_base64":"..." if the bytes are not UTF-8. */
void text_add_json_member(struct buffer *out, const char *name, const void *bytes, size_t size);

/*
 * Escapes only what JSON requires, as \u00NN, and adds no quotes. `escaped` has room for
 * TEXT_JSON_GROWTH times the text, and a NUL. Returns the length.
 */
size_t text_escape_json(const char *text, char *escaped);

#endif
