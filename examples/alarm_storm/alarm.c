#include "alarm.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "text.h"

#define NUMBER_OPENING "{\"number\":"
#define SENT_OPENING ",\"sent_ns\":"
#define OPENING NUMBER_OPENING "%" PRIu32 SENT_OPENING "%" PRId64

static const char *severity_name(const struct alarm *alarm)
{
    if (alarm->severity == SEVERITY_CRITICAL) {
        return "critical";
    }
    return alarm->is_major ? "major" : "routine";
}

/* Takes a value below `range` out of the random bits. */
static unsigned draw(uint64_t *bits, unsigned range)
{
    const unsigned value = (unsigned)(*bits % range);
    *bits /= range;
    return value;
}

static int format_facility(const struct alarm *alarm, char *json, size_t capacity)
{
    uint64_t bits = alarm->readings;
    const unsigned battery_mv = 3000 + draw(&bits, 700);
    const unsigned signal_loss = 70 + draw(&bits, 50);
    return snprintf(json, capacity,
                    OPENING ",\"device\":\"%s\",\"facility\":\"%s\",\"alarm\":\"%s\","
                            "\"severity\":\"%s\",\"battery_mv\":%u,\"rssi_dbm\":-%u,"
                            "\"lat\":31.%03" PRIu32 ",\"lon\":121.%03" PRIu32 "}",
                    alarm->number, alarm->sent_ns, alarm->device_name, alarm->facility,
                    alarm->kind_name, severity_name(alarm), battery_mv, signal_loss,
                    alarm->device / 1000, alarm->device % 1000);
}

static int format_row(const struct alarm *alarm, char *json, size_t capacity)
{
    char device[TRACE_MAX_NAME_BYTES * TEXT_JSON_GROWTH + 1];
    char kind[sizeof device];
    char end[24] = "null";
    text_escape_json(alarm->device_name, device);
    text_escape_json(alarm->kind_name, kind);
    if (alarm->row->end_ns != TRACE_NOT_ENDED) {
        snprintf(end, sizeof end, "%" PRId64, alarm->row->end_ns);
    }
    return snprintf(json, capacity,
                    OPENING ",\"device\":\"%s\",\"alarm\":\"%s\",\"start_ns\":%" PRId64
                            ",\"end_ns\":%s,\"line\":%" PRIu32 ",\"synthetic_severity\":\"%s\"}",
                    alarm->number, alarm->sent_ns, device, kind, alarm->row->start_ns, end,
                    alarm->row->line, severity_name(alarm));
}

static int format(const struct alarm *alarm, char *json, size_t capacity)
{
    return alarm->row != NULL ? format_row(alarm, json, capacity)
                              : format_facility(alarm, json, capacity);
}

int64_t alarm_serialize(void *context, void *value, size_t capacity)
{
    const int64_t size = format(context, value, capacity);
    /* snprintf needs room for a NUL, which is no part of the message. */
    return size >= 0 && (size_t)size >= capacity ? size + 1 : size;
}

/* Reads `opening` and the digits after it. */
static bool read_member(const char **next, const char *end, const char *opening, int64_t *value)
{
    const size_t size = strlen(opening);
    if ((size_t)(end - *next) <= size || memcmp(*next, opening, size) != 0) {
        return false;
    }
    *value = 0;
    for (*next += size; *next < end && **next >= '0' && **next <= '9'; ++*next) {
        if (*value >= INT64_MAX / 10) {
            return false;
        }
        *value = *value * 10 + (**next - '0');
    }
    return true;
}

bool alarm_identify(const void *json, size_t size, uint32_t *number, int64_t *sent_ns)
{
    const char *next = json;
    const char *end = next + size;
    int64_t wide_number;
    if (!read_member(&next, end, NUMBER_OPENING, &wide_number) || wide_number > UINT32_MAX) {
        return false;
    }
    *number = (uint32_t)wide_number;
    return read_member(&next, end, SENT_OPENING, sent_ns);
}

bool alarm_matches(const struct alarm *alarm, const void *key, size_t key_size, const void *json,
                   size_t size)
{
    char expected[ALARM_MAX_JSON_BYTES];
    return key_size == strlen(alarm->device_name) &&
           memcmp(key, alarm->device_name, key_size) == 0 && size < sizeof expected &&
           format(alarm, expected, sizeof expected) == (int)size &&
           memcmp(json, expected, size) == 0;
}
