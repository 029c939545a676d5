#include "producer/headers.h"

#include "base/sized.h"
#include "format/body.h"
#include "format/extras.h"

static struct weir_header header_at(const struct weir_envelope *envelope, size_t index)
{
    struct weir_header header;
    const size_t stride =
        envelope->header_stride == 0 ? WEIR_HEADER_LEAST : envelope->header_stride;
    weir_sized_copy(&header, sizeof header, (const char *)envelope->headers + index * stride,
                    stride);
    return header;
}

int weir_headers_measure(const struct weir_envelope *envelope, struct weir_error *error)
{
    size_t size = weir_extras_measure(envelope);
    if ((envelope->dedup_id == NULL) != (envelope->dedup_id_size == 0)) {
        return weir_fail(error, WEIR_E_INVALID, "the dedup_id is empty, or NULL with a size");
    }
    if (envelope->dedup_id_size > WEIR_MAX_DEDUP_ID_BYTES) {
        return weir_fail(error, WEIR_E_LIMIT, "the dedup_id has %zu bytes, and the limit is %d",
                         envelope->dedup_id_size, WEIR_MAX_DEDUP_ID_BYTES);
    }
    if (envelope->header_count > 0 &&
        (envelope->headers == NULL ||
         (envelope->header_stride != 0 && envelope->header_stride < WEIR_HEADER_LEAST))) {
        return weir_fail(error, WEIR_E_INVALID,
                         "the headers are NULL, or their stride is too small");
    }
    for (size_t index = 0; index < envelope->header_count; index++) {
        const struct weir_header header = header_at(envelope, index);
        if (header.name == NULL || (header.value == NULL && header.value_size > 0)) {
            return weir_fail(error, WEIR_E_INVALID, "header %zu has a NULL name or value", index);
        }
        size += WEIR_HEADER_OVERHEAD + strnlen(header.name, WEIR_MAX_HEADER_BYTES) +
                (size_t)weir_min(header.value_size, WEIR_MAX_HEADER_BYTES);
        if (size > WEIR_MAX_HEADER_BYTES) {
            return weir_fail(error, WEIR_E_LIMIT, "a message's headers take at most %d bytes",
                             WEIR_MAX_HEADER_BYTES);
        }
    }
    return (int)size;
}

void weir_headers_write(const struct weir_producer *producer, const struct weir_envelope *envelope,
                        uint8_t *out)
{
    struct weir_moment now = {0};
    if (envelope->ttl_ns > 0) {
        now = weir_storage_now(&producer->balancer->storage);
        /* A power cut sets the store's clock back to the last checkpoint, which should be near. */
        weir_work_edited(&producer->balancer->work);
    }
    out += weir_extras_write(envelope, now, out);
    for (size_t index = 0; index < envelope->header_count; index++) {
        const struct weir_header header = header_at(envelope, index);
        const size_t name_size = strlen(header.name);
        weir_store16(out, (uint16_t)name_size);
        weir_store16(out + 2, (uint16_t)header.value_size);
        memcpy(out + 4, header.name, name_size + 1);
        out += WEIR_HEADER_OVERHEAD + name_size;
        if (header.value_size > 0) {
            memcpy(out, header.value, header.value_size);
        }
        out += header.value_size;
    }
}
