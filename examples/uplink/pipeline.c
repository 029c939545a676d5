#include "pipeline.h"

#include <stdlib.h>
#include <string.h>

#include "sink.h"

#define STOPPED "the sink has stopped"

static int compare_keys(const struct weir_message *one, const struct weir_message *other)
{
    if (one->key_size != other->key_size) {
        return one->key_size < other->key_size ? -1 : 1;
    }
    return memcmp(one->key, other->key, one->key_size);
}

static int by_key_and_ticket(const void *left, const void *right)
{
    const struct pipeline_item *one = *(struct pipeline_item *const *)left;
    const struct pipeline_item *other = *(struct pipeline_item *const *)right;
    const int order = compare_keys(one->message, other->message);

    return order != 0 ? order : (one->ticket > other->ticket) - (one->ticket < other->ticket);
}

/* The relay never has a key in two batches, so looking within one is enough. */
static bool chain_keys(struct pipeline_batch *batch)
{
    struct pipeline_item **keyed = calloc(batch->count + 1, sizeof(struct pipeline_item *));
    size_t count = 0;

    if (keyed == NULL) {
        return false;
    }
    for (size_t index = 0; index < batch->count; index++) {
        if (batch->items[index].message->key != NULL) {
            keyed[count++] = &batch->items[index];
        }
    }
    qsort(keyed, count, sizeof(struct pipeline_item *), by_key_and_ticket);
    for (size_t index = 1; index < count; index++) {
        if (compare_keys(keyed[index - 1]->message, keyed[index]->message) == 0) {
            keyed[index - 1]->next_of_key = keyed[index];
            keyed[index]->has_predecessor = true;
        }
    }
    free(keyed);
    return true;
}

static struct pipeline_batch *make_batch(struct weir_relay *relay, uint64_t first_ticket,
                                         const struct weir_message *messages, size_t count,
                                         size_t stride)
{
    struct pipeline_batch *batch = calloc(1, sizeof *batch + count * sizeof batch->items[0]);

    if (batch == NULL) {
        return NULL;
    }
    batch->relay = relay;
    batch->count = count;
    batch->unanswered = count;
    for (size_t index = 0; index < count; index++) {
        batch->items[index] =
            (struct pipeline_item){.message = sink_message(messages, stride, index),
                                   .batch = batch,
                                   .ticket = first_ticket + index};
    }
    if (!chain_keys(batch)) {
        free(batch);
        return NULL;
    }
    return batch;
}

void pipeline_offer(struct pipeline *pipeline, struct weir_relay *relay, uint64_t first_ticket,
                    const struct weir_message *messages, size_t count, size_t stride)
{
    struct pipeline_batch *batch = make_batch(relay, first_ticket, messages, count, stride);

    pthread_mutex_lock(&pipeline->lock);
    const bool is_taken = batch != NULL && !pipeline->is_shut;

    if (is_taken) {
        *(pipeline->arrivals == NULL ? &pipeline->arrivals : &pipeline->last_arrival->next) = batch;
        pipeline->last_arrival = batch;
    }
    pthread_mutex_unlock(&pipeline->lock);
    if (!is_taken) {
        weir_relay_acknowledge(relay, first_ticket, count, WEIR_SINK_RETRY,
                               batch == NULL ? "out of memory" : STOPPED, NULL);
        free(batch);
    }
}

static void make_ready(struct pipeline *pipeline, struct pipeline_item *item)
{
    if (pipeline->first_ready == NULL) {
        pipeline->first_ready = item;
    } else {
        pipeline->last_ready->next_ready = item;
    }
    pipeline->last_ready = item;
}

void pipeline_collect(struct pipeline *pipeline)
{
    struct pipeline_batch **end = &pipeline->batches;

    pthread_mutex_lock(&pipeline->lock);
    struct pipeline_batch *batches = pipeline->arrivals;

    pipeline->arrivals = NULL;
    pthread_mutex_unlock(&pipeline->lock);
    if (batches == NULL) {
        return;
    }
    while (*end != NULL) {
        end = &(*end)->next;
    }
    *end = batches;
    for (struct pipeline_batch *batch = batches; batch != NULL; batch = batch->next) {
        for (size_t index = 0; index < batch->count; index++) {
            if (!batch->items[index].has_predecessor) {
                make_ready(pipeline, &batch->items[index]);
            }
        }
    }
}

struct pipeline_item *pipeline_next(struct pipeline *pipeline, int64_t now_ns)
{
    struct pipeline_item *item = pipeline->first_ready;

    if (item != NULL) {
        pipeline->first_ready = item->next_ready;
        item->is_published = true;
        item->batch->published++;
        item->batch->progress_ns = now_ns;
    }
    return item;
}

static void acknowledge(struct pipeline_item *item, uint32_t outcome, const char *reason)
{
    item->is_answered = true;
    item->batch->unanswered--;
    weir_relay_acknowledge(item->batch->relay, item->ticket, 1, outcome, reason, NULL);
}

static void answer_item(struct pipeline *pipeline, struct pipeline_item *item, uint32_t outcome,
                        const char *reason)
{
    item->batch->published--;
    acknowledge(item, outcome, reason);
    if (outcome == WEIR_SINK_RETRY) {
        for (item = item->next_of_key; item != NULL; item = item->next_of_key) {
            acknowledge(item, outcome, reason);
        }
    } else if (item->next_of_key != NULL) {
        make_ready(pipeline, item->next_of_key);
    }
}

static struct pipeline_batch **find_batch(struct pipeline *pipeline, uint64_t ticket)
{
    struct pipeline_batch **link = &pipeline->batches;

    while (*link != NULL && ticket - (*link)->items[0].ticket >= (*link)->count) {
        link = &(*link)->next;
    }
    return link;
}

static struct pipeline_item *awaiting_item(struct pipeline_batch *batch, uint64_t ticket)
{
    struct pipeline_item *item =
        batch != NULL ? &batch->items[ticket - batch->items[0].ticket] : NULL;

    return item != NULL && item->is_published && !item->is_answered ? item : NULL;
}

const struct pipeline_item *pipeline_find(struct pipeline *pipeline, uint64_t ticket)
{
    return awaiting_item(*find_batch(pipeline, ticket), ticket);
}

void pipeline_answer(struct pipeline *pipeline, uint64_t ticket, uint32_t outcome,
                     const char *reason, int64_t now_ns)
{
    struct pipeline_batch **link = find_batch(pipeline, ticket);
    struct pipeline_batch *batch = *link;
    struct pipeline_item *item = awaiting_item(batch, ticket);

    if (item == NULL) {
        return;
    }
    batch->progress_ns = now_ns;
    answer_item(pipeline, item, outcome, reason);
    if (batch->unanswered == 0) {
        *link = batch->next;
        free(batch);
    }
}

/* A run at a time, so that the relay sends them again as one batch. */
static void fail_batch(const struct pipeline_batch *batch, const char *reason)
{
    size_t start = 0;

    for (size_t end = 0; end <= batch->count; end++) {
        if (end < batch->count && !batch->items[end].is_answered) {
            continue;
        }
        if (end > start) {
            weir_relay_acknowledge(batch->relay, batch->items[start].ticket, end - start,
                                   WEIR_SINK_RETRY, reason, NULL);
        }
        start = end + 1;
    }
}

void pipeline_fail(struct pipeline *pipeline, const char *reason)
{
    while (pipeline->batches != NULL) {
        struct pipeline_batch *batch = pipeline->batches;

        pipeline->batches = batch->next;
        fail_batch(batch, reason);
        free(batch);
    }
    pipeline->first_ready = NULL;
}

void pipeline_shut(struct pipeline *pipeline)
{
    pthread_mutex_lock(&pipeline->lock);
    pipeline->is_shut = true;
    pthread_mutex_unlock(&pipeline->lock);
    pipeline_collect(pipeline);
    pipeline_fail(pipeline, STOPPED);
}

int64_t pipeline_silent_since(const struct pipeline *pipeline)
{
    int64_t since_ns = SINK_NEVER;

    for (const struct pipeline_batch *batch = pipeline->batches; batch != NULL;
         batch = batch->next) {
        if (batch->published > 0 && batch->progress_ns < since_ns) {
            since_ns = batch->progress_ns;
        }
    }
    return since_ns;
}
