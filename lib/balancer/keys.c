/* The public calls on a topic's keys. */
#include "balancer/balancer.h"
#include "base/hash.h"
#include "log/follow.h"
#include "rewrite/key_list.h"
#include "topic/drain.h"

/* Brings some partitions up to what has been accepted, as far as that can be stored. */
static int catch_up(struct weir_topic *topic, uint32_t first, uint32_t count,
                    struct weir_error *error)
{
    int code = WEIR_OK;
    if (!topic->registry->storage->is_read_only) {
        (void)weir_drain_topic(topic, UINT32_MAX, true, NULL);
        return code;
    }
    for (uint32_t partition = first; partition < first + count && code == WEIR_OK; partition++) {
        code = weir_log_follow(weir_topic_log(topic, partition), error);
    }
    return code;
}

static uint64_t table_bytes_of(const struct weir_topic *topic)
{
    return weir_key_table_bytes(weir_budget_options(topic->registry->budget, &topic->quota));
}

int weir_key_lookup(struct weir_balancer *balancer, const char *topic, const void *key,
                    size_t key_size, uint32_t most, weir_message_fn *on_message, void *context,
                    struct weir_error *error)
{
    struct weir_topic *found = NULL;
    if (key == NULL || on_message == NULL || most == 0) {
        return weir_fail(error, WEIR_E_INVALID,
                         "a lookup needs a key, a callback, and at least one message to give");
    }
    if (key_size > WEIR_MAX_KEY_BYTES) {
        return weir_fail(error, WEIR_E_LIMIT, "the key has %zu bytes, and the limit is %d",
                         key_size, WEIR_MAX_KEY_BYTES);
    }
    int code = weir_balancer_find_topic(balancer, topic, &found, error);
    if (code < 0) {
        return code;
    }
    const uint32_t partition = weir_hash_partition(key, key_size, found->partitions);
    const struct weir_lookup lookup = {.topic = found->name,
                                       .key = key,
                                       .key_size = (uint32_t)key_size,
                                       .most = (uint32_t)weir_min(most, INT32_MAX),
                                       .table_bytes = table_bytes_of(found),
                                       .on_message = on_message,
                                       .context = context};
    code = catch_up(found, partition, 1, error);
    if (code == WEIR_OK) {
        code = weir_lookups_find(&found->lookups, weir_topic_log(found, partition), &lookup, error);
    }
    weir_topic_release(found);
    return code;
}

int weir_key_list(struct weir_balancer *balancer, const char *topic, struct weir_key_info *keys,
                  size_t capacity, size_t stride, struct weir_error *error)
{
    struct weir_listing listing;
    struct weir_topic *found = NULL;
    int code = weir_listing_start(&listing, keys, capacity, stride, error);
    if (code < 0 || (code = weir_balancer_find_topic(balancer, topic, &found, error)) < 0) {
        return code;
    }
    code = catch_up(found, 0, found->partitions, error);
    code =
        code < 0 ? code : weir_key_list_fill(&found->quota, table_bytes_of(found), &listing, error);
    weir_topic_release(found);
    return code;
}
