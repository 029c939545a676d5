/* The library as a guest: it leaves the host's descriptors, threads, signals and files alone. */
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fixture.h"
#include "process.h"
#include "seam.h"
#include "traffic.h"

#define SERVICE 65534U
#define STRANGER 65533U

static const char *const alarms = "alarms";

/* Leaves a ring, a cursors file and segments behind, in a bus that stays open. */
static void carry_messages(struct fixture *fixture)
{
    struct weir_consumer *consumer = fixture_consumer(fixture, alarms, CONSUMER(.group = "noc"));
    traffic_publish(fixture_producer(fixture, alarms), NULL, 0, 100);
    assert_ok(weir_bus_flush(fixture->bus, WEIR_LEVEL_DURABLE, WEIR_FOREVER, &why));
    traffic_expect(consumer, 0, 100);
    traffic_commit(consumer);
}

static void work_without_standard_streams(void *context)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        close(fd);
    }
    struct fixture *fixture = fixture_start(&context, WEIR_OPEN_THREADLESS, NULL);
    carry_messages(fixture);
    assert_ok(weir_bus_fd(fixture->bus, &why));
    assert_ok(weir_consumer_fd(fixture_consumer(fixture, alarms, NULL), &why));
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        assert_int_equal(fcntl(fd, F_GETFD), -1);
    }
}

static void no_descriptor_is_below_three(void **state)
{
    assert_int_equal(process_wait(process_fork(work_without_standard_streams, *state)), 0);
}

static void watch(int loop, int fd)
{
    struct epoll_event event = {.events = EPOLLIN};
    assert_int_equal(epoll_ctl(loop, EPOLL_CTL_ADD, assert_ok(fd), &event), 0);
}

static void descriptors_end_with_their_handles(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    const int loop = epoll_create1(EPOLL_CLOEXEC);
    for (int round = 0; round < 200; round++) {
        struct epoll_event event;
        struct weir_consumer *consumer = fixture_consumer(fixture, alarms, NULL);
        struct weir_producer *producer = fixture_producer(fixture, alarms);
        watch(loop, weir_consumer_fd(consumer, &why));
        watch(loop, weir_producer_fd(producer, &why));
        traffic_expect_none(consumer);
        traffic_publish(producer, NULL, 0, round == 199);
        assert_ok(weir_consumer_close(consumer, &why));
        assert_ok(weir_producer_close(producer, &why));
        assert_int_equal(epoll_wait(loop, &event, 1, 0), 0);
    }
    close(loop);
    assert_int_equal(process_descriptors("eventfd", ""), 0);
}

struct doomed {
    struct fixture *fixture;
    int failures;
    bool has_finished;
};

static void reach_cancellation_point(void *context, const struct weir_finding *finding)
{
    (void)context;
    (void)finding;
    pthread_testcancel();
}

static void deliver(void *context, struct weir_relay *relay, uint64_t first_ticket,
                    const struct weir_message *messages, size_t count, size_t stride)
{
    (void)context;
    (void)messages;
    (void)stride;
    pthread_testcancel();
    (void)weir_relay_acknowledge(relay, first_ticket, count, WEIR_SINK_DONE, NULL, NULL);
}

static int use_every_part(struct weir_bus *bus)
{
    struct weir_producer *producer = NULL;
    struct weir_consumer *consumer = NULL;
    struct weir_relay *relay = NULL;
    struct weir_message message;
    int failures = weir_producer_open(bus, alarms, NULL, &producer, NULL) < 0;
    failures += weir_consumer_open(bus, &alarms, 1, CONSUMER(.group = "noc"), &consumer, NULL) < 0;
    failures += weir_consumer_fd(consumer, NULL) < 0;
    failures += traffic_send(producer, NULL, 0, 8, WEIR_FOREVER) < 0;
    failures += traffic_poll(consumer, &message, 1, PATIENCE_NS) != 1;
    failures += weir_bus_flush(bus, WEIR_LEVEL_DURABLE, WEIR_FOREVER, NULL) < 0;
    for (uint32_t flags = 0; flags <= WEIR_RELAY_THREADLESS; flags += WEIR_RELAY_THREADLESS) {
        const struct weir_relay_options options = {
            .size = sizeof options, .flags = flags, .group = "up", .sink = deliver};
        failures += traffic_send(producer, NULL, 1, 8, WEIR_FOREVER) < 0;
        failures += weir_relay_open(bus, &alarms, 1, &options, &relay, NULL) < 0;
        failures += flags != 0 && weir_relay_step(relay, NULL, NULL) < 0;
        failures += weir_relay_stop(relay, PATIENCE_NS, NULL) < 0;
        failures += weir_relay_close(relay, NULL) < 0;
    }
    return failures + (weir_bus_verify(bus, NULL, NULL, NULL) < 0);
}

static void *work_while_cancelled(void *context)
{
    struct doomed *doomed = context;
    const struct weir_bus_options options = {.size = sizeof options,
                                             .on_finding = reach_cancellation_point};
    struct weir_bus *bus = NULL;
    pthread_cancel(pthread_self());
    doomed->failures = weir_bus_open(doomed->fixture->store.text, &options, &bus, NULL) < 0;
    doomed->failures += use_every_part(bus);
    doomed->failures += weir_bus_close(bus, NULL) < 0;
    doomed->has_finished = true;
    return NULL;
}

static void no_call_is_a_cancellation_point(void **state)
{
    struct doomed doomed = {.fixture = fixture_start(state, 0, NULL)};
    fixture_close(doomed.fixture);
    scratch_remove(scratch_join(doomed.fixture->store.text, "offsets.1").text);
    process_join(process_start_thread(work_while_cancelled, &doomed));
    assert_true(doomed.has_finished);
    assert_int_equal(doomed.failures, 0);
}

/* What nftw found below the directories that it was given. */
static struct {
    mode_t modes;
    uint32_t files;
    uint32_t not_the_services;
} census;

static int count_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)path;
    if (place->level > 0) {
        census.modes |= status->st_mode;
        census.files += kind == FTW_F;
        census.not_the_services += status->st_uid != SERVICE || status->st_gid != SERVICE;
    }
    return 0;
}

static void take_census(const struct fixture *fixture)
{
    memset(&census, 0, sizeof census);
    assert_int_equal(nftw(fixture->root.text, count_entry, 8, FTW_PHYS), 0);
    /* Metadata files, their mirrors, identities, a segment, a ring and cursors. */
    assert_true(census.files >= 13);
}

/* A store with its rings and its broker outside it, in a directory that the test made. */
static struct fixture *start_spread_out(void **state, mode_t mode, uid_t owner)
{
    static struct path rings;
    struct fixture *fixture = *state;
    rings = scratch_join(fixture->root.text, "rings");
    assert_int_equal(mkdir(fixture->store.text, mode), 0);
    assert_int_equal(chown(fixture->store.text, owner, owner == SERVICE ? SERVICE : getegid()), 0);
    fixture->options.ring_directory = rings.text;
    fixture_use_brokers(fixture, 1);
    return fixture_start(state, WEIR_OPEN_THREADLESS, NULL);
}

static void nothing_is_more_open_than_the_store(void **state)
{
    const mode_t mask = umask(0);
    struct fixture *fixture = start_spread_out(state, 0750, geteuid());
    carry_messages(fixture);
    umask(mask);
    take_census(fixture);
    assert_int_equal(census.modes & 0777, 0750);
}

static void ring_directory_follows_a_store_that_is_closed_off_later(void **state)
{
    struct fixture *fixture = start_spread_out(state, 0755, geteuid());
    const struct path directory = scratch_find(fixture->options.ring_directory, "*");
    struct stat status;
    scratch_write(scratch_join(directory.text, "keeps-the-directory").text, "", 0);
    assert_int_equal(chmod(directory.text, 0755), 0);
    assert_int_equal(chmod(fixture->store.text, 0700), 0);
    fixture_reopen(fixture);
    assert_int_equal(stat(directory.text, &status), 0);
    assert_int_equal(status.st_mode & 0777, 0700);
}

static void require_root(void)
{
    if (geteuid() != 0) {
        skip();
    }
}

static void files_that_root_makes_belong_to_the_owner_of_the_store(void **state)
{
    require_root();
    struct fixture *fixture = start_spread_out(state, 0700, SERVICE);
    carry_messages(fixture);
    take_census(fixture);
    assert_int_equal(census.not_the_services, 0);
}

static void ring_directory_of_another_user_is_refused(void **state)
{
    require_root();
    struct fixture *fixture = start_spread_out(state, 0700, SERVICE);
    const struct path directory = scratch_find(fixture->options.ring_directory, "*");
    scratch_write(scratch_join(directory.text, "keeps-the-directory").text, "", 0);
    fixture_close(fixture);
    assert_int_equal(chown(directory.text, STRANGER, STRANGER), 0);
    assert_refused(weir_bus_open(fixture->store.text, &fixture->options, &fixture->bus, &why),
                   WEIR_E_IO, "another user");
}

static void filesystem_without_fallocate_works(void **state)
{
    seam_break(CALL_FALLOCATE, NULL, EOPNOTSUPP);
    struct fixture *fixture = fixture_start(state, 0, NULL);
    carry_messages(fixture);
    /* Every block of a ring must be there before it is written through a mapping. */
    assert_true(scratch_disk_bytes(scratch_join(fixture->store.text, "rings").text) >=
                FIXTURE_RING_BYTES);
    fixture_close(fixture);
}

static void filesystem_without_directory_syncs_works(void **state)
{
    seam_break(CALL_SYNC_DIRECTORY, NULL, EINVAL);
    carry_messages(fixture_start(state, 0, NULL));
    fixture_close(*state);
}

static void work_under_a_file_limit(void *context)
{
    struct fixture *fixture = fixture_start(&context, WEIR_OPEN_THREADLESS, NULL);
    struct weir_producer *producer = NULL;
    process_limit(RLIMIT_FSIZE, 128 * KIB);
    assert_refused(weir_producer_open(fixture->bus, alarms, NULL, &producer, &why), WEIR_E_NO_SPACE,
                   "ulimit -f");
    traffic_publish(fixture_producer(fixture, alarms), NULL, 0, 200);
    fixture_store(fixture);
    traffic_expect(fixture_consumer(fixture, alarms, NULL), 0, 200);
}

static void file_size_limit_is_an_error_with_a_remedy_and_no_signal(void **state)
{
    assert_int_equal(process_wait(process_fork(work_under_a_file_limit, *state)), 0);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SEAM_TEST(no_descriptor_is_below_three),
        SEAM_TEST(descriptors_end_with_their_handles),
        SEAM_TEST(no_call_is_a_cancellation_point),
        SEAM_TEST(nothing_is_more_open_than_the_store),
        SEAM_TEST(ring_directory_follows_a_store_that_is_closed_off_later),
        SEAM_TEST(files_that_root_makes_belong_to_the_owner_of_the_store),
        SEAM_TEST(ring_directory_of_another_user_is_refused),
        SEAM_TEST(filesystem_without_fallocate_works),
        SEAM_TEST(filesystem_without_directory_syncs_works),
        SEAM_TEST(file_size_limit_is_an_error_with_a_remedy_and_no_signal),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
