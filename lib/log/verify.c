#include "log/verify.h"

#include <inttypes.h>

#include "log/copy.h"
#include "log/follow.h"
#include "log/marks.h"
#include "log/rescue.h"
#include "log/retire.h"
#include "log/seek.h"
#include "log/segment.h"
#include "log/walk.h"

/* One copy of one segment, under examination. */
struct exam {
    struct weir_log *log;
    struct weir_segment *segment;
    const char *topic;
    struct weir_reporter *reporter;
    uint32_t broker;
    uint64_t excused_from; /* copies may lag from this offset on */
    uint32_t faults;
    uint32_t digest; /* of the records' checksums */
    uint32_t records;
};

static bool is_gone(const struct exam *exam)
{
    const uint64_t base = exam->segment->base;
    if (exam->log->topic_files->storage->is_read_only) {
        (void)weir_log_follow_locked(exam->log, NULL);
    }
    return exam->segment->is_retired || base < atomic_load(&exam->log->start) ||
           (weir_log_serving(exam->log) & weir_bit(exam->broker)) == 0;
}

static void report_damage(struct exam *exam, uint64_t from, uint64_t to, const char *what)
{
    char root[WEIR_PATH_SIZE];
    if (is_gone(exam)) {
        return;
    }
    const struct weir_finding finding = {.kind = WEIR_FOUND_DAMAGE,
                                         .topic = exam->topic,
                                         .partition = exam->log->partition,
                                         .broker = exam->broker,
                                         .offset = from,
                                         .count = to - from};
    weir_storage_path(exam->log->topic_files->storage, exam->broker, root);
    weir_report(exam->reporter, finding, "%s/%s: %s, offsets %" PRIu64 " to %" PRIu64, root,
                weir_segment_path(exam->log, exam->segment).text, what, from,
                weir_max(from, weir_less(to, 1)));
    exam->faults++;
}

static void note_hole(struct exam *exam, uint64_t from, uint64_t to)
{
    to = weir_min(to, exam->excused_from);
    while (from < to) {
        const struct weir_gap gap = weir_losses_explain(&exam->log->losses, from, to, 0);
        if (gap.reason == WEIR_GAP_DAMAGED) {
            report_damage(exam, gap.from, gap.to, "messages are damaged or missing");
        }
        from = gap.to;
    }
}

static int examine_records(struct exam *exam, uint64_t end, uint32_t limit)
{
    struct weir_log *log = exam->log;
    const uint64_t base = exam->segment->base;
    struct weir_walk walk;
    uint64_t expected = base;
    int result =
        weir_walk_start(&walk, log, exam->segment, weir_bit(exam->broker), 0, WEIR_FIRST_RECORD);
    if (result < 0) {
        return result;
    }
    walk.limit = limit;
    walk.span = (uint32_t)weir_min(end - base, UINT32_MAX);
    do {
        weir_unlock(&log->lock);
        while ((result = weir_walk_next(&walk)) > 0 && base + walk.record.index == expected) {
            exam->digest = weir_crc32c(exam->digest, &walk.check, sizeof walk.check);
            exam->records++;
            expected = base + walk.next.index;
        }
        weir_lock(&log->lock);
        if (result >= 0) {
            note_hole(exam, expected, result > 0 ? base + walk.record.index : end);
            expected = base + walk.next.index;
        }
    } while (result > 0);
    weir_walk_end(&walk);
    return result;
}

static int examine_header_and_footer(struct exam *exam, uint64_t end)
{
    struct weir_log *log = exam->log;
    struct weir_segment *segment = exam->segment;
    uint8_t header[WEIR_SEGMENT_HEADER];
    struct weir_index index;
    struct weir_summary summary;
    int64_t created_ns = 0;
    /* An empty one is given its header by the next owner. */
    if (end == segment->base || weir_losses_is_at_risk(&log->losses, segment->base, end) ||
        segment->base >= exam->excused_from) {
        return 0;
    }
    int result = weir_segment_read(log, segment, exam->broker, header, sizeof header, 0);
    if (result == 0 && !weir_segment_decode_header(log, segment, header, &created_ns)) {
        report_damage(exam, segment->base, segment->base, "the header is damaged");
        if (!log->topic_files->storage->is_read_only) {
            weir_segment_encode_header(log, segment, header);
            result = weir_segment_write(log, segment, exam->broker, header, sizeof header, 0);
        }
    }
    if (result == 0 && end < exam->excused_from &&
        weir_log_read_footer(log, segment, exam->broker, &index, &summary) == WEIR_FOOTER_DAMAGED) {
        /* No sync waits for a footer, so any later power cut may have torn it. */
        if (exam->excused_from == UINT64_MAX &&
            !weir_losses_is_at_risk(&log->losses, segment->base, UINT64_MAX)) {
            report_damage(exam, segment->base, segment->base, "the index is damaged");
        }
        if (!segment->is_retired && weir_log_index(log, segment, &index) == 0) {
            weir_log_write_footer(log, segment, &index);
        }
    }
    return result == -ENOENT ? 0 : result;
}

static int examine_segment(const struct exam *initial, struct weir_error *error)
{
    struct weir_log *log = initial->log;
    const uint64_t end = initial->segment->end;
    const uint32_t limit = initial->segment->used;
    struct exam first = {0};
    uint32_t faults = 0;
    for (uint32_t rest = weir_log_serving(log); rest != 0; rest &= rest - 1) {
        struct exam exam = *initial;
        exam.broker = weir_bit_first(rest);
        int result = examine_records(&exam, end, limit);
        if (result == 0 && (exam.segment->present & weir_bit(exam.broker)) != 0) {
            result = examine_header_and_footer(&exam, end);
        }
        /* The lock was let go, so a copy may have been dropped under its examination. */
        if ((weir_log_serving(log) & weir_bit(exam.broker)) == 0) {
            continue;
        }
        if (result < 0) {
            return weir_segment_fail(log, exam.segment, exam.broker, result, "read", error);
        }
        if (first.log != NULL && first.faults + exam.faults == 0 && end <= exam.excused_from &&
            (first.records != exam.records || first.digest != exam.digest)) {
            /* A power cut may have hit a new file of one, and its copier may wait for room. */
            const uint32_t lacking = (weir_bit(first.broker) | weir_bit(exam.broker)) &
                                     ~weir_segment_intact_copies(exam.segment);
            exam.broker = lacking != 0 ? weir_bit_first(lacking) : exam.broker;
            report_damage(&exam, exam.segment->base, end,
                          lacking != 0 ? "this copy lacks the file or its end"
                                       : "the copies differ");
        }
        if (first.log == NULL) {
            first = exam;
        }
        faults += exam.faults;
    }
    if (faults == 0 || log->topic_files->storage->is_read_only) {
        return WEIR_OK;
    }
    const int code = weir_log_mend(log, initial->segment, error);
    /* The copiers copy the files that are missing, and try again if that failed. */
    weir_storage_ask_maintenance(log->topic_files->storage, atomic_load(&log->current));
    return code;
}

/* Durable messages that are missing at either end of the log lie in no file. */
static void report_missing(const struct exam *exam, uint64_t from, uint64_t to)
{
    const struct weir_finding finding = {.kind = WEIR_FOUND_DAMAGE,
                                         .topic = exam->topic,
                                         .partition = exam->log->partition,
                                         .offset = from,
                                         .count = to - from};
    weir_report(exam->reporter, finding,
                "%s: no .seg file holds the offsets %" PRIu64 " to %" PRIu64,
                weir_log_path(exam->log).text, from, to - 1);
}

static void examine_edges(const struct exam *exam)
{
    const struct weir_log *log = exam->log;
    const uint64_t last =
        atomic_load(&log->count) > 0 ? weir_log_last_segment(log)->end : atomic_load(&log->start);
    for (uint32_t at = 0; at < log->losses.count; at++) {
        const struct weir_loss *note = &log->losses.notes[at];
        if (note->reason == WEIR_GAP_DAMAGED && note->to == atomic_load(&log->start)) {
            report_missing(exam, note->from, note->to);
        }
    }
    if (last < weir_min(atomic_load(&log->end), exam->excused_from) &&
        weir_losses_explain(&log->losses, last, atomic_load(&log->end), 0).reason ==
            WEIR_GAP_DAMAGED) {
        report_missing(exam, last, atomic_load(&log->end));
    }
}

/* Afterwards no descriptor hides a file that is missing. */
static void rescue_files(struct weir_log *log, struct weir_segment *segment)
{
    const struct weir_storage *storage = log->topic_files->storage;
    if (storage->is_read_only) {
        return;
    }
    for (uint32_t rest = segment->present & atomic_load(&storage->online); rest != 0;
         rest &= rest - 1) {
        if (weir_log_keep_file(log, segment, weir_bit_first(rest)) < 0) {
            weir_cache_forget(&log->topic_files->storage->cache, &segment->handles,
                              weir_bit(weir_bit_first(rest)), false);
        }
    }
}

int weir_log_verify(struct weir_log *log, const char *topic, bool is_live,
                    struct weir_reporter *reporter, struct weir_error *error)
{
    int code = WEIR_OK;
    weir_lock(&log->lock);
    struct exam exam = {.log = log, .topic = topic, .reporter = reporter};
    exam.excused_from = is_live ? weir_log_synced(log) : UINT64_MAX;
    const uint64_t end = atomic_load(&log->end);
    /* Its topic may have been deleted since the caller looked. */
    if (atomic_load(&log->is_loaded)) {
        examine_edges(&exam);
    }
    for (uint64_t next = 0; code == WEIR_OK && next < end;) {
        const uint32_t index = weir_log_find(log, next);
        if (index == atomic_load(&log->count)) {
            break;
        }
        exam.segment = weir_log_segment(log, index);
        next = exam.segment->end;
        rescue_files(log, exam.segment);
        exam.segment->pins++;
        code = examine_segment(&exam, error);
        weir_log_unpin(log, exam.segment);
    }
    weir_unlock(&log->lock);
    return code;
}
