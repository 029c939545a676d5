#include "log/hint.h"

#include "os/cpu.h"

#define MOST_FETCHED_BYTES 2048U

struct weir_hint weir_hint_of_append(const struct weir_log *log, const struct weir_handle *mapping,
                                     const uint8_t *next, uint32_t size)
{
    struct weir_segment *const *segments = log->segments + log->first;
    return (struct weir_hint){log->active, mapping, next, size, segments, *segments, log->index};
}

void weir_hint_prefetch(const struct weir_hint *hint, const struct weir_log *log, bool appends)
{
    weir_prefetch_all(&log->lock, sizeof log->lock, true);
    weir_prefetch_all(log, offsetof(struct weir_log, marks), appends);
    if (appends) {
        weir_prefetch_all(&log->marks, offsetof(struct weir_marks, copies), true);
    }
    if (hint->mapping == NULL) {
        return;
    }
    weir_prefetch_all(hint->segment, sizeof *hint->segment, true);
    weir_prefetch_all(hint->mapping, sizeof *hint->mapping, true);
    if (appends) {
        weir_prefetch((const uint8_t *)hint->segments, false);
        weir_prefetch((const uint8_t *)hint->oldest, false);
        weir_prefetch((const uint8_t *)hint->index, false);
    }
    weir_prefetch_all(hint->next, (size_t)weir_min(hint->size, MOST_FETCHED_BYTES), appends);
}
