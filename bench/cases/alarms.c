/* Making, publishing and checking the example's alarms. */
#include "cases/alarms.h"

#include "store.h"

#include <inttypes.h>
#include <string.h>

#define CRITICAL_PERCENT 0.1

/* A trace's alarm points to its row. */
struct shifted_alarm {
    struct alarm alarm;
    struct trace_row row;
};

struct alarms alarms_of_fleet(void)
{
    const struct fleet fleet = {
        .devices = 100000, .calm_rate = 10000, .storm_rate = 100000, .duration_ns = 10 * SECOND};
    struct alarms alarms = {.lap_ns = fleet.duration_ns};
    struct failure failure = {""};
    if (!source_from_fleet(&alarms.source, &fleet, &failure)) {
        fail("%s", failure.text);
    }
    alarms.source.critical_percent = CRITICAL_PERCENT;
    return alarms;
}

struct alarms alarms_of_trace(const struct trace *trace)
{
    const int64_t span_ns = trace->rows[trace->count - 1].start_ns - trace->rows[0].start_ns;
    struct alarms alarms = {.lap_ns = span_ns + SECOND, .start_ns = monotonic_ns()};
    source_from_trace(&alarms.source, trace);
    alarms.source.critical_percent = CRITICAL_PERCENT;
    return alarms;
}

static int64_t shift(const struct alarms *alarms, int64_t time_ns, uint32_t lap)
{
    if (lap > (INT64_MAX - time_ns) / alarms->lap_ns) {
        fail("a trace is too sparse to be repeated %" PRIu32 " times: its times overflow", lap);
    }
    return time_ns + lap * alarms->lap_ns;
}

static void make(const struct alarms *alarms, uint32_t index, struct shifted_alarm *made)
{
    const uint32_t lap = index / alarms->source.count;
    struct source source = alarms->source;
    source.seed = 1 + (uint64_t)lap;
    source_alarm(&source, index % source.count + 1, &made->alarm);
    made->alarm.number = index + 1;
    if (made->alarm.row == NULL) {
        made->alarm.sent_ns = shift(alarms, made->alarm.offset_ns, lap);
        return;
    }
    made->row = *made->alarm.row;
    made->row.start_ns = shift(alarms, made->row.start_ns, lap);
    if (made->row.end_ns != TRACE_NOT_ENDED) {
        made->row.end_ns = shift(alarms, made->row.end_ns, lap);
    }
    made->alarm.row = &made->row;
}

int alarms_publish(const struct alarms *alarms, uint32_t index, struct weir_producer *producer,
                   int64_t timeout_ns)
{
    struct shifted_alarm made;
    struct alarm *alarm = &made.alarm;
    make(alarms, index, &made);
    const struct weir_header kind = {STORE_KIND_HEADER, alarm->kind_name, strlen(alarm->kind_name)};
    struct weir_envelope envelope = {.size = sizeof envelope,
                                     .key = alarm->device_name,
                                     .key_size = strlen(alarm->device_name),
                                     .headers = &kind,
                                     .header_count = 1};
    /* The example plays a trace at full speed, and then takes the time of sending from a clock. */
    if (alarm->row != NULL) {
        alarm->sent_ns = monotonic_ns() - alarms->start_ns;
        envelope.timestamp_ns = alarm->row->start_ns;
    }
    struct weir_error error;
    const int result =
        weir_producer_serialize(producer, &envelope, alarm_serialize, alarm, timeout_ns, &error);
    if (result == WEIR_E_AGAIN || result == WEIR_E_FULL) {
        return result;
    }
    checked(result, &error);
    return WEIR_OK;
}

static uint32_t identify(const struct weir_message *message, int64_t *sent_ns)
{
    uint32_t number = 0;
    if (!alarm_identify(message->value, message->value_size, &number, sent_ns) || number == 0) {
        fail("the message at offset %" PRIu64 " is no alarm", message->offset);
    }
    return number - 1;
}

uint32_t alarms_index_of(const struct weir_message *message)
{
    int64_t sent_ns = 0;
    return identify(message, &sent_ns);
}

uint32_t alarms_check(const struct alarms *alarms, const struct weir_message *message)
{
    int64_t sent_ns = 0;
    const uint32_t index = identify(message, &sent_ns);
    struct shifted_alarm made;
    make(alarms, index, &made);
    if (made.alarm.row != NULL) {
        made.alarm.sent_ns = sent_ns;
    }
    if (!alarm_matches(&made.alarm, message->key, message->key_size, message->value,
                       message->value_size)) {
        fail("alarm %" PRIu32 " has the wrong bytes", made.alarm.number);
    }
    return index;
}
