/*
 * The bytes of the NATS protocol, read and written without any socket.
 */
#include <stdlib.h>

#include "nats_link.h"
#include "payloads.h"
#include "traffic.h"

static struct nats_text text(const char *string)
{
    return (struct nats_text){string, strlen(string)};
}

static void frame_is_read_only_once_it_is_whole(void **state)
{
    const struct {
        const char *bytes;
        enum nats_operation operation;
        const char *text;
    } cases[] = {
        {"INFO {\"a\":1} \r\n", NATS_INFO, "{\"a\":1}"},
        {"ping\r\n", NATS_PING, ""},
        {"PONG\r\n", NATS_PONG, ""},
        {"+OK\r\n", NATS_OK, ""},
        {"-ERR 'Stale Connection'\r\n", NATS_ERR, "'Stale Connection'"},
        {"MSG a.b 1 6\r\nPING\r\n\r\n", NATS_MSG, "PING\r\n"},
        {"msg\ta.b  1 reply 0\r\n\r\n", NATS_MSG, ""},
        {"HMSG a.b 1 12 14\r\nNATS/1.0\r\n\r\nhi\r\n", NATS_MSG, "hi"},
        {"HMSG a.b 1 reply 12 12\r\nNATS/1.0\r\n\r\n\r\n", NATS_MSG, ""},
    };

    (void)state;
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        const struct nats_text whole = text(cases[index].bytes);
        const struct nats_frame frame = nats_read_frame(whole);

        assert_int_equal(frame.operation, cases[index].operation);
        assert_int_equal(frame.size, whole.size);
        assert_true(nats_text_is(frame.text, cases[index].text));
        for (size_t size = 0; size < whole.size; size++) {
            assert_int_equal(nats_read_frame((struct nats_text){whole.bytes, size}).operation,
                             NATS_INCOMPLETE);
        }
    }
}

static void malformed_or_oversized_frame_is_broken_at_once(void **state)
{
    const char *const cases[] = {
        "HTTP/1.1 400 Bad Request\r\n",
        "\r\n",
        "MSG a 1\r\n",
        "MSG a 1 b c 0\r\n",
        "MSG a 1 -1\r\n",
        "MSG a 1 1048577\r\n",
        "MSG a 1 18446744073709551616\r\n",
        "HMSG a 1 5 4\r\n",
        "MSG a 1 1\r\nlonger\r\n",
    };
    char *endless = memset(check_allocate(NATS_MAX_LINE_BYTES + 1, 1), 'x', NATS_MAX_LINE_BYTES);

    (void)state;
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        assert_int_equal(nats_read_frame(text(cases[index])).operation, NATS_BROKEN);
    }
    assert_int_equal(nats_read_frame(text(endless)).operation, NATS_BROKEN);
    free(endless);
}

static void info_is_read_from_its_own_members_alone(void **state)
{
    const struct nats_info info = nats_read_info(
        text("{\"name\":\"\\\",\\\"ldm\\\":true,\\\\\", \"deep\":[{\"tls_required\":true}],"
             " \"headers\" : true, \"max_payload\":4096}"));

    (void)state;
    assert_int_equal(info.max_payload, 4096);
    assert_true(info.has_headers);
    assert_false(info.needs_tls || info.is_leaving);
}

static void only_a_receipt_counts_as_done(void **state)
{
    const struct {
        const char *headers;
        const char *payload;
        uint32_t outcome;
        const char *words;
    } cases[] = {
        {"", "{\"stream\":\"S\", \"seq\":7}", WEIR_SINK_DONE, ""},
        {"", "{\"stream\":\"error\",\"seq\":7,\"duplicate\": true}", WEIR_SINK_DONE, ""},
        {"", "{\"stream\":\"S\",\"seq\":0,\"duplicate\":true}", WEIR_SINK_RETRY, "not stored"},
        {"", "{\"stream\":\"S\",\"seq\":7", WEIR_SINK_RETRY, "not stored"},
        {"NATS/1.0 503\r\n\r\n", "", WEIR_SINK_RETRY, "no stream"},
        {"", "+OK\x1b[2J", WEIR_SINK_RETRY, "not JetStream's: +OK?[2J"},
        {"", "{\"error\":{\"err_code\":10077,\"description\":\"full\"},\"stream\":\"S\",\"seq\":1}",
         WEIR_SINK_RETRY, "JetStream: full"},
        {"", "{\"error\":{\"err_code\":10054,\"description\":\"big\"}}", WEIR_SINK_REFUSED, "big"},
    };

    (void)state;
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        const struct nats_verdict verdict = nats_read_verdict(&(struct nats_frame){
            .headers = text(cases[index].headers), .text = text(cases[index].payload)});

        assert_int_equal(verdict.outcome, cases[index].outcome);
        assert_contains(verdict.reason, cases[index].words);
    }
}

static void keys_and_headers_cannot_command_the_server(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    const struct weir_header given[] = {
        {"unit", "k Pa", 4}, {"Nats-Rollup", "all", 3}, {"a: b", " 5%\0\xff ", 6}};
    struct buffer headers = {0};

    assert_ok(weir_producer_send(fixture_producer(fixture, "alarms"),
                                 ENVELOPE(.key = "k\r\nNATS-x", .key_size = 9, .headers = given,
                                          .header_count = COUNT_OF(given), .timestamp_ns = 42),
                                 "v", 1, PATIENCE_NS, &why));
    const struct weir_message message = traffic_next(fixture_consumer(fixture, "alarms", NULL));

    nats_write_headers(&headers, &message);
    buffer_add(&headers, "", 1);
    assert_string_equal(headers.bytes + strlen("NATS/1.0\r\nNats-Msg-Id: ") + WEIR_ID_SIZE - 1,
                        "\r\nWeir-Timestamp-Ns: 42\r\nWeir-Key: k%0D%0ANATS%2Dx\r\nunit: k Pa\r\n"
                        "Nats%2DRollup: all\r\na%3A%20b: %205%25%00%FF%20\r\n\r\n");
    buffer_free(&headers);
}

static void tombstone_is_marked_and_an_empty_value_is_not(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);

    store_text(fixture, "pump", "");
    store_tombstone(fixture, "pump");
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", NULL);

    for (int is_tombstone = 0; is_tombstone <= 1; is_tombstone++) {
        const struct weir_message message = traffic_next(consumer);
        struct buffer headers = {0};

        nats_write_headers(&headers, &message);
        buffer_add(&headers, "", 1);
        assert_contains(headers.bytes, is_tombstone ? "Weir-Key: pump\r\nWeir-Delete: true\r\n\r\n"
                                                    : "Weir-Key: pump\r\n\r\n");
        buffer_free(&headers);
    }
}

static void subjects_and_addresses_are_checked(void **state)
{
    const char *const subjects[] = {"", ".a", "a.", "a..b", "a b", "a.*", "a.>", "a\r\nPUB"};
    const char *const addresses[] = {"", "host", ":1", "host:", "host:0", "host:65536", "::1:4222"};
    struct address server;

    (void)state;
    assert_true(nats_subject_is_valid("site-7.alarms"));
    for (size_t index = 0; index < COUNT_OF(subjects); index++) {
        assert_false(nats_subject_is_valid(subjects[index]));
    }
    for (size_t index = 0; index < COUNT_OF(addresses); index++) {
        assert_refused(nats_server_parse(text(addresses[index]), &server, &why), WEIR_E_INVALID,
                       "HOST:PORT");
    }
    assert_refused(nats_server_parse(text("tls://host:1"), &server, &why), WEIR_E_INVALID, "leaf");
    assert_refused(nats_server_parse(text("me:secret@host:1"), &server, &why), WEIR_E_INVALID,
                   "credentials");
    assert_null(strstr(why.text, "secret"));
    assert_ok(nats_server_parse(text("nats://[::1]:4222"), &server, &why));
    assert_string_equal(server.host, "::1");
    assert_string_equal(server.port, "4222");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frame_is_read_only_once_it_is_whole),
        cmocka_unit_test(malformed_or_oversized_frame_is_broken_at_once),
        cmocka_unit_test(info_is_read_from_its_own_members_alone),
        cmocka_unit_test(only_a_receipt_counts_as_done),
        FIXTURE_TEST(keys_and_headers_cannot_command_the_server),
        FIXTURE_TEST(tombstone_is_marked_and_an_empty_value_is_not),
        cmocka_unit_test(subjects_and_addresses_are_checked),
    };

    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
