#include "render.h"

#include "text.h"

#include <inttypes.h>
#include <string.h>

static void add_gap(struct buffer *out, const struct weir_message *gap)
{
    buffer_format(out, "{\"gap\":{\"topic\":\"%s\",\"partition\":%" PRIu32 ",\"from\":%" PRIu64,
                  gap->topic, gap->partition, gap->first_offset);
    if (gap->count == 0) {
        buffer_add_text(out, ",\"count\":null");
    } else {
        buffer_format(out, ",\"count\":%" PRIu64, gap->count);
    }
    buffer_format(out, ",\"reason\":\"%s\"}}\n", weir_gap_text(gap->reason));
}

static void add_origin(struct buffer *out, const struct weir_message *message)
{
    char id[WEIR_ID_SIZE];
    weir_message_id(message, id);
    /* A topic's name has no character that JSON escapes. */
    buffer_format(out,
                  "{\"topic\":\"%s\",\"partition\":%" PRIu32 ",\"offset\":%" PRIu64
                  ",\"timestamp_ns\":%" PRId64 ",\"id\":\"%s\",",
                  message->topic, message->partition, message->offset, message->timestamp_ns, id);
}

static void add_headers(struct buffer *out, const struct weir_message *message)
{
    struct weir_header header;
    size_t count = 0;
    for (size_t position = 0; weir_message_header(message, &position, &header) == 1; count++) {
        buffer_add_text(out, count == 0 ? ",\"headers\":[{" : ",{");
        text_add_json_member(out, "name", header.name, strlen(header.name));
        buffer_add_byte(out, ',');
        text_add_json_member(out, "value", header.value, header.value_size);
        buffer_add_byte(out, '}');
    }
    buffer_add_text(out, count > 0 ? "]" : "");
}

/* Rounded down, so that a copy gains no time by it, but never to 0, which is no deadline. */
static void add_ttl(struct buffer *out, int64_t ttl_ns)
{
    if (ttl_ns > 0) {
        buffer_format(out, ",\"ttl_ms\":%" PRId64,
                      ttl_ns < WEIR_MILLISECOND ? 1 : ttl_ns / WEIR_MILLISECOND);
    }
}

static void add_dedup_id(struct buffer *out, const struct weir_message *message)
{
    size_t size = 0;
    const void *id = weir_message_dedup_id(message, &size);
    if (id != NULL) {
        buffer_add_byte(out, ',');
        text_add_json_member(out, "dedup_id", id, size);
    }
}

void render_json(struct buffer *out, const struct weir_message *message, int64_t ttl_ns,
                 const struct render_style *style)
{
    if (message->kind == WEIR_KIND_GAP) {
        add_gap(out, message);
        return;
    }
    add_origin(out, message);
    if (style->folded) {
        buffer_format(out,
                      "\"count\":%" PRIu64 ",\"first_ns\":%" PRId64 ",\"last_ns\":%" PRId64 ",",
                      message->count, message->first_ns, message->timestamp_ns);
    }
    if (message->key == NULL) {
        buffer_add_text(out, "\"key\":null");
    } else {
        text_add_json_member(out, "key", message->key, message->key_size);
    }
    add_headers(out, message);
    add_dedup_id(out, message);
    add_ttl(out, ttl_ns);
    if (weir_message_is_tombstone(message) == 1) {
        buffer_add_text(out, ",\"delete\":true");
    }
    buffer_add_byte(out, ',');
    text_add_json_member(out, "value", message->value, message->value_size);
    buffer_add_text(out, "}\n");
}

void render_plain(struct buffer *out, const struct weir_message *message,
                  const struct render_style *style)
{
    void (*const add)(struct buffer *, const void *, size_t) =
        style->terminal ? text_add_printable : buffer_add;
    if (style->delimiter->size > 0 && message->key != NULL) {
        add(out, message->key, message->key_size);
        buffer_add(out, style->delimiter->bytes, style->delimiter->size);
    }
    add(out, message->value, message->value_size);
    if (weir_message_is_tombstone(message) == 1) {
        buffer_add_text(out, "(deleted)");
    }
    if (style->terminal && message->count > 1) {
        buffer_format(out, "  (x%" PRIu64 ")", message->count);
    }
    buffer_add_byte(out, '\n');
}
