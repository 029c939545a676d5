#include "producer/producer.h"

#include <inttypes.h>

#include "base/name.h"
#include "base/sized.h"
#include "log/sync.h"
#include "quota/room.h"
#include "topic/drain.h"

#define FIRST_GUESS_BYTES 256U

int weir_producer_check(const struct weir_producer *producer, struct weir_error *error)
{
    if (producer == NULL) {
        return weir_fail(error, WEIR_E_INVALID, "the producer is NULL");
    }
    return weir_fork_is_child(producer->generation) ? weir_fail_forked(error) : WEIR_OK;
}

static void describe_producer(const struct weir_client *client, struct weir_client_info *info)
{
    const struct weir_producer_ring *producer_ring =
        ((const struct weir_producer *)client->handle)->producer_ring;
    const uint64_t drained = weir_ring_drained(&producer_ring->ring);
    info->pending = weir_ring_written(&producer_ring->ring) - (uint32_t)drained;
    info->messages = drained + info->pending;
    info->ring_peak_bytes = weir_min(
        weir_max(atomic_load(&producer_ring->peak_bytes), weir_ring_used(&producer_ring->ring)),
        info->ring_bytes);
}

static int read_producer_options(const struct weir_producer_options *given,
                                 struct weir_producer_options *options, struct weir_error *error)
{
    const int code =
        weir_sized_read(options, sizeof *options, given, "weir_producer_options", error);
    if (code < 0) {
        return code;
    }
    if ((options->flags & ~WEIR_PRODUCER_DURABLE) != 0 || options->reserved != NULL) {
        return weir_fail(error, WEIR_E_INVALID,
                         "the producer's options set an unknown flag or field");
    }
    if (options->ring_bytes != 0 &&
        (options->ring_bytes < WEIR_BLOCK || options->ring_bytes > WEIR_GIB)) {
        return weir_fail(error, WEIR_E_LIMIT, "ring_bytes is %" PRIu64 ", not 4 KiB to 1 GiB",
                         options->ring_bytes);
    }
    return weir_name_check_label(options->name, error);
}

static int start_producer(struct weir_producer *producer,
                          const struct weir_producer_options *options, struct weir_error *error)
{
    struct weir_topic *topic = producer->topic;
    struct weir_balancer *balancer = producer->balancer;
    struct weir_client_info info = {.kind = WEIR_CLIENT_PRODUCER,
                                    .ring_bytes = options->ring_bytes};
    int code =
        weir_balancer_add_ring(balancer, topic, &info.ring_bytes, &producer->producer_ring, error);
    if (code < 0) {
        return code;
    }
    producer->most_bytes = (uint32_t)(info.ring_bytes / 2);
    producer->surcharge = producer->producer_ring->surcharge;
    producer->guess_bytes = FIRST_GUESS_BYTES;
    producer->generation = balancer->generation;
    producer->is_fenced = true;
    producer->spread.left_bytes = producer->topic->partitions == 1 ? INT64_MAX : 0;
    producer->is_durable = (options->flags & WEIR_PRODUCER_DURABLE) != 0;
    producer->has_fast_crc = balancer->storage.has_fast_crc;
    producer->stamper.has_counter = balancer->storage.has_counter;
    info.id = producer->producer_ring->ring.identity.producer_id;
    weir_name_copy(info.name, options->name);
    weir_name_copy(info.subject, topic->name);
    weir_client_init(&producer->client, &info, producer, describe_producer);
    code = weir_client_register(&balancer->clients, &producer->client, error);
    if (code < 0) {
        weir_producer_ring_close(topic, producer->producer_ring);
        return code;
    }
    weir_credit_settle(&balancer->budget, &topic->quota, 0, 0);
    return WEIR_OK;
}

int weir_producer_create(struct weir_balancer *balancer, const char *topic,
                         const struct weir_producer_options *options,
                         struct weir_producer **producer, struct weir_error *error)
{
    struct weir_producer_options ours;
    struct weir_topic *found = NULL;
    if (producer == NULL) {
        return weir_fail(error, WEIR_E_INVALID, "the place for the producer is NULL");
    }
    *producer = NULL;
    int code = weir_balancer_check(balancer, true, error);
    if (code < 0 || (code = read_producer_options(options, &ours, error)) < 0) {
        return code;
    }
    code = weir_balancer_find_topic(balancer, topic, &found, error);
    if (code < 0) {
        return code;
    }
    struct weir_producer *made = weir_sys_allocate(sizeof *made);
    if (made == NULL) {
        code = weir_fail_memory(error);
    } else {
        made->balancer = balancer;
        made->topic = found;
        code = start_producer(made, &ours, error);
    }
    if (code < 0) {
        weir_sys_free(made);
        weir_topic_release(found);
        return code;
    }
    *producer = made;
    return WEIR_OK;
}

int weir_producer_close(struct weir_producer *producer, struct weir_error *error)
{
    int code = producer == NULL ? WEIR_OK : weir_producer_check(producer, error);
    if (producer == NULL || code < 0) {
        return code;
    }
    struct weir_topic *topic = producer->topic;

    code = weir_flush_stored(topic, producer->producer_ring, WEIR_NEVER, error);
    weir_wait_set_disarm(&producer->balancer->work.room, producer->client.slot);
    weir_wait_set_disarm(&topic->quota.topic_files.watchers, producer->client.slot);
    weir_client_unregister(&producer->balancer->clients, &producer->client);
    if (!producer->is_fenced) {
        weir_topic_count_unfenced(topic, false);
    }
    weir_account_add(&topic->quota.topic_files.account,
                     (struct weir_amounts){.credit = 0 - (uint64_t)producer->credit});
    const bool is_deleted = weir_topic_is_deleted(topic);
    weir_producer_ring_close(topic, producer->producer_ring);
    weir_topic_release(topic);
    weir_sys_free(producer);
    return is_deleted ? WEIR_OK : code;
}

int weir_producer_flush(struct weir_producer *producer, uint32_t level, int64_t timeout_ns,
                        struct weir_error *error)
{
    int code = weir_producer_check(producer, error);
    if (code < 0 || (code = weir_flush_check_level(level, error)) < 0) {
        return code;
    }
    struct weir_topic *topic = producer->topic;
    const struct weir_trail *trails = producer->producer_ring->trails;
    const int64_t deadline_ns = weir_clock_deadline(timeout_ns);
    code = weir_flush_stored(topic, producer->producer_ring, deadline_ns, error);
    if (code < 0 || level == WEIR_LEVEL_STORED) {
        return code;
    }
    /* All are asked for before any is waited for, so that they share a round of syncs. */
    for (uint32_t partition = 1; partition < topic->partitions; partition++) {
        (void)weir_log_request_sync(weir_topic_log(topic, partition),
                                    atomic_load(&trails[partition].end), NULL);
    }
    for (uint32_t partition = 0; partition < topic->partitions && code == WEIR_OK; partition++) {
        code = weir_flush_log(topic, partition, atomic_load(&trails[partition].end), deadline_ns,
                              error);
    }
    return code;
}

int weir_producer_fd(struct weir_producer *producer, struct weir_error *error)
{
    const int code = weir_producer_check(producer, error);
    if (code < 0) {
        return code;
    }
    producer->has_fd = true;
    return weir_waiter_fd(&producer->balancer->work.waiters[producer->client.slot], error);
}

void weir_producer_wake(struct weir_producer *producer)
{
    if (producer != NULL) {
        weir_balancer_wake_client(producer->balancer, &producer->client);
    }
}
