#include "log/walk.h"

#include "format/pack.h"
#include "log/segment.h"
#include "os/file.h"

static int add_copy(struct weir_walk *walk, struct weir_log *log, struct weir_segment *segment,
                    uint32_t broker)
{
    struct weir_handle *file = NULL;
    const int result = weir_segment_open(log, segment, broker, &file);
    if (result == 0) {
        walk->copies[walk->copy_count++] = (struct weir_walk_copy){.file = file};
    }
    walk->failed_broker = broker;
    return result == -ENOENT ? 0 : result;
}

int weir_walk_start(struct weir_walk *walk, struct weir_log *log, struct weir_segment *segment,
                    uint32_t brokers, uint32_t preferred, struct weir_record_place from)
{
    weir_assert(weir_holds(&log->lock));
    walk->storage = log->topic_files->storage;
    walk->copy_count = 0;
    walk->salt = segment->salt;
    walk->limit = segment->used;
    walk->span = (uint32_t)weir_min(segment->end - segment->base, UINT32_MAX);
    walk->searches = true;
    walk->has_packs = weir_segment_is_rewritten(segment);
    walk->next = from;
    walk->resume = from;
    walk->batch = (struct weir_batch_header){0};
    walk->header = (struct weir_extent){0};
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

void weir_walk_enter(struct weir_walk *walk, const struct weir_batch_header *batch)
{
    walk->batch = *batch;
    walk->header.position = walk->next.position;
}

void weir_walk_end(struct weir_walk *walk)
{
    for (; walk->copy_count > 0; walk->copy_count--) {
        weir_cache_release(&walk->storage->cache, walk->copies[walk->copy_count - 1].file);
    }
}

/* Each copy has a part of the buffer. */
static uint32_t part_size(const struct weir_walk *walk)
{
    return WEIR_WALK_BUFFER_BYTES / walk->copy_count / 8 * 8;
}

/* Points at `size` bytes, at most a part's worth, which lie within the limit. */
static int peek(struct weir_walk *walk, uint32_t index, uint32_t position, uint32_t size,
                const uint8_t **bytes)
{
    weir_assert(size <= part_size(walk) && position + size <= walk->limit);
    struct weir_walk_copy *copy = &walk->copies[index];
    uint8_t *part = index == 0 ? walk->buffer : walk->buffer + (size_t)index * part_size(walk);
    if (position < copy->position || position + size > copy->position + copy->size) {
        const uint32_t wanted = (uint32_t)weir_min(part_size(walk), walk->limit - position);
        const int result = weir_file_read(copy->file->fd, part, wanted, position);
        copy->position = position;
        copy->size = result < 0 ? 0 : wanted;
        if (result < 0) {
            walk->failed_broker = copy->file->broker;
            return result;
        }
    }
    *bytes = part + (position - copy->position);
    return 0;
}

static int sum_body(struct weir_walk *walk, uint32_t copy, uint32_t position, uint32_t size,
                    uint32_t *sum)
{
    *sum = WEIR_CRC_START;
    for (uint32_t done = 0; done < size;) {
        const uint8_t *bytes = NULL;
        const uint32_t piece = (uint32_t)weir_min(size - done, part_size(walk));
        const int result = peek(walk, copy, position + done, piece, &bytes);
        if (result < 0) {
            return result;
        }
        *sum = weir_crc32c_words(walk->storage->has_fast_crc, *sum, bytes, piece);
        done += piece;
    }
    return 0;
}

static bool may_come_next(const struct weir_walk *walk, uint32_t index, uint32_t position)
{
    /* An index that is too low wraps round. */
    return index - walk->next.index <= (position - walk->next.position) / WEIR_BATCHED_LEAST &&
           index < walk->span;
}

/* Returns 1 if the copy has a record here that can come next: of `batch`, or else a lone one. */
static int probe_record(struct weir_walk *walk, uint32_t copy, uint32_t position,
                        const struct weir_batch_header *batch, uint32_t limit)
{
    const uint32_t head_size = batch != NULL ? WEIR_BATCHED_HEAD : WEIR_RECORD_HEAD;
    const uint8_t *bytes = NULL;
    uint8_t head[WEIR_RECORD_LEAST];
    uint32_t sum = 0;
    if (position + head_size + WEIR_BODY_HEAD > limit) {
        return 0;
    }
    int result = peek(walk, copy, position, head_size + WEIR_BODY_HEAD, &bytes);
    if (result < 0) {
        return result;
    }
    const struct weir_record record = batch != NULL ? weir_batched_read_head(bytes, batch)
                                                    : weir_lone_read_head(bytes, walk->salt);
    if (!may_come_next(walk, record.index, position) || record.body_size == 0 ||
        record.body_size > limit - position - head_size ||
        (batch != NULL && !weir_batch_holds(batch, record.index))) {
        return 0;
    }
    memcpy(head, bytes, head_size + WEIR_BODY_HEAD);
    result = sum_body(walk, copy, position + head_size, record.body_size, &sum);
    if (result < 0 ||
        !(batch != NULL ? weir_batched_verifies(head, batch->key, sum)
                        : weir_lone_verifies(walk->storage->has_fast_crc, head, walk->salt, sum))) {
        return result;
    }
    walk->record = record;
    walk->extent = (struct weir_extent){position, head_size + record.body_size, copy};
    walk->timestamp_ns = weir_body_timestamp(head + head_size);
    walk->check = weir_load32(head);
    walk->broker = walk->copies[copy].file->broker;
    walk->is_batched = batch != NULL;
    walk->record_span = 1;
    return 1;
}

/* Returns 1 if the copy has a header here that can come next. */
static int probe_header(struct weir_walk *walk, uint32_t copy, uint32_t position,
                        struct weir_batch_header *batch)
{
    const uint8_t *bytes = NULL;
    if (position + WEIR_BATCH_HEADER > walk->limit) {
        return 0;
    }
    const int result = peek(walk, copy, position, WEIR_BATCH_HEADER, &bytes);
    if (result < 0) {
        return result;
    }
    return may_come_next(walk, weir_record_index(bytes, walk->salt), position) &&
           weir_batch_read_header(walk->storage->has_fast_crc, bytes, walk->salt, batch);
}

/* Returns 1 if the copy has a pack here that can come next. */
static int probe_pack(struct weir_walk *walk, uint32_t copy, uint32_t position)
{
    const uint8_t *bytes = NULL;
    struct weir_pack_header pack;
    uint32_t sum = 0;
    if (position + WEIR_PACK_HEADER > walk->limit) {
        return 0;
    }
    int result = peek(walk, copy, position, WEIR_PACK_HEADER, &bytes);
    if (result < 0 ||
        weir_record_index(bytes, walk->salt) - walk->next.index >= walk->span - walk->next.index ||
        !weir_pack_read_header(bytes, walk->salt, &pack) ||
        weir_pack_size(&pack) > walk->limit - position) {
        return result;
    }
    const uint32_t check = weir_load32(bytes);
    const uint32_t size = weir_pack_size(&pack);
    result = sum_body(walk, copy, position + WEIR_PACK_HEADER, size - WEIR_PACK_HEADER, &sum);
    if (result < 0 || sum != pack.sum) {
        return result;
    }
    walk->record = (struct weir_record){
        .origin.stored_ns = pack.stored_ns, .index = pack.first_index, .stored_size = size};
    walk->record_span = (uint32_t)weir_min(pack.span, walk->span - pack.first_index);
    walk->extent = (struct weir_extent){position, size, copy};
    walk->timestamp_ns = pack.latest_ns;
    walk->check = check;
    walk->broker = walk->copies[copy].file->broker;
    walk->is_batched = false;
    return 1;
}

static int probe_packs(struct weir_walk *walk, uint32_t position)
{
    int result = 0;
    for (uint32_t copy = 0; copy < walk->copy_count && result == 0; copy++) {
        result = probe_pack(walk, copy, position);
    }
    return result;
}

static uint32_t batch_end(const struct weir_walk *walk, uint32_t position,
                          const struct weir_batch_header *batch)
{
    return (uint32_t)weir_min((uint64_t)position + batch->size, walk->limit);
}

/*
 * Tries every copy at one position. A header whose first record fails counts only if no copy has
 * anything better, since it may be left from a write that was cut short.
 */
static int probe_records(struct weir_walk *walk, uint32_t position)
{
    const uint32_t end = batch_end(walk, walk->header.position, &walk->batch);
    struct weir_batch_header batch = walk->batch;
    struct weir_extent header = walk->header;
    for (uint32_t copy = 0; copy < walk->copy_count; copy++) {
        struct weir_batch_header found;
        int result = probe_record(walk, copy, position, &walk->batch, end);
        result = result != 0 ? result : probe_record(walk, copy, position, NULL, walk->limit);
        if (result != 0) {
            return result;
        }
        result = probe_header(walk, copy, position, &found);
        if (result > 0) {
            batch = found;
            header = (struct weir_extent){position, WEIR_BATCH_HEADER, copy};
            result = probe_record(walk, copy, position + WEIR_BATCH_HEADER, &batch,
                                  batch_end(walk, position, &batch));
        }
        if (result != 0) {
            walk->batch = batch;
            walk->header = header;
            return result;
        }
    }
    walk->batch = batch;
    walk->header = header;
    return 0;
}

static int probe(struct weir_walk *walk, uint32_t position)
{
    return walk->has_packs ? probe_packs(walk, position) : probe_records(walk, position);
}

int weir_walk_next(struct weir_walk *walk)
{
    const uint32_t stop = (uint32_t)weir_less(walk->limit, WEIR_BATCHED_LEAST - 1);
    uint32_t position = walk->next.position;
    if (walk->next.index >= walk->span || position >= stop) {
        return 0;
    }
    int result = probe(walk, position);
    for (position += 8; result == 0 && walk->searches && position < stop; position += 8) {
        result = probe(walk, position);
    }
    if (result <= 0) {
        return result;
    }
    walk->start = walk->is_batched
                      ? (struct weir_record_place){walk->batch.first_index, walk->header.position}
                      : (struct weir_record_place){walk->record.index, walk->extent.position};
    walk->next = (struct weir_record_place){walk->record.index + walk->record_span,
                                            walk->extent.position + walk->extent.size};
    walk->resume = walk->is_batched && weir_batch_holds(&walk->batch, walk->next.index)
                       ? walk->start
                       : walk->next;
    walk->is_borrowed = walk->extent.copy != 0 || (walk->is_batched && walk->header.copy != 0);
    return result;
}

static int write_extent(struct weir_walk *walk, struct weir_extent extent)
{
    int result = 0;
    for (uint32_t done = 0; done < extent.size && result == 0;) {
        const uint8_t *bytes = NULL;
        const uint32_t piece = (uint32_t)weir_min(extent.size - done, part_size(walk));
        result = peek(walk, extent.copy, extent.position + done, piece, &bytes);
        if (result == 0) {
            walk->failed_broker = weir_walk_file(walk)->broker;
            result =
                weir_file_write(weir_walk_file(walk)->fd, bytes, piece, extent.position + done);
        }
        done += piece;
    }
    return result;
}

int weir_walk_extras(struct weir_walk *walk, struct weir_extras *extras)
{
    const uint32_t body_at = walk->extent.position + walk->extent.size - walk->record.body_size;
    const uint8_t *bytes = NULL;
    int result = peek(walk, walk->extent.copy, body_at, WEIR_BODY_HEAD, &bytes);
    if (result < 0) {
        return result;
    }
    /* It may read differently than when it was verified. */
    const uint32_t at =
        (uint32_t)weir_min(WEIR_BODY_HEAD + weir_load16(bytes + 4), walk->record.body_size);
    const uint32_t size = (uint32_t)weir_min(weir_min(weir_load16(bytes + 6), WEIR_EXTRAS_MOST),
                                             walk->record.body_size - at);
    result = peek(walk, walk->extent.copy, body_at + at, size, &bytes);
    *extras = weir_extras_read(bytes, result < 0 ? 0 : size);
    return result;
}

int weir_walk_mend(struct weir_walk *walk)
{
    int result = 0;
    if (walk->is_batched && walk->header.copy != 0) {
        result = write_extent(walk, walk->header);
        walk->header.copy = 0;
    }
    return result < 0 || walk->extent.copy == 0 ? result : write_extent(walk, walk->extent);
}

int weir_walk_write_again(struct weir_walk *walk, uint32_t position)
{
    /* Its part of the buffer may be from before it was mended. */
    walk->copies[0].size = 0;
    return write_extent(walk, (struct weir_extent){position, walk->next.position - position, 0});
}
