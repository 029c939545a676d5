#include "log/key_index.h"

#include "format/key_page.h"
#include "log/seek.h"
#include "log/segment.h"

/* Hashes are even, so a few guesses find the page, unless one key has very many messages. */
#define NEAR_GUESSES 6U

static bool has_key_index(const struct weir_segment *segment)
{
    return (segment->rewriting.form & WEIR_FORM_KEYED) != 0;
}

/* Returns the number of pages, or 0 if no copy has this one. */
static uint32_t read_key_page(struct weir_log *log, struct weir_segment *segment, uint32_t number,
                              uint8_t page[WEIR_KEY_PAGE])
{
    const uint64_t position = segment->used + (uint64_t)number * WEIR_KEY_PAGE;
    uint32_t pages = 0;
    for (uint32_t rest = segment->present & weir_log_serving(log);
         rest != 0 && pages == 0 && position < segment->capacity; rest &= rest - 1) {
        if (weir_segment_read(log, segment, weir_bit_first(rest), page, WEIR_KEY_PAGE,
                              (uint32_t)position) == 0) {
            pages = weir_key_page_verify(page, segment->salt, number);
        }
    }
    return pages;
}

/* How many pages would lie between two entries if hashes were perfectly even. */
static uint32_t pages_between(const struct weir_segment *segment, uint64_t lower, uint64_t higher)
{
    return (uint32_t)(((higher - lower) >> 32U) * segment->key_pages >> 32U);
}

/* Gives the highest entry below `bound`, or all ones. Returns false if the index is of no use. */
static bool find_entry_below(struct weir_log *log, struct weir_segment *segment, uint64_t bound,
                             uint64_t *entry)
{
    uint8_t page[WEIR_KEY_PAGE];
    if (segment->key_pages == 0) {
        weir_log_load_summary(log, segment);
        segment->key_pages = read_key_page(log, segment, 0, page);
    }
    uint32_t low = 0;
    uint32_t high = segment->key_pages;
    uint32_t guess = pages_between(segment, 0, bound);
    *entry = UINT64_MAX;
    for (uint32_t guesses = 1; low < high; guesses++) {
        if (read_key_page(log, segment, guess, page) != segment->key_pages) {
            return false;
        }
        const uint32_t below = weir_key_page_count_below(page, bound);
        if (below == 0) {
            high = guess;
            guess = (uint32_t)weir_less(
                guess, 1 + pages_between(segment, bound, weir_key_page_entry(page, 0)));
        } else {
            *entry = weir_key_page_entry(page, below - 1);
            low = below < WEIR_KEY_PAGE_ENTRIES ? high : guess + 1;
            guess += 1 + pages_between(segment, *entry, bound);
        }
        guess = guesses < NEAR_GUESSES ? (uint32_t)weir_min(weir_max(guess, low), high - 1)
                                       : low + (high - low) / 2;
    }
    return segment->key_pages != 0;
}

/* Locked. Looks in the one segment that has the offsets just below `*before`. */
static enum weir_key_search find_key_in_one(struct weir_log *log, uint32_t hash, uint64_t *before,
                                            uint64_t *offset)
{
    const uint32_t index = weir_log_find(log, *before - 1);
    struct weir_segment *segment =
        index < atomic_load(&log->count) ? weir_log_segment(log, index) : NULL;
    uint64_t entry = 0;
    if (segment == NULL || segment->base >= *before) {
        *before = index == 0 ? 0 : weir_log_segment(log, index - 1)->end;
        return WEIR_KEY_ABSENT;
    }
    const uint32_t bound = (uint32_t)weir_min(*before - segment->base, UINT32_MAX);
    if (!has_key_index(segment) ||
        !find_entry_below(log, segment, weir_key_entry(hash, bound), &entry)) {
        *offset = segment->base;
        return WEIR_KEY_UNINDEXED;
    }
    if (entry >> 32U != hash || (uint32_t)entry >= bound) {
        *before = segment->base;
        return WEIR_KEY_ABSENT;
    }
    *offset = segment->base + (uint32_t)entry;
    return WEIR_KEY_FOUND;
}

enum weir_key_search weir_log_find_key(struct weir_log *log, uint32_t hash, uint64_t *before,
                                       uint64_t *offset)
{
    enum weir_key_search result = WEIR_KEY_ABSENT;
    /* A segment at a time, so that appends get their turn. */
    while (result == WEIR_KEY_ABSENT && *before > atomic_load(&log->start)) {
        weir_lock(&log->lock);
        result = find_key_in_one(log, hash, before, offset);
        weir_unlock(&log->lock);
    }
    return result;
}

uint64_t weir_log_unindexed_from(struct weir_log *log)
{
    weir_lock(&log->lock);
    uint32_t index = atomic_load(&log->count);
    while (index > 0 && !has_key_index(weir_log_segment(log, index - 1))) {
        index--;
    }
    const uint64_t from =
        index == 0 ? atomic_load(&log->start) : weir_log_segment(log, index - 1)->end;
    weir_unlock(&log->lock);
    return from;
}
