/* Moving a consumer's cursors, and committing them. */
#include "consumer/consumer.h"

static bool is_stalled(const struct weir_consumer *consumer)
{
    return atomic_load(&consumer->member.presence) == WEIR_MEMBER_STALLED;
}

static int commit_reader(struct weir_consumer *consumer, struct weir_partition_reader *reader,
                         uint64_t offset, struct weir_error *error)
{
    const uint32_t flags = reader->owes_gap ? WEIR_COMMIT_REPLACED : 0;
    if (consumer->fold != NULL) {
        offset = weir_min(offset, weir_fold_lowest_held(consumer->fold, &reader->fold));
    }
    if (offset == reader->commit.offset && flags == reader->commit.flags && !is_stalled(consumer)) {
        return WEIR_OK;
    }
    reader->commit.offset = offset;
    reader->commit.flags = flags;
    if (reader->commit.on_trial <= offset) {
        reader->commit.on_trial = 0;
    }
    return weir_reader_store(consumer, reader)
               ? WEIR_OK
               : weir_reader_fail_fenced(reader->source, reader->partition, error);
}

static int check_committer(const struct weir_consumer *consumer, struct weir_error *error)
{
    const int code = weir_consumer_check(consumer, false, error);
    return code == WEIR_OK && consumer->client.info.subject[0] == '\0'
               ? weir_fail(error, WEIR_E_INVALID,
                           "a consumer without a group has nothing to commit to")
               : code;
}

static int commit_source(struct weir_consumer *consumer, struct weir_source *source,
                         struct weir_error *error)
{
    struct weir_bitset_lap lap = weir_bitset_lap_from(0);
    int code = WEIR_OK;
    /* A stalled member is told of its loss even if it has nothing new to commit. */
    for (uint32_t at = 0; at < source->reader_count && is_stalled(consumer); at++) {
        weir_reader_set_moved(source->readers[at]);
    }
    for (uint32_t partition = 0; weir_bitset_take(&source->moved, &lap, &partition);) {
        struct weir_partition_reader *reader = weir_source_reader(source, partition);
        if (reader == NULL) {
            continue;
        }
        if (commit_reader(consumer, reader, reader->cursor.offset, error) < 0) {
            code = WEIR_E_FENCED;
        }
        if (reader->commit.offset != reader->cursor.offset) {
            /* Repeats hold it back, and their summary comes without a read. */
            weir_reader_set_moved(reader);
        }
    }
    return code;
}

int weir_consumer_commit(struct weir_consumer *consumer, struct weir_error *error)
{
    int code = check_committer(consumer, error);
    if (code < 0) {
        return code;
    }
    for (uint32_t at = 0; at < consumer->source_count; at++) {
        if (commit_source(consumer, &consumer->sources[at], error) < 0) {
            code = WEIR_E_FENCED;
        }
    }
    return code;
}

int weir_consumer_commit_through(struct weir_consumer *consumer, const struct weir_message *message,
                                 struct weir_error *error)
{
    struct weir_partition_reader *reader = NULL;
    int code = check_committer(consumer, error);
    if (code < 0 || (code = weir_consumer_find_reader(consumer, message, &reader, error)) < 0) {
        return code;
    }
    const uint64_t reach = consumer->fold == NULL
                               ? message->next_offset
                               : weir_fold_reach(consumer->fold, &reader->fold, message);
    const uint64_t offset = weir_min(reach, reader->cursor.offset);
    return commit_reader(consumer, reader, weir_max(reader->commit.offset, offset), error);
}

/* A change to some of a consumer's readers. */
struct move {
    const char *topic;
    uint32_t partition;
    uint32_t whence;
    int64_t target;
    uint64_t stop;
    int (*apply)(struct weir_consumer *consumer, struct weir_partition_reader *reader,
                 const struct move *move, struct weir_error *error);
};

static int move_reader(struct weir_consumer *consumer, struct weir_partition_reader *reader,
                       const struct move *move, struct weir_error *error)
{
    weir_reader_set_ready(reader);
    return move->apply(consumer, reader, move, error);
}

static int move_source(struct weir_consumer *consumer, struct weir_source *source,
                       const struct move *move, struct weir_error *error)
{
    int code = WEIR_OK;
    if (move->partition == WEIR_ALL_PARTITIONS) {
        for (uint32_t at = 0; at < source->reader_count && code == WEIR_OK; at++) {
            code = move_reader(consumer, source->readers[at], move, error);
        }
        return code;
    }
    code = weir_topic_check_partition(source->topic, move->partition, error);
    if (code < 0) {
        return code;
    }
    struct weir_partition_reader *reader = weir_source_reader(source, move->partition);
    return reader == NULL ? weir_reader_fail_fenced(source, move->partition, error)
                          : move_reader(consumer, reader, move, error);
}

static int move_readers(struct weir_consumer *consumer, const struct move *move,
                        struct weir_error *error)
{
    struct weir_source *named = NULL;
    int code = move->topic == NULL
                   ? WEIR_OK
                   : weir_consumer_find_source(consumer, move->topic, &named, error);
    for (uint32_t at = 0; at < consumer->source_count && code == WEIR_OK; at++) {
        struct weir_source *source = &consumer->sources[at];
        if ((named == NULL || named == source) && source->topic != NULL) {
            code = move_source(consumer, source, move, error);
        }
    }
    if (consumer->has_fd && move->stop != 0) {
        weir_waiter_signal(weir_consumer_waiter(consumer));
    }
    return code;
}

static int plan_seek(struct weir_consumer *consumer, struct weir_partition_reader *reader,
                     const struct move *move, struct weir_error *error)
{
    (void)consumer;
    return weir_topic_resolve(reader->source->topic, reader->partition, move->whence, move->target,
                              &reader->seek_to, error);
}

static int finish_seek(struct weir_consumer *consumer, struct weir_partition_reader *reader,
                       const struct move *move, struct weir_error *error)
{
    (void)move;
    (void)error;
    if (consumer->fold != NULL) {
        weir_fold_forget(consumer->fold, &reader->fold);
    }
    weir_cursor_move(&reader->cursor, &consumer->balancer->storage, reader->seek_to);
    weir_poison_forgive(reader);
    reader->caught_up_at = 0;
    reader->retry_ns = 0;
    reader->batch_start = UINT64_MAX;
    reader->owes_gap = false;
    weir_reader_set_moved(reader);
    return WEIR_OK;
}

int weir_consumer_seek(struct weir_consumer *consumer, const char *topic, uint32_t partition,
                       uint32_t whence, int64_t target, struct weir_error *error)
{
    /* In two passes, so that a seek that fails for one partition moves none. */
    struct move move = {topic, partition, whence, target, UINT64_MAX, plan_seek};
    int code = weir_consumer_check(consumer, true, error);
    if (code < 0 || (code = move_readers(consumer, &move, error)) < 0) {
        return code;
    }
    weir_consumer_release(consumer);
    move.apply = finish_seek;
    return move_readers(consumer, &move, error);
}

static int set_stop(struct weir_consumer *consumer, struct weir_partition_reader *reader,
                    const struct move *move, struct weir_error *error)
{
    (void)consumer;
    (void)error;
    reader->stop = move->stop;
    return WEIR_OK;
}

int weir_consumer_stop_at(struct weir_consumer *consumer, const char *topic, uint32_t partition,
                          uint64_t offset, struct weir_error *error)
{
    const struct move move = {
        .topic = topic, .partition = partition, .stop = offset, .apply = set_stop};
    const int code = weir_consumer_check(consumer, true, error);
    return code < 0 ? code : move_readers(consumer, &move, error);
}

static int close_reader_windows(struct weir_consumer *consumer,
                                struct weir_partition_reader *reader, const struct move *move,
                                struct weir_error *error)
{
    (void)move;
    (void)error;
    weir_fold_close(consumer->fold, &reader->fold);
    return WEIR_OK;
}

void weir_consumer_close_windows(struct weir_consumer *consumer)
{
    const struct move move = {
        .partition = WEIR_ALL_PARTITIONS, .stop = UINT64_MAX, .apply = close_reader_windows};
    if (weir_consumer_check(consumer, true, NULL) == WEIR_OK && consumer->fold != NULL) {
        (void)move_readers(consumer, &move, NULL);
    }
}
