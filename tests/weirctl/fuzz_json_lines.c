/* Any line is a message or has a stated problem, and any bytes survive being written as JSON. */
#include <stdlib.h>
#include <string.h>

#include "record.h"
#include "require.h"
#include "text.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_round_trip(const void *bytes, size_t size)
{
    struct buffer line = {0};
    struct record record = {0};
    buffer_add_byte(&line, '{');
    text_add_json_member(&line, "value", bytes, size);
    buffer_add_byte(&line, '}');
    require(memchr(line.bytes, '\n', line.size) == NULL);
    require(record_parse(&record, line.bytes, line.size) == RECORD_MESSAGE);
    require(record.value_size == size && (size == 0 || memcmp(record.value, bytes, size) == 0));
    record_free(&record);
    buffer_free(&line);
}

static void check_message(const struct record *record)
{
    const struct weir_envelope *envelope = &record->envelope;
    require((envelope->flags & WEIR_ENVELOPE_TOMBSTONE) == 0 ||
            (envelope->key != NULL && record->value_size == 0));
    require((envelope->dedup_id == NULL) == (envelope->dedup_id_size == 0));
    require(envelope->dedup_id_size <= WEIR_MAX_DEDUP_ID_BYTES && envelope->ttl_ns >= 0);
    check_round_trip(envelope->dedup_id, envelope->dedup_id_size);
    check_round_trip(record->value, record->value_size);
    check_round_trip(envelope->key, envelope->key_size);
    for (size_t index = 0; index < envelope->header_count; index++) {
        check_round_trip(envelope->headers[index].name, strlen(envelope->headers[index].name));
        check_round_trip(envelope->headers[index].value, envelope->headers[index].value_size);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct record record = {0};
    const enum record_kind kind = record_parse(&record, (const char *)data, size);
    /* Fields point into this buffer, so it must never outgrow what was reserved. */
    require(record.bytes.size <= size + 4);
    if (kind == RECORD_BROKEN) {
        require(record.problem != NULL && record.column >= 1 && record.column <= size + 1);
    } else if (kind == RECORD_MESSAGE) {
        check_message(&record);
    }
    record_free(&record);
    check_round_trip(data, size);
    return 0;
}
