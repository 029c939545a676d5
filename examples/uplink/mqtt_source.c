#include "mqtt_source.h"

#include <inttypes.h>
#include <stdlib.h>

#include "intake.h"
#include "mqtt_message.h"
#include "mqtt_reader.h"
#include "mqtt_topic.h"
#include "sink.h"
#include "worker.h"

#define DEFAULT_RING_BYTES (2 * 1024 * 1024)
#define COMPLAINT_NS (10 * WEIR_SECOND)
#define MOST_TOLD_DROPS 20

/* A failing disk, unlike a full topic, does not say when another try is worth it. */
#define RETRY_NS WEIR_SECOND

_Static_assert(MQTT_MAX_FILTERS < INTAKE_MOST_TOPICS, "each route may have a topic of its own");

struct mqtt_source {
    struct mqtt_source_options options;
    struct worker worker;
    bool is_started;
    atomic_bool has_failed;
    struct weir_error failure; /* written once, before that is set */

    /* The thread's own. */
    struct mqtt_link link;
    struct mqtt_scratch scratch;
    struct intake intake;            /* its first inlet is of the options' topic */
    size_t inlets[MQTT_MAX_FILTERS]; /* of the routes that name a topic */
    uint64_t unconfirmed;            /* a bit for each route whose SUBACK is awaited */
    bool is_subscribed;              /* as these options say, if the session has lasted */
    bool is_held_up;                 /* by the bus */
    int64_t next_complaint_ns;
    struct mqtt_source_stats stats;
};

/* ---- Subscribing ----------------------------------------------------------------------------- */

/* A server may send a message once for each filter that matches it. Of equals, the first stays. */
static bool is_covered(const struct mqtt_source_options *options, size_t index)
{
    const char *filter = options->routes[index].filter;

    for (size_t other = 0; other < options->route_count; other++) {
        const char *wider = options->routes[other].filter;

        if (mqtt_filter_covers(wider, mqtt_bytes_of(filter)) &&
            (other < index || !mqtt_filter_covers(filter, mqtt_bytes_of(wider)))) {
            return true;
        }
    }
    return false;
}

/*
 * A session that is there at the start is resumed, though 3.2.2.1.1 has a client without state hang
 * up: what the session holds for us is what was not yet durable.
 */
static void greet(struct mqtt_source *source, bool has_session)
{
    struct mqtt_link *link = &source->link;

    if (!link->limits.keeps_session) {
        mqtt_link_tell(link, "warning: it keeps no session, so what comes in a break is lost");
    } else if (source->is_subscribed && !has_session) {
        mqtt_link_tell(link, "warning: it has lost our session, and what that held");
    }
    source->is_subscribed = source->is_subscribed && has_session;
    source->unconfirmed = 0;
    for (size_t index = 0; index < source->options.route_count && !source->is_subscribed; index++) {
        if (!is_covered(&source->options, index)) {
            source->unconfirmed |= UINT64_C(1) << index;
            mqtt_write_subscribe(&link->stream.output, link->hello.version, (uint16_t)(index + 1),
                                 source->options.routes[index].filter, !link->options.uses_qos_0);
        }
    }
}

static void hear_suback(struct mqtt_source *source, const struct mqtt_packet *suback)
{
    const size_t index = suback->id - 1U;
    char reason[256];

    if (index >= MQTT_MAX_FILTERS || (source->unconfirmed >> index & 1U) == 0) {
        return;
    }
    const char *filter = source->options.routes[index].filter;

    if (suback->reason >= MQTT_FAILURE) {
        mqtt_describe_reason(suback, reason, sizeof reason);
        sink_error_set(&source->failure, WEIR_E_INVALID, 0, "%s refused the subscription to %s: %s",
                       source->link.options.server, filter, reason);
        return;
    }
    if (suback->reason == 0 && !source->link.options.uses_qos_0) {
        mqtt_link_tell(&source->link, "warning: it grants %s only QoS 0, which can lose", filter);
    }
    source->unconfirmed &= ~(UINT64_C(1) << index);
    source->is_subscribed = source->unconfirmed == 0;
    if (source->is_subscribed) {
        mqtt_link_tell(&source->link, "subscribed as %s", source->link.options.client_id);
    }
}

/* ---- Messages -------------------------------------------------------------------------------- */

static size_t inlet_of(const struct mqtt_source *source, struct mqtt_bytes topic)
{
    for (size_t index = 0; index < source->options.route_count; index++) {
        const struct mqtt_route *route = &source->options.routes[index];

        if (route->topic != NULL &&
            mqtt_filter_covers(mqtt_filter_unshared(route->filter), topic)) {
            return source->inlets[index];
        }
    }
    return 0;
}

static int publish(struct mqtt_source *source, size_t inlet, const struct mqtt_packet *packet,
                   struct weir_error *error)
{
    struct weir_envelope envelope;

    if (packet->is_too_large) {
        return sink_fail(error, WEIR_E_LIMIT, "its %zu bytes are more than half a ring",
                         packet->size);
    }
    const int result =
        mqtt_envelope_of(packet, source->options.id_property, &source->scratch, &envelope, error);

    return result < 0 ? result
                      : intake_publish(&source->intake, inlet, &envelope, packet->payload.bytes,
                                       packet->payload.size, error);
}

static void report_drop(struct mqtt_source *source, const struct mqtt_packet *packet,
                        const struct weir_error *cause)
{
    char topic[200];

    if (++source->stats.too_large <= MOST_TOLD_DROPS) {
        mqtt_quote(packet->topic, topic, sizeof topic);
        mqtt_link_tell(&source->link, "dropped a message on %s that is too large: %s%s", topic,
                       cause->text,
                       source->stats.too_large == MOST_TOLD_DROPS ? ". More are only counted" : "");
    }
}

static void note_hindrance(struct mqtt_source *source, const struct weir_error *cause)
{
    source->is_held_up = true;
    if (cause->code == WEIR_E_NOT_FOUND || cause->code == WEIR_E_INVALID) {
        source->failure = *cause;
    } else if (cause->code != WEIR_E_AGAIN && monotonic_ns() >= source->next_complaint_ns) {
        source->next_complaint_ns = sink_deadline(COMPLAINT_NS);
        mqtt_link_tell(&source->link, "its messages must wait: %s", cause->text);
    }
}

/* Returns false if it must wait. */
static bool take_message(struct mqtt_source *source, const struct mqtt_packet *packet)
{
    const size_t inlet = inlet_of(source, packet->topic);
    struct weir_error cause;

    if (packet->qos > 0 && source->intake.debt_count == INTAKE_MOST_OWED) {
        return false;
    }
    const int result = publish(source, inlet, packet, &cause);

    if (result == WEIR_E_LIMIT) {
        report_drop(source, packet, &cause);
    } else if (result < 0) {
        note_hindrance(source, &cause);
        return false;
    }
    source->stats.received += result == WEIR_OK;
    if (packet->qos > 0) {
        intake_owe(&source->intake, inlet, packet->id);
    }
    return true;
}

/* ---- The thread ------------------------------------------------------------------------------ */

/* Returns whether it took any. */
static int take_packets(struct mqtt_source *source, struct weir_error *error)
{
    struct mqtt_link *link = &source->link;
    struct mqtt_packet packet;
    bool has_taken = false;
    int result = 0;

    while ((result = mqtt_link_peek(link, &packet, error)) > 0 &&
           (packet.type != MQTT_PUBLISH || take_message(source, &packet))) {
        has_taken = true;
        mqtt_link_pass(link, &packet);
        if (packet.type == MQTT_CONNACK) {
            greet(source, packet.has_session);
        } else if (packet.type == MQTT_SUBACK) {
            hear_suback(source, &packet);
        }
    }
    /* A server that sends and never reads must not make the acknowledgements pile up. */
    link->is_paused =
        result > 0 || (link->is_open && link->stream.output.size >= STREAM_OUTPUT_BYTES);
    return result < 0 ? result : has_taken;
}

static void acknowledge(struct mqtt_source *source)
{
    struct weir_error cause;

    source->is_held_up = false;
    if (intake_review(&source->intake, &cause) < 0) {
        note_hindrance(source, &cause);
    }
    for (uint16_t id = 0; intake_settle(&source->intake, &id);) {
        mqtt_write_puback(&source->link.stream.output, id);
    }
}

/*
 * Returns whether to go round again at once. A review clears the descriptors, so the last one
 * before a wait comes after every publish that passed, and before the one that was refused.
 */
static int work(struct mqtt_source *source, struct weir_error *error)
{
    acknowledge(source);
    int result = mqtt_link_receive(&source->link, error);
    const int has_taken = result < 0 ? result : take_packets(source, error);

    result = has_taken < 0 ? has_taken : mqtt_link_send(&source->link, error);
    return result < 0 ? result : has_taken;
}

static void await_news(struct mqtt_source *source)
{
    const struct mqtt_link *link = &source->link;
    struct pollfd watched[2 + INTAKE_MOST_TOPICS] = {
        {0}, stream_interest(&link->stream, !link->is_paused)};
    const bool retries = source->is_held_up || link->is_paused;

    worker_wait(
        &source->worker, watched, 2 + intake_interest(&source->intake, watched + 2),
        sink_earlier(mqtt_link_deadline(link), retries ? sink_deadline(RETRY_NS) : SINK_NEVER));
}

static void drop_link(struct mqtt_source *source, const struct weir_error *cause)
{
    /* On another connection, these ids may stand for other messages. */
    source->intake.debt_count = 0;
    mqtt_link_fail(&source->link, cause);
}

static void *run(void *argument)
{
    struct mqtt_source *source = argument;

    while (!atomic_load(&source->worker.is_stopping) && source->failure.code == WEIR_OK) {
        struct weir_error error;
        const int result = work(source, &error);

        if (result < 0) {
            drop_link(source, &error);
        } else if (result == 0 && source->failure.code == WEIR_OK) {
            await_news(source);
        }
    }
    intake_flush(&source->intake, source->options.grace_ns);
    acknowledge(source);
    mqtt_link_leave(&source->link);
    atomic_store(&source->has_failed, source->failure.code < 0);
    return NULL;
}

/* ---- Other threads --------------------------------------------------------------------------- */

static int configure(struct mqtt_source *source, struct weir_error *error)
{
    const struct mqtt_source_options *options = &source->options;
    const uint64_t ring_bytes = options->ring_bytes != 0 ? options->ring_bytes : DEFAULT_RING_BYTES;
    /* Properties may take more room than the headers that they become. */
    const uint64_t packet_bytes = ring_bytes / 2 + 2 * WEIR_MAX_HEADER_BYTES;

    if (options->topic == NULL || options->route_count - 1 >= MQTT_MAX_FILTERS) {
        return sink_fail(error, WEIR_E_INVALID, "an MQTT source needs a topic and 1 to %d filters",
                         MQTT_MAX_FILTERS);
    }
    for (size_t index = 0; index < options->route_count; index++) {
        if (!mqtt_filter_is_valid(options->routes[index].filter)) {
            return sink_fail(error, WEIR_E_INVALID,
                             "\"%s\" is no filter: it is UTF-8 without control characters, + and # "
                             "stand alone between slashes, and # comes last",
                             options->routes[index].filter);
        }
    }
    if (options->id_property != NULL && options->link.version == MQTT_3_1_1) {
        return sink_fail(error, WEIR_E_INVALID, "MQTT 3.1.1 has no properties to take an id from");
    }
    return mqtt_link_init(&source->link, &options->link, INTAKE_MOST_OWED,
                          (size_t)(packet_bytes < INT32_MAX ? packet_bytes : INT32_MAX), error);
}

int mqtt_source_open(const struct mqtt_source_options *options, struct mqtt_source **source,
                     struct weir_error *error)
{
    *source = calloc(1, sizeof **source);
    if (*source == NULL) {
        return sink_fail_memory(error);
    }
    (*source)->options = *options;
    const int result = configure(*source, error);

    if (result < 0) {
        free(*source);
        *source = NULL;
    }
    return result;
}

static int open_inlet(struct mqtt_source *source, struct weir_bus *bus, const char *topic,
                      struct weir_error *error)
{
    struct weir_topic_options options = {.size = sizeof options};
    const int result = weir_topic_get(weir_bus_balancer(bus), topic, &options, error);

    if (result < 0) {
        return result;
    }
    if (source->options.id_property != NULL && options.dedup_ids == 0) {
        mqtt_link_tell(&source->link,
                       "warning: the topic %s remembers no ids, so it drops no repeat; see --dedup "
                       "of weirctl",
                       topic);
    }
    return intake_open(&source->intake, bus, topic, source->options.ring_bytes, error);
}

int mqtt_source_start(struct mqtt_source *source, struct weir_bus *bus, struct weir_error *error)
{
    int result = open_inlet(source, bus, source->options.topic, error);

    for (size_t index = 0; index < source->options.route_count && result >= 0; index++) {
        const char *topic = source->options.routes[index].topic;

        result = topic != NULL ? open_inlet(source, bus, topic, error) : 0;
        source->inlets[index] = (size_t)result;
    }
    if (result < 0 || (result = worker_start(&source->worker, run, source, error)) < 0) {
        intake_close(&source->intake);
    }
    source->is_started = result >= 0;
    return result;
}

int mqtt_source_status(struct mqtt_source *source, struct weir_error *error)
{
    return atomic_load(&source->has_failed)
               ? sink_fail(error, source->failure.code, "%s", source->failure.text)
               : WEIR_OK;
}

struct mqtt_source_stats mqtt_source_stop(struct mqtt_source *source)
{
    if (source->is_started) {
        source->is_started = false;
        worker_destroy(&source->worker);
        intake_close(&source->intake);
    }
    return source->stats;
}

void mqtt_source_close(struct mqtt_source *source)
{
    if (source != NULL) {
        mqtt_source_stop(source);
        mqtt_scratch_free(&source->scratch);
        free(source);
    }
}
