/*
 * Raw DEFLATE (RFC 1951), a whole stream at a time, from memory to memory.
 *
 * Nothing here allocates. A stream has no checksum, so damage may go unnoticed and give other
 * bytes. Input and output must not overlap, and either may be NULL if its size is 0. A call may
 * write anywhere in its output buffer, even if it fails.
 */
#ifndef WEIR_FORMAT_DEFLATE_H
#define WEIR_FORMAT_DEFLATE_H

#include <stddef.h>
#include <stdint.h>

/* Working memory, for one call at a time. No call depends on those before it. */
struct weir_deflater;

/* The caller allocates this much, aligned as by malloc and zeroed once. */
size_t weir_deflater_size(void);

/*
 * Writes one whole stream. Returns its size, or 0 if it would not fit in `capacity`. The same input
 * always gives the same bytes, and never more than `size + 10 * (size / 65536) + 5` of them.
 */
size_t weir_deflate(struct weir_deflater *deflater, const uint8_t *in, size_t size, uint8_t *out,
                    size_t capacity);

/*
 * Reads one stream that gives exactly `size` bytes. Returns the input bytes that it took (others
 * may follow), or 0 if it is damaged or gives another size. It never reads or writes out of bounds,
 * and its time is linear in its input and `size`.
 */
size_t weir_inflate(const uint8_t *in, size_t in_size, uint8_t *out, size_t size);

#endif
