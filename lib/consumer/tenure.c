/* Gaining and giving up partitions. It happens only inside open, poll and close. */
#include "consumer/consumer.h"

#include "base/cancel.h"

static void announce(struct weir_consumer *consumer, uint32_t change, struct weir_source *source,
                     uint32_t partition)
{
    struct weir_lane *lane = &source->lanes[partition];
    if (consumer->options.on_assignment != NULL &&
        (lane->is_announced || change == WEIR_CHANGE_GAINED)) {
        consumer->is_inside = true;
        const int cancel_state = weir_cancel_suspend();
        consumer->options.on_assignment(consumer->options.context, consumer, change, source->name,
                                        partition);
        weir_cancel_resume(cancel_state);
        consumer->is_inside = false;
    }
    lane->is_announced = change == WEIR_CHANGE_GAINED;
}

static void drop_lane(struct weir_consumer *consumer, struct weir_lane *lane)
{
    if (consumer->fold != NULL) {
        weir_fold_forget(consumer->fold, &lane->fold);
    }
    weir_cursor_move(&lane->cursor, &consumer->balancer->site, 0);
    weir_sys_free(lane->reason);
    *lane = (struct weir_lane){0};
    consumer->partitions--;
}

static void yield_lane(struct weir_consumer *consumer, struct weir_source *source,
                       uint32_t partition)
{
    struct weir_lane *lane = &source->lanes[partition];
    announce(consumer, WEIR_CHANGE_YIELDING, source, partition);
    if (consumer->has_letters) {
        /* Leaving in good order makes nothing suspect that was not suspect before. */
        lane->commit.delivered = lane->suspect_end;
        lane->commit.on_trial = 0;
        (void)weir_lane_store(consumer, source, partition);
    }
}

static void take_lane(struct weir_consumer *consumer, struct weir_lane *lane, uint32_t tenure,
                      const struct weir_commit *commit)
{
    *lane = (struct weir_lane){.cursor.offset = commit->offset,
                               .commit = *commit,
                               .stop = UINT64_MAX,
                               .batch_start = UINT64_MAX,
                               .tenure = tenure,
                               .owes_gap = (commit->flags & WEIR_COMMIT_REPLACED) != 0};
    if (consumer->has_letters) {
        weir_poison_inherit(lane);
    }
    consumer->partitions++;
}

static void reconcile_lane(struct weir_consumer *consumer, struct weir_source *source,
                           uint32_t partition, bool announces)
{
    struct weir_lane *lane = &source->lanes[partition];
    struct weir_hold hold = weir_lane_hold(consumer, source, partition);
    struct weir_commit commit = {0};
    const bool must_yield = weir_member_look(&consumer->member, &hold, &commit);
    if (lane->tenure != 0 && lane->tenure != hold.tenure) {
        announce(consumer, WEIR_CHANGE_LOST, source, partition);
        drop_lane(consumer, lane);
    }
    if (must_yield && lane->fold.holding.first != 0) {
        /* Its summaries come first, so that the heir does not deliver those messages again. */
        weir_fold_close(consumer->fold, &lane->fold);
        lane->is_leaving = true;
        weir_member_set_news(&consumer->member, true);
    } else if (must_yield) {
        if (lane->tenure != 0) {
            yield_lane(consumer, source, partition);
            drop_lane(consumer, lane);
        }
        weir_member_yield(&consumer->member, &hold);
    } else if (hold.tenure != 0 && lane->tenure == 0) {
        take_lane(consumer, lane, hold.tenure, &commit);
    } else {
        lane->is_leaving = false;
    }
    if (lane->tenure != 0 && !lane->is_announced && announces) {
        announce(consumer, WEIR_CHANGE_GAINED, source, partition);
    }
}

static void detach(struct weir_consumer *consumer, struct weir_source *source)
{
    if (source->topic != NULL) {
        weir_bell_disarm(&source->topic->accepted, consumer->client.slot);
        weir_bell_disarm(&source->topic->share.stored, consumer->client.slot);
        weir_topic_release(source->topic);
    }
    weir_sys_free(source->lanes);
    source->lanes = NULL;
    source->topic = NULL;
    source->is_crowded_out = false;
    source->is_pressed = false;
}

static void reconcile_source(struct weir_consumer *consumer, struct weir_source *source,
                             bool announces)
{
    for (uint32_t partition = 0; source->topic != NULL && partition < source->topic->partitions;
         partition++) {
        reconcile_lane(consumer, source, partition, announces);
    }
    source->is_stirred = true;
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
    source->lanes = weir_sys_allocate(topic->partitions * sizeof *source->lanes);
    if (source->lanes == NULL) {
        weir_topic_release(topic);
        return false;
    }
    source->topic = topic;
    source->turn = 0;
    source->seen_pressure = topic->share.pressure;
    return true;
}

int weir_consumer_reconcile(struct weir_consumer *consumer, bool announces,
                            struct weir_error *error)
{
    weir_member_set_news(&consumer->member, !announces);
    for (uint32_t at = 0; at < consumer->source_count; at++) {
        if (!follow_topic(consumer, &consumer->sources[at], announces)) {
            weir_member_set_news(&consumer->member, true);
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
            struct weir_hold hold = weir_lane_hold(consumer, source, partition);
            struct weir_commit commit;
            struct weir_lane *lane = &source->lanes[partition];
            if (lane->tenure == 0) {
                continue;
            }
            (void)weir_member_look(&consumer->member, &hold, &commit);
            if (hold.tenure == lane->tenure) {
                yield_lane(consumer, source, partition);
            } else {
                announce(consumer, WEIR_CHANGE_LOST, source, partition);
            }
            drop_lane(consumer, lane);
        }
        detach(consumer, source);
    }
}
