/* Serializers that behave, and those that sleep, fail, overstate or publish from inside. */
#include <stdatomic.h>

#include "fixture.h"
#include "process.h"
#include "seam.h"
#include "traffic.h"

struct script {
    struct weir_producer *producer;
    size_t size;
    int calls;
    int inner_result;
    atomic_bool is_inside;
    atomic_bool may_leave;
};

static int64_t write_sized(void *context, void *value, size_t capacity)
{
    struct script *script = context;
    script->calls++;
    if (script->size <= capacity) {
        memset(value, 's', script->size);
    }
    return (int64_t)script->size;
}

static int64_t scribble_and_fail(void *context, void *value, size_t capacity)
{
    (void)context;
    memset(value, 0xff, capacity);
    return -1;
}

static int64_t always_want_more(void *context, void *value, size_t capacity)
{
    struct script *script = context;
    script->calls++;
    memset(value, 0xff, capacity);
    return (int64_t)capacity + 1;
}

static int64_t publish_inside(void *context, void *value, size_t capacity)
{
    struct script *script = context;
    int64_t size = write_sized(context, value, capacity);
    script->inner_result = traffic_send(script->producer, NULL, 0, 64, 0);
    return size;
}

static int64_t sleep_inside(void *context, void *value, size_t capacity)
{
    struct script *script = context;
    int64_t size = write_sized(context, value, capacity);
    script->is_inside = true;
    while (!script->may_leave) {
        check_sleep(WEIR_MILLISECOND);
    }
    return size;
}

static int serialize(struct weir_producer *producer, weir_serialize_fn *run, struct script *script)
{
    return weir_producer_serialize(producer, NULL, run, script, PATIENCE_NS, &why);
}

static void *serialize_slowly(void *context)
{
    struct script *script = context;
    script->inner_result = serialize(script->producer, sleep_inside, script);
    return NULL;
}

static struct weir_message expect_serialized(struct weir_consumer *consumer, size_t size)
{
    struct weir_message message = traffic_next(consumer);
    assert_int_equal(message.value_size, size);
    for (size_t i = 0; i < size; i++) {
        assert_int_equal(((const char *)message.value)[i], 's');
    }
    return message;
}

static void serializer_is_called_again_with_the_room_that_it_asks_for(void **state)
{
    static const size_t sizes[] = {0, 10, 20000, 10, FIXTURE_RING_BYTES / 2, 1};
    struct fixture *fixture = fixture_start(state, 0, NULL);
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", NULL);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        struct script script = {.size = sizes[i]};
        assert_ok(serialize(producer, write_sized, &script));
        assert_in_range(script.calls, 1, 2);
        assert_int_equal(expect_serialized(consumer, sizes[i]).sequence, i);
    }
}

static void small_value_after_a_large_one_fits_beside_a_large_key(void **state)
{
    static const char key[20000];
    struct fixture *fixture = fixture_start(state, 0, NULL);
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    assert_ok(serialize(producer, write_sized, &(struct script){.size = 30000}));
    assert_ok(weir_producer_serialize(producer, ENVELOPE(.key = key, .key_size = sizeof key),
                                      write_sized, &(struct script){.size = 5}, PATIENCE_NS, &why));
    assert_int_equal(fixture_topic_info(fixture, "alarms").refused_size, 0);
}

static void failing_and_overstating_serializers_leave_no_hole(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    struct script greedy = {0};
    traffic_publish(producer, NULL, 0, 1);
    assert_refused(serialize(producer, scribble_and_fail, NULL), WEIR_E_CALLBACK, "serializer");
    assert_refused(serialize(producer, always_want_more, &greedy), WEIR_E_CALLBACK, "serializer");
    assert_int_equal(greedy.calls, 4);
    assert_refused(serialize(producer, write_sized, &(struct script){.size = INT32_MAX}),
                   WEIR_E_LIMIT, "32768");
    assert_refused(serialize(producer, NULL, NULL), WEIR_E_INVALID, "");
    traffic_publish(producer, NULL, 1, 1);
    fixture_reopen(fixture);
    traffic_expect(fixture_consumer(fixture, "alarms", NULL), 0, 2);
    assert_int_equal(fixture_partition(fixture, "alarms", 0).end_offset, 2);
}

static void serializer_may_publish_through_another_producer_but_not_its_own(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", NULL);
    struct script script = {.producer = producer, .size = 16};
    assert_ok(serialize(producer, publish_inside, &script));
    assert_int_equal(script.inner_result, WEIR_E_INVALID);
    expect_serialized(consumer, 16);
    fixture_topic(fixture, "audit", NULL);
    script.producer = fixture_producer(fixture, "audit");
    assert_ok(serialize(producer, publish_inside, &script));
    assert_int_equal(script.inner_result, WEIR_OK);
    expect_serialized(consumer, 16);
    traffic_expect_none(consumer);
    traffic_expect(fixture_consumer(fixture, "audit", NULL), 0, 1);
}

static int64_t commit_inside(void *context, void *value, size_t capacity)
{
    struct script *script = context;
    script->inner_result = weir_producer_commit(script->producer, 0, &why);
    weir_producer_abort(script->producer);
    return write_sized(context, value, capacity);
}

static void serializer_cannot_commit_or_abort_its_own_reservation(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    struct script script = {.producer = fixture_producer(fixture, "alarms"), .size = 16};
    assert_ok(serialize(script.producer, commit_inside, &script));
    assert_int_equal(script.inner_result, WEIR_E_INVALID);
    expect_serialized(fixture_consumer(fixture, "alarms", NULL), 16);
}

static void sleeping_serializer_holds_up_nobody_and_keeps_its_bytes(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", NULL);
    struct script script = {.producer = fixture_producer(fixture, "alarms"), .size = 16};
    pthread_t sleeper = process_start_thread(serialize_slowly, &script);
    assert_eventually(script.is_inside);
    seam_pass(SEAM_HOUR);
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, 2000);
    assert_ok(weir_bus_flush(fixture->bus, WEIR_LEVEL_DURABLE, PATIENCE_NS, &why));
    traffic_expect(consumer, 0, 2000);
    script.may_leave = true;
    process_join(sleeper);
    assert_int_equal(script.inner_result, WEIR_OK);
    assert_int_equal(expect_serialized(consumer, 16).offset, 2000);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SEAM_TEST(serializer_is_called_again_with_the_room_that_it_asks_for),
        SEAM_TEST(small_value_after_a_large_one_fits_beside_a_large_key),
        SEAM_TEST(failing_and_overstating_serializers_leave_no_hole),
        SEAM_TEST(serializer_may_publish_through_another_producer_but_not_its_own),
        SEAM_TEST(serializer_cannot_commit_or_abort_its_own_reservation),
        SEAM_TEST(sleeping_serializer_holds_up_nobody_and_keeps_its_bytes),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
