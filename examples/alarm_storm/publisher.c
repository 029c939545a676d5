#include "publisher.h"

#include <string.h>

/* A century: later than anyone will wait, and safe to convert. */
#define LATEST_NS 3e18
/* A topic may also be full for a moment because the storage group is still reading. */
#define FULL_FOR_GOOD_NS (250 * WEIR_MILLISECOND)

enum outcome {
    OUTCOME_ACCEPTED,
    OUTCOME_REFUSED,
    OUTCOME_ENDED, /* the run did, or publishing failed */
};

/* Rings come out of the budget, so they shrink with it. */
static uint64_t ring_bytes(uint64_t budget_bytes, size_t severity)
{
    uint64_t bytes = 2 << 20;
    while (bytes > budget_bytes / 16) {
        bytes /= 2;
    }
    return severity == SEVERITY_CRITICAL ? bytes / 4 : bytes;
}

bool publisher_open(struct publisher *publisher, struct run *run, struct failure *failure)
{
    publisher->run = run;
    for (size_t severity = 0; severity < SEVERITY_COUNT; severity++) {
        const struct weir_producer_options options = {
            .size = sizeof options,
            .ring_bytes = ring_bytes(run->options->budget_bytes, severity),
            .name = "alarm_storm",
        };
        struct weir_error error;
        if (weir_producer_open(run->bus, store_topics[severity], &options,
                               &publisher->producers[severity], &error) < 0) {
            return failure_set(failure, "cannot open a producer: %s", error.text);
        }
    }
    return (tally_open(&publisher->tally, run->source, false) &&
            (run->source->flooders == 0 || tally_open(&publisher->raised, run->source, false))) ||
           failure_set(failure, "out of memory");
}

void publisher_close(struct publisher *publisher)
{
    tally_close(&publisher->tally);
    tally_close(&publisher->raised);
}

static void wait_until_due(const struct run *run, struct alarm *alarm)
{
    if (run->options->speed == FULL_SPEED) {
        alarm->sent_ns = run_now(run);
        return;
    }
    const double due_ns = (double)alarm->offset_ns / run->options->speed;
    alarm->sent_ns = (int64_t)(due_ns < LATEST_NS ? due_ns : LATEST_NS);
    run_sleep_until(run, alarm->sent_ns);
}

/* A trace keeps its own times, so that a fold window means the same at any speed. Zero is "now". */
static int64_t timestamp_of(const struct alarm *alarm)
{
    if (alarm->row == NULL) {
        return 0;
    }
    return alarm->row->start_ns > 0 ? alarm->row->start_ns : 1;
}

static int offer(struct publisher *publisher, struct alarm *alarm, int64_t timeout_ns,
                 struct weir_error *error)
{
    const struct weir_header headers[] = {
        {STORE_KIND_HEADER, alarm->kind_name, strlen(alarm->kind_name)},
        {STORE_MAJOR_HEADER, "", 0},
    };
    const struct weir_envelope envelope = {
        .size = sizeof envelope,
        .key = alarm->device_name,
        .key_size = strlen(alarm->device_name),
        .headers = headers,
        .header_count = alarm->is_major ? 2 : 1,
        .timestamp_ns = timestamp_of(alarm),
    };
    return weir_producer_serialize(publisher->producers[alarm->severity], &envelope,
                                   alarm_serialize, alarm, timeout_ns, error);
}

static bool stays_full(struct publisher *publisher, enum severity severity)
{
    const int64_t now_ns = run_now(publisher->run);
    if (publisher->full_since_ns[severity] == 0) {
        publisher->full_since_ns[severity] = now_ns;
    }
    return now_ns - publisher->full_since_ns[severity] >= FULL_FOR_GOOD_NS;
}

/* WEIR_E_AGAIN is always worth waiting for: draining, packing or shedding will make room. */
static enum outcome publish(struct publisher *publisher, struct alarm *alarm)
{
    int64_t timeout_ns = publisher->full_since_ns[alarm->severity] == 0 ? RUN_CHECK_NS : 0;
    for (; !run_is_cancelled(publisher->run); timeout_ns = RUN_CHECK_NS) {
        struct weir_error error;
        const int result = offer(publisher, alarm, timeout_ns, &error);
        if (result >= 0) {
            publisher->full_since_ns[alarm->severity] = 0;
            return OUTCOME_ACCEPTED;
        }
        if (result != WEIR_E_AGAIN && result != WEIR_E_FULL) {
            failure_set(&publisher->failure, "cannot publish: %s", error.text);
            break;
        }
        if (result == WEIR_E_FULL && publisher->run->options->has_outage &&
            stays_full(publisher, alarm->severity)) {
            return OUTCOME_REFUSED;
        }
    }
    return OUTCOME_ENDED;
}

static void count_accepted(struct publisher *publisher, const struct alarm *alarm)
{
    struct run *run = publisher->run;
    atomic_fetch_add_explicit(&run->published, 1, memory_order_relaxed);
    const int64_t delay_ns = run_now(run) - alarm->sent_ns;
    if (delay_ns > publisher->worst_delay_ns) {
        publisher->worst_delay_ns = delay_ns;
    }
    tally_add(&publisher->tally, alarm, 1);
    publisher->critical += alarm->severity == SEVERITY_CRITICAL;
}

static bool publish_all(struct publisher *publisher)
{
    struct run *run = publisher->run;
    for (uint32_t number = 1; number <= run->source->count; number++) {
        struct alarm alarm;
        source_alarm(run->source, number, &alarm);
        wait_until_due(run, &alarm);
        const enum outcome outcome = publish(publisher, &alarm);
        if (outcome == OUTCOME_ENDED) {
            return false;
        }
        if (outcome == OUTCOME_ACCEPTED) {
            count_accepted(publisher, &alarm);
        } else {
            run->refused++;
        }
        if (run->source->flooders > 0) {
            tally_add(&publisher->raised, &alarm, 1);
        }
    }
    return true;
}

void *publisher_run(void *context)
{
    struct publisher *publisher = context;
    struct run *run = publisher->run;
    struct weir_error error;
    const bool is_complete = publish_all(publisher);
    publisher->finished_ns = run_now(run);
    if (is_complete && weir_bus_flush(run->bus, WEIR_LEVEL_STORED, WEIR_FOREVER, &error) < 0) {
        failure_set(&publisher->failure, "cannot store the last alarms: %s", error.text);
    }
    if (publisher->failure.text[0] != '\0') {
        run->has_failed = true;
    }
    run->is_all_stored = true;
    return NULL;
}
