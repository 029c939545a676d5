/*
 * Records and batches in memory, with no disk: whatever a scan gives lies within its bytes, and
 * decoding many at once gives the same as one at a time.
 */
#include <stdlib.h>

#include "format/extras.h"
#include "format/scan.h"
#include "records.h"

#define STRIDE 11U /* one record, two groups that are verified together, and a rest */

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size);

static void check_message(const struct weir_message *message, const uint8_t *body, uint32_t size)
{
    const uint8_t *value = message->value;
    struct weir_header header;
    if (value < body || value + message->value_size > body + size ||
        (const uint8_t *)message->headers + message->headers_size > value) {
        abort();
    }
    for (size_t position = 0; weir_message_header(message, &position, &header) > 0;) {
        if ((const uint8_t *)header.value + header.value_size > value ||
            strlen(header.name) >= message->headers_size) {
            abort();
        }
    }
}

static void check_extras(const struct weir_message *message)
{
    const uint8_t *headers = message->headers;
    const struct weir_extras extras = weir_extras_of(message);
    size_t id_size = 0;
    const uint8_t *id = weir_message_dedup_id(message, &id_size);
    if (extras.size > message->headers_size ||
        (weir_message_is_tombstone(message) && extras.size == 0) ||
        (id == NULL ? id_size != 0 : id < headers || id + id_size > headers + extras.size)) {
        abort();
    }
    if (extras.deadline != NULL &&
        (extras.deadline + WEIR_DEADLINE_BYTES > headers + extras.size ||
         weir_deadline_left_ns(extras.deadline, (struct weir_moment){1, 1}) < 0)) {
        abort();
    }
}

static uint32_t scan_all(const uint8_t *bytes, size_t size, bool is_trusted)
{
    struct weir_scan scan = {.next = bytes,
                             .left = (uint32_t)size,
                             .is_trusted = is_trusted,
                             .has_fast_crc = weir_crc32c_is_fast()};
    struct weir_scan quick = scan;
    struct weir_message messages[STRIDE];
    const struct weir_message blank = {0};
    size_t count = 0;
    struct weir_record record;
    for (const uint8_t *body = NULL; (body = weir_scan_peek(&scan, &record)) != NULL;
         weir_scan_step(&scan, body, &record)) {
        struct weir_message message;
        if (body + record.body_size > bytes + size) {
            abort();
        }
        weir_record_decode(&message, body, &record, scan.index, &blank);
        check_message(&message, body, record.body_size);
        check_extras(&message);
        if (scan.index % STRIDE == 0) {
            count = weir_scan_decode(&quick, 0, &blank, messages, STRIDE);
        }
        if (scan.index % STRIDE >= count ||
            memcmp(&message, &messages[scan.index % STRIDE], sizeof message) != 0) {
            abort();
        }
    }
    if (quick.index != scan.index) {
        abort();
    }
    return scan.index;
}

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size)
{
    uint8_t *bytes = malloc(size + (size == 0));
    if (bytes == NULL) {
        return 0;
    }
    memcpy(bytes, input, size);
    (void)scan_all(bytes, size, false);
    records_repair(bytes, size, 0, true);
    if (scan_all(bytes, size, false) > scan_all(bytes, size, true)) {
        abort();
    }
    free(bytes);
    return 0;
}
