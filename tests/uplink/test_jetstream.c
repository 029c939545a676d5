/*
 * uplink against real NATS servers, which the test starts on the loopback address.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "cluster.h"

/* Four times the bytes in flight, and less than the backlog of even the quick run. */
#define HEAP_LIMIT_BYTES (16 * MIB)

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define HAS_SANITIZER
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define HAS_SANITIZER
#endif
#endif

struct run {
    struct fixture *fixture;
    struct cluster cluster;
    struct path log;
    pid_t uplink;
    uint32_t count;
    uint64_t peak_heap_bytes;
    uint64_t peak_resident_bytes;
};

/* The rate leaves time for every fault to strike while messages flow. */
static void start_uplink(struct run *run)
{
    char rate[16];

    snprintf(rate, sizeof rate, "%u", run->count / 8);
    run->log = scratch_join(run->fixture->root.text, "uplink.log");
    run->uplink = process_start(WORDS(UPLINK, run->fixture->store.text, "alarms", "--nats",
                                      run->cluster.servers, "--subject", "site", "--rate", rate,
                                      "--retry-max", "1s"),
                                run->log.text);
}

static uint64_t look(struct run *run)
{
    const uint64_t heap_bytes = process_memory_bytes(run->uplink, "RssAnon:");
    const uint64_t resident_bytes = process_memory_bytes(run->uplink, "VmHWM:");

    if (heap_bytes > run->peak_heap_bytes) {
        run->peak_heap_bytes = heap_bytes;
    }
    if (resident_bytes > run->peak_resident_bytes) {
        run->peak_resident_bytes = resident_bytes;
    }
    check_sleep(20 * WEIR_MILLISECOND);
    return cluster_stream_messages(&run->cluster);
}

static void await_percent(struct run *run, uint32_t percent, const char *event)
{
    uint64_t arrived = look(run);

    while (arrived < (uint64_t)run->count * percent / 100) {
        const uint64_t before = arrived;

        assert_eventually((arrived = look(run)) > before);
    }
    print_message("at %u messages, with a peak heap of %u KiB: %s\n", (unsigned)arrived,
                  (unsigned)(run->peak_heap_bytes / KIB), event);
    assert_true(percent == 100 || arrived < run->count);
}

static void take_the_cluster_down_and_up(struct run *run)
{
    for (size_t node = 0; node < CLUSTER_MAX_NODES; node++) {
        cluster_end_node(&run->cluster, node, SIGINT);
    }
    assert_eventually(strstr(scratch_text(run->log.text), "the sink failed") != NULL);
    check_sleep(quick_or_long(1, 10) * WEIR_SECOND);
    assert_int_equal(process_status(run->uplink), PROCESS_RUNNING);
    for (size_t node = 0; node < CLUSTER_MAX_NODES; node++) {
        cluster_start_node(&run->cluster, node);
    }
}

static void check_memory(const struct run *run)
{
    print_message("peak resident memory, with mapped segments: %u KiB\n",
                  (unsigned)(run->peak_resident_bytes / KIB));
    assert_true(run->peak_heap_bytes > 0);
#ifndef HAS_SANITIZER
    assert_in_range(run->peak_heap_bytes, 1, HEAP_LIMIT_BYTES);
#endif
}

static void all_arrive_in_order_through_an_outage_a_kill_and_a_lost_node(void **state)
{
    struct run run = {.fixture = fixture_start(state, 0, TOPIC(.partitions = 8)),
                      .count = quick_or_long(20000, 1000000)};
    struct payloads *payloads = payloads_store(run.fixture, run.count, quick_or_long(1000, 200));

    fixture_close(run.fixture);
    cluster_start(&run.cluster, run.fixture, CLUSTER_MAX_NODES, "");
    cluster_make_stream(&run.cluster, "");
    start_uplink(&run);
    await_percent(&run, 15, "the cluster goes down");
    take_the_cluster_down_and_up(&run);
    await_percent(&run, 35, "uplink is killed");
    process_end(run.uplink, SIGKILL);
    start_uplink(&run);
    await_percent(&run, 55, "the stream's leader is killed for good");
    cluster_end_node(&run.cluster, cluster_stream_leader(&run.cluster), SIGKILL);
    await_percent(&run, 100, "the end");
    const int status = process_finish(run.uplink);

    print_message("%s", scratch_text(run.log.text));
    assert_int_equal(status, 0);
    cluster_read_back(&run.cluster, payloads);
    payloads_finish(payloads);
    check_memory(&run);
    cluster_finish(&run.cluster);
}

static pid_t start_with(const struct run *run, const char *secret, const char *group)
{
    const struct path env = process_need("env");

    scratch_remove(run->log.text);
    return process_start(
        WORDS(env.text, "NATS_TOKEN=", "NATS_PASSWORD=",
              run->cluster.credentials.user != NULL ? "NATS_USER=site" : "NATS_USER=", secret,
              UPLINK, run->fixture->store.text, "alarms", "--group", group, "--nats",
              run->cluster.servers, "--subject", "site", "--dead-letter", "dead"),
        run->log.text);
}

static void start_one_server(struct run *run, void **state, const char *settings)
{
    *run = (struct run){.fixture = fixture_start(state, 0, NULL)};
    run->log = scratch_join(run->fixture->root.text, "uplink.log");
    fixture_topic(run->fixture, "dead", NULL);
    cluster_start(&run->cluster, run->fixture, 1, settings);
}

static void check_credentials(struct run *run, const char *wrong, const char *right)
{
    store_text(run->fixture, "pump", "hot");
    fixture_close(run->fixture);
    cluster_make_stream(&run->cluster, "");
    const pid_t refused = start_with(run, wrong, "relay");

    assert_eventually(strstr(scratch_text(run->log.text), "Authorization Violation") != NULL);
    process_end(refused, SIGTERM);
    assert_int_equal(cluster_stream_messages(&run->cluster), 0);
    assert_int_equal(process_finish(start_with(run, right, "relay")), 0);
    assert_int_equal(cluster_stream_messages(&run->cluster), 1);
    cluster_finish(&run->cluster);
}

static void token_is_sent(void **state)
{
    struct run run;

    start_one_server(&run, state, "authorization { token: sesame }");
    run.cluster.credentials.token = "sesame";
    check_credentials(&run, "NATS_TOKEN=barley", "NATS_TOKEN=sesame");
}

static void password_is_sent_whatever_it_contains(void **state)
{
    struct run run;

    start_one_server(&run, state, "authorization { user: site, password: 'a \"b\" \\c' }");
    run.cluster.credentials = (struct nats_credentials){.user = "site", .password = "a \"b\" \\c"};
    check_credentials(&run, "NATS_PASSWORD=a", "NATS_PASSWORD=a \"b\" \\c");
}

static void missing_stream_is_waited_for_and_duplicates_and_giants_stay_out(void **state)
{
    struct run run;
    char giant[2000] = "";

    start_one_server(&run, state, "");
    struct payloads *payloads = payloads_store(run.fixture, 100, 20);

    store_text(run.fixture, "pump", memset(giant, 'x', sizeof giant - 1));
    fixture_close(run.fixture);
    assert_eventually(strstr(scratch_text(run.cluster.nodes[0].log.text), "Server is ready") !=
                      NULL);
    const pid_t early = start_with(&run, "NATS_TOKEN=", "relay");

    assert_eventually(strstr(scratch_text(run.log.text), "no stream takes the subject") != NULL);
    cluster_make_stream(&run.cluster, ",\"max_msg_size\":1000");
    assert_int_equal(process_finish(early), 0);
    assert_int_equal(process_finish(start_with(&run, "NATS_TOKEN=", "again")), 0);
    cluster_read_back(&run.cluster, payloads);
    assert_int_equal(payloads->duplicates, 0);
    payloads_finish(payloads);
    fixture_open(run.fixture);
    assert_contains(dead_letter_reasons(run.fixture), "message size exceeds maximum");
    cluster_finish(&run.cluster);
}

/* The group's subjects are site.GROUP.TOPIC. `option` may be NULL. */
static pid_t start_group(const struct run *run, const char *group, const char *option)
{
    char prefix[32];

    snprintf(prefix, sizeof prefix, "site.%s", group);
    scratch_remove(run->log.text);
    return process_start(WORDS(UPLINK, run->fixture->store.text, "alarms", "--group", group,
                               "--nats", run->cluster.servers, "--subject", prefix, "--dead-letter",
                               "dead", "--retry-max", "20ms", option),
                         run->log.text);
}

static void duplicates_across_subjects_are_reported_and_an_option_keeps_them(void **state)
{
    struct run run;

    start_one_server(&run, state, "");
    for (int index = 0; index < 5; index++) {
        store_text(run.fixture, "pump", "hot");
    }
    fixture_close(run.fixture);
    cluster_make_stream(&run.cluster, "");
    assert_int_equal(process_finish(start_group(&run, "a", NULL)), 0);
    assert_int_equal(process_finish(start_group(&run, "b", NULL)), 0);
    assert_int_equal(cluster_stream_messages(&run.cluster), 5);
    assert_contains(scratch_text(run.log.text), "uplink: 5 duplicates");
    assert_int_equal(process_finish(start_group(&run, "c", "--id-per-subject")), 0);
    assert_int_equal(process_finish(start_group(&run, "d", "--id-per-subject")), 0);
    assert_int_equal(cluster_stream_messages(&run.cluster), 15);
    cluster_finish(&run.cluster);
}

static void check_stream_that_discards_new(void **state, size_t nodes)
{
    struct run run = {.fixture = fixture_start(state, 0, NULL)};
    char text[3000] = "";

    run.log = scratch_join(run.fixture->root.text, "uplink.log");
    fixture_topic(run.fixture, "dead", NULL);
    store_text(run.fixture, "pump", memset(text, 'x', sizeof text - 1));
    text[1200] = '\0';
    store_text(run.fixture, "pump", text);
    store_text(run.fixture, "pump", text);
    fixture_close(run.fixture);
    cluster_start(&run.cluster, run.fixture, nodes, "");
    cluster_make_stream(&run.cluster, ",\"max_bytes\":2000,\"discard\":\"new\"");
    const pid_t uplink = start_group(&run, "a", NULL);

    assert_eventually(cluster_stream_messages(&run.cluster) == 1);
    /* Time for the last message to meet the full stream, and to be refused by mistake. */
    check_sleep(300 * WEIR_MILLISECOND);
    assert_int_equal(process_status(uplink), PROCESS_RUNNING);
    cluster_purge_stream(&run.cluster);
    assert_int_equal(process_finish(uplink), 0);
    assert_contains(scratch_text(run.log.text), "uplink: 2 forwarded");
    assert_int_equal(cluster_stream_messages(&run.cluster), 1);
    fixture_open(run.fixture);
    assert_contains(dead_letter_reasons(run.fixture), "the stream's max_bytes is 2000");
    cluster_finish(&run.cluster);
}

static void message_larger_than_the_stream_is_refused_and_a_full_stream_waited_for(void **state)
{
    check_stream_that_discards_new(state, 1);
}

static void replicated_stream_refuses_and_waits_alike(void **state)
{
    check_stream_that_discards_new(state, CLUSTER_MAX_NODES);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        PROCESS_TEST(token_is_sent),
        PROCESS_TEST(password_is_sent_whatever_it_contains),
        PROCESS_TEST(missing_stream_is_waited_for_and_duplicates_and_giants_stay_out),
        PROCESS_TEST(duplicates_across_subjects_are_reported_and_an_option_keeps_them),
        PROCESS_TEST(message_larger_than_the_stream_is_refused_and_a_full_stream_waited_for),
        PROCESS_TEST(replicated_stream_refuses_and_waits_alike),
        PROCESS_TEST(all_arrive_in_order_through_an_outage_a_kill_and_a_lost_node),
    };

    process_need("nats-server");
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
