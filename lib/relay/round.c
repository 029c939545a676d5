#include "relay/round.h"

#include "base/cancel.h"
#include "base/error.h"
#include "consumer/consumer.h"
#include "os/clock.h"
#include "os/sys.h"
#include "relay/fetch.h"
#include "relay/outcome.h"

/* Under a rate limit, a batch is at most a tenth of a second's worth. */
#define ROUND_BATCHES_PER_SECOND 10U
/* So much of a late wake-up is made up for, or high rates could never be reached. */
#define ROUND_RATE_SLACK_NS (2 * WEIR_MILLISECOND)
/* So many probes may pass though no failure needs them, so that rare messages do not wait. */
#define ROUND_SPARE_PROBES 256U
/* Dead letters take syncs. Those that a close has no time for are offered again later. */
#define ROUND_CLOSING_NS WEIR_SECOND

static int64_t backoff_deadline(const struct weir_backoff *backoff)
{
    return backoff->failures > 0 ? backoff->due_ns : WEIR_NEVER;
}

static void commit_settled(struct weir_relay *relay)
{
    weir_backoff_note(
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

static void bind_batch(struct weir_relay *relay, struct weir_sink_batch *batch,
                       const struct weir_delivery_queue *deliveries)
{
    for (struct weir_delivery *delivery = deliveries->first; delivery != NULL;
         delivery = delivery->next) {
        delivery->batch = batch;
        delivery->is_last_attempt = delivery->strikes + 1 == relay->options.max_attempts;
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

/* Empties `deliveries` if the sink has got them, and returns whether it has. */
static bool hand_over(struct weir_relay *relay, struct weir_delivery_queue *deliveries,
                      uint32_t count, int64_t now_ns)
{
    struct weir_sink_batch *batch =
        weir_sys_allocate(sizeof *batch + count * sizeof batch->messages[0]);

    if (batch == NULL) {
        weir_backoff_note(relay, &relay->reading, weir_fail_memory(&relay->reading.error));
    } else if (call_sink(relay, batch, deliveries)) {
        charge_rate(relay, count, now_ns);
        return true;
    }
    weir_sys_free(batch);
    return false;
}

static void send_batch(struct weir_relay *relay, struct weir_topic_queue *topic_queue,
                       int64_t now_ns)
{
    struct weir_delivery_queue deliveries = {0};

    weir_schedule_take(&relay->schedule, topic_queue, batch_limit(relay), now_ns, &deliveries);
    const uint32_t count = weir_outcome_drop_unsendable(relay, &deliveries);

    if (count > 0) {
        (void)hand_over(relay, &deliveries, count, now_ns);
    }
    while (deliveries.first != NULL) {
        weir_schedule_retry(&relay->schedule, weir_delivery_dequeue(&deliveries),
                            relay->reading.due_ns);
    }
}

/* Whether failing keys hold the window, so that only a probe can show that the link is up. */
static bool needs_probe(const struct weir_relay *relay, bool has_ready_key)
{
    if (relay->options.max_attempts == 0 || relay->retrying == 0 || relay->scout.probe != NULL ||
        relay->open_topic_queues == relay->topic_queue_count || relay->refused.first != NULL ||
        relay->uncommitted.movable != NULL) {
        return false;
    }
    return relay->lacks_proof ||
           (!has_ready_key && relay->batched == 0 &&
            (relay->has_failed_since_pass || relay->scout.passed_count < ROUND_SPARE_PROBES));
}

/* Returns whether the sink has got one. Nothing wakes the relay for the scout, so it has a timer.
 */
static bool send_probe(struct weir_relay *relay, int64_t now_ns)
{
    struct weir_delivery_queue deliveries = {0};

    if (weir_scout_search(relay) <= 0) {
        relay->scouting.due_ns = weir_clock_after(now_ns, relay->options.retry_min_ns);
    }
    if (relay->scout.probe == NULL) {
        return false;
    }
    weir_delivery_enqueue(&deliveries, relay->scout.probe);
    if (hand_over(relay, &deliveries, 1, now_ns)) {
        return true;
    }
    weir_scout_finish(relay, false);
    weir_backoff_note(relay, &relay->scouting, WEIR_E_AGAIN);
    return false;
}

/* Returns when there may be another batch to send. */
static int64_t send_what_is_due(struct weir_relay *relay)
{
    const int64_t now_ns = weir_clock_now_ns();

    if (relay->schedule.sweep_ns == 0) {
        /* A change of hands has collected answers, and what they gave up must not be sent. */
        return 0;
    }
    weir_schedule_advance(&relay->schedule, now_ns);
    struct weir_topic_queue *topic_queue = choose_topic_queue(relay);
    const int64_t probe_ns =
        needs_probe(relay, topic_queue != NULL) ? relay->scouting.due_ns : WEIR_NEVER;

    if (topic_queue == NULL && now_ns < probe_ns) {
        return weir_clock_earlier(probe_ns, weir_schedule_deadline(&relay->schedule));
    }
    if (now_ns < relay->next_batch_ns) {
        return relay->next_batch_ns;
    }
    if ((now_ns < probe_ns || !send_probe(relay, now_ns)) && topic_queue != NULL) {
        send_batch(relay, topic_queue, now_ns);
    }
    return 0;
}

/* ---- Rounds ---------------------------------------------------------------------------------- */

/* Returns when there is more to settle. */
static int64_t settle_what_is_due(struct weir_relay *relay, bool ends_back_offs)
{
    weir_outcome_collect(relay);
    if (ends_back_offs) {
        weir_backoff_note(relay, &relay->scouting, WEIR_OK);
    }
    if (ends_back_offs || relay->schedule.sweep_ns <= weir_clock_now_ns()) {
        weir_outcome_sweep(relay, ends_back_offs);
    }
    if (relay->refused.first != NULL && relay->dead_lettering.due_ns <= weir_clock_now_ns()) {
        weir_outcome_write_letters(relay);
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

    weir_backoff_note(relay, &relay->reading, result);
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
    const bool ends_back_offs = relay->ends_back_offs;
    /* A wake may end this round's poll before it has looked, so another round must follow. */
    int64_t deadline_ns = relay->is_woken ? 0 : WEIR_NEVER;

    relay->is_woken = false;
    relay->ends_back_offs = false;
    weir_unlock(&relay->lock);

    deadline_ns = weir_clock_earlier(deadline_ns, settle_what_is_due(relay, ends_back_offs));
    deadline_ns = weir_clock_earlier(deadline_ns, read_what_is_due(relay, is_stopping));
    if (!is_stopping) {
        deadline_ns = weir_clock_earlier(deadline_ns, send_what_is_due(relay));
    }
    deadline_ns = weir_clock_earlier(deadline_ns, relay->schedule.sweep_ns);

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
        weir_backoff_note(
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
    weir_outcome_collect(relay);
    while (relay->refused.first != NULL && weir_clock_now_ns() < deadline_ns) {
        weir_outcome_write_letters(relay);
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
        weir_outcome_collect(relay);
        commit_settled(relay);
    }
    weir_fetch_reassign(relay, change, topic, partition);
}
