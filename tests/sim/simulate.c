/* The simulator as a program, for long runs and for replaying a seed. */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "runner.h"
#include "trial.h"

static _Noreturn void explain(void)
{
    fputs("usage: [WEIR_SEED=FIRST] [WEIR_LONG=1] simulate [-n SEEDS] [-j JOBS] [-k]\n"
          "  -n  how many seeds to run: 1, or 2000 with WEIR_LONG\n"
          "  -j  how many at a time: one for each processor\n"
          "  -k  go on after failures, and sum them up by kind\n"
          "Without WEIR_SEED the seeds are new ones. docs/simulator.md says more.\n",
          stderr);
    exit(2);
}

static uint32_t parse_count(const char *text)
{
    char *end = NULL;
    const unsigned long count = strtoul(text, &end, 10);
    if (*end != '\0' || count == 0 || count > UINT32_MAX) {
        explain();
    }
    return (uint32_t)count;
}

static struct run parse_run(int argc, char **argv)
{
    struct run run = {.seeds = quick_or_long(1, 2000),
                      .jobs = (uint32_t)sysconf(_SC_NPROCESSORS_ONLN)};
    for (int option = 0; (option = getopt(argc, argv, "n:j:k")) != -1;) {
        if (option == 'n') {
            run.seeds = parse_count(optarg);
        } else if (option == 'j') {
            run.jobs = parse_count(optarg);
        } else if (option == 'k') {
            run.goes_on = run.is_quiet = true;
        } else {
            explain();
        }
    }
    if (optind < argc) {
        explain();
    }
    run.jobs = run.seeds < run.jobs ? (uint32_t)run.seeds : run.jobs;
    run.first_seed = getenv("WEIR_SEED") != NULL ? dice_seed() : (uint64_t)time(NULL) * 1000;
    return run;
}

int main(int argc, char **argv)
{
    static struct totals totals;
    const struct run run = parse_run(argc, argv);
    printf("seeds %" PRIu64 " to %" PRIu64 "\n", run.first_seed, run.first_seed + run.seeds - 1);
    const struct sigaction action = {.sa_handler = runner_interrupt, .sa_flags = SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    runner_run(&run, &totals);
    runner_print(&totals, totals.seeds > 1 && (run.goes_on || totals.failed_seeds == 0));
    runner_free(&totals);
    if (totals.failed_seeds > 0) {
        return TRIAL_BROKEN;
    }
    return totals.seeds == run.seeds ? EXIT_SUCCESS : EXIT_FAILURE;
}
