/*
 * Messages that their handler rejects or dies of.
 *
 * The end of each batch is recorded before it is delivered. Whoever inherits a partition with that
 * mark beyond the commit knows that one of those messages may have killed its handler, and takes
 * them singly, recording each as on trial. One that is found still on trial is blamed for the
 * crash.
 */
#include "consumer/consumer.h"

#include <stdio.h>

#define REASON_SIZE 256U

void weir_poison_inherit(struct weir_lane *lane)
{
    struct weir_commit *commit = &lane->commit;
    lane->suspect_end = commit->delivered;
    if (commit->on_trial > commit->offset) {
        const uint32_t attempts = weir_commit_attempts(commit, commit->on_trial - 1);
        weir_commit_blame(commit, commit->on_trial - 1,
                          attempts + (attempts != WEIR_ATTEMPTS_DEAD));
    }
    commit->on_trial = 0;
}

void weir_poison_forgive(struct weir_lane *lane)
{
    struct weir_commit *commit = &lane->commit;
    lane->suspect_end = lane->suspect_end > commit->offset ? lane->suspect_end : 0;
    for (struct weir_blame *blame = commit->blames; blame < commit->blames + WEIR_BLAMES; blame++) {
        blame->attempts = blame->offset < commit->offset ? 0 : blame->attempts;
    }
}

static int bury(struct weir_consumer *consumer, struct weir_source *source,
                const struct weir_message *message, const char *reason, struct weir_error *error)
{
    struct weir_lane *lane = &source->lanes[message->partition];
    struct weir_error cause;
    const int code = weir_dead_letters_send(&consumer->letters, message, reason, &cause);
    weir_trouble_note(&consumer->balancer->work, &consumer->client.trouble, code, &cause);
    if (code < 0) {
        lane->retry_ns = weir_clock_now_ns() + WEIR_RETRY_NS;
        consumer->retry_ns = weir_clock_earlier(consumer->retry_ns, lane->retry_ns);
        return weir_fail_with(error, &cause);
    }
    consumer->stats.dead_lettered++;
    weir_commit_blame(&lane->commit, message->offset, WEIR_ATTEMPTS_DEAD);
    (void)weir_lane_store(consumer, source, message->partition);
    weir_sys_free(lane->reason);
    lane->reason = NULL;
    return WEIR_OK;
}

int weir_poison_screen(struct weir_consumer *consumer, struct weir_source *source,
                       struct weir_message *message, struct weir_batch *batch)
{
    struct weir_lane *lane = &source->lanes[message->partition];
    const uint32_t attempts = weir_commit_attempts(&lane->commit, message->offset);
    lane->retry_ns = 0;
    if (attempts == WEIR_ATTEMPTS_DEAD) {
        return 0;
    }
    if (attempts >= consumer->options.max_attempts) {
        const char *reason = lane->reason != NULL ? lane->reason : "its handler crashed";
        return bury(consumer, source, message, reason, NULL) < 0 ? WEIR_E_AGAIN : 0;
    }
    message->attempts = attempts;
    if (message->offset < lane->suspect_end) {
        batch->is_closed = true;
        if (batch->count > 0) {
            return WEIR_E_AGAIN;
        }
        lane->commit.on_trial = message->offset + 1;
    }
    return 1;
}

void weir_poison_record(struct weir_consumer *consumer, struct weir_source *source,
                        uint32_t partition)
{
    struct weir_lane *lane = &source->lanes[partition];
    if (lane->commit.on_trial != lane->cursor.offset || lane->batch_start == lane->cursor.offset) {
        lane->commit.on_trial = 0;
    }
    lane->commit.delivered = weir_max(lane->cursor.offset, lane->suspect_end);
    (void)weir_lane_store(consumer, source, partition);
}

static int check_rejection(struct weir_consumer *consumer, const struct weir_message *message,
                           struct weir_source **source, struct weir_error *error)
{
    int code = weir_consumer_check(consumer, true, error);
    if (code == WEIR_OK && !consumer->has_letters) {
        return weir_fail(error, WEIR_E_INVALID, "rejecting needs the option dead_letter_topic");
    }
    if (code < 0 || (code = weir_consumer_find_lane(consumer, message, source, error)) < 0) {
        return code;
    }
    const struct weir_lane *lane = &(*source)->lanes[message->partition];
    if (message->kind != WEIR_KIND_MESSAGE || lane->is_rejected ||
        message->offset < weir_max(lane->batch_start, lane->commit.offset) ||
        message->offset >= lane->cursor.offset) {
        return weir_fail(
            error, WEIR_E_INVALID,
            "only one uncommitted message of each partition in the last batch can be rejected");
    }
    return WEIR_OK;
}

int weir_consumer_reject(struct weir_consumer *consumer, const struct weir_message *message,
                         const char *reason, struct weir_error *error)
{
    struct weir_source *source = NULL;
    int code = check_rejection(consumer, message, &source, error);
    if (code < 0) {
        return code;
    }
    struct weir_lane *lane = &source->lanes[message->partition];
    const uint32_t attempts = weir_commit_attempts(&lane->commit, message->offset) + 1;
    weir_commit_blame(&lane->commit, message->offset, attempts);
    lane->commit.on_trial = 0;
    if (!weir_lane_store(consumer, source, message->partition)) {
        return weir_fail(error, WEIR_E_FENCED, "%s/%u has changed hands", source->name,
                         message->partition);
    }
    reason = reason == NULL ? "rejected" : reason;
    const bool is_spent = attempts >= consumer->options.max_attempts;
    code = is_spent ? bury(consumer, source, message, reason, error) : WEIR_OK;
    if (code < 0 &&
        (lane->reason != NULL || (lane->reason = weir_sys_allocate(REASON_SIZE)) != NULL)) {
        (void)snprintf(lane->reason, REASON_SIZE, "%s", reason);
    }
    weir_cursor_move(&lane->cursor, &consumer->balancer->site,
                     message->offset + (is_spent && code == WEIR_OK));
    lane->is_rejected = true;
    source->is_stirred = true;
    return code;
}
