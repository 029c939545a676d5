#include "child.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tap.h"

#define STREAMS 2

struct run {
    char *const *arguments;
    int64_t timeout_ns;
    int stop_fd;
    struct tap *taps;
    size_t tap_count; /* 0 if the program shares the host's streams */
};

static bool write_all(int fd, const struct buffer *input)
{
    for (size_t written = 0; written < input->size;) {
        const ssize_t count = write(fd, input->bytes + written, input->size - written);

        if (count < 0 && errno != EINTR) {
            return false;
        }
        written += count > 0 ? (size_t)count : 0;
    }
    return true;
}

static int input_in_pipe(const struct buffer *input)
{
    int ends[2];

    if (input->size > INT_MAX || pipe2(ends, O_CLOEXEC) < 0) {
        return -1;
    }
    const bool fits = fcntl(ends[1], F_SETPIPE_SZ, (int)input->size) >= 0 &&
                      fcntl(ends[1], F_SETFL, O_NONBLOCK) == 0 && write_all(ends[1], input);

    close(ends[1]);
    if (!fits) {
        close(ends[0]);
        return -1;
    }
    return ends[0];
}

static int input_in_file(const struct buffer *input, struct weir_error *error)
{
    const int fd = memfd_create("batch", MFD_CLOEXEC);

    if (fd >= 0 && write_all(fd, input) && lseek(fd, 0, SEEK_SET) == 0) {
        return fd;
    }
    const int result = sink_fail_system(error, errno, "cannot prepare the program's input");

    if (fd >= 0) {
        close(fd);
    }
    return result;
}

/* The relay's thread blocks every signal, and the program must not inherit that. */
static void set_attributes(posix_spawnattr_t *attributes)
{
    sigset_t signals;

    sigemptyset(&signals);
    posix_spawnattr_setsigmask(attributes, &signals);
    sigaddset(&signals, SIGPIPE);
    posix_spawnattr_setsigdefault(attributes, &signals);
    posix_spawnattr_setpgroup(attributes, 0);
    posix_spawnattr_setflags(attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                             POSIX_SPAWN_SETPGROUP);
}

/* Returns 0 or an errno. */
static int spawn(const struct run *run, int input_fd, pid_t *child)
{
    char *const *arguments = run->arguments;
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;

    posix_spawnattr_init(&attributes);
    set_attributes(&attributes);
    posix_spawn_file_actions_init(&actions);
    int result = posix_spawn_file_actions_adddup2(&actions, input_fd, STDIN_FILENO);

    for (size_t index = 0; index < run->tap_count && result == 0; index++) {
        const struct tap *tap = &run->taps[index];

        result = posix_spawn_file_actions_adddup2(&actions, tap->program_fd, tap->stream);
    }
    if (result == 0) {
        result = posix_spawnp(child, arguments[0], &actions, &attributes, arguments, environ);
    }
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return result;
}

static void kill_and_reap(pid_t child)
{
    /* The second kill reaches a program that has left its process group. */
    kill(-child, SIGKILL);
    kill(child, SIGKILL);
    while (waitpid(child, NULL, 0) < 0 && errno == EINTR) {
    }
}

/* Waits for a while, or until there is output, which it takes. Returns whether to stop. */
static bool listen_to(const struct run *run, int timeout_ms)
{
    struct pollfd watched[1 + STREAMS] = {{.fd = run->stop_fd, .events = POLLIN}};

    for (size_t index = 0; index < run->tap_count; index++) {
        watched[1 + index] = (struct pollfd){.fd = run->taps[index].fd, .events = POLLIN};
    }
    if (poll(watched, 1 + run->tap_count, timeout_ms) <= 0) {
        return false;
    }
    for (size_t index = 0; index < run->tap_count; index++) {
        tap_read(&run->taps[index]);
    }
    return watched[0].revents != 0;
}

/* Polls, since SIGCHLD belongs to the host and older kernels have no pidfd. */
static int await_exit(const struct run *run, pid_t child, int *status, struct weir_error *error)
{
    const char *name = run->arguments[0];
    const int64_t deadline_ns = sink_deadline(run->timeout_ns);

    for (int looks = 0;; looks += looks < 800) {
        const pid_t ended = waitpid(child, status, WNOHANG);

        if (ended != 0) {
            return ended > 0 ? WEIR_OK : sink_fail_system(error, errno, "cannot wait for %s", name);
        }
        if (monotonic_ns() >= deadline_ns) {
            kill_and_reap(child);
            return sink_fail(error, WEIR_E_AGAIN, "%s was killed after its timeout of %g s", name,
                             (double)run->timeout_ns / (double)WEIR_SECOND);
        }
        if (listen_to(run, 1 + looks / 16)) {
            kill_and_reap(child);
            return sink_fail(error, WEIR_E_AGAIN, "%s was killed, as the sink is stopping", name);
        }
    }
}

static int judge_exit(const char *name, int status, int input_fd, struct weir_error *error)
{
    int unread = 0;

    if (WIFSIGNALED(status)) {
        return sink_fail(error, WEIR_E_IO, "%s died of signal %d", name, WTERMSIG(status));
    }
    if (WEXITSTATUS(status) != 0) {
        return sink_fail(error, WEIR_E_IO, "%s exited with %d", name, WEXITSTATUS(status));
    }
    if (ioctl(input_fd, FIONREAD, &unread) == 0 && unread > 0) {
        return sink_fail(error, WEIR_E_IO, "%s exited with 0 but left %d bytes of its input unread",
                         name, unread);
    }
    return WEIR_OK;
}

static int execute(const struct run *run, const struct buffer *input, struct weir_error *error)
{
    const char *name = run->arguments[0];
    const int pipe_fd = input_in_pipe(input);
    const int input_fd = pipe_fd >= 0 ? pipe_fd : input_in_file(input, error);
    pid_t child = 0;
    int status = 0;

    if (input_fd < 0) {
        return input_fd;
    }
    const int failure = spawn(run, input_fd, &child);
    int result = failure != 0 ? sink_fail_system(error, failure, "cannot run %s", name)
                              : await_exit(run, child, &status, error);

    if (result == WEIR_OK) {
        result = judge_exit(name, status, input_fd, error);
    }
    close(input_fd);
    return result;
}

int child_run(char *const *arguments, const struct buffer *input, int64_t timeout_ns, int stop_fd,
              struct weir_error *error)
{
    const struct run run = {.arguments = arguments, .timeout_ns = timeout_ns, .stop_fd = stop_fd};

    return execute(&run, input, error);
}

/* Standard output may be where the messages go, so losing that fails the run. */
static int judge_output(const struct run *run, size_t lines, struct weir_error *error)
{
    const char *name = run->arguments[0];
    const size_t matches = run->taps[0].matches + run->taps[1].matches;

    if (run->taps[0].failure != 0) {
        return sink_fail_system(error, run->taps[0].failure, "cannot pass on the output of %s",
                                name);
    }
    if (matches < lines) {
        return sink_fail(error, WEIR_E_IO,
                         "%s exited with 0 but confirmed %zu of %zu messages with \"%s\"", name,
                         matches, lines, run->taps[0].text);
    }
    return WEIR_OK;
}

int child_run_confirmed(char *const *arguments, const struct buffer *input, const char *text,
                        size_t lines, int64_t timeout_ns, int stop_fd, struct weir_error *error)
{
    struct tap taps[STREAMS] = {{.stream = STDOUT_FILENO}, {.stream = STDERR_FILENO}};
    const struct run run = {arguments, timeout_ns, stop_fd, taps, STREAMS};
    int failure = 0;

    for (size_t index = 0; index < STREAMS; index++) {
        taps[index].text = text;
        taps[index].stop_fd = stop_fd;
        taps[index].deadline_ns = sink_deadline(timeout_ns);
        const int opened = tap_open(&taps[index]);

        failure = opened != 0 ? opened : failure;
    }
    const int result = failure != 0
                           ? sink_fail_system(error, failure, "cannot read the program's output")
                           : execute(&run, input, error);

    tap_close(&taps[0]);
    tap_close(&taps[1]);
    return result == WEIR_OK ? judge_output(&run, lines, error) : result;
}
