/* Where the socket is, who gets in, and what it costs a bus that nobody calls. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "caller.h"
#include "process.h"
#include "seam.h"

#define STORE_USER 23456
#define OTHER_USER 23457

static int ask_stats(struct caller *caller)
{
    return caller_ask(caller, WIRE_HEAD(WEIR_CALL_BUS_GET_STATS, 0), NULL, NULL);
}

static void assert_is_served(struct fixture *fixture)
{
    struct caller *caller = caller_open(fixture);
    assert_ok(ask_stats(caller));
    assert_int_equal(caller->size, sizeof(struct weir_bus_stats));
    caller_close(caller);
}

static void socket_and_its_thread_come_only_with_the_flag(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    const uint64_t threads = seam_count(SEAM_LIVE_THREADS);
    assert_false(scratch_exists(caller_socket_path(fixture).text));
    fixture->options.flags = WEIR_OPEN_CONTROL;
    fixture_reopen(fixture);
    assert_int_equal(seam_count(SEAM_LIVE_THREADS), threads + 1);
    assert_is_served(fixture);
    fixture->options.flags = WEIR_OPEN_CONTROL | WEIR_OPEN_THREADLESS;
    fixture_reopen(fixture);
    assert_int_equal(seam_count(SEAM_LIVE_THREADS), 0);
    assert_is_served(fixture);
    fixture_close(fixture);
    assert_false(scratch_exists(caller_socket_path(fixture).text));
    fixture->options.flags = WEIR_OPEN_CONTROL | WEIR_OPEN_READ_ONLY;
    assert_refused(weir_bus_open(fixture->store.text, &fixture->options, &fixture->bus, &why),
                   WEIR_E_INVALID, "owns");
}

static void idle_bus_makes_no_wake_ups_even_with_clients_that_wait(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_CONTROL, NULL);
    assert_eventually(seam_is_quiet_for(1500 * WEIR_MILLISECOND));
    struct caller *silent = caller_open(fixture);
    struct caller *member = caller_join(fixture);
    while (caller_poll(member, &(struct weir_message){0}, 1) != 0) {
    }
    assert_eventually(seam_is_quiet_for(1500 * WEIR_MILLISECOND));
    caller_close(member);
    caller_close(silent);

    fixture->options.flags |= WEIR_OPEN_THREADLESS;
    fixture_reopen(fixture);
    assert_is_served(fixture);
    assert_eventually(fixture_step(fixture) < 0);
    assert_false(process_is_readable(assert_ok(weir_bus_fd(fixture->bus, &why)), 0));
}

static void path_may_be_longer_than_the_name_of_a_socket(void **state)
{
    struct fixture *fixture = *state;
    char name[201] = {0};
    fixture->store = scratch_join(fixture->root.text, memset(name, 'x', sizeof name - 1));
    assert_is_served(fixture_start(state, WEIR_OPEN_CONTROL, NULL));
}

static void open_and_die(void *context)
{
    fixture_open(context);
    raise(SIGKILL);
}

static void socket_that_a_kill_has_left_is_replaced_or_removed(void **state)
{
    struct fixture *fixture = *state;
    for (uint32_t serves = 0; serves < 2; serves++) {
        fixture->options.flags = WEIR_OPEN_CONTROL | WEIR_OPEN_THREADLESS;
        assert_int_equal(process_wait(process_fork(open_and_die, fixture)), SIGKILL);
        assert_int_equal(caller_connect(fixture), -ECONNREFUSED);
        fixture->options.flags = serves ? WEIR_OPEN_CONTROL : 0;
        fixture_open(fixture);
        assert_string_equal(fixture->findings, "");
        if (serves) {
            assert_is_served(fixture);
        } else {
            assert_int_equal(caller_connect(fixture), -ENOENT);
        }
        fixture_close(fixture);
    }
}

/* The kernel notes who has connected, so the process can then be root again. */
static int connect_as(const struct fixture *fixture, uid_t user)
{
    assert_int_equal(seteuid(user), 0);
    const int fd = caller_connect(fixture);
    assert_int_equal(seteuid(0), 0);
    return fd;
}

static void only_root_and_the_user_of_the_store_get_in(void **state)
{
    struct fixture *fixture = *state;
    if (geteuid() != 0) {
        print_message("only root can act as other users\n");
        skip();
    }
    assert_int_equal(chmod(fixture->root.text, 0755), 0);
    assert_int_equal(mkdir(fixture->store.text, 0755), 0);
    assert_int_equal(chown(fixture->store.text, STORE_USER, 0), 0);
    fixture_start(state, WEIR_OPEN_CONTROL | WEIR_OPEN_THREADLESS, NULL);
    assert_int_equal(connect_as(fixture, OTHER_USER), -EACCES);

    struct caller *caller = caller_open(fixture);
    close(caller->fd);
    caller->fd = connect_as(fixture, STORE_USER);
    assert_ok(ask_stats(caller));
    const struct path target = scratch_join(fixture->root.text, "backup");
    assert_refused(caller_ask(caller, WIRE_HEAD(WEIR_CALL_BACKUP_OPEN, 0), target.text, NULL),
                   WEIR_E_INVALID, "only root");
    assert_refused(caller_ask(caller, WIRE_HEAD(WEIR_CALL_BROKER_ADD, 0), target.text, NULL),
                   WEIR_E_INVALID, "only root");
    close(caller->fd);

    assert_int_equal(chmod(caller_socket_path(fixture).text, 0777), 0);
    caller->fd = connect_as(fixture, OTHER_USER);
    assert_refused(ask_stats(caller), WEIR_E_INVALID, "not user 23457");
    assert_int_equal(ask_stats(caller), HUNG_UP);
    caller_close(caller);
}

static void store_on_a_full_disk_opens_without_its_socket(void **state)
{
    struct fixture *fixture = fixture_start(state, 0, NULL);
    fixture_close(fixture);
    fixture->options.flags = WEIR_OPEN_CONTROL;
    seam_break(CALL_SET_ACCESS, NULL, ENOSPC);
    fixture_open(fixture);
    assert_non_null(strstr(fixture->findings, "cannot serve"));
}

static void open_that_fails_at_any_call_leaves_no_socket(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_CONTROL, NULL);
    uint64_t nth = 0;
    do {
        fixture_close(fixture);
        seam_fail((struct seam_fault){
            .filter = {CALL_OTHER | CALL_START_THREAD | CALL_ALLOCATE, NULL}, .nth = ++nth});
        const int result =
            weir_bus_open(fixture->store.text, &fixture->options, &fixture->bus, &why);
        seam_mend();
        assert_int_equal(scratch_exists(caller_socket_path(fixture).text), result == WEIR_OK);
    } while (seam_matched_calls() >= nth);
}

static void client_is_accepted_once_there_are_descriptors_again(void **state)
{
    struct fixture *fixture = fixture_start(state, WEIR_OPEN_CONTROL | WEIR_OPEN_THREADLESS, NULL);
    struct caller *caller = caller_open(fixture);
    seam_break(CALL_OTHER, NULL, EMFILE);
    assert_true(fixture_step(fixture) > 0);
    seam_mend();
    seam_pass(WEIR_SECOND);
    fixture_step(fixture);
    assert_ok(ask_stats(caller));
    caller_close(caller);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SEAM_TEST(socket_and_its_thread_come_only_with_the_flag),
        SEAM_TEST(idle_bus_makes_no_wake_ups_even_with_clients_that_wait),
        SEAM_TEST(path_may_be_longer_than_the_name_of_a_socket),
        SEAM_TEST(socket_that_a_kill_has_left_is_replaced_or_removed),
        SEAM_TEST(only_root_and_the_user_of_the_store_get_in),
        SEAM_TEST(store_on_a_full_disk_opens_without_its_socket),
        SEAM_TEST(open_that_fails_at_any_call_leaves_no_socket),
        SEAM_TEST(client_is_accepted_once_there_are_descriptors_again),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
