/* A bus in a temporary directory. */
#include "fixture.h"

#include <stdio.h>

#include <stdlib.h>

#define MAX_STEPS 100000
#define MAX_LISTED_TOPICS 32

int fixture_set_up(void **state)
{
    static const char *const names[FIXTURE_MAX_BROKERS] = {"disk0", "disk1", "disk2", "disk3"};
    struct fixture *fixture = check_allocate(1, sizeof *fixture);
    fixture->root = scratch_make();
    fixture->store = scratch_join(fixture->root.text, "store");
    for (size_t i = 0; i < FIXTURE_MAX_BROKERS; i++) {
        fixture->brokers[i] = scratch_join(fixture->root.text, names[i]);
        fixture->broker_names[i] = fixture->brokers[i].text;
    }
    fixture->options.size = sizeof fixture->options;
    *state = fixture;
    return 0;
}

int fixture_tear_down(void **state)
{
    struct fixture *fixture = *state;
    int result = weir_bus_close(fixture->bus, &why);
    if (result < 0) {
        print_error("closing the bus: %s\n", why.text);
    }
    scratch_remove(fixture->root.text);
    free(fixture);
    return result;
}

void fixture_use_brokers(struct fixture *fixture, size_t count)
{
    fixture->options.brokers = fixture->broker_names;
    fixture->options.broker_count = count;
}

static void keep_finding(void *context, const struct weir_finding *finding)
{
    struct fixture *fixture = context;
    const size_t length = strlen(fixture->findings);
    snprintf(fixture->findings + length, sizeof fixture->findings - length, "%s\n", finding->text);
}

void fixture_open(struct fixture *fixture)
{
    struct weir_bus_options options = fixture->options;
    fixture->findings[0] = '\0';
    if (options.on_finding == NULL) {
        options.on_finding = keep_finding;
        options.context = fixture;
    }
    assert_ok(weir_bus_open(fixture->store.text, &options, &fixture->bus, &why));
    fixture->balancer = weir_bus_balancer(fixture->bus);
}

void fixture_close(struct fixture *fixture)
{
    struct weir_bus *bus = fixture->bus;
    fixture->bus = NULL;
    fixture->balancer = NULL;
    assert_ok(weir_bus_close(bus, &why));
}

void fixture_reopen(struct fixture *fixture)
{
    fixture_close(fixture);
    fixture_open(fixture);
}

struct fixture *fixture_start(void **state, uint32_t flags, const struct weir_topic_options *topic)
{
    struct fixture *fixture = *state;
    fixture->options.flags = flags;
    fixture_open(fixture);
    fixture_topic(fixture, "alarms", topic);
    return fixture;
}

void fixture_wipe(struct fixture *fixture)
{
    fixture_close(fixture);
    scratch_remove(fixture->store.text);
    for (size_t i = 0; i < FIXTURE_MAX_BROKERS; i++) {
        scratch_remove(fixture->brokers[i].text);
    }
}

void fixture_topic(struct fixture *fixture, const char *topic,
                   const struct weir_topic_options *options)
{
    assert_ok(weir_topic_create(fixture->balancer, topic, options, &why));
}

struct weir_producer *fixture_producer(struct fixture *fixture, const char *topic)
{
    struct weir_producer *producer = NULL;
    assert_ok(weir_producer_open(fixture->bus, topic, PRODUCER(.ring_bytes = FIXTURE_RING_BYTES),
                                 &producer, &why));
    return producer;
}

struct weir_consumer *fixture_consumer(struct fixture *fixture, const char *topic,
                                       const struct weir_consumer_options *options)
{
    struct weir_consumer *consumer = NULL;
    assert_ok(weir_consumer_open(fixture->bus, &topic, 1, options, &consumer, &why));
    return consumer;
}

void fixture_store(struct fixture *fixture)
{
    assert_ok(weir_bus_flush(fixture->bus, WEIR_LEVEL_STORED, PATIENCE_NS, &why));
}

int64_t fixture_step(struct fixture *fixture)
{
    int64_t wait_ns = 0;
    for (int steps = 0; wait_ns == 0; steps++) {
        assert_true(steps < MAX_STEPS);
        assert_ok(weir_bus_step(fixture->bus, &wait_ns, &why));
    }
    return wait_ns;
}

struct weir_bus_stats fixture_stats(struct fixture *fixture)
{
    struct weir_bus_stats stats = {.size = sizeof stats};
    assert_ok(weir_bus_get_stats(fixture->bus, &stats, &why));
    return stats;
}

struct weir_topic_info fixture_topic_info(struct fixture *fixture, const char *topic)
{
    struct weir_topic_info topics[MAX_LISTED_TOPICS] = {0};
    assert_ok(weir_topic_list(fixture->balancer, topics, COUNT_OF(topics), sizeof *topics, &why));
    for (size_t i = 0; i < COUNT_OF(topics); i++) {
        if (strcmp(topics[i].name, topic) == 0) {
            return topics[i];
        }
    }
    fail_msg("the topic %s is not listed", topic);
    return topics[0];
}

struct weir_partition_info fixture_partition(struct fixture *fixture, const char *topic,
                                             uint32_t partition)
{
    size_t capacity = (size_t)partition + 1;
    struct weir_partition_info *all = check_allocate(capacity, sizeof *all);
    int count = weir_partition_list(fixture->balancer, topic, all, capacity, sizeof *all, &why);
    struct weir_partition_info info = all[partition];
    free(all);
    assert_true((uint32_t)assert_ok(count) > partition);
    return info;
}

struct weir_broker_info fixture_broker(struct fixture *fixture, uint32_t id)
{
    struct weir_broker_info all[WEIR_MAX_BROKERS] = {0};
    int count =
        assert_ok(weir_broker_list(fixture->balancer, all, COUNT_OF(all), sizeof *all, &why));
    for (int i = 0; i < count; i++) {
        if (all[i].id == id) {
            return all[i];
        }
    }
    fail_msg("broker %u is not listed", id);
    return all[0];
}

struct weir_group_info fixture_cursor(struct fixture *fixture, const char *group, const char *topic,
                                      uint32_t partition)
{
    struct weir_group_info found = {0};
    size_t count =
        (size_t)assert_ok(weir_group_list(fixture->balancer, NULL, 0, sizeof found, &why));
    struct weir_group_info *all = check_allocate(count + 1, sizeof *all);
    assert_ok(weir_group_list(fixture->balancer, all, count, sizeof *all, &why));
    for (size_t i = 0; i < count; i++) {
        if (strcmp(all[i].group, group) == 0 && strcmp(all[i].topic, topic) == 0 &&
            all[i].partition == partition) {
            found = all[i];
        }
    }
    free(all);
    assert_string_equal(found.group, group);
    return found;
}

struct weir_relay_stats fixture_relay_stats(struct weir_relay *relay)
{
    struct weir_relay_stats stats = {.size = sizeof stats};
    assert_ok(weir_relay_get_stats(relay, &stats, &why));
    return stats;
}
