/* Types to the weirctl that the variable WEIRCTL names, and reads what it prints. */
#ifndef TESTS_WEIRCTL_CHILD_H
#define TESTS_WEIRCTL_CHILD_H

#include <stdio.h>
#include <sys/types.h>

#include "buffer.h"
#include "process.h"

enum child_wiring {
    CHILD_PIPED,    /* a pipe in, and one out for both output and errors */
    CHILD_TERMINAL, /* a terminal for all three */
    CHILD_WATCHED,  /* a pipe in, and a terminal for output and errors */
};

struct child {
    pid_t id;
    int input;
    FILE *output;
    struct buffer heard; /* so far, with a NUL after it */
};

/* The child dies with the test, and the test dies if a child takes minutes. */
struct child child_start(enum child_wiring wiring, const char *const *words);

void child_type(const struct child *child, const char *text);

/* Reads until what was heard contains `text`. */
void child_await(struct child *child, const char *text);

/* Waits for the child to exit without reading from it, and returns its status. */
int child_reap(const struct child *child);

void child_hear_rest(struct child *child);

/* Reads to the end of the output, and returns the exit status. */
int child_finish(struct child *child);

void child_free(struct child *child);

/* Runs a command to its end, and fails the test unless it exits 0 and prints `expected`. */
void child_expect(const char *const *words, const char *expected);

#endif
