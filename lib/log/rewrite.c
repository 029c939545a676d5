#include "log/rewrite.h"

#include "log/copy.h"
#include "log/marks.h"
#include "log/packer.h"
#include "log/replicas.h"
#include "log/retire.h"
#include "log/seek.h"
#include "log/segment.h"
#include "log/spare.h"
#include "log/sync.h"
#include "os/file.h"

static bool describe_sealed(struct weir_log *log, uint32_t index, struct weir_sealed *sealed)
{
    struct weir_segment *segment =
        index < atomic_load(&log->count) ? weir_log_segment(log, index) : NULL;
    if (segment == NULL || segment == log->active || segment->end == segment->base) {
        return false;
    }
    *sealed = (struct weir_sealed){.base = segment->base,
                                   .end = segment->end,
                                   .plain_bytes = segment->rewriting.plain_kib * WEIR_KIB,
                                   .capacity = segment->capacity,
                                   .form = segment->rewriting.form,
                                   .futile_forms = segment->futile_forms};
    if (atomic_load(&log->topic_files->max_age_ns) != 0) {
        sealed->last_append_ns = weir_log_last_append_in(log, segment);
        sealed->created_ns = weir_segment_read_created_ns(log, segment);
    }
    return true;
}

bool weir_log_next_unformed(struct weir_log *log, uint64_t offset, uint32_t forms,
                            struct weir_sealed *sealed)
{
    weir_lock(&log->lock);
    uint32_t index = weir_log_find(log, offset);
    while (index < atomic_load(&log->count) &&
           (forms & ~(weir_log_segment(log, index)->rewriting.form |
                      weir_log_segment(log, index)->futile_forms)) == 0) {
        index++;
    }
    const bool has_any = describe_sealed(log, index, sealed);
    weir_unlock(&log->lock);
    return has_any;
}

bool weir_log_next_sealed(struct weir_log *log, uint64_t offset, struct weir_sealed *sealed)
{
    return weir_log_next_unformed(log, offset, UINT32_MAX, sealed);
}

/* A copy that a catalog may call current must not fall behind unnoticed. */
static int check_copies(const struct weir_log *log, struct weir_error *error)
{
    if (weir_log_serving(log) == 0) {
        return weir_log_fail_offline(log, error);
    }
    const int code = weir_log_check_syncs(log, error);
    const bool is_settled =
        atomic_load(&log->missing) == 0 && weir_log_serving(log) == atomic_load(&log->current);
    return code < 0 || is_settled ? code : WEIR_E_AGAIN;
}

int weir_log_check_rewritable(struct weir_log *log, uint32_t *brokers, struct weir_error *error)
{
    weir_lock(&log->lock);
    int code = check_copies(log, error);
    const uint32_t lacking = code < 0 ? 0 : weir_log_serving(log) & ~weir_log_whole_copies(log);
    if (lacking != 0) {
        /* A copier that fails may never catch up, and may itself be waiting for room. */
        code = weir_work_get_error(log->topic_files->storage->work,
                                   WEIR_BACKGROUND_COPY + weir_bit_first(lacking), error);
        code = code < 0 ? code : WEIR_E_AGAIN;
    }
    *brokers = weir_log_writing(log);
    weir_unlock(&log->lock);
    return code;
}

struct rewrite {
    struct weir_log *log;
    const struct weir_rewrite_order *order;
    struct weir_packer packer;
    uint64_t former_bytes; /* of the run's files, on one copy */
    uint32_t epoch;        /* the storage's */
    uint32_t first_salt;
};

/* Locked. Returns whether live segments begin and end where the order says. */
static bool find_run(struct weir_log *log, const struct weir_rewrite_order *order, uint32_t *first,
                     uint32_t *last)
{
    *first = weir_log_find(log, order->base);
    *last = weir_log_find(log, order->end - 1);
    return check_copies(log, NULL) == WEIR_OK && weir_log_writing(log) == order->brokers &&
           log->superseded == NULL && *last < atomic_load(&log->count) &&
           weir_log_segment(log, *first)->base == order->base &&
           weir_log_segment(log, *last)->end == order->end &&
           weir_log_segment(log, *last) != log->active;
}

/* Locked. Takes over what the new segment has from the old ones. */
static bool inherit(struct rewrite *rewrite)
{
    struct weir_log *log = rewrite->log;
    struct weir_segment *segment = rewrite->packer.segment;
    uint32_t first = 0;
    uint32_t last = 0;
    rewrite->epoch = atomic_load(&log->topic_files->storage->epoch);
    if (!find_run(log, rewrite->order, &first, &last)) {
        return false;
    }
    rewrite->first_salt = weir_log_segment(log, first)->salt;
    segment->last_append_ns = weir_log_last_append_in(log, weir_log_segment(log, last));
    segment->created_ns = weir_segment_read_created_ns(log, weir_log_segment(log, first));
    segment->created_ns = segment->created_ns < 0 ? segment->last_append_ns : segment->created_ns;
    for (uint32_t index = first; index <= last; index++) {
        const struct weir_segment *former = weir_log_segment(log, index);
        rewrite->former_bytes += weir_segment_price(former->capacity, 1);
        segment->rewriting.generation =
            (uint32_t)weir_max(segment->rewriting.generation, former->rewriting.generation + 1);
    }
    return true;
}

/* Locked. A copy that is being filled may have no directory yet. */
static void make_directories(struct rewrite *rewrite)
{
    struct weir_packer *packer = &rewrite->packer;
    for (uint32_t rest = rewrite->order->brokers; rest != 0 && packer->result == 0;
         rest &= rest - 1) {
        packer->failed_broker = weir_bit_first(rest);
        packer->result = weir_log_make_directory(rewrite->log, packer->failed_broker);
    }
}

static void make_files(struct rewrite *rewrite)
{
    struct weir_packer *packer = &rewrite->packer;
    const struct weir_topic_files *topic_files = rewrite->log->topic_files;
    for (uint32_t rest = rewrite->order->brokers; rest != 0 && packer->result == 0;
         rest &= rest - 1) {
        const uint32_t broker = weir_bit_first(rest);
        packer->failed_broker = broker;
        packer->fds[broker] = weir_storage_open_file(
            topic_files->storage, broker, weir_spare_path(topic_files, packer->segment->salt).text,
            O_RDWR | O_CREAT | O_EXCL);
        packer->segment->present |= packer->fds[broker] < 0 ? 0 : weir_bit(broker);
        packer->result = packer->fds[broker] < 0 ? packer->fds[broker] : 0;
    }
}

static bool pass_message(void *context, const struct weir_message *message)
{
    struct rewrite *rewrite = context;
    const struct weir_rewrite_order *order = rewrite->order;
    if (message->kind != WEIR_KIND_GAP && order->drops != NULL &&
        order->drops(order->context, message)) {
        const struct weir_gap gap = {message->offset, message->next_offset, WEIR_GAP_EVICTED, true};
        const struct weir_message hole = weir_gap_message((struct weir_message){0}, &gap);
        weir_packer_add(&rewrite->packer, &hole);
    } else {
        weir_packer_add(&rewrite->packer, message);
    }
    return rewrite->packer.result == 0;
}

static void sync_and_close(struct weir_packer *packer, bool syncs)
{
    for (uint32_t rest = packer->segment->present; rest != 0; rest &= rest - 1) {
        const uint32_t broker = weir_bit_first(rest);
        if (syncs && packer->result == 0) {
            packer->failed_broker = broker;
            packer->result = weir_sys_sync_file(packer->fds[broker]);
        }
        weir_sys_close(packer->fds[broker]);
    }
}

/* Returns a failure to read. One to write is left in the packer. */
static int write_files(struct rewrite *rewrite, struct weir_error *error)
{
    struct weir_packer *packer = &rewrite->packer;
    struct weir_visitor visitor = {0};
    make_files(rewrite);
    weir_packer_start(packer);
    const int code = packer->result != 0
                         ? WEIR_OK
                         : weir_log_visit(rewrite->log, rewrite->order->base, rewrite->order->end,
                                          &visitor, pass_message, rewrite, error);
    weir_visitor_destroy(&visitor);
    if (code == WEIR_OK && packer->result == 0) {
        weir_packer_finish(packer);
    }
    /* What the log holds must not grow, since no credit would cover that. */
    if (packer->result == 0 &&
        weir_segment_price(packer->segment->capacity, 1) + packer->must_shrink >
            rewrite->former_bytes) {
        packer->result = WEIR_PACKER_FUTILE;
    }
    sync_and_close(packer, code == WEIR_OK);
    weir_packer_destroy(packer);
    return code;
}

/* Locked. A copy that cannot take the new name is dropped, unless no other has it yet. */
static int rename_files(struct weir_log *log, struct weir_segment *segment,
                        struct weir_error *error)
{
    struct weir_storage *storage = log->topic_files->storage;
    const struct weir_path from = weir_segment_path(log, segment);
    /* A current copy goes first, so that one always remains. */
    const uint32_t first = weir_bit(weir_bit_first(weir_log_serving(log)));
    segment->is_released = false;
    const struct weir_path to = weir_segment_path(log, segment);
    for (uint32_t rest = segment->present; rest != 0;) {
        const uint32_t broker = weir_bit_first((rest & first) != 0 ? first : rest);
        const int directory = weir_storage_broker_fd(storage, broker);
        const int result = weir_sys_rename(directory, from.text, to.text);
        rest &= ~weir_bit(broker);
        if (result < 0 && weir_bit(broker) == first) {
            segment->is_released = true;
            const int code = weir_segment_fail_over(log, segment, broker, result, "name", error);
            return code < 0 ? code : WEIR_REWRITE_OVERTAKEN;
        }
        if (result < 0) {
            (void)weir_file_remove(directory, from.text);
            segment->present &= ~weir_bit(broker);
            weir_log_drop_copies(log, weir_bit(broker));
        }
    }
    return WEIR_REWRITE_DONE;
}

/* Locked. */
static int conclude(struct rewrite *rewrite, struct weir_error *error)
{
    struct weir_log *log = rewrite->log;
    const struct weir_rewrite_order *order = rewrite->order;
    const struct weir_packer *packer = &rewrite->packer;
    uint32_t first = 0;
    uint32_t last = 0;
    if (!find_run(log, order, &first, &last) ||
        weir_log_segment(log, first)->salt != rewrite->first_salt ||
        atomic_load(&log->topic_files->storage->epoch) != rewrite->epoch ||
        !order->still_holds(order->context, log)) {
        return WEIR_REWRITE_OVERTAKEN;
    }
    if (packer->result < 0) {
        const int code = weir_segment_fail_over(log, packer->segment, packer->failed_broker,
                                                packer->result, "rewrite into", error);
        return code < 0 ? code : WEIR_REWRITE_OVERTAKEN;
    }
    if (packer->result == WEIR_PACKER_CRAMPED && order->is_short_of_room) {
        return WEIR_REWRITE_CRAMPED;
    }
    for (uint32_t index = first; index <= last && packer->result != 0; index++) {
        weir_log_segment(log, index)->futile_forms |= order->form;
    }
    if (packer->result != 0) {
        return WEIR_REWRITE_FUTILE;
    }
    return weir_log_make_slot(log) ? rename_files(log, packer->segment, error)
                                   : weir_fail_memory(error);
}

static int run_rewrite(struct rewrite *rewrite, uint32_t *written_bytes, struct weir_error *error)
{
    struct weir_log *log = rewrite->log;
    struct weir_segment *segment = rewrite->packer.segment;
    weir_lock(&log->lock);
    const bool is_there = inherit(rewrite);
    if (is_there) {
        make_directories(rewrite);
    }
    weir_unlock(&log->lock);
    int code = is_there ? write_files(rewrite, error) : WEIR_REWRITE_OVERTAKEN;
    if (code != WEIR_OK) {
        return code;
    }
    weir_lock(&log->lock);
    code = conclude(rewrite, error);
    if (code == WEIR_REWRITE_DONE) {
        *written_bytes = segment->capacity;
        weir_log_replace(log, segment);
        weir_log_show(log);
    }
    weir_unlock(&log->lock);
    return code;
}

int weir_log_rewrite(struct weir_log *log, const struct weir_rewrite_order *order,
                     uint32_t *written_bytes, struct weir_error *error)
{
    weir_assert(order->end - order->base <= UINT32_MAX && order->end > order->base);
    struct weir_segment *segment = weir_sys_allocate(sizeof *segment);
    if (segment == NULL) {
        weir_account_add(&log->topic_files->account,
                         (struct weir_amounts){.files = 0 - order->paid_bytes});
        return weir_fail_memory(error);
    }
    *segment = (struct weir_segment){
        .base = order->base,
        .end = order->end,
        .paid_bytes = order->paid_bytes,
        .salt = weir_segment_new_salt(),
        .capacity = order->capacity,
        .rewriting = {.span = (uint32_t)(order->end - order->base), .form = order->form},
        .is_released = true};
    struct rewrite rewrite = {
        .log = log,
        .order = order,
        .packer = {.log = log,
                   .segment = segment,
                   .must_shrink = order->drops == NULL && order->form == WEIR_FORM_DEFLATED}};
    const int code = run_rewrite(&rewrite, written_bytes, error);
    if (code != WEIR_REWRITE_DONE) {
        weir_spare_delete(log->topic_files, segment);
    }
    return code;
}

/* Locked, but lets go meanwhile. */
static int sync_log_directories(struct weir_log *log, struct weir_error *error)
{
    struct weir_storage *storage = log->topic_files->storage;
    const struct weir_path path = weir_log_path(log);
    int code = WEIR_OK;
    for (uint32_t rest = weir_log_writing(log); rest != 0 && code == WEIR_OK; rest &= rest - 1) {
        const uint32_t broker = weir_bit_first(rest);
        weir_unlock(&log->lock);
        const int fd = weir_storage_open_file(storage, broker, path.text, O_RDONLY | O_DIRECTORY);
        const int result = fd < 0 ? fd : weir_directory_sync(fd, "");
        if (fd >= 0) {
            weir_sys_close(fd);
        }
        weir_lock(&log->lock);
        if (fd >= 0 && result < 0) {
            code = weir_log_fail_sync(log, broker, result, path.text, error);
        } else if (fd < 0 &&
                   (fd != -ENOENT || (atomic_load(&log->current) & weir_bit(broker)) != 0)) {
            struct weir_error cause;
            (void)weir_storage_fail(storage, broker, fd, "sync", path.text, &cause);
            code = weir_log_fail_over(log, broker, &cause, error);
        }
    }
    return code;
}

int weir_log_end_rewrite(struct weir_log *log, struct weir_error *error)
{
    struct weir_storage *storage = log->topic_files->storage;
    weir_lock(&log->lock);
    const uint32_t epoch = atomic_load(&storage->epoch);
    int code = check_copies(log, error);
    code = code < 0 ? code : sync_log_directories(log, error);
    code = code < 0 ? code : check_copies(log, error);
    code = code == WEIR_OK && atomic_load(&storage->epoch) != epoch ? WEIR_E_AGAIN : code;
    if (code == WEIR_OK) {
        weir_storage_begin_transit(storage);
        code = weir_log_release_superseded(log, error);
        weir_storage_end_transit(storage, true);
        weir_work_announce_progress(storage->work);
    }
    /* The file of a rewrite that recovery has undone must not come back beside a later one. */
    code = code < 0 ? code : sync_log_directories(log, error);
    weir_unlock(&log->lock);
    return code;
}
