#include "consumer/dead_letter.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/name.h"
#include "format/body.h"
#include "producer/producer.h"

#define ORIGIN_HEADERS 8U
#define MOST_REASON_BYTES 1024U
#define ORIGIN_BYTES 2048U
/* A dead letter needs three times its size: once in the log, and twice for its ring. */
#define SAFE_PART 4U
#define LEAST_RING_BYTES (16 * WEIR_KIB)

int weir_dead_letters_init(struct weir_dead_letters *letters, struct weir_balancer *balancer,
                           const char *topic, const char *group, const char *const *sources,
                           size_t source_count, struct weir_error *error)
{
    struct weir_topic *found = NULL;
    const int code = weir_balancer_find_topic(balancer, topic, &found, error);
    if (code < 0) {
        return code;
    }
    weir_topic_release(found);
    for (size_t at = 0; at < source_count; at++) {
        if (sources[at] != NULL && strcmp(sources[at], topic) == 0) {
            return weir_fail(error, WEIR_E_INVALID, "\"%s\" cannot be its own dead-letter topic",
                             topic);
        }
    }
    *letters = (struct weir_dead_letters){.balancer = balancer};
    weir_name_copy(letters->topic, topic);
    weir_name_copy(letters->group, group);
    return WEIR_OK;
}

void weir_dead_letters_destroy(struct weir_dead_letters *letters)
{
    (void)weir_producer_close(letters->producer, NULL);
    letters->producer = NULL;
    letters->owes_sync = false;
}

static uint64_t size_of(const struct weir_message *message)
{
    return (uint64_t)message->key_size + message->headers_size + message->value_size;
}

static uint64_t ring_bytes_for(const struct weir_message *message)
{
    return weir_min(weir_max(2 * (size_of(message) + ORIGIN_BYTES), LEAST_RING_BYTES), WEIR_GIB);
}

static int open_producer(struct weir_dead_letters *letters, const struct weir_message *message,
                         struct weir_error *error)
{
    const uint64_t needed = ring_bytes_for(message);
    if (letters->producer != NULL && letters->ring_bytes >= needed) {
        return WEIR_OK;
    }
    weir_dead_letters_destroy(letters);
    const struct weir_producer_options options = {
        .size = sizeof options, .ring_bytes = needed, .name = "dead letters"};
    letters->ring_bytes = needed;
    return weir_producer_create(letters->balancer, letters->topic, &options, &letters->producer,
                                error);
}

static struct weir_header text_header(const char *name, const char *text)
{
    return (struct weir_header){name, text, (size_t)weir_min(strlen(text), MOST_REASON_BYTES)};
}

/* `whole` is the message that this one was cut from, or NULL. */
static int publish_letter(struct weir_dead_letters *letters, const struct weir_message *message,
                          const struct weir_message *whole, const char *reason,
                          struct weir_error *error)
{
    char value_size[16];
    char partition[16];
    char offset[24];
    char expiry[24];
    char id[WEIR_ID_SIZE];
    int code = open_producer(letters, message, error);
    if (code < 0) {
        return code;
    }
    struct weir_header *headers = weir_sys_allocate(
        (ORIGIN_HEADERS + message->headers_size / WEIR_HEADER_OVERHEAD + 1) * sizeof *headers);
    if (headers == NULL) {
        return weir_fail_memory(error);
    }
    (void)snprintf(partition, sizeof partition, "%u", message->partition);
    (void)snprintf(offset, sizeof offset, "%" PRIu64, message->offset);
    weir_message_id(message, id);
    /* Its own headers come along, as far as the limit leaves room beside those of its origin. */
    size_t count = 0;
    for (size_t position = 0; weir_message_header(message, &position, &headers[count]) > 0 &&
                              position <= WEIR_MAX_HEADER_BYTES - ORIGIN_BYTES;) {
        count++;
    }
    headers[count++] = text_header("weir.topic", message->topic);
    headers[count++] = text_header("weir.partition", partition);
    headers[count++] = text_header("weir.offset", offset);
    headers[count++] = text_header("weir.id", id);
    headers[count++] = text_header("weir.group", letters->group);
    headers[count++] = text_header("weir.reason", reason == NULL ? "" : reason);
    const int64_t left_ns =
        weir_storage_time_left(&letters->balancer->storage, whole != NULL ? whole : message);
    if (left_ns != WEIR_FOREVER) {
        (void)snprintf(expiry, sizeof expiry, "%" PRId64,
                       weir_clock_after(weir_clock_wall_ns(), left_ns));
        headers[count++] = text_header("weir.expires", expiry);
    }
    if (whole != NULL) {
        (void)snprintf(value_size, sizeof value_size, "%u", whole->value_size);
        headers[count++] = text_header("weir.cut", value_size);
    }
    const struct weir_envelope envelope = {
        .size = sizeof envelope,
        .flags = weir_message_is_tombstone(message) ? WEIR_ENVELOPE_TOMBSTONE : 0,
        .key = message->key,
        .key_size = message->key_size,
        .headers = headers,
        .header_count = count,
        .timestamp_ns = message->timestamp_ns};
    code = weir_producer_send(letters->producer, &envelope, message->value, message->value_size, 0,
                              error);
    weir_sys_free(headers);
    letters->owes_sync = code == WEIR_OK;
    return code;
}

/* The value gives way first, then the message's own headers, then its key. */
static struct weir_message cut_to(const struct weir_message *whole, uint64_t size)
{
    struct weir_message cut = *whole;
    cut.key_size = (uint32_t)weir_min(cut.key_size, size);
    cut.headers_size = cut.headers_size <= size - cut.key_size ? cut.headers_size : 0;
    cut.value_size = (uint32_t)weir_min(cut.value_size, size - cut.key_size - cut.headers_size);
    return cut;
}

/* A size that the topic can certainly take once it has been emptied. */
static uint64_t safe_size(const struct weir_dead_letters *letters)
{
    struct weir_topic *topic = NULL;
    if (weir_balancer_find_topic(letters->balancer, letters->topic, &topic, NULL) < 0) {
        return UINT64_MAX;
    }
    const uint64_t size = atomic_load(&topic->quota.largest) / SAFE_PART;
    weir_topic_release(topic);
    return size;
}

/* A large letter that finds the topic full may be waiting for room that can never come. */
static int publish_what_fits(struct weir_dead_letters *letters, const struct weir_message *message,
                             const char *reason, struct weir_error *error)
{
    uint64_t size = size_of(message);
    int code = publish_letter(letters, message, NULL, reason, error);
    while (size > 0 && (code == WEIR_E_LIMIT || code == WEIR_E_FULL)) {
        /* Its ring counts against the topic. */
        if (letters->ring_bytes > LEAST_RING_BYTES) {
            weir_dead_letters_destroy(letters);
        }
        const uint64_t safe = safe_size(letters);
        if (code == WEIR_E_FULL && size <= safe) {
            break;
        }
        size = weir_min(size, safe) / 2;
        const struct weir_message cut = cut_to(message, size);
        code = publish_letter(letters, &cut, message, reason, error);
    }
    return code;
}

static int sync_letter(struct weir_dead_letters *letters, struct weir_error *error)
{
    if (!letters->owes_sync) {
        return WEIR_OK;
    }
    const int code =
        weir_producer_flush(letters->producer, WEIR_LEVEL_DURABLE, WEIR_FOREVER, error);
    letters->owes_sync = code < 0;
    return code;
}

static int drop_if_deleted(struct weir_dead_letters *letters, int code)
{
    if (letters->producer != NULL && weir_topic_is_deleted(letters->producer->topic)) {
        weir_dead_letters_destroy(letters);
    }
    return code;
}

int weir_dead_letters_end(struct weir_dead_letters *letters, struct weir_error *error)
{
    return drop_if_deleted(letters, sync_letter(letters, error));
}

int weir_dead_letters_begin(struct weir_dead_letters *letters, const struct weir_message *message,
                            const char *reason, struct weir_error *error)
{
    /* While syncs fail, each try would otherwise leave one more copy in the topic. */
    int code = sync_letter(letters, error);
    if (code == WEIR_OK) {
        code = publish_what_fits(letters, message, reason, error);
    }
    return code < 0 ? drop_if_deleted(letters, code) : code;
}

bool weir_dead_letters_add(struct weir_dead_letters *letters, const struct weir_message *message,
                           const char *reason)
{
    /* A larger ring would be another producer's, whose sync does not cover the letters so far. */
    if (ring_bytes_for(message) > letters->ring_bytes) {
        return false;
    }
    const bool is_added =
        publish_letter(letters, message, NULL, reason, NULL) == WEIR_OK ||
        (weir_producer_flush(letters->producer, WEIR_LEVEL_STORED, WEIR_FOREVER, NULL) == WEIR_OK &&
         publish_letter(letters, message, NULL, reason, NULL) == WEIR_OK);
    letters->owes_sync = true;
    return is_added;
}

int weir_dead_letters_send(struct weir_dead_letters *letters, const struct weir_message *message,
                           const char *reason, struct weir_error *error)
{
    const int code = weir_dead_letters_begin(letters, message, reason, error);
    return code < 0 ? code : weir_dead_letters_end(letters, error);
}
