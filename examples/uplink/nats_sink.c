#include "nats_sink.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "nats_judge.h"
#include "nats_link.h"
#include "pipeline.h"
#include "sink.h"
#include "worker.h"

#define REDIAL_NS (100 * WEIR_MILLISECOND)

struct nats_sink {
    const char *prefix;
    uint64_t max_message_bytes;
    bool has_id_per_subject;
    struct address servers[NATS_MAX_SERVERS];
    size_t server_count;
    struct worker worker;
    _Atomic uint64_t duplicates;

    /* The thread's own. */
    struct nats_link link;
    struct pipeline pipeline;
    struct nats_judge judge;
    struct buffer headers;
    size_t server;
    size_t failed_dials; /* in a row */
    int64_t redial_ns;
};

/* ---- The thread ------------------------------------------------------------------------------ */

/* Nothing was published on a link that never opened, so its messages can wait for the next. */
static void fail_link(struct nats_sink *sink, const struct weir_error *error)
{
    const struct address *server = &sink->servers[sink->server];
    const char *complaint = sink->link.complaint;
    char reason[1024];

    snprintf(reason, sizeof reason, "%s:%s: %s%s%s", server->host, server->port, error->text,
             complaint[0] != '\0' ? ", after " : "", complaint);
    if (sink->link.state == NATS_LINK_OPEN || ++sink->failed_dials >= sink->server_count) {
        pipeline_fail(&sink->pipeline, reason);
        sink->failed_dials = 0;
        sink->redial_ns = sink_deadline(REDIAL_NS);
    }
    nats_link_close(&sink->link);
    nats_judge_forget(&sink->judge);
    sink->server = sink->server + 1 < sink->server_count ? sink->server + 1 : 0;
}

/* Returns WEIR_OK, or why the message could not be published. */
static int publish(struct nats_sink *sink, struct pipeline_item *item, struct weir_error *error)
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
    nats_write_publish(&sink->link.stream.output, subject, sink->link.inbox, item->ticket,
                       &sink->headers, message);
    return WEIR_OK;
}

static void publish_ready(struct nats_sink *sink, int64_t now_ns)
{
    while (sink->pipeline.first_ready != NULL &&
           sink->link.stream.output.size < STREAM_OUTPUT_BYTES) {
        struct pipeline_item *item = pipeline_next(&sink->pipeline, now_ns);
        struct weir_error error;
        const int result = publish(sink, item, &error);

        if (result < 0) {
            pipeline_answer(&sink->pipeline, item->ticket,
                            result == WEIR_E_NO_MEMORY ? WEIR_SINK_RETRY : WEIR_SINK_REFUSED,
                            error.text, now_ns);
        }
    }
}

static void hear_reply(struct nats_sink *sink, const struct nats_frame *reply, uint64_t ticket,
                       int64_t now_ns)
{
    const struct pipeline_item *item = pipeline_find(&sink->pipeline, ticket);

    if (item == NULL) {
        nats_judge_hear(&sink->judge, ticket, reply->text);
        return;
    }
    struct nats_verdict verdict = nats_read_verdict(reply);

    nats_judge_review(&sink->judge, &sink->link, item, &verdict);
    if (verdict.is_duplicate) {
        atomic_fetch_add(&sink->duplicates, 1);
    }
    pipeline_answer(&sink->pipeline, ticket, verdict.outcome, verdict.reason, now_ns);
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
    return sink_after(pipeline_silent_since(&sink->pipeline), sink->link.timeout_ns);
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

static void await_news(struct nats_sink *sink)
{
    struct pollfd watched[] = {{0}, stream_interest(&sink->link.stream, true)};
    int64_t deadline_ns = sink_earlier(reply_deadline(sink), sink->link.deadline_ns);

    if (sink->link.state == NATS_LINK_CLOSED) {
        deadline_ns = sink->pipeline.batches != NULL ? sink->redial_ns : SINK_NEVER;
    }
    worker_wait(&sink->worker, watched, COUNT_OF(watched), deadline_ns);
}

static void *run(void *argument)
{
    struct nats_sink *sink = argument;

    while (!atomic_load(&sink->worker.is_stopping)) {
        struct weir_error error;

        pipeline_collect(&sink->pipeline);
        if (work(sink, &error) < 0) {
            fail_link(sink, &error);
        }
        await_news(sink);
    }
    nats_link_close(&sink->link);
    pipeline_shut(&sink->pipeline);
    return NULL;
}

/* ---- Other threads --------------------------------------------------------------------------- */

void nats_sink_take(void *context, struct weir_relay *relay, uint64_t first_ticket,
                    const struct weir_message *messages, size_t count, size_t stride)
{
    struct nats_sink *sink = context;

    pipeline_offer(&sink->pipeline, relay, first_ticket, messages, count, stride);
    worker_wake(&sink->worker);
}

uint64_t nats_sink_duplicates(struct nats_sink *sink)
{
    return atomic_load(&sink->duplicates);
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
    sink->pipeline = PIPELINE_EMPTY;
    sink->link.credentials = options->credentials;
    sink->link.timeout_ns = options->timeout_ns > 0 ? options->timeout_ns : 5 * WEIR_SECOND;
    sink->link.ping_interval_ns =
        options->ping_interval_ns > 0 ? options->ping_interval_ns : 60 * WEIR_SECOND;
    return parse_servers(sink, options->servers, error);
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
        result = worker_start(&(*sink)->worker, run, *sink, error);
    }
    if (result < 0) {
        free(*sink);
        *sink = NULL;
    }
    return result;
}

void nats_sink_stop(struct nats_sink *sink)
{
    worker_stop(&sink->worker);
}

void nats_sink_close(struct nats_sink *sink)
{
    if (sink != NULL) {
        worker_destroy(&sink->worker);
        buffer_free(&sink->headers);
        free(sink);
    }
}
