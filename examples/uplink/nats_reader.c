#include "nats_reader.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include <weir.h>

/* JetStream's err_code for the failures that lie in the message itself. */
#define MESSAGE_EXCEEDS_MAXIMUM 10054
#define HEADER_EXCEEDS_MAXIMUM 10097

/* And for those that may only mean a lack of room. */
#define ACCOUNT_RESOURCES_EXCEEDED 10002
#define STORE_FAILED 10077

#define FILE_OVERHEAD_BYTES 34
#define MEMORY_OVERHEAD_BYTES 16

/* ---- Text ------------------------------------------------------------------------------------ */

bool nats_text_is(struct nats_text text, const char *expected)
{
    return text.bytes != NULL && text.size == strlen(expected) &&
           memcmp(text.bytes, expected, text.size) == 0;
}

void nats_text_quote(struct nats_text text, char *quote, size_t capacity)
{
    const size_t size = text.size < capacity ? text.size : capacity - 1;

    for (size_t index = 0; index < size; index++) {
        const unsigned char byte = (unsigned char)text.bytes[index];

        quote[index] = (char)(byte >= ' ' && byte <= '~' ? byte : '?');
    }
    quote[size] = '\0';
}

bool nats_read_number(struct nats_text text, uint64_t *number)
{
    uint64_t sum = 0;

    for (size_t index = 0; index < text.size; index++) {
        const uint64_t digit = (uint64_t)(unsigned char)text.bytes[index] - '0';

        if (digit > 9 || sum > (UINT64_MAX - digit) / 10) {
            return false;
        }
        sum = sum * 10 + digit;
    }
    *number = sum;
    return text.size > 0;
}

static struct nats_text take(struct nats_text *text, size_t size)
{
    const struct nats_text taken = {text->bytes, size};

    text->bytes += size;
    text->size -= size;
    return taken;
}

static bool is_blank(char byte)
{
    return byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n';
}

static struct nats_text trim(struct nats_text text)
{
    while (text.size > 0 && is_blank(text.bytes[0])) {
        take(&text, 1);
    }
    while (text.size > 0 && is_blank(text.bytes[text.size - 1])) {
        text.size--;
    }
    return text;
}

static struct nats_text take_word(struct nats_text *line)
{
    size_t size = 0;

    *line = trim(*line);
    while (size < line->size && !is_blank(line->bytes[size])) {
        size++;
    }
    return take(line, size);
}

/* ---- Frames ---------------------------------------------------------------------------------- */

static struct nats_frame broken(const char *how)
{
    return (struct nats_frame){.operation = NATS_BROKEN, .text = {how, strlen(how)}};
}

static bool is_operation(struct nats_text word, const char *name)
{
    return word.size == strlen(name) && strncasecmp(word.bytes, name, word.size) == 0;
}

/* After the name come: subject, sid, perhaps a reply subject, and `counts` sizes. */
static struct nats_frame read_message(struct nats_text line, size_t counts, struct nats_text body)
{
    struct nats_text words[6];
    size_t count = 0;
    uint64_t header_size = 0;
    uint64_t total_size = 0;

    while (count < 6 && line.size > 0) {
        words[count++] = take_word(&line);
    }
    if (count < 2 + counts || count > 3 + counts ||
        !nats_read_number(words[count - 1], &total_size) ||
        (counts == 2 && !nats_read_number(words[count - 2], &header_size)) ||
        header_size > total_size) {
        return broken("a malformed MSG or HMSG line");
    }
    if (total_size > NATS_MAX_REPLY_BYTES) {
        return broken("a reply of more than 1 MiB");
    }
    if (body.size < total_size + 2) {
        return (struct nats_frame){.operation = NATS_INCOMPLETE};
    }
    struct nats_frame frame = {NATS_MSG, (size_t)total_size + 2, words[0], {0}, {0}};

    frame.headers = take(&body, (size_t)header_size);
    frame.text = take(&body, (size_t)(total_size - header_size));
    return nats_text_is(take(&body, 2), "\r\n") ? frame : broken("a payload of the wrong size");
}

static struct nats_frame read_operation(struct nats_text line, struct nats_text body)
{
    static const struct {
        const char *name;
        enum nats_operation operation;
    } one_liners[] = {{"INFO", NATS_INFO},
                      {"PING", NATS_PING},
                      {"PONG", NATS_PONG},
                      {"+OK", NATS_OK},
                      {"-ERR", NATS_ERR}};
    const struct nats_text name = take_word(&line);

    if (is_operation(name, "MSG") || is_operation(name, "HMSG")) {
        return read_message(line, is_operation(name, "MSG") ? 1 : 2, body);
    }
    for (size_t index = 0; index < sizeof one_liners / sizeof one_liners[0]; index++) {
        if (is_operation(name, one_liners[index].name)) {
            return (struct nats_frame){.operation = one_liners[index].operation,
                                       .text = trim(line)};
        }
    }
    return broken("something that is not the NATS protocol");
}

struct nats_frame nats_read_frame(struct nats_text input)
{
    const size_t reach = input.size < NATS_MAX_LINE_BYTES ? input.size : NATS_MAX_LINE_BYTES;
    const char *end = reach > 0 ? memchr(input.bytes, '\n', reach) : NULL;

    if (end == NULL) {
        return reach < NATS_MAX_LINE_BYTES ? (struct nats_frame){.operation = NATS_INCOMPLETE}
                                           : broken("a line of more than 64 KiB");
    }
    const struct nats_text line = take(&input, (size_t)(end - input.bytes) + 1);
    struct nats_frame frame = read_operation(line, input);

    if (frame.operation != NATS_INCOMPLETE && frame.operation != NATS_BROKEN) {
        frame.size += line.size;
    }
    return frame;
}

/* ---- JSON ------------------------------------------------------------------------------------ */

/*
 * Takes a name or a value, and returns the punctuation that ends it, or 0 if the text ends first.
 * Nesting is only counted, so its depth costs nothing.
 */
static char take_json(struct nats_text *json, struct nats_text *taken)
{
    size_t depth = 0;
    bool is_in_string = false;

    for (size_t index = 0; index < json->size; index++) {
        const char byte = json->bytes[index];

        if (is_in_string) {
            index += byte == '\\';
            is_in_string = byte != '"';
        } else if (depth == 0 && (byte == ':' || byte == ',' || byte == '}' || byte == ']')) {
            *taken = trim(take(json, index));
            take(json, 1);
            return byte;
        } else {
            is_in_string = byte == '"';
            depth += byte == '{' || byte == '[';
            depth -= byte == '}' || byte == ']';
        }
    }
    return 0;
}

static struct nats_text unquote(struct nats_text text)
{
    if (text.size < 2 || text.bytes[0] != '"' || text.bytes[text.size - 1] != '"') {
        return (struct nats_text){0};
    }
    return (struct nats_text){text.bytes + 1, text.size - 2};
}

struct nats_text nats_json_member(struct nats_text object, const char *name)
{
    struct nats_text label = {0};
    struct nats_text value = {0};
    char after = ',';

    object = trim(object);
    if (object.size == 0 || !nats_text_is(take(&object, 1), "{")) {
        return (struct nats_text){0};
    }
    while (after == ',' && take_json(&object, &label) == ':') {
        after = take_json(&object, &value);
        if ((after == ',' || after == '}') && nats_text_is(unquote(label), name)) {
            return value;
        }
    }
    return (struct nats_text){0};
}

static uint64_t number_or_zero(struct nats_text object, const char *name)
{
    uint64_t number = 0;

    return nats_read_number(nats_json_member(object, name), &number) ? number : 0;
}

struct nats_info nats_read_info(struct nats_text json)
{
    return (struct nats_info){
        .max_payload = number_or_zero(json, "max_payload"),
        .has_headers = nats_text_is(nats_json_member(json, "headers"), "true"),
        .needs_tls = nats_text_is(nats_json_member(json, "tls_required"), "true"),
        .is_leaving = nats_text_is(nats_json_member(json, "ldm"), "true"),
    };
}

struct nats_capacity nats_read_capacity(struct nats_text json)
{
    const struct nats_text config = nats_json_member(json, "config");
    const bool is_file = nats_text_is(nats_json_member(config, "storage"), "\"file\"");

    return (struct nats_capacity){
        .max_bytes = number_or_zero(config, "max_bytes"),
        .overhead_bytes = is_file ? FILE_OVERHEAD_BYTES : MEMORY_OVERHEAD_BYTES,
    };
}

/* ---- Replies --------------------------------------------------------------------------------- */

static struct nats_verdict verdict_of(uint32_t outcome, const char *words, struct nats_text detail)
{
    struct nats_verdict verdict = {.outcome = outcome};
    const size_t length = strlen(words);

    snprintf(verdict.reason, sizeof verdict.reason, "%s", words);
    nats_text_quote(detail, verdict.reason + length, sizeof verdict.reason - length);
    return verdict;
}

/* `code` is as in HTTP. All of a store's failures share one err_code, so only words tell which. */
static enum nats_cause cause_of(struct nats_text failure, struct nats_text description)
{
    const uint64_t status = number_or_zero(failure, "code");
    const uint64_t code = number_or_zero(failure, "err_code");

    if (nats_text_is(description, "maximum bytes exceeded")) {
        return NATS_NO_ROOM;
    }
    return status == 503 || status == 429 || code == ACCOUNT_RESOURCES_EXCEEDED ||
                   code == STORE_FAILED
               ? NATS_UNAVAILABLE
               : NATS_REJECTED;
}

static struct nats_verdict read_failure(struct nats_text failure, struct nats_text stream)
{
    const struct nats_text description = unquote(nats_json_member(failure, "description"));
    const uint64_t code = number_or_zero(failure, "err_code");
    const bool is_final = code == MESSAGE_EXCEEDS_MAXIMUM || code == HEADER_EXCEEDS_MAXIMUM;
    struct nats_verdict verdict =
        verdict_of(is_final ? WEIR_SINK_REFUSED : WEIR_SINK_RETRY, "JetStream: ", description);

    verdict.cause = cause_of(failure, description);
    verdict.stream = stream;
    return verdict;
}

struct nats_verdict nats_read_verdict(const struct nats_frame *reply)
{
    const struct nats_text failure = nats_json_member(reply->text, "error");
    const struct nats_text stream = unquote(nats_json_member(reply->text, "stream"));
    const struct nats_text nothing = {0};
    struct nats_text headers = reply->headers;

    if (headers.size > 0 && nats_text_is(take_word(&headers), "NATS/1.0") &&
        nats_text_is(take_word(&headers), "503")) {
        return verdict_of(WEIR_SINK_RETRY, "no stream takes the subject, or it has no leader",
                          nothing);
    }
    if (failure.bytes != NULL) {
        return read_failure(failure, stream);
    }
    if (stream.size == 0) {
        return verdict_of(WEIR_SINK_RETRY, "the reply is not JetStream's: ", reply->text);
    }
    /*
     * Some servers answer "duplicate" with sequence 0 while the original is not yet stored, and may
     * still lose it.
     */
    if (number_or_zero(reply->text, "seq") == 0) {
        return verdict_of(WEIR_SINK_RETRY, "JetStream has not stored the message yet", nothing);
    }
    return (struct nats_verdict){
        .outcome = WEIR_SINK_DONE,
        .is_duplicate = nats_text_is(nats_json_member(reply->text, "duplicate"), "true"),
        .stream = stream,
    };
}
