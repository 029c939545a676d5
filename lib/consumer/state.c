/*
 * What the consumer's files share: checking its handle, releasing a batch, finding a reader and
 * storing its commit.
 */
#include "consumer/consumer.h"

#include "log/seek.h"

int weir_consumer_check(const struct weir_consumer *consumer, bool moves, struct weir_error *error)
{
    if (consumer == NULL) {
        return weir_fail(error, WEIR_E_INVALID, "the consumer is NULL");
    }
    if (weir_fork_is_child(consumer->generation)) {
        return weir_fail_forked(error);
    }
    return moves && consumer->is_in_callback
               ? weir_fail(
                     error, WEIR_E_INVALID,
                     "a consumer's callback may only commit, and seek when it gains a partition")
               : WEIR_OK;
}

void weir_consumer_release(struct weir_consumer *consumer)
{
    if (weir_consumer_check(consumer, true, NULL) < 0) {
        return;
    }
    for (; consumer->view_count > 0; consumer->view_count--) {
        weir_view_end(&consumer->views[consumer->view_count - 1]);
    }
    consumer->buffer.used = 0;
    if (consumer->fold != NULL) {
        weir_fold_recycle(consumer->fold);
    }
}

bool weir_reader_store(struct weir_consumer *consumer, const struct weir_partition_reader *reader)
{
    const struct weir_lease lease = weir_reader_lease(consumer, reader);
    return weir_member_store(&consumer->member, &lease, &reader->commit);
}

int weir_reader_fail_fenced(const struct weir_source *source, uint32_t partition,
                            struct weir_error *error)
{
    return weir_fail(error, WEIR_E_FENCED, "%s/%u has changed hands, or was never this consumer's",
                     source->name, partition);
}

int weir_consumer_find_source(struct weir_consumer *consumer, const char *name,
                              struct weir_source **source, struct weir_error *error)
{
    for (uint32_t at = 0; at < consumer->source_count && name != NULL; at++) {
        *source = &consumer->sources[at];
        if (strcmp((*source)->name, name) == 0) {
            return WEIR_OK;
        }
    }
    return weir_fail(error, WEIR_E_NOT_FOUND, "the consumer does not read \"%.127s\"",
                     name == NULL ? "" : name);
}

int weir_consumer_find_reader(struct weir_consumer *consumer, const struct weir_message *message,
                              struct weir_partition_reader **reader, struct weir_error *error)
{
    if (message == NULL) {
        return weir_fail(error, WEIR_E_INVALID, "the message is NULL");
    }
    struct weir_source *source = NULL;
    const int code = weir_consumer_find_source(consumer, message->topic, &source, error);
    if (code < 0) {
        return code;
    }
    *reader = weir_source_reader(source, message->partition);
    return *reader != NULL && (*reader)->tenure == message->tenure
               ? WEIR_OK
               : weir_reader_fail_fenced(source, message->partition, error);
}

/* Returns the message's topic if it has an age limit. */
static struct weir_topic *aging_topic(struct weir_consumer *consumer,
                                      const struct weir_message *message)
{
    struct weir_partition_reader *reader = NULL;
    if (weir_consumer_find_reader(consumer, message, &reader, NULL) < 0) {
        return NULL;
    }
    struct weir_topic *topic = reader->source->topic;
    return atomic_load(&topic->quota.topic_files.max_age_ns) != 0 ? topic : NULL;
}

int64_t weir_consumer_stored_by_ns(struct weir_consumer *consumer,
                                   const struct weir_message *message)
{
    const struct weir_topic *topic = aging_topic(consumer, message);
    return topic == NULL
               ? weir_storage_age_ns(&consumer->balancer->storage)
               : weir_log_stored_by_ns(weir_topic_log(topic, message->partition), message->offset);
}

bool weir_consumer_has_expired(struct weir_consumer *consumer, const struct weir_message *message,
                               int64_t stored_by_ns)
{
    const struct weir_topic *topic = aging_topic(consumer, message);
    const int64_t max_age_ns =
        topic == NULL ? 0 : atomic_load(&topic->quota.topic_files.max_age_ns);
    const struct weir_storage *storage = &consumer->balancer->storage;
    return (max_age_ns != 0 && weir_storage_age_ns(storage) - stored_by_ns >= max_age_ns) ||
           weir_storage_time_left(storage, message) == 0;
}
