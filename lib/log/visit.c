#include "log/visit.h"

#include "log/seek.h"
#include "os/sys.h"

#define VISITED_AT_ONCE 32U

struct visit {
    struct weir_cursor cursor;
    struct weir_message blank;
    uint64_t to;
    bool copies;
    weir_visit_fn *call;
    void *context;
    bool is_stopped;
};

/* Returns whether it moved. */
static bool visit_view(struct visit *visit, struct weir_view *view)
{
    struct weir_scan scan = weir_cursor_scan(&visit->cursor, view, false);
    const uint64_t to = weir_min(visit->to, view->end);
    for (size_t count = 1; count > 0 && !visit->is_stopped;) {
        struct weir_message messages[VISITED_AT_ONCE];
        count = weir_scan_decode(&scan, view->base, &visit->blank, messages,
                                 (size_t)weir_min(to - view->base - scan.index, VISITED_AT_ONCE));
        for (size_t at = 0; at < count && !visit->is_stopped; at++) {
            visit->is_stopped = !visit->call(visit->context, &messages[at]);
        }
    }
    const bool has_moved = weir_cursor_advance(&visit->cursor, view, &scan) > 0;
    weir_view_end(view);
    return has_moved;
}

static void visit_gap(struct visit *visit, struct weir_gap *gap)
{
    weir_cursor_pass_gap(&visit->cursor, gap, visit->to);
    gap->to = weir_min(gap->to, visit->to);
    const struct weir_message message = weir_gap_message(visit->blank, gap);
    visit->is_stopped = !visit->call(visit->context, &message);
}

static int visit_once(struct visit *visit, struct weir_log *log, struct weir_read_buffer *buffer,
                      struct weir_error *error)
{
    struct weir_cursor *cursor = &visit->cursor;
    struct weir_view view;
    struct weir_gap gap = {0};
    int outcome = WEIR_READ_AGAIN;
    for (uint32_t tries = 0; outcome == WEIR_READ_AGAIN; tries++) {
        if (tries == WEIR_READ_TRIES) {
            return weir_log_fail_unsteady(log, error);
        }
        cursor->wants_copy = cursor->wants_copy || visit->copies;
        outcome =
            weir_log_read(log, cursor, (size_t)weir_min(visit->to - cursor->offset, INT32_MAX),
                          buffer, &view, &gap, error);
        if (outcome == WEIR_READ_VIEW && !visit_view(visit, &view)) {
            outcome = weir_log_find_sound_record(log, cursor, &gap, error);
            cursor->wants_copy = tries > 0;
        }
    }
    if (outcome == WEIR_READ_GAP) {
        visit_gap(visit, &gap);
    }
    if (outcome == WEIR_READ_NOTHING) {
        return weir_log_fail_offline(log, error);
    }
    return outcome < 0 ? outcome : WEIR_OK;
}

int weir_log_visit(struct weir_log *log, uint64_t from, uint64_t to, struct weir_visitor *visitor,
                   weir_visit_fn *visit, void *context, struct weir_error *error)
{
    struct visit state = {.cursor.offset = from,
                          .blank.partition = log->partition,
                          .to = to,
                          .copies = visitor->copies,
                          .call = visit,
                          .context = context};
    int code = WEIR_OK;
    visitor->buffer.pack = &visitor->pack;
    while (code == WEIR_OK && state.cursor.offset < to && !state.is_stopped) {
        code = visit_once(&state, log, &visitor->buffer, error);
    }
    weir_cursor_move(&state.cursor, log->topic_files->storage, 0);
    return code;
}

void weir_visitor_destroy(struct weir_visitor *visitor)
{
    weir_sys_free(visitor->buffer.bytes);
    weir_open_pack_destroy(&visitor->pack);
    *visitor = (struct weir_visitor){0};
}

struct time_search {
    int64_t timestamp_ns;
    uint64_t offset;
};

static bool is_too_early(void *context, const struct weir_message *message)
{
    struct time_search *search = context;
    const bool is = message->kind == WEIR_KIND_GAP || message->timestamp_ns < search->timestamp_ns;
    search->offset = is ? message->next_offset : message->offset;
    return is;
}

int weir_log_seek_time(struct weir_log *log, int64_t timestamp_ns, uint64_t *offset,
                       struct weir_error *error)
{
    struct time_search search = {.timestamp_ns = timestamp_ns};
    struct weir_visitor visitor = {0};
    int code = weir_log_find_time(log, timestamp_ns, &search.offset, error);
    if (code == WEIR_OK) {
        code = weir_log_visit(log, search.offset, atomic_load(&log->end), &visitor, is_too_early,
                              &search, error);
    }
    weir_visitor_destroy(&visitor);
    *offset = search.offset;
    return code;
}
