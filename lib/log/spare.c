#include "log/spare.h"

#include "log/segment.h"
#include "os/file.h"

#define WIDE_PARTITIONS 32U
#define FOLIO_BYTES (256 * 1024U)

uint32_t weir_spare_generations(const struct weir_storage *storage, uint32_t brokers)
{
    uint32_t generations = 0;
    for (; brokers != 0; brokers &= brokers - 1) {
        generations += atomic_load(&storage->brokers[weir_bit_first(brokers)].generation);
    }
    return generations;
}

/* On a copy-on-write filesystem, overwriting needs new blocks, so reuse gains nothing. */
static bool is_reusable(const struct weir_topic_files *topic_files,
                        const struct weir_segment *segment)
{
    return segment->is_reserved &&
           segment->generations == weir_spare_generations(topic_files->storage, segment->present);
}

static bool is_useful(const struct weir_topic_files *topic_files,
                      const struct weir_segment *segment)
{
    return is_reusable(topic_files, segment) &&
           segment->capacity <= atomic_load(&topic_files->segment_bytes) &&
           (segment->present & ~atomic_load(&topic_files->storage->online)) == 0;
}

void weir_spare_put(struct weir_topic_files *topic_files, struct weir_segment *segment)
{
    weir_assert(segment->pins == 0);
    if (!weir_topic_files_hold(topic_files)) {
        weir_spare_delete(topic_files, segment);
        return;
    }
    const bool is_kept = is_useful(topic_files, segment);
    weir_lock(&topic_files->storage->lock);
    segment->next = topic_files->spares;
    topic_files->spares = segment;
    atomic_fetch_add(&topic_files->spare_count, 1);
    weir_unlock(&topic_files->storage->lock);
    if (!is_kept) {
        weir_topic_files_ask(topic_files, WEIR_CHORE_TIDY);
    }
    weir_topic_files_let_go(topic_files);
}

static struct weir_segment *unlist(struct weir_topic_files *topic_files, struct weir_segment **link)
{
    weir_assert(weir_holds_rank(WEIR_RANK_STORAGE));
    struct weir_segment *segment = link == NULL ? NULL : *link;
    if (segment != NULL) {
        *link = segment->next;
        segment->next = NULL;
        atomic_fetch_sub(&topic_files->spare_count, 1);
    }
    return segment;
}

struct weir_segment *weir_spare_take(struct weir_topic_files *topic_files, uint32_t brokers,
                                     uint32_t least, uint32_t most)
{
    struct weir_segment **best = NULL;
    weir_lock(&topic_files->storage->lock);
    for (struct weir_segment **link = &topic_files->spares; *link != NULL; link = &(*link)->next) {
        const struct weir_segment *spare = *link;
        if (spare->present == brokers && is_reusable(topic_files, spare) &&
            spare->capacity >= least && spare->capacity <= most &&
            (best == NULL || spare->capacity > (*best)->capacity)) {
            best = link;
        }
    }
    struct weir_segment *segment = unlist(topic_files, best);
    weir_unlock(&topic_files->storage->lock);
    return segment;
}

/*
 * A page that is first written alone becomes a folio of its own, which each sync must protect on
 * every core and each reuse must fault in. That tells where files are reused many times a second:
 * in a busy log that stays mapped, and in the small segments of a wide topic.
 */
static bool needs_large_folios(const struct weir_log *log)
{
    const struct weir_topic_files *topic_files = log->topic_files;
    return (atomic_load(&log->is_busy) && atomic_load(&topic_files->is_resident)) ||
           (topic_files->partitions >= WIDE_PARTITIONS &&
            atomic_load(&topic_files->segment_bytes) <= FOLIO_BYTES);
}

/* A large write makes a large folio. If one fails, the file is merely slower. */
static void make_large_folios(int fd, uint32_t capacity)
{
    uint8_t *zeros = weir_sys_allocate((size_t)weir_min(capacity, FOLIO_BYTES));
    for (uint32_t at = 0; zeros != NULL && at < capacity; at += FOLIO_BYTES) {
        (void)weir_file_write(fd, zeros, (size_t)weir_min(capacity - at, FOLIO_BYTES), at);
    }
    weir_sys_free(zeros);
}

static int make_file(const struct weir_log *log, struct weir_segment *segment, uint32_t broker)
{
    const struct weir_topic_files *topic_files = log->topic_files;
    const int fd = weir_storage_open_file(topic_files->storage, broker,
                                          weir_spare_path(topic_files, segment->salt).text,
                                          O_RDWR | O_CREAT | O_EXCL);
    if (fd < 0) {
        return fd;
    }
    segment->present |= weir_bit(broker);
    bool is_safe = false;
    int result = weir_file_is_safe_to_map(fd, &is_safe);
    if (result == 0) {
        result = weir_file_grow(fd, segment->capacity);
    }
    segment->is_reserved = segment->is_reserved && is_safe && result > 0;
    if (segment->is_reserved && needs_large_folios(log)) {
        make_large_folios(fd, segment->capacity);
    }
    weir_sys_close(fd);
    return result < 0 ? result : 0;
}

static void refund(struct weir_topic_files *topic_files, uint64_t bytes)
{
    weir_account_add(&topic_files->account, (struct weir_amounts){.files = 0 - bytes});
}

int weir_spare_make(const struct weir_log *log, uint32_t brokers, uint32_t capacity,
                    struct weir_segment **made, uint32_t *failed_broker, struct weir_error *error)
{
    struct weir_topic_files *topic_files = log->topic_files;
    const uint64_t price = weir_segment_price(capacity, brokers);
    if (!weir_account_take_files(&topic_files->account, (struct weir_amounts){.files = price})) {
        return weir_fail(error, WEIR_E_FULL, "the budget has no room for a segment of %s",
                         topic_files->directory_name);
    }
    struct weir_segment *segment = weir_sys_allocate(sizeof *segment);
    if (segment == NULL) {
        refund(topic_files, price);
        return weir_fail_memory(error);
    }
    *segment =
        (struct weir_segment){.salt = weir_segment_new_salt(),
                              .capacity = capacity,
                              .paid_bytes = price,
                              .generations = weir_spare_generations(topic_files->storage, brokers),
                              .is_reserved = true,
                              .is_released = true};
    for (; brokers != 0; brokers &= brokers - 1) {
        *failed_broker = weir_bit_first(brokers);
        const int result = make_file(log, segment, *failed_broker);
        if (result < 0) {
            weir_spare_delete(topic_files, segment);
            return weir_storage_fail(topic_files->storage, *failed_broker, result,
                                     "make a segment in", topic_files->directory_name, error);
        }
    }
    *made = segment;
    return WEIR_OK;
}

void weir_spare_delete(struct weir_topic_files *topic_files, struct weir_segment *segment)
{
    weir_assert(segment->pins == 0);
    struct weir_storage *storage = topic_files->storage;
    weir_cache_forget(&storage->cache, &segment->handles, UINT32_MAX, false);
    for (uint32_t rest = segment->present & atomic_load(&storage->online); rest != 0;
         rest &= rest - 1) {
        /* One that cannot be removed now is swept up by the next open. */
        (void)weir_file_remove(weir_storage_broker_fd(storage, weir_bit_first(rest)),
                               weir_spare_path(topic_files, segment->salt).text);
    }
    refund(topic_files, segment->paid_bytes);
    weir_sys_free(segment);
}

bool weir_spare_drop(struct weir_topic_files *topic_files, bool only_useless)
{
    struct weir_storage *storage = topic_files->storage;
    struct weir_segment **worst = NULL;
    weir_lock(&storage->lock);
    for (struct weir_segment **link = &topic_files->spares; *link != NULL; link = &(*link)->next) {
        if (!is_useful(topic_files, *link)) {
            worst = link;
            break;
        }
        if (!only_useless && (worst == NULL || (*link)->capacity < (*worst)->capacity)) {
            worst = link;
        }
    }
    if (worst == NULL) {
        weir_unlock(&storage->lock);
        return false;
    }
    weir_storage_begin_transit(storage);
    struct weir_segment *segment = unlist(topic_files, worst);
    weir_unlock(&storage->lock);
    weir_spare_delete(topic_files, segment);
    weir_storage_end_transit(storage, true);
    weir_work_announce_progress(storage->work);
    return true;
}
