#include "log/walk.h"

#include "log/segment.h"
#include "os/file.h"

#define SEARCH_STEP (WEIR_WALK_BUFFER_BYTES - WEIR_RECORD_LEAST)

static int add_copy(struct weir_walk *walk, struct weir_log *log, struct weir_segment *segment,
                    uint32_t broker)
{
    const int result = weir_segment_open(log, segment, broker, &walk->files[walk->copies]);
    if (result == 0) {
        walk->copies++;
    }
    walk->failed_broker = broker;
    return result == -ENOENT ? 0 : result;
}

int weir_walk_start(struct weir_walk *walk, struct weir_log *log, struct weir_segment *segment,
                    uint32_t brokers, uint32_t preferred, struct weir_record_place from)
{
    weir_assert(weir_holds(&log->lock));
    walk->storage = log->topic_files->storage;
    walk->copies = 0;
    walk->salt = segment->salt;
    walk->limit = segment->used;
    walk->span = (uint32_t)weir_min(segment->end - segment->base, UINT32_MAX);
    walk->searches = true;
    walk->next = from;
    walk->buffers[0].size = 0;
    walk->buffers[1].size = 0;
    const uint32_t copies = brokers & segment->present;
    brokers = copies & atomic_load(&walk->storage->online);
    if (brokers == 0 && copies != 0) {
        walk->failed_broker = weir_bit_first(copies);
        return -ENODEV;
    }
    int result = 0;
    if ((brokers & preferred) != 0) {
        result = add_copy(walk, log, segment, weir_bit_first(preferred));
    }
    for (brokers &= ~preferred; brokers != 0 && result == 0; brokers &= brokers - 1) {
        result = add_copy(walk, log, segment, weir_bit_first(brokers));
    }
    if (result < 0) {
        weir_walk_end(walk);
    }
    return result;
}

void weir_walk_end(struct weir_walk *walk)
{
    for (; walk->copies > 0; walk->copies--) {
        weir_cache_release(&walk->storage->cache, walk->files[walk->copies - 1]);
    }
}

/* Points at `size` bytes, at most a buffer's worth, which lie within the limit. */
static int peek(struct weir_walk *walk, uint32_t copy, uint32_t position, uint32_t size,
                const uint8_t **bytes)
{
    weir_assert(size <= WEIR_WALK_BUFFER_BYTES && position + size <= walk->limit);
    struct weir_walk_buffer *buffer = &walk->buffers[copy == 0 ? 0 : 1];
    if (buffer->size == 0 || buffer->copy != copy || position < buffer->position ||
        position + size > buffer->position + buffer->size) {
        const uint32_t wanted = (uint32_t)weir_min(WEIR_WALK_BUFFER_BYTES, walk->limit - position);
        const int result = weir_file_read(walk->files[copy]->fd, buffer->bytes, wanted, position);
        buffer->copy = copy;
        buffer->position = position;
        buffer->size = result < 0 ? 0 : wanted;
        if (result < 0) {
            walk->failed_broker = walk->files[copy]->broker;
            return result;
        }
    }
    *bytes = buffer->bytes + (position - buffer->position);
    return 0;
}

static int verify_body(struct weir_walk *walk, uint32_t copy, uint32_t position, uint32_t size)
{
    const bool fast = walk->storage->has_fast_crc;
    uint32_t state = WEIR_CRC_START;
    for (uint32_t done = WEIR_RECORD_HEAD; done < size;) {
        const uint8_t *bytes = NULL;
        const uint32_t piece = (uint32_t)weir_min(size - done, WEIR_WALK_BUFFER_BYTES);
        const int result = peek(walk, copy, position + done, piece, &bytes);
        if (result < 0) {
            return result;
        }
        state = weir_crc32c_words(fast, state, bytes, piece);
        done += piece;
    }
    return weir_load32(walk->head) == weir_record_checksum(fast, walk->head, walk->salt, state);
}

/* Returns 1 if the copy has, at this position, a record that can come next. */
static int probe(struct weir_walk *walk, uint32_t copy, uint32_t position)
{
    const uint8_t *head = NULL;
    int result = peek(walk, copy, position, WEIR_RECORD_LEAST, &head);
    if (result < 0) {
        return result;
    }
    const uint32_t index = weir_record_index(head, walk->salt);
    const uint32_t most_skipped = (position - walk->next.position) / WEIR_RECORD_LEAST;
    const uint32_t size =
        weir_record_probe(head, walk->salt, walk->next.index, walk->next.index + most_skipped,
                          walk->limit - position);
    if (size == 0 || index >= walk->span) {
        return 0;
    }
    memcpy(walk->head, head, sizeof walk->head);
    result = verify_body(walk, copy, position, size);
    if (result > 0) {
        walk->place = (struct weir_record_place){index, position};
        walk->size = size;
        walk->copy = copy;
        walk->broker = walk->files[copy]->broker;
    }
    return result;
}

/* Finds the first record of any copy that starts in a range of positions. */
static int search(struct weir_walk *walk, uint32_t from, uint32_t to)
{
    int found = 0;
    for (uint32_t copy = 0; copy < walk->copies && from < to; copy++) {
        for (uint32_t position = from; position < to; position += 8) {
            const int result = probe(walk, copy, position);
            if (result < 0) {
                return result;
            }
            if (result > 0) {
                found = 1;
                to = position;
            }
        }
    }
    /* A later copy's failed probe may have overwritten the head. */
    return found > 0 && to > from ? probe(walk, walk->copy, to) : found;
}

int weir_walk_next(struct weir_walk *walk)
{
    const uint32_t stop = (uint32_t)weir_less(walk->limit, WEIR_RECORD_LEAST - 1);
    uint32_t from = walk->next.position;
    if (walk->next.index >= walk->span || from >= stop) {
        return 0;
    }
    int result = search(walk, from, from + 1);
    for (from += 8; result == 0 && walk->searches && from < stop; from += SEARCH_STEP) {
        result = search(walk, from, (uint32_t)weir_min(from + SEARCH_STEP, stop));
    }
    if (result > 0) {
        walk->next =
            (struct weir_record_place){walk->place.index + 1, walk->place.position + walk->size};
    }
    return result;
}

int weir_walk_mend(struct weir_walk *walk)
{
    int result = 0;
    for (uint32_t done = 0; walk->copy != 0 && done < walk->size && result == 0;) {
        const uint8_t *bytes = NULL;
        const uint32_t position = walk->place.position + done;
        const uint32_t piece = (uint32_t)weir_min(walk->size - done, WEIR_WALK_BUFFER_BYTES);
        result = peek(walk, walk->copy, position, piece, &bytes);
        if (result == 0) {
            walk->failed_broker = walk->files[0]->broker;
            result = weir_file_write(walk->files[0]->fd, bytes, piece, position);
        }
        done += piece;
    }
    return result;
}
