/*
 * A reader's *open pack*: the one of a rewritten segment that it is within, kept between its reads.
 *
 * Messages are copied out of it as lone records, so no view depends on it.
 */
#ifndef WEIR_LOG_UNPACK_H
#define WEIR_LOG_UNPACK_H

#include "format/pack.h"
#include "log/log.h"

/* It starts as zeros. */
struct weir_open_pack {
    uint8_t *memory; /* the payload, and behind it the content if that is deflated */
    size_t capacity;
    const uint8_t *content; /* NULL if it makes no sense */
    uint64_t base;          /* these three name its segment */
    uint32_t salt;
    uint32_t partition;
    struct weir_pack_header header; /* its span is 0 while none is open */
    struct weir_pack_reader reader;
    bool is_loaded_only; /* it is yet to be inflated, which needs no lock */
};

static inline bool weir_open_pack_holds(const struct weir_open_pack *pack, uint32_t partition,
                                        uint64_t offset)
{
    return pack->partition == partition &&
           offset - pack->base - pack->header.first_index < pack->header.span;
}

/*
 * Locked. Reads the pack at a position, and returns 1 if it verifies and holds the offset.
 * Otherwise returns 0 or a negated errno.
 */
int weir_open_pack_load(struct weir_open_pack *pack, struct weir_log *log,
                        struct weir_segment *segment, uint32_t broker, uint32_t position,
                        uint64_t offset);

/* Gives the message or the hole at an offset that it holds, with indexes for offsets. */
void weir_open_pack_seek(struct weir_open_pack *pack, uint64_t offset, struct weir_message *found);

/* Copies up to `most` messages from that one on, as far as the next hole. Returns their size. */
size_t weir_open_pack_copy(const struct weir_open_pack *pack, size_t most, uint8_t *out,
                           size_t room);

void weir_open_pack_destroy(struct weir_open_pack *pack);

#endif
