/*
 * Committing a consumer's cursors: at once, or for a stage once its outputs are durable.
 *
 * A stage has up to two commits under way. The *awaited* one stays as it is until it counts. Later
 * ones gather in the *next*, since one that kept growing would never be durable.
 */
#include "consumer/consumer.h"

static bool is_stalled(const struct weir_consumer *consumer)
{
    return atomic_load(&consumer->member.presence) == WEIR_MEMBER_STALLED;
}

/* No commit passes a repeat that is not yet reported. */
static uint64_t hold_back(const struct weir_consumer *consumer,
                          struct weir_partition_reader *reader, uint64_t offset)
{
    return consumer->fold == NULL
               ? offset
               : weir_min(offset, weir_fold_lowest_held(consumer->fold, &reader->fold));
}

static int commit_reader(struct weir_consumer *consumer, struct weir_partition_reader *reader,
                         uint64_t offset, struct weir_error *error)
{
    const uint32_t flags = reader->owes_gap ? WEIR_COMMIT_REPLACED : 0;
    offset = hold_back(consumer, reader, offset);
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

typedef int reader_fn(struct weir_consumer *consumer, struct weir_partition_reader *reader,
                      struct weir_error *error);

static int visit_moved_in(struct weir_consumer *consumer, struct weir_source *source,
                          reader_fn *visit, struct weir_error *error)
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
        if (visit(consumer, reader, error) < 0) {
            code = WEIR_E_FENCED;
        }
        if (reader->commit.offset != reader->cursor.offset || weir_reader_is_staged(reader)) {
            /* Repeats or outputs hold it back, and let go without a read. */
            weir_reader_set_moved(reader);
        }
    }
    return code;
}

/* Visits the readers that may have something to commit. */
static int visit_moved(struct weir_consumer *consumer, reader_fn *visit, struct weir_error *error)
{
    int code = WEIR_OK;
    for (uint32_t at = 0; at < consumer->source_count; at++) {
        if (visit_moved_in(consumer, &consumer->sources[at], visit, error) < 0) {
            code = WEIR_E_FENCED;
        }
    }
    return code;
}

static int commit_delivered(struct weir_consumer *consumer, struct weir_partition_reader *reader,
                            struct weir_error *error)
{
    return commit_reader(consumer, reader, reader->cursor.offset, error);
}

int weir_consumer_commit(struct weir_consumer *consumer, struct weir_error *error)
{
    const int code = check_committer(consumer, error);
    return code < 0 ? code : visit_moved(consumer, commit_delivered, error);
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

static int stage_delivered(struct weir_consumer *consumer, struct weir_partition_reader *reader,
                           struct weir_error *error)
{
    const uint64_t offset = hold_back(consumer, reader, reader->cursor.offset);
    if (offset <= reader->commit.offset || is_stalled(consumer)) {
        /* It passes no message, so it need not wait. */
        return commit_reader(consumer, reader, offset, error);
    }
    reader->next_commit = offset;
    consumer->has_next_commit = true;
    if (reader->commit.on_trial == 0) {
        return WEIR_OK;
    }
    /* Its handler has survived it, whatever comes of the outputs. */
    reader->commit.on_trial = 0;
    return weir_reader_store(consumer, reader)
               ? WEIR_OK
               : weir_reader_fail_fenced(reader->source, reader->partition, error);
}

/* The awaited commit counts, and the next takes its place. */
static int advance_staged(struct weir_consumer *consumer, struct weir_partition_reader *reader,
                          struct weir_error *error)
{
    const uint64_t offset = reader->awaited_commit;
    reader->awaited_commit = reader->next_commit;
    reader->next_commit = 0;
    return offset > reader->commit.offset ? commit_reader(consumer, reader, offset, error)
                                          : WEIR_OK;
}

void weir_consumer_settle(struct weir_consumer *consumer)
{
    while (weir_consumer_is_staged(consumer) &&
           weir_outputs_are_durable(&consumer->outputs, consumer->client.slot)) {
        /* A partition that was lost meanwhile is reported by the next poll. */
        (void)visit_moved(consumer, advance_staged, NULL);
        weir_outputs_advance(consumer->outputs);
        consumer->has_awaited_commit = consumer->has_next_commit;
        consumer->has_next_commit = false;
    }
}

int weir_consumer_commit_after(struct weir_consumer *consumer,
                               struct weir_producer *const *producers, size_t producer_count,
                               struct weir_error *error)
{
    int code = check_committer(consumer, error);
    if (code == WEIR_OK && (producers == NULL || producer_count == 0)) {
        return weir_fail(error, WEIR_E_INVALID, "a commit follows at least one producer");
    }
    for (size_t at = 0; at < producer_count && code == WEIR_OK; at++) {
        code = weir_outputs_follow(&consumer->outputs, consumer->balancer, producers[at], error);
    }
    if (code < 0) {
        return code;
    }
    code = visit_moved(consumer, stage_delivered, error);
    weir_consumer_settle(consumer);
    return code;
}
