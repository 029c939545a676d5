/* Looking for messages: which topic and partition is read next. */
#include "consumer/consumer.h"

#include "log/follow.h"
#include "topic/drain.h"
#include "topic/durable_offsets.h"

/* One poll in this many serves a topic out of turn, so that the lower ones never starve. */
#define FAIR_POLL 8U
#define LEAST_DRAIN 256U

/* The first reader that is crowded out keeps the turn, or steady traffic would starve it. */
static void end_turn(struct weir_source *source, uint32_t partition, int outcome)
{
    if (outcome != WEIR_READER_EXHAUSTED) {
        weir_bitset_add(&source->ready, partition);
    }
    if (!source->is_crowded_out) {
        source->is_crowded_out = outcome == WEIR_READER_CROWDED_OUT;
        source->turn = source->is_crowded_out || outcome == WEIR_READER_WITHIN_PACK ? partition
                                                                                    : partition + 1;
    }
}

/* Partitions take turns to go first. Returns 1 if any may have more. */
static int read_partitions(struct weir_consumer *consumer, struct weir_source *source,
                           struct weir_batch *batch, bool has_drained, struct weir_error *error)
{
    struct weir_bitset_lap lap = weir_bitset_lap_from(source->turn);
    uint32_t partition = 0;
    if (weir_batch_is_open(batch)) {
        source->is_crowded_out = false;
    }
    while (weir_batch_is_open(batch) && weir_bitset_take(&source->ready, &lap, &partition)) {
        struct weir_partition_reader *reader = weir_source_reader(source, partition);
        weir_source_prefetch(source, partition);
        const int code = reader == NULL
                             ? WEIR_READER_EXHAUSTED
                             : weir_reader_read(consumer, reader, batch, has_drained, error);
        end_turn(source, partition, code);
        if (code < 0 || code == WEIR_READER_WITHIN_PACK) {
            return code < 0 ? code : 1;
        }
    }
    return !weir_bitset_is_empty(&source->ready);
}

static int follow_logs(struct weir_source *source, struct weir_error *error)
{
    int code = WEIR_OK;
    for (uint32_t at = 0; at < source->reader_count && code == WEIR_OK; at++) {
        const struct weir_partition_reader *reader = source->readers[at];
        if (reader->cursor.offset < reader->stop) {
            code = weir_log_follow(weir_reader_log(reader), error);
        }
    }
    weir_durable_offsets_read(source->topic->registry);
    weir_source_set_all_ready(source);
    return code;
}

/* Returns 1 if another look is worth taking at once. */
static int read_source(struct weir_consumer *consumer, struct weir_source *source,
                       struct weir_batch *batch, bool waits, struct weir_error *error)
{
    struct weir_topic *topic = source->topic;
    const size_t count = batch->count;
    int code = read_partitions(consumer, source, batch, false, error);
    if (code != 0 || batch->count > count) {
        weir_topic_count_late_read(topic);
        return code;
    }
    if (consumer->balancer->storage.is_read_only) {
        if (batch->count > 0) {
            return WEIR_OK;
        }
        code = follow_logs(source, error);
        return code < 0 ? code : read_partitions(consumer, source, batch, false, error);
    }
    /* Producers and the status report a failure of the drain. Reading goes on. */
    const uint32_t most = (uint32_t)weir_max(batch->capacity, LEAST_DRAIN);
    const int stored = weir_drain_topic(topic, most, waits, NULL);
    batch->has_emptied_rings = batch->has_emptied_rings || (stored > 0 && (uint32_t)stored < most);
    code = read_partitions(consumer, source, batch, true, error);
    return code != 0 ? code : stored > 0;
}

static int32_t priority_of(const struct weir_consumer *consumer, uint32_t source)
{
    const struct weir_topic *topic = consumer->sources[source].topic;
    return topic == NULL ? INT32_MIN : atomic_load(&topic->priority);
}

/* Priorities may change at any time. Topics of one priority take turns to go first. */
static void sort_sources(const struct weir_consumer *consumer)
{
    uint32_t *order = consumer->order;
    for (uint32_t at = 1; at < consumer->source_count; at++) {
        const uint32_t source = order[at];
        const int32_t priority = priority_of(consumer, source);
        uint32_t to = at;
        const bool is_last_equal =
            at + 1 == consumer->source_count || priority_of(consumer, order[at + 1]) != priority;
        for (; to > 0 && (priority_of(consumer, order[to - 1]) < priority ||
                          (is_last_equal && priority_of(consumer, order[to - 1]) == priority));
             to--) {
            order[to] = order[to - 1];
        }
        order[to] = source;
    }
}

static void close_windows(struct weir_consumer *consumer, struct weir_source *source)
{
    for (uint32_t at = 0; at < source->reader_count; at++) {
        if (source->readers[at]->caught_up_at == 0) {
            weir_fold_close(consumer->fold, &source->readers[at]->fold);
        }
    }
}

/*
 * A producer that lacks room asks only once, and the messages in its way may not be folded yet. So
 * the windows close now, and again when all that is stored has been read.
 */
static void note_pressure(struct weir_consumer *consumer, struct weir_source *source)
{
    const uint32_t pressure = atomic_load(&source->topic->quota.pressure);
    if (pressure != source->seen_pressure) {
        source->seen_pressure = pressure;
        source->is_pressed = true;
        close_windows(consumer, source);
    }
}

static void add_summaries(struct weir_consumer *consumer, struct weir_batch *batch, size_t most)
{
    struct weir_message summary;
    while (weir_batch_is_open(batch) && batch->count < most &&
           weir_fold_next(consumer->fold, batch->now_ns, &summary)) {
        weir_batch_add(consumer, batch, &summary);
    }
}

static void start_look(struct weir_consumer *consumer, struct weir_batch *batch)
{
    if (consumer->fold != NULL || consumer->retry_ns != WEIR_NEVER) {
        batch->now_ns = weir_clock_now_ns();
    }
    if (consumer->has_dead_letters && consumer->retry_ns == WEIR_NEVER) {
        /* No partition waits for the dead-letter topic any more. */
        weir_background_error_set(&consumer->balancer->work, &consumer->client.failure, WEIR_OK,
                                  NULL);
    }
    const bool retries = batch->now_ns >= consumer->retry_ns;
    for (uint32_t at = 0; at < consumer->source_count; at++) {
        struct weir_source *source = &consumer->sources[at];
        if (retries) {
            weir_source_set_all_ready(source);
        }
        if (consumer->fold != NULL && source->topic != NULL) {
            note_pressure(consumer, source);
        }
    }
    consumer->retry_ns = retries ? WEIR_NEVER : consumer->retry_ns;
    sort_sources(consumer);
}

/* The order of a pass: the first source, then the promoted one, then the rest. */
static uint32_t place_at_step(uint32_t step, uint32_t promoted)
{
    if (step == 0 || step > promoted) {
        return step;
    }
    return step == 1 ? promoted : step - 1;
}

int weir_consumer_look(struct weir_consumer *consumer, struct weir_batch *batch, bool waits,
                       struct weir_error *error)
{
    const uint32_t count = consumer->source_count;
    const size_t capacity = batch->capacity;
    const bool is_fair = count > 1 && consumer->polls % FAIR_POLL == 0;
    int has_more = 0;
    if (atomic_load(&consumer->member.has_changes)) {
        const int code = weir_consumer_reconcile(consumer, true, error);
        if (code < 0) {
            return code;
        }
        /* It may have a new topic now, and must not sleep before it listens to that. */
        has_more = 1;
    }
    if (weir_consumer_is_staged(consumer)) {
        weir_consumer_settle(consumer);
    }
    start_look(consumer, batch);
    /* In a fair poll a lower topic comes second. Half the batch is kept for it, or all it needs. */
    const uint32_t promoted = is_fair ? 1 + consumer->polls / FAIR_POLL % (count - 1) : 1;
    const bool needs_all = is_fair && consumer->sources[consumer->order[promoted]].is_crowded_out;
    const size_t shared_capacity = is_fair ? capacity / 2 : capacity;
    const size_t first_capacity = needs_all ? 0 : shared_capacity;
    for (uint32_t step = 0; step < count && weir_batch_is_open(batch); step++) {
        const uint32_t at = place_at_step(step, promoted);
        struct weir_source *source = &consumer->sources[consumer->order[at]];
        if (consumer->fold != NULL && (step + 1 == count || (is_fair && step == 1))) {
            add_summaries(consumer, batch, capacity);
        }
        batch->capacity = step == 0 ? first_capacity : capacity;
        const int code =
            source->topic == NULL ? 0 : read_source(consumer, source, batch, waits, error);
        batch->capacity = capacity;
        if (code < 0) {
            return code;
        }
        if (source->is_pressed && weir_bitset_is_empty(&source->ready)) {
            source->is_pressed = false;
            close_windows(consumer, source);
        }
        has_more |= code;
    }
    if (consumer->fold != NULL) {
        add_summaries(consumer, batch, capacity);
    }
    consumer->polls += is_fair && batch->count == 0;
    return has_more | (is_fair && batch->count == 0);
}
