#include "writer.h"

#include "clock.h"
#include "stop.h"

#define NAME "weirctl"

/* While this process owns the store, no group can commit and so make room in a full topic. */
#define FULL_TOPIC_WAIT_NS (2 * WEIR_SECOND)
#define LIVE_FULL_TOPIC_WAIT_NS (30 * WEIR_SECOND)

int writer_open(struct writer *writer, const struct proxy *proxy, const char *topic,
                uint64_t ring_bytes, struct weir_error *error)
{
    if (!proxy_is_remote(proxy)) {
        const struct weir_producer_options options = {
            .size = sizeof options, .ring_bytes = ring_bytes, .name = NAME};
        return weir_producer_open(proxy->bus, topic, &options, &writer->producer, error);
    }
    const int result = proxy_connect(&writer->link, proxy->link.directory, error);
    link_add_text(&writer->link, topic);
    link_add_text(&writer->link, NAME);
    return result < 0 ? result
                      : link_call(&writer->link, WEIR_CALL_PRODUCER_OPEN,
                                  (struct numbers){{ring_bytes}}, error);
}

static int send_once(struct link *link, const struct weir_envelope *envelope, const void *value,
                     size_t value_size, struct weir_error *error)
{
    link_add(link, envelope->key, envelope->key_size);
    link_add(link, envelope->dedup_id, envelope->dedup_id_size);
    link_add(link, value, value_size);
    for (size_t index = 0; index < envelope->header_count; index++) {
        link_add_text(link, envelope->headers[index].name);
        link_add(link, envelope->headers[index].value, envelope->headers[index].value_size);
    }
    return link_call(
        link, WEIR_CALL_PRODUCER_SEND,
        (struct numbers){{envelope->flags, envelope->partition, (uint64_t)envelope->timestamp_ns,
                          (uint64_t)envelope->ttl_ns}},
        error);
}

static int send_remote(struct link *link, const struct weir_envelope *envelope, const void *value,
                       size_t value_size, struct weir_error *error)
{
    const int64_t deadline_ns = monotonic_ns() + LIVE_FULL_TOPIC_WAIT_NS;
    for (;;) {
        struct weir_error breakage;
        const int result = send_once(link, envelope, value, value_size, error);
        const int64_t left_ns = deadline_ns - monotonic_ns();
        if ((result != WEIR_E_AGAIN && result != WEIR_E_FULL) || left_ns <= 0 || stop_requested()) {
            return result;
        }
        /* A link that is broken fails the next try. */
        (void)link_await_notice(link, left_ns, &breakage);
    }
}

int writer_send(struct writer *writer, const struct weir_envelope *envelope, const void *value,
                size_t value_size, struct weir_error *error)
{
    int result = WEIR_OK;
    stop_wakes(writer->producer);
    do {
        result = writer->producer == NULL
                     ? send_remote(&writer->link, envelope, value, value_size, error)
                     : weir_producer_send(writer->producer, envelope, value, value_size,
                                          FULL_TOPIC_WAIT_NS, error);
    } while (result == WEIR_E_AGAIN && !stop_requested());
    stop_wakes(NULL);
    writer->was_too_large = result == WEIR_E_LIMIT;
    return result;
}

int writer_flush(struct writer *writer, struct weir_error *error)
{
    if (writer->producer != NULL) {
        return weir_producer_flush(writer->producer, WEIR_LEVEL_DURABLE, WEIR_FOREVER, error);
    }
    const char *directory = writer->link.directory;
    const int result = link_insist(&writer->link, WEIR_CALL_PRODUCER_FLUSH, NO_NUMBERS, error);
    if (writer->link.breakage.code == WEIR_OK || !writer->was_too_large) {
        return result;
    }
    /* The owner hangs up after a message that is far too large, and keeps those before it. */
    struct weir_error ignored;
    link_close(&writer->link);
    const bool is_durable =
        proxy_connect(&writer->link, directory, &ignored) >= 0 &&
        link_insist(&writer->link, WEIR_CALL_BUS_FLUSH, NO_NUMBERS, &ignored) >= 0;
    return is_durable ? WEIR_OK : result;
}

int writer_close(struct writer *writer, struct weir_error *error)
{
    const int result = writer->link.directory != NULL
                           ? link_call(&writer->link, WEIR_CALL_CLOSE, NO_NUMBERS, error)
                           : weir_producer_close(writer->producer, error);
    link_close(&writer->link);
    writer->producer = NULL;
    return result;
}
