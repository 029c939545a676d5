/* Base64 with the standard alphabet of RFC 4648. */
#ifndef WEIR_EXAMPLES_BASE64_H
#define WEIR_EXAMPLES_BASE64_H

#include "buffer.h"

void base64_encode(struct buffer *out, const void *bytes, size_t size);

/* Decodes in place and shortens `*size`. Padding is optional, and line breaks are passed over. */
bool base64_decode(char *text, size_t *size);

#endif
