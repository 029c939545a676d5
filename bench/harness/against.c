/* The two programs share a socket, and the one that is not running is blocked in reading it. */
#include "harness/against.h"

#include "harness/trial.h"

#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* Defined by the build of the second program. */
#ifndef BENCH_REVISION
#define BENCH_REVISION ""
#endif

enum signal {
    SIGNAL_RUN,
    SIGNAL_TURN_ENDED,
    SIGNAL_CASE_ENDED
};

static int other_fd = -1;
static unsigned turns;

bool against_is_second(void)
{
    return BENCH_REVISION[0] != '\0';
}

static void send_bytes(const void *bytes, size_t size)
{
    require(send(other_fd, bytes, size, MSG_NOSIGNAL) == (ssize_t)size, "write to",
            "the other revision's program");
}

static void receive_bytes(void *bytes, size_t size)
{
    if (recv(other_fd, bytes, size, MSG_WAITALL) != (ssize_t)size) {
        if (against_is_second()) {
            _exit(0); /* The first program has ended, and has said why. */
        }
        fail("the run of the revision given to --against failed");
    }
}

static void send_signal(enum signal signal)
{
    send_bytes(&signal, sizeof signal);
}

static void await_signal(enum signal expected)
{
    enum signal signal;
    receive_bytes(&signal, sizeof signal);
    if (signal != expected) {
        fail("the programs of the two revisions are out of step");
    }
}

void against_start(const char *program, char *const *arguments, const struct path *work)
{
    int ends[2];
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0, "make", "a socket");
    if (trial_fork() == 0) {
        require(dup2(ends[1], STDIN_FILENO) >= 0 && execv(program, arguments) == 0, "run", program);
    }
    close(ends[1]);
    other_fd = ends[0];
    send_bytes(work, sizeof *work);
}

struct path against_follow(void)
{
    struct path work;
    other_fd = STDIN_FILENO;
    receive_bytes(&work, sizeof work);
    await_signal(SIGNAL_RUN);
    return work;
}

/*
 * The order is AB BA BA AB and so on (Thue-Morse). Plain alternation would give a step of a sweep
 * the same order in every round, if the sweep has an even number of steps.
 */
static bool second_goes_first(void)
{
    return __builtin_parity(turns) != 0;
}

static void let_second_run(enum signal until)
{
    send_signal(SIGNAL_RUN);
    await_signal(until);
}

void against_begin_turn(void)
{
    if (other_fd >= 0 && !against_is_second() && second_goes_first()) {
        let_second_run(SIGNAL_TURN_ENDED);
    }
}

void against_end_turn(void)
{
    if (against_is_second()) {
        send_signal(SIGNAL_TURN_ENDED);
        await_signal(SIGNAL_RUN);
    } else if (other_fd >= 0 && !second_goes_first()) {
        let_second_run(SIGNAL_TURN_ENDED);
    }
    turns++;
}

static void send_rows(const struct sheet *sheet)
{
    send_signal(SIGNAL_CASE_ENDED);
    send_bytes(&sheet->row_count, sizeof sheet->row_count);
    for (size_t index = 0; index < sheet->row_count; index++) {
        struct row row = sheet->rows[index];
        const size_t length = strlen(row.system);
        snprintf(row.system + length, sizeof row.system - length, "@%s", BENCH_REVISION);
        send_bytes(&row, sizeof row);
        if (row.latency != NULL) {
            send_bytes(row.latency, sizeof *row.latency);
        }
    }
}

static void receive_rows(struct sheet *sheet)
{
    size_t count;
    receive_bytes(&count, sizeof count);
    sheet->rows = reallocate(sheet->rows, sheet->row_count + count + 1, sizeof *sheet->rows);
    for (; count > 0; count--) {
        struct row *row = &sheet->rows[sheet->row_count++];
        receive_bytes(row, sizeof *row);
        if (row->latency != NULL) {
            row->latency = allocate(1, sizeof *row->latency);
            receive_bytes(row->latency, sizeof *row->latency);
        }
    }
}

void against_merge(struct sheet *sheet)
{
    if (against_is_second()) {
        send_rows(sheet);
        await_signal(SIGNAL_RUN);
    } else if (other_fd >= 0) {
        let_second_run(SIGNAL_CASE_ENDED);
        receive_rows(sheet);
    }
}
