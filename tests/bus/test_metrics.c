/* weir_bus_metrics on a running bus. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

#include "fixture.h"
#include "traffic.h"

static char text[256 * 1024];

static void scrape(struct fixture *fixture)
{
    const int length = assert_ok(weir_bus_metrics(fixture->bus, text, sizeof text, &why));
    assert_int_equal(length, strlen(text));
}

static void expect_line(const char *line)
{
    char framed[256];
    snprintf(framed, sizeof framed, "\n%s\n", line);
    if (strstr(text, framed) == NULL) {
        fail_msg("no line %s in\n%s", line, text);
    }
}

static size_t occurrences(const char *words)
{
    size_t count = 0;
    for (const char *at = strstr(text, words); at != NULL; at = strstr(at + 1, words)) {
        count++;
    }
    return count;
}

/* Ten messages in partition 1 of 2, of which the group "analysis" has committed four. */
static struct fixture *start_with_lag(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.partitions = 2));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    struct weir_consumer *consumer =
        fixture_consumer(fixture, "alarms", CONSUMER(.group = "analysis"));
    traffic_publish(producer, TO_PARTITION(1), 0, 10);
    void *value = NULL;
    assert_refused(weir_producer_reserve(producer, NULL, MIB, &value, 0, &why), WEIR_E_LIMIT, "");
    fixture_store(fixture);
    traffic_expect(consumer, 0, 4);
    traffic_commit(consumer);
    return fixture;
}

static void samples_show_what_happened(void **state)
{
    scrape(start_with_lag(state));
    expect_line("weir_failing 0");
    expect_line("# TYPE weir_topic_accepted_total counter");
    expect_line("weir_topic_accepted_total{topic=\"alarms\"} 10");
    expect_line("weir_topic_refused_total{topic=\"alarms\",reason=\"size\"} 1");
    expect_line("weir_topic_refused_total{topic=\"alarms\",reason=\"full\"} 0");
    expect_line("weir_topic_backlog_messages{topic=\"alarms\"} 6");
    expect_line("weir_partition_end_offset{topic=\"alarms\",partition=\"0\"} 0");
    expect_line("weir_partition_end_offset{topic=\"alarms\",partition=\"1\"} 10");
    expect_line("weir_partition_current_replicas{topic=\"alarms\",partition=\"1\"} 1");
    expect_line("# TYPE weir_group_lag_messages gauge");
    expect_line("weir_group_lag_messages{group=\"analysis\",topic=\"alarms\",partition=\"1\"} 6");
    assert_int_equal(occurrences("\nweir_producer_ring_bytes{topic=\"alarms\""), 1);
    assert_int_equal(occurrences("\nweir_consumer_partitions{group=\"analysis\""), 1);
}

static void each_family_is_declared_once_and_stands_together(void **state)
{
    scrape(start_with_lag(state));
    char family[128] = "";
    for (const char *line = text; *line != '\0'; line += strcspn(line, "\n") + 1) {
        if (sscanf(line, "# TYPE %127s", family) == 1) {
            char declaration[160];
            snprintf(declaration, sizeof declaration, "# TYPE %s ", family);
            assert_int_equal(occurrences(declaration), 1);
        } else if (*line != '#') {
            assert_int_equal(strcspn(line, "{ "), strlen(family));
            assert_memory_equal(line, family, strlen(family));
        }
    }
}

static void client_names_are_escaped(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
    fixture_consumer(fixture, "alarms", CONSUMER(.name = "a\"} 1\nforged\\"));
    scrape(fixture);
    assert_int_equal(occurrences("name=\"a\\\"} 1\\nforged\\\\\",id="), 2);
    assert_int_equal(occurrences("\nforged"), 0);
}

static void long_lists_are_whole(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.partitions = 50));
    fixture_consumer(fixture, "alarms", CONSUMER(.group = "analysis"));
    scrape(fixture);
    assert_int_equal(occurrences("\nweir_partition_bytes{"), 50);
    assert_int_equal(occurrences("\nweir_group_lag_seconds{"), 50);
}

static void read_only_bus_has_metrics(void **state)
{
    struct fixture *fixture = start_with_lag(state);
    fixture->options.flags = WEIR_OPEN_READ_ONLY;
    fixture_reopen(fixture);
    scrape(fixture);
    expect_line("weir_group_lag_messages{group=\"analysis\",topic=\"alarms\",partition=\"1\"} 6");
}

static void length_can_be_asked_for_first(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
    scrape(fixture);
    assert_int_equal(weir_bus_metrics(fixture->bus, NULL, 0, NULL), strlen(text));
    assert_refused(weir_bus_metrics(fixture->bus, NULL, 1, &why), WEIR_E_INVALID, "NULL");
    assert_refused(weir_bus_metrics(NULL, text, sizeof text, &why), WEIR_E_INVALID, "");
    assert_string_equal(text, "");
}

struct scraper {
    struct weir_bus *bus;
    atomic_bool is_stopping;
    int result;
};

static void *scrape_until_stopped(void *argument)
{
    struct scraper *scraper = argument;
    do {
        scraper->result = weir_bus_metrics(scraper->bus, text, sizeof text, NULL);
    } while (scraper->result > 0 && !atomic_load(&scraper->is_stopping));
    return NULL;
}

static void topics_may_come_and_go_during_a_scrape(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    struct scraper scraper = {.bus = fixture->bus};
    struct dice dice = dice_stream(0);
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, scrape_until_stopped, &scraper), 0);
    for (uint32_t round = quick_or_long(20, 2000); round > 0; round--) {
        fixture_topic(fixture, "brief", TOPIC(.partitions = 1 + dice_below(&dice, 8)));
        assert_ok(weir_topic_delete(fixture->balancer, "brief", &why));
    }
    atomic_store(&scraper.is_stopping, true);
    assert_int_equal(pthread_join(thread, NULL), 0);
    assert_true(scraper.result > 0);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(samples_show_what_happened),
        FIXTURE_TEST(each_family_is_declared_once_and_stands_together),
        FIXTURE_TEST(client_names_are_escaped),
        FIXTURE_TEST(long_lists_are_whole),
        FIXTURE_TEST(read_only_bus_has_metrics),
        FIXTURE_TEST(length_can_be_asked_for_first),
        FIXTURE_TEST(topics_may_come_and_go_during_a_scrape),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
