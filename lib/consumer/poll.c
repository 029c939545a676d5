/* Polling: which topic and partition is read next, and how a consumer waits. */
#include "consumer/consumer.h"

#include "base/sized.h"
#include "log/follow.h"
#include "os/cpu.h"
#include "topic/drain.h"
#include "topic/durable_offsets.h"
#include "topic/linger.h"

/* One poll in this many serves a topic out of turn, so that the lower ones never starve. */
#define FAIR_POLL 8U
#define FLOOD_LOOKS 6U
#define FLOOD_PAUSES 4U
#define LOCK_TRIES 64U
#define LEAST_DRAIN 256U
#define FOLLOW_NS (10 * WEIR_MILLISECOND)
#define SPINS_PER_LOOK_AT_CLOCK 64U

static void note_changes(struct weir_source *source)
{
    const uint32_t change_count = atomic_load(&source->topic->change_count);
    if (change_count != source->seen_change_count) {
        source->seen_change_count = change_count;
        weir_source_set_all_ready(source);
    }
}

/* The first reader that is crowded out keeps the turn, or steady traffic would starve it. */
static void end_turn(struct weir_source *source, uint32_t partition, int outcome)
{
    if (outcome != WEIR_READER_EXHAUSTED) {
        weir_bitset_add(&source->ready, partition);
    }
    if (!source->is_crowded_out) {
        source->is_crowded_out = outcome == WEIR_READER_CROWDED_OUT;
        source->turn = source->is_crowded_out ? partition : partition + 1;
    }
}

/* Partitions take turns to go first. Returns 1 if any may have more. */
static int read_partitions(struct weir_consumer *consumer, struct weir_source *source,
                           struct weir_batch *batch, bool has_drained, struct weir_error *error)
{
    struct weir_bitset_lap lap = weir_bitset_lap_from(source->turn);
    uint32_t partition = 0;
    note_changes(source);
    if (weir_batch_is_open(batch)) {
        source->is_crowded_out = false;
    }
    while (weir_batch_is_open(batch) && weir_bitset_take(&source->ready, &lap, &partition)) {
        struct weir_partition_reader *reader = weir_source_reader(source, partition);
        const int code = reader == NULL
                             ? WEIR_READER_EXHAUSTED
                             : weir_reader_read(consumer, reader, batch, has_drained, error);
        end_turn(source, partition, code);
        if (code < 0) {
            return code;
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

/* What a pass over the topics does about one that another thread is draining. */
enum patience {
    SKIPS_DRAIN,
    AWAITS_CHANGE, /* or the lock, whichever comes first */
    AWAITS_LOCK,
};

static bool lock_drain(const struct weir_source *source, enum patience patience)
{
    struct weir_topic *topic = source->topic;
    if (patience == SKIPS_DRAIN) {
        return !atomic_load(&topic->is_stuck) && weir_try_lock(&topic->drain_lock);
    }
    /* A long drain stores a batch every few microseconds, and each can be read meanwhile. */
    for (uint32_t tries = 0; patience == AWAITS_CHANGE && tries < LOCK_TRIES; tries++) {
        if (weir_try_lock(&topic->drain_lock)) {
            return true;
        }
        if (atomic_load(&topic->change_count) != source->seen_change_count) {
            return false;
        }
        weir_sys_yield();
    }
    weir_lock(&topic->drain_lock);
    return true;
}

/* Returns 1 if another look is worth taking at once. */
static int read_source(struct weir_consumer *consumer, struct weir_source *source,
                       struct weir_batch *batch, enum patience patience, struct weir_error *error)
{
    struct weir_topic *topic = source->topic;
    const size_t count = batch->count;
    int code = read_partitions(consumer, source, batch, false, error);
    if (code != 0 || batch->count > count) {
        return code;
    }
    if (consumer->balancer->storage.is_read_only) {
        if (batch->count > 0) {
            return WEIR_OK;
        }
        code = follow_logs(source, error);
        return code < 0 ? code : read_partitions(consumer, source, batch, false, error);
    }
    if (!lock_drain(source, patience)) {
        return patience == AWAITS_CHANGE;
    }
    weir_linger_note_consumer_drain(topic);
    /* Producers and the status report a failure of the drain. Reading goes on. */
    const int stored = weir_drain_and_unlock(
        topic, (uint32_t)weir_max(weir_min(batch->capacity, INT32_MAX), LEAST_DRAIN), NULL);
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

/* One pass over the topics. Returns 1 if another is worth taking at once. */
static int look(struct weir_consumer *consumer, struct weir_batch *batch, enum patience patience,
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
            source->topic == NULL ? 0 : read_source(consumer, source, batch, patience, error);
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

static void start_listening(struct weir_consumer *consumer)
{
    const uint32_t slot = consumer->client.slot;
    for (uint32_t at = 0; at < consumer->source_count; at++) {
        struct weir_topic *topic = consumer->sources[at].topic;
        if (topic != NULL) {
            weir_wait_set_arm(&topic->quota.stored, slot);
        }
        if (topic != NULL && (consumer->options.flags & WEIR_CONSUMER_DURABLE) == 0) {
            weir_drain_listen(topic, slot);
        }
    }
}

/* Otherwise its own drain would wake it, and so would every message while it is busy. */
static void stop_listening(struct weir_consumer *consumer)
{
    for (uint32_t at = 0; at < consumer->source_count; at++) {
        if (consumer->sources[at].topic != NULL) {
            weir_wait_set_disarm(&consumer->sources[at].topic->quota.stored, consumer->client.slot);
        }
    }
}

static int64_t next_due(const struct weir_consumer *consumer)
{
    return weir_clock_earlier(consumer->retry_ns, consumer->fold == NULL
                                                      ? WEIR_NEVER
                                                      : weir_fold_deadline(consumer->fold));
}

static void sleep_until(struct weir_consumer *consumer, int64_t deadline_ns)
{
    weir_client_set_waiting(&consumer->client, true);
    weir_work_sleep(&consumer->balancer->work, weir_consumer_waiter(consumer),
                    weir_clock_earlier(deadline_ns, next_due(consumer)));
    weir_client_set_waiting(&consumer->client, false);
}

static bool must_return(struct weir_consumer *consumer, int64_t deadline_ns)
{
    return weir_client_take_wake(&consumer->client) || weir_clock_remaining(deadline_ns) == 0;
}

static int wait_spinning(struct weir_consumer *consumer, struct weir_batch *batch,
                         int64_t deadline_ns, struct weir_error *error)
{
    int code = 0;
    for (uint32_t spins = 0; code >= 0 && batch->count == 0; spins++) {
        if (spins % SPINS_PER_LOOK_AT_CLOCK == 0) {
            if (must_return(consumer, deadline_ns)) {
                return WEIR_OK;
            }
            if (consumer->balancer->work.is_threadless) {
                weir_work_sleep(&consumer->balancer->work, weir_consumer_waiter(consumer), 0);
            }
        }
        weir_relax();
        /* Now and then it gives way, since the drainer may be waiting for this very processor. */
        code =
            look(consumer, batch,
                 (spins + 1) % SPINS_PER_LOOK_AT_CLOCK == 0 ? AWAITS_CHANGE : SKIPS_DRAIN, error);
    }
    return code;
}

static int wait_sleeping(struct weir_consumer *consumer, struct weir_batch *batch,
                         int64_t deadline_ns, struct weir_error *error)
{
    struct weir_storage *storage = &consumer->balancer->storage;
    const int64_t linger_ns = storage->is_read_only ? FOLLOW_NS : consumer->options.linger_ns;
    int code = 0;
    while (code >= 0 && batch->count == 0) {
        const bool lingers =
            storage->is_read_only || (linger_ns > 0 && consumer->is_flowing && deadline_ns != 0);
        weir_waiter_clear(weir_consumer_waiter(consumer));
        consumer->is_flowing = false;
        if (!lingers) {
            start_listening(consumer);
            code = look(consumer, batch, deadline_ns == 0 ? AWAITS_LOCK : AWAITS_CHANGE, error);
        }
        if (code < 0 || batch->count > 0 || must_return(consumer, deadline_ns)) {
            break;
        }
        if (code == 0 && !atomic_load(&consumer->member.has_changes)) {
            const int64_t linger_end_ns =
                lingers ? weir_clock_after(weir_clock_now_ns(), linger_ns) : WEIR_NEVER;
            sleep_until(consumer, weir_clock_earlier(deadline_ns, linger_end_ns));
        }
        stop_listening(consumer);
        code = look(consumer, batch, SKIPS_DRAIN, error);
    }
    return code;
}

/* A producer stops fencing only when its messages come faster than a sleeper could wake. */
static bool is_flooded(const struct weir_consumer *consumer)
{
    for (uint32_t at = 0; at < consumer->source_count; at++) {
        if (consumer->sources[at].topic != NULL &&
            atomic_load(&consumer->sources[at].topic->unfenced) != 0) {
            return consumer->is_flowing && consumer->options.linger_ns == 0;
        }
    }
    return false;
}

/* In a flood the next messages are microseconds away, and going to sleep costs more than that. */
static int spin_in_flood(struct weir_consumer *consumer, struct weir_batch *batch,
                         struct weir_error *error)
{
    int code = 0;
    for (uint32_t looks = 0; looks < FLOOD_LOOKS && code >= 0 && batch->count == 0; looks++) {
        for (uint32_t pauses = 0; pauses < FLOOD_PAUSES; pauses++) {
            weir_pause();
        }
        code = look(consumer, batch, SKIPS_DRAIN, error);
    }
    return code;
}

static int fill_batch(struct weir_consumer *consumer, struct weir_batch *batch, int64_t timeout_ns,
                      struct weir_error *error)
{
    const bool spins = (consumer->options.flags & WEIR_CONSUMER_SPIN) != 0;
    const enum patience patience = timeout_ns == 0 && !spins ? AWAITS_LOCK : SKIPS_DRAIN;
    int code = look(consumer, batch, patience, error);
    const int64_t deadline_ns = batch->count == 0 ? weir_clock_deadline(timeout_ns) : 0;
    /* What is stored already is read whatever the timeout, though it may all be folded. */
    for (uint32_t rounds = 0; code > 0 && batch->count == 0 && rounds < 1024; rounds++) {
        code = look(consumer, batch, patience, error);
    }
    if (code < 0 || batch->count > 0 || (timeout_ns == 0 && !consumer->has_fd)) {
        return code;
    }
    if (!spins && timeout_ns != 0 && is_flooded(consumer)) {
        code = spin_in_flood(consumer, batch, error);
        if (code < 0 || batch->count > 0) {
            return code;
        }
    }
    if (spins && timeout_ns != 0) {
        /* Only the client list reads this, so it needs no fence on the way to a message. */
        weir_client_set_waiting(&consumer->client, true);
        code = wait_spinning(consumer, batch, deadline_ns, error);
        weir_client_set_waiting(&consumer->client, false);
        if (code < 0 || batch->count > 0 || !consumer->has_fd) {
            return code;
        }
    }
    code = wait_sleeping(consumer, batch, spins ? 0 : deadline_ns, error);
    if (consumer->has_fd && batch->count == 0) {
        weir_client_set_alarm(&consumer->balancer->clients, &consumer->client,
                              code > 0 ? 0 : next_due(consumer));
    }
    return code;
}

int weir_consumer_poll(struct weir_consumer *consumer, struct weir_message *messages,
                       size_t capacity, size_t stride, int64_t timeout_ns, struct weir_error *error)
{
    int code = weir_consumer_check(consumer, true, error);
    if (code < 0) {
        return code;
    }
    if (messages == NULL || capacity == 0 || stride < WEIR_MESSAGE_LEAST ||
        stride % sizeof(uint32_t) != 0) {
        return weir_fail(
            error, WEIR_E_INVALID,
            "a poll needs an array, a capacity, and the sizeof of a message as its stride");
    }
    struct weir_batch batch = {.messages = (uint8_t *)messages,
                               .stride = stride,
                               .capacity = (size_t)weir_min(capacity, INT32_MAX)};
    struct weir_error cause;
    consumer->stats.requested_ns = weir_stamp(&consumer->stamper);
    consumer->polls++;
    weir_member_enter_poll(&consumer->member);
    weir_consumer_release(consumer);
    code = fill_batch(consumer, &batch, timeout_ns, &cause);
    consumer->is_flowing = consumer->is_flowing || batch.count > 0;
    atomic_store_explicit(&consumer->delivered, consumer->stats.delivered, memory_order_relaxed);
    weir_member_leave_poll(&consumer->member, consumer->has_fd && batch.count == 0 && code >= 0);
    consumer->stats.delivered_ns = weir_stamp(&consumer->stamper);
    /* What was read is handed over. A failure that lasts is met again by the next poll. */
    return batch.count > 0 || code >= 0 ? (int)batch.count : weir_fail_with(error, &cause);
}
