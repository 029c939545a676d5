#include "bounds.h"

#include "position.h"
#include "stop.h"
#include "store.h"

#include <stdlib.h>
#include <string.h>

#define FIRST_STRETCH_OFFSETS 64
/* For each partition. A stretch with more messages keeps its newest, and the rest is read again. */
#define MOST_MARKS 16384

struct mark {
    uint64_t offset;
    int64_t timestamp_ns;
};

/* What is left of a partition, whose messages are taken from the end. */
struct tail {
    const struct arguments *arguments;
    struct range unread;
    uint64_t stretch_offsets;
    struct buffer marks; /* of the messages after `unread`, in order */
};

struct search {
    const struct arguments *arguments;
    const struct topic_snapshot *topic;
    struct probe probe;
    struct range *ranges;
    struct tail *tails;
};

bool bounds_has_wanted_key(const struct arguments *arguments, const struct weir_message *message)
{
    const char *key = arguments->text[OPTION_KEY];
    return key == NULL || (message->key != NULL && message->key_size == strlen(key) &&
                           memcmp(message->key, key, message->key_size) == 0);
}

static size_t count_marks(const struct tail *tail)
{
    return tail->marks.size / sizeof(struct mark);
}

static struct mark mark_at(const struct tail *tail, size_t index)
{
    struct mark mark;
    memcpy(&mark, tail->marks.bytes + index * sizeof mark, sizeof mark);
    return mark;
}

static bool add_mark(void *context, const struct weir_message *message)
{
    struct tail *tail = context;
    const struct mark mark = {message->offset, message->timestamp_ns};
    if (message->kind == WEIR_KIND_GAP || !bounds_has_wanted_key(tail->arguments, message)) {
        return !stop_requested();
    }
    if (count_marks(tail) == MOST_MARKS) {
        buffer_drop(&tail->marks, tail->marks.size / 2);
        tail->unread.to = mark_at(tail, 0).offset;
        tail->stretch_offsets = mark.offset - tail->unread.to;
    }
    buffer_add(&tail->marks, &mark, sizeof mark);
    return !tail->marks.has_failed;
}

/* Reads backwards until the tail has a message, or nothing is left. */
static enum status fill_tail(struct search *search, uint32_t partition)
{
    struct tail *tail = &search->tails[partition];
    while (count_marks(tail) == 0 && tail->unread.from < tail->unread.to && !stop_requested()) {
        struct range stretch = tail->unread;
        if (stretch.to - stretch.from > tail->stretch_offsets) {
            stretch.from = stretch.to - tail->stretch_offsets;
        }
        tail->unread.to = stretch.from;
        const int result = probe_read(&search->probe, partition, stretch, add_mark, tail);
        if (result < 0 || tail->marks.has_failed) {
            return report(STATUS_FAILED, "%s",
                          result < 0 ? search->probe.error.text : "out of memory");
        }
        tail->stretch_offsets *= count_marks(tail) < MOST_MARKS / 2 ? 2 : 1;
    }
    return STATUS_DONE;
}

/* Returns the partition whose last message is the newest, or WEIR_ALL_PARTITIONS if none has one.
 */
static uint32_t find_newest(const struct search *search, struct mark *newest)
{
    uint32_t found = WEIR_ALL_PARTITIONS;
    for (uint32_t partition = 0; partition < search->topic->partition_count; partition++) {
        const struct tail *tail = &search->tails[partition];
        if (count_marks(tail) == 0) {
            continue;
        }
        const struct mark mark = mark_at(tail, count_marks(tail) - 1);
        if (found == WEIR_ALL_PARTITIONS || mark.timestamp_ns >= newest->timestamp_ns) {
            found = partition;
            *newest = mark;
        }
    }
    return found;
}

static enum status take_last(struct search *search, int64_t wanted)
{
    enum status status = STATUS_DONE;
    for (; wanted > 0 && status == STATUS_DONE && !stop_requested(); wanted--) {
        struct mark newest = {0};
        const uint32_t partition = find_newest(search, &newest);
        if (partition == WEIR_ALL_PARTITIONS) {
            break;
        }
        search->ranges[partition].from = newest.offset;
        search->tails[partition].marks.size -= sizeof newest;
        status = wanted > 1 ? fill_tail(search, partition) : STATUS_DONE;
    }
    return status;
}

/* The last messages are looked for no further back than --from or --since. */
static enum status open_tail(struct search *search, const struct weir_partition_info *partition)
{
    const struct position position = position_of(search->arguments);
    const uint64_t end = search->ranges[partition->partition].to;
    struct tail *tail = &search->tails[partition->partition];
    int result = WEIR_OK;
    *tail = (struct tail){.arguments = search->arguments,
                          .unread = {partition->start_offset, end},
                          .stretch_offsets = FIRST_STRETCH_OFFSETS};
    if (position.whence == WEIR_SEEK_END || position.whence == WEIR_SEEK_TIME) {
        tail->unread.from = end;
    } else if (position.whence == WEIR_SEEK_OFFSET) {
        tail->unread.from = (uint64_t)position.target;
    }
    if (position.whence == WEIR_SEEK_TIME) {
        result = probe_find_time(&search->probe, partition->partition, position.target,
                                 &tail->unread.from);
    }
    return result < 0 ? report_result(result, &search->probe.error)
                      : fill_tail(search, partition->partition);
}

static enum status bound_partition(struct search *search,
                                   const struct weir_partition_info *partition)
{
    const struct arguments *arguments = search->arguments;
    struct range *range = &search->ranges[partition->partition];
    range->to = partition->end_offset;
    if (options_has(arguments, OPTION_UNTIL)) {
        const int result = probe_find_time(&search->probe, partition->partition,
                                           arguments->number[OPTION_UNTIL], &range->to);
        if (result < 0) {
            return report_result(result, &search->probe.error);
        }
    }
    range->from = range->to;
    return options_has(arguments, OPTION_LAST) ? open_tail(search, partition) : STATUS_DONE;
}

static enum status run_search(struct search *search, struct weir_bus *bus)
{
    const struct topic_snapshot *topic = search->topic;
    const uint32_t chosen = position_of(search->arguments).partition;
    enum status status =
        report_result(probe_open(&search->probe, bus, topic->info.name), &search->probe.error);
    for (uint32_t index = 0; index < topic->partition_count && status == STATUS_DONE; index++) {
        if ((chosen == WEIR_ALL_PARTITIONS || chosen == index) &&
            topic->partitions[index].current_mask != 0) {
            status = bound_partition(search, &topic->partitions[index]);
        }
    }
    if (status == STATUS_DONE) {
        status = take_last(search, search->arguments->number[OPTION_LAST]);
    }
    probe_close(&search->probe);
    for (size_t index = 0; index < topic->partition_count; index++) {
        buffer_free(&search->tails[index].marks);
    }
    return status;
}

/* An owner is spared the search. */
static enum status search_files(struct search *search, const struct request *request)
{
    const struct weir_bus_options options = {.size = sizeof options, .flags = STORE_READ};
    struct weir_bus *bus = NULL;
    struct weir_error error;
    if (!proxy_is_remote(request->proxy)) {
        return run_search(search, request->proxy->bus);
    }
    const int result = weir_bus_open(request->directory, &options, &bus, &error);
    const enum status status = result < 0 ? report_result(result, &error) : run_search(search, bus);
    (void)weir_bus_close(bus, NULL);
    return status;
}

enum status bounds_find(const struct request *request, const struct topic_snapshot *topic,
                        struct range **ranges)
{
    if ((request->arguments->given & (OPTION_BIT(UNTIL) | OPTION_BIT(LAST))) == 0) {
        return STATUS_DONE;
    }
    struct tail *tails = calloc(topic->partition_count, sizeof *tails);
    *ranges = calloc(topic->partition_count, sizeof **ranges);
    struct search search = {
        .arguments = request->arguments, .topic = topic, .ranges = *ranges, .tails = tails};
    const enum status status = *ranges != NULL && tails != NULL
                                   ? search_files(&search, request)
                                   : report(STATUS_FAILED, "out of memory");
    free(tails);
    return status;
}
