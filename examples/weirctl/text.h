/* UTF-8, and two ways to show bytes so that they stay text: for a terminal and for JSON. */
#ifndef WEIRCTL_TEXT_H
#define WEIRCTL_TEXT_H

#include "buffer.h"

#include <stdint.h>

void text_encode(struct buffer *out, uint32_t character);

/* Returns the value of a hexadecimal digit, or -1. */
int text_hex_digit(char digit);

/* Spells control characters and stray bytes as \n, \r, \t or \xNN. */
void text_add_printable(struct buffer *out, const void *bytes, size_t size);

/* Adds "name":"text", or "name_base64":"..." if the bytes are not UTF-8. */
void text_add_json_member(struct buffer *out, const char *name, const void *bytes, size_t size);

#endif
