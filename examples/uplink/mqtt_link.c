#include "mqtt_link.h"

#include <stdarg.h>
#include <stdio.h>

#include "mqtt_reader.h"
#include "mqtt_topic.h"
#include "sink.h"

#define MOST_PATIENCE_NS (7200 * WEIR_SECOND)
#define MOST_KEEP_ALIVE_NS (UINT16_MAX * WEIR_SECOND)

static int check_options(const struct mqtt_link_options *options, struct weir_error *error)
{
    if (options->server == NULL || options->client_id == NULL || options->client_id[0] == '\0') {
        return sink_fail(error, WEIR_E_INVALID, "an MQTT client needs a server and a client id");
    }
    if (options->version != MQTT_5 && options->version != MQTT_3_1_1) {
        return sink_fail(error, WEIR_E_INVALID, "the version of MQTT must be 5 or 3.1.1");
    }
    if (!mqtt_text_is_valid(mqtt_bytes_of(options->client_id)) ||
        (options->user != NULL && !mqtt_text_is_valid(mqtt_bytes_of(options->user)))) {
        return sink_fail(error, WEIR_E_INVALID,
                         "a client id and a user name must be up to 65,535 bytes of UTF-8, "
                         "without control characters");
    }
    if (options->password != NULL && strlen(options->password) > MQTT_MAX_TEXT_BYTES) {
        return sink_fail(error, WEIR_E_LIMIT, "a password has at most 65,535 bytes");
    }
    if (options->password != NULL && options->user == NULL && options->version != MQTT_5) {
        return sink_fail(error, WEIR_E_INVALID, "in MQTT 3.1.1 a password needs a user name");
    }
    return options->keep_alive_ns % WEIR_SECOND == 0 && options->keep_alive_ns <= MOST_KEEP_ALIVE_NS
               ? WEIR_OK
               : sink_fail(error, WEIR_E_INVALID,
                           "the keep-alive must be 1 to 65,535 whole seconds");
}

static void fill_in(int64_t *span_ns, int64_t default_ns)
{
    *span_ns = *span_ns > 0 ? *span_ns : default_ns;
}

int mqtt_link_init(struct mqtt_link *link, const struct mqtt_link_options *options,
                   uint16_t receive_maximum, size_t most_input_bytes, struct weir_error *error)
{
    struct mqtt_link_options *own = &link->options;

    *link = (struct mqtt_link){.options = *options, .most_input_bytes = most_input_bytes};
    own->version = own->version != 0 ? own->version : MQTT_5;
    fill_in(&own->keep_alive_ns, 60 * WEIR_SECOND);
    fill_in(&own->timeout_ns, 30 * WEIR_SECOND);
    fill_in(&own->retry_min_ns, 100 * WEIR_MILLISECOND);
    fill_in(&own->retry_max_ns, 30 * WEIR_SECOND);
    link->patience_ns = own->timeout_ns;
    link->hello = (struct mqtt_hello){.version = (enum mqtt_version)own->version,
                                      .client_id = own->client_id,
                                      .user = own->user,
                                      .password = own->password,
                                      .keep_alive_s = (uint16_t)(own->keep_alive_ns / WEIR_SECOND),
                                      .receive_maximum = receive_maximum};
    const int result = check_options(own, error);

    return result < 0
               ? result
               : address_parse(own->server, strlen(own->server), "mqtt",
                               "go through stunnel or a local broker", &link->address, error);
}

void mqtt_link_tell(const struct mqtt_link *link, const char *format, ...)
{
    char news[1024];
    const size_t length = (size_t)snprintf(news, sizeof news, "%.300s: ", link->options.server);
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(news + length, sizeof news - length, format, arguments);
    va_end(arguments);
    if (link->options.tell != NULL) {
        link->options.tell(news);
    }
}

int mqtt_link_receive(struct mqtt_link *link, struct weir_error *error)
{
    struct stream *stream = &link->stream;

    if (stream->state == STREAM_CLOSED) {
        if (monotonic_ns() < link->redial_ns) {
            return WEIR_OK;
        }
        link->dialled_ns = monotonic_ns();
        mqtt_write_connect(&stream->output, &link->hello);
        return stream_dial(stream, &link->address, link->options.timeout_ns, error);
    }
    const int result =
        link->is_paused ? stream_check(stream, error) : stream_receive(stream, error);

    /* While we do not read, an answer may be waiting behind the messages. */
    if (result > 0 || link->is_paused) {
        link->alive_ns = monotonic_ns();
    }
    return result < 0 ? result : WEIR_OK;
}

static void skip_input(struct mqtt_link *link)
{
    struct stream *stream = &link->stream;
    const size_t unread = stream->input.size - stream->input_read;
    const size_t size = link->skipped_bytes < unread ? link->skipped_bytes : unread;

    stream->input_read += size;
    link->skipped_bytes -= size;
}

static int check_packet(struct mqtt_link *link, const struct mqtt_packet *packet,
                        struct weir_error *error)
{
    const bool is_connack = packet->type == MQTT_CONNACK;
    char reason[256];

    if (packet->type == MQTT_BROKEN) {
        return sink_fail(error, WEIR_E_IO, "the server sent %s%s", packet->fault,
                         link->is_open ? "" : ", so it may not speak plain MQTT");
    }
    if (packet->type == MQTT_DISCONNECT || (is_connack && packet->reason >= MQTT_FAILURE)) {
        link->parting_reason = packet->reason;
        mqtt_describe_reason(packet, reason, sizeof reason);
        return sink_fail(error, WEIR_E_IO, "the server %s the connection: %s",
                         is_connack ? "refused" : "ended", reason);
    }
    return is_connack == link->is_open
               ? sink_fail(error, WEIR_E_IO, "the server sent a packet out of turn")
               : 1;
}

int mqtt_link_peek(struct mqtt_link *link, struct mqtt_packet *packet, struct weir_error *error)
{
    const struct stream *stream = &link->stream;

    skip_input(link);
    if (stream->input_read == stream->input.size) {
        return 0;
    }
    *packet = mqtt_read_packet((struct mqtt_bytes){stream->input.bytes + stream->input_read,
                                                   stream->input.size - stream->input_read},
                               link->hello.version, link->most_input_bytes);
    return packet->type == MQTT_INCOMPLETE ? 0 : check_packet(link, packet, error);
}

static void obey(struct mqtt_link *link, const struct mqtt_property *property)
{
    struct mqtt_limits *limits = &link->limits;
    const uint32_t number = property->number;

    if (property->id == MQTT_RECEIVE_MAXIMUM) {
        limits->in_flight = number;
    } else if (property->id == MQTT_MAXIMUM_PACKET_SIZE && number < limits->packet_bytes) {
        limits->packet_bytes = number;
    } else if (property->id == MQTT_MAXIMUM_QOS && number == 0) {
        limits->qos = 0;
    } else if (property->id == MQTT_RETAIN_AVAILABLE) {
        limits->can_retain = number != 0;
    } else if (property->id == MQTT_SESSION_EXPIRY) {
        limits->keeps_session = number != 0;
    } else if (property->id == MQTT_SERVER_KEEP_ALIVE && number != 0) {
        link->keep_alive_ns = number * WEIR_SECOND;
    }
}

static void open_link(struct mqtt_link *link, struct mqtt_bytes properties)
{
    struct mqtt_property property;

    link->is_open = true;
    link->greeting_ns = monotonic_ns() - link->dialled_ns;
    link->keep_alive_ns = link->options.keep_alive_ns;
    link->limits = (struct mqtt_limits){.packet_bytes = 5 + MQTT_MAX_REMAINING_BYTES,
                                        .in_flight = UINT16_MAX,
                                        .qos = !link->options.uses_qos_0,
                                        .can_retain = true,
                                        .keeps_session = true};
    while (mqtt_next_property(&properties, &property)) {
        obey(link, &property);
    }
    if (link->told.code != WEIR_OK) {
        link->told = (struct weir_error){0};
        mqtt_link_tell(link, "connected");
    }
}

void mqtt_link_pass(struct mqtt_link *link, const struct mqtt_packet *packet)
{
    link->skipped_bytes = packet->size;
    skip_input(link);
    link->pongs += packet->type == MQTT_PINGRESP && link->pongs < link->pings;
    if (packet->type == MQTT_CONNACK) {
        open_link(link, packet->properties);
    } else {
        /* Only now, or two clients with one id would throw each other out ten times a second. */
        link->back_off_ns = 0;
    }
    if (packet->type != MQTT_CONNACK && link->patience_ns > link->options.timeout_ns &&
        monotonic_ns() - link->sent_ns < link->patience_ns / 4) {
        link->patience_ns /= 2;
    }
}

void mqtt_link_ping(struct mqtt_link *link)
{
    if (link->pings++ == link->pongs) {
        link->alive_ns = monotonic_ns();
    }
    mqtt_write_bare(&link->stream.output, MQTT_PINGREQ);
}

/* A little early, since the server counts until it arrives. Output that is stuck would hold it up.
 */
static int64_t ping_deadline(const struct mqtt_link *link)
{
    return link->is_open && !stream_has_output(&link->stream)
               ? link->sent_ns + link->keep_alive_ns / 8 * 7
               : SINK_NEVER;
}

static int64_t answer_deadline(const struct mqtt_link *link)
{
    const bool awaits =
        !link->is_open || link->pongs < link->pings || stream_has_output(&link->stream);

    if (link->stream.state != STREAM_CONNECTED || link->is_paused || !awaits) {
        return SINK_NEVER;
    }
    return sink_after(link->alive_ns, link->patience_ns);
}

int mqtt_link_send(struct mqtt_link *link, struct weir_error *error)
{
    const int64_t now_ns = monotonic_ns();

    if (now_ns >= ping_deadline(link)) {
        mqtt_link_ping(link);
    }
    if (link->stream.state != STREAM_CLOSED && stream_send(&link->stream)) {
        link->sent_ns = now_ns;
        if (stream_has_output(&link->stream)) {
            link->flowing_ns = now_ns;
            link->alive_ns = now_ns;
        }
    }
    return now_ns < answer_deadline(link)
               ? WEIR_OK
               : sink_fail(error, WEIR_E_AGAIN, "the server does not answer");
}

int64_t mqtt_link_deadline(const struct mqtt_link *link)
{
    if (link->stream.state != STREAM_CONNECTED) {
        return link->stream.state == STREAM_CLOSED ? link->redial_ns : link->stream.deadline_ns;
    }
    return sink_earlier(ping_deadline(link), answer_deadline(link));
}

static void close_link(struct mqtt_link *link)
{
    stream_close(&link->stream);
    link->is_open = false;
    link->is_paused = false;
    link->parting_reason = 0;
    link->skipped_bytes = 0;
    link->pongs = link->pings;
}

void mqtt_link_fail(struct mqtt_link *link, const struct weir_error *cause)
{
    const int64_t doubled_ns = link->back_off_ns > 0
                                   ? sink_after(link->back_off_ns, link->back_off_ns)
                                   : link->options.retry_min_ns;

    if (strcmp(cause->text, link->told.text) != 0) {
        link->told = *cause;
        mqtt_link_tell(link, "%s", cause->text);
    }
    if (link->is_open && cause->code == WEIR_E_AGAIN && link->patience_ns < MOST_PATIENCE_NS / 2) {
        link->patience_ns *= 2;
    }
    close_link(link);
    link->back_off_ns = sink_earlier(doubled_ns, link->options.retry_max_ns);
    link->redial_ns = sink_deadline(link->back_off_ns);
}

void mqtt_link_leave(struct mqtt_link *link)
{
    if (link->is_open) {
        mqtt_write_bare(&link->stream.output, MQTT_DISCONNECT);
        stream_finish(&link->stream, sink_deadline(WEIR_SECOND));
    }
    close_link(link);
}
