#include "log/unpack.h"

#include "log/segment.h"
#include "os/sys.h"

#define USUAL_BYTES (2 * (size_t)WEIR_PACK_BYTES)

/* What a large message has needed is not kept. */
static bool fit_memory(struct weir_open_pack *pack, size_t needed)
{
    const size_t capacity = (size_t)weir_max(needed, USUAL_BYTES);
    if (pack->capacity != capacity) {
        weir_sys_free(pack->memory);
        pack->memory = weir_sys_allocate(capacity);
        pack->capacity = pack->memory == NULL ? 0 : capacity;
    }
    return pack->memory != NULL;
}

int weir_open_pack_load(struct weir_open_pack *pack, struct weir_log *log,
                        struct weir_segment *segment, uint32_t broker, uint32_t position,
                        uint64_t offset)
{
    uint8_t bytes[WEIR_PACK_HEADER];
    struct weir_pack_header header;
    pack->header = (struct weir_pack_header){0};
    int result = weir_segment_read(log, segment, broker, bytes, sizeof bytes, position);
    if (result < 0 || !weir_pack_read_header(bytes, segment->salt, &header) ||
        !weir_pack_holds(&header, (uint32_t)weir_min(offset - segment->base, UINT32_MAX)) ||
        weir_pack_size(&header) > weir_less(segment->used, position)) {
        return result;
    }
    const uint32_t size = weir_pad8(header.payload_size);
    if (!fit_memory(
            pack, size + (weir_pack_is_deflated(&header) ? weir_pack_content_size(&header) : 0))) {
        return -ENOMEM;
    }
    result =
        weir_segment_read(log, segment, broker, pack->memory, size, position + WEIR_PACK_HEADER);
    if (result < 0 ||
        weir_body_sum(log->topic_files->storage->has_fast_crc, pack->memory, size) != header.sum) {
        return result;
    }
    pack->base = segment->base;
    pack->salt = segment->salt;
    pack->partition = log->partition;
    pack->header = header;
    pack->is_loaded_only = true;
    return 1;
}

static const uint8_t *inflate_content(const struct weir_open_pack *pack)
{
    uint8_t *content = pack->memory + weir_pad8(pack->header.payload_size);
    if (!weir_pack_is_deflated(&pack->header)) {
        return pack->memory;
    }
    return weir_pack_inflate(&pack->header, pack->memory, content) ? content : NULL;
}

void weir_open_pack_seek(struct weir_open_pack *pack, uint64_t offset, struct weir_message *found)
{
    weir_assert(weir_open_pack_holds(pack, pack->partition, offset));
    const uint64_t index = offset - pack->base;
    if (pack->is_loaded_only) {
        pack->content = inflate_content(pack);
    }
    if (pack->is_loaded_only || pack->reader.index > index) {
        pack->reader = weir_pack_open(&pack->header, pack->content);
        pack->is_loaded_only = false;
    }
    for (struct weir_pack_reader reader = pack->reader;; pack->reader = reader) {
        weir_pack_next(&reader, found);
        if (found->next_offset > index) {
            return;
        }
    }
}

size_t weir_open_pack_copy(const struct weir_open_pack *pack, size_t most, uint8_t *out,
                           size_t room)
{
    struct weir_pack_reader reader = pack->reader;
    size_t size = 0;
    for (; most > 0 && reader.left > 0; most--) {
        struct weir_message message;
        weir_pack_next(&reader, &message);
        if (message.kind == WEIR_KIND_GAP || weir_pack_record_size(&message) > room - size) {
            break;
        }
        weir_pack_write_record(&message, pack->salt, out + size);
        size += weir_pack_record_size(&message);
    }
    return size;
}

void weir_open_pack_destroy(struct weir_open_pack *pack)
{
    weir_sys_free(pack->memory);
    *pack = (struct weir_open_pack){0};
}
