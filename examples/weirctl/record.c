#include "record.h"

#include "base64.h"
#include "json.h"

#include <string.h>
#include <strings.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define HEADER_OVERHEAD_BYTES 5

/* A NULL `bytes` stands for a field that is absent or null. Otherwise a NUL follows the bytes. */
struct field {
    const char *bytes;
    size_t size;
    bool seen;
};

struct parser {
    struct json json;
    struct record *record;
    struct field name; /* of the member that is being read */
    struct field key;
    struct field value;
    struct field dedup_id;
    bool has_ttl;
    bool has_headers;
    bool has_timestamp;
    bool has_partition;
    bool has_delete;
    bool has_gap;
};

/* Makes a field of what was decoded from `start` on. record_parse sees to it that nothing moves. */
static struct field end_field(struct parser *parser, size_t start)
{
    struct buffer *bytes = &parser->record->bytes;
    const struct field field = {bytes->bytes + start, bytes->size - start, true};
    buffer_add_byte(bytes, '\0');
    return field;
}

static bool next_member(struct parser *parser, size_t *count)
{
    if (!json_next(&parser->json, '}', count)) {
        return false;
    }
    const size_t start = parser->record->bytes.size;
    json_name(&parser->json, &parser->record->bytes);
    parser->name = end_field(parser, start);
    return parser->json.problem == NULL;
}

static bool is_named(const struct parser *parser, const char *name)
{
    return parser->name.size == strlen(name) && strcasecmp(parser->name.bytes, name) == 0;
}

/* Returns whether the member has something other than null to read, and may be read. */
static bool claim(struct parser *parser, bool *claimed)
{
    if (json_take(&parser->json, "null")) {
        return false;
    }
    if (*claimed) {
        json_fail(&parser->json, "this field is given twice");
    }
    *claimed = true;
    return parser->json.problem == NULL;
}

static void decode_base64(struct parser *parser, size_t start)
{
    struct buffer *bytes = &parser->record->bytes;
    size_t size = bytes->size - start;
    if (!base64_decode(bytes->bytes + start, &size)) {
        json_fail(&parser->json, "this field is not valid base64");
    }
    bytes->size = start + size;
}

/* A string gives its characters, and any other value its JSON text. */
static void read_field(struct parser *parser, struct field *field, bool is_base64)
{
    struct json *json = &parser->json;
    struct buffer *bytes = &parser->record->bytes;
    const size_t start = bytes->size;
    bool claimed = field->bytes != NULL;
    field->seen = true;
    if (!claim(parser, &claimed)) {
        return;
    }
    if (json_peek(json) == '"' || is_base64) {
        json_string(json, bytes);
    } else {
        const char *text = json->next;
        json_skip(json);
        buffer_add(bytes, text, (size_t)(json->next - text));
    }
    if (is_base64) {
        decode_base64(parser, start);
    }
    *field = end_field(parser, start);
}

/* Reads the member if it has one of the two names of `field`. */
static bool read_if_named(struct parser *parser, const char *name, const char *base64_name,
                          struct field *field)
{
    const bool is_base64 = is_named(parser, base64_name);
    if (!is_base64 && !is_named(parser, name)) {
        return false;
    }
    read_field(parser, field, is_base64);
    return true;
}

static void add_header(struct parser *parser, struct field name, struct field value)
{
    struct record *record = parser->record;
    if (name.bytes == NULL || strlen(name.bytes) != name.size) {
        json_fail(&parser->json, "a header needs a \"name\", without NUL bytes");
    } else if (record->envelope.header_count == WEIR_MAX_HEADER_BYTES / HEADER_OVERHEAD_BYTES) {
        json_fail(&parser->json, "the headers are over the limit of 65535 bytes");
    } else {
        const struct weir_header header = {name.bytes, value.bytes, value.size};
        buffer_add(&record->headers, &header, sizeof header);
        record->envelope.header_count++;
    }
}

static void read_listed_header(struct parser *parser)
{
    struct field name = {0};
    struct field value = {0};
    if (!json_take(&parser->json, "{")) {
        json_fail(&parser->json, "expected a header, as {\"name\":...,\"value\":...}");
    }
    for (size_t count = 0; next_member(parser, &count);) {
        if (!read_if_named(parser, "name", "name_base64", &name) &&
            !read_if_named(parser, "value", "value_base64", &value)) {
            json_fail(&parser->json, "a header has only a \"name\" and a \"value\"");
        }
    }
    add_header(parser, name, value);
}

/* A list keeps any names, repeated or not; an object is what people write by hand. */
static void read_headers(struct parser *parser)
{
    size_t count = 0;
    if (json_take(&parser->json, "[")) {
        while (json_next(&parser->json, ']', &count)) {
            read_listed_header(parser);
        }
    } else if (json_take(&parser->json, "{")) {
        while (next_member(parser, &count)) {
            struct field value = {0};
            read_field(parser, &value, false);
            add_header(parser, parser->name, value);
        }
    } else {
        json_fail(&parser->json, "\"headers\" must be a list or an object");
    }
}

/* Tools that round large numbers make people put them in quotes. */
static int64_t read_integer(struct json *json)
{
    const bool quoted = json_take(json, "\"");
    const int64_t value = json_integer(json);
    if (quoted && !json_take(json, "\"")) {
        json_fail(json, "expected a whole number");
    }
    return value;
}

static void read_partition(struct parser *parser)
{
    parser->record->partition = read_integer(&parser->json);
    if (parser->record->partition < 0 || parser->record->partition > INT32_MAX) {
        json_fail(&parser->json, "\"partition\" is out of range");
    }
}

static void read_delete(struct parser *parser)
{
    if (json_take(&parser->json, "true")) {
        parser->record->envelope.flags = WEIR_ENVELOPE_TOMBSTONE;
    } else if (!json_take(&parser->json, "false")) {
        json_fail(&parser->json, "\"delete\" must be true or false, without quotes");
    }
}

/* To the library 0 is no deadline, while a script that counted down to it means the opposite. */
static void read_ttl(struct parser *parser)
{
    struct json number = parser->json;
    const int64_t ttl_ms = read_integer(&number);
    if (number.problem != NULL || ttl_ms < 1 || ttl_ms > INT64_MAX / WEIR_MILLISECOND) {
        json_fail(&parser->json, "\"ttl_ms\" must be a whole number from 1 to 9223372036854; "
                                 "leave it out for no deadline");
        return;
    }
    parser->json = number;
    parser->record->envelope.ttl_ns = ttl_ms * WEIR_MILLISECOND;
}

static void check_dedup_id(struct parser *parser)
{
    if (parser->dedup_id.bytes != NULL && parser->dedup_id.size == 0) {
        json_fail(&parser->json, "\"dedup_id\" is empty; leave it out for no id");
    } else if (parser->dedup_id.size > WEIR_MAX_DEDUP_ID_BYTES) {
        json_fail(&parser->json, "\"dedup_id\" is over the limit of 255 bytes");
    }
}

static void read_attribute(struct parser *parser)
{
    if (read_if_named(parser, "dedup_id", "dedup_id_base64", &parser->dedup_id)) {
        check_dedup_id(parser);
    } else if (is_named(parser, "ttl_ms")) {
        if (claim(parser, &parser->has_ttl)) {
            read_ttl(parser);
        }
    } else if (is_named(parser, "timestamp_ns")) {
        if (claim(parser, &parser->has_timestamp)) {
            parser->record->envelope.timestamp_ns = read_integer(&parser->json);
        }
    } else if (is_named(parser, "partition")) {
        if (claim(parser, &parser->has_partition)) {
            read_partition(parser);
        }
    } else if (is_named(parser, "headers")) {
        if (claim(parser, &parser->has_headers)) {
            read_headers(parser);
        }
    } else if (is_named(parser, "delete")) {
        if (claim(parser, &parser->has_delete)) {
            read_delete(parser);
        }
    } else {
        parser->has_gap |= is_named(parser, "gap") && json_peek(&parser->json) == '{';
        json_skip(&parser->json);
    }
}

/* Names the likely mistake in a line that does not open an object. */
static const char *describe_stranger(const struct json *json)
{
    const size_t size = (size_t)(json->end - json->next);
    if (memchr(json->next, '\0', size < 4 ? size : 4) != NULL) {
        return "this is UTF-16, UTF-32 or binary; save the file as UTF-8";
    }
    return *json->next == '[' ? "expected one JSON object a line, not an array"
                              : "expected a JSON object, such as {\"key\":\"k\",\"value\":\"v\"}";
}

static bool is_tombstone(const struct parser *parser)
{
    return (parser->record->envelope.flags & WEIR_ENVELOPE_TOMBSTONE) != 0;
}

static void check_fields(struct parser *parser)
{
    if (!is_tombstone(parser)) {
        if (!parser->value.seen && !parser->has_gap) {
            json_fail(&parser->json, "the object has no \"value\" or \"value_base64\"");
        }
    } else if (parser->key.bytes == NULL) {
        json_fail(&parser->json, "\"delete\" needs the \"key\" to delete");
    } else if (parser->value.size > 0) {
        json_fail(&parser->json, "with \"delete\", the \"value\" must be empty or left out");
    }
}

static void read_line(struct parser *parser)
{
    struct json *json = &parser->json;
    if (!json_take(json, "{") || json_peek(json) == '\0') {
        json_fail(json, describe_stranger(json));
    }
    for (size_t count = 0; next_member(parser, &count);) {
        if (!read_if_named(parser, "key", "key_base64", &parser->key) &&
            !read_if_named(parser, "value", "value_base64", &parser->value)) {
            read_attribute(parser);
        }
    }
    if (json_peek(json) >= 0) {
        json_fail(json, "text follows the object; end each object with LF or CRLF");
    }
    check_fields(parser);
}

static void reset(struct record *record)
{
    record->envelope = (struct weir_envelope){.size = sizeof record->envelope};
    record->partition = -1;
    record->bytes.size = 0;
    record->headers.size = 0;
}

static enum record_kind conclude(struct parser *parser, const char *line)
{
    struct record *record = parser->record;
    record->problem = record->headers.has_failed ? "out of memory" : parser->json.problem;
    record->column = (size_t)(parser->json.next - line) + 1;
    if (record->problem != NULL) {
        return RECORD_BROKEN;
    }
    record->envelope.key = parser->key.bytes;
    record->envelope.key_size = parser->key.size;
    record->envelope.dedup_id = parser->dedup_id.bytes;
    record->envelope.dedup_id_size = parser->dedup_id.size;
    record->envelope.headers = (const void *)record->headers.bytes;
    record->value = parser->value.bytes != NULL ? parser->value.bytes : "";
    record->value_size = parser->value.size;
    return parser->value.seen || is_tombstone(parser) ? RECORD_MESSAGE : RECORD_GAP;
}

enum record_kind record_parse(struct record *record, const char *line, size_t size)
{
    struct parser parser = {.json = {.next = line, .end = line + size}, .record = record};
    reset(record);
    /* Any line may start with a byte-order mark, since files get concatenated. */
    (void)json_take(&parser.json, BYTE_ORDER_MARK);
    if (json_peek(&parser.json) < 0) {
        return RECORD_BLANK;
    }
    /*
     * Decoded text is never longer than the line. Each field's NUL fits where its quotes were,
     * except that of an unterminated last field.
     */
    if (buffer_reserve(&record->bytes, size + 4) != NULL) {
        read_line(&parser);
    } else {
        json_fail(&parser.json, "out of memory");
    }
    return conclude(&parser, line);
}

void record_free(struct record *record)
{
    buffer_free(&record->bytes);
    buffer_free(&record->headers);
}
