#include "relay/round.h"

#include "base/cancel.h"
#include "base/error.h"
#include "consumer/consumer.h"
#include "os/clock.h"
#include "os/sys.h"
#include "relay/fetch.h"

/* Under a rate limit, a batch is at most a tenth of a second's worth. */
#define ROUND_BATCHES_PER_SECOND 10U
/* So much of a late wake-up is made up for, or high rates could never be reached. */
#define ROUND_RATE_SLACK_NS (2 * WEIR_MILLISECOND)
/* Each dead letter takes a sync. Those that a close has no time for are offered again later. */
#define ROUND_CLOSING_NS WEIR_SECOND

/* The array that the sink was given, which lives until the last of it is acknowledged. */
struct weir_sink_batch {
    uint32_t count;
    uint32_t owed;
    struct weir_message messages[];
};

static int64_t after_back_off(const struct weir_relay *relay, uint32_t failures, int64_t now_ns)
{
    const int64_t most_ns = relay->options.retry_max_ns;
    int64_t span_ns = relay->options.retry_min_ns;

    for (uint32_t doubled = 1; doubled < failures && span_ns < most_ns; doubled++) {
        span_ns = weir_clock_after(span_ns, span_ns);
    }
    return weir_clock_after(now_ns, weir_clock_earlier(span_ns, most_ns));
}

static void note_result(const struct weir_relay *relay, struct weir_backoff *backoff, int result)
{
    if (result >= 0) {
        backoff->error.code = WEIR_OK;
        backoff->failures = 0;
        backoff->due_ns = 0;
    } else {
        backoff->failures++;
        backoff->due_ns = after_back_off(relay, backoff->failures, weir_clock_now_ns());
    }
}

static int64_t backoff_deadline(const struct weir_backoff *backoff)
{
    return backoff->failures > 0 ? backoff->due_ns : WEIR_NEVER;
}

/* ---- The sink's answers ---------------------------------------------------------------------- */

static void leave_batch(struct weir_relay *relay, struct weir_delivery *delivery)
{
    struct weir_sink_batch *batch = delivery->batch;

    delivery->batch = NULL;
    weir_assert(batch->owed > 0);
    if (--batch->owed == 0) {
        relay->batched -= batch->count;
        weir_sys_free(batch);
    }
}

static void retry_delivery(struct weir_relay *relay, struct weir_delivery *delivery, int64_t now_ns)
{
    relay->counts.retried++;
    relay->retrying += delivery->message.attempts == 0;
    delivery->message.attempts += delivery->message.attempts < UINT32_MAX;
    weir_schedule_retry(delivery, after_back_off(relay, delivery->message.attempts, now_ns));
}

static void unschedule_delivery(struct weir_relay *relay, struct weir_delivery *delivery)
{
    relay->retrying -= delivery->message.attempts > 0;
    weir_schedule_finish(&relay->schedule, delivery);
}

static void apply_outcome(struct weir_relay *relay, struct weir_delivery *delivery, int64_t now_ns)
{
    if (delivery->outcome == WEIR_SINK_DONE || delivery->is_revoked) {
        relay->counts.forwarded += delivery->outcome == WEIR_SINK_DONE;
        unschedule_delivery(relay, delivery);
        weir_uncommitted_settle(&relay->uncommitted, delivery);
    } else if (delivery->outcome == WEIR_SINK_REFUSED && relay->has_dead_letters) {
        unschedule_delivery(relay, delivery);
        weir_delivery_enqueue(&relay->refused, delivery);
    } else {
        retry_delivery(relay, delivery, now_ns);
    }
}

static void collect_answers(struct weir_relay *relay)
{
    weir_lock(&relay->lock);
    struct weir_delivery_queue answered = relay->tickets.answered;

    relay->tickets.answered.first = NULL;
    weir_unlock(&relay->lock);

    const int64_t now_ns = weir_clock_now_ns();

    while (answered.first != NULL) {
        struct weir_delivery *delivery = weir_delivery_dequeue(&answered);

        leave_batch(relay, delivery);
        apply_outcome(relay, delivery, now_ns);
    }
}

/* One that fails goes to the back, in case it is the message and not the topic that is at fault. */
static void write_dead_letter(struct weir_relay *relay)
{
    struct weir_delivery *delivery = weir_delivery_dequeue(&relay->refused);
    const char *reason = delivery->reason != NULL ? delivery->reason : "refused by the sink";
    const int result = delivery->is_revoked
                           ? WEIR_OK
                           : weir_dead_letters_send(&relay->dead_letters, &delivery->message,
                                                    reason, &relay->dead_lettering.error);

    note_result(relay, &relay->dead_lettering, result);
    if (result < 0) {
        weir_delivery_enqueue(&relay->refused, delivery);
        return;
    }
    relay->counts.dead_lettered += !delivery->is_revoked;
    weir_uncommitted_settle(&relay->uncommitted, delivery);
}

static void commit_settled(struct weir_relay *relay)
{
    note_result(
        relay, &relay->committing,
        weir_uncommitted_commit(&relay->uncommitted, relay->consumer, &relay->committing.error));
}

/* ---- What other threads see ------------------------------------------------------------------ */

static int find_failure(const struct weir_relay *relay, struct weir_error *error)
{
    if (relay->committing.failures > 0) {
        return weir_fail_with(error, &relay->committing.error);
    }
    if (relay->reading.failures > 0) {
        return weir_fail_with(error, &relay->reading.error);
    }
    if (relay->dead_lettering.failures > 0) {
        return weir_fail_with(error, &relay->dead_lettering.error);
    }
    return relay->retrying > 0 ? weir_fail(error, WEIR_E_CALLBACK, "the sink failed: %s",
                                           relay->tickets.last_reason)
                               : WEIR_OK;
}

static uint64_t count_outcomes(const struct weir_relay_stats *stats)
{
    return stats->forwarded + stats->retried + stats->dead_lettered;
}

static void publish_state(struct weir_relay *relay)
{
    weir_assert(weir_holds(&relay->lock));
    struct weir_client *client = &relay->consumer->client;
    struct weir_error cause;
    weir_background_error_set(&relay->consumer->balancer->work, &client->failure,
                              find_failure(relay, &cause), &cause);
    weir_client_note_sink(client, relay->tickets.owed > 0,
                          count_outcomes(&relay->counts) != count_outcomes(&relay->stats));
    relay->stats = relay->counts;
    relay->stats.in_flight_messages = relay->uncommitted.messages;
    relay->stats.in_flight_bytes = relay->uncommitted.bytes;
}

/* ---- Batches --------------------------------------------------------------------------------- */

/* Of the topic queues with a key that may be ready: the highest, then the longest waiting. */
static struct weir_topic_queue *choose_topic_queue(const struct weir_relay *relay)
{
    struct weir_topic_queue *chosen = NULL;

    for (size_t index = 0; index < relay->topic_queue_count; index++) {
        struct weir_topic_queue *topic_queue = &relay->topic_queues[index];

        if (chosen != NULL && topic_queue->priority < chosen->priority) {
            break;
        }
        if (topic_queue->ready != NULL &&
            (chosen == NULL || topic_queue->ready->rank < chosen->ready->rank)) {
            chosen = topic_queue;
        }
    }
    return chosen;
}

static uint32_t batch_limit(const struct weir_relay *relay)
{
    const uint64_t rate = relay->options.messages_per_second;

    /* One straggler keeps a whole array alive. Arrays of one cannot add to that waste. */
    if (relay->batched > 4 * (size_t)relay->options.in_flight_messages) {
        return 1;
    }
    if (rate > 0 && rate / ROUND_BATCHES_PER_SECOND < relay->options.batch_messages) {
        return rate < ROUND_BATCHES_PER_SECOND ? 1 : (uint32_t)(rate / ROUND_BATCHES_PER_SECOND);
    }
    return relay->options.batch_messages;
}

static void charge_rate(struct weir_relay *relay, uint32_t count, int64_t now_ns)
{
    const uint64_t rate = relay->options.messages_per_second;

    if (rate == 0) {
        return;
    }
    if (relay->next_batch_ns < now_ns - ROUND_RATE_SLACK_NS) {
        relay->next_batch_ns = now_ns;
    }
    relay->next_batch_ns += (int64_t)((count * (uint64_t)WEIR_SECOND - 1) / rate + 1);
}

static void settle_as_expired(struct weir_relay *relay, struct weir_delivery *delivery)
{
    const struct weir_message *message = &delivery->message;
    const struct weir_message gap = {.topic = message->topic,
                                     .offset = message->offset,
                                     .first_offset = message->first_offset,
                                     .next_offset = message->next_offset,
                                     .count = message->count,
                                     .partition = message->partition,
                                     .tenure = message->tenure,
                                     .kind = WEIR_KIND_GAP,
                                     .reason = WEIR_GAP_EXPIRED};

    weir_fetch_report_gap(relay, &gap);
    weir_uncommitted_settle(&relay->uncommitted, delivery);
}

/* Takes out those that are no longer this relay's, or too old. Returns how many are left. */
static uint32_t drop_unsendable(struct weir_relay *relay, struct weir_delivery_queue *deliveries)
{
    struct weir_delivery_queue kept = {0};
    uint32_t count = 0;

    while (deliveries->first != NULL) {
        struct weir_delivery *delivery = weir_delivery_dequeue(deliveries);

        if (delivery->is_revoked) {
            unschedule_delivery(relay, delivery);
            weir_uncommitted_settle(&relay->uncommitted, delivery);
        } else if (weir_consumer_has_expired(relay->consumer, &delivery->message,
                                             delivery->stored_by_ns)) {
            unschedule_delivery(relay, delivery);
            settle_as_expired(relay, delivery);
        } else {
            weir_delivery_enqueue(&kept, delivery);
            count++;
        }
    }
    *deliveries = kept;
    return count;
}

static void bind_batch(struct weir_relay *relay, struct weir_sink_batch *batch,
                       const struct weir_delivery_queue *deliveries)
{
    for (struct weir_delivery *delivery = deliveries->first; delivery != NULL;
         delivery = delivery->next) {
        delivery->batch = batch;
        batch->messages[batch->count++] = delivery->message;
    }
    batch->owed = batch->count;
    relay->batched += batch->count;
}

/* Takes the batch and empties `deliveries`, unless a stop has come first. */
static bool call_sink(struct weir_relay *relay, struct weir_sink_batch *batch,
                      struct weir_delivery_queue *deliveries)
{
    weir_lock(&relay->lock);
    if (relay->is_stopping) {
        weir_unlock(&relay->lock);
        return false;
    }
    bind_batch(relay, batch, deliveries);
    const uint64_t first_ticket = weir_tickets_issue(&relay->tickets, deliveries);

    relay->is_in_sink = true;
    publish_state(relay);
    weir_unlock(&relay->lock);
    const int cancel_state = weir_cancel_suspend();
    relay->options.sink(relay->options.context, relay, first_ticket, batch->messages, batch->count,
                        sizeof batch->messages[0]);
    weir_cancel_resume(cancel_state);
    return true;
}

static void send_batch(struct weir_relay *relay, struct weir_topic_queue *topic_queue,
                       int64_t now_ns)
{
    struct weir_delivery_queue deliveries = {0};

    weir_schedule_take(&relay->schedule, topic_queue, batch_limit(relay), now_ns, &deliveries);
    const uint32_t count = drop_unsendable(relay, &deliveries);

    if (count == 0) {
        return;
    }
    struct weir_sink_batch *batch =
        weir_sys_allocate(sizeof *batch + count * sizeof batch->messages[0]);

    if (batch == NULL) {
        note_result(relay, &relay->reading, weir_fail_memory(&relay->reading.error));
    } else if (call_sink(relay, batch, &deliveries)) {
        charge_rate(relay, count, now_ns);
        return;
    }
    weir_sys_free(batch);
    while (deliveries.first != NULL) {
        weir_schedule_retry(weir_delivery_dequeue(&deliveries), relay->reading.due_ns);
    }
}

/* Returns when there may be another batch to send. */
static int64_t send_what_is_due(struct weir_relay *relay)
{
    const int64_t now_ns = weir_clock_now_ns();

    weir_schedule_advance(&relay->schedule, now_ns);
    struct weir_topic_queue *topic_queue = choose_topic_queue(relay);

    if (topic_queue == NULL) {
        return weir_schedule_deadline(&relay->schedule);
    }
    if (now_ns < relay->next_batch_ns) {
        return relay->next_batch_ns;
    }
    send_batch(relay, topic_queue, now_ns);
    return 0;
}

/* ---- Rounds ---------------------------------------------------------------------------------- */

/* Returns when there is more to settle. */
static int64_t settle_what_is_due(struct weir_relay *relay)
{
    collect_answers(relay);
    if (relay->refused.first != NULL && relay->dead_lettering.due_ns <= weir_clock_now_ns()) {
        write_dead_letter(relay);
    }
    commit_settled(relay);
    return weir_clock_earlier(backoff_deadline(&relay->committing),
                              relay->refused.first != NULL ? relay->dead_lettering.due_ns
                                                           : WEIR_NEVER);
}

/* Returns when there is more to read, unless the consumer wakes the relay sooner. */
static int64_t read_what_is_due(struct weir_relay *relay, bool is_stopping)
{
    if (relay->reading.due_ns > weir_clock_now_ns()) {
        return relay->reading.due_ns;
    }
    const int result = weir_fetch_fill(relay, is_stopping, &relay->reading.error);
    const bool has_gap_to_commit =
        relay->uncommitted.movable != NULL && relay->committing.failures == 0;

    note_result(relay, &relay->reading, result);
    return result > 0 || has_gap_to_commit ? 0 : backoff_deadline(&relay->reading);
}

int64_t weir_round_run(struct weir_relay *relay)
{
    weir_assert(!weir_holds(&relay->lock));
    if (relay->reading.failures > 0) {
        /* No poll clears the descriptor during a back-off, and a host's loop would spin on it. */
        weir_waiter_clear(weir_consumer_waiter(relay->consumer));
    }
    weir_lock(&relay->lock);
    const bool is_stopping = relay->is_stopping;
    /* A wake may end this round's poll before it has looked, so another round must follow. */
    int64_t deadline_ns = relay->is_woken ? 0 : WEIR_NEVER;

    relay->is_woken = false;
    weir_unlock(&relay->lock);

    deadline_ns = weir_clock_earlier(deadline_ns, settle_what_is_due(relay));
    deadline_ns = weir_clock_earlier(deadline_ns, read_what_is_due(relay, is_stopping));
    if (!is_stopping) {
        deadline_ns = weir_clock_earlier(deadline_ns, send_what_is_due(relay));
    }

    weir_lock(&relay->lock);
    relay->is_in_sink = false;
    deadline_ns = relay->is_woken ? 0 : deadline_ns;
    relay->has_work = deadline_ns == 0;
    publish_state(relay);
    weir_unlock(&relay->lock);
    return deadline_ns;
}

void weir_round_await_change(struct weir_relay *relay, int64_t deadline_ns)
{
    weir_assert(weir_holds(&relay->lock));
    const uint32_t seen = weir_event_read(&relay->changed);

    weir_unlock(&relay->lock);
    weir_event_wait(&relay->changed, seen, deadline_ns);
    weir_lock(&relay->lock);
}

void weir_round_wait(struct weir_relay *relay, int64_t deadline_ns)
{
    weir_assert(!weir_holds(&relay->lock));
    if (relay->reading.failures == 0) {
        note_result(
            relay, &relay->reading,
            weir_fetch_wait(relay, weir_clock_remaining(deadline_ns), &relay->reading.error));
        return;
    }
    /* A poll would fail again at once. */
    weir_lock(&relay->lock);
    if (!relay->is_woken) {
        weir_round_await_change(relay, weir_clock_earlier(deadline_ns, relay->reading.due_ns));
    }
    weir_unlock(&relay->lock);
}

int weir_round_finish(struct weir_relay *relay, struct weir_error *error)
{
    weir_assert(!weir_holds(&relay->lock));
    const int64_t deadline_ns = weir_clock_deadline(ROUND_CLOSING_NS);

    weir_tickets_recall(&relay->tickets);
    collect_answers(relay);
    while (relay->refused.first != NULL && weir_clock_now_ns() < deadline_ns) {
        write_dead_letter(relay);
        if (relay->dead_lettering.failures > 0) {
            break;
        }
    }
    return weir_uncommitted_commit(&relay->uncommitted, relay->consumer, error);
}

void weir_round_reassign(void *context, struct weir_consumer *consumer, uint32_t change,
                         const char *topic, uint32_t partition)
{
    struct weir_relay *relay = context;

    (void)consumer;
    if (change == WEIR_CHANGE_YIELDING) {
        collect_answers(relay);
        commit_settled(relay);
    }
    weir_fetch_reassign(relay, change, topic, partition);
}
