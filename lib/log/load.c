#include "log/load.h"

#include <inttypes.h>

#include "log/follow.h"
#include "log/ids.h"
#include "log/listing.h"
#include "log/marks.h"
#include "log/replicas.h"
#include "log/retire.h"
#include "log/roll.h"
#include "log/seek.h"
#include "log/segment.h"
#include "log/walk.h"
#include "os/clock.h"
#include "os/file.h"

void weir_log_restore_checkpoint(struct weir_log *log, const struct weir_log_checkpoint *checkpoint)
{
    atomic_store(&log->start, checkpoint->start);
    atomic_store(&log->end, weir_max(checkpoint->start, checkpoint->synced.offset));
    atomic_store(&log->durable, checkpoint->synced.offset);
    log->marks.synced = checkpoint->synced;
    log->marks.recorded_end = checkpoint->synced.offset;
    atomic_store(&log->recorded_start, checkpoint->start);
    atomic_store(&log->inherited, atomic_load(&log->end));
    log->marks.last_append_ns = checkpoint->last_append_ns;
    log->marks.last_append_end = checkpoint->synced.offset;
    log->losses = checkpoint->losses;
}

static bool are_twins(const struct weir_segment_name *left, const struct weir_segment_name *right)
{
    return left->base == right->base && !left->is_superseded && !right->is_superseded;
}

/* Two files with one base: a power cut undid the removal of an empty one. The younger counts. */
static const struct weir_segment_name *pick_younger(struct weir_log *log,
                                                    const struct weir_segment_name *left,
                                                    const struct weir_segment_name *right)
{
    int64_t created_ns[2];
    for (uint32_t side = 0; side < 2; side++) {
        const struct weir_segment_name *name = side == 0 ? left : right;
        struct weir_segment probe = {
            .base = name->base, .salt = name->salt, .present = name->brokers};
        created_ns[side] = weir_segment_read_created_ns(log, &probe);
        weir_cache_forget(&log->topic_files->storage->cache, &probe.handles, UINT32_MAX, false);
    }
    return created_ns[1] > created_ns[0] ? right : left;
}

static int adopt_files(struct weir_log *log, const struct weir_loading *loading,
                       struct weir_error *error)
{
    const struct weir_storage *storage = log->topic_files->storage;
    struct weir_segment_names names = {0};
    int code = storage->is_read_only
                   ? weir_log_list_live(log, &names, error)
                   : weir_log_list(log, atomic_load(&log->current) & atomic_load(&storage->online),
                                   &names, loading->reporter, error);
    for (size_t at = 0; at < names.count && code == WEIR_OK; at++) {
        const struct weir_segment_name *name = &names.names[at];
        for (; at + 1 < names.count && are_twins(name, &names.names[at + 1]); at++) {
            name = pick_younger(log, name, &names.names[at + 1]);
        }
        if (!name->is_superseded || !storage->is_read_only) {
            code = weir_log_adopt(log, name, error);
        }
    }
    weir_sys_free(names.names);
    return code;
}

static struct weir_record_place tail_start(const struct weir_log *log,
                                           const struct weir_segment *segment)
{
    const struct weir_point *synced = &log->marks.synced;
    if (synced->salt == segment->salt && synced->offset >= segment->base &&
        synced->position >= WEIR_SEGMENT_HEADER && synced->position <= segment->capacity &&
        synced->position % 8 == 0) {
        return (struct weir_record_place){(uint32_t)(synced->offset - segment->base),
                                          synced->position};
    }
    return WEIR_FIRST_RECORD;
}

/*
 * The last owner may have met a failed sync, after which the kernel keeps pages that the disk lacks
 * and calls them clean. Only pages that were written again can be trusted to the next sync.
 */
static int write_again(struct weir_walk *walk, uint32_t position)
{
    const int result = weir_walk_write_again(walk, position);
    /* A full copy-on-write filesystem must still open. */
    return result == -ENOSPC || result == -EDQUOT ? 0 : result;
}

/* The checkpoint has the ids of the messages below this. */
static uint64_t unsaved_ids_from(const struct weir_log *log)
{
    return weir_max(log->marks.synced.offset, atomic_load(&log->start));
}

static int note_id(struct weir_log *log, const struct weir_segment *segment, struct weir_walk *walk)
{
    const uint64_t offset = segment->base + walk->record.index;
    struct weir_extras extras = {0};
    const int result = offset < unsaved_ids_from(log) ? 0 : weir_walk_extras(walk, &extras);
    weir_ids_note(log, &extras, offset);
    return result;
}

/* One pass over a segment's tail, which fills one copy from the others. */
static int recover_copy(struct weir_log *log, struct weir_segment *segment, uint32_t broker,
                        const struct weir_loading *loading, struct weir_walk *walk)
{
    const bool is_read_only = log->topic_files->storage->is_read_only;
    const bool is_last = segment == log->active;
    const bool is_first_copy = broker == weir_bit_first(weir_segment_intact_copies(segment));
    int result =
        weir_walk_start(walk, log, segment, UINT32_MAX, weir_bit(broker), tail_start(log, segment));
    if (result < 0) {
        return result;
    }
    const uint32_t start = walk->next.position;
    if (is_last) {
        walk->span = UINT32_MAX;
        walk->searches = loading->is_unclean || walk->next.position != log->marks.synced.position;
        weir_index_start(log->index, segment->capacity);
        log->index->is_whole = walk->next.position == WEIR_SEGMENT_HEADER;
    }
    while ((result = weir_walk_next(walk)) > 0) {
        if (is_last) {
            weir_walk_index(walk, log->index);
            log->last_stored_ns = walk->record.origin.stored_ns;
        }
        if (loading->on_tail != NULL) {
            loading->on_tail(loading->context, log->partition, &walk->record.origin, is_first_copy);
        }
        if ((is_first_copy && weir_log_has_ids(log) &&
             (result = note_id(log, segment, walk)) < 0) ||
            (!is_read_only && (result = weir_walk_mend(walk)) < 0)) {
            break;
        }
    }
    if (result == 0 && loading->is_unclean && !is_read_only && walk->next.position > start) {
        result = write_again(walk, start);
    }
    weir_walk_end(walk);
    return result;
}

static int recover_segment(struct weir_log *log, struct weir_segment *segment,
                           const struct weir_loading *loading, struct weir_error *error)
{
    const bool is_read_only = log->topic_files->storage->is_read_only;
    struct weir_walk walk;
    struct weir_record_place end = WEIR_FIRST_RECORD;
    struct weir_record_place resume = end;
    for (uint32_t rest = weir_segment_intact_copies(segment); rest != 0; rest &= rest - 1) {
        const int result = recover_copy(log, segment, weir_bit_first(rest), loading, &walk);
        if (result < 0) {
            return weir_segment_fail(log, segment, walk.failed_broker, result, "recover", error);
        }
        end = walk.next;
        resume = walk.resume;
        if (is_read_only) {
            /* One pass reads all copies. The further ones only write. */
            break;
        }
    }
    if (segment == log->active) {
        segment->is_known = true;
        log->followed = resume;
        /* Nothing may come behind a batch that was cut short. */
        log->needs_sealing = resume.position != end.position && !is_read_only;
        weir_log_resize(log, segment, end.position, segment->base + end.index);
    }
    return WEIR_OK;
}

/*
 * A failed write may have left records behind the sealed ones, which skipping offsets would make
 * valid again. No later sync covers this segment, since it takes nothing more.
 */
static void erase_stray_records(struct weir_log *log, struct weir_segment *segment, uint32_t from)
{
    static const uint8_t zeros[1024];
    const uint32_t to = segment->capacity - WEIR_TRAILER - log->index->count * WEIR_INDEX_ENTRY;
    for (uint32_t rest = weir_segment_intact_copies(segment); rest != 0; rest &= rest - 1) {
        struct weir_handle *file = NULL;
        if (weir_segment_open(log, segment, weir_bit_first(rest), &file) < 0) {
            continue;
        }
        for (uint32_t at = from; at < to; at += (uint32_t)sizeof zeros) {
            (void)weir_file_write(file->fd, zeros, (size_t)weir_min(to - at, sizeof zeros), at);
        }
        (void)weir_sys_sync_file(file->fd);
        weir_cache_release(&log->topic_files->storage->cache, file);
    }
}

/* Leaves its index in the log's. */
static bool has_footer(struct weir_log *log, struct weir_segment *segment,
                       struct weir_summary *summary)
{
    for (uint32_t rest = segment->present; rest != 0; rest &= rest - 1) {
        if (weir_log_read_footer(log, segment, weir_bit_first(rest), log->index, summary) ==
                WEIR_FOOTER_SOUND &&
            summary->span > 0) {
            return true;
        }
    }
    return false;
}

static bool end_at_footer(struct weir_log *log, struct weir_segment *last, bool repairs)
{
    struct weir_summary summary;
    if (!has_footer(log, last, &summary)) {
        return false;
    }
    weir_log_resize(log, last, last->used, last->base + summary.span);
    if (repairs) {
        erase_stray_records(log, last, summary.used);
    }
    return true;
}

/* A power cut may have taken the segment that followed, and so have made this one longer. */
static void erase_before_hole(struct weir_log *log, struct weir_segment *segment)
{
    struct weir_summary summary;
    if (has_footer(log, segment, &summary) && segment->base + summary.span < segment->end) {
        erase_stray_records(log, segment, summary.used);
    }
}

/* Returns whether the last segment was sealed, and if so sets its end. */
static bool was_sealed(struct weir_log *log, struct weir_segment *last, bool repairs)
{
    if (weir_segment_is_rewritten(last) || end_at_footer(log, last, repairs)) {
        return true;
    }
    if (log->marks.synced.salt != last->salt || log->marks.synced.position != 0 ||
        log->marks.synced.offset <= last->base) {
        return false;
    }
    weir_log_resize(log, last, last->used, log->marks.synced.offset);
    if (repairs) {
        /* The disk that failed the last write may have failed the footer too. This writes one. */
        weir_log_load_summary(log, last);
        (void)end_at_footer(log, last, repairs);
    }
    return true;
}

/* A kill or a failure may come between naming a segment and writing its header, on any copy. */
static void write_header(struct weir_log *log, struct weir_segment *segment)
{
    uint8_t header[WEIR_SEGMENT_HEADER];
    weir_segment_encode_header(log, segment, header);
    for (uint32_t rest = segment->present; rest != 0 && segment->capacity >= WEIR_BLOCK;
         rest &= rest - 1) {
        (void)weir_segment_write(log, segment, weir_bit_first(rest), header, sizeof header, 0);
    }
}

static int read_tail(struct weir_log *log, const struct weir_loading *loading,
                     struct weir_error *error)
{
    struct weir_segment *last = weir_log_last_segment(log);
    last->created_ns = weir_segment_read_created_ns(log, last);
    weir_storage_age_at_least(log->topic_files->storage, last->created_ns);
    if (last->created_ns < 0) {
        last->created_ns = weir_storage_age_ns(log->topic_files->storage);
    }
    const bool repairs = loading->is_unclean && !log->topic_files->storage->is_read_only;
    log->active = was_sealed(log, last, repairs) ? NULL : last;
    const bool needs_all = loading->on_tail != NULL || repairs || weir_log_has_ids(log);
    int code = WEIR_OK;
    for (uint32_t index = 0; index < atomic_load(&log->count) && code == WEIR_OK; index++) {
        struct weir_segment *segment = weir_log_segment(log, index);
        const bool is_active = log->active != NULL && segment == log->active;
        if (weir_segment_is_rewritten(segment)) {
            /* All of it was durable, and recorded as such, before it had its name. */
            continue;
        }
        /* After a clean close, that is only an empty segment which could not be removed. */
        if (!log->topic_files->storage->is_read_only && segment->base >= log->marks.synced.offset) {
            if (segment != last) {
                segment->created_ns = weir_segment_read_created_ns(log, segment);
            }
            if (segment == last || segment->created_ns >= 0) {
                write_header(log, segment);
            }
        }
        if (repairs && segment != last && segment->end > log->marks.synced.offset) {
            erase_before_hole(log, segment);
        }
        if (is_active || (needs_all && segment->end > log->marks.synced.offset)) {
            code = recover_segment(log, segment, loading, error);
        }
    }
    return code;
}

/* Offsets that an earlier recovery skipped, or found at risk, may never have been durable. */
static void note_missing(struct weir_log *log, const struct weir_loading *loading, uint64_t from,
                         uint64_t to)
{
    while (from < to) {
        const struct weir_gap gap = weir_losses_explain(&log->losses, from, to, 0);
        const struct weir_finding finding = {.kind = WEIR_FOUND_DAMAGE,
                                             .topic = loading->topic,
                                             .partition = log->partition,
                                             .offset = from,
                                             .count = gap.to - from};
        if (gap.reason == WEIR_GAP_DAMAGED) {
            weir_log_note_loss(log, from, gap.to, WEIR_GAP_DAMAGED);
            weir_report(loading->reporter, finding,
                        "%s has lost the durable offsets %" PRIu64 " to %" PRIu64,
                        weir_log_path(log).text, from, gap.to - 1);
        }
        from = gap.to;
    }
}

/* One offset stands for the messages that nobody can count. Returns the end after it. */
static uint64_t skip_offset(struct weir_log *log, uint64_t known, uint64_t highest_commit)
{
    const uint64_t end = weir_max(known, highest_commit) + 1;
    weir_log_note_loss(log, log->marks.synced.offset, end, WEIR_LOSS_AT_RISK);
    weir_log_note_loss(log, known, end, WEIR_GAP_UNCLEAN);
    return end;
}

/* Decides where offsets go on, given where the files end. */
static uint64_t choose_end(struct weir_log *log, const struct weir_loading *loading, uint64_t found)
{
    const uint64_t promised = weir_max(log->marks.synced.offset, atomic_load(&log->start));
    uint64_t known = weir_max(found, promised);
    for (uint32_t at = 0; at < log->losses.count; at++) {
        known = weir_max(known, log->losses.notes[at].to);
    }
    if (!loading->is_unclean) {
        /* A close leaves nothing past its checkpoint, so a recovery skipped these unrecorded. */
        weir_log_note_loss(log, promised, found, WEIR_LOSS_AT_RISK);
    }
    if (log->topic_files->storage->is_read_only) {
        return known;
    }
    note_missing(log, loading, weir_max(found, atomic_load(&log->start)), promised);
    if (!loading->had_power_cut) {
        /* The last segment may have been consumed and retired between a checkpoint and a kill. */
        if (atomic_load(&log->count) > 0 || !loading->is_unclean) {
            note_missing(log, loading, known, loading->highest_commit);
        }
        return weir_max(known, loading->highest_commit);
    }
    return skip_offset(log, known, loading->highest_commit);
}

/* The last segment takes more records only if nothing at all is wrong with it. */
static void close_last(struct weir_log *log, uint64_t found)
{
    struct weir_storage *storage = log->topic_files->storage;
    struct weir_segment *last = log->active;
    if (last == NULL) {
        return;
    }
    const bool is_writable = weir_segment_intact_copies(last) == weir_log_writing(log) &&
                             last->capacity >= WEIR_BLOCK && !log->needs_sealing;
    if (atomic_load(&log->end) == found && (storage->is_read_only || is_writable)) {
        return;
    }
    if (found < log->marks.synced.offset) {
        /* Its durable records are damaged, so it stays exactly as it is. */
        weir_log_end_active(log);
        last->is_known = false;
        weir_log_resize(log, last, last->capacity, atomic_load(&log->end));
        return;
    }
    weir_log_resize(log, last, last->used, atomic_load(&log->end));
    log->needs_sealing = true;
    if (!storage->is_read_only) {
        (void)weir_log_seal(log, NULL);
    }
}

static void choose_start(struct weir_log *log, const struct weir_loading *loading)
{
    while (atomic_load(&log->count) > 0 && weir_log_segment(log, 0) != log->active &&
           weir_log_segment(log, 0)->end <= atomic_load(&log->recorded_start)) {
        weir_log_retire_first(log);
    }
    const uint64_t first =
        atomic_load(&log->count) > 0 ? weir_log_segment(log, 0)->base : atomic_load(&log->end);
    if (!log->topic_files->storage->is_read_only || !loading->is_unclean) {
        /* Durable records are released only after a checkpoint has moved the start. */
        note_missing(log, loading, atomic_load(&log->recorded_start),
                     weir_min(first, log->marks.synced.offset));
    }
    if (loading->had_power_cut && first > log->marks.synced.offset &&
        atomic_load(&log->count) > 0) {
        weir_log_note_loss(log,
                           weir_max(atomic_load(&log->recorded_start), log->marks.synced.offset),
                           first, WEIR_GAP_UNCLEAN);
    }
    atomic_store(&log->start, weir_max(atomic_load(&log->start), first));
    (void)weir_log_release(log, NULL);
}

static void set_end(struct weir_log *log, uint64_t end)
{
    atomic_fetch_add(&log->inherited, end - atomic_exchange(&log->end, end));
}

static void start(struct weir_log *log)
{
    struct weir_marks *marks = &log->marks;
    log->is_read = false;
    log->loaded_end = atomic_load(&log->end);
    weir_lock(&marks->lock);
    for (uint32_t broker = 0; broker < WEIR_MAX_BROKERS; broker++) {
        marks->copies[broker].synced = marks->synced;
        marks->copies[broker].written_back = 0;
    }
    marks->unsynced_names = atomic_load(&log->current);
    marks->changes += atomic_load(&log->end) > marks->synced.offset;
    weir_marks_show(log);
    atomic_store(&log->sync_failure, 0);
    atomic_store(&log->is_loaded, true);
    weir_unlock(&marks->lock);
    if (!log->topic_files->storage->is_read_only) {
        weir_log_refresh(log);
    }
}

bool weir_log_start(struct weir_log *log)
{
    weir_lock(&log->lock);
    const bool starts = log->is_read;
    if (starts) {
        start(log);
    }
    weir_unlock(&log->lock);
    return starts;
}

/* A topic that is full lets a segment take appends for longer, which only their times show. */
static bool was_filled_within(struct weir_log *log, int64_t span_ns)
{
    struct weir_walk walk;
    if (weir_walk_start(&walk, log, log->active, UINT32_MAX, 0, WEIR_FIRST_RECORD) < 0) {
        return false;
    }
    int result = weir_walk_next(&walk);
    const uint64_t first_ns = result > 0 ? (uint64_t)walk.record.origin.stored_ns : 0;
    weir_walk_end(&walk);
    return result > 0 && (uint64_t)log->last_stored_ns - first_ns <= (uint64_t)span_ns;
}

/* Records after the checkpoint have no recorded age, and must not count as new at this open. */
static void estimate_tail_age(struct weir_log *log, const struct weir_loading *loading)
{
    const int64_t max_age_ns = atomic_load(&log->topic_files->max_age_ns);
    if (log->active == NULL || log->marks.last_append_end == atomic_load(&log->end) ||
        max_age_ns == 0 || loading->checkpoint_age_ns == 0 ||
        !was_filled_within(log, weir_age_grain_ns(max_age_ns))) {
        return;
    }
    const int64_t full_ns =
        weir_clock_after(log->active->created_ns, weir_age_grain_ns(max_age_ns));
    const int64_t latest_ns =
        full_ns > loading->checkpoint_age_ns ? full_ns : loading->checkpoint_age_ns;
    /* The present is no bound yet: a log that is loaded later may move the clock on. */
    if (latest_ns < weir_storage_age_ns(log->topic_files->storage)) {
        weir_lock(&log->marks.lock);
        log->marks.last_append_end = atomic_load(&log->end);
        log->marks.last_append_ns = latest_ns;
        weir_unlock(&log->marks.lock);
    }
}

static int load(struct weir_log *log, const struct weir_loading *loading, struct weir_error *error)
{
    int code = adopt_files(log, loading, error);
    if (code == WEIR_OK && atomic_load(&log->count) > 0) {
        if (log->index == NULL) {
            log->index = weir_sys_allocate(sizeof *log->index);
        }
        code = log->index == NULL ? weir_fail_memory(error) : read_tail(log, loading, error);
    }
    if (code < 0) {
        return code;
    }
    const uint64_t found = atomic_load(&log->count) > 0 ? weir_log_last_segment(log)->end : 0;
    set_end(log, choose_end(log, loading, found));
    estimate_tail_age(log, loading);
    close_last(log, found);
    choose_start(log, loading);
    log->is_read = true;
    return WEIR_OK;
}

int weir_log_load(struct weir_log *log, const struct weir_loading *loading,
                  struct weir_error *error)
{
    weir_lock(&log->lock);
    const int code = load(log, loading, error);
    if (code < 0) {
        weir_ids_forget_from(log, unsaved_ids_from(log));
    }
    weir_unlock(&log->lock);
    if (code < 0) {
        weir_log_unload(log);
    }
    return code;
}

uint64_t weir_log_retired_since_checkpoint(struct weir_log *log)
{
    weir_lock(&log->lock);
    const uint64_t count =
        weir_less(atomic_load(&log->start),
                  weir_max(atomic_load(&log->recorded_start), log->marks.synced.offset));
    weir_unlock(&log->lock);
    return count;
}

void weir_log_add_gap(struct weir_log *log)
{
    weir_lock(&log->lock);
    const uint64_t found = atomic_load(&log->end);
    set_end(log, skip_offset(log, found, 0));
    close_last(log, found);
    if (atomic_load(&log->count) == 0) {
        atomic_store(&log->start, atomic_load(&log->end));
    }
    start(log);
    weir_unlock(&log->lock);
}

void weir_log_promote(struct weir_log *log, uint32_t broker)
{
    weir_log_unload(log);
    weir_lock(&log->lock);
    weir_log_forget_stale(log, weir_bit(broker));
    /* Nobody knows yet which messages it lacks, and their repeats must not be dropped. */
    weir_ids_forget_all(log);
    weir_lock(&log->marks.lock);
    atomic_store(&log->current, weir_bit(broker));
    atomic_store(&log->filling, 0);
    log->marks.synced = (struct weir_point){.offset = atomic_load(&log->end)};
    weir_unlock(&log->marks.lock);
    weir_unlock(&log->lock);
}
