/* Polling, and how a consumer waits: it spins while messages are microseconds away, then sleeps. */
#include "consumer/consumer.h"

#include "base/sized.h"
#include "os/spin.h"
#include "topic/drain.h"

#define FOLLOW_NS (10 * WEIR_MILLISECOND)
#define GATHER_NS 4000
#define MOST_EMPTY_LOOKS 1024U
#define SPINS_PER_LOOK_AT_CLOCK 64U

static void start_listening(struct weir_consumer *consumer)
{
    atomic_store(&consumer->is_asleep, true);
    for (uint32_t at = 0; at < consumer->source_count; at++) {
        struct weir_topic *topic = consumer->sources[at].topic;
        if (topic != NULL && consumer->fold != NULL) {
            weir_wait_set_arm(&topic->quota.pressed, consumer->client.slot);
        }
        if (topic != NULL && (consumer->options.flags & WEIR_CONSUMER_DURABLE) == 0) {
            weir_drain_listen(topic, consumer->client.slot);
        }
    }
}

/* Otherwise its own drain would wake it, and so would every message while it is busy. */
static void stop_listening(struct weir_consumer *consumer)
{
    atomic_store_explicit(&consumer->is_asleep, false, memory_order_relaxed);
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

/* A consumer with WEIR_CONSUMER_SPIN never gets beyond spinning. */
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
        /* Now and then it gives way, since another drain may be waiting for this very processor. */
        code =
            weir_consumer_look(consumer, batch, (spins + 1) % SPINS_PER_LOOK_AT_CLOCK == 0, error);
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
            code = weir_consumer_look(consumer, batch, deadline_ns == 0, error);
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
        code = weir_consumer_look(consumer, batch, false, error);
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

/*
 * A consumer at the heels of a flood would take each cache line while the producer still writes to
 * it, which slows both. One that gets single messages is waiting for each.
 */
static void let_flood_gather(const struct weir_consumer *consumer, int64_t timeout_ns)
{
    if (consumer->has_caught_up && (timeout_ns < 0 || timeout_ns > GATHER_NS) &&
        is_flooded(consumer)) {
        for (const int64_t end_ns = weir_clock_now_ns() + GATHER_NS;
             weir_clock_now_ns() < end_ns;) {
            weir_pause();
        }
    }
}

static int fill_batch(struct weir_consumer *consumer, struct weir_batch *batch, int64_t timeout_ns,
                      struct weir_error *error)
{
    const bool spins = (consumer->options.flags & WEIR_CONSUMER_SPIN) != 0;
    const bool waits = timeout_ns == 0 && !spins;
    stop_listening(consumer);
    let_flood_gather(consumer, spins ? 0 : timeout_ns);
    int code = weir_consumer_look(consumer, batch, waits, error);
    const int64_t deadline_ns = batch->count == 0 ? weir_clock_deadline(timeout_ns) : 0;
    /* What is stored already is read whatever the timeout, though it may all be folded. */
    for (uint32_t rounds = 0; code > 0 && batch->count == 0 && rounds < MOST_EMPTY_LOOKS;
         rounds++) {
        code = weir_consumer_look(consumer, batch, waits, error);
    }
    if (code < 0 || batch->count > 0 || (timeout_ns == 0 && !consumer->has_fd)) {
        return code;
    }
    if (!spins && timeout_ns != 0 && is_flooded(consumer)) {
        for (struct weir_spin spin = {0};
             code >= 0 && batch->count == 0 && weir_spin_again(&spin);) {
            code = weir_consumer_look(consumer, batch, false, error);
        }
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
    consumer->has_caught_up =
        batch.count > 1 && weir_batch_is_open(&batch) && batch.has_emptied_rings;
    atomic_store_explicit(&consumer->delivered, consumer->stats.delivered, memory_order_relaxed);
    weir_member_leave_poll(&consumer->member, consumer->has_fd && batch.count == 0 && code >= 0);
    consumer->stats.delivered_ns = weir_stamp(&consumer->stamper);
    /* What was read is handed over. A failure that lasts is met again by the next poll. */
    return batch.count > 0 || code >= 0 ? (int)batch.count : weir_fail_with(error, &cause);
}
