#include <string.h>

#include "base/bytes.h"
#include "base/error.h"
#include "control/calls.h"

#define MOST_BODY_BYTES (16 * WEIR_MIB)

/* A flush waits for whatever was accepted before it, so under load a short one might never end. */
#define FLUSH_NS (5 * WEIR_SECOND)

/* Moves go on in the background. This wait is only for meeting their failures. */
#define MOVE_NS (10 * WEIR_MILLISECOND)

int weir_administration_take_path(struct weir_exchange *exchange, const char **path,
                                  struct weir_error *error)
{
    *path = weir_request_take_text(&exchange->request);
    if (!exchange->may_name_paths) {
        return weir_fail(error, WEIR_E_INVALID,
                         "only root and the user that the store's owner runs as may have it write "
                         "outside the store");
    }
    return *path != NULL && (*path)[0] == '/'
               ? WEIR_OK
               : weir_fail(error, WEIR_E_INVALID, "the path must start with /");
}

/* The metrics are a list of bytes. */
static size_t stride_of(uint32_t call)
{
    switch (call) {
    case WEIR_CALL_TOPIC_LIST:
        return sizeof(struct weir_topic_info);
    case WEIR_CALL_PARTITION_LIST:
        return sizeof(struct weir_partition_info);
    case WEIR_CALL_BROKER_LIST:
        return sizeof(struct weir_broker_info);
    case WEIR_CALL_CLIENT_LIST:
        return sizeof(struct weir_client_info);
    case WEIR_CALL_GROUP_LIST:
        return sizeof(struct weir_group_info);
    default:
        return 1;
    }
}

static int fill_list(const struct weir_exchange *exchange, const char *topic, void *elements,
                     size_t capacity, struct weir_error *error)
{
    struct weir_balancer *balancer = weir_bus_balancer(exchange->bus);
    const size_t stride = stride_of(exchange->request.head.call);
    switch (exchange->request.head.call) {
    case WEIR_CALL_TOPIC_LIST:
        return weir_topic_list(balancer, elements, capacity, stride, error);
    case WEIR_CALL_PARTITION_LIST:
        return weir_partition_list(balancer, topic, elements, capacity, stride, error);
    case WEIR_CALL_BROKER_LIST:
        return weir_broker_list(balancer, elements, capacity, stride, error);
    case WEIR_CALL_CLIENT_LIST:
        return weir_client_list(balancer, elements, capacity, stride, error);
    case WEIR_CALL_GROUP_LIST:
        return weir_group_list(balancer, elements, capacity, stride, error);
    default:
        return weir_bus_metrics(exchange->bus, elements, capacity, error);
    }
}

/* It may grow between the counting and the filling. */
static int list(struct weir_exchange *exchange, struct weir_error *error)
{
    const char *topic = weir_request_take_text(&exchange->request);
    const size_t stride = stride_of(exchange->request.head.call);
    size_t capacity = 0;
    int count = fill_list(exchange, topic, NULL, 0, error);
    while (count >= 0 && (size_t)count >= capacity) {
        if ((size_t)count > MOST_BODY_BYTES / stride) {
            return weir_fail(error, WEIR_E_LIMIT, "the reply would have more than 16 MiB");
        }
        capacity = (size_t)count + (size_t)count / 16 + 1;
        void *body = weir_reply_make_body(&exchange->reply, capacity * stride);
        count = body == NULL ? weir_fail_memory(error)
                             : fill_list(exchange, topic, body, capacity, error);
    }
    if (count >= 0) {
        weir_reply_trim(&exchange->reply, (size_t)count * stride);
    }
    return count;
}

static int get_stats(struct weir_exchange *exchange, struct weir_error *error)
{
    struct weir_bus_stats *stats = weir_reply_make_body(&exchange->reply, sizeof *stats);
    if (stats == NULL) {
        return weir_fail_memory(error);
    }
    stats->size = sizeof *stats;
    return weir_bus_get_stats(exchange->bus, stats, error);
}

static int get_topic(struct weir_exchange *exchange, struct weir_error *error)
{
    struct weir_topic_options *options = weir_reply_make_body(&exchange->reply, sizeof *options);
    if (options == NULL) {
        return weir_fail_memory(error);
    }
    options->size = sizeof *options;
    return weir_topic_get(weir_bus_balancer(exchange->bus),
                          weir_request_take_text(&exchange->request), options, error);
}

static int change_topic(struct weir_request *request, struct weir_balancer *balancer,
                        struct weir_error *error)
{
    const char *topic = weir_request_take_text(request);
    const struct weir_field options = weir_request_take(request);
    uint32_t size = 0;
    if (options.size >= sizeof size) {
        memcpy(&size, options.bytes, sizeof size);
    }
    if (size == 0 || size != options.size) {
        return weir_fail(error, WEIR_E_INVALID, "the topic's options do not start with their size");
    }
    return request->head.call == WEIR_CALL_TOPIC_CREATE
               ? weir_topic_create(balancer, topic, options.bytes, error)
               : weir_topic_set(balancer, topic, options.bytes, error);
}

static int add_broker(struct weir_exchange *exchange, struct weir_error *error)
{
    const char *path = NULL;
    const int code = weir_administration_take_path(exchange, &path, error);
    return code < 0 ? code
                    : weir_broker_add(weir_bus_balancer(exchange->bus), path,
                                      weir_request_number32(&exchange->request, 0), error);
}

static int reset_group(struct weir_request *request, struct weir_balancer *balancer,
                       struct weir_error *error)
{
    const char *group = weir_request_take_text(request);
    const char *topic = weir_request_take_text(request);
    return (request->head.call == WEIR_CALL_GROUP_RESET ? weir_group_reset
                                                        : weir_group_force_reset)(
        balancer, group, topic, weir_request_number32(request, 0),
        weir_request_number32(request, 1), (int64_t)request->head.numbers[2], error);
}

int weir_administration_call(struct weir_exchange *exchange, struct weir_error *error)
{
    struct weir_request *request = &exchange->request;
    struct weir_balancer *balancer = weir_bus_balancer(exchange->bus);
    switch (request->head.call) {
    case WEIR_CALL_BUS_GET_STATS:
        return get_stats(exchange, error);
    case WEIR_CALL_BUS_STATUS:
        return weir_bus_status(exchange->bus, error);
    case WEIR_CALL_BUS_FLUSH:
        return weir_bus_flush(exchange->bus, WEIR_LEVEL_DURABLE, FLUSH_NS, error);
    case WEIR_CALL_BUS_VERIFY:
        return weir_bus_verify(exchange->bus, NULL, NULL, error);
    case WEIR_CALL_BUS_SET_BUDGET:
        return weir_bus_set_budget(exchange->bus, request->head.numbers[0], error);
    case WEIR_CALL_TOPIC_CREATE:
    case WEIR_CALL_TOPIC_SET:
        return change_topic(request, balancer, error);
    case WEIR_CALL_TOPIC_GET:
        return get_topic(exchange, error);
    case WEIR_CALL_TOPIC_DELETE:
        return weir_topic_delete(balancer, weir_request_take_text(request), error);
    case WEIR_CALL_BROKER_ADD:
        return add_broker(exchange, error);
    case WEIR_CALL_BROKER_REMOVE:
        return weir_broker_remove(balancer, weir_request_number32(request, 0), MOVE_NS, error);
    case WEIR_CALL_BROKER_REBALANCE:
        return weir_broker_rebalance(balancer, MOVE_NS, error);
    case WEIR_CALL_BROKER_PROMOTE:
        return weir_broker_promote(balancer, weir_request_number32(request, 0), error);
    case WEIR_CALL_GROUP_RESET:
    case WEIR_CALL_GROUP_FORCE_RESET:
        return reset_group(request, balancer, error);
    case WEIR_CALL_GROUP_DELETE:
        return weir_group_delete(balancer, weir_request_take_text(request), error);
    default:
        return list(exchange, error);
    }
}
