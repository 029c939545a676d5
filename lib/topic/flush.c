/* Waiting for messages to be stored or durable. */
#include "topic/drain.h"

#include "log/sync.h"

int weir_flush_check_level(uint32_t level, struct weir_error *error)
{
    return level == WEIR_LEVEL_STORED || level == WEIR_LEVEL_DURABLE
               ? WEIR_OK
               : weir_fail(error, WEIR_E_INVALID,
                           "the level is WEIR_LEVEL_STORED or WEIR_LEVEL_DURABLE, not %u", level);
}

/* A failure that is older than the wait may have passed, so only a fresh one ends it. */
static uint32_t count_failures(const struct weir_work *work, uint32_t brokers)
{
    uint32_t failures = atomic_load(&work->errors[WEIR_BACKGROUND_CHECKPOINT].failures);
    for (; brokers != 0; brokers &= brokers - 1) {
        failures +=
            atomic_load(&work->errors[WEIR_BACKGROUND_SYNC + weir_bit_first(brokers)].failures);
    }
    return failures;
}

static int find_failure(struct weir_work *work, uint32_t brokers, struct weir_error *error)
{
    int code = weir_work_get_error(work, WEIR_BACKGROUND_CHECKPOINT, error);
    for (; brokers != 0 && code == WEIR_OK; brokers &= brokers - 1) {
        code = weir_work_get_error(work, WEIR_BACKGROUND_SYNC + weir_bit_first(brokers), error);
    }
    return code;
}

int weir_flush_stored(struct weir_topic *topic, struct weir_producer_ring *producer_ring,
                      int64_t deadline_ns, struct weir_error *error)
{
    weir_assert(!weir_holds_rank(WEIR_RANK_ADMIN));
    struct weir_work *work = topic->registry->work;
    const uint32_t failures = count_failures(work, 0);
    for (;;) {
        const uint32_t seen = weir_event_read(&work->progress);
        struct weir_error cause;
        int code = WEIR_OK;
        weir_lock(&topic->drain_lock);
        if (producer_ring == NULL) {
            code = weir_drain_and_unlock(topic, UINT32_MAX, &cause);
        } else {
            code = weir_drain_producer_ring(topic, producer_ring, UINT32_MAX, &cause);
            weir_unlock(&topic->drain_lock);
        }
        if (code >= 0) {
            return WEIR_OK;
        }
        if (code != WEIR_E_AGAIN || weir_clock_remaining(deadline_ns) == 0 ||
            (count_failures(work, 0) != failures && find_failure(work, 0, &cause) < 0)) {
            return weir_fail_with(error, &cause);
        }
        weir_work_await(work, seen, deadline_ns);
    }
}

int weir_flush_log(struct weir_topic *topic, uint32_t partition, uint64_t offset,
                   int64_t deadline_ns, struct weir_error *error)
{
    weir_assert(!weir_holds_rank(WEIR_RANK_ADMIN));
    struct weir_work *work = topic->registry->work;
    struct weir_log *log = weir_topic_log(topic, partition);
    const uint32_t brokers = weir_log_writing(log);
    const uint32_t failures = count_failures(work, brokers);
    for (;;) {
        const uint32_t seen = weir_event_read(&work->progress);
        int code = weir_log_request_sync(log, offset, error);
        if (code < 0 && (atomic_load(&topic->blocked) & WEIR_BLOCKED_DELETED) != 0) {
            return weir_topic_fail_deleted(topic, error);
        }
        if (code != WEIR_E_AGAIN) {
            return code;
        }
        if (count_failures(work, brokers) != failures) {
            code = find_failure(work, brokers & weir_log_writing(log), error);
            if (code < 0) {
                return code;
            }
        }
        if (weir_clock_remaining(deadline_ns) == 0) {
            return weir_fail(error, WEIR_E_AGAIN, "%s/%u is not durable yet", topic->name,
                             partition);
        }
        weir_work_await(work, seen, deadline_ns);
    }
}
