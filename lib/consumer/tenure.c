/* Gaining and giving up partitions. It happens only inside open, poll and close. */
#include "consumer/consumer.h"

#include "base/cancel.h"

static void announce(struct weir_consumer *consumer, uint32_t change, struct weir_source *source,
                     uint32_t partition)
{
    struct weir_partition_reader *reader = &source->readers[partition];
    if (consumer->options.on_assignment != NULL &&
        (reader->is_announced || change == WEIR_CHANGE_GAINED)) {
        consumer->is_in_callback = true;
        const int cancel_state = weir_cancel_suspend();
        consumer->options.on_assignment(consumer->options.context, consumer, change, source->name,
                                        partition);
        weir_cancel_resume(cancel_state);
        consumer->is_in_callback = false;
    }
    reader->is_announced = change == WEIR_CHANGE_GAINED;
}

static void drop_reader(struct weir_consumer *consumer, struct weir_partition_reader *reader)
{
    weir_assert(reader->tenure != 0);
    if (consumer->fold != NULL) {
        weir_fold_forget(consumer->fold, &reader->fold);
    }
    weir_cursor_move(&reader->cursor, &consumer->balancer->storage, 0);
    weir_sys_free(reader->reason);
    *reader = (struct weir_partition_reader){0};
    atomic_fetch_sub(&consumer->partitions, 1);
}

static void yield_reader(struct weir_consumer *consumer, struct weir_source *source,
                         uint32_t partition)
{
    struct weir_partition_reader *reader = &source->readers[partition];
    announce(consumer, WEIR_CHANGE_YIELDING, source, partition);
    if (consumer->has_dead_letters) {
        /* Leaving in good order makes nothing suspect that was not suspect before. */
        reader->commit.delivered = reader->suspect_end;
        reader->commit.on_trial = 0;
        (void)weir_reader_store(consumer, source, partition);
    }
}

static void take_reader(struct weir_consumer *consumer, struct weir_partition_reader *reader,
                        uint32_t tenure, const struct weir_commit *commit)
{
    weir_assert(reader->tenure == 0 && tenure != 0);
    *reader =
        (struct weir_partition_reader){.cursor.offset = commit->offset,
                                       .commit = *commit,
                                       .stop = UINT64_MAX,
                                       .batch_start = UINT64_MAX,
                                       .tenure = tenure,
                                       .owes_gap = (commit->flags & WEIR_COMMIT_REPLACED) != 0};
    if (consumer->has_dead_letters) {
        weir_poison_inherit(reader);
    }
    atomic_fetch_add(&consumer->partitions, 1);
}

static void reconcile_reader(struct weir_consumer *consumer, struct weir_source *source,
                             uint32_t partition, bool announces)
{
    struct weir_partition_reader *reader = &source->readers[partition];
    struct weir_lease lease = weir_reader_lease(consumer, source, partition);
    struct weir_commit commit = {0};
    const bool must_yield = weir_member_look(&consumer->member, &lease, &commit);
    if (reader->tenure != 0 && reader->tenure != lease.tenure) {
        announce(consumer, WEIR_CHANGE_LOST, source, partition);
        drop_reader(consumer, reader);
    }
    if (must_yield && reader->fold.holding.first != 0) {
        /* Its summaries come first, or the next owner would deliver those messages again. */
        weir_fold_close(consumer->fold, &reader->fold);
        reader->is_leaving = true;
        weir_member_set_changed(&consumer->member, true);
    } else if (must_yield) {
        if (reader->tenure != 0) {
            yield_reader(consumer, source, partition);
            drop_reader(consumer, reader);
        }
        weir_member_yield(&consumer->member, &lease);
    } else if (lease.tenure != 0 && reader->tenure == 0) {
        take_reader(consumer, reader, lease.tenure, &commit);
    } else {
        reader->is_leaving = false;
    }
    if (reader->tenure != 0 && !reader->is_announced && announces) {
        announce(consumer, WEIR_CHANGE_GAINED, source, partition);
    }
}

static void detach(struct weir_consumer *consumer, struct weir_source *source)
{
    if (source->topic != NULL) {
        weir_wait_set_disarm(&source->topic->accepted, consumer->client.slot);
        weir_wait_set_disarm(&source->topic->quota.stored, consumer->client.slot);
        weir_topic_release(source->topic);
    }
    weir_sys_free(source->readers);
    source->readers = NULL;
    source->topic = NULL;
    source->is_crowded_out = false;
    source->is_pressed = false;
}

static void reconcile_source(struct weir_consumer *consumer, struct weir_source *source,
                             bool announces)
{
    for (uint32_t partition = 0; source->topic != NULL && partition < source->topic->partitions;
         partition++) {
        reconcile_reader(consumer, source, partition, announces);
    }
    source->is_dirty = true;
}

/* Follows a topic that was deleted, or made again. */
static bool follow_topic(struct weir_consumer *consumer, struct weir_source *source, bool announces)
{
    struct weir_topic *topic =
        weir_member_topic(&consumer->member, (size_t)(source - consumer->sources));
    if (topic == source->topic) {
        if (topic != NULL) {
            weir_topic_release(topic);
        }
        return true;
    }
    reconcile_source(consumer, source, announces);
    detach(consumer, source);
    if (topic == NULL) {
        return true;
    }
    source->readers = weir_sys_allocate(topic->partitions * sizeof *source->readers);
    if (source->readers == NULL) {
        weir_topic_release(topic);
        return false;
    }
    source->topic = topic;
    source->turn = 0;
    source->seen_pressure = atomic_load(&topic->quota.pressure);
    return true;
}

int weir_consumer_reconcile(struct weir_consumer *consumer, bool announces,
                            struct weir_error *error)
{
    weir_member_set_changed(&consumer->member, !announces);
    for (uint32_t at = 0; at < consumer->source_count; at++) {
        if (!follow_topic(consumer, &consumer->sources[at], announces)) {
            weir_member_set_changed(&consumer->member, true);
            return weir_fail_memory(error);
        }
        reconcile_source(consumer, &consumer->sources[at], announces);
    }
    return WEIR_OK;
}

void weir_consumer_give_up_all(struct weir_consumer *consumer)
{
    for (uint32_t at = 0; at < consumer->source_count; at++) {
        struct weir_source *source = &consumer->sources[at];
        for (uint32_t partition = 0; source->topic != NULL && partition < source->topic->partitions;
             partition++) {
            struct weir_lease lease = weir_reader_lease(consumer, source, partition);
            struct weir_commit commit;
            struct weir_partition_reader *reader = &source->readers[partition];
            if (reader->tenure == 0) {
                continue;
            }
            (void)weir_member_look(&consumer->member, &lease, &commit);
            if (lease.tenure == reader->tenure) {
                yield_reader(consumer, source, partition);
            } else {
                announce(consumer, WEIR_CHANGE_LOST, source, partition);
            }
            drop_reader(consumer, reader);
        }
        detach(consumer, source);
    }
}
