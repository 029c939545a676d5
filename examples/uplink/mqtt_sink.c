#include "mqtt_sink.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "mqtt_message.h"
#include "mqtt_reader.h"
#include "mqtt_topic.h"
#include "pipeline.h"
#include "sink.h"
#include "worker.h"

#define MOST_FLIGHTS 1024U
#define MOST_INPUT_BYTES (1024 * 1024)
#define MOST_STRIKES 3
#define PROMPT_NS (250 * WEIR_MILLISECOND) /* beyond the round trips */

/* A message that has been published, and has had no answer. */
struct flight {
    const struct pipeline_item *item;
    uint64_t ping; /* at QoS 0, the ping whose answer shows that it arrived; otherwise 0 */
    uint16_t id;
    uint8_t strikes; /* hang-ups while it was the only one on its way */
    bool is_repeat;  /* the server's session may know its id */
    bool is_suspect; /* it was on its way at a hang-up */
    bool is_excused; /* one of its strikes may well have been the link's fault */
};

struct mqtt_sink {
    struct weir_bus *bus;
    const char *prefix;
    uint64_t max_message_bytes;
    struct worker worker;
    struct pipeline pipeline;

    /* The thread's own. */
    struct mqtt_link link;
    struct mqtt_scratch scratch;
    struct flight flights[MOST_FLIGHTS]; /* in the order of their first publish */
    size_t flight_count;
    size_t sent_count; /* the first so many are on their way on this connection */
    int64_t progress_ns;
    uint16_t last_id;
    bool has_passed_any; /* since the last that was refused for its strikes */
    bool is_id_used[UINT16_MAX + 1];
};

/* ---- The thread ------------------------------------------------------------------------------ */

static void land(struct mqtt_sink *sink, size_t index, uint32_t outcome, const char *reason)
{
    struct flight *flight = &sink->flights[index];

    pipeline_answer(&sink->pipeline, flight->item->ticket, outcome, reason, 0);
    sink->has_passed_any = sink->has_passed_any || outcome == WEIR_SINK_DONE;
    sink->is_id_used[flight->id] = false;
    sink->sent_count -= index < sink->sent_count;
    memmove(flight, flight + 1, (--sink->flight_count - index) * sizeof *flight);
}

static void add_flight(struct mqtt_sink *sink)
{
    do {
        sink->last_id++;
    } while (sink->last_id == 0 || sink->is_id_used[sink->last_id]);
    sink->is_id_used[sink->last_id] = true;
    sink->flights[sink->flight_count++] =
        (struct flight){.item = pipeline_next(&sink->pipeline, 0), .id = sink->last_id};
}

/* WEIR_E_INVALID and WEIR_E_LIMIT are for good. */
static int publish(struct mqtt_sink *sink, struct flight *flight, struct weir_error *error)
{
    struct mqtt_link *link = &sink->link;
    const struct weir_message *message = flight->item->message;
    const int64_t ttl_ns = weir_message_ttl(sink->bus, message);
    struct mqtt_packet packet;

    /* The relay makes a gap of it. */
    if (ttl_ns == 1) {
        return sink_fail(error, WEIR_E_AGAIN, "a deadline has passed");
    }
    int result = sink_check_size(message, sink->max_message_bytes, error);

    if (result < 0 || (result = mqtt_publish_of(message, sink->prefix, ttl_ns, &sink->scratch,
                                                &packet, error)) < 0) {
        return result;
    }
    packet.id = flight->id;
    packet.qos = link->limits.qos;
    packet.is_repeat = flight->is_repeat && packet.qos > 0;
    packet.is_retained = packet.is_retained && link->limits.can_retain;
    if (mqtt_publish_size(link->hello.version, &packet) > link->limits.packet_bytes) {
        return sink_fail(error, WEIR_E_LIMIT,
                         "the message is over the server's limit of %" PRIu32 " bytes for a packet",
                         link->limits.packet_bytes);
    }
    mqtt_write_publish(&link->stream.output, link->hello.version, &packet);
    flight->ping = packet.qos > 0 ? 0 : link->pings + 1;
    flight->is_repeat = true;
    return WEIR_OK;
}

/* Suspects go one at a time, so that the one that a server hangs up on can be told. */
static bool may_publish(const struct mqtt_sink *sink)
{
    const bool has_next = sink->sent_count < sink->flight_count ||
                          (sink->pipeline.first_ready != NULL && sink->flight_count < MOST_FLIGHTS);
    const bool is_wary = sink->flight_count > 0 && sink->flights[0].is_suspect;

    return has_next && sink->sent_count < (is_wary ? 1 : sink->link.limits.in_flight) &&
           sink->link.stream.output.size < STREAM_OUTPUT_BYTES;
}

static void publish_ready(struct mqtt_sink *sink)
{
    const size_t earlier = sink->sent_count;

    while (may_publish(sink)) {
        struct weir_error error;

        if (sink->sent_count == sink->flight_count) {
            add_flight(sink);
        }
        const int result = publish(sink, &sink->flights[sink->sent_count], &error);
        const bool is_for_good = result == WEIR_E_INVALID || result == WEIR_E_LIMIT;

        if (result < 0) {
            land(sink, sink->sent_count, is_for_good ? WEIR_SINK_REFUSED : WEIR_SINK_RETRY,
                 error.text);
        } else {
            sink->sent_count++;
        }
    }
    if (sink->sent_count > earlier && sink->link.limits.qos == 0) {
        mqtt_link_ping(&sink->link);
    }
    sink->progress_ns = earlier == 0 ? monotonic_ns() : sink->progress_ns;
}

/* Whether a reason code lays the fault on a packet, and not on the state of the server. */
static bool blames_message(uint8_t reason)
{
    static const uint8_t reasons[] = {0x81, 0x82, 0x83, 0x87, 0x90, 0x95, 0x99};

    return memchr(reasons, reason, sizeof reasons) != NULL;
}

static void hear_puback(struct mqtt_sink *sink, const struct mqtt_packet *puback)
{
    size_t index = 0;
    char reason[300] = "the server answered: ";

    while (index < sink->sent_count && sink->flights[index].id != puback->id) {
        index++;
    }
    if (index == sink->sent_count) {
        return;
    }
    sink->progress_ns = monotonic_ns();
    if (puback->reason < MQTT_FAILURE) {
        land(sink, index, WEIR_SINK_DONE, NULL);
        return;
    }
    mqtt_describe_reason(puback, reason + strlen(reason), sizeof reason - strlen(reason));
    land(sink, index, blames_message(puback->reason) ? WEIR_SINK_REFUSED : WEIR_SINK_RETRY, reason);
}

static void hear_pong(struct mqtt_sink *sink)
{
    while (sink->sent_count > 0 && sink->flights[0].ping != 0 &&
           sink->flights[0].ping <= sink->link.pongs) {
        sink->progress_ns = monotonic_ns();
        land(sink, 0, WEIR_SINK_DONE, NULL);
    }
}

static int hear_packets(struct mqtt_sink *sink, struct weir_error *error)
{
    struct mqtt_packet packet;
    int result = 0;

    while ((result = mqtt_link_peek(&sink->link, &packet, error)) > 0) {
        mqtt_link_pass(&sink->link, &packet);
        if (packet.type == MQTT_PUBACK) {
            hear_puback(sink, &packet);
        } else if (packet.type == MQTT_PINGRESP) {
            hear_pong(sink);
        } else if (packet.type == MQTT_CONNACK && !packet.has_session) {
            for (size_t index = 0; index < sink->flight_count; index++) {
                sink->flights[index].is_repeat = false;
            }
        }
        /* A PUBLISH is of a session that a source left under this id. Unanswered, it stays there.
         */
    }
    return result;
}

static int64_t answer_deadline(const struct mqtt_sink *sink)
{
    const int64_t since_ns =
        sink->progress_ns > sink->link.flowing_ns ? sink->progress_ns : sink->link.flowing_ns;

    return sink->sent_count > 0 ? sink_after(since_ns, sink->link.patience_ns) : SINK_NEVER;
}

static bool is_idle(const struct mqtt_sink *sink)
{
    return sink->link.stream.state == STREAM_CLOSED && sink->pipeline.batches == NULL;
}

static int work(struct mqtt_sink *sink, struct weir_error *error)
{
    int result = mqtt_link_receive(&sink->link, error);

    if (result < 0 || (result = hear_packets(sink, error)) < 0) {
        return result;
    }
    if (sink->link.is_open) {
        publish_ready(sink);
    }
    result = mqtt_link_send(&sink->link, error);
    return result == WEIR_OK && monotonic_ns() >= answer_deadline(sink)
               ? sink_fail(error, WEIR_E_AGAIN, "the server does not acknowledge")
               : result;
}

/*
 * Hanging up is the only way that version 3.1.1 has to refuse a message. A link that breaks seldom
 * does so just as one arrives, and a server that takes none says nothing of this one.
 */
static void strike(struct mqtt_sink *sink, const struct weir_error *cause)
{
    struct flight *flight = &sink->flights[0];
    const bool is_prompt =
        monotonic_ns() - sink->progress_ns < 2 * sink->link.greeting_ns + PROMPT_NS;
    char reason[600];

    if (!blames_message(sink->link.parting_reason) && !(is_prompt && sink->has_passed_any)) {
        flight->is_excused = true;
    }
    if (++flight->strikes == MOST_STRIKES) {
        snprintf(reason, sizeof reason, "each of %d tries ended alike: %s", MOST_STRIKES,
                 cause->text);
        sink->has_passed_any = sink->has_passed_any && flight->is_excused;
        land(sink, 0, flight->is_excused ? WEIR_SINK_RETRY : WEIR_SINK_REFUSED, reason);
    }
}

static void fail_link(struct mqtt_sink *sink, const struct weir_error *cause)
{
    const uint8_t parting = sink->link.parting_reason;
    const bool is_hang_up =
        cause->code == WEIR_E_IO && (parting <= MQTT_FAILURE || blames_message(parting));

    if (is_hang_up && sink->sent_count == 1) {
        strike(sink, cause);
    }
    for (size_t index = 0; index < sink->sent_count && is_hang_up; index++) {
        sink->flights[index].is_suspect = true;
    }
    sink->sent_count = 0;
    mqtt_link_fail(&sink->link, cause);
}

static void await_news(struct mqtt_sink *sink)
{
    struct pollfd watched[] = {{0}, stream_interest(&sink->link.stream, true)};
    const int64_t deadline_ns =
        is_idle(sink) ? SINK_NEVER
                      : sink_earlier(mqtt_link_deadline(&sink->link), answer_deadline(sink));

    worker_wait(&sink->worker, watched, COUNT_OF(watched),
                sink->link.is_open && may_publish(sink) ? 0 : deadline_ns);
}

static void *run(void *argument)
{
    struct mqtt_sink *sink = argument;

    while (!atomic_load(&sink->worker.is_stopping)) {
        struct weir_error error;

        pipeline_collect(&sink->pipeline);
        if (!is_idle(sink) && work(sink, &error) < 0) {
            fail_link(sink, &error);
        }
        await_news(sink);
    }
    mqtt_link_leave(&sink->link);
    pipeline_shut(&sink->pipeline);
    return NULL;
}

/* ---- Other threads --------------------------------------------------------------------------- */

void mqtt_sink_set_bus(struct mqtt_sink *sink, struct weir_bus *bus)
{
    sink->bus = bus;
}

void mqtt_sink_take(void *context, struct weir_relay *relay, uint64_t first_ticket,
                    const struct weir_message *messages, size_t count, size_t stride)
{
    struct mqtt_sink *sink = context;

    pipeline_offer(&sink->pipeline, relay, first_ticket, messages, count, stride);
    worker_wake(&sink->worker);
}

static int configure(struct mqtt_sink *sink, const struct mqtt_sink_options *options,
                     struct weir_error *error)
{
    sink->prefix = options->prefix != NULL ? options->prefix : "";
    sink->max_message_bytes = options->max_message_bytes;
    sink->pipeline = PIPELINE_EMPTY;
    if (sink->prefix[0] != '\0' && !mqtt_topic_is_valid(mqtt_bytes_of(sink->prefix))) {
        return sink_fail(error, WEIR_E_INVALID,
                         "the prefix must be UTF-8 with no +, # or control character");
    }
    return mqtt_link_init(&sink->link, &options->link, 1, MOST_INPUT_BYTES, error);
}

int mqtt_sink_open(const struct mqtt_sink_options *options, struct mqtt_sink **sink,
                   struct weir_error *error)
{
    *sink = calloc(1, sizeof **sink);
    if (*sink == NULL) {
        return sink_fail_memory(error);
    }
    int result = configure(*sink, options, error);

    if (result < 0 || (result = worker_start(&(*sink)->worker, run, *sink, error)) < 0) {
        free(*sink);
        *sink = NULL;
    }
    return result;
}

void mqtt_sink_stop(struct mqtt_sink *sink)
{
    worker_stop(&sink->worker);
}

void mqtt_sink_close(struct mqtt_sink *sink)
{
    if (sink != NULL) {
        worker_destroy(&sink->worker);
        mqtt_scratch_free(&sink->scratch);
        free(sink);
    }
}
