/*
 * The relay's public calls: opening and closing, its thread, and all that other threads may ask.
 */
#include "relay/relay.h"

#include <inttypes.h>

#include "base/error.h"
#include "base/sized.h"
#include "consumer/consumer.h"
#include "os/clock.h"
#include "os/fork.h"
#include "os/sys.h"
#include "relay/fetch.h"
#include "relay/round.h"

#define RELAY_MOST_IN_FLIGHT (UINT32_C(1) << 20)
#define RELAY_ROUNDS_PER_STEP 32

static int check_relay(const struct weir_relay *relay, struct weir_error *error)
{
    if (relay == NULL) {
        return weir_fail(error, WEIR_E_INVALID, "the relay is NULL");
    }
    if (weir_fork_is_child(relay->fork_generation)) {
        return weir_fail(error, WEIR_E_FORKED, "the relay belongs to the parent process");
    }
    return WEIR_OK;
}

static bool is_threadless(const struct weir_relay *relay)
{
    return (relay->options.flags & WEIR_RELAY_THREADLESS) != 0;
}

/* ---- Working --------------------------------------------------------------------------------- */

/* With the lock, so that the relay cannot be stopped and freed before the wake has returned. */
static void wake_worker(struct weir_relay *relay)
{
    weir_assert(weir_holds(&relay->lock));
    if (!relay->is_woken) {
        relay->is_woken = true;
        weir_consumer_wake(relay->consumer);
    }
    weir_event_raise(&relay->changed);
}

/* Called with the lock, which it lets go of meanwhile. Returns when more is due. */
static int64_t work_rounds(struct weir_relay *relay, int most)
{
    weir_assert(weir_holds(&relay->lock));
    int64_t deadline_ns = 0;

    weir_assert(!relay->is_working);
    relay->is_working = true;
    relay->worker = pthread_self();
    weir_unlock(&relay->lock);
    for (int round = 0; round < most && deadline_ns == 0; round++) {
        deadline_ns = weir_round_run(relay);
    }
    weir_lock(&relay->lock);
    relay->is_working = false;
    weir_event_raise(&relay->changed);
    return deadline_ns;
}

static bool is_in_callback(const struct weir_relay *relay)
{
    weir_assert(weir_holds(&relay->lock));
    return relay->is_working && pthread_equal(relay->worker, pthread_self());
}

static void *run_relay(void *argument)
{
    struct weir_relay *relay = argument;

    weir_lock(&relay->lock);
    while (!relay->is_closing) {
        const int64_t deadline_ns = work_rounds(relay, 1);

        if (deadline_ns != 0) {
            weir_unlock(&relay->lock);
            weir_round_wait(relay, deadline_ns);
            weir_lock(&relay->lock);
        }
    }
    weir_unlock(&relay->lock);
    return NULL;
}

static int check_threadless(const struct weir_relay *relay, struct weir_error *error)
{
    const int result = check_relay(relay, error);

    if (result == WEIR_OK && !is_threadless(relay)) {
        return weir_fail(error, WEIR_E_INVALID, "the relay has a thread of its own");
    }
    return result;
}

/* With the lock: waits until no other thread works. */
static int await_idle(struct weir_relay *relay, struct weir_error *error)
{
    weir_assert(weir_holds(&relay->lock));
    if (is_in_callback(relay)) {
        return weir_fail(error, WEIR_E_INVALID, "this call cannot be made from a relay's callback");
    }
    while (relay->is_working) {
        weir_round_await_change(relay, WEIR_NEVER);
    }
    return WEIR_OK;
}

int weir_relay_step(struct weir_relay *relay, int64_t *wait_ns, struct weir_error *error)
{
    int result = check_threadless(relay, error);

    if (result < 0) {
        return result;
    }
    weir_lock(&relay->lock);
    result = await_idle(relay, error);
    const int64_t deadline_ns = result == WEIR_OK ? work_rounds(relay, RELAY_ROUNDS_PER_STEP) : 0;

    weir_unlock(&relay->lock);
    if (wait_ns != NULL) {
        *wait_ns = weir_clock_remaining(deadline_ns);
    }
    return result;
}

int weir_relay_fd(struct weir_relay *relay, struct weir_error *error)
{
    int result = check_threadless(relay, error);

    if (result < 0) {
        return result;
    }
    weir_lock(&relay->lock);
    result = await_idle(relay, error);
    if (result == WEIR_OK) {
        result = weir_consumer_fd(relay->consumer, error);
    }
    weir_unlock(&relay->lock);
    return result;
}

int weir_relay_acknowledge(struct weir_relay *relay, uint64_t first_ticket, size_t count,
                           uint32_t outcome, const char *reason, struct weir_error *error)
{
    int result = check_relay(relay, error);

    if (result < 0) {
        return result;
    }
    if (outcome < WEIR_SINK_DONE || outcome > WEIR_SINK_REFUSED) {
        return weir_fail(error, WEIR_E_INVALID, "%" PRIu32 " is not a WEIR_SINK_ outcome", outcome);
    }
    weir_lock(&relay->lock);
    result = weir_tickets_answer(&relay->tickets, first_ticket, count, outcome, reason, error);
    if (result == WEIR_OK) {
        wake_worker(relay);
    }
    weir_unlock(&relay->lock);
    return result;
}

int weir_relay_retry_now(struct weir_relay *relay, struct weir_error *error)
{
    const int result = check_relay(relay, error);

    if (result == WEIR_OK) {
        weir_lock(&relay->lock);
        relay->ends_back_offs = true;
        wake_worker(relay);
        weir_unlock(&relay->lock);
    }
    return result;
}

int weir_relay_status(struct weir_relay *relay, struct weir_error *error)
{
    const int result = check_relay(relay, error);

    if (result < 0) {
        return result;
    }
    return weir_client_status(&relay->consumer->balancer->work, &relay->consumer->client, error);
}

int weir_relay_get_stats(struct weir_relay *relay, struct weir_relay_stats *stats,
                         struct weir_error *error)
{
    const int result = check_relay(relay, error);

    if (result < 0) {
        return result;
    }
    weir_lock(&relay->lock);
    struct weir_relay_stats ours = relay->stats;

    ours.status = weir_relay_status(relay, NULL);
    weir_unlock(&relay->lock);
    return weir_sized_write(stats, &ours, sizeof ours, "weir_relay_stats", error);
}

/* ---- Opening --------------------------------------------------------------------------------- */

static void fill_relay_defaults(struct weir_relay_options *options)
{
    if (options->group == NULL) {
        options->group = "relay";
    }
    if (options->in_flight_messages == 0) {
        options->in_flight_messages = 4096;
    }
    if (options->batch_messages == 0) {
        options->batch_messages = 256;
    }
    if (options->batch_messages > options->in_flight_messages) {
        options->batch_messages = options->in_flight_messages;
    }
    if (options->in_flight_bytes == 0) {
        options->in_flight_bytes = UINT64_C(4) << 20;
    }
    /* A default gives way to the other bound, if that was chosen. */
    if (options->retry_max_ns == 0) {
        options->retry_max_ns =
            options->retry_min_ns > 30 * WEIR_SECOND ? options->retry_min_ns : 30 * WEIR_SECOND;
    }
    if (options->retry_min_ns == 0) {
        options->retry_min_ns = weir_clock_earlier(100 * WEIR_MILLISECOND, options->retry_max_ns);
    }
}

static int read_relay_options(struct weir_relay_options *options,
                              const struct weir_relay_options *given, struct weir_error *error)
{
    const int result =
        weir_sized_read(options, sizeof *options, given, "weir_relay_options", error);

    if (result < 0) {
        return result;
    }
    fill_relay_defaults(options);
    if (options->sink == NULL) {
        return weir_fail(error, WEIR_E_INVALID, "a relay needs a sink");
    }
    if ((options->flags & ~(WEIR_RELAY_THREADLESS | WEIR_RELAY_DURABLE)) != 0 ||
        options->reserved != NULL || options->reserved_number != 0) {
        return weir_fail(error, WEIR_E_INVALID,
                         "weir_relay_options has an unknown flag, or its reserved field is set");
    }
    if (options->max_attempts > 0 && options->dead_letter_topic == NULL) {
        return weir_fail(error, WEIR_E_INVALID, "max_attempts needs a dead_letter_topic");
    }
    if (options->retry_min_ns < 0 || options->retry_min_ns > options->retry_max_ns) {
        return weir_fail(error, WEIR_E_INVALID, "retry_min_ns must be from 0 to retry_max_ns");
    }
    if (options->in_flight_messages > RELAY_MOST_IN_FLIGHT) {
        return weir_fail(error, WEIR_E_LIMIT, "in_flight_messages is at most %" PRIu32,
                         RELAY_MOST_IN_FLIGHT);
    }
    return WEIR_OK;
}

static struct weir_relay *make_relay(const struct weir_relay_options *options)
{
    struct weir_relay *relay = weir_sys_allocate(sizeof *relay);

    if (relay == NULL) {
        return NULL;
    }
    relay->options = *options;
    relay->fork_generation = weir_fork_generation();
    weir_mutex_init(&relay->lock, WEIR_RANK_RELAY);
    return relay;
}

/* The consumer goes first, since its close may still call back. */
static int free_relay(struct weir_relay *relay, struct weir_error *error)
{
    const int result = weir_consumer_close(relay->consumer, error);

    if (relay->has_dead_letters) {
        weir_dead_letters_destroy(&relay->dead_letters);
    }
    weir_scout_rewind(&relay->scout);
    weir_sys_free(relay->scout.memory);
    weir_fetch_destroy(relay);
    weir_schedule_destroy(&relay->schedule);
    weir_tickets_destroy(&relay->tickets);
    weir_mutex_destroy(&relay->lock);
    weir_sys_free(relay);
    return result;
}

static int init_parts(struct weir_relay *relay, struct weir_balancer *balancer,
                      const char *const *topics, size_t topic_count, struct weir_error *error)
{
    const struct weir_relay_options *options = &relay->options;
    int result = weir_fetch_init(relay, balancer, topics, topic_count, error);

    if (result == WEIR_OK) {
        result = weir_schedule_init(&relay->schedule, options->in_flight_messages, error);
    }
    if (result == WEIR_OK) {
        result = weir_tickets_init(&relay->tickets, options->in_flight_messages, error);
    }
    if (result == WEIR_OK && options->dead_letter_topic != NULL) {
        result = weir_dead_letters_init(&relay->dead_letters, balancer, options->dead_letter_topic,
                                        options->group, topics, topic_count, error);
        relay->has_dead_letters = result == WEIR_OK;
    }
    return result;
}

static int start_relay(struct weir_relay *relay, struct weir_balancer *balancer,
                       const char *const *topics, size_t topic_count, struct weir_error *error)
{
    const struct weir_consumer_options options = {
        .size = sizeof options,
        .flags = (relay->options.flags & WEIR_RELAY_DURABLE) != 0 ? WEIR_CONSUMER_DURABLE : 0,
        .group = relay->options.group,
        .name = "relay",
        .on_assignment = weir_round_reassign,
        .context = relay,
    };
    int result =
        weir_consumer_create(balancer, topics, topic_count, &options, &relay->consumer, error);

    if (result < 0 || is_threadless(relay)) {
        return result;
    }
    result = weir_sys_start_thread(&relay->thread, run_relay, relay);
    return result < 0 ? weir_fail_system(error, result, "cannot start the relay's thread")
                      : WEIR_OK;
}

int weir_relay_create(struct weir_balancer *balancer, const char *const *topics, size_t topic_count,
                      const struct weir_relay_options *options, struct weir_relay **relay,
                      struct weir_error *error)
{
    struct weir_relay_options ours;

    if (relay != NULL) {
        *relay = NULL;
    }
    if (balancer == NULL || relay == NULL || topics == NULL || topic_count == 0) {
        return weir_fail(error, WEIR_E_INVALID, "a relay needs a bus, a topic and a handle to set");
    }
    if (topic_count > WEIR_MAX_TOPICS) {
        return weir_fail(error, WEIR_E_LIMIT, "a relay has at most %d topics", WEIR_MAX_TOPICS);
    }
    int result = read_relay_options(&ours, options, error);

    if (result < 0) {
        return result;
    }
    /* Set before the thread starts, for a sink that looks for the handle in its context. */
    *relay = make_relay(&ours);
    if (*relay == NULL) {
        return weir_fail_memory(error);
    }
    result = init_parts(*relay, balancer, topics, topic_count, error);
    if (result == WEIR_OK) {
        result = start_relay(*relay, balancer, topics, topic_count, error);
    }
    if (result < 0) {
        free_relay(*relay, NULL);
        *relay = NULL;
    }
    return result;
}

/* ---- Closing --------------------------------------------------------------------------------- */

/* With the lock: waits until every outcome has come and has been acted on. */
static void await_outcomes(struct weir_relay *relay, int64_t deadline_ns)
{
    weir_assert(weir_holds(&relay->lock));
    do {
        const bool is_due = relay->is_woken || relay->has_work;

        if (!is_due && !relay->is_working && relay->tickets.owed == 0) {
            return;
        }
        if (is_due && !relay->is_working && is_threadless(relay)) {
            work_rounds(relay, 1);
        } else {
            weir_round_await_change(relay, deadline_ns);
        }
    } while (weir_clock_now_ns() < deadline_ns);
}

int weir_relay_stop(struct weir_relay *relay, int64_t timeout_ns, struct weir_error *error)
{
    int result = check_relay(relay, error);

    if (result < 0) {
        return result;
    }
    weir_lock(&relay->lock);
    relay->is_stopping = true;
    wake_worker(relay);
    if (!is_in_callback(relay)) {
        await_outcomes(relay, weir_clock_deadline(timeout_ns));
    }
    if (relay->tickets.owed > 0) {
        result = weir_fail(error, WEIR_E_AGAIN, "the sink still owes %" PRIu32 " outcomes",
                           relay->tickets.owed);
    } else if (relay->is_in_sink && !is_in_callback(relay)) {
        result = weir_fail(error, WEIR_E_AGAIN, "the sink has not returned yet");
    }
    weir_unlock(&relay->lock);
    return result;
}

static int end_work(struct weir_relay *relay, struct weir_error *error)
{
    weir_lock(&relay->lock);
    if (!is_in_callback(relay)) {
        relay->is_stopping = true;
        relay->is_closing = true;
        wake_worker(relay);
    }
    const int result = await_idle(relay, error);

    weir_unlock(&relay->lock);
    if (result == WEIR_OK && !is_threadless(relay)) {
        weir_sys_join_thread(relay->thread);
    }
    return result;
}

int weir_relay_close(struct weir_relay *relay, struct weir_error *error)
{
    if (relay == NULL) {
        return WEIR_OK;
    }
    int result = check_relay(relay, error);

    if (result == WEIR_OK) {
        result = end_work(relay, error);
    }
    if (result < 0) {
        return result;
    }
    result = weir_round_finish(relay, error);
    const int closed = free_relay(relay, result < 0 ? NULL : error);

    return result < 0 ? result : closed;
}
