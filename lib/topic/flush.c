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

int weir_flush_stored(struct weir_topic *topic, struct weir_producer_ring *producer_ring,
                      int64_t deadline_ns, struct weir_error *error)
{
    struct weir_work *work = topic->registry->work;
    const uint32_t failures = weir_work_failures(work, WEIR_BACKGROUND_CHECKPOINT);
    for (;;) {
        const uint32_t seen = weir_event_read(&work->progress);
        struct weir_error cause;
        const int code = producer_ring == NULL
                             ? weir_drain_topic(topic, UINT32_MAX, true, &cause)
                             : weir_drain_ring(topic, producer_ring, UINT32_MAX, true, &cause);
        if (code >= 0) {
            return WEIR_OK;
        }
        if (code != WEIR_E_AGAIN || weir_clock_remaining(deadline_ns) == 0 ||
            weir_work_fresh_error(work, WEIR_BACKGROUND_CHECKPOINT, failures, &cause) < 0) {
            return weir_fail_with(error, &cause);
        }
        weir_work_await(work, &work->progress, seen, deadline_ns);
    }
}

/* The counts of failures that could keep a log from becoming durable. */
struct failures {
    uint32_t of_checkpoints;
    uint32_t of_syncs[WEIR_MAX_BROKERS];
};

static int find_fresh_failure(struct weir_work *work, const struct failures *before,
                              uint32_t brokers, struct weir_error *error)
{
    int code =
        weir_work_fresh_error(work, WEIR_BACKGROUND_CHECKPOINT, before->of_checkpoints, error);
    for (; brokers != 0 && code == WEIR_OK; brokers &= brokers - 1) {
        const uint32_t broker = weir_bit_first(brokers);
        code = weir_work_fresh_error(work, WEIR_BACKGROUND_SYNC + broker, before->of_syncs[broker],
                                     error);
    }
    return code;
}

int weir_flush_log(struct weir_topic *topic, uint32_t partition, uint64_t offset,
                   int64_t deadline_ns, struct weir_error *error)
{
    struct weir_work *work = topic->registry->work;
    struct weir_event *progress = &topic->quota.topic_files.progress;
    struct weir_log *log = weir_topic_log(topic, partition);
    if (atomic_load(&log->durable) >= offset) {
        return WEIR_OK;
    }
    weir_log_count_wait(log);
    struct failures failures = {.of_checkpoints =
                                    weir_work_failures(work, WEIR_BACKGROUND_CHECKPOINT)};
    for (uint32_t broker = 0; broker < WEIR_MAX_BROKERS; broker++) {
        failures.of_syncs[broker] = weir_work_failures(work, WEIR_BACKGROUND_SYNC + broker);
    }
    for (;;) {
        const uint32_t seen = weir_event_read(progress);
        int code = weir_log_request_sync(log, offset, error);
        if (code < 0 && weir_topic_is_deleted(topic)) {
            return weir_topic_fail_deleted(topic, error);
        }
        if (code != WEIR_E_AGAIN ||
            (code = find_fresh_failure(work, &failures, weir_log_writing(log), error)) < 0) {
            return code;
        }
        if (weir_clock_remaining(deadline_ns) == 0) {
            return weir_fail(error, WEIR_E_AGAIN, "%s/%u is not durable yet", topic->name,
                             partition);
        }
        weir_work_await(work, progress, seen, deadline_ns);
    }
}
