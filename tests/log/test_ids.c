/* De-duplication: which ids a partition remembers, and through what. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>

#include "fixture.h"
#include "process.h"
#include "seam.h"
#include "traffic.h"

#define MOST_PARTITIONS 3
#define MODEL_MESSAGES 1500

struct model {
    uint64_t window;
    uint64_t duplicates;
    struct {
        uint64_t count;
        uint64_t id_count;
        uint64_t numbers[MODEL_MESSAGES];
        uint32_t ids[MODEL_MESSAGES];
    } partitions[MOST_PARTITIONS];
};

/* An id of 0 stands for none. */
static void model_add(struct model *model, uint32_t partition, uint32_t id, uint64_t number)
{
    uint32_t *ids = model->partitions[partition].ids;
    const uint64_t id_count = model->partitions[partition].id_count;
    for (uint64_t back = 1; back <= model->window && back <= id_count; back++) {
        if (ids[id_count - back] == id) {
            model->duplicates++;
            return;
        }
    }
    if (id != 0) {
        ids[model->partitions[partition].id_count++] = id;
    }
    model->partitions[partition].numbers[model->partitions[partition].count++] = number;
}

static void expect_model(struct fixture *fixture, const struct model *model, uint32_t partitions)
{
    fixture_store(fixture);
    assert_int_equal(fixture_topic_info(fixture, "alarms").duplicates, model->duplicates);
    assert_int_equal(fixture_topic_info(fixture, "alarms").accepted, MODEL_MESSAGES);
    for (uint32_t partition = 0; partition < partitions; partition++) {
        assert_int_equal(fixture_partition(fixture, "alarms", partition).end_offset,
                         model->partitions[partition].count);
    }
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", NULL);
    for (uint64_t left = MODEL_MESSAGES - model->duplicates; left > 0; left--) {
        const struct weir_message message = traffic_next(consumer);
        assert_int_equal(traffic_number(&message),
                         model->partitions[message.partition].numbers[message.offset]);
    }
}

static void run_model(void **state, uint32_t window, struct dice dice)
{
    const uint32_t partitions = 1 + dice_below(&dice, MOST_PARTITIONS);
    struct fixture *fixture = fixture_start(
        state, WEIR_OPEN_THREADLESS,
        TOPIC(.partitions = partitions, .segment_bytes = 8 * KIB, .dedup_ids = window));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    struct model *model = check_allocate(1, sizeof *model);
    model->window = window;
    for (uint64_t number = 0; number < MODEL_MESSAGES; number++) {
        const uint32_t id = dice_one_in(&dice, 8) ? 0 : 1 + dice_below(&dice, 2 * window + 1);
        struct weir_envelope envelope = *TO_PARTITION(dice_below(&dice, partitions));
        envelope.dedup_id = id == 0 ? NULL : &id;
        envelope.dedup_id_size = id == 0 ? 0 : sizeof id;
        assert_ok(
            traffic_send(producer, &envelope, number, 8 + dice_below(&dice, 99), PATIENCE_NS));
        model_add(model, envelope.partition, id, number);
        if (dice_one_in(&dice, 400)) {
            fixture_reopen(fixture);
            producer = fixture_producer(fixture, "alarms");
        } else if (dice_one_in(&dice, 150)) {
            fixture_store(fixture);
        }
    }
    expect_model(fixture, model, partitions);
    free(model);
    fixture_wipe(fixture);
}

static void window_is_exactly_the_latest_ids_of_each_partition(void **state)
{
    static const uint32_t windows[] = {1, 2, 3, 4, 7, 16, 17, 100, 256, 257, 400};
    for (uint32_t round = 0; round < quick_or_long(2, 50) * COUNT_OF(windows); round++) {
        run_model(state, windows[round % COUNT_OF(windows)], dice_stream(round));
    }
}

/* Returns how many of them were stored. */
static uint64_t offer(struct fixture *fixture, uint64_t first, uint64_t count)
{
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    const uint64_t end = fixture_partition(fixture, "alarms", 0).end_offset;
    traffic_publish_ids(producer, first, count);
    assert_ok(weir_producer_close(producer, &why));
    return fixture_partition(fixture, "alarms", 0).end_offset - end;
}

static void flood_and_die(void *context)
{
    struct fixture *fixture = context;
    fixture_open(fixture);
    assert_int_equal(offer(fixture, 0, 6000), 3000);
    raise(SIGKILL);
}

static void ids_outlive_retention_a_close_and_a_kill(void **state)
{
    struct fixture *fixture = fixture_start(
        state, WEIR_OPEN_THREADLESS,
        TOPIC(.when_full = WEIR_FULL_DROP_OLDEST, .max_bytes = 256 * KIB, .dedup_ids = 6000));
    assert_int_equal(offer(fixture, 0, 3000), 3000);
    assert_true(fixture_partition(fixture, "alarms", 0).start_offset > 1000);
    assert_int_equal(offer(fixture, 0, 3000), 0);
    fixture_close(fixture);
    assert_int_equal(process_wait(process_fork(flood_and_die, fixture)), SIGKILL);
    fixture_open(fixture);
    assert_int_equal(offer(fixture, 0, 6001), 1);
}

static void ids_outlive_rewriting(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS,
                                            TOPIC(.compression = WEIR_COMPRESSION_DEFLATE,
                                                  .segment_bytes = 64 * KIB, .dedup_ids = 3000));
    assert_int_equal(offer(fixture, 0, 3000), 3000);
    assert_ok(weir_bus_flush(fixture->bus, WEIR_LEVEL_DURABLE, PATIENCE_NS, &why));
    assert_eventually(
        (fixture_step(fixture), fixture_topic_info(fixture, "alarms").saved_bytes > 0));
    fixture_reopen(fixture);
    assert_int_equal(offer(fixture, 0, 3000), 0);
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", NULL);
    for (uint64_t number = 0; number < 3000; number++) {
        const struct weir_message message = traffic_next(consumer);
        size_t size = 0;
        assert_memory_equal(weir_message_dedup_id(&message, &size), &number, sizeof number);
        assert_int_equal(size, sizeof number);
    }
}

static void repeat_and_die(void *context)
{
    struct fixture *fixture = context;
    fixture_open(fixture);
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    for (uint64_t first = 0; first < 50; first += 10) {
        traffic_publish_ids(producer, first, 20);
        fixture_store(fixture);
    }
    traffic_publish_ids(producer, 50, 20);
    raise(SIGKILL);
}

static void kill_after_duplicates_gives_no_gap_and_no_repeat(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.dedup_ids = 100));
    fixture_close(fixture);
    assert_int_equal(process_wait(process_fork(repeat_and_die, fixture)), SIGKILL);
    fixture_open(fixture);
    fixture_store(fixture);
    assert_int_equal(offer(fixture, 0, 71), 1);
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", NULL);
    traffic_expect(consumer, 0, 71);
    traffic_expect_none(consumer);
}

static void checkpoint_unsynced_ids_and_die(void *context)
{
    struct fixture *fixture = context;
    fixture_open(fixture);
    assert_int_equal(offer(fixture, 10, 10), 10);
    fixture_topic(fixture, "other", NULL);
    raise(SIGKILL);
}

static void id_of_a_message_that_a_power_cut_took_is_forgotten(void **state)
{
    struct fixture *fixture = *state;
    fixture->options.sync_interval_ns = -1;
    fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.dedup_ids = 100));
    assert_int_equal(offer(fixture, 0, 10), 10);
    fixture_close(fixture);
    const struct path segment = scratch_find(fixture->store.text, "broker-0/alarms.*/0/*.seg");
    const struct path synced = scratch_join(fixture->root.text, "synced");
    scratch_copy(segment.text, synced.text);
    assert_int_equal(process_wait(process_fork(checkpoint_unsynced_ids_and_die, fixture)), SIGKILL);
    scratch_remove(segment.text);
    scratch_copy(synced.text, segment.text);
    seam_reboot();
    fixture_open(fixture);
    assert_int_equal(offer(fixture, 0, 10), 0);
    assert_int_equal(offer(fixture, 10, 10), 10);
}

static void id_of_a_failed_write_does_not_drop_its_retry(void **state)
{
    struct fixture *fixture = *state;
    fixture->options.append_mode = WEIR_APPEND_PWRITE;
    fixture_start(state, WEIR_OPEN_THREADLESS, TOPIC(.dedup_ids = 8));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    assert_int_equal(offer(fixture, 0, 8), 8);
    traffic_publish_ids(producer, 8, 6);
    seam_break(CALL_WRITE, ".seg", ENOSPC);
    assert_true(weir_producer_flush(producer, WEIR_LEVEL_STORED, 0, &why) < 0);
    seam_mend();
    fixture_store(fixture);
    assert_int_equal(offer(fixture, 6, 8), 0);
    traffic_expect(fixture_consumer(fixture, "alarms", NULL), 0, 14);
}

static void message_without_a_key_is_placed_by_its_id(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, TOPIC(.partitions = 5, .dedup_ids = 100));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", NULL);
    for (uint64_t number = 0; number < 50; number++) {
        traffic_publish_ids(producer, number, 1);
        assert_int_equal(traffic_next(consumer).partition,
                         weir_partition_of_key(&number, sizeof number, 5));
        traffic_publish(
            producer,
            ENVELOPE(.key = "door", .key_size = 4, .dedup_id = &number, .dedup_id_size = 7), number,
            1);
        assert_int_equal(traffic_next(consumer).partition, weir_partition_of_key("door", 4, 5));
    }
}

static void ids_keep_to_their_limits_and_stay_out_of_the_headers(void **state)
{
    static const char id[WEIR_MAX_DEDUP_ID_BYTES + 1] = "id";
    struct fixture *fixture = fixture_start(state, 0, TOPIC(.dedup_ids = 4));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    assert_refused(traffic_send(producer, ENVELOPE(.dedup_id = id), 0, 8, 0), WEIR_E_INVALID,
                   "dedup_id");
    assert_refused(traffic_send(producer, ENVELOPE(.dedup_id_size = 1), 0, 8, 0), WEIR_E_INVALID,
                   "dedup_id");
    struct weir_header header = {"unit", "bar", 3};
    struct weir_envelope envelope = *ENVELOPE(.headers = &header, .header_count = 1, .dedup_id = id,
                                              .dedup_id_size = sizeof id, .ttl_ns = SEAM_HOUR);
    assert_refused(traffic_send(producer, &envelope, 0, 8, 0), WEIR_E_LIMIT, "dedup_id");
    envelope.dedup_id_size--;
    traffic_publish(producer, &envelope, 0, 2);
    const struct weir_message message = traffic_next(fixture_consumer(fixture, "alarms", NULL));
    size_t size = 0;
    size_t position = 0;
    assert_memory_equal(weir_message_dedup_id(&message, &size), id, WEIR_MAX_DEDUP_ID_BYTES);
    assert_int_equal(size, WEIR_MAX_DEDUP_ID_BYTES);
    assert_int_equal(weir_message_header(&message, &position, &header), 1);
    assert_string_equal(header.name, "unit");
    assert_int_equal(weir_message_header(&message, &position, &header), 0);
    fixture_reopen(fixture);
    assert_int_equal(fixture_topic_info(fixture, "alarms").duplicates, 1);
    assert_refused(
        weir_topic_create(fixture->balancer, "large",
                          TOPIC(.partitions = 2, .dedup_ids = WEIR_MAX_DEDUP_IDS / 2 + 1), &why),
        WEIR_E_LIMIT, "dedup_ids");
}

static int64_t write_nothing(void *context, void *value, size_t capacity)
{
    (void)context;
    (void)value;
    (void)capacity;
    return 0;
}

static void structs_of_release_1_have_no_id_and_leave_the_option_alone(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, TOPIC(.dedup_ids = 4));
    struct weir_producer *producer = fixture_producer(fixture, "alarms");
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", NULL);
    const struct weir_envelope envelope = {.size = offsetof(struct weir_envelope, dedup_id),
                                           .dedup_id = "id",
                                           .dedup_id_size = 2,
                                           .ttl_ns = 1};
    traffic_publish(producer, &envelope, 0, 1);
    assert_ok(weir_producer_send(producer, &envelope, "", 0, 0, &why));
    assert_ok(weir_producer_serialize(producer, &envelope, write_nothing, NULL, 0, &why));
    for (int i = 0; i < 3; i++) {
        const struct weir_message message = traffic_next(consumer);
        assert_int_equal(message.kind, WEIR_KIND_MESSAGE);
        assert_int_equal(message.headers_size, 0);
        assert_null(weir_message_dedup_id(&message, NULL));
    }
    struct weir_topic_options options = {.size = offsetof(struct weir_topic_options, compression)};
    assert_ok(weir_topic_set(fixture->balancer, "alarms", &options, &why));
    options.size = sizeof options;
    assert_ok(weir_topic_get(fixture->balancer, "alarms", &options, &why));
    assert_int_equal(options.dedup_ids, 4);
}

static void duplicates_are_a_metric(void **state)
{
    static char text[64 * KIB];
    struct fixture *fixture = fixture_start(state, 0, TOPIC(.dedup_ids = 10));
    assert_int_equal(offer(fixture, 0, 7), 7);
    assert_int_equal(offer(fixture, 0, 7), 0);
    assert_ok(weir_bus_metrics(fixture->bus, text, sizeof text, &why));
    assert_non_null(strstr(text, "weir_topic_duplicates_total{topic=\"alarms\"} 7\n"));
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SEAM_TEST(window_is_exactly_the_latest_ids_of_each_partition),
        SEAM_TEST(ids_outlive_retention_a_close_and_a_kill),
        SEAM_TEST(ids_outlive_rewriting),
        SEAM_TEST(kill_after_duplicates_gives_no_gap_and_no_repeat),
        SEAM_TEST(id_of_a_message_that_a_power_cut_took_is_forgotten),
        SEAM_TEST(id_of_a_failed_write_does_not_drop_its_retry),
        SEAM_TEST(message_without_a_key_is_placed_by_its_id),
        SEAM_TEST(ids_keep_to_their_limits_and_stay_out_of_the_headers),
        SEAM_TEST(structs_of_release_1_have_no_id_and_leave_the_option_alone),
        SEAM_TEST(duplicates_are_a_metric),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
