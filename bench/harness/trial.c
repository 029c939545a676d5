/* Child processes that die with their parent, and the scratch directory that outlives neither. */
#include "harness/trial.h"

#include "harness/support.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* Far beyond the longest trial. A consumer that waits for a lost message ends here. */
#define HANG_SECONDS 900U

pid_t trial_fork(void)
{
    fflush(NULL);
    const pid_t child = fork();
    require(child >= 0, "start", "a process");
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    }
    return child;
}

void trial_run(const char *name, trial_fn *trial, const void *input, void *result, size_t size)
{
    void *shared = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(shared != MAP_FAILED, "map", "a trial's result");
    const pid_t child = trial_fork();
    if (child == 0) {
        alarm(HANG_SECONDS);
        trial(input, shared);
        _exit(EXIT_SUCCESS);
    }
    int status = 0;
    require(waitpid(child, &status, 0) == child, "wait for", name);
    if (WIFSIGNALED(status)) {
        fail("%s: %s", name, WTERMSIG(status) == SIGALRM ? "hung" : strsignal(WTERMSIG(status)));
    }
    if (WEXITSTATUS(status) != 0) {
        fail("%s failed", name);
    }
    memcpy(result, shared, size);
    munmap(shared, size);
}

/* Returns when the child and all its descendants are gone, so that none still makes files. */
static int await_child(pid_t child, const sigset_t *signals)
{
    int status = 0;
    while (waitpid(child, &status, WNOHANG) == 0) {
        int number = 0;
        if (sigwait(signals, &number) == 0 && number != SIGCHLD) {
            kill(child, SIGKILL);
        }
    }
    while (wait(NULL) > 0) {
    }
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

int trial_supervise(const char *parent, void (*work)(void *context, const char *directory),
                    void *context)
{
    sigset_t signals;
    sigset_t before;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, SIGHUP);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &signals, &before);
    prctl(PR_SET_CHILD_SUBREAPER, 1);

    struct path directory = path_join(parent, "weir-bench-XXXXXX");
    require(mkdtemp(directory.text) != NULL, "make a directory in", parent);
    const pid_t child = trial_fork();
    if (child == 0) {
        sigprocmask(SIG_SETMASK, &before, NULL);
        work(context, directory.text);
        file_close(stdout, "the standard output");
        _exit(EXIT_SUCCESS);
    }
    const int status = await_child(child, &signals);
    directory_remove(directory.text);
    return status;
}
