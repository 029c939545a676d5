/* Receipts: how far a producer's messages have come, for a host that must not wait. */
#include "producer/producer.h"

#include "base/sized.h"
#include "log/sync.h"

static struct weir_waiter *waiter_of(const struct weir_producer *producer)
{
    return &producer->balancer->work.waiters[producer->client.slot];
}

static struct weir_wait_set *watchers_of(const struct weir_producer *producer)
{
    return &producer->topic->quota.topic_files.watchers;
}

void weir_receipt_keep_news(struct weir_producer *producer)
{
    if ((producer->awaits_drain && atomic_load(&producer->producer_ring->watcher) == 0) ||
        (producer->awaits_sync &&
         !weir_wait_set_has(watchers_of(producer), producer->client.slot))) {
        weir_waiter_signal(waiter_of(producer));
    }
}

/* Before the receipt is made, so that whatever it misses is signalled. */
static void watch_for_news(struct weir_producer *producer)
{
    const uint32_t slot = producer->client.slot;
    weir_waiter_clear(waiter_of(producer));
    if (producer->awaits_room && !weir_wait_set_has(&producer->balancer->work.room, slot)) {
        producer->awaits_room = false;
        weir_waiter_signal(waiter_of(producer));
    }
    weir_producer_ring_watch(producer->producer_ring, slot);
    weir_wait_set_arm(watchers_of(producer), slot);
    producer->awaits_drain = true;
}

static int find_ring_failure(const struct weir_producer *producer, struct weir_error *error)
{
    const int failure = atomic_load(&producer->producer_ring->failure);
    if (weir_topic_is_deleted(producer->topic)) {
        return weir_topic_fail_deleted(producer->topic, error);
    }
    if (failure == WEIR_OK) {
        return WEIR_OK;
    }
    if (failure == WEIR_E_AGAIN) {
        return weir_work_get_error(&producer->balancer->work, WEIR_BACKGROUND_CHECKPOINT, error);
    }
    const int code = weir_topic_status(producer->topic, error);
    return code < 0 ? code : weir_topic_check_online(producer->topic, error);
}

static int find_log_failure(struct weir_log *log, struct weir_error *error)
{
    struct weir_work *work = log->topic_files->storage->work;
    int code = weir_log_check_syncs(log, error);
    if (code == WEIR_OK && weir_log_serving(log) == 0) {
        return weir_log_fail_offline(log, error);
    }
    for (uint32_t rest = weir_log_writing(log); rest != 0 && code == WEIR_OK; rest &= rest - 1) {
        code = weir_work_get_error(work, WEIR_BACKGROUND_SYNC + weir_bit_first(rest), error);
    }
    weir_lock(&log->marks.lock);
    const bool awaits_checkpoint = log->marks.changes != log->marks.recorded_changes;
    weir_unlock(&log->marks.lock);
    return code == WEIR_OK && awaits_checkpoint
               ? weir_work_get_error(work, WEIR_BACKGROUND_CHECKPOINT, error)
               : code;
}

static int make_receipt(const struct weir_producer *producer, struct weir_receipt *receipt,
                        struct weir_error *error)
{
    const struct weir_producer_ring *producer_ring = producer->producer_ring;
    /* First, since a trail has all that its ring counts as drained. */
    const uint64_t stored = weir_ring_drained(&producer_ring->ring);
    int code = find_ring_failure(producer, error);
    *receipt = (struct weir_receipt){
        .accepted = producer_ring->ring.writer.sequence, .stored = stored, .durable = stored};
    for (uint32_t partition = 0; partition < producer->topic->partitions; partition++) {
        struct weir_log *log = weir_topic_log(producer->topic, partition);
        const uint64_t first = weir_trail_first(&producer_ring->trails[partition], log);
        receipt->durable = weir_min(receipt->durable, first);
        if (first != UINT64_MAX && code == WEIR_OK) {
            code = find_log_failure(log, error);
        }
    }
    return code;
}

int weir_producer_receipt(struct weir_producer *producer, uint32_t flags,
                          struct weir_receipt *receipt, struct weir_error *error)
{
    struct weir_receipt ours;
    int code = weir_producer_check(producer, error);
    if (code < 0) {
        return code;
    }
    if ((flags & ~WEIR_RECEIPT_SYNC) != 0) {
        return weir_fail(error, WEIR_E_INVALID, "the receipt's flags hold an unknown one");
    }
    if (flags != 0) {
        code = weir_producer_flush(producer, WEIR_LEVEL_DURABLE, 0, error);
        code = code == WEIR_E_AGAIN ? WEIR_OK : code;
    }
    if (producer->has_fd) {
        watch_for_news(producer);
    }
    const int failure = make_receipt(producer, &ours, code < 0 ? NULL : error);
    producer->awaits_sync = producer->has_fd && ours.durable < ours.accepted;
    if (!producer->awaits_sync) {
        weir_wait_set_disarm(watchers_of(producer), producer->client.slot);
    }
    const int written = weir_sized_write(receipt, &ours, sizeof ours, "weir_receipt", error);
    if (written < 0) {
        return written;
    }
    return code < 0 ? code : failure;
}
