/*
 * The queue that most programs start with: a mutex, condition variables and a malloc per message.
 *
 * Each group has a bounded queue, and groups share one copy of a message. A consumer takes all that
 * is waiting in one swap, and nobody signals while holding the lock.
 */
#include "systems/systems.h"

#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>

struct message {
    atomic_uint readers;
    uint32_t partition;
    unsigned char value[];
};

struct queue {
    alignas(APART) pthread_mutex_t lock;
    pthread_cond_t filled;
    pthread_cond_t emptied;
    uint32_t count;
    struct message **waiting;
    struct message **taken;
};

struct queues {
    struct workload workload;
    uint32_t slots;
    struct queue *by_group;
};

static void *queues_open(const struct workload *workload, const char *directory)
{
    (void)directory;
    struct queues *queues = allocate(1, sizeof *queues);
    queues->workload = *workload;
    queues->slots = queue_slots(workload);
    queues->by_group = allocate(workload->groups, sizeof *queues->by_group);
    for (uint32_t group = 0; group < workload->groups; group++) {
        struct queue *queue = &queues->by_group[group];
        pthread_mutex_init(&queue->lock, NULL);
        pthread_cond_init(&queue->filled, NULL);
        pthread_cond_init(&queue->emptied, NULL);
        queue->waiting = allocate(queues->slots, sizeof(struct message *));
        queue->taken = allocate(queues->slots, sizeof(struct message *));
    }
    return queues;
}

static void queue_push(struct queue *queue, uint32_t slots, struct message *message)
{
    pthread_mutex_lock(&queue->lock);
    while (queue->count == slots) {
        pthread_cond_wait(&queue->emptied, &queue->lock);
    }
    const bool was_empty = queue->count == 0;
    queue->waiting[queue->count++] = message;
    pthread_mutex_unlock(&queue->lock);
    if (was_empty) {
        pthread_cond_signal(&queue->filled);
    }
}

/* Moves what is waiting to `taken`, and returns how much that is. */
static uint32_t queue_swap(struct queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    while (queue->count == 0) {
        pthread_cond_wait(&queue->filled, &queue->lock);
    }
    const uint32_t count = queue->count;
    struct message **full = queue->waiting;
    queue->waiting = queue->taken;
    queue->taken = full;
    queue->count = 0;
    pthread_mutex_unlock(&queue->lock);
    pthread_cond_broadcast(&queue->emptied);
    return count;
}

static void queues_send(void *state, const struct stamp *stamp)
{
    const struct queues *queues = state;
    const struct workload *workload = &queues->workload;
    struct message *message = malloc(sizeof *message + workload->message_bytes);
    if (message == NULL) {
        fail("out of memory");
    }
    atomic_init(&message->readers, workload->groups);
    message->partition = 0;
    if (workload->keys != 0) {
        const uint32_t key = stamp_key(stamp, workload->keys);
        message->partition = weir_partition_of_key(&key, sizeof key, workload->partitions);
    }
    payload_write(message->value, workload->message_bytes, stamp);
    uint32_t group = 0;
    do {
        queue_push(&queues->by_group[group], queues->slots, message);
    } while (++group < workload->groups);
}

static void queues_receive(void *state, uint32_t group, struct checker *checker)
{
    const struct queues *queues = state;
    const uint32_t count = queue_swap(&queues->by_group[group]);
    struct message *const *taken = queues->by_group[group].taken;
    for (uint32_t index = 0; index < count; index++) {
        struct message *message = taken[index];
        checker_take(checker, message->partition, message->value, queues->workload.message_bytes);
        if (queues->workload.groups == 1 || atomic_fetch_sub(&message->readers, 1) == 1) {
            free(message);
        }
    }
}

const struct transport mutex_transport = {
    .name = "mutex", .open = queues_open, .send = queues_send, .receive = queues_receive};
