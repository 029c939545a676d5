/* Moving a consumer's cursors. */
#include "consumer/consumer.h"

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
    reader->awaited_commit = 0;
    reader->next_commit = 0;
    reader->caught_up_at = 0;
    reader->retry_ns = 0;
    reader->batch_start = UINT64_MAX;
    reader->owes_gap = false;
    weir_reader_set_moved(reader);
    return WEIR_OK;
}

static int check_mover(const struct weir_consumer *consumer, struct weir_error *error)
{
    return weir_consumer_check(consumer, consumer == NULL || !consumer->is_gaining, error);
}

int weir_consumer_seek(struct weir_consumer *consumer, const char *topic, uint32_t partition,
                       uint32_t whence, int64_t target, struct weir_error *error)
{
    /* In two passes, so that a seek that fails for one partition moves none. */
    struct move move = {topic, partition, whence, target, UINT64_MAX, plan_seek};
    int code = check_mover(consumer, error);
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
    const int code = check_mover(consumer, error);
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
