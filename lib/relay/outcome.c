#include "relay/outcome.h"

#include <stdio.h>

#include "consumer/consumer.h"
#include "os/clock.h"
#include "os/sys.h"
#include "relay/fetch.h"

#define OUTCOME_LETTERS_PER_SYNC 1024U

static int64_t after_back_off(const struct weir_relay *relay, uint32_t failures, int64_t now_ns)
{
    const int64_t most_ns = relay->options.retry_max_ns;
    int64_t span_ns = relay->options.retry_min_ns;

    for (uint32_t doubled = 1; doubled < failures && span_ns < most_ns; doubled++) {
        span_ns = weir_clock_after(span_ns, span_ns);
    }
    return weir_clock_after(now_ns, weir_clock_earlier(span_ns, most_ns));
}

void weir_backoff_note(const struct weir_relay *relay, struct weir_backoff *backoff, int result)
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

static void leave_schedule(struct weir_relay *relay, struct weir_delivery *delivery)
{
    relay->retrying -= delivery->message.attempts > 0;
    relay->scout.is_stale = true;
    if (delivery->key != NULL) {
        weir_schedule_finish(&relay->schedule, delivery);
    }
}

/* Returns whether the delivery has reached the limit. */
static bool judge_failure(struct weir_relay *relay, struct weir_delivery *delivery)
{
    const bool is_first = delivery->message.attempts == 1;
    const bool is_strike =
        relay->passed_ticket > (is_first ? delivery->ticket : delivery->judged_ticket);

    relay->has_failed_since_pass = true;
    relay->lacks_proof |= !is_strike && !is_first;
    delivery->judged_ticket = weir_max(delivery->ticket, relay->passed_ticket);
    delivery->strikes += is_strike;
    return delivery->strikes >= relay->options.max_attempts;
}

static void retry_delivery(struct weir_relay *relay, struct weir_delivery *delivery, int64_t now_ns)
{
    relay->counts.retried++;
    relay->retrying += delivery->message.attempts == 0;
    delivery->message.attempts += delivery->message.attempts < UINT32_MAX;
    if (relay->options.max_attempts > 0 && judge_failure(relay, delivery)) {
        weir_schedule_give_up(&relay->schedule, delivery);
    }
    weir_fetch_watch_deadline(relay, delivery);
    weir_schedule_retry(&relay->schedule, delivery,
                        after_back_off(relay, delivery->message.attempts, now_ns));
}

static void apply_outcome(struct weir_relay *relay, struct weir_delivery *delivery, int64_t now_ns)
{
    const bool has_passed = delivery->outcome == WEIR_SINK_DONE;

    relay->counts.forwarded += has_passed;
    if (delivery == relay->scout.probe) {
        relay->counts.retried += !has_passed;
        weir_backoff_note(relay, &relay->scouting, has_passed ? WEIR_OK : WEIR_E_CALLBACK);
        weir_scout_finish(relay, has_passed);
    } else if (has_passed || delivery->is_revoked) {
        leave_schedule(relay, delivery);
        weir_uncommitted_settle(&relay->uncommitted, delivery);
    } else if (delivery->outcome == WEIR_SINK_REFUSED && relay->has_dead_letters) {
        leave_schedule(relay, delivery);
        weir_delivery_enqueue(&relay->refused, delivery);
    } else {
        retry_delivery(relay, delivery, now_ns);
    }
}

/* Before any failure is judged, so that the order of a batch's answers does not matter. */
static void note_passes(struct weir_relay *relay, const struct weir_delivery *delivery)
{
    for (; delivery != NULL; delivery = delivery->next) {
        if (delivery->outcome == WEIR_SINK_DONE) {
            relay->passed_ticket = weir_max(relay->passed_ticket, delivery->ticket);
            relay->has_failed_since_pass = false;
            relay->lacks_proof = false;
            weir_backoff_note(relay, &relay->scouting, WEIR_OK);
        }
    }
}

void weir_outcome_collect(struct weir_relay *relay)
{
    weir_lock(&relay->lock);
    struct weir_delivery_queue answered = relay->tickets.answered;

    relay->tickets.answered.first = NULL;
    weir_unlock(&relay->lock);

    const int64_t now_ns = weir_clock_now_ns();

    note_passes(relay, answered.first);
    while (answered.first != NULL) {
        struct weir_delivery *delivery = weir_delivery_dequeue(&answered);

        leave_batch(relay, delivery);
        apply_outcome(relay, delivery, now_ns);
    }
}

/* ---- What is not sent ------------------------------------------------------------------------ */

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

static bool settle_if_unsendable(struct weir_relay *relay, struct weir_delivery *delivery)
{
    if (!delivery->is_revoked &&
        !weir_consumer_has_expired(relay->consumer, &delivery->message, delivery->stored_by_ns)) {
        return false;
    }
    leave_schedule(relay, delivery);
    if (delivery->is_revoked) {
        weir_uncommitted_settle(&relay->uncommitted, delivery);
    } else {
        settle_as_expired(relay, delivery);
    }
    return true;
}

uint32_t weir_outcome_drop_unsendable(struct weir_relay *relay,
                                      struct weir_delivery_queue *deliveries)
{
    struct weir_delivery_queue kept = {0};
    uint32_t count = 0;

    while (deliveries->first != NULL) {
        struct weir_delivery *delivery = weir_delivery_dequeue(deliveries);

        if (!settle_if_unsendable(relay, delivery)) {
            weir_delivery_enqueue(&kept, delivery);
            count++;
        }
    }
    *deliveries = kept;
    return count;
}

static bool keep_delivery(void *context, struct weir_delivery *delivery)
{
    struct weir_relay *relay = context;

    if (settle_if_unsendable(relay, delivery)) {
        return false;
    }
    if (delivery->is_given_up) {
        leave_schedule(relay, delivery);
        weir_delivery_enqueue(&relay->refused, delivery);
        return false;
    }
    weir_fetch_watch_deadline(relay, delivery);
    return true;
}

void weir_outcome_sweep(struct weir_relay *relay, bool ends_back_offs)
{
    for (size_t index = 0; index < relay->topic_queue_count; index++) {
        relay->topic_queues[index].ready = NULL;
    }
    weir_schedule_sweep(&relay->schedule, ends_back_offs, keep_delivery, relay);
}

/* ---- Dead letters ---------------------------------------------------------------------------- */

/* Returns whether the letter is accepted. Only the first of a sync says why not. */
static bool add_letter(struct weir_relay *relay, const struct weir_delivery *delivery,
                       bool is_first)
{
    const char *reason = delivery->reason != NULL ? delivery->reason : "refused by the sink";
    char text[WEIR_REASON_SIZE + 64];

    if (delivery->is_given_up && delivery->strikes < relay->options.max_attempts) {
        reason = "max_attempts reached by an earlier message of its key";
    } else if (delivery->is_given_up) {
        (void)snprintf(text, sizeof text, "max_attempts reached: %s", reason);
        reason = text;
    }
    return is_first ? weir_dead_letters_begin(&relay->dead_letters, &delivery->message, reason,
                                              &relay->dead_lettering.error) == WEIR_OK
                    : weir_dead_letters_add(&relay->dead_letters, &delivery->message, reason);
}

/* Returns how many, from the first, are durable. */
static uint32_t write_letters(struct weir_relay *relay)
{
    const struct weir_delivery *delivery = relay->refused.first;
    uint32_t count = 0;

    while (add_letter(relay, delivery, count == 0)) {
        delivery = delivery->next;
        if (++count == OUTCOME_LETTERS_PER_SYNC || delivery == NULL || !delivery->is_given_up ||
            delivery->is_revoked) {
            break;
        }
    }
    return count > 0 &&
                   weir_dead_letters_end(&relay->dead_letters, &relay->dead_lettering.error) < 0
               ? 0
               : count;
}

void weir_outcome_write_letters(struct weir_relay *relay)
{
    const struct weir_delivery *first = relay->refused.first;
    uint32_t count = first->is_revoked ? 1 : write_letters(relay);

    weir_backoff_note(relay, &relay->dead_lettering, count > 0 ? WEIR_OK : WEIR_E_IO);
    relay->counts.dead_lettered += first->is_revoked ? 0 : count;
    /* It may be the message and not the topic that is at fault. A key's letters keep their order.
     */
    if (count == 0 && !first->is_given_up) {
        weir_delivery_enqueue(&relay->refused, weir_delivery_dequeue(&relay->refused));
    }
    for (; count > 0; count--) {
        weir_uncommitted_settle(&relay->uncommitted, weir_delivery_dequeue(&relay->refused));
    }
}
