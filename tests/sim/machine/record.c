#include "record.h"

#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "scheduler.h"

#define KEPT_EVENTS 48

static struct event {
    int64_t time_ns;
    char thread[sizeof((struct thread *)NULL)->name];
    char text[256];
} events[KEPT_EVENTS];
static uint64_t event_count;

static struct record *record;
static bool keeps_quiet;
static bool prints_all;
static char configuration[2048];

static void print_event(const struct event *event)
{
    fprintf(stderr, "%11.6f %-16s %s\n", (double)event->time_ns / WEIR_SECOND, event->thread,
            event->text);
}

static void keep_event(const char *text)
{
    struct event *event = &events[event_count++ % KEPT_EVENTS];
    const size_t length = strnlen(text, sizeof event->text - 1);
    event->time_ns = scheduler_now();
    stpcpy(event->thread, scheduler_self() != NULL ? scheduler_self()->name : "");
    memcpy(event->text, text, length);
    event->text[length] = '\0';
    uint64_t digest = record->digest ^ (uint64_t)event->time_ns;
    for (size_t at = 0; at < length; at++) {
        digest = (digest ^ (uint8_t)text[at]) * UINT64_C(0x100000001b3);
    }
    record->digest = digest;
    record->points = scheduler_points();
    if (prints_all) {
        print_event(event);
    }
}

static void report(const char *check, const char *text)
{
    snprintf(record->check, sizeof record->check, "%s", check);
    snprintf(record->failure, sizeof record->failure, "%s", text);
    if (keeps_quiet) {
        return;
    }
    fprintf(stderr, "seed %" PRIu64 ":\n%sThe last events:\n", record->seed, configuration);
    for (uint64_t i = event_count > KEPT_EVENTS ? event_count - KEPT_EVENTS : 0; i < event_count;
         i++) {
        print_event(&events[i % KEPT_EVENTS]);
    }
    fprintf(stderr, "The threads at %.6f, when it is the turn of %s:\n",
            (double)scheduler_now() / WEIR_SECOND,
            scheduler_self() != NULL ? scheduler_self()->name : "none");
    scheduler_print_threads(stderr);
    fprintf(stderr, "broken: %s: %s\n", check, text);
}

/* The process is lost anyway, so it does not matter that printing is unsafe here. */
static void report_signal(int number)
{
    report("signal", strsignal(number));
    _exit(TRIAL_BROKEN);
}

/* A sanitizer has a better report of its own for a bad access. */
static void catch_signals(void)
{
    const struct sigaction action = {.sa_handler = report_signal};
    sigaction(SIGABRT, &action, NULL);
    sigaction(SIGALRM, &action, NULL);
#ifndef __SANITIZE_ADDRESS__
    sigaction(SIGSEGV, &action, NULL);
    sigaction(SIGBUS, &action, NULL);
    sigaction(SIGFPE, &action, NULL);
#endif
}

void record_begin(struct record *result, bool is_quiet)
{
    record = result;
    keeps_quiet = is_quiet;
    prints_all = trial_is_tracing();
    /* The seam would print each call a second time. */
    unsetenv("WEIR_TRACE");
    trial_on_trace = keep_event;
    trial_on_failure = report;
    catch_signals();
}

void record_describe(const char *format, ...)
{
    char line[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    const size_t length = strlen(configuration);
    snprintf(configuration + length, sizeof configuration - length, "  %s\n", line);
    keep_event(line);
}

void record_tally(const char *name)
{
    struct tally *tally = record->tallies;
    while (tally->name != name && tally->name != NULL) {
        REQUIRE(++tally < record->tallies + MOST_TALLIES, "there are too many tallies");
    }
    tally->name = name;
    tally->count++;
}

void record_crash(void)
{
    record->crashes++;
}
