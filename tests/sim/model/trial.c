#include "trial.h"

#include <ftw.h>
#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define HANG_SECONDS 600
#define TEXT_SIZE 1024

bool trial_aborts;
void (*trial_on_trace)(const char *text);
void (*trial_on_failure)(const char *check, const char *text);

static char description[256];
static char scratch[TRIAL_PATH_SIZE];

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status;
    (void)type;
    return walk->level > 0 ? remove(path) : 0;
}

void trial_empty_directory(const char *directory)
{
    REQUIRE(nftw(directory, remove_entry, 8, FTW_DEPTH | FTW_PHYS) == 0, "cannot empty %s",
            directory);
}

static void remove_scratch(void)
{
    trial_empty_directory(scratch);
    rmdir(scratch);
}

static bool make_scratch(const char *parent)
{
    snprintf(scratch, sizeof scratch, "%s/weir-crash-XXXXXX", parent);
    return mkdtemp(scratch) != NULL;
}

const char *trial_directory(void)
{
    if (scratch[0] == '\0') {
        REQUIRE(make_scratch("/dev/shm") || make_scratch("/tmp"),
                "cannot make a scratch directory");
        REQUIRE(atexit(remove_scratch) == 0, "cannot register the clean-up");
    }
    trial_empty_directory(scratch);
    return scratch;
}

void trial_describe(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(description, sizeof description, format, arguments);
    va_end(arguments);
    trial_trace("== %s", description);
    alarm(HANG_SECONDS);
}

bool trial_is_tracing(void)
{
    return getenv("WEIR_TRACE") != NULL;
}

void trial_trace(const char *format, ...)
{
    if (trial_on_trace == NULL && !trial_is_tracing()) {
        return;
    }
    char text[TEXT_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (trial_on_trace != NULL) {
        trial_on_trace(text);
    } else {
        fprintf(stderr, "%s\n", text);
    }
}

__attribute__((format(printf, 2, 0))) static _Noreturn void
report(const char *check, const char *format, va_list arguments)
{
    char text[TEXT_SIZE];
    vsnprintf(text, sizeof text, format, arguments);
    if (trial_on_failure != NULL) {
        trial_on_failure(check, text);
    } else {
        fprintf(stderr, "broken: %s\n  in %s\n  WEIR_SEED=%" PRIu64 "; the files are left in %s\n",
                text, description, dice_seed(), scratch);
    }
    fflush(NULL);
    if (trial_aborts) {
        abort();
    }
    _exit(TRIAL_BROKEN);
}

void trial_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    report("harness", format, arguments);
}

static bool is_skipped(const char *check)
{
    const char *list = getenv("WEIR_SKIP_CHECKS");
    while (list != NULL && *list != '\0') {
        const size_t length = strcspn(list, ",");
        if (length == strlen(check) && strncmp(list, check, length) == 0) {
            return true;
        }
        list += length + (list[length] == ',');
    }
    return false;
}

void trial_break(const char *check, const char *format, ...)
{
    if (!is_skipped(check)) {
        va_list arguments;
        va_start(arguments, format);
        report(check, format, arguments);
    }
}

int trial_succeed(int result, const struct weir_error *error, const char *call)
{
    REQUIRE(result >= 0, "%s: %s: %s", call, weir_code_text(result), error->text);
    return result;
}

void *trial_resize(void *memory, size_t size)
{
    void *resized = realloc(memory, size > 0 ? size : 1);
    REQUIRE(resized != NULL, "the test is out of memory");
    return resized;
}

int trial_in_child(void (*work)(void *), void *context)
{
    fflush(NULL);
    const pid_t child = fork();
    REQUIRE(child >= 0, "cannot fork");
    if (child == 0) {
        /* cmocka would catch these, and carry on with the next test in the child. */
        static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGSYS};
        for (size_t i = 0; i < sizeof faults / sizeof faults[0]; i++) {
            signal(faults[i], SIG_DFL);
        }
        alarm(HANG_SECONDS);
        work(context);
        _exit(0);
    }
    int status = 0;
    REQUIRE(waitpid(child, &status, 0) == child, "cannot wait for the child");
    return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}
