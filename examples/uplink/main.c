/*
 * uplink: forwards a store's topics to MQTT, NATS JetStream or a command, and fills them from MQTT.
 *
 * It owns the store while it runs. A service that keeps publishing opens the relay and the sink
 * on its own bus instead, just as `open_sink` and `forward` do here.
 */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "arguments.h"
#include "sink.h"
#include "text.h"

#define EXIT_USAGE 2
#define LOOK_NS (50 * WEIR_MILLISECOND)
#define FOLLOWING_LOOK_NS WEIR_SECOND
#define COMPLAINT_NS (10 * WEIR_SECOND)
#define MOST_TOLD_EVICTIONS 20

struct uplink {
    struct arguments arguments;
    struct nats_sink *nats;
    struct mqtt_sink *mqtt;
    struct command_sink *command;
    struct mqtt_source *source;
    int signal_fd;
    struct weir_bus *bus;
    struct weir_relay *relay; /* NULL without a sink */
    struct weir_group_info *cursors;
    size_t cursor_capacity;
    int64_t next_complaint_ns;
};

static void say(const char *text)
{
    flockfile(stderr);
    fputs("uplink: ", stderr);
    text_put(stderr, TEXT_MASKED, text);
    fputc('\n', stderr);
    funlockfile(stderr);
}

static void report_finding(void *context, const struct weir_finding *finding)
{
    (void)context;
    say(finding->text);
}

/* Shedding may leave a gap between any two messages, and a line for each would drown the rest. */
static bool is_worth_a_line(const struct weir_message *gap)
{
    static uint64_t evictions; /* only the relay's thread comes here */

    if (gap->reason != WEIR_GAP_EVICTED || gap->count == 0) {
        return true;
    }
    if (++evictions == MOST_TOLD_EVICTIONS + 1) {
        say("further evicted messages are only counted, as lost in the last line");
    }
    return evictions <= MOST_TOLD_EVICTIONS;
}

static void report_gap(void *context, const struct weir_message *gap)
{
    char count[24] = "an unknown number of";

    (void)context;
    if (!is_worth_a_line(gap)) {
        return;
    }
    if (gap->count > 0) {
        snprintf(count, sizeof count, "%" PRIu64, gap->count);
    }
    fprintf(stderr, "uplink: %s/%" PRIu32 ": %s messages from offset %" PRIu64 " are lost (%s)\n",
            gap->topic, gap->partition, count, gap->first_offset, weir_gap_text(gap->reason));
}

static void report_status(struct uplink *uplink)
{
    struct weir_error status;

    if (monotonic_ns() >= uplink->next_complaint_ns &&
        weir_relay_status(uplink->relay, &status) < 0) {
        say(status.text);
        uplink->next_complaint_ns = sink_deadline(COMPLAINT_NS);
    }
}

static struct weir_relay_stats stats_of(struct weir_relay *relay)
{
    struct weir_relay_stats stats = {.size = sizeof stats};

    weir_relay_get_stats(relay, &stats, NULL);
    return stats;
}

static bool is_ours(const struct arguments *arguments, const struct weir_group_info *cursor)
{
    const char *group = arguments->relay.group != NULL ? arguments->relay.group : "relay";

    for (size_t index = 0; index < arguments->topic_count; index++) {
        if (strcmp(cursor->topic, arguments->topics[index]) == 0) {
            return strcmp(cursor->group, group) == 0;
        }
    }
    return false;
}

static int list_cursors(struct uplink *uplink, struct weir_error *error)
{
    for (;;) {
        const int count = weir_group_list(weir_bus_balancer(uplink->bus), uplink->cursors,
                                          uplink->cursor_capacity, sizeof *uplink->cursors, error);

        if (count <= 0 || (size_t)count <= uplink->cursor_capacity) {
            return count;
        }
        free(uplink->cursors);
        uplink->cursors = calloc((size_t)count, sizeof *uplink->cursors);
        uplink->cursor_capacity = uplink->cursors != NULL ? (size_t)count : 0;
        if (uplink->cursors == NULL) {
            return sink_fail_memory(error);
        }
    }
}

static int count_left(struct uplink *uplink, uint64_t *left, struct weir_error *error)
{
    const int count = list_cursors(uplink, error);

    *left = 0;
    for (int index = 0; index < count; index++) {
        if (is_ours(&uplink->arguments, &uplink->cursors[index])) {
            *left += uplink->cursors[index].lag_messages;
        }
    }
    return count < 0 ? count : WEIR_OK;
}

/* The signals stay pending, so the sink's thread knows of one from the moment that it is sent. */
static bool is_told_to_stop(void)
{
    sigset_t pending;

    return sigpending(&pending) == 0 &&
           (sigismember(&pending, SIGINT) == 1 || sigismember(&pending, SIGTERM) == 1);
}

/* Returns false, and soon, at a signal or a failure of the source. */
static bool rest(const struct uplink *uplink)
{
    struct pollfd signals = {.fd = uplink->signal_fd, .events = POLLIN};

    poll(&signals, 1,
         sink_poll_ms(sink_deadline(uplink->arguments.follows ? FOLLOWING_LOOK_NS : LOOK_NS)));
    return !is_told_to_stop() &&
           (uplink->source == NULL || mqtt_source_status(uplink->source, NULL) == WEIR_OK);
}

/* Returns when nothing is left, when `rest` says so, or when it is time to give up. */
static int watch(struct uplink *uplink, struct weir_error *error)
{
    const int64_t give_up_ns = uplink->arguments.give_up_ns;
    int64_t progress_ns = monotonic_ns();
    uint64_t settled = 0;
    uint64_t left = 1;

    while ((left > 0 || uplink->arguments.follows) && rest(uplink)) {
        const struct weir_relay_stats stats = stats_of(uplink->relay);

        report_status(uplink);
        if (stats.forwarded + stats.dead_lettered != settled || left == 0) {
            settled = stats.forwarded + stats.dead_lettered;
            progress_ns = monotonic_ns();
        } else if (give_up_ns > 0 && monotonic_ns() - progress_ns > give_up_ns) {
            say("giving up, as nothing gets through");
            break;
        }
        left += stats.in_flight_messages;
        if (stats.in_flight_messages == 0 && count_left(uplink, &left, error) < 0) {
            return error->code;
        }
    }
    return WEIR_OK;
}

/* The relay first, so that the sink gets no more; then the sink, so that the relay hears no more.
 */
static int shut_down(struct uplink *uplink, struct weir_relay_stats *stats,
                     struct weir_error *error)
{
    if (weir_relay_stop(uplink->relay, uplink->arguments.grace_ns, error) < 0) {
        say(error->text);
    }
    if (uplink->nats != NULL) {
        nats_sink_stop(uplink->nats);
    } else if (uplink->mqtt != NULL) {
        mqtt_sink_stop(uplink->mqtt);
    } else {
        command_sink_stop(uplink->command);
    }
    *stats = stats_of(uplink->relay);
    return weir_relay_close(uplink->relay, error);
}

static void report_duplicates(const struct uplink *uplink)
{
    const uint64_t count = uplink->nats != NULL ? nats_sink_duplicates(uplink->nats) : 0;

    if (count > 0) {
        fprintf(stderr, "uplink: %" PRIu64 " duplicates, which the stream did not store again%s\n",
                count,
                uplink->arguments.nats.has_id_per_subject
                    ? ""
                    : ". If it has them under another subject, use --id-per-subject");
    }
}

/* Returns 1 if it has failed. */
static int stop_source(const struct uplink *uplink)
{
    struct weir_error failure;

    if (uplink->source == NULL) {
        return 0;
    }
    const struct mqtt_source_stats stats = mqtt_source_stop(uplink->source);
    const bool has_failed = mqtt_source_status(uplink->source, &failure) < 0;

    if (has_failed) {
        say(failure.text);
    }
    fprintf(stderr, "uplink: %" PRIu64 " received, %" PRIu64 " too large\n", stats.received,
            stats.too_large);
    return has_failed;
}

static int start_source(const struct uplink *uplink, struct weir_error *error)
{
    return uplink->source != NULL ? mqtt_source_start(uplink->source, uplink->bus, error) : WEIR_OK;
}

static int only_receive(const struct uplink *uplink, struct weir_error *error)
{
    if (start_source(uplink, error) < 0) {
        return error->code;
    }
    while (rest(uplink)) {
    }
    return stop_source(uplink);
}

/* Returns 1 if it has not done all that was asked. The relay's group holds back what is received.
 */
static int forward(struct uplink *uplink, struct weir_error *error)
{
    const struct arguments *arguments = &uplink->arguments;
    struct weir_relay_stats stats;
    uint64_t left = 0;

    if (uplink->mqtt != NULL) {
        mqtt_sink_set_bus(uplink->mqtt, uplink->bus);
    }
    if (weir_relay_open(uplink->bus, arguments->topics, arguments->topic_count, &arguments->relay,
                        &uplink->relay, error) < 0) {
        return error->code;
    }
    if (start_source(uplink, error) < 0 || watch(uplink, error) < 0) {
        say(error->text);
    }
    const bool was_told = is_told_to_stop();
    const int has_source_failed = stop_source(uplink);

    if (shut_down(uplink, &stats, error) < 0 || count_left(uplink, &left, error) < 0) {
        return error->code;
    }
    report_duplicates(uplink);
    fprintf(stderr,
            "uplink: %" PRIu64 " forwarded, %" PRIu64 " retries, %" PRIu64
            " dead-lettered, %" PRIu64 " lost, %" PRIu64 " left\n",
            stats.forwarded, stats.retried, stats.dead_lettered, stats.lost, left);
    return arguments->follows ? has_source_failed || !was_told : left > 0;
}

static int open_sink(struct uplink *uplink, struct weir_error *error)
{
    struct weir_relay_options *relay = &uplink->arguments.relay;
    int result = WEIR_OK;

    relay->on_gap = report_gap;
    if (uplink->arguments.nats.servers != NULL) {
        result = nats_sink_open(&uplink->arguments.nats, &uplink->nats, error);
        relay->sink = nats_sink_take;
        relay->context = uplink->nats;
    } else if (uplink->arguments.mqtt.link.server != NULL) {
        uplink->arguments.mqtt.link.tell = say;
        result = mqtt_sink_open(&uplink->arguments.mqtt, &uplink->mqtt, error);
        relay->sink = mqtt_sink_take;
        relay->context = uplink->mqtt;
    } else if (uplink->arguments.command.arguments != NULL) {
        uplink->arguments.command.is_host_stopping = is_told_to_stop;
        result = command_sink_open(&uplink->arguments.command, &uplink->command, error);
        relay->sink = command_sink_take;
        relay->context = uplink->command;
    }
    return result;
}

static int open_sides(struct uplink *uplink, struct weir_error *error)
{
    struct mqtt_source_options *source = &uplink->arguments.source;

    source->link.tell = say;
    return source->link.server != NULL && mqtt_source_open(source, &uplink->source, error) < 0
               ? error->code
               : open_sink(uplink, error);
}

static int run(struct uplink *uplink)
{
    const struct weir_bus_options options = {
        .size = sizeof options,
        .flags = WEIR_OPEN_EXISTING | (uplink->arguments.follows ? WEIR_OPEN_CONTROL : 0),
        .on_finding = report_finding};
    struct weir_error error;
    int result = weir_bus_open(uplink->arguments.store, &options, &uplink->bus, &error);

    /* Messages that the previous process left in its producer rings belong to the backlog. */
    if (result == WEIR_OK) {
        result = weir_bus_flush(uplink->bus, WEIR_LEVEL_STORED, uplink->arguments.grace_ns, &error);
        if (result < 0) {
            say(error.text);
        }
        const int outcome = uplink->arguments.relay.sink != NULL ? forward(uplink, &error)
                                                                 : only_receive(uplink, &error);

        result = outcome != 0 ? outcome : result < 0 && !uplink->arguments.follows;
    }
    if (result < 0) {
        say(error.text);
    }
    if (weir_bus_close(uplink->bus, &error) < 0) {
        say(error.text);
        return EXIT_FAILURE;
    }
    return result == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* Returns a descriptor that is readable while one is pending. */
static int take_signals(void)
{
    sigset_t stop_signals;

    signal(SIGCHLD, SIG_DFL);
    signal(SIGPIPE, SIG_IGN);
    sigemptyset(&stop_signals);
    sigaddset(&stop_signals, SIGINT);
    sigaddset(&stop_signals, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &stop_signals, NULL);
    return signalfd(-1, &stop_signals, SFD_CLOEXEC);
}

/*
 * Fills closed standard streams, or the program's output would go to whichever file took that
 * descriptor. Writes to them still fail.
 */
static void hold_closed_streams(void)
{
    int fd = 0;

    do {
        fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
    } while (fd >= 0 && fd <= STDERR_FILENO);
    if (fd >= 0) {
        close(fd);
    }
}

int main(int count, char **words)
{
    static struct uplink uplink;
    struct weir_error error;

    hold_closed_streams();
    /* The sink's program shares this stream, so each line leaves in one write. */
    setvbuf(stderr, NULL, _IOLBF, 0);
    if (arguments_parse(&uplink.arguments, words + (count > 0), &error) < 0 ||
        (!uplink.arguments.wants_help && open_sides(&uplink, &error) < 0)) {
        say(error.text);
        fprintf(stderr, "Try '%s --help'.\n", program_invocation_short_name);
        return EXIT_USAGE;
    }
    if (uplink.arguments.wants_help) {
        return !arguments_print_help(program_invocation_short_name);
    }
    if (uplink.arguments.warning != NULL) {
        say(uplink.arguments.warning);
    }
    uplink.signal_fd = take_signals();
    const int status = run(&uplink);

    mqtt_source_close(uplink.source);
    mqtt_sink_close(uplink.mqtt);
    nats_sink_close(uplink.nats);
    command_sink_close(uplink.command);
    free(uplink.cursors);
    return status;
}
