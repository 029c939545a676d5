#include "relay/uncommitted.h"

#include <string.h>

#include "base/assert.h"
#include "os/sys.h"

/* One partition's deliveries, oldest first. */
struct weir_partition_queue {
    struct weir_delivery *first;
    struct weir_delivery *last;
    struct weir_partition_queue *next_movable;
    uint64_t admitted_end;
    bool is_movable;
};

/* On demand, since a topic may be deleted and made again with more partitions. */
static bool widen_partition_queues(struct weir_topic_queue *topic_queue, uint32_t partition)
{
    const size_t count = weir_delivery_buckets(partition + 1);
    struct weir_partition_queue **partition_queues =
        weir_sys_allocate(count * sizeof(struct weir_partition_queue *));

    if (partition_queues == NULL) {
        return false;
    }
    for (uint32_t index = 0; index < topic_queue->partition_queue_count; index++) {
        partition_queues[index] = topic_queue->partition_queues[index];
    }
    weir_sys_free(topic_queue->partition_queues);
    topic_queue->partition_queues = partition_queues;
    topic_queue->partition_queue_count = (uint32_t)count;
    return true;
}

static struct weir_partition_queue *partition_queue_of(struct weir_topic_queue *topic_queue,
                                                       uint32_t partition)
{
    if (partition >= topic_queue->partition_queue_count &&
        !widen_partition_queues(topic_queue, partition)) {
        return NULL;
    }
    if (topic_queue->partition_queues[partition] == NULL) {
        topic_queue->partition_queues[partition] =
            weir_sys_allocate(sizeof(struct weir_partition_queue));
    }
    return topic_queue->partition_queues[partition];
}

/* Keeps NULL apart from empty, as a key needs. */
static const void *copy_view(unsigned char **room, const void *view, size_t size)
{
    unsigned char *copy = *room;

    if (view == NULL) {
        return NULL;
    }
    memcpy(copy, view, size);
    *room += size;
    return copy;
}

struct weir_delivery *weir_uncommitted_copy(struct weir_topic_queue *topic_queue,
                                            const struct weir_message *message)
{
    struct weir_partition_queue *partition_queue =
        partition_queue_of(topic_queue, message->partition);
    const size_t size = sizeof(struct weir_delivery) + (size_t)weir_delivery_bytes(message);
    struct weir_delivery *delivery = partition_queue != NULL ? weir_sys_allocate(size) : NULL;

    if (delivery == NULL) {
        return NULL;
    }
    unsigned char *room = delivery->bytes;

    delivery->topic_queue = topic_queue;
    delivery->partition_queue = partition_queue;
    delivery->message = *message;
    delivery->message.topic = topic_queue->topic;
    delivery->message.attempts = 0;
    delivery->message.value = copy_view(&room, message->value, message->value_size);
    delivery->message.key = copy_view(&room, message->key, message->key_size);
    delivery->message.headers = copy_view(&room, message->headers, message->headers_size);
    return delivery;
}

bool weir_uncommitted_was_admitted(const struct weir_delivery *copy)
{
    return copy->message.offset < copy->partition_queue->admitted_end;
}

struct weir_delivery *weir_uncommitted_record(struct weir_uncommitted *uncommitted,
                                              struct weir_topic_queue *topic_queue,
                                              const struct weir_message *message)
{
    struct weir_delivery *delivery = weir_uncommitted_copy(topic_queue, message);

    if (delivery == NULL) {
        return NULL;
    }
    struct weir_partition_queue *partition_queue = delivery->partition_queue;

    delivery->node.rank = uncommitted->arrivals++;
    if (partition_queue->first == NULL) {
        partition_queue->first = delivery;
    } else {
        partition_queue->last->next_in_partition_queue = delivery;
    }
    partition_queue->last = delivery;
    return delivery;
}

void weir_uncommitted_admit(struct weir_uncommitted *uncommitted,
                            const struct weir_delivery *delivery)
{
    if (!delivery->is_revoked) {
        delivery->partition_queue->admitted_end = delivery->message.next_offset;
    }
    uncommitted->messages++;
    uncommitted->bytes += weir_delivery_bytes(&delivery->message);
}

void weir_uncommitted_settle(struct weir_uncommitted *uncommitted, struct weir_delivery *delivery)
{
    weir_assert(!delivery->is_settled);
    struct weir_partition_queue *partition_queue = delivery->partition_queue;

    delivery->is_settled = true;
    if (partition_queue->first == delivery && !partition_queue->is_movable) {
        partition_queue->is_movable = true;
        partition_queue->next_movable = uncommitted->movable;
        uncommitted->movable = partition_queue;
    }
}

static void free_first(struct weir_partition_queue *partition_queue)
{
    struct weir_delivery *delivery = partition_queue->first;

    partition_queue->first = delivery->next_in_partition_queue;
    weir_sys_free(delivery->reason);
    weir_sys_free(delivery);
}

static int commit_partition_queue(const struct weir_partition_queue *partition_queue,
                                  struct weir_consumer *consumer, struct weir_error *error)
{
    const struct weir_delivery *through = partition_queue->first;

    while (through->next_in_partition_queue != NULL &&
           through->next_in_partition_queue->is_settled) {
        through = through->next_in_partition_queue;
    }
    if (through->is_revoked) {
        return WEIR_OK;
    }
    const int result = weir_consumer_commit_through(consumer, &through->message, error);

    /* The partition is gone, and the next poll will say so. */
    return result == WEIR_E_FENCED || result == WEIR_E_NOT_FOUND ? WEIR_OK : result;
}

int weir_uncommitted_commit(struct weir_uncommitted *uncommitted, struct weir_consumer *consumer,
                            struct weir_error *error)
{
    while (uncommitted->movable != NULL) {
        struct weir_partition_queue *partition_queue = uncommitted->movable;
        const int result = commit_partition_queue(partition_queue, consumer, error);

        if (result < 0) {
            return result;
        }
        while (partition_queue->first != NULL && partition_queue->first->is_settled) {
            weir_assert(uncommitted->messages > 0);
            uncommitted->messages--;
            uncommitted->bytes -= weir_delivery_bytes(&partition_queue->first->message);
            free_first(partition_queue);
        }
        partition_queue->is_movable = false;
        uncommitted->movable = partition_queue->next_movable;
    }
    return WEIR_OK;
}

const struct weir_partition_queue *weir_uncommitted_revoke(struct weir_topic_queue *topic_queue,
                                                           uint32_t partition)
{
    if (partition >= topic_queue->partition_queue_count ||
        topic_queue->partition_queues[partition] == NULL) {
        return NULL;
    }
    struct weir_partition_queue *partition_queue = topic_queue->partition_queues[partition];

    partition_queue->admitted_end = 0;
    for (struct weir_delivery *delivery = partition_queue->first; delivery != NULL;
         delivery = delivery->next_in_partition_queue) {
        delivery->is_revoked = true;
    }
    return partition_queue;
}

void weir_uncommitted_discard(struct weir_topic_queue *topic_queue)
{
    for (uint32_t partition = 0; partition < topic_queue->partition_queue_count; partition++) {
        struct weir_partition_queue *partition_queue = topic_queue->partition_queues[partition];

        while (partition_queue != NULL && partition_queue->first != NULL) {
            free_first(partition_queue);
        }
        weir_sys_free(partition_queue);
    }
    weir_sys_free(topic_queue->partition_queues);
}
