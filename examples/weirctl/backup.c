/* Takes a backup. If the store has an owner, that one writes it, and this only watches. */
#include "output.h"
#include "progress.h"
#include "stop.h"
#include "store.h"
#include "units.h"

#include <inttypes.h>

struct copying {
    struct link *link;
    struct weir_backup *backup; /* NULL if the link is used */
    struct weir_backup_progress progress;
    struct weir_error error;
};

static int begin(struct copying *copying, const struct request *request)
{
    const struct weir_backup_options options = {
        .size = sizeof options, .hold_timeout_ns = request->arguments->number[OPTION_HOLD]};
    if (!proxy_is_remote(request->proxy)) {
        return weir_backup_open(request->proxy->bus, request->operands[0], &options,
                                &copying->backup, &copying->error);
    }
    const int result = proxy_add_path(copying->link, request->operands[0], &copying->error);
    return result < 0
               ? result
               : link_call(copying->link, WEIR_CALL_BACKUP_OPEN,
                           (struct numbers){{(uint64_t)options.hold_timeout_ns}}, &copying->error);
}

/* As weir_backup_step. */
static int step(struct copying *copying)
{
    if (copying->backup != NULL) {
        return weir_backup_step(copying->backup, &copying->progress, &copying->error);
    }
    const int result = link_call(copying->link, WEIR_CALL_BACKUP_STEP, NO_NUMBERS, &copying->error);
    if (result >= 0) {
        link_copy_reply(copying->link, &copying->progress, sizeof copying->progress);
    }
    if (result > 0) {
        /* A link that is broken fails the next step. */
        (void)link_await_notice(copying->link, STOP_CHECK_MS * WEIR_MILLISECOND, &copying->error);
    }
    return result;
}

static int copy_all(struct copying *copying)
{
    int result = step(copying);
    progress_start("copying", "messages", copying->progress.total_offsets);
    while (result > 0 && !stop_requested()) {
        progress_set(copying->progress.done_offsets);
        result = step(copying);
    }
    progress_stop();
    return result;
}

static enum status print_totals(const struct weir_backup_progress *progress)
{
    struct buffer text = {0};
    buffer_format(&text, "ok: %" PRIu64 " message%s in %s\n", progress->messages,
                  report_plural(progress->messages), units_format_size(progress->bytes).text);
    if (progress->dropped > 0) {
        (void)report(STATUS_DONE, "warning: topics dropped %" PRIu64 " before their turn came",
                     progress->dropped);
    }
    if (progress->damaged > 0) {
        buffer_free(&text);
        return report(STATUS_FAILED,
                      "the backup is kept, but lacks %" PRIu64 " that the store has lost to damage",
                      progress->damaged);
    }
    return output_print(&text);
}

static enum status back_up(const struct request *request)
{
    struct copying copying = {.link = &request->proxy->link,
                              .progress.size = sizeof copying.progress};
    struct weir_error ignored;
    int result = begin(&copying, request);
    result = result < 0 ? result : copy_all(&copying);
    weir_backup_close(copying.backup);
    if (proxy_is_remote(request->proxy)) {
        (void)link_call(copying.link, WEIR_CALL_CLOSE, NO_NUMBERS, &ignored);
    }
    if (result > 0) {
        return report(STATUS_FAILED, "interrupted");
    }
    if (result == WEIR_E_FULL) {
        (void)report_result(result, &copying.error);
        return report(STATUS_FAILED,
                      "take it to a faster disk, or let publishers wait with --hold");
    }
    return result < 0 ? report_result(result, &copying.error) : print_totals(&copying.progress);
}

enum status command_backup(const struct request *request)
{
    stop_listen();
    return store_run(request, STORE_OWN, back_up);
}
