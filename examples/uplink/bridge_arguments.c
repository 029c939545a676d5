#include "bridge_arguments.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "mqtt_topic.h"
#include "sink.h"

#define SINK_SUFFIX "out"

int bridge_arguments_add_route(struct arguments *arguments, const char *text, bool names_topic,
                               struct weir_error *error)
{
    struct mqtt_source_options *source = &arguments->source;
    const char *equals = strchr(text, '=');

    if (source->route_count == MQTT_MAX_FILTERS) {
        return sink_fail(error, WEIR_E_INVALID, "name at most %d filters", MQTT_MAX_FILTERS);
    }
    if (names_topic && equals == NULL) {
        return sink_fail(error, WEIR_E_INVALID, "--route takes TOPIC=FILTER, not \"%s\"", text);
    }
    source->routes[source->route_count++] =
        names_topic ? (struct mqtt_route){equals + 1, text} : (struct mqtt_route){text, NULL};
    return WEIR_OK;
}

/* Until now its topic runs on into its filter. One that was not listed would never be forwarded. */
static int find_topic(const struct arguments *arguments, struct mqtt_route *route,
                      struct weir_error *error)
{
    const struct mqtt_bytes name = {route->topic, strcspn(route->topic, "=")};

    for (size_t index = 0; index < arguments->topic_count; index++) {
        if (mqtt_bytes_are(name, arguments->topics[index])) {
            route->topic = arguments->topics[index];
            return WEIR_OK;
        }
    }
    return sink_fail(error, WEIR_E_INVALID, "--route %s: name that topic after the store too",
                     route->topic);
}

static int check_sides(const struct arguments *arguments, struct weir_error *error)
{
    const struct mqtt_source_options *source = &arguments->source;
    const struct mqtt_sink_options *sink = &arguments->mqtt;
    const bool has_source = source->link.server != NULL;

    if (!has_source && (source->route_count > 0 || source->id_property != NULL ||
                        source->ring_bytes != 0 || source->link.version != 0)) {
        return sink_fail(error, WEIR_E_INVALID,
                         "--subscribe, --route, --id-property, --ring-bytes and "
                         "--from-mqtt-version go only with --from-mqtt");
    }
    if (has_source && source->route_count == 0) {
        return sink_fail(error, WEIR_E_INVALID, "--from-mqtt needs --subscribe or --route");
    }
    if (sink->link.server == NULL && sink->prefix != NULL) {
        return sink_fail(error, WEIR_E_INVALID, "--mqtt-prefix goes only with --mqtt");
    }
    if (sink->link.server == NULL && !has_source &&
        (sink->link.client_id != NULL || sink->link.version != 0 || sink->link.keep_alive_ns != 0 ||
         arguments->qos != 1)) {
        return sink_fail(error, WEIR_E_INVALID,
                         "--client-id, --mqtt-version, --qos and --keep-alive go only with --mqtt "
                         "or --from-mqtt");
    }
    return WEIR_OK;
}

static uint64_t hash_on(uint64_t hash, const char *text)
{
    do {
        hash = (hash ^ (uint8_t)*text) * UINT64_C(0x100000001B3);
    } while (*text++ != '\0');
    return hash;
}

/* The same at each start, and another on each gateway. Every server takes 23 letters and digits. */
static const char *make_client_id(struct arguments *arguments)
{
    char host[HOST_NAME_MAX + 1] = "";
    char path[PATH_MAX];
    const char *store = realpath(arguments->store, path) != NULL ? path : arguments->store;

    gethostname(host, sizeof host - 1);
    snprintf(arguments->client_id, sizeof arguments->client_id, "weir%016" PRIx64,
             hash_on(hash_on(UINT64_C(0xCBF29CE484222325), host), store));
    return arguments->client_id;
}

static const char *plain_host(const struct address *address)
{
    return strcmp(address->host, "127.0.0.1") == 0 || strcmp(address->host, "::1") == 0
               ? "localhost"
               : address->host;
}

static bool read_address(const char *text, struct address *address)
{
    return text != NULL && address_parse(text, strlen(text), "mqtt", "", address, NULL) == WEIR_OK;
}

static bool has_one_server(const struct arguments *arguments)
{
    struct address near;
    struct address far;

    return read_address(arguments->source.link.server, &near) &&
           read_address(arguments->mqtt.link.server, &far) && strcmp(near.port, far.port) == 0 &&
           strcasecmp(plain_host(&near), plain_host(&far)) == 0;
}

/* Whether all that some filter brings would come again after the prefix. */
static bool goes_round(const struct mqtt_source_options *source, const char *prefix)
{
    struct buffer output = {0};
    bool comes_again = false;

    for (size_t in = 0; in < source->route_count && !comes_again; in++) {
        output.size = 0;
        buffer_format(&output, "%s%s", prefix, mqtt_filter_unshared(source->routes[in].filter));
        for (size_t again = 0; again < source->route_count && !output.has_failed; again++) {
            comes_again = comes_again ||
                          mqtt_filter_covers(mqtt_filter_unshared(source->routes[again].filter),
                                             (struct mqtt_bytes){output.bytes, output.size});
        }
    }
    buffer_free(&output);
    return comes_again;
}

/* A server lets one client at a time use an id. */
static int share_server(struct arguments *arguments, struct weir_error *error)
{
    struct mqtt_sink_options *sink = &arguments->mqtt;

    if (goes_round(&arguments->source, sink->prefix != NULL ? sink->prefix : "")) {
        return sink_fail(error, WEIR_E_INVALID,
                         "with one server on both sides, messages would go round for ever: give "
                         "an --mqtt-prefix that no filter matches");
    }
    if ((size_t)snprintf(arguments->sink_client_id, sizeof arguments->sink_client_id,
                         "%s" SINK_SUFFIX,
                         sink->link.client_id) >= sizeof arguments->sink_client_id) {
        return sink_fail(error, WEIR_E_INVALID, "the client id is too long");
    }
    sink->link.client_id = arguments->sink_client_id;
    return WEIR_OK;
}

/* The source takes the sink's options, but for those that it has of its own. */
static void complete_links(struct arguments *arguments)
{
    struct mqtt_link_options *out = &arguments->mqtt.link;
    struct mqtt_link_options *in = &arguments->source.link;
    const struct mqtt_link_options own = *in;

    out->client_id = out->client_id != NULL ? out->client_id : make_client_id(arguments);
    out->uses_qos_0 = arguments->qos == 0;
    out->timeout_ns = arguments->command.timeout_ns;
    out->retry_min_ns = arguments->relay.retry_min_ns;
    out->retry_max_ns = arguments->relay.retry_max_ns;
    *in = *out;
    in->server = own.server;
    in->version = own.version != 0 ? own.version : out->version;
    /* One server's password is never shown to another. */
    if (out->server != NULL || own.user != NULL || own.password != NULL) {
        in->user = own.user;
        in->password = own.password;
    }
}

int bridge_arguments_finish(struct arguments *arguments, struct weir_error *error)
{
    struct mqtt_source_options *source = &arguments->source;
    int result = check_sides(arguments, error);

    for (size_t index = 0; index < source->route_count && result == WEIR_OK; index++) {
        if (source->routes[index].topic != NULL) {
            result = find_topic(arguments, &source->routes[index], error);
        }
    }
    complete_links(arguments);
    source->topic = arguments->topics[0];
    source->grace_ns = arguments->grace_ns;
    arguments->mqtt.max_message_bytes = arguments->command.max_message_bytes;
    arguments->follows = arguments->follows || source->link.server != NULL;
    return result == WEIR_OK && has_one_server(arguments) ? share_server(arguments, error) : result;
}
