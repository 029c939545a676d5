/* Keeps the user's text from being taken for anything else in JSON, in HTML or on a terminal. */
#ifndef ALARM_STORM_TEXT_H
#define ALARM_STORM_TEXT_H

#include <stdbool.h>
#include <stdio.h>

/* The most bytes that one byte becomes in JSON. */
#define TEXT_JSON_GROWTH 6

bool text_is_utf8(const char *text);

/* `escaped` has room for TEXT_JSON_GROWTH times the text, and a NUL. Adds no quotes. */
void text_escape_json(const char *text, char *escaped);

/* Both show control characters, and bytes that are not UTF-8, as \xNN. */
void text_put_plain(FILE *out, const char *text);
void text_put_html(FILE *out, const char *text);

#endif
