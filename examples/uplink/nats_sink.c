#include "nats_sink.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "nats_judge.h"
#include "nats_link.h"
#include "nats_pipeline.h"
#include "sink.h"

/* Messages are encoded only a little ahead of the socket, so none is in memory twice for long. */
#define OUTPUT_BYTES 65536
#define REDIAL_NS (100 * WEIR_MILLISECOND)
#define STOPPED "the sink has stopped"

struct nats_sink {
    const char *prefix;
    uint64_t max_message_bytes;
    bool has_id_per_subject;
    struct nats_server servers[NATS_MAX_SERVERS];
    size_t server_count;
    pthread_t thread;
    int wake_fd;

    /* The thread's own. */
    struct nats_link link;
    struct nats_pipeline pipeline;
    struct nats_judge judge;
    struct buffer headers;
    size_t server;
    size_t failed_dials; /* in a row */
    int64_t redial_ns;

    pthread_mutex_t lock;
    /* Under the lock. */
    struct nats_batch *arrivals;
    struct nats_batch **arrivals_end;
    uint64_t duplicates;
    bool is_stopping;
};

/* ---- The thread ------------------------------------------------------------------------------ */

/* Nothing was published on a link that never opened, so its messages can wait for the next. */
static void fail_link(struct nats_sink *sink, const struct weir_error *error)
{
    const struct nats_server *server = &sink->servers[sink->server];
    const char *complaint = sink->link.complaint;
    char reason[1024];

    snprintf(reason, sizeof reason, "%s:%s: %s%s%s", server->host, server->port, error->text,
             complaint[0] != '\0' ? ", after " : "", complaint);
    if (sink->link.state == NATS_LINK_OPEN || ++sink->failed_dials >= sink->server_count) {
        nats_pipeline_fail(&sink->pipeline, reason);
        sink->failed_dials = 0;
        sink->redial_ns = sink_deadline(REDIAL_NS);
    }
    nats_link_close(&sink->link);
    nats_judge_forget(&sink->judge);
    sink->server = sink->server + 1 < sink->server_count ? sink->server + 1 : 0;
}

/* Returns WEIR_OK, or why the message could not be published. */
static int publish(struct nats_sink *sink, struct nats_item *item, struct weir_error *error)
{
    const struct weir_message *message = item->message;
    char subject[NATS_MAX_PREFIX_BYTES + 1 + WEIR_NAME_SIZE];

    snprintf(subject, sizeof subject, "%s.%s", sink->prefix, message->topic);
    if (!nats_subject_is_valid(subject)) {
        return sink_fail(error, WEIR_E_INVALID, "%s is not a NATS subject", subject);
    }
    if (sink_check_size(message, sink->max_message_bytes, error) < 0) {
        return WEIR_E_LIMIT;
    }
    buffer_clear(&sink->headers);
    if (sink->has_id_per_subject) {
        nats_write_headers_for_subject(&sink->headers, message, subject);
    } else {
        nats_write_headers(&sink->headers, message);
    }
    if (sink->headers.has_failed) {
        return sink_fail_memory(error);
    }
    if ((uint64_t)sink->headers.size + message->value_size > sink->link.max_payload) {
        return sink_fail(error, WEIR_E_LIMIT,
                         "the message is over the server's max_payload of %" PRIu64 " bytes",
                         sink->link.max_payload);
    }
    item->published_bytes = (uint64_t)strlen(subject) + sink->headers.size + message->value_size;
    nats_write_publish(&sink->link.output, subject, sink->link.inbox, item->ticket, &sink->headers,
                       message);
    return WEIR_OK;
}

static void publish_ready(struct nats_sink *sink, int64_t now_ns)
{
    while (sink->pipeline.first_ready != NULL && sink->link.output.size < OUTPUT_BYTES) {
        struct nats_item *item = nats_pipeline_next(&sink->pipeline, now_ns);
        struct weir_error error;
        const int result = publish(sink, item, &error);

        if (result < 0) {
            nats_pipeline_answer(&sink->pipeline, item->ticket,
                                 result == WEIR_E_NO_MEMORY ? WEIR_SINK_RETRY : WEIR_SINK_REFUSED,
                                 error.text, now_ns);
        }
    }
}

static void hear_reply(struct nats_sink *sink, const struct nats_frame *reply, uint64_t ticket,
                       int64_t now_ns)
{
    const struct nats_item *item = nats_pipeline_find(&sink->pipeline, ticket);

    if (item == NULL) {
        nats_judge_hear(&sink->judge, ticket, reply->text);
        return;
    }
    struct nats_verdict verdict = nats_read_verdict(reply);

    nats_judge_review(&sink->judge, &sink->link, item, &verdict);
    if (verdict.is_duplicate) {
        pthread_mutex_lock(&sink->lock);
        sink->duplicates++;
        pthread_mutex_unlock(&sink->lock);
    }
    nats_pipeline_answer(&sink->pipeline, ticket, verdict.outcome, verdict.reason, now_ns);
}

static int hear_replies(struct nats_sink *sink, int64_t now_ns, struct weir_error *error)
{
    struct nats_frame reply;
    uint64_t ticket = 0;
    int result = 0;

    while ((result = nats_link_next_reply(&sink->link, &reply, &ticket, error)) > 0) {
        hear_reply(sink, &reply, ticket, now_ns);
    }
    return result;
}

static int64_t reply_deadline(const struct nats_sink *sink)
{
    const int64_t since_ns = nats_pipeline_silent_since(&sink->pipeline);
    const int64_t timeout_ns = sink->link.timeout_ns;

    return since_ns < SINK_NEVER - timeout_ns ? since_ns + timeout_ns : SINK_NEVER;
}

static int work(struct nats_sink *sink, struct weir_error *error)
{
    const int64_t now_ns = monotonic_ns();

    if (sink->link.state == NATS_LINK_CLOSED) {
        return sink->pipeline.batches != NULL && now_ns >= sink->redial_ns
                   ? nats_link_dial(&sink->link, &sink->servers[sink->server], error)
                   : WEIR_OK;
    }
    int result = nats_link_exchange(&sink->link, error);

    if (result == WEIR_OK) {
        result = hear_replies(sink, now_ns, error);
    }
    if (result < 0 || sink->link.state != NATS_LINK_OPEN) {
        return result;
    }
    sink->failed_dials = 0;
    publish_ready(sink, now_ns);
    return now_ns < reply_deadline(sink) ? WEIR_OK
                                         : sink_fail(error, WEIR_E_AGAIN, "no reply in time");
}

static void await_news(const struct nats_sink *sink)
{
    struct pollfd watched[] = {{.fd = sink->wake_fd, .events = POLLIN},
                               nats_link_interest(&sink->link)};
    int64_t deadline_ns = reply_deadline(sink);
    eventfd_t wakes = 0;

    if (sink->link.state == NATS_LINK_CLOSED) {
        deadline_ns = sink->pipeline.batches != NULL ? sink->redial_ns : SINK_NEVER;
    } else if (sink->link.deadline_ns < deadline_ns) {
        deadline_ns = sink->link.deadline_ns;
    }
    if (poll(watched, 2, sink_poll_ms(deadline_ns)) > 0 && watched[0].revents != 0) {
        eventfd_read(sink->wake_fd, &wakes);
    }
}

/* Returns whether to go on. */
static bool collect_arrivals(struct nats_sink *sink)
{
    pthread_mutex_lock(&sink->lock);
    struct nats_batch *arrivals = sink->arrivals;
    const bool is_stopping = sink->is_stopping;

    sink->arrivals = NULL;
    sink->arrivals_end = &sink->arrivals;
    pthread_mutex_unlock(&sink->lock);
    nats_pipeline_add(&sink->pipeline, arrivals);
    return !is_stopping;
}

static void *run(void *argument)
{
    struct nats_sink *sink = argument;

    while (collect_arrivals(sink)) {
        struct weir_error error;

        if (work(sink, &error) < 0) {
            fail_link(sink, &error);
        }
        await_news(sink);
    }
    nats_link_close(&sink->link);
    nats_pipeline_fail(&sink->pipeline, STOPPED);
    return NULL;
}

/* ---- Other threads --------------------------------------------------------------------------- */

void nats_sink_take(void *context, struct weir_relay *relay, uint64_t first_ticket,
                    const struct weir_message *messages, size_t count, size_t stride)
{
    struct nats_sink *sink = context;
    struct nats_batch *batch = nats_batch_make(relay, first_ticket, messages, count, stride);

    pthread_mutex_lock(&sink->lock);
    const bool is_taken = batch != NULL && !sink->is_stopping;

    if (is_taken) {
        *sink->arrivals_end = batch;
        sink->arrivals_end = &batch->next;
        eventfd_write(sink->wake_fd, 1);
    }
    pthread_mutex_unlock(&sink->lock);
    if (!is_taken) {
        weir_relay_acknowledge(relay, first_ticket, count, WEIR_SINK_RETRY,
                               batch == NULL ? "out of memory" : STOPPED, NULL);
        free(batch);
    }
}

uint64_t nats_sink_duplicates(struct nats_sink *sink)
{
    pthread_mutex_lock(&sink->lock);
    const uint64_t duplicates = sink->duplicates;

    pthread_mutex_unlock(&sink->lock);
    return duplicates;
}

static int parse_servers(struct nats_sink *sink, const char *list, struct weir_error *error)
{
    for (;; list++) {
        list += strspn(list, " ");
        const struct nats_text address = {list, strcspn(list, ",")};

        if (sink->server_count == NATS_MAX_SERVERS) {
            return sink_fail(error, WEIR_E_LIMIT, "name at most %d servers", NATS_MAX_SERVERS);
        }
        const int result = nats_server_parse(address, &sink->servers[sink->server_count++], error);

        list += address.size;
        if (result < 0 || *list == '\0') {
            return result;
        }
    }
}

static int configure(struct nats_sink *sink, const struct nats_sink_options *options,
                     struct weir_error *error)
{
    if (options->servers == NULL || options->prefix == NULL) {
        return sink_fail(error, WEIR_E_INVALID, "the NATS sink needs servers and a subject prefix");
    }
    if (strlen(options->prefix) > NATS_MAX_PREFIX_BYTES ||
        !nats_subject_is_valid(options->prefix)) {
        return sink_fail(error, WEIR_E_INVALID,
                         "the subject prefix must be up to %d visible ASCII characters, with "
                         "single dots between its parts and no wildcard",
                         NATS_MAX_PREFIX_BYTES);
    }
    if (options->timeout_ns < 0 || options->ping_interval_ns < 0) {
        return sink_fail(error, WEIR_E_INVALID, "a timeout or an interval cannot be negative");
    }
    sink->prefix = options->prefix;
    sink->max_message_bytes = options->max_message_bytes;
    sink->has_id_per_subject = options->has_id_per_subject;
    sink->judge.has_dead_letters = options->has_dead_letters;
    sink->arrivals_end = &sink->arrivals;
    sink->link.credentials = options->credentials;
    sink->link.timeout_ns = options->timeout_ns > 0 ? options->timeout_ns : 5 * WEIR_SECOND;
    sink->link.ping_interval_ns =
        options->ping_interval_ns > 0 ? options->ping_interval_ns : 60 * WEIR_SECOND;
    return parse_servers(sink, options->servers, error);
}

/* The host's signals are not for this thread. */
static int start(struct nats_sink *sink, struct weir_error *error)
{
    sigset_t all;
    sigset_t before;

    sink->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (sink->wake_fd < 0) {
        return sink_fail_system(error, errno, "cannot make the NATS sink's descriptor");
    }
    pthread_mutex_init(&sink->lock, NULL);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const int failure = pthread_create(&sink->thread, NULL, run, sink);

    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (failure != 0) {
        pthread_mutex_destroy(&sink->lock);
        close(sink->wake_fd);
        return sink_fail_system(error, failure, "cannot start the NATS sink's thread");
    }
    return WEIR_OK;
}

int nats_sink_open(const struct nats_sink_options *options, struct nats_sink **sink,
                   struct weir_error *error)
{
    *sink = calloc(1, sizeof **sink);
    if (*sink == NULL) {
        return sink_fail_memory(error);
    }
    int result = configure(*sink, options, error);

    if (result == WEIR_OK) {
        result = start(*sink, error);
    }
    if (result < 0) {
        free(*sink);
        *sink = NULL;
    }
    return result;
}

void nats_sink_stop(struct nats_sink *sink)
{
    pthread_mutex_lock(&sink->lock);
    const bool was_running = !sink->is_stopping;

    sink->is_stopping = true;
    pthread_mutex_unlock(&sink->lock);
    if (was_running) {
        eventfd_write(sink->wake_fd, 1);
        pthread_join(sink->thread, NULL);
    }
}

void nats_sink_close(struct nats_sink *sink)
{
    if (sink != NULL) {
        nats_sink_stop(sink);
        pthread_mutex_destroy(&sink->lock);
        close(sink->wake_fd);
        buffer_free(&sink->headers);
        free(sink);
    }
}
