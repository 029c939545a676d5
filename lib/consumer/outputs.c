#include "consumer/outputs.h"

#include "producer/producer.h"
#include "topic/drain.h"

struct weir_outputs {
    struct weir_outputs *next;
    struct weir_topic *topic; /* with a reference */
    struct {
        uint64_t awaited;
        uint64_t next;
    } ends[];
};

/* Returns NULL for want of memory. */
static struct weir_outputs *obtain_outputs(struct weir_outputs **link, struct weir_topic *topic)
{
    while (*link != NULL && (*link)->topic != topic) {
        link = &(*link)->next;
    }
    if (*link == NULL && (*link = weir_sys_allocate(
                              sizeof **link + topic->partitions * sizeof *(*link)->ends)) != NULL) {
        (*link)->topic = topic;
        weir_lock(&topic->registry->lock);
        weir_topic_retain(topic);
        weir_unlock(&topic->registry->lock);
    }
    return *link;
}

int weir_outputs_follow(struct weir_outputs **list, const struct weir_balancer *balancer,
                        struct weir_producer *producer, struct weir_error *error)
{
    int code = weir_producer_check(producer, error);
    if (code == WEIR_OK && producer->balancer != balancer) {
        return weir_fail(error, WEIR_E_INVALID, "a commit follows only producers of its own bus");
    }
    if (code < 0 ||
        (code = weir_producer_flush(producer, WEIR_LEVEL_STORED, WEIR_FOREVER, error)) < 0) {
        return code;
    }
    code = weir_producer_flush(producer, WEIR_LEVEL_DURABLE, 0, error);
    if (code < 0 && code != WEIR_E_AGAIN) {
        return code;
    }
    struct weir_outputs *outputs = obtain_outputs(list, producer->topic);
    if (outputs == NULL) {
        return weir_fail_memory(error);
    }
    for (uint32_t partition = 0; partition < producer->topic->partitions; partition++) {
        outputs->ends[partition].next =
            weir_max(outputs->ends[partition].next,
                     atomic_load(&producer->producer_ring->trails[partition].end));
    }
    return WEIR_OK;
}

static void drop_outputs(struct weir_outputs **link, uint32_t slot)
{
    struct weir_outputs *outputs = *link;
    *link = outputs->next;
    weir_wait_set_disarm(&outputs->topic->quota.topic_files.watchers, slot);
    weir_topic_release(outputs->topic);
    weir_sys_free(outputs);
}

static bool has_reached_awaited(const struct weir_outputs *outputs)
{
    for (uint32_t partition = 0; partition < outputs->topic->partitions; partition++) {
        if (atomic_load(&weir_topic_log(outputs->topic, partition)->durable) <
            outputs->ends[partition].awaited) {
            return false;
        }
    }
    return true;
}

bool weir_outputs_are_durable(struct weir_outputs **list, uint32_t slot)
{
    while (*list != NULL) {
        struct weir_wait_set *watchers = &(*list)->topic->quota.topic_files.watchers;
        weir_wait_set_arm(watchers, slot);
        if (weir_topic_is_deleted((*list)->topic)) {
            /* Its messages are gone, durable or not. */
            drop_outputs(list, slot);
        } else if (has_reached_awaited(*list)) {
            weir_wait_set_disarm(watchers, slot);
            list = &(*list)->next;
        } else {
            return false;
        }
    }
    return true;
}

void weir_outputs_advance(struct weir_outputs *list)
{
    for (; list != NULL; list = list->next) {
        for (uint32_t partition = 0; partition < list->topic->partitions; partition++) {
            list->ends[partition].awaited = list->ends[partition].next;
        }
    }
}

void weir_outputs_await(const struct weir_outputs *list)
{
    for (; list != NULL; list = list->next) {
        for (uint32_t partition = 0;
             partition < list->topic->partitions &&
             weir_flush_log(list->topic, partition, list->ends[partition].next, WEIR_NEVER, NULL) ==
                 WEIR_OK;
             partition++) {
        }
    }
}

void weir_outputs_destroy(struct weir_outputs **list, uint32_t slot)
{
    while (*list != NULL) {
        drop_outputs(list, slot);
    }
}
