#include "format/pack.h"

#include "base/assert.h"

#define TAG_HOLE 0x01U /* then the next three bits are its reason, and the fifth says uncounted */
#define TAG_UNCOUNTED 0x10U
#define TAG_KEY 0x02U
#define TAG_HEADERS 0x04U
#define TAG_PRODUCER 0x08U
#define TAG_SEQUENCE 0x10U
#define TAG_STORED 0x20U
#define MOST_TAG 0x3fU

#define MOST_CONTENT (WEIR_BODY_SIZE_MASK - 2 * WEIR_RECORD_LEAST)
#define MOST_INFLATION 1032U /* that DEFLATE can give */

static uint32_t header_check(const uint8_t *bytes, uint32_t salt)
{
    return weir_crc32c(salt, bytes + 4, WEIR_PACK_HEADER - 4);
}

bool weir_pack_read_header(const uint8_t bytes[WEIR_PACK_HEADER], uint32_t salt,
                           struct weir_pack_header *header)
{
    *header = (struct weir_pack_header){.first_index = weir_record_index(bytes, salt),
                                        .span = weir_load32(bytes + 8),
                                        .sum = weir_load32(bytes + 12),
                                        .latest_ns = (int64_t)weir_load64(bytes + 16),
                                        .stored_ns = (int64_t)weir_load64(bytes + 24),
                                        .heads_size = weir_load32(bytes + 32),
                                        .bodies_size = weir_load32(bytes + 36),
                                        .payload_size = weir_load32(bytes + 40)};
    const uint64_t content_size = (uint64_t)header->heads_size + header->bodies_size;
    return header->span > 0 && header->span <= UINT32_MAX - header->first_index &&
           content_size <= MOST_CONTENT && header->payload_size <= content_size &&
           content_size <= (uint64_t)header->payload_size * MOST_INFLATION &&
           weir_load32(bytes) == header_check(bytes, salt);
}

static void write_pack_header(const struct weir_pack_header *header, uint32_t salt, uint8_t *out)
{
    weir_store32(out + 4, header->first_index ^ salt);
    weir_store32(out + 8, header->span);
    weir_store32(out + 12, header->sum);
    weir_store64(out + 16, (uint64_t)header->latest_ns);
    weir_store64(out + 24, (uint64_t)header->stored_ns);
    weir_store32(out + 32, header->heads_size);
    weir_store32(out + 36, header->bodies_size);
    weir_store64(out + 40, header->payload_size);
    weir_store32(out, header_check(out, salt));
}

/* Small differences of either sign become small numbers. */
static void put_difference(struct weir_encoder *encoder, uint64_t now, uint64_t before)
{
    const uint64_t difference = now - before;
    weir_put(encoder, difference << 1U ^ (0 - (difference >> 63U)));
}

static uint64_t get_difference(struct weir_decoder *decoder, uint64_t before)
{
    const uint64_t number = weir_get(decoder, UINT64_MAX);
    return before + (number >> 1U ^ (0 - (number & 1U)));
}

static size_t content_of(const struct weir_message *message)
{
    return (size_t)message->key_size + message->headers_size + message->value_size;
}

bool weir_pack_is_full(const struct weir_pack_writer *writer, const struct weir_message *message)
{
    return writer->header.span > 0 && writer->heads.size + writer->bodies.size +
                                              2 * (size_t)WEIR_PACK_HEAD_MOST +
                                              content_of(message) >
                                          WEIR_PACK_BYTES;
}

static void put_hole(struct weir_pack_writer *writer)
{
    struct weir_message *hole = &writer->hole;
    if (hole->next_offset != hole->first_offset) {
        weir_put(&writer->heads,
                 TAG_HOLE | (uint32_t)hole->reason << 1U | (hole->count == 0 ? TAG_UNCOUNTED : 0));
        weir_put(&writer->heads, hole->next_offset - hole->first_offset);
        hole->first_offset = hole->next_offset;
    }
}

static void add_hole(struct weir_pack_writer *writer, const struct weir_message *gap)
{
    struct weir_message *hole = &writer->hole;
    if (hole->reason != gap->reason || (hole->count == 0) != (gap->count == 0)) {
        put_hole(writer);
        hole->reason = gap->reason;
        hole->count = gap->count;
    }
    hole->next_offset += gap->next_offset - gap->first_offset;
}

static void put_head(struct weir_pack_writer *writer, const struct weir_message *message)
{
    struct weir_encoder *heads = &writer->heads;
    const struct weir_pack_context before = writer->context;
    const struct weir_pack_context now = {
        message->timestamp_ns, message->stored_ns, message->producer_id,
        message->sequence - writer->header.first_index - writer->header.span};
    const uint32_t tag = (message->key != NULL ? TAG_KEY : 0) |
                         (message->headers_size != 0 ? TAG_HEADERS : 0) |
                         (now.producer_id != before.producer_id ? TAG_PRODUCER : 0) |
                         (now.sequence_base != before.sequence_base ? TAG_SEQUENCE : 0) |
                         (now.stored_ns != before.stored_ns ? TAG_STORED : 0);
    weir_put(heads, tag);
    if ((tag & TAG_KEY) != 0) {
        weir_put(heads, message->key_size);
    }
    if ((tag & TAG_HEADERS) != 0) {
        weir_put(heads, message->headers_size);
    }
    weir_put(heads, message->value_size);
    put_difference(heads, (uint64_t)now.timestamp_ns, (uint64_t)before.timestamp_ns);
    if ((tag & TAG_PRODUCER) != 0) {
        weir_put(heads, now.producer_id);
    }
    if ((tag & TAG_SEQUENCE) != 0) {
        put_difference(heads, now.sequence_base, before.sequence_base);
    }
    if ((tag & TAG_STORED) != 0) {
        put_difference(heads, (uint64_t)now.stored_ns, (uint64_t)before.stored_ns);
    }
    writer->context = now;
}

static void put_part(struct weir_encoder *bodies, const void *bytes, size_t size)
{
    if (size > 0) {
        weir_put_bytes(bodies, bytes, size);
    }
}

void weir_pack_add(struct weir_pack_writer *writer, const struct weir_message *message)
{
    struct weir_pack_header *header = &writer->header;
    header->latest_ns = header->span == 0 ? INT64_MIN : header->latest_ns;
    if (message->kind == WEIR_KIND_GAP) {
        add_hole(writer, message);
    } else {
        put_hole(writer);
        put_head(writer, message);
        put_part(&writer->bodies, message->key, message->key_size);
        put_part(&writer->bodies, message->headers, message->headers_size);
        put_part(&writer->bodies, message->value, message->value_size);
        header->stored_ns = header->stored_ns == 0 ? message->stored_ns : header->stored_ns;
        header->latest_ns =
            message->timestamp_ns > header->latest_ns ? message->timestamp_ns : header->latest_ns;
    }
    header->span += (uint32_t)(message->next_offset - message->first_offset);
}

size_t weir_pack_finish(struct weir_pack_writer *writer)
{
    weir_assert(writer->header.span > 0);
    put_hole(writer);
    writer->header.heads_size = (uint32_t)writer->heads.size;
    writer->header.bodies_size = (uint32_t)writer->bodies.size;
    writer->header.payload_size = (uint32_t)weir_pack_content_size(&writer->header);
    return writer->heads.has_failed || writer->bodies.has_failed ? 0
                                                                 : weir_pack_size(&writer->header);
}

/* Returns 0 unless the payload is smaller than the content. */
static size_t deflate_payload(const struct weir_pack_writer *writer, struct weir_deflater *deflater,
                              uint8_t *payload)
{
    const size_t most = weir_pack_content_size(&writer->header) - 1;
    const size_t heads =
        weir_deflate(deflater, writer->heads.bytes, writer->heads.size, payload, most);
    const size_t bodies = heads == 0 || writer->bodies.size == 0
                              ? 0
                              : weir_deflate(deflater, writer->bodies.bytes, writer->bodies.size,
                                             payload + heads, most - heads);
    return bodies == 0 && writer->bodies.size != 0 ? 0 : heads + bodies;
}

uint32_t weir_pack_write(struct weir_pack_writer *writer, struct weir_deflater *deflater,
                         uint32_t salt, uint8_t *out)
{
    struct weir_pack_header header = writer->header;
    uint8_t *payload = out + WEIR_PACK_HEADER;
    const size_t deflated = deflater == NULL ? 0 : deflate_payload(writer, deflater, payload);
    if (deflated != 0) {
        header.payload_size = (uint32_t)deflated;
    } else {
        memcpy(payload, writer->heads.bytes, header.heads_size);
        if (header.bodies_size > 0) {
            memcpy(payload + header.heads_size, writer->bodies.bytes, header.bodies_size);
        }
    }
    const uint32_t padded = weir_pad8(header.payload_size);
    memset(payload + header.payload_size, 0, padded - header.payload_size);
    header.sum = weir_body_sum(weir_crc32c_is_fast(), payload, padded);
    write_pack_header(&header, salt, out);
    writer->header = (struct weir_pack_header){.first_index = header.first_index + header.span};
    writer->context = (struct weir_pack_context){0};
    writer->heads.size = 0;
    writer->bodies.size = 0;
    return weir_pack_size(&header);
}

void weir_pack_writer_destroy(struct weir_pack_writer *writer)
{
    weir_encoder_destroy(&writer->heads);
    weir_encoder_destroy(&writer->bodies);
}

bool weir_pack_inflate(const struct weir_pack_header *header, const uint8_t *payload,
                       uint8_t *content)
{
    const size_t taken = weir_inflate(payload, header->payload_size, content, header->heads_size);
    return taken != 0 && (header->bodies_size == 0 ||
                          weir_inflate(payload + taken, header->payload_size - taken,
                                       content + header->heads_size, header->bodies_size) != 0);
}

struct weir_pack_reader weir_pack_open(const struct weir_pack_header *header,
                                       const uint8_t *content)
{
    struct weir_pack_reader reader = {
        .heads.has_failed = true, .index = header->first_index, .left = header->span};
    if (content != NULL) {
        reader.heads = (struct weir_decoder){content, content + header->heads_size, false};
        reader.bodies = reader.heads.end;
        reader.bodies_left = header->bodies_size;
    }
    return reader;
}

static void get_head(struct weir_pack_reader *reader, uint32_t tag, struct weir_message *message)
{
    struct weir_decoder *heads = &reader->heads;
    struct weir_pack_context *context = &reader->context;
    message->key_size = (tag & TAG_KEY) != 0 ? weir_get32(heads, UINT16_MAX) : 0;
    message->headers_size = (tag & TAG_HEADERS) != 0 ? weir_get32(heads, UINT16_MAX) : 0;
    message->value_size = weir_get32(heads, MOST_CONTENT);
    context->timestamp_ns = (int64_t)get_difference(heads, (uint64_t)context->timestamp_ns);
    if ((tag & TAG_PRODUCER) != 0) {
        context->producer_id = weir_get(heads, UINT64_MAX);
    }
    if ((tag & TAG_SEQUENCE) != 0) {
        context->sequence_base = get_difference(heads, context->sequence_base);
    }
    if ((tag & TAG_STORED) != 0) {
        context->stored_ns = (int64_t)get_difference(heads, (uint64_t)context->stored_ns);
    }
    message->timestamp_ns = context->timestamp_ns;
    message->stored_ns = context->stored_ns;
    message->producer_id = context->producer_id;
    message->sequence = context->sequence_base + reader->index;
}

static bool get_message(struct weir_pack_reader *reader, uint32_t tag, struct weir_message *message)
{
    get_head(reader, tag, message);
    const size_t size = content_of(message);
    if (reader->heads.has_failed || size > reader->bodies_left) {
        return false;
    }
    message->key = (tag & TAG_KEY) != 0 ? reader->bodies : NULL;
    message->headers = reader->bodies + message->key_size;
    message->value = reader->bodies + message->key_size + message->headers_size;
    reader->bodies += size;
    reader->bodies_left -= size;
    return true;
}

void weir_pack_next(struct weir_pack_reader *reader, struct weir_message *message)
{
    weir_assert(reader->left > 0);
    const uint32_t tag = weir_get32(&reader->heads, MOST_TAG);
    const bool is_hole = (tag & TAG_HOLE) != 0;
    uint32_t span = is_hole ? weir_get32(&reader->heads, reader->left) : 1;
    message->kind = is_hole ? WEIR_KIND_GAP : WEIR_KIND_MESSAGE;
    message->reason = is_hole ? tag >> 1U & 7U : 0;
    message->count = is_hole && (tag & TAG_UNCOUNTED) != 0 ? 0 : span;
    if (is_hole ? span == 0 || message->reason == 0 || message->reason > WEIR_GAP_UNCLEAN
                : !get_message(reader, tag, message)) {
        span = reader->left;
        message->kind = WEIR_KIND_GAP;
        message->reason = WEIR_GAP_DAMAGED;
        message->count = span;
    }
    message->first_offset = reader->index;
    reader->index += span;
    reader->left -= span;
    message->next_offset = reader->index;
}

uint32_t weir_pack_record_size(const struct weir_message *message)
{
    return WEIR_RECORD_HEAD + weir_body_value_at(message->key_size, message->headers_size) +
           weir_pad8(message->value_size);
}

void weir_pack_write_record(const struct weir_message *message, uint32_t salt, uint8_t *out)
{
    const uint32_t value_at = weir_body_value_at(message->key_size, message->headers_size);
    const struct weir_origin origin = {message->stored_ns, message->producer_id, message->sequence};
    uint8_t *body = out + WEIR_RECORD_HEAD;
    weir_record_store_head(out, 0, (uint32_t)message->first_offset ^ salt, origin);
    weir_store64(body, (uint64_t)message->headers_size << 48U | (uint64_t)message->key_size << 32U |
                           (message->key != NULL ? WEIR_BODY_HAS_KEY : 0) |
                           (value_at + message->value_size));
    weir_store64(body + 8, (uint64_t)message->timestamp_ns);
    memcpy(body + WEIR_BODY_HEAD, (const uint8_t *)message->headers - message->key_size,
           (size_t)message->key_size + message->headers_size);
    memcpy(body + value_at, message->value, message->value_size);
}
