/* Tells text from other bytes, and what a terminal shows from what it obeys. */
#ifndef WEIR_EXAMPLES_UTF8_H
#define WEIR_EXAMPLES_UTF8_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Returns the length of the first character, or 0 if it is not well-formed. `size` is not 0. */
size_t utf8_decode(const char *bytes, size_t size, uint32_t *character);

/* C0, DEL and C1, and the characters that break a line or reverse what follows them. */
bool utf8_is_control(uint32_t character);

#endif
