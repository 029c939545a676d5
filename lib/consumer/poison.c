/*
 * Messages that their handler rejects or dies of.
 *
 * The end of each batch is recorded before it is delivered. Whoever inherits a partition with that
 * end beyond the commit knows that one of those messages may have killed its handler, and takes
 * them singly, recording each as on trial. If the next owner finds one still on trial, the crash
 * counts as a failed attempt at it.
 */
#include "consumer/consumer.h"

#include <stdio.h>

#define REASON_SIZE 256U

void weir_poison_inherit(struct weir_partition_reader *reader)
{
    struct weir_commit *commit = &reader->commit;
    reader->suspect_end = commit->delivered;
    if (commit->on_trial > commit->offset) {
        const uint32_t attempts = weir_commit_attempts(commit, commit->on_trial - 1);
        weir_commit_set_attempts(commit, commit->on_trial - 1,
                                 attempts + (attempts != WEIR_ATTEMPTS_DEAD));
    }
    commit->on_trial = 0;
}

void weir_poison_forgive(struct weir_partition_reader *reader)
{
    struct weir_commit *commit = &reader->commit;
    reader->suspect_end = reader->suspect_end > commit->offset ? reader->suspect_end : 0;
    for (struct weir_failed_message *failed = commit->failed;
         failed < commit->failed + WEIR_FAILED_MESSAGES; failed++) {
        failed->attempts = failed->offset < commit->offset ? 0 : failed->attempts;
    }
}

static int send_dead_letter(struct weir_consumer *consumer, struct weir_partition_reader *reader,
                            const struct weir_message *message, const char *reason,
                            struct weir_error *error)
{
    struct weir_error cause;
    const int code = weir_dead_letters_send(&consumer->letters, message, reason, &cause);
    weir_background_error_set(&consumer->balancer->work, &consumer->client.failure, code, &cause);
    if (code < 0) {
        reader->retry_ns = weir_clock_now_ns() + WEIR_RETRY_NS;
        consumer->retry_ns = weir_clock_earlier(consumer->retry_ns, reader->retry_ns);
        return weir_fail_with(error, &cause);
    }
    consumer->stats.dead_lettered++;
    weir_commit_set_attempts(&reader->commit, message->offset, WEIR_ATTEMPTS_DEAD);
    (void)weir_reader_store(consumer, reader);
    weir_sys_free(reader->reason);
    reader->reason = NULL;
    return WEIR_OK;
}

int weir_poison_screen(struct weir_consumer *consumer, struct weir_partition_reader *reader,
                       struct weir_message *message, struct weir_batch *batch)
{
    const uint32_t attempts = weir_commit_attempts(&reader->commit, message->offset);
    reader->retry_ns = 0;
    if (attempts == WEIR_ATTEMPTS_DEAD) {
        return 0;
    }
    if (attempts >= consumer->options.max_attempts) {
        const char *reason = reader->reason != NULL ? reader->reason : "its handler crashed";
        return send_dead_letter(consumer, reader, message, reason, NULL) < 0 ? WEIR_E_AGAIN : 0;
    }
    message->attempts = attempts;
    if (message->offset < reader->suspect_end) {
        batch->is_closed = true;
        if (batch->count > 0) {
            return WEIR_E_AGAIN;
        }
        reader->commit.on_trial = message->offset + 1;
    }
    return 1;
}

void weir_poison_record(struct weir_consumer *consumer, struct weir_partition_reader *reader)
{
    if (reader->commit.on_trial != reader->cursor.offset ||
        reader->batch_start == reader->cursor.offset) {
        reader->commit.on_trial = 0;
    }
    reader->commit.delivered = weir_max(reader->cursor.offset, reader->suspect_end);
    (void)weir_reader_store(consumer, reader);
}

static int check_rejection(struct weir_consumer *consumer, const struct weir_message *message,
                           struct weir_partition_reader **found, struct weir_error *error)
{
    int code = weir_consumer_check(consumer, true, error);
    if (code == WEIR_OK && !consumer->has_dead_letters) {
        return weir_fail(error, WEIR_E_INVALID, "rejecting needs the option dead_letter_topic");
    }
    if (code < 0 || (code = weir_consumer_find_reader(consumer, message, found, error)) < 0) {
        return code;
    }
    const struct weir_partition_reader *reader = *found;
    if (message->kind != WEIR_KIND_MESSAGE || reader->is_rejected ||
        message->offset < weir_max(weir_max(reader->batch_start, reader->commit.offset),
                                   weir_max(reader->awaited_commit, reader->next_commit)) ||
        message->offset >= reader->cursor.offset) {
        return weir_fail(
            error, WEIR_E_INVALID,
            "only one uncommitted message of each partition in the last batch can be rejected");
    }
    return WEIR_OK;
}

/* The first wait is whole, even if the most is set lower. */
static int64_t back_off_ns(const struct weir_consumer_options *options, uint32_t attempts)
{
    int64_t wait_ns = options->retry_min_ns;
    for (; attempts > 1 && wait_ns < options->retry_max_ns; attempts--) {
        wait_ns = weir_clock_earlier(weir_clock_after(wait_ns, wait_ns), options->retry_max_ns);
    }
    return wait_ns;
}

int weir_consumer_reject(struct weir_consumer *consumer, const struct weir_message *message,
                         const char *reason, struct weir_error *error)
{
    struct weir_partition_reader *reader = NULL;
    int code = check_rejection(consumer, message, &reader, error);
    if (code < 0) {
        return code;
    }
    const uint32_t attempts = weir_commit_attempts(&reader->commit, message->offset) + 1;
    weir_commit_set_attempts(&reader->commit, message->offset, attempts);
    reader->commit.on_trial = 0;
    if (!weir_reader_store(consumer, reader)) {
        return weir_fail(error, WEIR_E_FENCED, "%s/%u has changed hands", reader->source->name,
                         message->partition);
    }
    reason = reason == NULL ? "rejected" : reason;
    const bool is_last_attempt = attempts >= consumer->options.max_attempts;
    code = is_last_attempt ? send_dead_letter(consumer, reader, message, reason, error) : WEIR_OK;
    if (code < 0 && reader->reason == NULL) {
        reader->reason = weir_sys_allocate(REASON_SIZE);
    }
    if (code < 0 && reader->reason != NULL) {
        (void)snprintf(reader->reason, REASON_SIZE, "%s", reason);
    }
    if (!is_last_attempt && consumer->options.retry_min_ns > 0) {
        reader->retry_ns =
            weir_clock_after(weir_clock_now_ns(), back_off_ns(&consumer->options, attempts));
    }
    weir_cursor_move(&reader->cursor, &consumer->balancer->storage,
                     message->offset + (is_last_attempt && code == WEIR_OK));
    reader->is_rejected = true;
    weir_reader_set_ready(reader);
    weir_reader_set_moved(reader);
    return code;
}
