/*
 * A pack in memory, with no disk. The input is two bytes each of span, size of heads and size of
 * bodies, and then the payload. Every offset must be told once, and every message lie within
 * bounds.
 */
#include <stdlib.h>

#include "format/extras.h"
#include "format/pack.h"

#define SIZES 6U
#include "require.h"

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size);

static void use_message(const struct weir_message *message)
{
    struct weir_header header;
    size_t position = 0;
    uint8_t *record = allocate(weir_pack_record_size(message));
    weir_pack_write_record(message, 0, record);
    free(record);
    require(weir_extras_of(message).size <= message->headers_size);
    while (weir_message_header(message, &position, &header) == 1) {
        require(position <= message->headers_size);
    }
}

static void read_pack(const struct weir_pack_header *header, const uint8_t *content)
{
    uint64_t next = 0;
    for (struct weir_pack_reader reader = weir_pack_open(header, content); reader.left > 0;) {
        struct weir_message message = {0};
        weir_pack_next(&reader, &message);
        require(message.first_offset == next && message.next_offset > next);
        next = message.next_offset;
        if (message.kind == WEIR_KIND_MESSAGE) {
            use_message(&message);
        }
    }
    require(next == header->span);
}

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size)
{
    if (size < SIZES) {
        return 0;
    }
    struct weir_pack_header header = {.span = weir_load16(input) + 1U,
                                      .heads_size = weir_load16(input + 2),
                                      .bodies_size = weir_load16(input + 4),
                                      .payload_size = (uint32_t)(size - SIZES)};
    uint8_t *content = allocate(weir_pack_content_size(&header));
    if (weir_pack_is_deflated(&header)) {
        read_pack(&header, weir_pack_inflate(&header, input + SIZES, content) ? content : NULL);
    } else {
        memcpy(content, input + SIZES, weir_pack_content_size(&header));
        read_pack(&header, content);
    }
    free(content);
    return 0;
}
