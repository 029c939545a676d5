#include "control/request.h"

#include <inttypes.h>
#include <string.h>

#include "base/error.h"
#include "os/sys.h"

#define HEAD_BYTES sizeof(struct weir_request_head)

void *weir_request_room(struct weir_request *request, size_t *size)
{
    if (request->received < HEAD_BYTES) {
        *size = HEAD_BYTES - request->received;
        return (uint8_t *)&request->head + request->received;
    }
    *size = HEAD_BYTES + request->head.size - request->received;
    return request->fields + (request->received - HEAD_BYTES);
}

static int check_head(const struct weir_request_head *head, uint64_t limit,
                      struct weir_error *error)
{
    if (head->version != WEIR_PROTOCOL_VERSION) {
        return weir_fail(error, WEIR_E_VERSION,
                         "the store's owner speaks version %u of the protocol, not %u",
                         WEIR_PROTOCOL_VERSION, head->version);
    }
    if (head->size > limit) {
        return weir_fail(error, WEIR_E_LIMIT,
                         "the request has %" PRIu32 " bytes, and the limit is %" PRIu64, head->size,
                         limit);
    }
    return WEIR_OK;
}

/* Moves `*position` past the field that lies there, unless it is malformed. */
static bool read_field(const struct weir_request *request, size_t *position,
                       struct weir_field *field)
{
    uint64_t size = 0;
    if (request->head.size - *position < sizeof size) {
        return false;
    }
    const size_t start = *position + sizeof size;
    memcpy(&size, request->fields + *position, sizeof size);
    if (size == WEIR_NO_FIELD) {
        *field = (struct weir_field){0};
        *position = start;
        return true;
    }
    const size_t left = request->head.size - start;
    if (size >= left || weir_padded(size) > left || request->fields[start + (size_t)size] != 0) {
        return false;
    }
    *field = (struct weir_field){request->fields + start, (size_t)size};
    *position = start + (size_t)weir_padded(size);
    return true;
}

static int check_fields(struct weir_request *request, struct weir_error *error)
{
    struct weir_field field;
    for (size_t position = 0; position < request->head.size; request->field_count++) {
        if (!read_field(request, &position, &field)) {
            return weir_fail(error, WEIR_E_INVALID, "field %zu of the request is malformed",
                             request->field_count);
        }
    }
    return 1;
}

int weir_request_advance(struct weir_request *request, size_t size, uint64_t limit,
                         struct weir_error *error)
{
    request->received += size;
    if (request->received < offsetof(struct weir_request_head, numbers)) {
        return 0;
    }
    const int code = check_head(&request->head, limit, error);
    if (code < 0 || request->received < HEAD_BYTES) {
        return code;
    }
    if (request->fields == NULL &&
        (request->fields = weir_sys_allocate(request->head.size)) == NULL) {
        return weir_fail_memory(error);
    }
    return request->received < HEAD_BYTES + request->head.size ? 0 : check_fields(request, error);
}

struct weir_field weir_request_take(struct weir_request *request)
{
    struct weir_field field = {0};
    (void)read_field(request, &request->taken, &field);
    return field;
}

void weir_request_clear(struct weir_request *request)
{
    weir_sys_free(request->fields);
    *request = (struct weir_request){0};
}
