#include "group.h"

#include <string.h>

#define MAX_FOLD_KEYS 131072
/* Empty polls in a row, once all is stored, after which the missing alarms are not coming. */
#define MAX_IDLE_POLLS 500

/* Folds by device and kind, so that one kind of alarm never hides another. */
static int64_t fold_key(void *context, const struct weir_message *message, void *key,
                        size_t capacity)
{
    (void)context;
    struct weir_header kind;
    size_t position = 0;
    if (strcmp(message->topic, store_topics[SEVERITY_CRITICAL]) == 0 ||
        weir_message_header(message, &position, &kind) != 1 ||
        message->key_size + 1 + kind.value_size > capacity) {
        return -1;
    }
    char *bytes = key;
    memcpy(bytes, message->key, message->key_size);
    bytes[message->key_size] = '\0';
    memcpy(bytes + message->key_size + 1, kind.value, kind.value_size);
    return (int64_t)message->key_size + 1 + (int64_t)kind.value_size;
}

/* A major alarm outranks its repeats, so it comes at once and is not hidden in their summary. */
static int32_t fold_rank(void *context, const struct weir_message *message)
{
    (void)context;
    struct weir_header header;
    for (size_t position = 0; weir_message_header(message, &position, &header) == 1;) {
        if (strcmp(header.name, STORE_MAJOR_HEADER) == 0) {
            return 1;
        }
    }
    return 0;
}

static struct weir_consumer_options options_for(const struct run *run, enum role role)
{
    struct weir_consumer_options options = {.size = sizeof options, .name = "alarm_storm"};
    if (role == ROLE_STORAGE) {
        /*
         * Storage needs no low latency, so it lingers: wake-ups are most of what a consumer costs.
         */
        options.group = "storage";
        options.linger_ns = 5 * WEIR_MILLISECOND;
        return options;
    }
    options.group = "analysis";
    options.fold_window_ns = run->options->fold_window_ns;
    options.catch_up_messages = run->options->catch_up_messages;
    if (options.fold_window_ns > 0 || options.catch_up_messages > 0) {
        options.fold_key = fold_key;
        options.fold_rank = fold_rank;
        /* A trace's names may be long, so it gets the default. */
        options.fold_message_bytes = run->source->trace == NULL ? 320 : 0;
        /* A summary keeps its place in the table while its key opens the next window. */
        const uint32_t places = run->source->keys + GROUP_MAX_BATCH;
        options.fold_keys = places < MAX_FOLD_KEYS ? places : MAX_FOLD_KEYS;
    }
    return options;
}

bool group_open(struct group *group, struct run *run, enum role role, struct failure *failure)
{
    const struct weir_consumer_options options = options_for(run, role);
    struct weir_error error;
    group->run = run;
    group->name = options.group;
    group->sink_rate = role == ROLE_ANALYSIS ? run->options->sink_rate : 0;
    group->has_outage = role == ROLE_ANALYSIS && run->options->has_outage;
    if (weir_consumer_open(run->bus, store_topics, SEVERITY_COUNT, &options, &group->consumer,
                           &error) < 0) {
        return failure_set(failure, "cannot open the %s group: %s", group->name, error.text);
    }
    return tally_open(&group->tally, run->source, options.fold_key != NULL) ||
           failure_set(failure, "out of memory");
}

static void raise_to(_Atomic uint64_t *peak, uint64_t value)
{
    /*
     * The only other writer is the sampler, which stores zero. If they race, a peak is counted in
     * the next sample.
     */
    if (value > atomic_load_explicit(peak, memory_order_relaxed)) {
        atomic_store_explicit(peak, value, memory_order_relaxed);
    }
}

/* Makes the alarm that the message claims to be, and compares the two. */
static bool recognise(const struct source *source, const struct weir_message *message,
                      struct alarm *alarm)
{
    uint32_t number;
    int64_t sent_ns;
    if (!alarm_identify(message->value, message->value_size, &number, &sent_ns) || number == 0 ||
        number > source->count) {
        return false;
    }
    source_alarm(source, number, alarm);
    alarm->sent_ns = sent_ns;
    return strcmp(message->topic, store_topics[alarm->severity]) == 0 &&
           alarm_matches(alarm, message->key, message->key_size, message->value,
                         message->value_size);
}

static void receive(struct group *group, const struct weir_message *message, int64_t now_ns)
{
    struct alarm alarm;
    group->delivered++;
    if (message->kind == WEIR_KIND_SUMMARY) {
        group->folded += message->count - 1;
    }
    if (!recognise(group->run->source, message, &alarm)) {
        group->altered++;
        return;
    }
    tally_add(&group->tally, &alarm, (uint32_t)message->count);
    histogram_add(&group->latency[alarm.severity], now_ns - alarm.sent_ns);
    raise_to(&group->recent_latency_ns[alarm.severity], (uint64_t)(now_ns - alarm.sent_ns));
}

uint64_t group_backlog(const struct group *group)
{
    /* An alarm can arrive before the publisher has counted it. */
    const uint64_t published = group->run->published;
    const uint64_t settled = group->delivered + group->folded + group->lost;
    return published > settled ? published - settled : 0;
}

/* Returns how many messages the sink was given. */
static uint64_t take_batch(struct group *group, size_t count)
{
    const int64_t now_ns = run_now(group->run);
    const uint64_t backlog = group_backlog(group);
    const uint64_t delivered_before = group->delivered;
    group->peak_backlog = backlog > group->peak_backlog ? backlog : group->peak_backlog;
    raise_to(&group->recent_backlog, backlog);
    for (const struct weir_message *message = group->batch; count > 0; message++, count--) {
        if (message->kind == WEIR_KIND_GAP) {
            group->gaps++;
            group->lost += message->count;
        } else {
            receive(group, message, now_ns);
        }
    }
    return group->delivered - delivered_before;
}

static void wait_for_sink(struct group *group, uint64_t messages)
{
    /* The sink catches up after oversleeping, but saves up no more idle time than this. */
    const int64_t earliest_ns = run_now(group->run) - 5 * WEIR_MILLISECOND;
    if (group->sink_free_ns < earliest_ns) {
        group->sink_free_ns = earliest_ns;
    }
    group->sink_free_ns += (int64_t)(messages * WEIR_SECOND / group->sink_rate);
    /* A view that is held through the wait would keep its segment from being evicted. */
    weir_consumer_release(group->consumer);
    run_sleep_until(group->run, group->sink_free_ns);
}

/* A critical alarm waits for the batch in hand, so a batch is a millisecond of the sink's time. */
static size_t batch_size(const struct group *group)
{
    const uint64_t size = group->sink_rate == 0 ? GROUP_MAX_BATCH : (group->sink_rate + 999) / 1000;
    return size < GROUP_MAX_BATCH ? (size_t)size : GROUP_MAX_BATCH;
}

/* Returns the size of the batch, or a negative code. */
static int serve_batch(struct group *group, struct weir_error *error)
{
    const int count = weir_consumer_poll(group->consumer, group->batch, batch_size(group),
                                         sizeof group->batch[0], RUN_CHECK_NS, error);
    if (count < 0) {
        return count;
    }
    const uint64_t messages = take_batch(group, (size_t)count);
    const int result = weir_consumer_commit(group->consumer, error);
    if (group->sink_rate > 0) {
        wait_for_sink(group, messages);
    }
    return result < 0 ? result : count;
}

void *group_run(void *context)
{
    struct group *group = context;
    while (group->has_outage && !group->run->is_all_stored && !run_is_cancelled(group->run)) {
        run_sleep_until(group->run, run_now(group->run) + RUN_CHECK_NS);
    }
    for (unsigned idle_polls = 0; idle_polls < MAX_IDLE_POLLS;) {
        const bool is_all_stored = group->run->is_all_stored;
        if (run_is_cancelled(group->run) || (is_all_stored && group_backlog(group) == 0)) {
            break;
        }
        struct weir_error error;
        const int count = serve_batch(group, &error);
        if (count < 0) {
            failure_set(&group->failure, "the %s group cannot read: %s", group->name, error.text);
            group->run->has_failed = true;
        }
        idle_polls = is_all_stored && count == 0 ? idle_polls + 1 : 0;
        if (idle_polls > 0) {
            weir_consumer_close_windows(group->consumer);
        }
    }
    group->is_finished = true;
    return NULL;
}

struct group_sample group_take_sample(struct group *group)
{
    struct group_sample sample = {
        .delivered = group->delivered, .folded = group->folded, .lost = group->lost};
    const uint64_t backlog = group_backlog(group);
    const uint64_t recent = atomic_exchange(&group->recent_backlog, 0);
    sample.backlog = recent > backlog ? recent : backlog;
    for (size_t severity = 0; severity < SEVERITY_COUNT; severity++) {
        sample.latency_ns[severity] = atomic_exchange(&group->recent_latency_ns[severity], 0);
    }
    return sample;
}
