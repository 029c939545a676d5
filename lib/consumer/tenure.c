/* Gaining and giving up partitions. It happens only inside open, poll and close. */
#include "consumer/consumer.h"

#include "base/cancel.h"
#include "log/marks.h"

static void announce(struct weir_consumer *consumer, uint32_t change,
                     struct weir_partition_reader *reader)
{
    if (consumer->options.on_assignment != NULL &&
        (reader->is_announced || change == WEIR_CHANGE_GAINED)) {
        consumer->is_in_callback = true;
        consumer->is_gaining = change == WEIR_CHANGE_GAINED;
        const int cancel_state = weir_cancel_suspend();
        consumer->options.on_assignment(consumer->options.context, consumer, change,
                                        reader->source->name, reader->partition);
        weir_cancel_resume(cancel_state);
        consumer->is_in_callback = false;
        consumer->is_gaining = false;
    }
    reader->is_announced = change == WEIR_CHANGE_GAINED;
}

/* Returns NULL for want of memory. */
static struct weir_partition_reader *take_reader(struct weir_consumer *consumer,
                                                 struct weir_source *source,
                                                 const struct weir_lease *lease,
                                                 const struct weir_commit *commit)
{
    weir_assert(lease->tenure != 0);
    struct weir_partition_reader *reader = weir_source_add_reader(source, lease->partition);
    if (reader == NULL) {
        return NULL;
    }
    reader->cursor.offset = commit->offset;
    reader->commit = *commit;
    reader->stop = UINT64_MAX;
    reader->batch_start = UINT64_MAX;
    reader->tenure = lease->tenure;
    reader->owes_gap = (commit->flags & WEIR_COMMIT_REPLACED) != 0;
    if (consumer->has_dead_letters) {
        weir_poison_inherit(reader);
    }
    reader->listener = (struct weir_listener){
        .ready = &source->ready,
        .waiter = weir_consumer_waiter(consumer),
        .is_asleep = &consumer->is_asleep,
        .wants_durable = (consumer->options.flags & WEIR_CONSUMER_DURABLE) != 0};
    weir_log_listen(weir_reader_log(reader), &reader->listener);
    atomic_fetch_add(&consumer->partitions, 1);
    return reader;
}

static void drop_reader(struct weir_consumer *consumer, struct weir_partition_reader *reader)
{
    if (consumer->fold != NULL) {
        weir_fold_forget(consumer->fold, &reader->fold);
        /* Spent entries name the reader by its address. No batch is out, so they can go now. */
        weir_fold_recycle(consumer->fold);
    }
    weir_log_stop_listening(weir_reader_log(reader), &reader->listener);
    weir_cursor_move(&reader->cursor, &consumer->balancer->storage, 0);
    weir_sys_free(reader->reason);
    weir_source_remove_reader(reader);
    atomic_fetch_sub(&consumer->partitions, 1);
}

static void lose_reader(struct weir_consumer *consumer, struct weir_partition_reader *reader)
{
    announce(consumer, WEIR_CHANGE_LOST, reader);
    drop_reader(consumer, reader);
}

static void yield_reader(struct weir_consumer *consumer, struct weir_partition_reader *reader)
{
    announce(consumer, WEIR_CHANGE_YIELDING, reader);
    if (weir_reader_is_staged(reader)) {
        weir_outputs_await(consumer->outputs);
        weir_consumer_settle(consumer);
    }
    if (consumer->has_dead_letters) {
        /* Leaving in good order makes nothing suspect that was not suspect before. */
        reader->commit.delivered = reader->suspect_end;
        reader->commit.on_trial = 0;
        (void)weir_reader_store(consumer, reader);
    }
    drop_reader(consumer, reader);
}

/* `reader` is NULL if the partition was never taken up. */
static void hand_on(struct weir_consumer *consumer, struct weir_partition_reader *reader,
                    const struct weir_lease *lease)
{
    if (reader != NULL && reader->fold.holding.first != 0) {
        /* Its summaries come first, or the next owner would deliver those messages again. */
        weir_fold_close(consumer->fold, &reader->fold);
        reader->is_leaving = true;
        weir_member_look_again(&consumer->member, lease);
        return;
    }
    if (reader != NULL) {
        yield_reader(consumer, reader);
    }
    weir_member_yield(&consumer->member, lease);
}

static void keep_reader(struct weir_consumer *consumer, struct weir_partition_reader *reader,
                        const struct weir_lease *lease, bool announces)
{
    reader->is_leaving = false;
    weir_reader_set_ready(reader);
    if (!reader->is_announced && announces) {
        announce(consumer, WEIR_CHANGE_GAINED, reader);
    } else if (!reader->is_announced) {
        weir_member_look_again(&consumer->member, lease);
    }
}

/* Returns false for want of memory, and leaves the partition to be looked at again. */
static bool reconcile_partition(struct weir_consumer *consumer, struct weir_source *source,
                                uint32_t partition, bool announces)
{
    struct weir_partition_reader *reader = weir_source_reader(source, partition);
    struct weir_lease lease = {source->topic, weir_source_index(consumer, source), partition, 0};
    struct weir_commit commit = {0};
    const bool must_yield = weir_member_look(&consumer->member, &lease, &commit);
    if (reader != NULL && reader->tenure != lease.tenure) {
        lose_reader(consumer, reader);
        reader = NULL;
    }
    if (must_yield) {
        hand_on(consumer, reader, &lease);
    } else if (lease.tenure != 0) {
        reader = reader != NULL ? reader : take_reader(consumer, source, &lease, &commit);
        if (reader == NULL) {
            weir_member_look_again(&consumer->member, &lease);
            return false;
        }
        keep_reader(consumer, reader, &lease, announces);
    }
    return true;
}

static bool reconcile_source(struct weir_consumer *consumer, struct weir_source *source,
                             bool announces)
{
    struct weir_bitset *changed =
        &consumer->memberships[weir_source_index(consumer, source)].changed;
    struct weir_bitset_lap lap = weir_bitset_lap_from(0);
    bool is_done = true;
    for (uint32_t partition = 0; weir_bitset_take(changed, &lap, &partition);) {
        /* The bit may be of an earlier or a later topic of that name. */
        if (source->topic != NULL && partition < source->topic->partitions &&
            !reconcile_partition(consumer, source, partition, announces)) {
            is_done = false;
        }
    }
    return is_done;
}

static void give_up_reader(struct weir_consumer *consumer, struct weir_partition_reader *reader)
{
    struct weir_lease lease = weir_reader_lease(consumer, reader);
    struct weir_commit commit;
    (void)weir_member_look(&consumer->member, &lease, &commit);
    if (lease.tenure == reader->tenure) {
        yield_reader(consumer, reader);
    } else {
        lose_reader(consumer, reader);
    }
}

static void detach(struct weir_consumer *consumer, struct weir_source *source)
{
    while (source->reader_count > 0) {
        give_up_reader(consumer, source->readers[0]);
    }
    if (source->topic != NULL) {
        weir_wait_set_disarm(&source->topic->accepted, consumer->client.slot);
        weir_wait_set_disarm(&source->topic->quota.pressed, consumer->client.slot);
        weir_topic_release(source->topic);
    }
    source->topic = NULL;
    source->is_crowded_out = false;
    source->is_pressed = false;
}

/* Follows a topic that was deleted, or made again. */
static void follow_topic(struct weir_consumer *consumer, struct weir_source *source)
{
    const size_t index = weir_source_index(consumer, source);
    struct weir_topic *topic = weir_member_topic(&consumer->member, index);
    if (topic == source->topic) {
        if (topic != NULL) {
            weir_topic_release(topic);
        }
        return;
    }
    detach(consumer, source);
    if (topic != NULL) {
        source->topic = topic;
        source->turn = 0;
        source->seen_pressure = atomic_load(&topic->quota.pressure);
        /* News of this topic may have been taken for news of the last. */
        weir_member_recall_owned(&consumer->member, index);
    }
}

int weir_consumer_reconcile(struct weir_consumer *consumer, bool announces,
                            struct weir_error *error)
{
    weir_member_clear_changes(&consumer->member);
    bool is_done = weir_member_settle_group(&consumer->member);
    for (uint32_t at = 0; at < consumer->source_count; at++) {
        follow_topic(consumer, &consumer->sources[at]);
        if (!reconcile_source(consumer, &consumer->sources[at], announces)) {
            is_done = false;
        }
    }
    return is_done ? WEIR_OK : weir_fail_memory(error);
}

void weir_consumer_give_up_all(struct weir_consumer *consumer)
{
    for (uint32_t at = 0; at < consumer->source_count; at++) {
        detach(consumer, &consumer->sources[at]);
    }
}
