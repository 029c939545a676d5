/* Threads, children and readings of /proc. */
#include "process.h"

#include "fixture.h"

#include <arpa/inet.h>
#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXIT_SKIPPED 77
#define MAX_WORDS 48

/* By process_start, and not yet waited for. */
static struct {
    pid_t process;
    int input_fd;
} started[16];

pthread_t process_start_thread(void *(*run)(void *), void *context)
{
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, run, context), 0);
    return thread;
}

void process_join(pthread_t thread)
{
    assert_int_equal(pthread_join(thread, NULL), 0);
}

pid_t process_fork(void (*run)(void *), void *context)
{
    fflush(NULL);
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        /* Otherwise cmocka would go on to the next test, in both processes. */
        setenv("CMOCKA_TEST_ABORT", "1", 1);
        run(context);
        _exit(EXIT_SUCCESS);
    }
    return child;
}

int process_wait(pid_t child)
{
    int status = 0;
    assert_int_equal(waitpid(child, &status, WUNTRACED), child);
    if (WIFSTOPPED(status)) {
        return WSTOPSIG(status);
    }
    return WIFSIGNALED(status) ? WTERMSIG(status) : -WEXITSTATUS(status);
}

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

pid_t process_spawn(const char *const *words, int input_fd, int output_fd, bool has_terminal)
{
    char *arguments[MAX_WORDS + 1] = {NULL};
    for (size_t index = 0; index < MAX_WORDS && words[index] != NULL; index++) {
        /* exec changes nothing, whatever its prototype says. */
        memcpy(&arguments[index], &words[index], sizeof arguments[0]);
    }
    const pid_t child = fork();
    assert_true(child >= 0);
    if (child != 0) {
        return child;
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (has_terminal && (setsid() < 0 || ioctl(output_fd, TIOCSCTTY, 0) != 0)) {
        _exit(126);
    }
    if (dup2(input_fd, STDIN_FILENO) >= 0 && dup2(output_fd, STDOUT_FILENO) >= 0 &&
        dup2(output_fd, STDERR_FILENO) >= 0 && arguments[0] != NULL) {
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
    const int log_fd = open(log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    int input[2];
    assert_true(log_fd >= 0);
    assert_int_equal(pipe2(input, O_CLOEXEC), 0);
    started[place].process = process_spawn(words, input[0], log_fd, false);
    started[place].input_fd = input[1];
    close(input[0]);
    close(log_fd);
    return started[place].process;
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

int process_finish(pid_t process)
{
    int status = PROCESS_RUNNING;
    assert_eventually((status = process_status(process)) != PROCESS_RUNNING);
    return status;
}

void process_end(pid_t process, int signal_number)
{
    assert_true(process > 0);
    kill(started[place_of(process)].process, signal_number);
    process_finish(process);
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

uint64_t process_limit(process_resource resource, uint64_t limit)
{
    struct rlimit limits;
    assert_int_equal(getrlimit(resource, &limits), 0);
    uint64_t before = limits.rlim_cur;
    limits.rlim_cur = limit < limits.rlim_max ? limit : limits.rlim_max;
    assert_int_equal(setrlimit(resource, &limits), 0);
    return before;
}

uint32_t process_descriptors(const char *text, const char *other_text)
{
    uint32_t count = 0;
    DIR *directory = opendir("/proc/self/fd");
    if (directory == NULL) {
        fail_msg("cannot list %s", "/proc/self/fd");
        return 0;
    }
    for (struct dirent *entry; (entry = readdir(directory)) != NULL;) {
        char path[1024] = "";
        if (readlinkat(dirfd(directory), entry->d_name, path, sizeof path - 1) > 0) {
            count += strstr(path, text) != NULL && strstr(path, other_text) != NULL;
        }
    }
    closedir(directory);
    return count;
}

uint32_t process_mappings(const char *text, const char *other_text)
{
    char line[1024];
    uint32_t count = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    assert_non_null(maps);
    while (fgets(line, sizeof line, maps) != NULL) {
        count += strstr(line, text) != NULL && strstr(line, other_text) != NULL;
    }
    fclose(maps);
    return count;
}

uint64_t process_resident_bytes(void)
{
    char line[256] = "";
    FILE *pages = fopen("/proc/self/statm", "r");
    assert_non_null(pages);
    assert_non_null(fgets(line, sizeof line, pages));
    fclose(pages);
    return strtoull(line + strcspn(line, " "), NULL, 10) * (uint64_t)sysconf(_SC_PAGESIZE);
}

bool process_is_readable(int fd, int64_t timeout_ns)
{
    struct pollfd watch = {.fd = fd, .events = POLLIN};
    return poll(&watch, 1, (int)(timeout_ns / WEIR_MILLISECOND)) == 1;
}

uint64_t process_memory_bytes(pid_t process, const char *field)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/status", (int)process);
    const char *found = strstr(scratch_text(path), field);
    return found != NULL ? strtoull(found + strlen(field), NULL, 10) * KIB : 0;
}

int process_reserve_port(unsigned *port)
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
