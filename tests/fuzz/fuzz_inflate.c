/*
 * DEFLATE in memory, with no disk. The input is two bytes of size and a stream, which is read
 * within bounds whatever it holds. The input is also deflated, and must read back.
 */
#include <stdbool.h>
#include <stdlib.h>

#include "base/bytes.h"
#include "format/deflate.h"
#include "require.h"

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size);

/* The deflater is kept between inputs, which must not change what it writes. */
static void round_trip(const uint8_t *plain, size_t size)
{
    static struct weir_deflater *deflater;
    if (deflater == NULL) {
        deflater = calloc(1, weir_deflater_size());
        require(deflater != NULL);
    }
    const size_t bound = size + 10 * (size / 65536) + 5;
    uint8_t *roomy = allocate(bound);
    const size_t written = weir_deflate(deflater, plain, size, roomy, bound);
    require(written > 0);
    uint8_t *tight = allocate(written);
    require(weir_deflate(deflater, plain, size, tight, written) == written);
    require(memcmp(tight, roomy, written) == 0);
    uint8_t *out = allocate(size);
    require(weir_inflate(tight, written, out, size) == written);
    require(memcmp(out, plain, size) == 0);
    free(out);
    free(tight);
    free(roomy);
}

/* A stream that is accepted needs all the bytes that it took, and no others. */
static void read_stream(const uint8_t *stream, size_t stream_size, size_t size)
{
    uint8_t *out = allocate(size);
    const size_t taken = weir_inflate(stream, stream_size, out, size);
    require(taken <= stream_size);
    if (taken > 0) {
        uint8_t *again = allocate(size);
        memset(again, 0, size);
        require(weir_inflate(stream, taken, again, size) == taken);
        require(memcmp(again, out, size) == 0);
        require(weir_inflate(stream, taken - 1, again, size) == 0);
        free(again);
    }
    free(out);
}

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size)
{
    if (size >= 2) {
        read_stream(input + 2, size - 2, weir_load16(input));
    }
    round_trip(input, size);
    return 0;
}
