/* The public calls on a message. */
#include <inttypes.h>
#include <stdio.h>

#include <weir.h>

#include "format/body.h"
#include "format/extras.h"

int weir_message_header(const struct weir_message *message, size_t *position,
                        struct weir_header *header)
{
    if (message == NULL || position == NULL || header == NULL) {
        return 0;
    }
    *position = *position == 0 ? weir_extras_of(message).size : *position;
    if (weir_less(message->headers_size, *position) < WEIR_HEADER_OVERHEAD) {
        return 0;
    }
    const char *at = (const char *)message->headers + *position;
    const size_t name_size = weir_load16(at);
    const size_t value_size = weir_load16(at + 2);
    const size_t size = WEIR_HEADER_OVERHEAD + name_size + value_size;
    if (size > message->headers_size - *position || at[4 + name_size] != '\0') {
        return 0;
    }
    *header = (struct weir_header){at + 4, at + WEIR_HEADER_OVERHEAD + name_size, value_size};
    *position += size;
    return 1;
}

int weir_message_is_tombstone(const struct weir_message *message)
{
    return message != NULL && weir_extras_of(message).is_tombstone;
}

const void *weir_message_dedup_id(const struct weir_message *message, size_t *size)
{
    const struct weir_extras extras =
        message == NULL ? (struct weir_extras){0} : weir_extras_of(message);
    if (size != NULL) {
        *size = extras.id_size;
    }
    return extras.id;
}

void weir_message_id(const struct weir_message *message, char id[WEIR_ID_SIZE])
{
    (void)snprintf(id, WEIR_ID_SIZE, "%016" PRIx64 "%016" PRIx64, message->producer_id,
                   message->sequence);
}
