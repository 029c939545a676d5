#include "rehearsal.h"

#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "clock.h"

#define SAMPLE_NS (10 * WEIR_MILLISECOND)
#define THREADS (ROLE_COUNT + 1)

static sigset_t stop_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGPIPE);
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) {
        sigaddset(&signals, SIGHUP);
    }
    return signals;
}

static void take_sample(struct rehearsal *rehearsal)
{
    struct run *run = &rehearsal->run;
    struct weir_bus_stats stats = {.size = sizeof stats};
    struct sample sample = {.at_ns = run_now(run), .published = run->published};
    if (weir_bus_get_stats(run->bus, &stats, NULL) == WEIR_OK) {
        sample.disk_bytes = stats.used_bytes;
        sample.budget_bytes = stats.budget_bytes;
    }
    if (sample.disk_bytes > rehearsal->peak_disk_bytes) {
        rehearsal->peak_disk_bytes = sample.disk_bytes;
    }
    sample.saved_bytes = run->options->compresses ? store_saved_bytes(run->bus) : 0;
    if (sample.saved_bytes > rehearsal->peak_saved_bytes) {
        rehearsal->peak_saved_bytes = sample.saved_bytes;
    }
    for (size_t role = 0; role < ROLE_COUNT; role++) {
        sample.groups[role] = group_take_sample(&rehearsal->groups[role]);
    }
    timeline_add(&rehearsal->timeline, &sample);
}

static void show_progress(const struct rehearsal *rehearsal, bool is_terminal)
{
    const struct run *run = &rehearsal->run;
    const struct group *analysis = &rehearsal->groups[ROLE_ANALYSIS];
    const uint64_t raised = run->published + run->refused;
    fprintf(stderr,
            "%5.1f s  %3" PRIu64 "%% published  analysis: %7" PRIu64 " behind, %" PRIu64
            " folded, %" PRIu64 " lost%s",
            (double)run_now(run) / 1e9, raised * 100 / run->source->count, group_backlog(analysis),
            (uint64_t)analysis->folded, (uint64_t)analysis->lost, is_terminal ? "\033[K\r" : "\n");
}

static void watch(struct rehearsal *rehearsal)
{
    struct run *run = &rehearsal->run;
    const sigset_t signals = stop_signals();
    const struct timespec nap = {.tv_nsec = SAMPLE_NS};
    const bool is_terminal = isatty(STDERR_FILENO) == 1;
    const int64_t progress_ns = is_terminal ? WEIR_SECOND / 10 : WEIR_SECOND;
    int64_t next_progress_ns = progress_ns;
    while (!rehearsal->groups[ROLE_ANALYSIS].is_finished ||
           !rehearsal->groups[ROLE_STORAGE].is_finished) {
        if (sigtimedwait(&signals, NULL, &nap) > 0) {
            run->is_interrupted = true;
        }
        take_sample(rehearsal);
        if (run_now(run) >= next_progress_ns && (is_terminal || !run->options->wants_json)) {
            show_progress(rehearsal, is_terminal);
            next_progress_ns = (run_now(run) / progress_ns + 1) * progress_ns;
        }
    }
    fputs(is_terminal ? "\033[K" : "", stderr);
}

/* Returns how many threads there are to join. */
static size_t start_threads(struct rehearsal *rehearsal, pthread_t threads[THREADS],
                            struct failure *failure)
{
    for (size_t index = 0; index < THREADS; index++) {
        const int code =
            index < ROLE_COUNT
                ? pthread_create(&threads[index], NULL, group_run, &rehearsal->groups[index])
                : pthread_create(&threads[index], NULL, publisher_run, &rehearsal->publisher);
        if (code != 0) {
            failure_set(failure, "cannot start a thread: %s", strerror(code));
            rehearsal->run.has_failed = true;
            return index;
        }
    }
    return THREADS;
}

static bool perform(struct rehearsal *rehearsal, struct failure *failure)
{
    pthread_t threads[THREADS];
    const int64_t cpu_before_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    run_start_clock(&rehearsal->run);
    const size_t started = start_threads(rehearsal, threads, failure);
    if (started == THREADS) {
        watch(rehearsal);
    }
    for (size_t index = 0; index < started; index++) {
        pthread_join(threads[index], NULL);
        const struct failure *own =
            index < ROLE_COUNT ? &rehearsal->groups[index].failure : &rehearsal->publisher.failure;
        failure_set(failure, "%s", own->text);
    }
    take_sample(rehearsal);
    rehearsal->elapsed_ns = run_now(&rehearsal->run);
    rehearsal->cpu_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID) - cpu_before_ns;
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    rehearsal->peak_memory_bytes = (uint64_t)usage.ru_maxrss * 1024;
    return !rehearsal->run.has_failed;
}

static bool perform_in_store(struct rehearsal *rehearsal, struct failure *failure)
{
    struct run *run = &rehearsal->run;
    struct store store;
    bool is_done = store_open(&store, run->options, failure);
    run->bus = store.bus;
    /* The groups come first: a topic keeps messages only for the groups that it knows. */
    is_done = is_done &&
              group_open(&rehearsal->groups[ROLE_ANALYSIS], run, ROLE_ANALYSIS, failure) &&
              group_open(&rehearsal->groups[ROLE_STORAGE], run, ROLE_STORAGE, failure) &&
              publisher_open(&rehearsal->publisher, run, failure) && perform(rehearsal, failure);
    return store_close(&store, failure) && is_done;
}

struct rehearsal *rehearsal_run(const struct options *options, const struct source *source,
                                struct failure *failure)
{
    struct rehearsal *rehearsal = calloc(1, sizeof *rehearsal);
    if (rehearsal == NULL) {
        failure_set(failure, "out of memory");
        return NULL;
    }
    rehearsal->run.options = options;
    rehearsal->run.source = source;
    rehearsal->timeline.interval_ns = SAMPLE_NS;
    /* No signal may end the process while it has a store to remove. */
    const sigset_t signals = stop_signals();
    sigset_t before;
    pthread_sigmask(SIG_BLOCK, &signals, &before);
    const bool is_done = perform_in_store(rehearsal, failure);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!is_done) {
        rehearsal_free(rehearsal);
        return NULL;
    }
    return rehearsal;
}

void rehearsal_free(struct rehearsal *rehearsal)
{
    publisher_close(&rehearsal->publisher);
    for (size_t role = 0; role < ROLE_COUNT; role++) {
        tally_close(&rehearsal->groups[role].tally);
    }
    free(rehearsal);
}
