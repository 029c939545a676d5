/*
 * alarm_storm: rehearses an alarm storm on a weir bus, and checks that every alarm is accounted
 * for.
 *
 * To see how the library is used, read store.c, publisher.c and group.c. The other files make the
 * alarms, check them and show the results.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "report.h"
#include "summary.h"
#include "text.h"

#define EXIT_USAGE 2

/* `subject` may be NULL. Returns `status`. */
static int complain(const char *subject, const struct failure *failure, int status)
{
    fputs("alarm_storm: ", stderr);
    if (subject != NULL) {
        text_put(stderr, TEXT_HEX, subject);
        fputs(": ", stderr);
    }
    text_put(stderr, TEXT_HEX, failure->text);
    fputs(status == EXIT_USAGE ? "\nTry --help.\n" : "\n", stderr);
    return status;
}

static bool present(const struct rehearsal *rehearsal, struct failure *failure)
{
    const struct options *options = rehearsal->run.options;
    const bool is_reported = options->report_path == NULL || report_write(rehearsal, failure);
    if (options->wants_json) {
        summary_print_json(stdout, rehearsal);
    } else {
        summary_print_text(stdout, rehearsal);
    }
    if (fflush(stdout) != 0 || ferror(stdout) != 0) {
        return failure_set(failure, "cannot write the results: %s", strerror(errno));
    }
    return is_reported;
}

static int rehearse(const struct options *options, struct source *source)
{
    struct failure failure = {""};
    if (options->report_path != NULL && !report_check_path(options, &failure)) {
        return complain(NULL, &failure, EXIT_FAILURE);
    }
    source->seed = options->seed;
    source->critical_percent = options->critical_percent;
    source->major_percent = options->major_percent;
    source->flooders = options->flooders;
    struct rehearsal *rehearsal = rehearsal_run(options, source, &failure);
    if (rehearsal == NULL) {
        return complain(NULL, &failure, EXIT_FAILURE);
    }
    const bool is_ok = present(rehearsal, &failure) && summary_check(rehearsal, &failure);
    rehearsal_free(rehearsal);
    return is_ok ? EXIT_SUCCESS : complain(NULL, &failure, EXIT_FAILURE);
}

static int rehearse_trace(const struct options *options)
{
    struct failure failure = {""};
    struct trace trace;
    struct source source;
    if (!trace_load(&trace, options->trace_path, &options->columns, &failure)) {
        return complain(options->trace_path, &failure, EXIT_FAILURE);
    }
    source_from_trace(&source, &trace);
    const int status = rehearse(options, &source);
    trace_free(&trace);
    return status;
}

int main(int count, char **arguments)
{
    struct failure failure = {""};
    struct options options;
    struct source source;
    if (!options_parse(&options, arguments + (count > 0), &failure)) {
        return complain(NULL, &failure, EXIT_USAGE);
    }
    if (options.wants_help) {
        options_print_help(stdout);
        return EXIT_SUCCESS;
    }
    if (options.trace_path != NULL) {
        return rehearse_trace(&options);
    }
    if (!source_from_fleet(&source, &options.fleet, &failure)) {
        return complain(NULL, &failure, EXIT_USAGE);
    }
    return rehearse(&options, &source);
}
