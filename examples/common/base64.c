#include "base64.h"

#include <stdint.h>
#include <string.h>

static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

void base64_encode(struct buffer *out, const void *bytes, size_t size)
{
    const unsigned char *input = bytes;
    for (size_t done = 0; done < size; done += 3) {
        const size_t taken = size - done < 3 ? size - done : 3;
        char digits[4] = {'=', '=', '=', '='};
        uint32_t bits = 0;
        for (size_t index = 0; index < taken; index++) {
            bits |= (uint32_t)input[done + index] << (16 - 8 * index);
        }
        for (size_t index = 0; index <= taken; index++) {
            digits[index] = alphabet[bits >> (18 - 6 * index) & 0x3f];
        }
        buffer_add(out, digits, sizeof digits);
    }
}

bool base64_decode(char *text, size_t *size)
{
    size_t decoded = 0;
    size_t padding = 0;
    uint32_t bits = 0;
    unsigned held = 0;
    for (size_t index = 0; index < *size; index++) {
        const char *digit = memchr(alphabet, text[index], sizeof alphabet - 1);
        if (digit != NULL && padding == 0) {
            bits = (bits & 0xff) << 6 | (uint32_t)(digit - alphabet);
            held += 6;
        } else if (text[index] == '=') {
            padding++;
        } else if (text[index] != '\n' && text[index] != '\r') {
            return false;
        }
        if (held >= 8) {
            held -= 8;
            text[decoded++] = (char)(bits >> held & 0xff);
        }
    }
    *size = decoded;
    /* Each padding character stands for two bits that were left over. */
    return held < 6 && (padding == 0 || padding == held / 2);
}
