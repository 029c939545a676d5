/*
 * The NATS sink against a server that the test itself plays, line by line, on the loopback address.
 */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "nats_sink.h"
#include "payloads.h"
#include "process.h"

#define NATS(...) (&(struct nats_sink_options){__VA_ARGS__})
#define INFO "INFO {\"headers\":true,\"max_payload\":400}\r\n"
#define RECEIPT "{\"stream\":\"S\",\"seq\":1}"
#define REJECTION "{\"error\":{\"code\":400,\"description\":\"odd\"},\"stream\":\"S\"}"
#define NO_LEADER "{\"error\":{\"code\":503,\"description\":\"no leader\"}}"
#define NO_ROOM                                                                                    \
    "{\"error\":{\"code\":503,\"description\":\"maximum bytes exceeded\"},\"stream\":\"S\"}"

/* Two servers, of which one at a time has the sink's connection. */
struct rig {
    int listeners[2];
    int connection;
    char servers[64];
    struct nats_sink *sink;
    struct weir_relay *relay;
};

struct publish {
    char reply[100];
    char body[512];
};

static void rig_open(struct rig *rig, struct fixture *fixture, struct nats_sink_options *options)
{
    unsigned ports[2];

    *rig = (struct rig){
        .listeners = {process_reserve_port(&ports[0]), process_reserve_port(&ports[1])},
        .connection = -1};
    assert_int_equal(listen(rig->listeners[0], 8) | listen(rig->listeners[1], 8), 0);
    snprintf(rig->servers, sizeof rig->servers, "127.0.0.1:%u, 127.0.0.1:%u", ports[0], ports[1]);
    options->servers = rig->servers;
    options->prefix = "site";
    options->timeout_ns = options->timeout_ns != 0 ? options->timeout_ns : PATIENCE_NS;
    fixture_topic(fixture, "dead", NULL);
    assert_ok(nats_sink_open(options, &rig->sink, &why));
    assert_ok(
        weir_relay_open(fixture->bus, WORDS("alarms"), 1,
                        SIZED(weir_relay_options, .sink = nats_sink_take, .context = rig->sink,
                              .dead_letter_topic = "dead", .retry_max_ns = WEIR_MILLISECOND),
                        &rig->relay, &why));
}

static void rig_close(struct rig *rig)
{
    weir_relay_stop(rig->relay, 0, NULL);
    nats_sink_stop(rig->sink);
    assert_ok(weir_relay_stop(rig->relay, PATIENCE_NS, &why));
    assert_ok(weir_relay_close(rig->relay, &why));
    nats_sink_close(rig->sink);
    close(rig->connection);
    close(rig->listeners[0]);
    close(rig->listeners[1]);
}

static void await_readable(int fd)
{
    struct pollfd watched = {.fd = fd, .events = POLLIN};

    assert_int_equal(poll(&watched, 1, (int)(PATIENCE_NS / WEIR_MILLISECOND)), 1);
}

static void say(const struct rig *rig, const char *words)
{
    assert_int_equal(send(rig->connection, words, strlen(words), MSG_NOSIGNAL), strlen(words));
}

static const char *hear_line(const struct rig *rig)
{
    static char line[512];
    size_t length = 0;

    do {
        assert_in_range(length, 0, sizeof line - 2);
        await_readable(rig->connection);
        assert_int_equal(recv(rig->connection, &line[length], 1, 0), 1);
    } while (line[length++] != '\n');
    line[length] = '\0';
    return line;
}

static void pick_up(struct rig *rig, size_t server, const char *first_words)
{
    await_readable(rig->listeners[server]);
    if (rig->connection >= 0) {
        close(rig->connection);
    }
    rig->connection = accept4(rig->listeners[server], NULL, NULL, SOCK_CLOEXEC);
    say(rig, first_words);
}

static void greet(struct rig *rig, size_t server)
{
    pick_up(rig, server, INFO);
    assert_contains(hear_line(rig), "CONNECT {");
    assert_contains(hear_line(rig), "SUB _INBOX.");
    assert_string_equal(hear_line(rig), "PING\r\n");
    say(rig, "PONG\r\n");
}

static struct publish expect_publish(const struct rig *rig, const char *value)
{
    struct publish publish = {0};
    char sizes[2][16];

    assert_int_equal(sscanf(hear_line(rig), "HPUB site.alarms %99s %15s %15s", publish.reply,
                            sizes[0], sizes[1]),
                     3);
    const size_t header_size = strtoul(sizes[0], NULL, 10);
    const size_t size = strtoul(sizes[1], NULL, 10);

    assert_in_range(size, header_size, sizeof publish.body - 1);
    assert_int_equal(recv(rig->connection, publish.body, size, MSG_WAITALL), size);
    assert_string_equal(publish.body + header_size, value);
    assert_string_equal(hear_line(rig), "\r\n");
    return publish;
}

static void reply(const struct rig *rig, const struct publish *publish, const char *json)
{
    char frame[512];

    snprintf(frame, sizeof frame, "MSG %s 1 %zu\r\n%s\r\n", publish->reply, strlen(json), json);
    say(rig, frame);
}

static void accept_publish(const struct rig *rig, const char *value)
{
    const struct publish publish = expect_publish(rig, value);

    reply(rig, &publish, RECEIPT);
}

/* The sink answers in order, so a pong that comes next shows that nothing else was under way. */
static void expect_silence(const struct rig *rig)
{
    say(rig, "PING\r\n");
    assert_string_equal(hear_line(rig), "PONG\r\n");
}

static void keys_are_pipelined_and_each_waits_for_its_own_reply(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    struct rig rig;

    store_text(fixture, "a", "a1");
    store_text(fixture, "a", "a2");
    store_text(fixture, "b", "b1");
    store_text(fixture, "b", "b2");
    rig_open(&rig, fixture, NATS(.prefix = NULL));
    greet(&rig, 0);
    const struct publish first = expect_publish(&rig, "a1");

    accept_publish(&rig, "b1");
    accept_publish(&rig, "b2");
    expect_silence(&rig);
    reply(&rig, &first, NO_LEADER);
    reply(&rig, &first, RECEIPT);
    accept_publish(&rig, "a1");
    accept_publish(&rig, "a2");
    assert_eventually(fixture_relay_stats(rig.relay).forwarded == 4);
    rig_close(&rig);
}

static void lost_connection_sends_the_same_bytes_to_the_next_server(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    const char *const endings[] = {"", "what?\r\n", "INFO {\"ldm\":true}\r\n"};
    struct rig rig;

    store_text(fixture, "a", "a1");
    rig_open(&rig, fixture, NATS(.prefix = NULL));
    greet(&rig, 0);
    const struct publish first = expect_publish(&rig, "a1");

    for (size_t index = 0; index < COUNT_OF(endings); index++) {
        say(&rig, endings[index]);
        if (endings[index][0] == '\0') {
            shutdown(rig.connection, SHUT_RDWR);
        }
        greet(&rig, (index + 1) % 2);
        const struct publish again = expect_publish(&rig, "a1");

        assert_string_equal(again.body, first.body);
    }
    rig_close(&rig);
    assert_int_equal(fixture_cursor(fixture, "relay", "alarms", 0).committed_offset, 0);
}

static void server_that_says_nothing_is_timed_out(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    struct rig rig;

    store_text(fixture, "a", "a1");
    rig_open(&rig, fixture, NATS(.timeout_ns = 20 * WEIR_MILLISECOND));
    assert_eventually(weir_relay_status(rig.relay, &why) < 0);
    assert_contains(why.text, "timed out");
    rig_close(&rig);
}

/* Welcomes whoever has dialled, though the sink may have given up on that call already. */
static bool welcome_until(struct rig *rig, const char *words)
{
    for (size_t server = 0; server < COUNT_OF(rig->listeners); server++) {
        if (poll(&(struct pollfd){.fd = rig->listeners[server], .events = POLLIN}, 1, 0) == 1) {
            pick_up(rig, server, INFO "PONG\r\n");
        }
    }
    return weir_relay_status(rig->relay, &why) < 0 && strstr(why.text, words) != NULL;
}

static void publish_without_a_reply_is_timed_out(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    struct rig rig;

    store_text(fixture, "a", "a1");
    rig_open(&rig, fixture, NATS(.timeout_ns = 100 * WEIR_MILLISECOND));
    assert_eventually(welcome_until(&rig, "no reply in time"));
    rig_close(&rig);
}

static void quiet_connection_is_pinged(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    struct rig rig;

    store_text(fixture, "a", "a1");
    rig_open(&rig, fixture, NATS(.ping_interval_ns = 10 * WEIR_MILLISECOND));
    greet(&rig, 0);
    expect_publish(&rig, "a1");
    assert_string_equal(hear_line(&rig), "PING\r\n");
    say(&rig, "PONG\r\n");
    assert_string_equal(hear_line(&rig), "PING\r\n");
    rig_close(&rig);
}

static void server_that_wants_tls_is_sent_no_credentials(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    struct rig rig;
    char byte = 0;

    store_text(fixture, "a", "a1");
    rig_open(&rig, fixture, NATS(.credentials.token = "secret"));
    for (size_t server = 0; server < 2; server++) {
        pick_up(&rig, server,
                "INFO {\"headers\":true,\"max_payload\":9,\"tls_required\":true}\r\n");
        await_readable(rig.connection);
        assert_int_equal(recv(rig.connection, &byte, 1, 0), 0);
    }
    assert_eventually(weir_relay_status(rig.relay, &why) < 0);
    assert_contains(why.text, "leaf node");
    rig_close(&rig);
}

static void message_over_max_payload_is_dead_lettered_unsent(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    char large[390] = "";
    struct rig rig;

    store_text(fixture, "a", memset(large, 'x', sizeof large - 1));
    store_text(fixture, "a", "a2");
    rig_open(&rig, fixture, NATS(.prefix = NULL));
    greet(&rig, 0);
    accept_publish(&rig, "a2");
    assert_eventually(fixture_relay_stats(rig.relay).dead_lettered == 1);
    assert_contains(dead_letter_reasons(fixture), "max_payload of 400");
    rig_close(&rig);
}

static void message_over_the_limit_is_dead_lettered_unsent(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    struct rig rig;

    store_text(fixture, "a", "a10");
    store_text(fixture, "a", "a2");
    rig_open(&rig, fixture, NATS(.max_message_bytes = 3));
    greet(&rig, 0);
    accept_publish(&rig, "a2");
    assert_eventually(fixture_relay_stats(rig.relay).dead_lettered == 1);
    assert_contains(dead_letter_reasons(fixture), "4 bytes, and the limit is 3");
    rig_close(&rig);
}

static void fail_publish(const struct rig *rig, const char *value, const char *json, int times)
{
    for (int time = 0; time < times; time++) {
        const struct publish publish = expect_publish(rig, value);

        reply(rig, &publish, json);
    }
}

/* Fails "a1" once more, after a new message has been stored. */
static void fail_beside_a_probe(const struct rig *rig, struct fixture *fixture, const char *json)
{
    const struct publish suspect = expect_publish(rig, "a1");

    store_text(fixture, "b", "b1");
    accept_publish(rig, "b1");
    reply(rig, &suspect, json);
}

static void rejected_message_is_dead_lettered_only_if_another_is_stored(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    struct rig rig;

    store_text(fixture, "a", "a1");
    store_text(fixture, "a", "a2");
    rig_open(&rig, fixture, NATS(.has_dead_letters = true));
    greet(&rig, 0);
    for (int round = 0; round < 5; round++) {
        fail_beside_a_probe(&rig, fixture, NO_LEADER);
    }
    fail_publish(&rig, "a1", REJECTION, 10);
    fail_beside_a_probe(&rig, fixture, REJECTION);
    accept_publish(&rig, "a2");
    assert_eventually(fixture_relay_stats(rig.relay).dead_lettered == 1);
    assert_string_equal(dead_letter_reasons(fixture),
                        "the message keeps failing while others pass: JetStream: odd\n");
    rig_close(&rig);
}

static void full_stream_that_does_not_give_its_size_is_retried(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    struct rig rig;

    store_text(fixture, "a", "a1");
    rig_open(&rig, fixture, NATS(.has_dead_letters = true));
    greet(&rig, 0);
    fail_publish(&rig, "a1", NO_ROOM, 1);
    assert_contains(hear_line(&rig), "PUB $JS.API.STREAM.INFO.S _INBOX.");
    assert_string_equal(hear_line(&rig), "\r\n");
    for (int round = 0; round < 5; round++) {
        fail_beside_a_probe(&rig, fixture, NO_ROOM);
    }
    accept_publish(&rig, "a1");
    assert_eventually(fixture_relay_stats(rig.relay).forwarded == 6);
    rig_close(&rig);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(keys_are_pipelined_and_each_waits_for_its_own_reply),
        FIXTURE_TEST(lost_connection_sends_the_same_bytes_to_the_next_server),
        FIXTURE_TEST(server_that_says_nothing_is_timed_out),
        FIXTURE_TEST(publish_without_a_reply_is_timed_out),
        FIXTURE_TEST(quiet_connection_is_pinged),
        FIXTURE_TEST(server_that_wants_tls_is_sent_no_credentials),
        FIXTURE_TEST(message_over_max_payload_is_dead_lettered_unsent),
        FIXTURE_TEST(message_over_the_limit_is_dead_lettered_unsent),
        FIXTURE_TEST(rejected_message_is_dead_lettered_only_if_another_is_stored),
        FIXTURE_TEST(full_stream_that_does_not_give_its_size_is_retried),
    };

    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
