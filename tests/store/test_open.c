/* Opening and closing: options, owners, readers beside the owner, and fork. */
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>

#include "fixture.h"
#include "process.h"
#include "seam.h"
#include "traffic.h"

#define BUS(...) SIZED(weir_bus_options, __VA_ARGS__)
#define BTRFS_MAGIC 0x9123683eU

static int try_open(const char *directory, const struct weir_bus_options *options)
{
    struct weir_bus *bus = NULL;
    int result = weir_bus_open(directory, options, &bus, &why);
    assert_int_equal(bus == NULL, result < 0);
    assert_ok(weir_bus_close(bus, NULL));
    return result;
}

static void flags_say_whether_the_store_must_exist(void **state)
{
    struct fixture *fixture = *state;
    const char *store = fixture->store.text;
    assert_refused(try_open(store, BUS(.flags = WEIR_OPEN_EXISTING)), WEIR_E_NOT_FOUND, store);
    assert_refused(try_open(store, BUS(.flags = WEIR_OPEN_READ_ONLY)), WEIR_E_NOT_FOUND, store);
    assert_refused(try_open(fixture->root.text, BUS(.flags = WEIR_OPEN_EXISTING)), WEIR_E_NOT_FOUND,
                   "");
    assert_int_equal(scratch_entries(fixture->root.text), 0);
    assert_ok(try_open(store, BUS(.flags = WEIR_OPEN_NEW)));
    assert_refused(try_open(store, BUS(.flags = WEIR_OPEN_NEW)), WEIR_E_EXISTS, store);
    assert_ok(try_open(store, BUS(.flags = WEIR_OPEN_EXISTING)));
    assert_ok(try_open(store, NULL));
}

static void bad_options_are_refused_and_make_no_file(void **state)
{
    struct fixture *fixture = *state;
    const char *const nameless[] = {NULL};
    const struct weir_bus_options *options[] = {
        &(struct weir_bus_options){0},
        BUS(.flags = 0x8000),
        BUS(.flags = WEIR_OPEN_NEW | WEIR_OPEN_EXISTING),
        BUS(.flags = WEIR_OPEN_NEW | WEIR_OPEN_READ_ONLY),
        BUS(.linger_ns = -1),
        BUS(.append_mode = 3),
        BUS(.broker_count = 1),
        BUS(.brokers = nameless, .broker_count = 1),
        BUS(.ring_directory = ""),
        BUS(.reserved = fixture),
    };
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        assert_refused(try_open(fixture->store.text, options[i]), WEIR_E_INVALID, "");
        assert_int_equal(scratch_entries(fixture->root.text), 0);
    }
    assert_refused(try_open(fixture->store.text, BUS(.budget_bytes = MIB - 1)), WEIR_E_LIMIT,
                   "1 MiB");
    assert_true(try_open(fixture->store.text, BUS(.brokers = fixture->broker_names,
                                                  .broker_count = WEIR_MAX_BROKERS + 1)) < 0);
    assert_int_equal(scratch_entries(fixture->root.text), 0);
}

static void store_that_could_not_be_made_leaves_its_brokers_free(void **state)
{
    struct fixture *fixture = *state;
    const struct path file = scratch_join(fixture->root.text, "file");
    scratch_write(file.text, "x", 1);
    fixture_use_brokers(fixture, 2);
    fixture->options.flags = WEIR_OPEN_NEW;
    fixture->options.ring_directory = file.text;
    assert_true(try_open(fixture->store.text, &fixture->options) < 0);
    assert_non_null(strstr(why.text, "cannot keep rings"));
    fixture->options.ring_directory = NULL;
    fixture_open(fixture);
}

static void store_of_brokers_alone_opens_only_once_it_is_recorded(void **state)
{
    static const char *const names[] = {"catalog.0", "catalog.1", "offsets.0", "offsets.1"};
    struct fixture *fixture = *state;
    fixture_use_brokers(fixture, 1);
    fixture_open(fixture);
    fixture_close(fixture);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        scratch_remove(scratch_join(fixture->store.text, names[i]).text);
        scratch_remove(scratch_join(fixture->brokers[0].text, names[i]).text);
    }
    seam_break(CALL_CREATE_FILE, "/catalog.", ENOSPC);
    assert_refused(try_open(fixture->store.text, &fixture->options), WEIR_E_NO_SPACE, "catalog");
    seam_mend();
    fixture_open(fixture);
}

static void commits_of_no_group_are_removed_and_foreign_files_are_not(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    const struct path stray = scratch_join(fixture->store.text, "rings/0123456789abcdef.cursors");
    const struct path stranger = scratch_join(fixture->store.text, "rings/my.cursors");
    scratch_write(stray.text, "x", 1);
    scratch_write(stranger.text, "x", 1);
    fixture_reopen(fixture);
    assert_false(scratch_exists(stray.text));
    assert_true(scratch_exists(stranger.text));
}

static void bad_directories_are_named_in_the_error(void **state)
{
    struct fixture *fixture = *state;
    struct path deep = scratch_join(fixture->root.text, "no/parent");
    char endless[2 * WEIR_PATH_SIZE] = "";
    assert_refused(try_open(NULL, NULL), WEIR_E_INVALID, "");
    assert_refused(try_open("", NULL), WEIR_E_INVALID, "");
    memset(endless, '/', sizeof endless - 1);
    memcpy(endless, fixture->root.text, strlen(fixture->root.text));
    assert_true(try_open(endless, NULL) < 0);
    assert_true(try_open(deep.text, NULL) < 0);
    assert_non_null(strstr(why.text, deep.text));
    scratch_write(fixture->store.text, "x", 1);
    assert_true(try_open(fixture->store.text, NULL) < 0);
    assert_non_null(strstr(why.text, fixture->store.text));
    assert_int_equal(scratch_entries(fixture->root.text), 1);
}

static void null_handles_are_errors_and_never_crashes(void **state)
{
    const char *topic = "alarms";
    struct fixture *fixture = fixture_start(state, 0, NULL);
    const int results[] = {
        weir_bus_open(fixture->brokers[0].text, NULL, NULL, NULL),
        weir_bus_flush(NULL, WEIR_LEVEL_STORED, 0, NULL),
        weir_bus_flush(fixture->bus, 0, 0, NULL),
        weir_bus_status(NULL, NULL),
        weir_bus_step(NULL, &(int64_t){0}, NULL),
        weir_bus_step(fixture->bus, &(int64_t){0}, NULL),
        weir_bus_fd(NULL, NULL),
        weir_bus_fd(fixture->bus, NULL),
        weir_bus_verify(NULL, NULL, NULL, NULL),
        weir_bus_get_stats(fixture->bus, NULL, NULL),
        weir_bus_metrics(NULL, NULL, 0, NULL),
        weir_bus_metrics(fixture->bus, NULL, 1, NULL),
        weir_topic_create(NULL, topic, NULL, NULL),
        weir_topic_get(fixture->balancer, topic, NULL, NULL),
        weir_topic_delete(fixture->balancer, NULL, NULL),
        weir_topic_list(NULL, NULL, 0, 0, NULL),
        weir_broker_list(NULL, NULL, 0, 0, NULL),
        weir_broker_rebalance(NULL, 0, NULL),
        weir_client_list(NULL, NULL, 0, 0, NULL),
        weir_group_list(NULL, NULL, 0, 0, NULL),
        weir_group_delete(fixture->balancer, NULL, NULL),
        weir_producer_open(NULL, topic, NULL, &(struct weir_producer *){NULL}, NULL),
        weir_producer_open(fixture->bus, topic, NULL, NULL, NULL),
        weir_producer_send(NULL, NULL, "x", 1, 0, NULL),
        weir_producer_commit(NULL, 0, NULL),
        weir_producer_flush(NULL, WEIR_LEVEL_STORED, 0, NULL),
        weir_producer_fd(NULL, NULL),
        weir_consumer_open(NULL, &topic, 1, NULL, &(struct weir_consumer *){NULL}, NULL),
        weir_consumer_open(fixture->bus, &topic, 1, NULL, NULL, NULL),
        traffic_poll(NULL, &(struct weir_message){0}, 1, 0),
        weir_consumer_commit(NULL, NULL),
        weir_consumer_seek(NULL, NULL, 0, WEIR_SEEK_END, 0, NULL),
        weir_consumer_stop_at(NULL, NULL, 0, 0, NULL),
        weir_consumer_fd(NULL, NULL),
        weir_consumer_get_stats(NULL, NULL, NULL),
    };
    for (size_t i = 0; i < COUNT_OF(results); i++) {
        if (results[i] != WEIR_E_INVALID) {
            fail_msg("call %zu gave %d", i, results[i]);
        }
    }
    assert_ok(weir_producer_close(NULL, NULL) + weir_consumer_close(NULL, NULL));
}

static void budget_and_ring_directory_are_kept(void **state)
{
    struct fixture *fixture = *state;
    struct path rings = scratch_join(fixture->root.text, "rings");
    assert_int_equal(fixture_stats(fixture_start(state, 0, NULL)).budget_bytes, 1024 * MIB);
    fixture->options.budget_bytes = 7 * MIB;
    fixture->options.ring_directory = rings.text;
    fixture_reopen(fixture);
    fixture->options = *BUS(.flags = 0);
    fixture_reopen(fixture);
    assert_int_equal(fixture_stats(fixture).budget_bytes, 7 * MIB);
    fixture_producer(fixture, "alarms");
    assert_true(scratch_disk_bytes(rings.text) >= FIXTURE_RING_BYTES);
}

static void store_can_be_moved_as_a_whole(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, 10);
    fixture_close(fixture);
    assert_int_equal(rename(fixture->store.text, fixture->brokers[0].text), 0);
    fixture->store = fixture->brokers[0];
    fixture_open(fixture);
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 10, 10);
    traffic_expect(fixture_consumer(fixture, "alarms", NULL), 0, 20);
}

static void open_and_stop(void *context)
{
    fixture_open(context);
    raise(SIGSTOP);
}

static void second_owner_is_busy_until_the_first_is_gone(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
    for (int i = 0; i < 2; i++) {
        assert_refused(try_open(fixture->store.text, NULL), WEIR_E_BUSY, fixture->store.text);
    }
    fixture_close(fixture);
    pid_t owner = process_fork(open_and_stop, fixture);
    assert_int_equal(process_wait(owner), SIGSTOP);
    seam_pass(SEAM_HOUR);
    int result = try_open(fixture->store.text, NULL);
    kill(owner, SIGKILL);
    assert_int_equal(process_wait(owner), SIGKILL);
    assert_int_equal(result, WEIR_E_BUSY);
    fixture_open(fixture);
}

static void brokers_of_a_live_store_cannot_be_taken_by_naming_them(void **state)
{
    struct fixture *fixture = *state;
    fixture_use_brokers(fixture, 1);
    fixture_start(state, 0, NULL);
    assert_true(try_open(scratch_join(fixture->root.text, "twin").text, &fixture->options) < 0);
    assert_int_equal(why.code, WEIR_E_BUSY);
}

struct family {
    struct fixture *fixture;
    struct weir_producer *producer;
    struct weir_consumer *consumer;
    atomic_bool is_over;
    uint64_t published;
};

static void *keep_publishing(void *context)
{
    struct family *family = context;
    while (!family->is_over && family->published < 200000) {
        family->published +=
            traffic_send(family->producer, NULL, family->published, 64, PATIENCE_NS) == WEIR_OK;
    }
    return NULL;
}

static void use_the_parents_handles(void *context)
{
    struct family *family = context;
    struct weir_bus *bus = family->fixture->bus;
    uint64_t writes = seam_count(SEAM_WRITES);
    const int results[] = {
        traffic_send(family->producer, NULL, 0, 8, WEIR_FOREVER),
        weir_producer_commit(family->producer, 8, NULL),
        weir_producer_flush(family->producer, WEIR_LEVEL_STORED, WEIR_FOREVER, NULL),
        traffic_poll(family->consumer, &(struct weir_message){0}, 1, WEIR_FOREVER),
        weir_consumer_commit(family->consumer, NULL),
        weir_topic_create(family->fixture->balancer, "child", NULL, NULL),
        weir_topic_list(family->fixture->balancer, NULL, 0, 0, NULL),
        weir_bus_flush(bus, WEIR_LEVEL_DURABLE, WEIR_FOREVER, NULL),
        weir_bus_status(bus, NULL),
    };
    for (size_t i = 0; i < COUNT_OF(results); i++) {
        assert_int_equal(results[i], WEIR_E_FORKED);
    }
    weir_producer_abort(family->producer);
    weir_consumer_release(family->consumer);
    assert_int_equal(weir_producer_close(family->producer, NULL), WEIR_E_FORKED);
    assert_int_equal(weir_consumer_close(family->consumer, NULL), WEIR_E_FORKED);
    assert_int_equal(weir_bus_close(bus, NULL), WEIR_E_FORKED);
    assert_int_equal(seam_count(SEAM_WRITES), writes);
}

static void child_of_a_fork_under_load_fails_cleanly(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    struct family family = {.fixture = fixture,
                            .producer = fixture_producer(fixture, "alarms"),
                            .consumer =
                                fixture_consumer(fixture, "alarms", CONSUMER(.group = "g"))};
    pthread_t thread = process_start_thread(keep_publishing, &family);
    int failures = 0;
    for (uint32_t i = 0; i < quick_or_long(10, 200); i++) {
        failures += process_wait(process_fork(use_the_parents_handles, &family)) != 0;
    }
    family.is_over = true;
    process_join(thread);
    assert_int_equal(failures, 0);
    assert_refused(try_open(fixture->store.text, NULL), WEIR_E_BUSY, "");
    traffic_expect(family.consumer, 0, family.published);
    traffic_expect_none(family.consumer);
}

static void stop(void *context)
{
    (void)context;
    raise(SIGSTOP);
}

static void child_does_not_keep_the_lock_alive(void **state)
{
    struct fixture *fixture = *state;
    fixture_use_brokers(fixture, 2);
    pid_t child = process_fork(stop, fixture_start(state, 0, NULL));
    assert_int_equal(process_wait(child), SIGSTOP);
    fixture_close(fixture);
    int result = weir_bus_open(fixture->store.text, NULL, &fixture->bus, &why);
    kill(child, SIGKILL);
    process_wait(child);
    assert_ok(result);
    assert_ok(weir_bus_status(fixture->bus, &why));
}

static void read_only_bus_refuses_every_change_and_writes_nothing(void **state)
{
    const char *topic = "alarms";
    struct fixture *fixture = fixture_start(state, 0, NULL);
    traffic_publish(fixture_producer(fixture, topic), NULL, 0, 100);
    fixture_close(fixture);
    uint64_t digest = scratch_digest(fixture->root.text);
    uint64_t activity = seam_count(SEAM_WRITES) + seam_count(SEAM_THREADS);
    fixture->options.flags = WEIR_OPEN_READ_ONLY;
    fixture_open(fixture);
    struct weir_balancer *balancer = fixture->balancer;
    const int results[] = {
        weir_topic_create(balancer, "other", NULL, NULL),
        weir_topic_set(balancer, topic, NULL, NULL),
        weir_topic_delete(balancer, topic, NULL),
        weir_group_reset(balancer, "g", topic, 0, WEIR_SEEK_END, 0, NULL),
        weir_group_delete(balancer, "g", NULL),
        weir_broker_add(balancer, fixture->brokers[0].text, 0, NULL),
        weir_broker_remove(balancer, 0, 0, NULL),
        weir_broker_rebalance(balancer, 0, NULL),
        weir_broker_promote(balancer, 0, NULL),
        weir_producer_open(fixture->bus, topic, NULL, &(struct weir_producer *){NULL}, NULL),
        weir_consumer_open(fixture->bus, &topic, 1, CONSUMER(.group = "g"),
                           &(struct weir_consumer *){NULL}, NULL),
    };
    for (size_t i = 0; i < COUNT_OF(results); i++) {
        assert_int_equal(results[i], WEIR_E_READ_ONLY);
    }
    traffic_expect(fixture_consumer(fixture, topic, NULL), 0, 100);
    assert_ok(weir_bus_verify(fixture->bus, NULL, NULL, &why));
    fixture_close(fixture);
    assert_int_equal(seam_count(SEAM_WRITES) + seam_count(SEAM_THREADS), activity);
    assert_int_equal(scratch_digest(fixture->root.text), digest);
}

static void read_only_bus_does_not_take_a_move_for_an_eviction(void **state)
{
    fixture_use_brokers(*state, 2);
    struct fixture *owner = fixture_start(state, 0, TOPIC(.segment_bytes = 4 * KIB));
    traffic_publish(fixture_producer(owner, "alarms"), NULL, 0, 1000);
    fixture_store(owner);
    struct fixture reader = {.store = owner->store, .options = *BUS(.flags = WEIR_OPEN_READ_ONLY)};
    fixture_open(&reader);
    struct weir_consumer *consumer = fixture_consumer(&reader, "alarms", NULL);
    const int home = __builtin_ctz(fixture_partition(owner, "alarms", 0).current_mask);
    assert_ok(weir_broker_remove(owner->balancer, (uint32_t)home, PATIENCE_NS, &why));
    struct weir_message message;
    assert_refused(weir_consumer_poll(consumer, &message, 1, sizeof message, 0, &why),
                   WEIR_E_OFFLINE, "alarms/0 moved");
    fixture_reopen(&reader);
    traffic_expect(fixture_consumer(&reader, "alarms", NULL), 0, 1000);
    fixture_close(&reader);
}

static void read_only_bus_follows_a_live_store_and_reports_being_overtaken(void **state)
{
    struct fixture *owner =
        fixture_start(state, 0, TOPIC(.when_full = WEIR_FULL_DROP_OLDEST, .max_bytes = 256 * KIB));
    struct weir_producer *producer = fixture_producer(owner, "alarms");
    struct fixture reader = {.store = owner->store, .options = *BUS(.flags = WEIR_OPEN_READ_ONLY)};
    fixture_open(&reader);
    struct weir_consumer *consumer = fixture_consumer(&reader, "alarms", NULL);
    for (uint64_t first = 0; first < 3000; first += 100) {
        traffic_publish(producer, NULL, first, 100);
        fixture_store(owner);
        traffic_expect(consumer, first, 100);
    }
    traffic_publish(producer, NULL, 3000, 5000);
    fixture_store(owner);
    for (uint64_t offset = 3000; offset < 8000;) {
        struct weir_message message = traffic_next(consumer);
        assert_int_equal(message.first_offset, offset);
        assert_true(message.kind == WEIR_KIND_GAP || traffic_number(&message) == offset);
        offset = message.next_offset;
    }
    assert_true(traffic_stats(consumer).lost > 0);
    fixture_close(&reader);
}

static void unsafe_filesystem_is_never_mapped_for_writing(void **state)
{
    struct fixture *fixture = *state;
    struct path rings = scratch_join(fixture->root.text, "rings");
    fixture->options.append_mode = WEIR_APPEND_MAPPED;
    fixture->options.ring_directory = rings.text;
    seam_set_filesystem(fixture->store.text, BTRFS_MAGIC);
    fixture_start(state, 0, NULL);
    traffic_publish(fixture_producer(fixture, "alarms"), NULL, 0, 3000);
    traffic_expect(fixture_consumer(fixture, "alarms", CONSUMER(.group = "g")), 0, 3000);
    assert_int_equal(process_mappings(fixture->store.text, "rw-s"), 0);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SEAM_TEST(flags_say_whether_the_store_must_exist),
        SEAM_TEST(bad_options_are_refused_and_make_no_file),
        SEAM_TEST(store_that_could_not_be_made_leaves_its_brokers_free),
        SEAM_TEST(store_of_brokers_alone_opens_only_once_it_is_recorded),
        SEAM_TEST(commits_of_no_group_are_removed_and_foreign_files_are_not),
        SEAM_TEST(bad_directories_are_named_in_the_error),
        SEAM_TEST(null_handles_are_errors_and_never_crashes),
        SEAM_TEST(budget_and_ring_directory_are_kept),
        SEAM_TEST(store_can_be_moved_as_a_whole),
        SEAM_TEST(second_owner_is_busy_until_the_first_is_gone),
        SEAM_TEST(brokers_of_a_live_store_cannot_be_taken_by_naming_them),
        SEAM_TEST(child_of_a_fork_under_load_fails_cleanly),
        SEAM_TEST(child_does_not_keep_the_lock_alive),
        SEAM_TEST(read_only_bus_refuses_every_change_and_writes_nothing),
        SEAM_TEST(read_only_bus_does_not_take_a_move_for_an_eviction),
        SEAM_TEST(read_only_bus_follows_a_live_store_and_reports_being_overtaken),
        SEAM_TEST(unsafe_filesystem_is_never_mapped_for_writing),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
