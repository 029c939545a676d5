#include "publisher.h"

#include <string.h>

/* A century: later than anyone will wait, and safe to convert. */
#define LATEST_NS 3e18

/* Rings come out of the budget, so they shrink with it. */
static uint64_t ring_bytes(uint64_t budget_bytes, size_t severity)
{
    uint64_t bytes = 2 << 20;
    while (bytes > budget_bytes / 16) {
        bytes /= 2;
    }
    return severity == SEVERITY_CRITICAL ? bytes / 4 : bytes;
}

bool publisher_open(struct publisher *publisher, struct stage *stage, struct failure *failure)
{
    publisher->stage = stage;
    for (size_t severity = 0; severity < SEVERITY_COUNT; severity++) {
        const struct weir_producer_options options = {
            .size = sizeof options,
            .ring_bytes = ring_bytes(stage->options->budget_bytes, severity),
            .name = "alarm_storm",
        };
        struct weir_error error;
        if (weir_producer_open(stage->bus, store_topics[severity], &options,
                               &publisher->producers[severity], &error) < 0) {
            return failure_set(failure, "cannot open a producer: %s", error.text);
        }
    }
    return ledger_open(&publisher->ledger, stage->source, false) ||
           failure_set(failure, "out of memory");
}

static void wait_until_due(const struct stage *stage, struct alarm *alarm)
{
    if (stage->options->speed == FULL_SPEED) {
        alarm->sent_ns = stage_now(stage);
        return;
    }
    const double due_ns = (double)alarm->offset_ns / stage->options->speed;
    alarm->sent_ns = (int64_t)(due_ns < LATEST_NS ? due_ns : LATEST_NS);
    stage_sleep_until(stage, alarm->sent_ns);
}

/* A trace keeps its own times, so that a fold window means the same at any speed. Zero is "now". */
static int64_t timestamp_of(const struct alarm *alarm)
{
    if (alarm->row == NULL) {
        return 0;
    }
    return alarm->row->start_ns > 0 ? alarm->row->start_ns : 1;
}

/* Waits for room as long as it takes. Returns false if the run ends first. */
static bool publish(struct publisher *publisher, struct alarm *alarm)
{
    const struct weir_header kind = {STORE_KIND_HEADER, alarm->kind_name, strlen(alarm->kind_name)};
    const struct weir_envelope envelope = {
        .size = sizeof envelope,
        .key = alarm->device_name,
        .key_size = strlen(alarm->device_name),
        .headers = &kind,
        .header_count = 1,
        .timestamp_ns = timestamp_of(alarm),
    };
    while (!stage_is_called_off(publisher->stage)) {
        struct weir_error error;
        const int result =
            weir_producer_serialize(publisher->producers[alarm->severity], &envelope,
                                    alarm_serialize, alarm, STAGE_PATIENCE_NS, &error);
        if (result != WEIR_E_AGAIN && result != WEIR_E_FULL) {
            return result >= 0 ||
                   failure_set(&publisher->failure, "cannot publish: %s", error.text);
        }
    }
    return false;
}

static bool publish_all(struct publisher *publisher)
{
    struct stage *stage = publisher->stage;
    for (uint32_t number = 1; number <= stage->source->count; number++) {
        struct alarm alarm;
        source_alarm(stage->source, number, &alarm);
        wait_until_due(stage, &alarm);
        if (!publish(publisher, &alarm)) {
            return false;
        }
        atomic_store_explicit(&stage->published, number, memory_order_relaxed);
        const int64_t delay_ns = stage_now(stage) - alarm.sent_ns;
        if (delay_ns > publisher->worst_delay_ns) {
            publisher->worst_delay_ns = delay_ns;
        }
        ledger_enter(&publisher->ledger, &alarm, 1);
        publisher->critical += alarm.severity == SEVERITY_CRITICAL;
    }
    return true;
}

void *publisher_run(void *context)
{
    struct publisher *publisher = context;
    struct stage *stage = publisher->stage;
    struct weir_error error;
    const bool is_complete = publish_all(publisher);
    publisher->finished_ns = stage_now(stage);
    if (is_complete && weir_bus_flush(stage->bus, WEIR_LEVEL_STORED, WEIR_FOREVER, &error) < 0) {
        failure_set(&publisher->failure, "cannot store the last alarms: %s", error.text);
    }
    if (publisher->failure.text[0] != '\0') {
        stage->has_failed = true;
    }
    stage->is_all_stored = true;
    return NULL;
}
