/*
 * Any bytes as a client's, in pieces of the size that the first one gives. Each field of a request
 * that is accepted lies within it, is aligned and ends with a zero, and the pieces make no
 * difference.
 */
#include <stdlib.h>
#include <string.h>

#include "control/request.h"
#include "require.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static uint64_t check_fields(struct weir_request *request)
{
    const uint8_t *next = request->fields;
    for (size_t left = request->field_count; left > 0; left--) {
        const struct weir_field field = weir_request_take(request);
        next += sizeof(uint64_t);
        require(field.bytes == NULL
                    ? field.size == 0
                    : field.bytes == next && (uintptr_t)next % 8 == 0 && next[field.size] == 0);
        next += field.bytes == NULL ? 0 : weir_padded(field.size);
    }
    require(next == request->fields + request->head.size);
    require(weir_request_take(request).bytes == NULL);
    return request->field_count;
}

/* Returns a digest of what it made of them. */
static uint64_t read_all(const uint8_t *data, size_t size, size_t piece)
{
    struct weir_request request = {0};
    struct weir_error error = {0};
    uint64_t digest = 0;
    int result = 0;
    for (size_t done = 0, count = 0; done < size && result >= 0; done += count) {
        void *room = weir_request_room(&request, &count);
        require(count > 0 && count <= WEIR_MOST_REQUEST_BYTES);
        count = count < piece ? count : piece;
        count = count < size - done ? count : size - done;
        memcpy(room, data + done, count);
        result = weir_request_advance(&request, count, WEIR_MOST_REQUEST_BYTES, &error);
        if (result > 0) {
            digest = digest * 31 + check_fields(&request) + 1;
            weir_request_clear(&request);
        }
    }
    require(result >= 0 || (error.code == result && error.text[0] != '\0'));
    weir_request_clear(&request);
    return digest * 31 + (uint64_t)error.code;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    require(size == 0 ||
            read_all(data + 1, size - 1, data[0] + 1U) == read_all(data + 1, size - 1, SIZE_MAX));
    return 0;
}
