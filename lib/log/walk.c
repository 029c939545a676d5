#include "log/walk.h"

#include "log/segment.h"
#include "os/file.h"

#define SEARCH_STEP (WEIR_WINDOW - WEIR_RECORD_LEAST)

static int add_copy(struct weir_walk *walk, struct weir_log *log, struct weir_segment *segment,
                    uint32_t volume)
{
    const int result = weir_segment_open(log, segment, volume, &walk->files[walk->copies]);
    walk->copies += result == 0 ? 1 : 0;
    walk->culprit = volume;
    return result == -ENOENT ? 0 : result;
}

int weir_walk_start(struct weir_walk *walk, struct weir_log *log, struct weir_segment *segment,
                    uint32_t volumes, uint32_t preferred, struct weir_spot from)
{
    walk->site = log->shelf->site;
    walk->copies = 0;
    walk->salt = segment->salt;
    walk->limit = segment->used;
    walk->span = (uint32_t)weir_min(segment->end - segment->base, UINT32_MAX);
    walk->searches = true;
    walk->next = from;
    walk->windows[0].size = 0;
    walk->windows[1].size = 0;
    volumes &= segment->present & walk->site->online;
    int result = 0;
    if ((volumes & preferred) != 0) {
        result = add_copy(walk, log, segment, weir_bit_first(preferred));
    }
    for (volumes &= ~preferred; volumes != 0 && result == 0; volumes &= volumes - 1) {
        result = add_copy(walk, log, segment, weir_bit_first(volumes));
    }
    if (result < 0) {
        weir_walk_end(walk);
    }
    return result;
}

void weir_walk_end(struct weir_walk *walk)
{
    for (; walk->copies > 0; walk->copies--) {
        weir_cache_release(&walk->site->cache, walk->files[walk->copies - 1]);
    }
}

/* Points at `size` bytes, at most a window's, which lie within the limit. */
static int peek(struct weir_walk *walk, uint32_t copy, uint32_t position, uint32_t size,
                const uint8_t **bytes)
{
    struct weir_window *window = &walk->windows[copy == 0 ? 0 : 1];
    if (window->size == 0 || window->copy != copy || position < window->position ||
        position + size > window->position + window->size) {
        const uint32_t wanted = (uint32_t)weir_min(WEIR_WINDOW, walk->limit - position);
        const int result = weir_file_read(walk->files[copy]->fd, window->bytes, wanted, position);
        window->copy = copy;
        window->position = position;
        window->size = result < 0 ? 0 : wanted;
        if (result < 0) {
            walk->culprit = walk->files[copy]->volume;
            return result;
        }
    }
    *bytes = window->bytes + (position - window->position);
    return 0;
}

static int verify_body(struct weir_walk *walk, uint32_t copy, uint32_t position, uint32_t size)
{
    const bool fast = walk->site->has_fast_crc;
    uint32_t state = WEIR_CRC_START;
    for (uint32_t done = WEIR_RECORD_HEAD; done < size;) {
        const uint8_t *bytes = NULL;
        const uint32_t piece = (uint32_t)weir_min(size - done, WEIR_WINDOW);
        const int result = peek(walk, copy, position + done, piece, &bytes);
        if (result < 0) {
            return result;
        }
        state = weir_crc32c_words(fast, state, bytes, piece);
        done += piece;
    }
    return weir_load32(walk->head) == weir_record_checksum(fast, walk->head, walk->salt, state);
}

/* Returns 1 if the copy has, at this position, a record that can come next. */
static int probe(struct weir_walk *walk, uint32_t copy, uint32_t position)
{
    const uint8_t *head = NULL;
    int result = peek(walk, copy, position, WEIR_RECORD_LEAST, &head);
    if (result < 0) {
        return result;
    }
    const uint32_t index = weir_record_index(head, walk->salt);
    const uint32_t most_skipped = (position - walk->next.position) / WEIR_RECORD_LEAST;
    const uint32_t size =
        weir_record_probe(head, walk->salt, walk->next.index, walk->next.index + most_skipped,
                          walk->limit - position);
    if (size == 0 || index >= walk->span) {
        return 0;
    }
    memcpy(walk->head, head, sizeof walk->head);
    result = verify_body(walk, copy, position, size);
    if (result > 0) {
        walk->spot = (struct weir_spot){index, position};
        walk->size = size;
        walk->copy = copy;
    }
    return result;
}

/* Finds the first record of any copy that starts in a range of positions. */
static int search(struct weir_walk *walk, uint32_t from, uint32_t to)
{
    int found = 0;
    for (uint32_t copy = 0; copy < walk->copies && from < to; copy++) {
        for (uint32_t position = from; position < to; position += 8) {
            const int result = probe(walk, copy, position);
            if (result < 0) {
                return result;
            }
            if (result > 0) {
                found = 1;
                to = position;
            }
        }
    }
    /* A later copy's failed probe may have overwritten the head. */
    return found > 0 && to > from ? probe(walk, walk->copy, to) : found;
}

int weir_walk_next(struct weir_walk *walk)
{
    const uint32_t stop = (uint32_t)weir_less(walk->limit, WEIR_RECORD_LEAST - 1);
    uint32_t from = walk->next.position;
    if (walk->next.index >= walk->span || from >= stop) {
        return 0;
    }
    int result = search(walk, from, from + 1);
    for (from += 8; result == 0 && walk->searches && from < stop; from += SEARCH_STEP) {
        result = search(walk, from, (uint32_t)weir_min(from + SEARCH_STEP, stop));
    }
    if (result > 0) {
        walk->next = (struct weir_spot){walk->spot.index + 1, walk->spot.position + walk->size};
    }
    return result;
}

int weir_walk_mend(struct weir_walk *walk)
{
    int result = 0;
    for (uint32_t done = 0; walk->copy != 0 && done < walk->size && result == 0;) {
        const uint8_t *bytes = NULL;
        const uint32_t position = walk->spot.position + done;
        const uint32_t piece = (uint32_t)weir_min(walk->size - done, WEIR_WINDOW);
        result = peek(walk, walk->copy, position, piece, &bytes);
        if (result == 0) {
            walk->culprit = walk->files[0]->volume;
            result = weir_file_write(walk->files[0]->fd, bytes, piece, position);
        }
        done += piece;
    }
    return result;
}
