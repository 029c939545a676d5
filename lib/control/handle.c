#include <stdio.h>
#include <string.h>

#include "base/bytes.h"
#include "base/error.h"
#include "control/calls.h"
#include "os/sys.h"

/* No default ring is larger. */
#define DEFAULT_RING_BYTES (2 * WEIR_MIB)

/* The key, the id and the value. Each header is two more. */
#define SEND_FIELDS 3U

struct weir_remote_consumer {
    struct weir_consumer *consumer;
    char topic[WEIR_NAME_SIZE];
    struct weir_wire_gains gains;
    struct weir_message batch[WEIR_MOST_POLLED];
};

static int open_producer(struct weir_exchange *exchange, struct weir_error *error)
{
    struct weir_remote_handle *handle = &exchange->handle;
    const char *topic = weir_request_take_text(&exchange->request);
    const struct weir_producer_options options = {.size = sizeof options,
                                                  .ring_bytes = exchange->request.head.numbers[0],
                                                  .name =
                                                      weir_request_take_text(&exchange->request)};
    const int code = weir_producer_open(exchange->bus, topic, &options, &handle->producer, error);
    handle->ring_bytes = code < 0 ? 0 : weir_max(options.ring_bytes, DEFAULT_RING_BYTES);
    return code < 0 ? code : (handle->fd = weir_producer_fd(handle->producer, error));
}

static int send_message(struct weir_exchange *exchange, struct weir_error *error)
{
    struct weir_request *request = &exchange->request;
    const struct weir_field key = weir_request_take(request);
    const struct weir_field id = weir_request_take(request);
    const struct weir_field value = weir_request_take(request);
    const size_t count = (size_t)weir_less(request->field_count, SEND_FIELDS) / 2;
    struct weir_header *headers = weir_sys_allocate(count * sizeof *headers);
    if (headers == NULL) {
        return weir_fail_memory(error);
    }
    for (size_t at = 0; at < count; at++) {
        const char *name = weir_request_take_text(request);
        const struct weir_field field = weir_request_take(request);
        headers[at] = (struct weir_header){name, field.bytes, field.size};
    }
    const struct weir_envelope envelope = {.size = sizeof envelope,
                                           .flags = weir_request_number32(request, 0),
                                           .key = key.bytes,
                                           .key_size = key.size,
                                           .headers = headers,
                                           .header_count = count,
                                           .timestamp_ns = (int64_t)request->head.numbers[2],
                                           .partition = weir_request_number32(request, 1),
                                           .header_stride = sizeof *headers,
                                           .dedup_id = id.bytes,
                                           .dedup_id_size = id.size,
                                           .ttl_ns = (int64_t)request->head.numbers[3]};
    const int code =
        weir_producer_send(exchange->handle.producer, &envelope, value.bytes, value.size, 0, error);
    weir_sys_free(headers);
    exchange->handle.is_awaited = code == WEIR_E_AGAIN || code == WEIR_E_FULL;
    return code;
}

/* The client cannot be asked in time where to start, so the partition waits until it has said. */
static void pause_gained(void *context, struct weir_consumer *consumer, uint32_t change,
                         const char *topic, uint32_t partition)
{
    struct weir_remote_consumer *remote = context;
    uint8_t *bits = &remote->gains.bits[partition / 8];
    const uint8_t bit = (uint8_t)(1U << partition % 8);
    *bits = (uint8_t)(*bits & ~bit);
    if (change == WEIR_CHANGE_GAINED) {
        (void)weir_consumer_stop_at(consumer, topic, partition, 0, NULL);
        *bits |= bit;
    }
}

static int open_consumer(struct weir_exchange *exchange, struct weir_error *error)
{
    struct weir_request *request = &exchange->request;
    const char *topic = weir_request_take_text(request);
    const char *group = weir_request_take_text(request);
    struct weir_remote_consumer *remote = weir_sys_allocate(sizeof *remote);
    if (remote == NULL) {
        return weir_fail_memory(error);
    }
    const struct weir_consumer_options options = {.size = sizeof options,
                                                  .group = group,
                                                  .name = weir_request_take_text(request),
                                                  .on_assignment = pause_gained,
                                                  .context = remote,
                                                  .fold_window_ns =
                                                      (int64_t)request->head.numbers[0]};
    exchange->handle.consumer = remote;
    const int code =
        weir_consumer_open(exchange->bus, &topic, 1, &options, &remote->consumer, error);
    if (code < 0) {
        return code;
    }
    (void)snprintf(remote->topic, sizeof remote->topic, "%s", topic);
    return exchange->handle.fd = weir_consumer_fd(remote->consumer, error);
}

static int poll_consumer(struct weir_exchange *exchange, struct weir_error *error)
{
    struct weir_remote_consumer *remote = exchange->handle.consumer;
    const struct weir_wire_gains no_gains = {0};
    const size_t capacity = (size_t)weir_min(exchange->request.head.numbers[0], WEIR_MOST_POLLED);
    const int count = weir_consumer_poll(remote->consumer, remote->batch, capacity,
                                         sizeof *remote->batch, 0, error);
    if (count < 0) {
        return count;
    }
    if (!weir_reply_make_batch(&exchange->reply, &remote->gains, remote->batch, (size_t)count)) {
        /* The client must not commit what it never got. */
        exchange->is_broken = true;
        return weir_fail_memory(error);
    }
    exchange->handle.is_awaited =
        count == 0 && memcmp(&remote->gains, &no_gains, sizeof no_gains) == 0;
    remote->gains = no_gains;
    return count;
}

static int commit_through(struct weir_exchange *exchange, struct weir_error *error)
{
    const struct weir_remote_consumer *remote = exchange->handle.consumer;
    const struct weir_field fields = weir_request_take(&exchange->request);
    struct weir_message message = {.topic = remote->topic};
    if (fields.size != WEIR_WIRE_FIELDS_BYTES) {
        return weir_fail(error, WEIR_E_INVALID, "the request names no message");
    }
    memcpy((uint8_t *)&message + WEIR_WIRE_FIELDS_AT, fields.bytes, fields.size);
    message.key_size = 0;
    message.headers_size = 0;
    message.value_size = 0;
    return weir_consumer_commit_through(remote->consumer, &message, error);
}

static int call_consumer(struct weir_exchange *exchange, struct weir_error *error)
{
    const struct weir_request *request = &exchange->request;
    const struct weir_remote_consumer *remote = exchange->handle.consumer;
    const uint32_t partition = weir_request_number32(request, 0);
    switch (request->head.call) {
    case WEIR_CALL_CONSUMER_POLL:
        return poll_consumer(exchange, error);
    case WEIR_CALL_CONSUMER_COMMIT:
        return weir_consumer_commit(remote->consumer, error);
    case WEIR_CALL_CONSUMER_COMMIT_THROUGH:
        return commit_through(exchange, error);
    case WEIR_CALL_CONSUMER_SEEK:
        return weir_consumer_seek(remote->consumer, remote->topic, partition,
                                  weir_request_number32(request, 1),
                                  (int64_t)request->head.numbers[2], error);
    case WEIR_CALL_CONSUMER_STOP_AT:
        return weir_consumer_stop_at(remote->consumer, remote->topic, partition,
                                     request->head.numbers[1], error);
    default:
        weir_consumer_close_windows(remote->consumer);
        return WEIR_OK;
    }
}

static int open_backup(struct weir_exchange *exchange, struct weir_error *error)
{
    struct weir_remote_handle *handle = &exchange->handle;
    const struct weir_backup_options options = {
        .size = sizeof options, .hold_timeout_ns = (int64_t)exchange->request.head.numbers[0]};
    const char *path = NULL;
    const int code = weir_administration_take_path(exchange, &path, error);
    handle->progress.size = sizeof handle->progress;
    handle->backup_result = 1;
    return code < 0 ? code
                    : weir_backup_open(exchange->bus, path, &options, &handle->backup, error);
}

/* The server makes the steps, so that a client that hangs holds nothing back. */
static int report_backup(struct weir_exchange *exchange, struct weir_error *error)
{
    struct weir_remote_handle *handle = &exchange->handle;
    void *body = weir_reply_make_body(&exchange->reply, sizeof handle->progress);
    if (body == NULL) {
        return weir_fail_memory(error);
    }
    memcpy(body, &handle->progress, sizeof handle->progress);
    handle->is_awaited = handle->backup_result > 0;
    return handle->is_awaited ? 1 : weir_backup_step(handle->backup, NULL, error);
}

static int open_handle(struct weir_exchange *exchange, struct weir_error *error)
{
    const uint32_t call = exchange->request.head.call;
    if (weir_remote_handle_is_open(&exchange->handle)) {
        return weir_fail(error, WEIR_E_INVALID, "the connection has opened something already");
    }
    const int result = call == WEIR_CALL_PRODUCER_OPEN   ? open_producer(exchange, error)
                       : call == WEIR_CALL_CONSUMER_OPEN ? open_consumer(exchange, error)
                                                         : open_backup(exchange, error);
    if (result < 0) {
        (void)weir_remote_handle_close(&exchange->handle, NULL);
    }
    return result < 0 ? result : WEIR_OK;
}

int weir_remote_handle_call(struct weir_exchange *exchange, struct weir_error *error)
{
    const struct weir_remote_handle *handle = &exchange->handle;
    const uint32_t call = exchange->request.head.call;
    if (call == WEIR_CALL_PRODUCER_OPEN || call == WEIR_CALL_CONSUMER_OPEN ||
        call == WEIR_CALL_BACKUP_OPEN) {
        return open_handle(exchange, error);
    }
    if (call == WEIR_CALL_PRODUCER_SEND && handle->producer != NULL) {
        return send_message(exchange, error);
    }
    if (call == WEIR_CALL_PRODUCER_FLUSH && handle->producer != NULL) {
        return weir_producer_flush(handle->producer, WEIR_LEVEL_DURABLE, WEIR_TURN_NS, error);
    }
    if (call > WEIR_CALL_CONSUMER_OPEN && call < WEIR_CALL_BACKUP_OPEN &&
        handle->consumer != NULL) {
        return call_consumer(exchange, error);
    }
    if (call == WEIR_CALL_BACKUP_STEP && handle->backup != NULL) {
        return report_backup(exchange, error);
    }
    return weir_fail(error, WEIR_E_INVALID, "the connection has not opened what call %u needs",
                     call);
}

void weir_remote_handle_release(const struct weir_remote_handle *handle)
{
    if (handle->consumer != NULL) {
        weir_consumer_release(handle->consumer->consumer);
    }
}

int weir_remote_handle_close(struct weir_remote_handle *handle, struct weir_error *error)
{
    const int code = handle->consumer != NULL
                         ? weir_consumer_close(handle->consumer->consumer, error)
                         : weir_producer_close(handle->producer, error);
    weir_sys_free(handle->consumer);
    weir_backup_close(handle->backup);
    *handle = (struct weir_remote_handle){0};
    return code;
}
