#include "reader.h"

#include "clock.h"

#include <string.h>

#define NAME "weirctl"
#define FOLD_KEYS 131072
#define FOLD_MESSAGE_BYTES 1024

/* A pager may block our output for hours, and on our own bus no other member waits for that. */
#define STALL_TIMEOUT_NS (WEIR_SECOND * 3600 * 24 * 365)

/* Other members hand over a share of the partitions in their next poll. */
#define HANDOVER_NS (2 * WEIR_SECOND)

static int forgive_fence(int result)
{
    return result == WEIR_E_FENCED ? WEIR_OK : result;
}

static int open_own(struct reader *reader, struct weir_error *error)
{
    const struct reader_options *given = &reader->options;
    const struct weir_consumer_options options = {.size = sizeof options,
                                                  .group = given->group,
                                                  .name = NAME,
                                                  .stall_timeout_ns = STALL_TIMEOUT_NS,
                                                  .fold_window_ns = given->fold_window_ns,
                                                  .fold_keys = FOLD_KEYS,
                                                  .fold_message_bytes = FOLD_MESSAGE_BYTES};
    reader->first_share = given->partitions;
    int result =
        weir_consumer_open(reader->bus, &given->topic, 1, &options, &reader->consumer, error);
    for (uint32_t partition = 0; partition < given->partitions && result >= 0; partition++) {
        result = given->place(given->context, reader, partition, error);
    }
    return result;
}

static bool has_gain(const struct weir_wire_gains *gains, uint32_t partition)
{
    return (gains->bits[partition / 8] >> partition % 8 & 1) != 0;
}

static int place_gains(struct reader *reader, struct weir_error *error)
{
    const struct weir_wire_gains gains = reader->gains;
    int result = WEIR_OK;
    reader->gains = (struct weir_wire_gains){0};
    const bool is_first = reader->first_share == 0;
    for (uint32_t partition = 0; partition < WEIR_MAX_PARTITIONS && is_first; partition++) {
        reader->first_share += has_gain(&gains, partition);
    }
    for (uint32_t partition = 0; partition < WEIR_MAX_PARTITIONS && result >= 0; partition++) {
        if (has_gain(&gains, partition)) {
            result = reader->options.place(reader->options.context, reader, partition, error);
        }
    }
    return result;
}

/* Returns the next so many bytes of the reply, or NULL if it has fewer. */
static const char *take_part(const struct buffer *reply, size_t *position, uint64_t size)
{
    if (size > reply->size - *position) {
        return NULL;
    }
    *position += (size_t)size;
    return reply->bytes + *position - size;
}

static bool take_message(struct reader *reader, size_t *position, struct weir_message *batch,
                         size_t index)
{
    const struct buffer *reply = &reader->link.reply;
    struct weir_message *message = &batch[index];
    struct weir_wire_message wire;
    const char *bytes = take_part(reply, position, sizeof wire);
    if (bytes == NULL) {
        return false;
    }
    memcpy(&wire, bytes, sizeof wire);
    *message = (struct weir_message){.topic = reader->options.topic};
    memcpy((char *)message + WEIR_WIRE_FIELDS_AT, wire.fields, sizeof wire.fields);
    const char *key = take_part(reply, position, weir_padded(message->key_size));
    message->key = wire.has_key != 0 ? key : NULL;
    message->headers = take_part(reply, position, weir_padded(message->headers_size));
    message->value = take_part(reply, position, weir_padded(message->value_size));
    reader->ttls_ns[index] = wire.ttl_ns;
    return key != NULL && message->headers != NULL && message->value != NULL &&
           message->partition < WEIR_MAX_PARTITIONS;
}

static int poll_once(struct reader *reader, struct weir_message *batch, size_t capacity,
                     struct weir_error *error)
{
    struct link *link = &reader->link;
    const int count = link_call(link, WEIR_CALL_CONSUMER_POLL, (struct numbers){{capacity}}, error);
    if (count < 0) {
        return count;
    }
    size_t position = 0;
    bool is_sound = (size_t)count <= capacity &&
                    take_part(&link->reply, &position, sizeof reader->gains) != NULL;
    for (size_t index = 0; index < (size_t)count && is_sound; index++) {
        is_sound = take_message(reader, &position, batch, index);
    }
    link_copy_reply(link, &reader->gains, sizeof reader->gains);
    /* The messages lie in the reply, which the next call would overwrite. */
    const struct buffer messages = link->reply;
    link->reply = reader->messages;
    reader->messages = messages;
    link->has_notice = false;
    reader->is_drained = count == 0;
    return is_sound ? count : link_reject_reply(link, error);
}

/* What comes with messages is placed only before the next poll, since placing may commit. */
static int poll_remote(struct reader *reader, struct weir_message *batch, size_t capacity,
                       int64_t timeout_ns, struct weir_error *error)
{
    const int64_t deadline_ns = monotonic_ns() + timeout_ns;
    int count = 0;
    while (count == 0 && (count = place_gains(reader, error)) >= 0) {
        if (reader->is_drained &&
            (count = link_await_notice(&reader->link, deadline_ns - monotonic_ns(), error)) <= 0) {
            break;
        }
        count = poll_once(reader, batch, capacity, error);
    }
    return count;
}

/* Until a partition is placed it is paused, so these polls bring no message. */
static int await_partitions(struct reader *reader, struct weir_error *error)
{
    const int64_t deadline_ns = monotonic_ns() + HANDOVER_NS;
    struct weir_message none;
    int result = 1;
    while (result > 0 && (result = poll_once(reader, &none, 1, error)) >= 0 &&
           (result = place_gains(reader, error)) >= 0 && reader->first_share == 0) {
        result = link_await_notice(&reader->link, deadline_ns - monotonic_ns(), error);
    }
    return result;
}

int reader_open(struct reader *reader, const struct proxy *proxy,
                const struct reader_options *options, struct weir_error *error)
{
    reader->options = *options;
    reader->bus = proxy->bus;
    if (!proxy_is_remote(proxy)) {
        return open_own(reader, error);
    }
    int result = proxy_connect(&reader->link, proxy->link.directory, error);
    link_add_text(&reader->link, options->topic);
    link_add_text(&reader->link, options->group);
    link_add_text(&reader->link, NAME);
    if (result >= 0) {
        result = link_call(&reader->link, WEIR_CALL_CONSUMER_OPEN,
                           (struct numbers){{(uint64_t)options->fold_window_ns}}, error);
    }
    return result < 0 ? result : await_partitions(reader, error);
}

int reader_poll(struct reader *reader, struct weir_message *batch, size_t capacity,
                int64_t timeout_ns, struct weir_error *error)
{
    return reader->consumer == NULL ? poll_remote(reader, batch, capacity, timeout_ns, error)
                                    : weir_consumer_poll(reader->consumer, batch, capacity,
                                                         sizeof *batch, timeout_ns, error);
}

int64_t reader_ttl(const struct reader *reader, const struct weir_message *batch, size_t index)
{
    return reader->consumer == NULL ? reader->ttls_ns[index]
                                    : weir_message_ttl(reader->bus, &batch[index]);
}

int reader_commit(struct reader *reader, struct weir_error *error)
{
    return forgive_fence(
        reader->consumer == NULL
            ? link_call(&reader->link, WEIR_CALL_CONSUMER_COMMIT, NO_NUMBERS, error)
            : weir_consumer_commit(reader->consumer, error));
}

int reader_commit_through(struct reader *reader, const struct weir_message *message,
                          struct weir_error *error)
{
    if (reader->consumer != NULL) {
        return weir_consumer_commit_through(reader->consumer, message, error);
    }
    link_add(&reader->link, (const char *)message + WEIR_WIRE_FIELDS_AT, WEIR_WIRE_FIELDS_BYTES);
    return forgive_fence(
        link_call(&reader->link, WEIR_CALL_CONSUMER_COMMIT_THROUGH, NO_NUMBERS, error));
}

/* After any of these, a poll may have something that no notice tells of. */
static int steer(struct reader *reader, enum weir_call call, struct numbers numbers,
                 struct weir_error *error)
{
    reader->is_drained = false;
    return forgive_fence(link_call(&reader->link, call, numbers, error));
}

int reader_seek(struct reader *reader, struct position position, struct weir_error *error)
{
    const struct numbers numbers = {
        {position.partition, position.whence, (uint64_t)position.target}};
    return reader->consumer == NULL
               ? steer(reader, WEIR_CALL_CONSUMER_SEEK, numbers, error)
               : weir_consumer_seek(reader->consumer, reader->options.topic, position.partition,
                                    position.whence, position.target, error);
}

int reader_stop_at(struct reader *reader, uint32_t partition, uint64_t offset,
                   struct weir_error *error)
{
    return reader->consumer == NULL ? steer(reader, WEIR_CALL_CONSUMER_STOP_AT,
                                            (struct numbers){{partition, offset}}, error)
                                    : weir_consumer_stop_at(reader->consumer, reader->options.topic,
                                                            partition, offset, error);
}

int reader_close_windows(struct reader *reader, struct weir_error *error)
{
    if (reader->consumer == NULL) {
        return steer(reader, WEIR_CALL_CONSUMER_CLOSE_WINDOWS, NO_NUMBERS, error);
    }
    weir_consumer_close_windows(reader->consumer);
    return WEIR_OK;
}

int reader_close(struct reader *reader, struct weir_error *error)
{
    struct link *link = &reader->link;
    int result = weir_consumer_close(reader->consumer, error);
    /* Whoever met a breakage has reported it. */
    if (reader->first_share > 0 && link->directory != NULL && link->breakage.code == WEIR_OK) {
        result = link_call(link, WEIR_CALL_CLOSE, NO_NUMBERS, error);
        result = result < 0 ? result : link_insist(link, WEIR_CALL_BUS_FLUSH, NO_NUMBERS, error);
    }
    link_close(link);
    buffer_free(&reader->messages);
    reader->consumer = NULL;
    return result;
}
