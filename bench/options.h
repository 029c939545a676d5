/* The command line. */
#ifndef BENCH_OPTIONS_H
#define BENCH_OPTIONS_H

#include "cases/cases.h"

#define MAX_CHOSEN 64

struct options {
    struct settings settings;
    bool is_json;
    bool wants_help;
    const char *directory;
    const char *output;
    const char *docs;
    const char *against;         /* a revision, or NULL */
    const char *against_program; /* this program as bench/run has built it for that revision */
    char *const *arguments;      /* of main */
    const struct bench_case *chosen[MAX_CHOSEN];
    size_t chosen_count;
};

/* Ends the process after --help, and with status 2 at a mistake. */
void options_parse(struct options *options, char *const *arguments);

#endif
