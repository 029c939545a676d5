#include "letter.h"

#include "cli.h"
#include "clock.h"

#include <stdio.h>
#include <string.h>

enum origin_part {
    ORIGIN_TOPIC,
    ORIGIN_PARTITION,
    ORIGIN_OFFSET,
    ORIGIN_ID,
    ORIGIN_GROUP,
    ORIGIN_REASON,
    ORIGIN_EXPIRES,
    ORIGIN_CUT,
    ORIGIN_PARTS,
};

static const char *const origin_names[ORIGIN_PARTS] = {
    [ORIGIN_TOPIC] = "weir.topic",     [ORIGIN_PARTITION] = "weir.partition",
    [ORIGIN_OFFSET] = "weir.offset",   [ORIGIN_ID] = "weir.id",
    [ORIGIN_GROUP] = "weir.group",     [ORIGIN_REASON] = "weir.reason",
    [ORIGIN_EXPIRES] = "weir.expires", [ORIGIN_CUT] = "weir.cut",
};

/* Returns ORIGIN_PARTS for any other header. */
static size_t part_of(const struct weir_header *header)
{
    size_t part = 0;
    while (part < ORIGIN_PARTS && strcmp(header->name, origin_names[part]) != 0) {
        part++;
    }
    return part;
}

/* Returns the position after the last weir.topic, or SIZE_MAX. */
static size_t find_origin(const struct weir_message *message)
{
    struct weir_header header;
    size_t found = SIZE_MAX;
    for (size_t position = 0; weir_message_header(message, &position, &header) == 1;) {
        found = part_of(&header) == ORIGIN_TOPIC ? position : found;
    }
    return found;
}

/* A part that the origin lacks keeps its NULL name. */
static void split_headers(struct letter *letter, const struct weir_message *message,
                          struct weir_header origin[ORIGIN_PARTS])
{
    const size_t start = find_origin(message);
    struct weir_header header;
    letter->headers.size = 0;
    for (size_t position = 0; weir_message_header(message, &position, &header) == 1;) {
        const size_t part = position >= start ? part_of(&header) : ORIGIN_PARTS;
        if (part < ORIGIN_PARTS) {
            origin[part] = header;
        } else {
            buffer_add(&letter->headers, &header, sizeof header);
        }
    }
    letter->envelope.headers = (const void *)letter->headers.bytes;
    letter->envelope.header_count = letter->headers.size / sizeof header;
}

static bool copy_text(const struct weir_header *header, char *text, size_t capacity)
{
    if (header->value_size == 0 || header->value_size >= capacity) {
        return false;
    }
    memcpy(text, header->value, header->value_size);
    text[header->value_size] = '\0';
    return strlen(text) == header->value_size;
}

/* Returns -1 if the header is absent or holds anything but a count. */
static int64_t number_in(const struct weir_header *header)
{
    char text[24];
    int64_t number = 0;
    return copy_text(header, text, sizeof text) && cli_parse_count(text, &number) ? number : -1;
}

static const char *read_deadline(struct letter *letter, const struct weir_header *expires)
{
    const int64_t expires_ns = number_in(expires);
    if (expires_ns < 0) {
        return "its weir.expires is not a timestamp";
    }
    letter->envelope.ttl_ns = expires_ns - clock_ns(CLOCK_REALTIME);
    return letter->envelope.ttl_ns > 0 ? NULL : "its deadline has passed";
}

/* The id is new, since the topic may still remember the first one and would drop the message. */
static void address(struct letter *letter, const struct weir_message *message)
{
    char id[WEIR_ID_SIZE];
    weir_message_id(message, id);
    (void)snprintf(letter->dedup_id, sizeof letter->dedup_id, LETTER_ID_PREFIX "%s", id);
    letter->envelope = (struct weir_envelope){
        .size = sizeof letter->envelope,
        .flags = weir_message_is_tombstone(message) == 1 ? WEIR_ENVELOPE_TOMBSTONE : 0,
        .key = message->key,
        .key_size = message->key_size,
        .timestamp_ns = message->timestamp_ns,
        .dedup_id = letter->dedup_id,
        .dedup_id_size = strlen(letter->dedup_id),
    };
}

const char *letter_read(struct letter *letter, const struct weir_message *message)
{
    struct weir_header origin[ORIGIN_PARTS] = {0};
    address(letter, message);
    split_headers(letter, message, origin);
    letter->partition = number_in(&origin[ORIGIN_PARTITION]);
    if (!copy_text(&origin[ORIGIN_TOPIC], letter->topic, sizeof letter->topic)) {
        return "no header weir.topic names where it came from";
    }
    if (strcmp(letter->topic, message->topic) == 0) {
        return "its weir.topic names the dead-letter topic itself";
    }
    if (origin[ORIGIN_CUT].name != NULL) {
        return "it was cut short";
    }
    return origin[ORIGIN_EXPIRES].name != NULL ? read_deadline(letter, &origin[ORIGIN_EXPIRES])
                                               : NULL;
}

void letter_free(struct letter *letter)
{
    buffer_free(&letter->headers);
}
