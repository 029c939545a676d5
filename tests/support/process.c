/* Threads, children and readings of /proc. */
#include "process.h"

#include <dirent.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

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
