#include "process.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXIT_SKIPPED 77
#define MAX_WORDS 48

static struct {
    pid_t process;
    int input_fd;
} started[16];

struct path process_need(const char *program)
{
    const char *path = getenv("PATH");
    char directories[8192];
    char *rest = NULL;

    snprintf(directories, sizeof directories, "%s:/usr/sbin", path != NULL ? path : "");
    for (const char *directory = strtok_r(directories, ":", &rest); directory != NULL;
         directory = strtok_r(NULL, ":", &rest)) {
        const struct path candidate = scratch_join(directory, program);

        if (access(candidate.text, X_OK) == 0) {
            return candidate;
        }
    }
    printf("skipped: %s is not installed (Debian's package has that name)\n", program);
    exit(EXIT_SKIPPED);
}

static void become(const char *const *words, int input_fd, const char *log)
{
    const int log_fd = open(log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    char *arguments[MAX_WORDS + 1] = {NULL};

    for (size_t index = 0; index < MAX_WORDS && words[index] != NULL; index++) {
        memcpy(&arguments[index], &words[index], sizeof(char *));
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (log_fd >= 0 && arguments[0] != NULL) {
        dup2(input_fd, STDIN_FILENO);
        dup2(log_fd, STDOUT_FILENO);
        dup2(log_fd, STDERR_FILENO);
        execv(arguments[0], arguments);
    }
    _exit(127);
}

static size_t place_of(pid_t process)
{
    size_t place = 0;

    while (place < COUNT_OF(started) - 1 && started[place].process != process) {
        place++;
    }
    assert_int_equal(started[place].process, process);
    return place;
}

pid_t process_start(const char *const *words, const char *log)
{
    const size_t place = place_of(0);
    int input[2];

    assert_int_equal(pipe2(input, O_CLOEXEC), 0);
    const pid_t process = fork();

    if (process == 0) {
        become(words, input[0], log);
    }
    assert_true(process > 0);
    close(input[0]);
    started[place].process = process;
    started[place].input_fd = input[1];
    return process;
}

int process_status(pid_t process)
{
    const size_t place = place_of(process);
    int status = 0;

    if (waitpid(process, &status, WNOHANG) != process) {
        return PROCESS_RUNNING;
    }
    close(started[place].input_fd);
    started[place].process = 0;
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

int process_wait(pid_t process)
{
    int status = PROCESS_RUNNING;

    assert_eventually((status = process_status(process)) != PROCESS_RUNNING);
    return status;
}

void process_end(pid_t process, int signal_number)
{
    assert_true(process > 0);
    kill(started[place_of(process)].process, signal_number);
    process_wait(process);
}

int process_tear_down(void **state)
{
    for (size_t place = 0; place < COUNT_OF(started); place++) {
        if (started[place].process != 0) {
            process_end(started[place].process, SIGKILL);
        }
    }
    return fixture_tear_down(state);
}

const char *text_of(const char *path)
{
    static struct buffer text;
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    char chunk[8192];

    buffer_clear(&text);
    if (fd >= 0) {
        for (ssize_t count = 0; (count = read(fd, chunk, sizeof chunk)) > 0;) {
            buffer_add(&text, chunk, (size_t)count);
        }
        close(fd);
    }
    buffer_add(&text, "", 1);
    assert_false(text.has_failed);
    return text.bytes;
}

uint64_t process_memory_bytes(pid_t process, const char *field)
{
    char path[64];

    snprintf(path, sizeof path, "/proc/%d/status", (int)process);
    const char *found = strstr(text_of(path), field);

    return found != NULL ? strtoull(found + strlen(field), NULL, 10) * KIB : 0;
}

int reserve_port(unsigned *port)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    const int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    const int on = 1;

    assert_true(fd >= 0);
    assert_int_equal(bind(fd, (struct sockaddr *)&address, size), 0);
    assert_int_equal(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on), 0);
    assert_int_equal(getsockname(fd, (struct sockaddr *)&address, &size), 0);
    *port = ntohs(address.sin_port);
    return fd;
}
