#include "runner.h"

#include <ctype.h>
#include <inttypes.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "life.h"
#include "trial.h"

#define MOST_JOBS 64
#define HANG_SECONDS 300
#define KIND_LETTERS 36

struct job {
    pid_t child; /* 0 if it is free */
    struct path directory;
    struct record *record;
};

static volatile sig_atomic_t is_interrupted;

void runner_interrupt(int signal_number)
{
    is_interrupted = signal_number;
}

/* Only one thread runs at a time, and handing over is much quicker on one processor. */
static void keep_to_one_processor(uint32_t job, uint32_t jobs)
{
    cpu_set_t allowed;
    size_t chosen = (size_t)sched_getcpu();
    if (jobs > 1 && sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
        uint32_t skipped = job % (uint32_t)CPU_COUNT(&allowed);
        for (chosen = 0; !CPU_ISSET(chosen, &allowed) || skipped-- > 0; chosen++) {
        }
    }
    CPU_ZERO(&allowed);
    CPU_SET(chosen, &allowed);
    (void)sched_setaffinity(0, sizeof allowed, &allowed);
}

static void start_job(const struct run *run, struct job *jobs, uint32_t index, uint64_t seed)
{
    struct job *job = &jobs[index];
    *job->record = (struct record){.seed = seed};
    trial_empty_directory(job->directory.text);
    fflush(NULL);
    job->child = fork();
    REQUIRE(job->child >= 0, "cannot fork");
    if (job->child == 0) {
        keep_to_one_processor(index, run->jobs);
        REQUIRE(chdir(job->directory.text) == 0, "cannot enter %s", job->directory.text);
        record_begin(job->record, run->is_quiet);
        alarm(HANG_SECONDS);
        life_run_seed(seed, run->ignored_syncs);
        _exit(0);
    }
}

static void add_tally(struct record *sum, const struct tally *tally)
{
    struct tally *total = sum->tallies;
    while (total->name != NULL && strcmp(total->name, tally->name) != 0) {
        REQUIRE(++total < sum->tallies + MOST_TALLIES, "there are too many tallies");
    }
    total->name = tally->name;
    total->count += tally->count;
}

static const char *skip_numbers(const char *text)
{
    while (isdigit((unsigned char)*text)) {
        text++;
    }
    return text;
}

static bool is_same_kind(const struct record *left, const struct record *right)
{
    const char *one = skip_numbers(left->failure);
    const char *other = skip_numbers(right->failure);
    for (uint32_t i = 0; i < KIND_LETTERS && *one == *other && *one != '\0'; i++) {
        one = skip_numbers(one + 1);
        other = skip_numbers(other + 1);
    }
    return strcmp(left->check, right->check) == 0 &&
           (*one == *other || one - left->failure >= KIND_LETTERS);
}

static void add_failure(struct totals *totals, const struct record *record)
{
    struct failure *failure = totals->failures;
    while (failure < totals->failures + MOST_FAILURES - 1 && failure->first != NULL &&
           !is_same_kind(failure->first, record)) {
        failure++;
    }
    if (failure->first == NULL) {
        failure->first = memcpy(trial_resize(NULL, sizeof *record), record, sizeof *record);
    }
    failure->count++;
    totals->failed_seeds++;
}

static void add_record(struct totals *totals, struct record *record, int status)
{
    totals->seeds++;
    totals->sum.digest += record->digest;
    totals->sum.crashes += record->crashes;
    totals->sum.points += record->points;
    for (size_t i = 0; i < MOST_TALLIES && record->tallies[i].name != NULL; i++) {
        add_tally(&totals->sum, &record->tallies[i]);
    }
    if (status != 0 && record->check[0] == '\0') {
        snprintf(record->check, sizeof record->check, "signal");
        snprintf(record->failure, sizeof record->failure, "the child ended with status %#x",
                 status);
    }
    if (status != 0) {
        add_failure(totals, record);
    }
}

/* Returns false if no job is running. */
static bool finish_job(const struct run *run, struct job *jobs, uint32_t count,
                       struct totals *totals)
{
    int status = 0;
    const pid_t child = wait(&status);
    for (struct job *job = jobs; job < jobs + count && child > 0; job++) {
        if (job->child == child) {
            job->child = 0;
            add_record(totals, job->record, status);
            if (status != 0 && run->goes_on) {
                fprintf(stderr, "seed %" PRIu64 " fails: %s\n", job->record->seed,
                        job->record->check);
            }
        }
    }
    return child > 0;
}

void runner_run(const struct run *run, struct totals *totals)
{
    struct job jobs[MOST_JOBS] = {{0}};
    const uint32_t count = run->jobs < MOST_JOBS ? run->jobs : MOST_JOBS;
    const size_t size = count * sizeof(struct record);
    struct record *records =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    REQUIRE(records != MAP_FAILED, "cannot map the records");
    const char *scratch = trial_directory();
    for (uint32_t i = 0; i < count; i++) {
        jobs[i].record = &records[i];
        snprintf(jobs[i].directory.text, sizeof jobs[i].directory.text, "%s/%u", scratch, i);
        REQUIRE(mkdir(jobs[i].directory.text, 0777) == 0, "cannot make a scratch directory");
    }
    *totals = (struct totals){0};
    uint64_t started = 0;
    do {
        for (uint32_t i = 0; i < count && (run->goes_on || totals->failed_seeds == 0); i++) {
            if (jobs[i].child == 0 && started < run->seeds && !is_interrupted) {
                start_job(run, jobs, i, run->first_seed + started++);
            }
        }
    } while (finish_job(run, jobs, count, totals));
    munmap(records, size);
}

static int compare_tallies(const void *left, const void *right)
{
    return strcmp(((const struct tally *)left)->name, ((const struct tally *)right)->name);
}

static void print_tallies(const struct record *sum)
{
    struct tally tallies[MOST_TALLIES];
    size_t count = 0;
    for (; count < MOST_TALLIES && sum->tallies[count].name != NULL; count++) {
        tallies[count] = sum->tallies[count];
    }
    qsort(tallies, count, sizeof *tallies, compare_tallies);
    for (size_t i = 0; i < count; i++) {
        printf("%12" PRIu64 "  %s\n", tallies[i].count, tallies[i].name);
    }
}

void runner_print(const struct totals *totals, bool shows_tallies)
{
    if (shows_tallies) {
        print_tallies(&totals->sum);
    }
    for (size_t i = 0; i < MOST_FAILURES && totals->failures[i].first != NULL; i++) {
        const struct record *first = totals->failures[i].first;
        printf("%" PRIu64 " failed like seed %" PRIu64 ": %s: %s\n", totals->failures[i].count,
               first->seed, first->check, first->failure);
    }
    printf("%" PRIu64 " seeds, %" PRIu64 " failed; %" PRIu64 " crashes, %" PRIu64
           " points, digest %016" PRIx64 "\n",
           totals->seeds, totals->failed_seeds, totals->sum.crashes, totals->sum.points,
           totals->sum.digest);
}

void runner_free(struct totals *totals)
{
    for (size_t i = 0; i < MOST_FAILURES; i++) {
        free(totals->failures[i].first);
    }
}
