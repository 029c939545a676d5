#include "log/encode.h"

#include "log/segment.h"
#include "os/cpu.h"
#include "ring/ring.h"

#define HOT static inline __attribute__((always_inline))

#define LOG_AHEAD_BYTES 4096U
#define RING_AHEAD_BYTES 1024U

struct encoding {
    struct weir_log *log;
    const struct weir_append *append;
    const struct weir_entry *next;
    const struct weir_entry *end;
    struct weir_entry peeked[2]; /* in place of a list that the append does not have */
    uint32_t most;               /* entries in all */
    struct weir_run run;         /* so far */
    uint8_t *out;                /* behind that */
    uint32_t room;
};

static struct encoding begin_encoding(struct weir_log *log, const struct weir_append *append,
                                      uint8_t *out, uint32_t room)
{
    const uint64_t allowed = weir_less(atomic_load(&log->topic_files->segment_messages),
                                       log->active->end - log->active->base);
    const uint32_t most =
        (uint32_t)weir_min(weir_max(append->count, append->unlisted.most), weir_max(allowed, 1));
    return (struct encoding){.log = log,
                             .append = append,
                             .next = append->entries,
                             .end = append->entries + weir_min(append->count, most),
                             .most = most,
                             .out = out,
                             .room = room};
}

static struct weir_record_place place_of(const struct encoding *encoding)
{
    const struct weir_segment *segment = encoding->log->active;
    return (struct weir_record_place){(uint32_t)(segment->end - segment->base) +
                                          encoding->run.count,
                                      segment->used + encoding->run.size};
}

static void advance(struct encoding *encoding, uint32_t count, uint32_t size, uint32_t head_bytes)
{
    encoding->run.count += count;
    encoding->run.size += size;
    encoding->run.frame_bytes += size - head_bytes;
    encoding->out += size;
    encoding->room -= size;
}

/* Returns whether an unlisted entry starts at `position`. */
HOT bool read_unlisted(const struct weir_append *append, uint32_t position, uint32_t number,
                       struct weir_entry *entry)
{
    if (position >= append->unlisted.stop || !weir_frame_is_plain(append->ring + position)) {
        return false;
    }
    const struct weir_frame frame = weir_frame_read(
        append->ring + position, append->origin.producer_id + append->origin.sequence + number);
    *entry = (struct weir_entry){position, frame.size, frame.checksum, (uint16_t)number, 0};
    return frame.size <= WEIR_UNLISTED_BYTES;
}

/* Moves `next` behind the run so far. Of unlisted entries, two are enough to begin a batch. */
static void find_next(struct encoding *encoding)
{
    const struct weir_append *append = encoding->append;
    if (!weir_append_has_unlisted(append)) {
        encoding->next = append->entries + encoding->run.count;
        return;
    }
    uint32_t position = append->entries->position + encoding->run.frame_bytes;
    uint32_t count = 0;
    while (count < 2 && encoding->run.count + count < encoding->most &&
           read_unlisted(append, position, encoding->run.count + count, &encoding->peeked[count])) {
        position += WEIR_FRAME_PREFIX + encoding->peeked[count++].size;
    }
    encoding->next = encoding->peeked;
    encoding->end = encoding->peeked + count;
}

static void encode_lone_head(struct encoding *encoding)
{
    const struct weir_log *log = encoding->log;
    const struct weir_entry *entry = encoding->next;
    const struct weir_record_place place = place_of(encoding);
    weir_index_note(log->index, place,
                    weir_body_timestamp(weir_entry_body(encoding->append, entry)));
    weir_lone_write_head(log->topic_files->storage->has_fast_crc, encoding->out, log->active->salt,
                         place.index, weir_entry_origin(encoding->append, entry), entry->sum);
}

static void encode_lone(struct encoding *encoding)
{
    const struct weir_entry *entry = encoding->next;
    encode_lone_head(encoding);
    memcpy(encoding->out + WEIR_RECORD_HEAD, weir_entry_body(encoding->append, entry), entry->size);
    advance(encoding, 1, WEIR_RECORD_HEAD + entry->size, WEIR_RECORD_HEAD - WEIR_FRAME_PREFIX);
}

/* A batch that is being filled, with copies of what the loops need: those can stay in registers. */
struct filling {
    struct weir_batch_header header;
    int64_t latest_ns;
    const uint8_t *ring;
    uint8_t *out;
    uint32_t room;
    uint32_t most_bytes;
    uint32_t first_number;
};

HOT bool has_room(const struct filling *batch, struct weir_entry entry)
{
    return WEIR_BATCHED_HEAD + entry.size <= batch->most_bytes - batch->header.size;
}

HOT void add_head(struct filling *batch, struct weir_entry entry)
{
    const int64_t timestamp_ns =
        weir_body_timestamp(batch->ring + entry.position + WEIR_FRAME_PREFIX);
    batch->latest_ns = timestamp_ns > batch->latest_ns ? timestamp_ns : batch->latest_ns;
    weir_batched_write_head(batch->out + batch->header.size, batch->header.key,
                            batch->header.count++, entry.number - batch->first_number, entry.sum);
    batch->header.size += WEIR_BATCHED_HEAD + entry.size;
}

HOT void add_record(struct filling *batch, struct weir_entry entry)
{
    uint8_t *const out = batch->out + batch->header.size;
    /* A reused segment has long left the processor's cache. */
    if (batch->room - batch->header.size > LOG_AHEAD_BYTES + WEIR_PREFETCH_REACH) {
        weir_prefetch_span(out + LOG_AHEAD_BYTES, WEIR_BATCHED_HEAD + entry.size, true);
    }
    add_head(batch, entry);
    memcpy(out + WEIR_BATCHED_HEAD, batch->ring + entry.position + WEIR_FRAME_PREFIX, entry.size);
}

HOT void add_listed(struct filling *batch, const struct weir_entry *next,
                    const struct weir_entry *end)
{
    for (; next < end && has_room(batch, *next); next++) {
        add_record(batch, *next);
    }
}

/* The bytes of the ring from the start of one entry to the end of a later one. */
static uint32_t span_of(const struct weir_entry *first, const struct weir_entry *last)
{
    return last->position + WEIR_BATCHED_HEAD + last->size - first->position;
}

static bool are_adjacent(const struct weir_entry *first, const struct weir_entry *last)
{
    return last->number - first->number == last - first && last->position > first->position;
}

/* Copies as many as fit in one piece, and then changes their heads. */
HOT void add_adjacent(struct filling *batch, const struct weir_entry *first,
                      const struct weir_entry *end)
{
    const uint32_t room = batch->most_bytes - WEIR_BATCH_HEADER;
    const struct weir_entry *last = first;
    while (end - last > 1) {
        const struct weir_entry *middle = last + (end - last) / 2;
        *(span_of(first, middle) <= room ? &last : &end) = middle;
    }
    memcpy(batch->out + WEIR_BATCH_HEADER, batch->ring + first->position, span_of(first, last));
    for (const struct weir_entry *next = first; next <= last; next++) {
        add_head(batch, *next);
    }
}

/* In one pass, the waits for the ring's memory and for the log's overlap. */
HOT void add_unlisted(struct filling *batch, const struct encoding *encoding)
{
    const struct weir_append append = *encoding->append;
    const uint32_t most = encoding->most;
    const uint32_t fetched_end =
        (uint32_t)weir_less(append.unlisted.stop, RING_AHEAD_BYTES + WEIR_PREFETCH_REACH);
    struct weir_entry entry = *encoding->next;
    do {
        if (entry.position < fetched_end) {
            weir_prefetch_span(append.ring + entry.position + RING_AHEAD_BYTES, entry.size, false);
        }
        add_record(batch, entry);
        if (append.copying == WEIR_COPY_AND_CLAIM) {
            weir_claim_span(append.ring + entry.position, WEIR_FRAME_PREFIX + entry.size);
        }
    } while (entry.number + 1U < most &&
             read_unlisted(&append, entry.position + WEIR_FRAME_PREFIX + entry.size,
                           entry.number + 1U, &entry) &&
             has_room(batch, entry));
}

static void encode_batch(struct encoding *encoding)
{
    const struct weir_log *log = encoding->log;
    const bool fast = log->topic_files->storage->has_fast_crc;
    const struct weir_record_place place = place_of(encoding);
    struct filling batch = {
        .header = weir_batch_begin(fast, log->active->salt, place.index,
                                   weir_entry_origin(encoding->append, encoding->next)),
        .latest_ns = INT64_MIN,
        .ring = encoding->append->ring,
        .out = encoding->out,
        .room = encoding->room,
        .most_bytes = (uint32_t)weir_min(encoding->room, WEIR_BATCH_BYTES),
        .first_number = encoding->next->number};
    if (weir_append_has_unlisted(encoding->append)) {
        add_unlisted(&batch, encoding);
    } else if (encoding->append->copying == WEIR_COPY_IN_BULK &&
               are_adjacent(encoding->next, encoding->end - 1)) {
        add_adjacent(&batch, encoding->next, encoding->end);
    } else {
        add_listed(&batch, encoding->next, encoding->end);
    }
    weir_index_note(log->index, place, batch.latest_ns);
    weir_batch_write_header(fast, encoding->out, log->active->salt, &batch.header);
    advance(encoding, batch.header.count, batch.header.size, WEIR_BATCH_HEADER);
}

static bool starts_batch(const struct encoding *encoding)
{
    const struct weir_entry *entry = encoding->next;
    return encoding->end - entry > 1 &&
           (uint64_t)WEIR_BATCH_HEADER + 2 * WEIR_BATCHED_HEAD + entry[0].size + entry[1].size <=
               weir_min(encoding->room, WEIR_BATCH_BYTES) &&
           atomic_load(&encoding->log->topic_files->storage->is_upgraded);
}

struct weir_run weir_encode_run(struct weir_log *log, const struct weir_append *append,
                                uint8_t *out, uint32_t room)
{
    struct encoding encoding = begin_encoding(log, append, out, room);
    for (find_next(&encoding);
         encoding.next < encoding.end && WEIR_RECORD_HEAD + encoding.next->size <= encoding.room;
         find_next(&encoding)) {
        if (starts_batch(&encoding)) {
            encode_batch(&encoding);
        } else {
            encode_lone(&encoding);
        }
    }
    return encoding.run;
}

struct weir_run weir_encode_head(struct weir_log *log, const struct weir_append *append,
                                 uint8_t *out)
{
    struct encoding encoding = begin_encoding(log, append, out, WEIR_RECORD_HEAD);
    encode_lone_head(&encoding);
    return (struct weir_run){1, WEIR_RECORD_HEAD + append->entries->size,
                             WEIR_FRAME_PREFIX + append->entries->size};
}
