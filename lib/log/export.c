#include "log/export.h"

#include "log/ids.h"
#include "log/marks.h"
#include "log/packer.h"
#include "log/seek.h"
#include "log/segment.h"
#include "log/visit.h"

/* Of messages before compression. It bounds how long a step takes. */
#define STEP_BYTES (8 * WEIR_MIB)
#define IDS_AT_ONCE 4096U

struct piece {
    struct weir_export *export;
    struct weir_export_target *target;
    struct weir_segment segment;
    struct weir_packer packer;
};

/* Locked. With nothing copied yet, what has gone needs no hole, but only its reasons. */
static void start_copy_at(struct weir_export *export, const struct weir_log *log, uint64_t start)
{
    export->checkpoint = (struct weir_log_checkpoint){.start = start, .synced.offset = start};
    export->next = start;
    for (uint32_t at = 0; at < log->losses.count; at++) {
        const struct weir_loss *note = &log->losses.notes[at];
        /* A verify would report damage just before the start, as if the copy had lost a file. */
        if (note->reason != WEIR_GAP_DAMAGED) {
            weir_losses_note(&export->checkpoint.losses, note->from, weir_min(note->to, start),
                             note->reason);
        }
    }
}

/* Locked, so that no newer id pushes one out. The marks' lock is taken for a few at a time. */
static void save_ids(struct weir_log *log, uint64_t end, uint8_t *ids, uint32_t places)
{
    size_t count = 0;
    for (uint64_t number = weir_less(end, places); number < end; number += count) {
        count = (size_t)weir_min(weir_min(end - number, places - number % places), IDS_AT_ONCE);
        weir_ids_save(log, number, count, ids + number % places * WEIR_SAVED_ID);
    }
}

int weir_export_begin(struct weir_export *export, struct weir_log *log, uint32_t copies,
                      uint8_t *ids, uint32_t id_places, struct weir_error *error)
{
    weir_lock(&log->lock);
    const int code = weir_log_serving(log) == 0 ? weir_log_fail_offline(log, error) : WEIR_OK;
    *export = (struct weir_export){.end = atomic_load(&log->end), .copies = copies};
    start_copy_at(export, log, atomic_load(&log->start));
    weir_lock(&log->marks.lock);
    export->id_count = weir_ids_count_below(log, export->end);
    weir_unlock(&log->marks.lock);
    save_ids(log, export->id_count, ids, id_places);
    weir_unlock(&log->lock);
    return code;
}

/* Locked. The piece ends with the next segment, and has its form and its ages. */
static void plan_piece(struct piece *piece, struct weir_log *log)
{
    struct weir_export *export = piece->export;
    struct weir_segment *segment = &piece->segment;
    const uint64_t start = weir_min(atomic_load(&log->start), export->end);
    if (export->next == export->checkpoint.start && export->next < start) {
        piece->target->progress.dropped += start - export->next;
        start_copy_at(export, log, start);
    }
    const uint32_t index = weir_log_find(log, export->next);
    *segment = (struct weir_segment){.base = export->next,
                                     .end = weir_min(export->end, export->next + INT32_MAX),
                                     .created_ns = -1,
                                     .last_append_ns = weir_log_last_append_ns(log),
                                     .salt = weir_segment_new_salt(),
                                     .present = weir_bit(export->copies) - 1,
                                     .rewriting.generation = 1,
                                     .is_released = true};
    if (index < atomic_load(&log->count)) {
        struct weir_segment *source = weir_log_segment(log, index);
        segment->end = weir_min(segment->end, source->end);
        segment->capacity = (uint32_t)weir_min(source->capacity, STEP_BYTES);
        segment->rewriting.form =
            source->rewriting.form | (atomic_load(&log->topic_files->form) & WEIR_FORM_KEYED);
        segment->last_append_ns = weir_log_last_append_in(log, source);
        segment->created_ns = weir_segment_read_created_ns(log, source);
    }
    segment->created_ns = segment->created_ns < 0 ? segment->last_append_ns : segment->created_ns;
}

static int make_files(struct piece *piece, const struct weir_log *log)
{
    const struct weir_access *access = piece->target->access;
    int result = 0;
    for (uint32_t copy = 0; copy < piece->export->copies; copy++) {
        const int directory = piece->target->brokers[copy];
        if (result >= 0) {
            result =
                weir_access_make_directory(access, directory, log->topic_files->directory_name);
        }
        if (result >= 0) {
            result = weir_access_make_directory(access, directory, weir_log_path(log).text);
        }
        if (result >= 0) {
            result = weir_access_create(
                access, directory, weir_segment_path(log, &piece->segment).text, O_WRONLY | O_EXCL);
        }
        piece->packer.fds[copy] = result;
    }
    return result < 0 ? result : 0;
}

static bool add_to_piece(void *context, const struct weir_message *message)
{
    struct piece *piece = context;
    struct weir_backup_progress *progress = &piece->target->progress;
    if (message->kind == WEIR_KIND_GAP) {
        const uint64_t span = message->next_offset - message->offset;
        const bool is_retired = message->offset < atomic_load(&piece->packer.log->start);
        progress->damaged += message->reason == WEIR_GAP_DAMAGED ? span : 0;
        progress->dropped += message->reason != WEIR_GAP_DAMAGED && is_retired ? span : 0;
    }
    weir_packer_add(&piece->packer, message);
    piece->export->next = message->next_offset;
    return piece->packer.result == 0 && piece->packer.plain_bytes < STEP_BYTES;
}

/* Returns a failure to read. One to write is left in the packer. */
static int fill_files(struct piece *piece, struct weir_log *log, struct weir_error *error)
{
    struct weir_segment *segment = &piece->segment;
    struct weir_visitor visitor = {.copies = true};
    weir_packer_start(&piece->packer);
    /* The index has been spaced by the size that is expected. Any other will do. */
    segment->capacity = INT32_MAX;
    const int code =
        weir_log_visit(log, segment->base, segment->end, &visitor, add_to_piece, piece, error);
    weir_visitor_destroy(&visitor);
    segment->end = piece->export->next;
    segment->rewriting.span = (uint32_t)(segment->end - segment->base);
    if (code == WEIR_OK && piece->packer.result == 0) {
        weir_packer_finish(&piece->packer);
    }
    weir_packer_destroy(&piece->packer);
    return code;
}

/* The name says what the segment holds, which is known only now. */
static int name_files(struct piece *piece, const struct weir_log *log)
{
    const struct weir_path from = weir_segment_path(log, &piece->segment);
    int result = 0;
    piece->segment.is_released = false;
    for (uint32_t copy = 0; copy < piece->export->copies && result == 0; copy++) {
        const int directory = piece->target->brokers[copy];
        result = weir_sys_sync_file(piece->packer.fds[copy]);
        if (result == 0) {
            result =
                weir_sys_rename(directory, from.text, weir_segment_path(log, &piece->segment).text);
        }
        if (result == 0 && weir_export_is_done(piece->export)) {
            result = weir_directory_sync(directory, weir_log_path(log).text);
            result = result < 0 ? result
                                : weir_directory_sync(directory, log->topic_files->directory_name);
        }
    }
    return result;
}

static int write_piece(struct piece *piece, struct weir_log *log, struct weir_error *error)
{
    const struct weir_segment *segment = &piece->segment;
    int result = make_files(piece, log);
    const int code = result < 0 ? WEIR_OK : fill_files(piece, log, error);
    if (result == 0 && code == WEIR_OK) {
        result = piece->packer.result > 0 ? -EFBIG : piece->packer.result;
        result = result < 0 ? result : name_files(piece, log);
    }
    for (uint32_t copy = 0; copy < piece->export->copies && piece->packer.fds[copy] >= 0; copy++) {
        weir_sys_close(piece->packer.fds[copy]);
    }
    if (result < 0) {
        return weir_fail_system(error, result, "cannot write %s to the backup %s",
                                weir_log_path(log).text, piece->target->path);
    }
    if (code == WEIR_OK) {
        piece->export->checkpoint.synced = (struct weir_point){segment->end, segment->salt, 0};
        piece->export->checkpoint.last_append_ns = segment->last_append_ns;
        piece->target->progress.messages += segment->rewriting.messages;
        piece->target->progress.bytes += (uint64_t)segment->capacity * piece->export->copies;
    }
    return code;
}

int weir_export_step(struct weir_export *export, struct weir_log *log,
                     struct weir_export_target *target, struct weir_error *error)
{
    const uint64_t before = export->next;
    struct piece piece = {
        .export = export, .target = target, .packer = {.log = log, .segment = &piece.segment}};
    weir_lock(&log->lock);
    int code = weir_log_serving(log) == 0 ? weir_log_fail_offline(log, error) : WEIR_OK;
    if (code == WEIR_OK) {
        plan_piece(&piece, log);
    }
    weir_unlock(&log->lock);
    if (code == WEIR_OK && !weir_export_is_done(export)) {
        code = write_piece(&piece, log, error);
    }
    target->progress.done_offsets += export->next - before;
    return code;
}
