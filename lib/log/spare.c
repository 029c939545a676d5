#include "log/spare.h"

#include "log/segment.h"
#include "os/file.h"

uint32_t weir_spare_returns(const struct weir_site *site, uint32_t volumes)
{
    uint32_t returns = 0;
    for (; volumes != 0; volumes &= volumes - 1) {
        returns += site->brokers[weir_bit_first(volumes)].generation;
    }
    return returns;
}

/* On a copy-on-write filesystem, overwriting needs new blocks, so reuse gains nothing. */
static bool is_reusable(const struct weir_shelf *shelf, const struct weir_segment *segment)
{
    return segment->is_reserved &&
           segment->returns == weir_spare_returns(shelf->site, segment->present);
}

static bool is_useful(const struct weir_shelf *shelf, const struct weir_segment *segment)
{
    return is_reusable(shelf, segment) && segment->capacity <= shelf->segment_bytes &&
           (segment->present & ~shelf->site->online) == 0;
}

void weir_spare_put(struct weir_shelf *shelf, struct weir_segment *segment)
{
    const bool is_kept = is_useful(shelf, segment);
    segment->is_warm = shelf->is_resident;
    weir_lock(&shelf->site->ledger_lock);
    segment->next = shelf->spares;
    shelf->spares = segment;
    weir_unlock(&shelf->site->ledger_lock);
    if (!is_kept) {
        weir_work_wake(shelf->site->work, WEIR_SLOT_SCRIBE);
    }
}

static struct weir_segment *unlist(struct weir_segment **link)
{
    struct weir_segment *segment = link == NULL ? NULL : *link;
    if (segment != NULL) {
        *link = segment->next;
        segment->next = NULL;
    }
    return segment;
}

struct weir_segment *weir_spare_take(struct weir_shelf *shelf, uint32_t volumes, uint32_t least,
                                     uint32_t most)
{
    struct weir_segment **best = NULL;
    weir_lock(&shelf->site->ledger_lock);
    for (struct weir_segment **link = &shelf->spares; *link != NULL; link = &(*link)->next) {
        const struct weir_segment *spare = *link;
        if (spare->present == volumes && is_reusable(shelf, spare) && spare->capacity >= least &&
            spare->capacity <= most && (best == NULL || spare->capacity > (*best)->capacity)) {
            best = link;
        }
    }
    struct weir_segment *segment = unlist(best);
    weir_unlock(&shelf->site->ledger_lock);
    return segment;
}

static int make_file(struct weir_shelf *shelf, struct weir_segment *segment, uint32_t volume)
{
    const int fd = weir_volume_open(shelf->site, volume, weir_spare_path(shelf, segment->salt).text,
                                    O_RDWR | O_CREAT | O_EXCL);
    if (fd < 0) {
        return fd;
    }
    segment->present |= weir_bit(volume);
    bool is_safe = false;
    int result = weir_file_is_safe_to_map(fd, &is_safe);
    if (result == 0) {
        result = weir_file_grow(fd, segment->capacity);
    }
    segment->is_reserved = segment->is_reserved && is_safe && result > 0;
    weir_sys_close(fd);
    return result < 0 ? result : 0;
}

int weir_spare_make(struct weir_shelf *shelf, uint32_t volumes, uint32_t capacity,
                    struct weir_segment **made, uint32_t *culprit, struct weir_error *error)
{
    const uint64_t price = weir_segment_price(capacity, volumes);
    if (!weir_account_pay(&shelf->account, price, false)) {
        return weir_fail(error, WEIR_E_FULL, "the budget has no room for a segment of %s",
                         shelf->folder);
    }
    struct weir_segment *segment = weir_sys_allocate(sizeof *segment);
    if (segment == NULL) {
        weir_account_refund(&shelf->account, price);
        return weir_fail_memory(error);
    }
    *segment = (struct weir_segment){.salt = weir_segment_new_salt(),
                                     .capacity = capacity,
                                     .paid_bytes = price,
                                     .is_reserved = true,
                                     .is_released = true};
    for (; volumes != 0; volumes &= volumes - 1) {
        *culprit = weir_bit_first(volumes);
        const int result = make_file(shelf, segment, *culprit);
        if (result < 0) {
            weir_spare_delete(shelf, segment);
            return weir_site_fail(shelf->site, *culprit, result, "make a segment in", shelf->folder,
                                  error);
        }
    }
    *made = segment;
    return WEIR_OK;
}

void weir_spare_delete(struct weir_shelf *shelf, struct weir_segment *segment)
{
    struct weir_site *site = shelf->site;
    weir_cache_forget(&site->cache, &segment->handles, UINT32_MAX, false);
    for (uint32_t rest = segment->present & site->online; rest != 0; rest &= rest - 1) {
        /* One that cannot be removed now is swept up by the next open. */
        (void)weir_file_remove(site->brokers[weir_bit_first(rest)].directory,
                               weir_spare_path(shelf, segment->salt).text);
    }
    weir_account_refund(&shelf->account, segment->paid_bytes);
    weir_sys_free(segment);
}

bool weir_spare_drop(struct weir_shelf *shelf, bool only_useless)
{
    struct weir_site *site = shelf->site;
    struct weir_segment **worst = NULL;
    weir_lock(&site->ledger_lock);
    for (struct weir_segment **link = &shelf->spares; *link != NULL; link = &(*link)->next) {
        if (!is_useful(shelf, *link)) {
            worst = link;
            break;
        }
        if (!only_useless && (worst == NULL || (*link)->capacity < (*worst)->capacity)) {
            worst = link;
        }
    }
    struct weir_segment *segment = unlist(worst);
    if (segment != NULL) {
        weir_site_begin_deletion(site);
    }
    weir_unlock(&site->ledger_lock);
    if (segment == NULL) {
        return false;
    }
    weir_spare_delete(shelf, segment);
    weir_site_end_deletion(site);
    return true;
}
