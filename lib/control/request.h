/*
 * The reader of requests, which takes bytes as they come and trusts none of them.
 *
 * Put bytes where weir_request_room says, and count them with weir_request_advance. Once that
 * returns 1, the request can be used until it is cleared.
 */
#ifndef WEIR_CONTROL_REQUEST_H
#define WEIR_CONTROL_REQUEST_H

#include <stdbool.h>

#include "weir_protocol.h"

/* Aligned, and followed by a zero. `bytes` is NULL for none. */
struct weir_field {
    const void *bytes;
    size_t size;
};

struct weir_request {
    struct weir_request_head head;
    uint8_t *fields;
    size_t received; /* of the head and the fields together */
    size_t taken;    /* of the fields */
    size_t field_count;
};

/* Returns where the next bytes go, and gives how many are wanted. */
void *weir_request_room(struct weir_request *request, size_t *size);

/*
 * Returns 1 once it is whole and sound, and 0 while more is wanted. A size above `limit` or another
 * version is refused from the first eight bytes. After a failure the stream cannot be followed.
 */
int weir_request_advance(struct weir_request *request, size_t size, uint64_t limit,
                         struct weir_error *error);

/* Takes the next field. Past the last there is none. */
struct weir_field weir_request_take(struct weir_request *request);

static inline const char *weir_request_take_text(struct weir_request *request)
{
    return weir_request_take(request).bytes;
}

/* A number of the head. One that is too large stays so, for the library to refuse. */
static inline uint32_t weir_request_number32(const struct weir_request *request, uint32_t index)
{
    const uint64_t number = request->head.numbers[index];
    return number > UINT32_MAX ? UINT32_MAX - 1 : (uint32_t)number;
}

void weir_request_clear(struct weir_request *request);

#endif
