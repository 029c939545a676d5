/* A source's readers: one for each partition that it owns, in the order of their numbers. */
#include "consumer/consumer.h"

#include "os/cpu.h"
#include "os/vector.h"

/* Where a partition's reader is, or would be put. */
static uint32_t place_of(const struct weir_source *source, uint32_t partition)
{
    /* A consumer that owns every partition needs no search. */
    if (partition < source->reader_count && source->readers[partition]->partition == partition) {
        return partition;
    }
    uint32_t low = 0;
    uint32_t high = source->reader_count;
    while (low < high) {
        const uint32_t middle = low + (high - low) / 2;
        if (source->readers[middle]->partition < partition) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

struct weir_partition_reader *weir_source_reader(const struct weir_source *source,
                                                 uint32_t partition)
{
    const uint32_t at = place_of(source, partition);
    return at < source->reader_count && source->readers[at]->partition == partition
               ? source->readers[at]
               : NULL;
}

static void move_tail(struct weir_source *source, uint32_t from, uint32_t to)
{
    memmove((void *)&source->readers[to], (const void *)&source->readers[from],
            (source->reader_count - from) * sizeof(struct weir_partition_reader *));
}

struct weir_partition_reader *weir_source_add_reader(struct weir_source *source, uint32_t partition)
{
    weir_assert(weir_source_reader(source, partition) == NULL);
    void *grown =
        weir_vector_grow((void *)source->readers, &source->reader_capacity,
                         source->reader_count + 1, sizeof(struct weir_partition_reader *));
    if (grown == NULL) {
        return NULL;
    }
    source->readers = (struct weir_partition_reader **)grown;
    struct weir_partition_reader *reader = weir_sys_allocate(sizeof *reader);
    if (reader == NULL) {
        return NULL;
    }
    reader->source = source;
    reader->partition = partition;
    const uint32_t at = place_of(source, partition);
    move_tail(source, at, at + 1);
    source->readers[at] = reader;
    source->reader_count++;
    return reader;
}

void weir_source_remove_reader(struct weir_partition_reader *reader)
{
    struct weir_source *source = reader->source;
    const uint32_t at = place_of(source, reader->partition);
    weir_assert(at < source->reader_count && source->readers[at] == reader);
    move_tail(source, at + 1, at);
    source->reader_count--;
    weir_sys_free(reader);
}

void weir_source_set_all_ready(struct weir_source *source)
{
    for (uint32_t at = 0; at < source->reader_count; at++) {
        weir_reader_set_ready(source->readers[at]);
    }
}

void weir_source_prefetch(const struct weir_source *source, uint32_t partition)
{
    const uint32_t at = place_of(source, partition);
    if (at + 1 < source->reader_count) {
        const struct weir_partition_reader *next = source->readers[at + 1];
        weir_hint_prefetch(&next->cursor.hint, weir_reader_log(next), false);
    }
    if (at + 2 < source->reader_count) {
        weir_prefetch_all(source->readers[at + 2], sizeof **source->readers, true);
    }
}
