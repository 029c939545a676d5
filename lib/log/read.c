#include "log/read.h"

#include "log/follow.h"
#include "log/retire.h"
#include "log/seek.h"
#include "log/segment.h"
#include "log/walk.h"
#include "os/file.h"
#include "os/spin.h"

#define READ_BUFFER_BYTES (128 * WEIR_KIB)
#define GUESSED_RECORD_BYTES 512U

static bool is_idler(const struct weir_broker *left, const struct weir_broker *right)
{
    const uint32_t left_readers = atomic_load(&left->readers);
    const uint32_t right_readers = atomic_load(&right->readers);
    if (left_readers != right_readers) {
        return left_readers < right_readers;
    }
    return atomic_load(&left->read_bytes) < atomic_load(&right->read_bytes);
}

uint32_t weir_storage_idlest_broker(const struct weir_storage *storage, uint32_t brokers)
{
    weir_assert(brokers != 0);
    uint32_t best = weir_bit_first(brokers);
    for (brokers &= brokers - 1; brokers != 0; brokers &= brokers - 1) {
        const uint32_t broker = weir_bit_first(brokers);
        if (is_idler(&storage->brokers[broker], &storage->brokers[best])) {
            best = broker;
        }
    }
    return best;
}

static void set_source(struct weir_cursor *cursor, struct weir_storage *storage, uint32_t source)
{
    if (cursor->source != 0) {
        weir_broker_count_reader(&storage->brokers[weir_bit_first(cursor->source)], false);
    }
    cursor->source = source;
    if (source != 0) {
        weir_broker_count_reader(&storage->brokers[weir_bit_first(source)], true);
    }
}

void weir_cursor_move(struct weir_cursor *cursor, struct weir_storage *storage, uint64_t offset)
{
    set_source(cursor, storage, 0);
    *cursor = (struct weir_cursor){.offset = offset};
}

static int give_gap(const struct weir_log *log, const struct weir_cursor *cursor, uint64_t to,
                    struct weir_gap *gap)
{
    *gap = weir_losses_explain(&log->losses, cursor->offset, to, atomic_load(&log->start));
    return WEIR_READ_GAP;
}

/* Gives the segment that holds the cursor's offset, or says why there is none. */
static int find_segment(struct weir_log *log, const struct weir_cursor *cursor,
                        struct weir_segment **segment, struct weir_gap *gap)
{
    if (cursor->offset >= atomic_load(&log->end) || weir_log_serving(log) == 0) {
        return WEIR_READ_NOTHING;
    }
    if (cursor->offset < atomic_load(&log->start)) {
        return give_gap(log, cursor, atomic_load(&log->start), gap);
    }
    const bool is_active = log->active != NULL && cursor->offset >= log->active->base;
    const uint32_t count = atomic_load(&log->count);
    const uint32_t index = is_active ? count - 1 : weir_log_find(log, cursor->offset);
    if (index >= count) {
        return give_gap(log, cursor, atomic_load(&log->end), gap);
    }
    *segment = weir_log_segment(log, index);
    if (cursor->offset < (*segment)->base) {
        return give_gap(log, cursor, (*segment)->base, gap);
    }
    return WEIR_READ_VIEW;
}

/* A reader in another process holds no pin, so a record that fails may have been retired. */
static bool was_retired_by_owner(struct weir_log *log, const struct weir_segment *segment)
{
    struct weir_storage *storage = log->topic_files->storage;
    uint64_t size = 0;
    for (uint32_t rest = segment->present & atomic_load(&storage->online); rest != 0;
         rest &= rest - 1) {
        if (weir_file_size(weir_storage_broker_fd(storage, weir_bit_first(rest)),
                           weir_segment_path(log, segment).text, &size) == -ENOENT) {
            return storage->is_read_only;
        }
    }
    /* With no copy at all, it was retired between being listed and being measured. */
    return storage->is_read_only && segment->present == 0;
}

static int walk_to_cursor(struct weir_walk *walk, struct weir_log *log,
                          struct weir_segment *segment, const struct weir_cursor *cursor)
{
    const uint32_t record = (uint32_t)weir_min(cursor->offset - segment->base, UINT32_MAX);
    struct weir_record_place from = {record, cursor->position};
    int result = 0;
    walk->failed_broker = segment->present == 0 ? 0 : weir_bit_first(segment->present);
    const bool is_placed = cursor->salt == segment->salt && cursor->position != 0 &&
                           !weir_segment_is_rewritten(segment);
    if (!is_placed) {
        struct weir_index index;
        /* Without an index, the walk from the start finds out which copy is failing. */
        from = WEIR_FIRST_RECORD;
        if (record > 0 && weir_log_index(log, segment, &index) == 0) {
            from = weir_index_find(&index, record);
        }
    }
    result = weir_walk_start(walk, log, segment, UINT32_MAX, cursor->source, from);
    if (result < 0) {
        return result;
    }
    if (is_placed && weir_batch_holds(&cursor->batch, record)) {
        weir_walk_enter(walk, &cursor->batch);
    }
    do {
        result = weir_walk_next(walk);
    } while (result > 0 && walk->next.index <= record);
    weir_walk_end(walk);
    return result;
}

static int find_sound_record(struct weir_log *log, struct weir_segment *segment,
                             struct weir_cursor *cursor, struct weir_gap *gap,
                             struct weir_error *error)
{
    struct weir_storage *storage = log->topic_files->storage;
    struct weir_walk walk;
    const int result = walk_to_cursor(&walk, log, segment, cursor);
    if (result < 0 && weir_log_serving(log) == 0) {
        return WEIR_READ_NOTHING;
    }
    if (result < 0) {
        const int code =
            weir_segment_fail_over(log, segment, walk.failed_broker, result, "read", error);
        return code < 0 ? code : WEIR_READ_AGAIN;
    }
    const uint64_t found = result > 0 ? segment->base + walk.record.index : segment->end;
    if (found > cursor->offset && was_retired_by_owner(log, segment)) {
        const uint64_t start = atomic_load(&log->start);
        const uint32_t replacements = atomic_load(&log->replacements);
        const int code = weir_log_follow_locked(log, error);
        if (code < 0 || atomic_load(&log->start) > start ||
            atomic_load(&log->replacements) != replacements) {
            return code < 0 ? code : WEIR_READ_AGAIN;
        }
        return give_gap(log, cursor, found, gap);
    }
    if (result > 0 && walk.is_borrowed && !storage->is_read_only) {
        segment->needs_mending = true;
        weir_log_ask_repair(log, segment->present);
    }
    if (found > cursor->offset) {
        (void)give_gap(log, cursor, found, gap);
    }
    const bool is_on_record = result > 0 && (found <= cursor->offset || gap->to == found);
    cursor->salt = segment->salt;
    cursor->position = is_on_record ? walk.extent.position : 0;
    cursor->size = is_on_record ? walk.extent.size : 0;
    cursor->batch = is_on_record && walk.is_batched ? walk.batch : (struct weir_batch_header){0};
    set_source(cursor, storage, is_on_record ? weir_bit(walk.broker) : 0);
    return found > cursor->offset ? WEIR_READ_GAP : WEIR_READ_AGAIN;
}

int weir_log_find_sound_record(struct weir_log *log, struct weir_cursor *cursor,
                               struct weir_gap *gap, struct weir_error *error)
{
    struct weir_segment *segment = NULL;
    weir_lock(&log->lock);
    int outcome = find_segment(log, cursor, &segment, gap);
    if (outcome == WEIR_READ_VIEW) {
        outcome = find_sound_record(log, segment, cursor, gap, error);
    }
    weir_unlock(&log->lock);
    return outcome;
}

/* Returns how many bytes a copy may take: 0 if it must wait for the next batch. */
static size_t make_room(struct weir_read_buffer *buffer, size_t needed)
{
    if (buffer->used == 0 && buffer->capacity < needed) {
        const size_t capacity = (size_t)weir_max(needed, READ_BUFFER_BYTES);
        uint8_t *bytes = weir_sys_allocate(capacity);
        if (bytes != NULL) {
            weir_sys_free(buffer->bytes);
            buffer->bytes = bytes;
            buffer->capacity = capacity;
        }
    }
    return buffer->capacity - buffer->used < needed ? 0 : buffer->capacity - buffer->used;
}

static int copy_out(struct weir_log *log, struct weir_segment *segment,
                    const struct weir_cursor *cursor, size_t most, struct weir_read_buffer *buffer,
                    struct weir_view *view)
{
    const size_t needed = (size_t)weir_max(cursor->size, WEIR_RECORD_LEAST);
    const size_t room = make_room(buffer, needed);
    if (room == 0) {
        return buffer->used == 0 ? -ENOMEM : WEIR_READ_NOTHING;
    }
    const uint64_t wanted =
        weir_max(needed, weir_min(most, READ_BUFFER_BYTES) * GUESSED_RECORD_BYTES);
    view->size = (uint32_t)weir_min(weir_min(view->size, room), wanted);
    view->bytes = buffer->bytes + buffer->used;
    const int result =
        weir_segment_read(log, segment, weir_bit_first(cursor->source),
                          buffer->bytes + buffer->used, view->size, cursor->position);
    return result < 0 ? result : WEIR_READ_VIEW;
}

static int open_view(struct weir_log *log, struct weir_segment *segment,
                     const struct weir_cursor *cursor, size_t most, struct weir_read_buffer *buffer,
                     struct weir_view *view)
{
    const uint32_t broker = weir_bit_first(cursor->source);
    *view = (struct weir_view){.log = log,
                               .size = (uint32_t)weir_less(segment->used, cursor->position),
                               .salt = segment->salt,
                               .base = segment->base,
                               .end = segment->end};
    if (cursor->wants_copy ||
        !atomic_load(&log->topic_files->storage->brokers[broker].is_readable_mapped) ||
        weir_segment_map(log, segment, broker, &view->mapping) < 0) {
        return copy_out(log, segment, cursor, most, buffer, view);
    }
    const size_t start = (size_t)weir_min(cursor->position, view->mapping->size);
    view->bytes = view->mapping->map + start;
    view->size = (uint32_t)weir_min(view->size, view->mapping->size - start);
    view->segment = segment;
    segment->pins++;
    return WEIR_READ_VIEW;
}

/* Leaves the cursor's position at the pack that follows. */
static int open_pack(struct weir_log *log, struct weir_segment *segment, struct weir_cursor *cursor,
                     struct weir_open_pack *pack, struct weir_view *view)
{
    *view = (struct weir_view){.log = log,
                               .salt = segment->salt,
                               .base = segment->base,
                               .end = segment->end,
                               .is_unpacked = true};
    if (pack->salt == segment->salt && weir_open_pack_holds(pack, log->partition, cursor->offset)) {
        return WEIR_READ_VIEW;
    }
    const int result = cursor->position == 0
                           ? 0
                           : weir_open_pack_load(pack, log, segment, weir_bit_first(cursor->source),
                                                 cursor->position, cursor->offset);
    if (result <= 0) {
        return result < 0 ? result : -ENOENT;
    }
    cursor->position += weir_pack_size(&pack->header);
    return WEIR_READ_VIEW;
}

/* Not locked, since it may inflate. */
static int unpack(const struct weir_cursor *cursor, size_t most, struct weir_read_buffer *buffer,
                  struct weir_view *view, struct weir_gap *gap, struct weir_error *error)
{
    struct weir_message first;
    weir_open_pack_seek(buffer->pack, cursor->offset, &first);
    if (first.kind == WEIR_KIND_GAP) {
        *gap =
            (struct weir_gap){cursor->offset, weir_min(view->base + first.next_offset, view->end),
                              first.reason, first.count != 0};
        return WEIR_READ_GAP;
    }
    const size_t room = make_room(buffer, weir_pack_record_size(&first));
    if (room == 0) {
        return buffer->used == 0 ? weir_fail_memory(error) : WEIR_READ_NOTHING;
    }
    view->bytes = buffer->bytes + buffer->used;
    view->size =
        (uint32_t)weir_open_pack_copy(buffer->pack, most, buffer->bytes + buffer->used, room);
    return WEIR_READ_VIEW;
}

static int read_segment(struct weir_log *log, struct weir_segment *segment,
                        struct weir_cursor *cursor, size_t most, struct weir_read_buffer *buffer,
                        struct weir_view *view, struct weir_gap *gap, struct weir_error *error)
{
    struct weir_storage *storage = log->topic_files->storage;
    const uint32_t sources = segment->present & weir_log_serving(log);
    if (cursor->salt != segment->salt) {
        const uint32_t position = cursor->offset == segment->base ? WEIR_SEGMENT_HEADER : 0;
        weir_cursor_move(cursor, storage, cursor->offset);
        cursor->salt = segment->salt;
        cursor->position = position;
    }
    if ((cursor->source & segment->present & atomic_load(&storage->online)) == 0) {
        set_source(cursor, storage, 0);
        set_source(cursor, storage,
                   sources == 0 ? 0 : weir_bit(weir_storage_idlest_broker(storage, sources)));
    }
    int result = -ENOENT;
    if (cursor->source != 0 && weir_segment_is_rewritten(segment)) {
        result = open_pack(log, segment, cursor, buffer->pack, view);
    } else if (cursor->source != 0 && cursor->position != 0) {
        result = open_view(log, segment, cursor, most, buffer, view);
    }
    if (result == -ENOENT) {
        /* Its place is unknown, or a file is gone, which the walk leaves out once it is not cached.
         */
        return find_sound_record(log, segment, cursor, gap, error);
    }
    if (result >= 0) {
        return result;
    }
    const int code =
        weir_segment_fail_over(log, segment, weir_bit_first(cursor->source), result, "read", error);
    return code < 0 ? code : WEIR_READ_AGAIN;
}

int weir_log_read(struct weir_log *log, struct weir_cursor *cursor, size_t most,
                  struct weir_read_buffer *buffer, struct weir_view *view, struct weir_gap *gap,
                  struct weir_error *error)
{
    struct weir_segment *segment = NULL;
    weir_lock_spinning(&log->lock);
    int outcome = find_segment(log, cursor, &segment, gap);
    if (outcome == WEIR_READ_VIEW) {
        outcome = read_segment(log, segment, cursor, most, buffer, view, gap, error);
    } else if (outcome == WEIR_READ_GAP) {
        cursor->position = 0;
        cursor->salt = 0;
    }
    weir_unlock(&log->lock);
    return outcome == WEIR_READ_VIEW && view->is_unpacked
               ? unpack(cursor, most, buffer, view, gap, error)
               : outcome;
}

void weir_view_end(struct weir_view *view)
{
    struct weir_log *log = view->log;
    if (view->segment == NULL) {
        return;
    }
    struct weir_cache *cache = &log->topic_files->storage->cache;
    weir_lock_spinning(&log->lock);
    /* Read to its end. In a long backlog nobody is likely to be back soon. */
    if (view->size == 0 && view->segment != log->active &&
        !atomic_load(&log->topic_files->is_resident)) {
        weir_cache_forget(cache, &view->segment->handles, UINT32_MAX, true);
    }
    weir_cache_release(cache, view->mapping);
    weir_log_unpin(log, view->segment);
    weir_unlock(&log->lock);
    view->segment = NULL;
}

struct weir_scan weir_cursor_scan(const struct weir_cursor *cursor, const struct weir_view *view,
                                  bool is_trusted)
{
    return (struct weir_scan){.next = view->bytes,
                              .left = view->size,
                              .index = (uint32_t)(cursor->offset - view->base),
                              .salt = view->salt,
                              .is_trusted =
                                  view->is_unpacked || (is_trusted && view->segment != NULL),
                              .has_fast_crc = view->log->topic_files->storage->has_fast_crc,
                              .batch = cursor->batch};
}

uint32_t weir_cursor_advance(struct weir_cursor *cursor, struct weir_view *view,
                             const struct weir_scan *scan)
{
    struct weir_storage *storage = view->log->topic_files->storage;
    const uint32_t bytes = view->size - scan->left;
    view->size = scan->left;
    if (bytes > 0) {
        cursor->offset = view->base + scan->index;
        cursor->position += view->is_unpacked ? 0 : bytes;
        cursor->batch = scan->batch;
        cursor->size = 0;
        cursor->wants_copy = false;
        cursor->hint = (struct weir_hint){
            .segment = view->segment, .mapping = view->mapping, .next = scan->next, .size = bytes};
        weir_broker_count_read(&storage->brokers[weir_bit_first(cursor->source)], bytes);
    }
    return bytes;
}

void weir_cursor_pass_gap(struct weir_cursor *cursor, struct weir_gap *gap, uint64_t limit)
{
    if (gap->to > limit && gap->is_counted) {
        gap->to = limit;
        cursor->position = 0;
    }
    cursor->offset = gap->to;
}

struct weir_message weir_gap_message(struct weir_message blank, const struct weir_gap *gap)
{
    blank.kind = WEIR_KIND_GAP;
    blank.reason = (uint16_t)gap->reason;
    blank.offset = gap->from;
    blank.first_offset = gap->from;
    blank.next_offset = gap->to;
    blank.count = gap->is_counted ? gap->to - gap->from : 0;
    return blank;
}

int weir_log_fail_unsteady(const struct weir_log *log, struct weir_error *error)
{
    return weir_fail(error, WEIR_E_IO, "%s reads differently each time", weir_log_path(log).text);
}
