/*
 * Messages in a rewritten segment. A *pack* stands for a run of offsets, and has one checksum.
 *
 *   header   0 check, 4 first index ^ salt, 8 offsets spanned, 12 the payload's sum,
 *           16 latest timestamp, 24 time stored of the first message,
 *           32 size of the heads, 36 of the bodies, 40 of the payload
 *   payload  the heads and then the bodies, as they are or as two DEFLATE streams; padded to 8
 *
 * A head is a tag and some varints, for a message or for a *hole*: offsets whose messages are gone.
 * It says only what differs from the message before. A body is key, headers and value, unpadded.
 */
#ifndef WEIR_FORMAT_PACK_H
#define WEIR_FORMAT_PACK_H

#include <weir.h>

#include "format/codec.h"
#include "format/deflate.h"
#include "format/record.h"

#define WEIR_PACK_HEADER 48U
#define WEIR_PACK_BYTES 65536U /* of heads and bodies, unless it has one larger message */
#define WEIR_PACK_HEAD_MOST 56U

struct weir_pack_header {
    int64_t latest_ns;
    int64_t stored_ns;
    uint32_t first_index;
    uint32_t span;
    uint32_t sum;
    uint32_t heads_size;
    uint32_t bodies_size;
    uint32_t payload_size;
};

static inline uint32_t weir_pack_size(const struct weir_pack_header *header)
{
    return WEIR_PACK_HEADER + weir_pad8(header->payload_size);
}

static inline size_t weir_pack_content_size(const struct weir_pack_header *header)
{
    return (size_t)header->heads_size + header->bodies_size;
}

static inline bool weir_pack_holds(const struct weir_pack_header *header, uint32_t index)
{
    return index - header->first_index < header->span;
}

/* Returns whether it is a header, verifies, and has sizes that can be. */
bool weir_pack_read_header(const uint8_t bytes[WEIR_PACK_HEADER], uint32_t salt,
                           struct weir_pack_header *header);

/* What a head is told against. It starts as zeros in each pack. */
struct weir_pack_context {
    int64_t timestamp_ns;
    int64_t stored_ns;
    uint64_t producer_id;
    uint64_t sequence_base; /* the sequence less the index */
};

/* ---- Writing ---- */

/* It starts as zeros. After a failure for want of memory, the finishing says so. */
struct weir_pack_writer {
    struct weir_encoder heads;
    struct weir_encoder bodies;
    struct weir_pack_header header;
    struct weir_pack_context context;
    struct weir_message hole; /* that is yet to be written, since it may grow */
};

/* Whether a message should go into the next pack instead. */
bool weir_pack_is_full(const struct weir_pack_writer *writer, const struct weir_message *message);

/* Adds a message or a gap, which follows on the last. */
void weir_pack_add(struct weir_pack_writer *writer, const struct weir_message *message);

/* Ends the pack, and returns the room that writing it needs, or 0 for want of memory. */
size_t weir_pack_finish(struct weir_pack_writer *writer);

/* Returns its size, and begins the next. With a deflater it is compressed, if that shrinks it. */
uint32_t weir_pack_write(struct weir_pack_writer *writer, struct weir_deflater *deflater,
                         uint32_t salt, uint8_t *out);

void weir_pack_writer_destroy(struct weir_pack_writer *writer);

/* ---- Reading ---- */

struct weir_pack_reader {
    struct weir_decoder heads;
    const uint8_t *bodies;
    size_t bodies_left;
    struct weir_pack_context context;
    uint32_t index; /* of the next head */
    uint32_t left;  /* offsets */
};

static inline bool weir_pack_is_deflated(const struct weir_pack_header *header)
{
    return header->payload_size < weir_pack_content_size(header);
}

/* Returns false if the payload is not what its header says. */
bool weir_pack_inflate(const struct weir_pack_header *header, const uint8_t *payload,
                       uint8_t *content);

/* Without `content`, all of it reads as damaged. */
struct weir_pack_reader weir_pack_open(const struct weir_pack_header *header,
                                       const uint8_t *content);

/*
 * Reads a message or a hole, of which some must be left. Offsets are indexes. From a head that
 * makes no sense on, the rest is one damaged hole.
 */
void weir_pack_next(struct weir_pack_reader *reader, struct weir_message *message);

/* The size of such a message as a lone record, and writing it as one, without its check. */
uint32_t weir_pack_record_size(const struct weir_message *message);
void weir_pack_write_record(const struct weir_message *message, uint32_t salt, uint8_t *out);

#endif
