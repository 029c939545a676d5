/* Reading one partition into a batch: records become messages, and holes become gaps. */
#include "consumer/consumer.h"

#include "base/sized.h"
#include "log/seek.h"
#include "quota/retention.h"

/* Folding delivers little, and a poll must still come back to look at the other partitions. */
#define FOLDED_PER_VIEW 4096U

void weir_batch_add(struct weir_consumer *consumer, struct weir_batch *batch,
                    const struct weir_message *message)
{
    uint8_t *out = batch->messages + batch->count++ * batch->stride;
    weir_sized_copy(out, batch->stride, message, sizeof *message);
    if (message->kind == WEIR_KIND_GAP) {
        consumer->stats.lost += message->count;
    } else {
        consumer->stats.delivered++;
        consumer->stats.folded += message->count - 1;
    }
}

/* One turn of a reader. */
struct reading {
    struct weir_message blank; /* has the topic, the partition and the tenure */
    uint64_t offset;           /* where it began */
    uint64_t limit;
    struct weir_moment now;
    struct weir_gap expired; /* the last such gap of this view */
    bool has_now;
    bool is_trusted;
};

/* The clocks are read once for a view, and only if it has a deadline. */
static bool is_past_deadline(const struct weir_consumer *consumer, struct reading *reading,
                             const struct weir_message *message)
{
    const uint8_t *deadline = weir_extras_of(message).deadline;
    if (deadline != NULL && !reading->has_now) {
        reading->now = weir_storage_now(&consumer->balancer->storage);
        reading->has_now = true;
    }
    return deadline != NULL && weir_deadline_left_ns(deadline, reading->now) == 0;
}

static void add_gap(struct weir_consumer *consumer, struct weir_batch *batch,
                    struct weir_message blank, const struct weir_gap *range)
{
    const struct weir_message gap = weir_gap_message(blank, range);
    weir_batch_add(consumer, batch, &gap);
}

/* Messages that have expired one after another in a view are one gap. */
static void add_expired(struct weir_consumer *consumer, struct weir_batch *batch,
                        struct reading *reading, uint64_t offset)
{
    const bool follows = reading->expired.to == offset && reading->expired.is_counted;
    const struct weir_gap range = {follows ? reading->expired.from : offset, offset + 1,
                                   WEIR_GAP_EXPIRED, true};
    if (follows) {
        batch->count--;
        consumer->stats.lost -= offset - range.from;
    }
    reading->expired = range;
    add_gap(consumer, batch, reading->blank, &range);
}

static void read_plain(struct weir_consumer *consumer, struct weir_scan *scan, uint64_t base,
                       struct reading *reading, struct weir_batch *batch)
{
    struct weir_message *messages = (struct weir_message *)(void *)batch->messages + batch->count;
    const size_t count = weir_scan_decode(
        scan, base, &reading->blank, messages,
        (size_t)weir_min(reading->limit - reading->offset, batch->capacity - batch->count));
    size_t at = scan->has_met_headers ? 0 : count;
    while (at < count && !is_past_deadline(consumer, reading, &messages[at])) {
        at++;
    }
    batch->count += at;
    consumer->stats.delivered += at;
    for (; at < count; at++) {
        const struct weir_message message = messages[at];
        if (is_past_deadline(consumer, reading, &message)) {
            add_expired(consumer, batch, reading, message.offset);
        } else {
            weir_batch_add(consumer, batch, &message);
        }
    }
}

/* Returns false if the message must wait. */
static bool pass_on(struct weir_consumer *consumer, struct weir_partition_reader *reader,
                    struct weir_message *message, struct weir_batch *batch)
{
    struct weir_message out[2] = {*message};
    int count = 1;
    if (consumer->fold != NULL) {
        reader->fold.read_end = message->offset;
        consumer->is_in_callback = true;
        count = (int)weir_fold_offer(consumer->fold, &reader->fold, message, batch->now_ns,
                                     message->offset < reader->caught_up_at,
                                     batch->capacity - batch->count, out);
        consumer->is_in_callback = false;
    } else if (consumer->has_dead_letters) {
        count = weir_poison_screen(consumer, reader, out, batch);
    }
    for (int at = 0; at < count; at++) {
        weir_batch_add(consumer, batch, &out[at]);
    }
    const bool is_taken = count == 0 || (count > 0 && out[count - 1].offset == message->offset);
    reader->fold.read_end = message->offset + is_taken;
    return is_taken;
}

/* Returns false if it stopped at a sound record. */
static bool read_screened(struct weir_consumer *consumer, struct weir_partition_reader *reader,
                          struct weir_scan *scan, uint64_t base, struct reading *reading,
                          struct weir_batch *batch)
{
    const uint64_t limit = weir_min(reading->limit, reading->offset + FOLDED_PER_VIEW);
    struct weir_record record;
    for (const uint8_t *body = NULL; weir_batch_is_open(batch) && base + scan->index < limit &&
                                     (body = weir_scan_peek(scan, &record)) != NULL;
         weir_scan_step(scan, body, &record)) {
        struct weir_message message;
        weir_record_decode(&message, body, &record, base + scan->index, &reading->blank);
        /* One whose attempts are used up belongs to the dead letters, however late. */
        if (is_past_deadline(consumer, reading, &message) &&
            (!consumer->has_dead_letters || weir_commit_attempts(&reader->commit, message.offset) <
                                                consumer->options.max_attempts)) {
            add_expired(consumer, batch, reading, message.offset);
            reader->fold.read_end = message.next_offset;
        } else if (!pass_on(consumer, reader, &message, batch)) {
            return false;
        }
    }
    return true;
}

/* Returns whether it moved, or stopped for a reason other than a bad record. */
static bool read_view(struct weir_consumer *consumer, struct weir_partition_reader *reader,
                      struct weir_view *view, struct reading reading, struct weir_batch *batch)
{
    struct weir_scan scan = weir_cursor_scan(&reader->cursor, view, reading.is_trusted);
    const size_t count = batch->count;
    bool may_go_on = true;
    reading.limit = weir_min(reading.limit, view->end);
    if (consumer->fold == NULL && !consumer->has_dead_letters &&
        batch->stride == sizeof(struct weir_message)) {
        read_plain(consumer, &scan, view->base, &reading, batch);
    } else {
        may_go_on = read_screened(consumer, reader, &scan, view->base, &reading, batch);
    }
    const uint32_t taken = weir_cursor_advance(&reader->cursor, view, &scan);
    if (batch->count == count) {
        weir_view_end(view);
    } else if (view->segment != NULL) {
        consumer->view_count++;
    } else {
        consumer->buffer.used += taken;
    }
    batch->is_closed = batch->is_closed || consumer->view_count == WEIR_VIEWS;
    return taken > 0 || !may_go_on;
}

static uint64_t readable_end(const struct weir_consumer *consumer, const struct weir_log *log,
                             const struct weir_partition_reader *reader, uint64_t end)
{
    const bool wants_durable = (consumer->options.flags & WEIR_CONSUMER_DURABLE) != 0;
    const uint64_t stop = reader->is_leaving ? 0 : reader->stop;
    return weir_min(wants_durable ? weir_min(end, atomic_load(&log->durable)) : end, stop);
}

static void track_catching_up(struct weir_consumer *consumer, struct weir_partition_reader *reader,
                              uint64_t limit)
{
    const uint64_t threshold = consumer->options.catch_up_messages;
    if (reader->caught_up_at != 0 &&
        reader->cursor.offset >= weir_min(reader->caught_up_at, limit)) {
        reader->caught_up_at = 0;
        weir_fold_close(consumer->fold, &reader->fold);
    } else if (reader->caught_up_at == 0 && threshold != 0 &&
               weir_less(limit, reader->cursor.offset) >= threshold) {
        reader->caught_up_at = limit;
    }
}

/* Takes one view or one gap. Returns 1 if it did, and 0 if the reader can give nothing now. */
static int read_once(struct weir_consumer *consumer, struct weir_partition_reader *reader,
                     struct reading *reading, struct weir_batch *batch, struct weir_error *error)
{
    weir_assert(consumer->view_count < WEIR_VIEWS);
    struct weir_log *log = weir_reader_log(reader);
    struct weir_cursor *cursor = &reader->cursor;
    struct weir_view *view = &consumer->views[consumer->view_count];
    const size_t most = consumer->fold != NULL ? FOLDED_PER_VIEW : batch->capacity - batch->count;
    struct weir_gap gap = {0};
    int outcome = WEIR_READ_AGAIN;
    consumer->buffer.pack = &reader->source->pack;
    for (uint32_t tries = 0; outcome == WEIR_READ_AGAIN; tries++) {
        if (tries == WEIR_READ_TRIES) {
            return weir_log_fail_unsteady(log, error);
        }
        outcome = weir_log_read(log, cursor, most, &consumer->buffer, view, &gap, error);
        if (outcome == WEIR_READ_VIEW) {
            if (read_view(consumer, reader, view, *reading, batch)) {
                return 1;
            }
            outcome = weir_log_find_sound_record(log, cursor, &gap, error);
            cursor->wants_copy = tries > 0;
        }
    }
    if (outcome == WEIR_READ_GAP) {
        weir_cursor_pass_gap(cursor, &gap, reading->limit);
        reader->fold.read_end = gap.to;
        add_gap(consumer, batch, reading->blank, &gap);
    }
    return outcome < 0 ? outcome : outcome == WEIR_READ_GAP;
}

static bool is_within_pack(const struct weir_partition_reader *reader, uint64_t limit)
{
    return reader->cursor.offset < limit &&
           weir_open_pack_holds(&reader->source->pack, reader->partition, reader->cursor.offset);
}

/* The same, but goes on within a pack, where messages and gaps may alternate. */
static int read_some(struct weir_consumer *consumer, struct weir_partition_reader *reader,
                     struct reading *reading, struct weir_batch *batch, struct weir_error *error)
{
    const int code = read_once(consumer, reader, reading, batch, error);
    for (int further = code; further > 0 && reader->cursor.offset > reading->offset &&
                             weir_batch_is_open(batch) && is_within_pack(reader, reading->limit);) {
        reading->offset = reader->cursor.offset;
        further = read_once(consumer, reader, reading, batch, NULL);
    }
    return code;
}

/*
 * The store's owner retires expired segments, and reading then finds the gap. A read-only bus
 * cannot, so it adds the gap here. Returns whether it did.
 */
static bool pass_expired(struct weir_consumer *consumer, struct weir_partition_reader *reader,
                         const struct reading *reading, struct weir_batch *batch)
{
    struct weir_storage *storage = &consumer->balancer->storage;
    if (!storage->is_read_only) {
        (void)weir_retention_expire(&reader->source->topic->quota, reader->partition);
        return false;
    }
    const uint64_t end =
        weir_min(weir_log_skip_expired(weir_reader_log(reader), reading->offset), reading->limit);
    if (end == reading->offset) {
        return false;
    }
    weir_cursor_move(&reader->cursor, storage, end);
    reader->fold.read_end = end;
    add_gap(consumer, batch, reading->blank,
            &(struct weir_gap){reading->offset, end, WEIR_GAP_EXPIRED, true});
    return true;
}

/* The consumer remembers only the earliest retry, so a reader reminds it of a later one. */
static bool awaits_retry(struct weir_consumer *consumer, const struct weir_partition_reader *reader)
{
    if (reader->retry_ns == 0 || reader->retry_ns <= weir_clock_now_ns()) {
        return false;
    }
    consumer->retry_ns = weir_clock_earlier(consumer->retry_ns, reader->retry_ns);
    return true;
}

/* Reads from a reader that has something to give. Returns a weir_reader_outcome. */
static int read_available(struct weir_consumer *consumer, struct weir_partition_reader *reader,
                          struct reading *reading, struct weir_batch *batch,
                          struct weir_error *error)
{
    const struct weir_log *log = weir_reader_log(reader);
    const uint64_t first = reading->offset;
    if (reader->owes_gap) {
        reader->owes_gap = false;
        add_gap(consumer, batch, reading->blank,
                &(struct weir_gap){first, first, WEIR_GAP_DELETED, false});
        return WEIR_READER_MAY_HAVE_MORE;
    }
    if (atomic_load(&log->topic_files->max_age_ns) != 0 &&
        pass_expired(consumer, reader, reading, batch)) {
        return WEIR_READER_MAY_HAVE_MORE;
    }
    const size_t count = batch->count;
    const int code = read_some(consumer, reader, reading, batch, error);
    if (consumer->has_dead_letters) {
        reader->is_rejected = false;
        reader->batch_start = first;
        weir_poison_record(consumer, reader);
    }
    if (consumer->fold != NULL) {
        track_catching_up(consumer, reader, reading->limit);
    }
    /* A suspect comes alone, and a copy may need all the memory that the batch has for copies. */
    if (count > 0 && batch->count == count &&
        (code == 0 ? weir_log_serving(log) != 0 : code > 0 && batch->is_closed)) {
        return WEIR_READER_CROWDED_OUT;
    }
    if (code <= 0) {
        return code;
    }
    if (reader->cursor.offset > first && is_within_pack(reader, reading->limit)) {
        return WEIR_READER_WITHIN_PACK;
    }
    return reader->cursor.offset < reading->limit ? WEIR_READER_MAY_HAVE_MORE
                                                  : WEIR_READER_EXHAUSTED;
}

int weir_reader_read(struct weir_consumer *consumer, struct weir_partition_reader *reader,
                     struct weir_batch *batch, bool has_drained, struct weir_error *error)
{
    const struct weir_log *log = weir_reader_log(reader);
    const uint64_t end = atomic_load(&log->end);
    const uint64_t limit = readable_end(consumer, log, reader, end);
    const uint64_t first = reader->cursor.offset;
    const bool is_trusted = has_drained && first >= reader->seen_end;
    reader->seen_end = end;
    if (consumer->fold != NULL) {
        track_catching_up(consumer, reader, limit);
    }
    if ((first >= limit && !reader->owes_gap) || awaits_retry(consumer, reader)) {
        return WEIR_READER_EXHAUSTED;
    }
    struct reading reading = {.blank = {.topic = reader->source->name,
                                        .partition = reader->partition,
                                        .tenure = reader->tenure},
                              .offset = first,
                              .limit = limit,
                              .is_trusted = is_trusted};
    const int outcome = read_available(consumer, reader, &reading, batch, error);
    weir_reader_set_moved(reader);
    return outcome;
}
