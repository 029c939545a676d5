/*
 * The benchmarks. A failed check ends the run with status 1. A missed bar is only reported, since
 * it may be the machine's doing.
 */
#include "harness/against.h"
#include "harness/trial.h"
#include "options.h"
#include "output/page.h"
#include "output/table.h"

static void run_case(const struct options *options, const struct bench_case *bench_case,
                     const char *page)
{
    struct sheet sheet = {.name = bench_case->name, .bars = bench_case->bars};
    if (!options->is_json) {
        printf("%s: %s\n\n", bench_case->name, bench_case->summary);
    }
    bench_case->run(&options->settings, &sheet);
    against_merge(&sheet);
    if (options->is_json) {
        table_write_json(stdout, &sheet);
    } else {
        table_write(stdout, &sheet, TABLE_PLAIN);
    }
    fflush(stdout);
    if (page != NULL) {
        page_put_sheet(page, &sheet);
    }
    sheet_free(&sheet);
}

static void run_chosen(void *context, const char *directory)
{
    struct options options = *(const struct options *)context;
    const struct path work = path_join(directory, "work");
    struct path page;
    struct path plots;
    options.settings.work = work.text;
    options.settings.plots = options.output;
    options.settings.traces = options.output;
    if (options.output != NULL) {
        directory_make(options.output);
    }
    if (options.against != NULL) {
        const struct path other_work = path_join(directory, "against");
        against_start(options.against_program, options.arguments, &other_work);
    }
    if (options.docs != NULL) {
        page = path_join(options.docs, "benchmarks.md");
        page_put_machine(page.text, directory);
        plots = path_join(options.docs, "plots");
        directory_make(plots.text);
        options.settings.plots = plots.text;
    }
    for (size_t index = 0; index < options.chosen_count; index++) {
        run_case(&options, options.chosen[index], options.docs != NULL ? page.text : NULL);
    }
}

/* The second program of a comparison prints nothing and draws nothing. */
static int follow_first(const struct options *options)
{
    const struct path work = against_follow();
    struct settings settings = options->settings;
    settings.work = work.text;
    for (size_t index = 0; index < options->chosen_count; index++) {
        struct sheet sheet = {.name = options->chosen[index]->name};
        options->chosen[index]->run(&settings, &sheet);
        against_merge(&sheet);
        sheet_free(&sheet);
    }
    return 0;
}

int main(int count, char **arguments)
{
    struct options options;
    options_parse(&options, arguments + (count > 0));
    options.arguments = arguments;
    if (against_is_second()) {
        return follow_first(&options);
    }
    return trial_supervise(options.directory, run_chosen, &options);
}
