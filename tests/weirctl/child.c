#include "child.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_WORDS 16
#define PATIENCE_SECONDS 200

/* As a pipe: the test reads from the first end, and the child has the second. */
static void open_terminal(int ends[2])
{
    ends[0] = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (ends[0] < 0) {
        print_message("this system has no pseudo-terminals\n");
        skip();
    }
    assert_int_equal(grantpt(ends[0]), 0);
    assert_int_equal(unlockpt(ends[0]), 0);
    char name[64];
    assert_int_equal(ptsname_r(ends[0], name, sizeof name), 0);
    ends[1] = open(name, O_RDWR | O_NOCTTY | O_CLOEXEC);
    assert_true(ends[1] >= 0);
}

static pid_t spawn(const char *const *words, int input, int output, bool has_terminal)
{
    const char *line[MAX_WORDS] = {getenv("WEIRCTL")};
    assert_non_null(line[0]);
    for (size_t count = 0; words[count] != NULL && count < MAX_WORDS - 2; count++) {
        line[count + 1] = words[count];
    }
    return process_spawn(line, input, output, has_terminal);
}

struct child child_start(enum child_wiring wiring, const char *const *words)
{
    int input[2];
    int output[2];
    if (wiring == CHILD_PIPED) {
        assert_int_equal(pipe2(output, O_CLOEXEC), 0);
    } else {
        open_terminal(output);
    }
    if (wiring == CHILD_TERMINAL) {
        input[0] = fcntl(output[1], F_DUPFD_CLOEXEC, 0);
        input[1] = fcntl(output[0], F_DUPFD_CLOEXEC, 0);
    } else {
        assert_int_equal(pipe2(input, O_CLOEXEC), 0);
    }
    (void)alarm(PATIENCE_SECONDS);
    const struct child child = {.id = spawn(words, input[0], output[1], wiring != CHILD_PIPED),
                                .input = input[1],
                                .output = fdopen(output[0], "r")};
    assert_non_null(child.output);
    (void)close(input[0]);
    (void)close(output[1]);
    return child;
}

void child_type(const struct child *child, const char *text)
{
    assert_int_equal(write(child->input, text, strlen(text)), strlen(text));
}

/* Returns false at the end of the output. */
static bool hear(struct child *child)
{
    const int byte = getc(child->output);
    if (byte != EOF) {
        buffer_add_byte(&child->heard, (char)byte);
    }
    assert_non_null(buffer_reserve(&child->heard, 1));
    child->heard.bytes[child->heard.size] = '\0';
    return byte != EOF;
}

void child_await(struct child *child, const char *text)
{
    while (child->heard.size == 0 || strstr(child->heard.bytes, text) == NULL) {
        if (!hear(child)) {
            fail_msg("expected '%s' in: %s", text, child->heard.bytes);
        }
    }
}

int child_reap(const struct child *child)
{
    const int result = process_wait(child->id);
    assert_true(result <= 0);
    return -result;
}

void child_hear_rest(struct child *child)
{
    while (hear(child)) {
    }
}

int child_finish(struct child *child)
{
    child_hear_rest(child);
    return child_reap(child);
}

void child_free(struct child *child)
{
    (void)close(child->input);
    if (child->output != NULL) {
        (void)fclose(child->output);
    }
    buffer_free(&child->heard);
}

void child_expect(const char *const *words, const char *expected)
{
    struct child child = child_start(CHILD_PIPED, words);
    const int status = child_finish(&child);
    if (status != 0 || strstr(child.heard.bytes, expected) == NULL) {
        fail_msg("%s exited %d without '%s' in: %s", words[0], status, expected, child.heard.bytes);
    }
    child_free(&child);
}
