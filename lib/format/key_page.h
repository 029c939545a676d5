/*
 * The *key index* of a rewritten segment: pages that follow its packs.
 *
 *   page   0 checksum, 4 number of pages, 8 entries
 *   entry  a key's hash in its high half, and its message's index in the low one
 *
 * Entries rise through the pages, and the last is filled up with all ones. It is a hint: whatever
 * it points to is compared, and without it the segment is read.
 */
#ifndef WEIR_FORMAT_KEY_PAGE_H
#define WEIR_FORMAT_KEY_PAGE_H

#include "base/crc32c.h"

#define WEIR_KEY_PAGE 1024U
#define WEIR_KEY_PAGE_ENTRIES (WEIR_KEY_PAGE / 8 - 1)

static inline uint64_t weir_key_entry(uint32_t hash, uint32_t index)
{
    return (uint64_t)hash << 32U | index;
}

static inline uint32_t weir_key_pages(size_t entries)
{
    return (uint32_t)(weir_less(entries, 1) / WEIR_KEY_PAGE_ENTRIES + 1);
}

static inline uint32_t weir_key_page_check(const uint8_t *page, uint32_t salt, uint32_t number)
{
    return weir_crc32c(salt + number, page + 4, WEIR_KEY_PAGE - 4);
}

static inline void weir_key_page_write(uint8_t *page, uint32_t salt, uint32_t number,
                                       const uint64_t *entries, size_t count)
{
    weir_store32(page + 4, weir_key_pages(count));
    for (size_t at = 0; at < WEIR_KEY_PAGE_ENTRIES; at++) {
        const size_t entry = (size_t)number * WEIR_KEY_PAGE_ENTRIES + at;
        weir_store64(page + 8 + 8 * at, entry < count ? entries[entry] : UINT64_MAX);
    }
    weir_store32(page, weir_key_page_check(page, salt, number));
}

/* Returns the number of pages, or 0 if this one does not verify. */
static inline uint32_t weir_key_page_verify(const uint8_t *page, uint32_t salt, uint32_t number)
{
    return weir_load32(page) == weir_key_page_check(page, salt, number) ? weir_load32(page + 4) : 0;
}

static inline uint64_t weir_key_page_entry(const uint8_t *page, uint32_t at)
{
    return weir_load64(page + 8 + 8 * (size_t)at);
}

/* How many of its entries are lower than `bound`. */
static inline uint32_t weir_key_page_count_below(const uint8_t *page, uint64_t bound)
{
    uint32_t count = 0;
    for (uint32_t step = (WEIR_KEY_PAGE_ENTRIES + 1) / 2; step > 0; step /= 2) {
        count += weir_key_page_entry(page, count + step - 1) < bound ? step : 0;
    }
    return count;
}

#endif
