#include "proxy.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

/* How long an owner may take to answer at first. A command that only reads has the files instead.
 */
#define PATIENCE_NS (30 * WEIR_SECOND)
#define GLANCE_NS WEIR_SECOND

static struct weir_balancer *balancer_of(const struct proxy *proxy)
{
    return weir_bus_balancer(proxy->bus);
}

int proxy_connect(struct link *link, const char *directory, struct weir_error *error)
{
    const int result = link_open(link, directory, PATIENCE_NS, error);
    link->patience_ns = WEIR_FOREVER;
    return result;
}

bool proxy_ask_owner(const char *directory, bool warns, proxy_ask_fn *ask, void *context)
{
    struct proxy proxy = {0};
    struct weir_error error;
    int result = link_open(&proxy.link, directory, GLANCE_NS, &error);
    const bool has_socket = result != WEIR_E_NOT_FOUND;
    result = result < 0 ? result : ask(&proxy, context, &error);
    link_close(&proxy.link);
    if (result < 0 && has_socket && warns) {
        (void)report(STATUS_DONE, "warning: %s; this is what the files say", error.text);
    }
    return result >= 0;
}

int proxy_add_path(struct link *link, const char *path, struct weir_error *error)
{
    char here[WEIR_PATH_SIZE] = "";
    struct buffer whole = {0};
    if (path[0] == '\0') {
        return report_set(error, WEIR_E_INVALID, "the directory's name is empty");
    }
    if (path[0] != '/' && getcwd(here, sizeof here) == NULL) {
        return report_set(error, WEIR_E_IO, "cannot name the working directory: %s",
                          strerror(errno));
    }
    buffer_format(&whole, "%s%s%s", here, path[0] == '/' || here[1] == '\0' ? "" : "/", path);
    const int result = whole.has_failed ? report_no_memory(error) : WEIR_OK;
    if (result == WEIR_OK) {
        link_add(link, whole.bytes, whole.size);
    }
    buffer_free(&whole);
    return result;
}

static int call_with_name(struct proxy *proxy, enum weir_call call, const char *name,
                          struct weir_error *error)
{
    link_add_text(&proxy->link, name);
    return link_call(&proxy->link, call, NO_NUMBERS, error);
}

/* For a struct that starts with its size. */
static int fetch_sized(struct proxy *proxy, enum weir_call call, const char *name, void *sized,
                       struct weir_error *error)
{
    uint32_t size = 0;
    memcpy(&size, sized, sizeof size);
    const int result = call_with_name(proxy, call, name, error);
    if (result >= 0) {
        link_copy_reply(&proxy->link, sized, size);
        memcpy(sized, &size, sizeof size);
    }
    return result;
}

int proxy_get_stats(struct proxy *proxy, struct weir_bus_stats *stats, struct weir_error *error)
{
    return proxy_is_remote(proxy) ? fetch_sized(proxy, WEIR_CALL_BUS_GET_STATS, NULL, stats, error)
                                  : weir_bus_get_stats(proxy->bus, stats, error);
}

int proxy_status(struct proxy *proxy, struct weir_error *error)
{
    return proxy_is_remote(proxy) ? link_call(&proxy->link, WEIR_CALL_BUS_STATUS, NO_NUMBERS, error)
                                  : weir_bus_status(proxy->bus, error);
}

int proxy_flush(struct proxy *proxy, struct weir_error *error)
{
    return proxy_is_remote(proxy)
               ? link_insist(&proxy->link, WEIR_CALL_BUS_FLUSH, NO_NUMBERS, error)
               : weir_bus_flush(proxy->bus, WEIR_LEVEL_DURABLE, WEIR_FOREVER, error);
}

int proxy_verify(struct proxy *proxy, struct weir_error *error)
{
    return proxy_is_remote(proxy) ? link_call(&proxy->link, WEIR_CALL_BUS_VERIFY, NO_NUMBERS, error)
                                  : weir_bus_verify(proxy->bus, NULL, NULL, error);
}

int proxy_set_budget(struct proxy *proxy, uint64_t budget_bytes, struct weir_error *error)
{
    return proxy_is_remote(proxy) ? link_call(&proxy->link, WEIR_CALL_BUS_SET_BUDGET,
                                              (struct numbers){{budget_bytes}}, error)
                                  : weir_bus_set_budget(proxy->bus, budget_bytes, error);
}

static int fill_list(const struct proxy *proxy, enum weir_call call, const char *topic,
                     void *elements, size_t capacity, size_t stride, struct weir_error *error)
{
    switch (call) {
    case WEIR_CALL_TOPIC_LIST:
        return weir_topic_list(balancer_of(proxy), elements, capacity, stride, error);
    case WEIR_CALL_PARTITION_LIST:
        return weir_partition_list(balancer_of(proxy), topic, elements, capacity, stride, error);
    case WEIR_CALL_BROKER_LIST:
        return weir_broker_list(balancer_of(proxy), elements, capacity, stride, error);
    case WEIR_CALL_CLIENT_LIST:
        return weir_client_list(balancer_of(proxy), elements, capacity, stride, error);
    case WEIR_CALL_GROUP_LIST:
        return weir_group_list(balancer_of(proxy), elements, capacity, stride, error);
    default:
        return weir_bus_metrics(proxy->bus, elements, capacity, error);
    }
}

static int list_own(const struct proxy *proxy, enum weir_call call, const char *topic,
                    size_t stride, struct buffer *list, struct weir_error *error)
{
    size_t capacity = 0;
    int count = fill_list(proxy, call, topic, NULL, 0, stride, error);
    while (count >= 0 && (size_t)count >= capacity) {
        capacity = (size_t)count + 1;
        count = buffer_reserve(list, capacity * stride) == NULL
                    ? report_no_memory(error)
                    : fill_list(proxy, call, topic, list->bytes, capacity, stride, error);
    }
    return count;
}

/* The owner's elements may be longer or shorter than ours. */
static int list_remote(struct proxy *proxy, enum weir_call call, const char *topic, size_t stride,
                       struct buffer *list, struct weir_error *error)
{
    const struct buffer *reply = &proxy->link.reply;
    const int count = call_with_name(proxy, call, topic, error);
    if (count <= 0) {
        return count;
    }
    const size_t theirs = reply->size / (size_t)count;
    if (theirs == 0) {
        return link_reject_reply(&proxy->link, error);
    }
    if (buffer_reserve(list, (size_t)count * stride) == NULL) {
        return report_no_memory(error);
    }
    memset(list->bytes, 0, (size_t)count * stride);
    for (size_t index = 0; index < (size_t)count; index++) {
        memcpy(list->bytes + index * stride, reply->bytes + index * theirs,
               theirs < stride ? theirs : stride);
    }
    return count;
}

int proxy_list(struct proxy *proxy, enum weir_call call, const char *topic, size_t stride,
               struct buffer *list, struct weir_error *error)
{
    const int count = proxy_is_remote(proxy) ? list_remote(proxy, call, topic, stride, list, error)
                                             : list_own(proxy, call, topic, stride, list, error);
    list->size = count < 0 ? 0 : (size_t)count * stride;
    return count;
}

static int call_with_options(struct proxy *proxy, enum weir_call call, const char *topic,
                             const struct weir_topic_options *options, struct weir_error *error)
{
    link_add_text(&proxy->link, topic);
    link_add(&proxy->link, options, sizeof *options);
    return link_call(&proxy->link, call, NO_NUMBERS, error);
}

int proxy_topic_create(struct proxy *proxy, const char *topic,
                       const struct weir_topic_options *options, struct weir_error *error)
{
    return proxy_is_remote(proxy)
               ? call_with_options(proxy, WEIR_CALL_TOPIC_CREATE, topic, options, error)
               : weir_topic_create(balancer_of(proxy), topic, options, error);
}

int proxy_topic_get(struct proxy *proxy, const char *topic, struct weir_topic_options *options,
                    struct weir_error *error)
{
    return proxy_is_remote(proxy) ? fetch_sized(proxy, WEIR_CALL_TOPIC_GET, topic, options, error)
                                  : weir_topic_get(balancer_of(proxy), topic, options, error);
}

int proxy_topic_set(struct proxy *proxy, const char *topic,
                    const struct weir_topic_options *options, struct weir_error *error)
{
    return proxy_is_remote(proxy)
               ? call_with_options(proxy, WEIR_CALL_TOPIC_SET, topic, options, error)
               : weir_topic_set(balancer_of(proxy), topic, options, error);
}

int proxy_topic_delete(struct proxy *proxy, const char *topic, struct weir_error *error)
{
    return proxy_is_remote(proxy) ? call_with_name(proxy, WEIR_CALL_TOPIC_DELETE, topic, error)
                                  : weir_topic_delete(balancer_of(proxy), topic, error);
}

int proxy_broker_add(struct proxy *proxy, const char *directory, uint32_t flags,
                     struct weir_error *error)
{
    if (!proxy_is_remote(proxy)) {
        return weir_broker_add(balancer_of(proxy), directory, flags, error);
    }
    const int result = proxy_add_path(&proxy->link, directory, error);
    return result < 0
               ? result
               : link_call(&proxy->link, WEIR_CALL_BROKER_ADD, (struct numbers){{flags}}, error);
}

int proxy_broker_remove(struct proxy *proxy, uint32_t broker, struct weir_error *error)
{
    return proxy_is_remote(proxy)
               ? link_insist(&proxy->link, WEIR_CALL_BROKER_REMOVE, (struct numbers){{broker}},
                             error)
               : weir_broker_remove(balancer_of(proxy), broker, WEIR_FOREVER, error);
}

int proxy_broker_rebalance(struct proxy *proxy, struct weir_error *error)
{
    return proxy_is_remote(proxy)
               ? link_insist(&proxy->link, WEIR_CALL_BROKER_REBALANCE, NO_NUMBERS, error)
               : weir_broker_rebalance(balancer_of(proxy), WEIR_FOREVER, error);
}

int proxy_broker_promote(struct proxy *proxy, uint32_t broker, struct weir_error *error)
{
    return proxy_is_remote(proxy) ? link_call(&proxy->link, WEIR_CALL_BROKER_PROMOTE,
                                              (struct numbers){{broker}}, error)
                                  : weir_broker_promote(balancer_of(proxy), broker, error);
}

int proxy_group_reset(struct proxy *proxy, const char *group, const char *topic,
                      struct position position, bool is_forced, struct weir_error *error)
{
    if (!proxy_is_remote(proxy)) {
        /* No group has members in a store that this process has just opened. */
        return weir_group_reset(balancer_of(proxy), group, topic, position.partition,
                                position.whence, position.target, error);
    }
    link_add_text(&proxy->link, group);
    link_add_text(&proxy->link, topic);
    return link_call(
        &proxy->link, is_forced ? WEIR_CALL_GROUP_FORCE_RESET : WEIR_CALL_GROUP_RESET,
        (struct numbers){{position.partition, position.whence, (uint64_t)position.target}}, error);
}

int proxy_group_delete(struct proxy *proxy, const char *group, struct weir_error *error)
{
    return proxy_is_remote(proxy) ? call_with_name(proxy, WEIR_CALL_GROUP_DELETE, group, error)
                                  : weir_group_delete(balancer_of(proxy), group, error);
}
