/*
 * Prints a topic.
 *
 * Each batch is polled, written out and only then committed. When the output stops short, only the
 * messages whose whole lines have left the process are committed.
 */
#include "bounds.h"
#include "follower.h"
#include "gaps.h"
#include "output.h"
#include "position.h"
#include "progress.h"
#include "reader.h"
#include "render.h"
#include "snapshot.h"
#include "stop.h"
#include "store.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#define BATCH_MESSAGES WEIR_MOST_POLLED
#define FLUSH_BYTES (256 * 1024)

struct consumption {
    const struct arguments *arguments;
    struct position position;
    struct topic_snapshot topic;
    struct range *ranges; /* for each partition, with --until or --last */
    struct reader reader;
    bool is_started; /* a partition that is gained from now on resumes at its commit */
    bool is_ending;
    struct gaps gaps;
    struct follower follower;
    struct render_style style;
    struct buffer text;
    uint64_t wanted; /* lines still to print */
    uint64_t passed; /* messages read */
    bool cut_off;    /* the output or --count ended within a batch */
    struct weir_message batch[BATCH_MESSAGES];
    size_t line_ends[BATCH_MESSAGES]; /* in `text` */
};

static bool is_chosen(const struct consumption *consumption, uint32_t partition)
{
    const uint32_t chosen = consumption->position.partition;
    return chosen == WEIR_ALL_PARTITIONS || chosen == partition;
}

static void add_message(struct consumption *consumption, size_t index)
{
    const struct weir_message *message = &consumption->batch[index];
    const bool is_gap = message->kind == WEIR_KIND_GAP;
    consumption->passed += is_gap ? 0 : message->count;
    if (is_gap) {
        follower_note_gap(&consumption->follower, message);
    } else if (!bounds_has_wanted_key(consumption->arguments, message)) {
        return;
    }
    consumption->wanted -= is_gap ? 0 : 1;
    if (options_has(consumption->arguments, OPTION_JSON)) {
        render_json(&consumption->text, message,
                    reader_ttl(&consumption->reader, consumption->batch, index),
                    &consumption->style);
    } else if (is_gap) {
        gaps_warn(&consumption->gaps, message);
    } else {
        render_plain(&consumption->text, message, &consumption->style);
    }
}

/* A gap with a warning starts a run, so that the warning appears after the lines before it. */
static bool starts_run(const struct consumption *consumption, const struct weir_message *message)
{
    return message->kind == WEIR_KIND_GAP && !options_has(consumption->arguments, OPTION_JSON) &&
           gaps_warns_at_once(&consumption->gaps, message);
}

/* Writes a run of the batch from `*done` on, and moves that past the lines that got out. */
static enum status write_run(struct consumption *consumption, size_t count, size_t *done)
{
    size_t end = *done;
    size_t written = 0;
    consumption->text.size = 0;
    do {
        add_message(consumption, end);
        consumption->line_ends[end++] = consumption->text.size;
    } while (end < count && consumption->wanted > 0 && consumption->text.size < FLUSH_BYTES &&
             !starts_run(consumption, &consumption->batch[end]));
    const enum status status = output_write(&consumption->text, &written);
    while (!consumption->text.has_failed && *done < end &&
           consumption->line_ends[*done] <= written) {
        ++*done;
    }
    consumption->cut_off = *done < end || (end < count && consumption->wanted == 0);
    return status;
}

static enum status commit(struct consumption *consumption, size_t done)
{
    struct weir_error error;
    int result = WEIR_OK;
    if (!consumption->cut_off) {
        result = reader_commit(&consumption->reader, &error);
    } else if (!consumption->style.folded) {
        /* Summaries interleave, so one that was printed may cover offsets past one that was not. */
        for (size_t index = 0; index < done && result >= 0; index++) {
            result =
                reader_commit_through(&consumption->reader, &consumption->batch[index], &error);
        }
    }
    return report_result(result, &error);
}

/*
 * A batch stays within --count, except that a search for a key would then crawl. Even that must
 * stay within it if a group folds, since only a whole batch of summaries can be committed.
 */
static size_t batch_capacity(const struct consumption *consumption)
{
    const struct arguments *arguments = consumption->arguments;
    const bool may_overshoot = options_has(arguments, OPTION_KEY) &&
                               !(consumption->style.folded && options_has(arguments, OPTION_GROUP));
    return may_overshoot || consumption->wanted > BATCH_MESSAGES ? BATCH_MESSAGES
                                                                 : (size_t)consumption->wanted;
}

/* Polls, prints and commits once. */
static enum status print_batch(struct consumption *consumption, int64_t timeout_ns, bool *was_empty)
{
    struct weir_error error;
    const int count = reader_poll(&consumption->reader, consumption->batch,
                                  batch_capacity(consumption), timeout_ns, &error);
    *was_empty = count <= 0;
    if (count <= 0) {
        return report_result(count, &error);
    }
    enum status status = STATUS_DONE;
    size_t done = 0;
    while (done < (size_t)count && !consumption->cut_off) {
        status = write_run(consumption, (size_t)count, &done);
    }
    progress_set(consumption->passed);
    if (options_has(consumption->arguments, OPTION_GROUP) &&
        commit(consumption, done) != STATUS_DONE) {
        return STATUS_FAILED;
    }
    return status;
}

static bool has_room(const struct consumption *consumption)
{
    return consumption->wanted > 0 && !consumption->cut_off;
}

static enum status print_messages(struct consumption *consumption)
{
    const bool follows = options_has(consumption->arguments, OPTION_FOLLOW);
    const bool only_reads = !options_has(consumption->arguments, OPTION_GROUP);
    const int64_t timeout_ns = follows ? STOP_CHECK_MS * WEIR_MILLISECOND : 0;
    enum status status = STATUS_DONE;
    while (status == STATUS_DONE && has_room(consumption) && !stop_requested()) {
        bool was_empty = false;
        status = print_batch(consumption, timeout_ns, &was_empty);
        gaps_sum_up_if_due(&consumption->gaps);
        if (was_empty && (!follows || output_is_closed())) {
            break;
        }
        if (status == STATUS_DONE && follows && only_reads && has_room(consumption)) {
            status = follower_check(&consumption->follower);
        }
    }
    return status;
}

/* Reads no further, and prints the repeats that folding still holds. */
static enum status print_summaries(struct consumption *consumption)
{
    struct weir_error error;
    consumption->is_ending = true;
    int result = reader_stop_at(&consumption->reader, WEIR_ALL_PARTITIONS, 0, &error);
    result = result < 0 ? result : reader_close_windows(&consumption->reader, &error);
    enum status status = report_result(result, &error);
    for (bool was_empty = false; status == STATUS_DONE && has_room(consumption) && !was_empty;) {
        status = print_batch(consumption, 0, &was_empty);
    }
    return status;
}

static bool has_start(const struct consumption *consumption)
{
    return consumption->position.whence != 0 || options_has(consumption->arguments, OPTION_LAST);
}

/* One offset serves for all partitions, so those that have not reached it start at their end. */
static struct position start_of(const struct consumption *consumption,
                                const struct weir_partition_info *partition)
{
    struct position start = consumption->position;
    start.partition = partition->partition;
    if (consumption->ranges != NULL && options_has(consumption->arguments, OPTION_LAST)) {
        start.whence = WEIR_SEEK_OFFSET;
        start.target = (int64_t)consumption->ranges[partition->partition].from;
    } else if (start.whence == WEIR_SEEK_OFFSET && (uint64_t)start.target > partition->end_offset) {
        start.target = (int64_t)partition->end_offset;
    }
    return start;
}

/* A partition beyond those that were listed is of a topic that has been made again since. */
static uint64_t end_of(const struct consumption *consumption, uint32_t index)
{
    const struct topic_snapshot *topic = &consumption->topic;
    if (!is_chosen(consumption, index) || consumption->is_ending) {
        return 0;
    }
    if (options_has(consumption->arguments, OPTION_FOLLOW)) {
        return UINT64_MAX;
    }
    if (index >= topic->partition_count || topic->partitions[index].current_mask == 0) {
        return 0;
    }
    return consumption->ranges != NULL ? consumption->ranges[index].to
                                       : topic->partitions[index].end_offset;
}

/* A member is given any partitions, so beside others it can neither move the group nor choose. */
static int check_share(const struct consumption *consumption, struct weir_error *error)
{
    const struct reader *reader = &consumption->reader;
    if (reader->first_share >= reader->options.partitions) {
        return WEIR_OK;
    }
    if (consumption->position.partition != WEIR_ALL_PARTITIONS) {
        return report_set(error, WEIR_E_BUSY, "%s has other members, so --partition cannot choose",
                          reader->options.group);
    }
    return !has_start(consumption)
               ? WEIR_OK
               : report_set(
                     error, WEIR_E_BUSY,
                     "%s has other members; only `weirctl group DIR reset --force` moves it then",
                     reader->options.group);
}

static int place_partition(void *context, struct reader *reader, uint32_t index,
                           struct weir_error *error)
{
    struct consumption *consumption = context;
    const struct topic_snapshot *topic = &consumption->topic;
    int result = check_share(consumption, error);
    if (result >= 0 && has_start(consumption) && is_chosen(consumption, index) &&
        index < topic->partition_count && topic->partitions[index].current_mask != 0 &&
        !consumption->is_started) {
        result = reader_seek(reader, start_of(consumption, &topic->partitions[index]), error);
        /* At once, because a commit of part of a batch does not move back. */
        if (result >= 0 && options_has(consumption->arguments, OPTION_GROUP)) {
            result = reader_commit(reader, error);
        }
    }
    return result < 0 ? result : reader_stop_at(reader, index, end_of(consumption, index), error);
}

static enum status check_position(const struct consumption *consumption)
{
    const struct position *position = &consumption->position;
    const struct topic_snapshot *topic = &consumption->topic;
    if (position_check(position->partition, topic->info.name, topic->partition_count) !=
        STATUS_DONE) {
        return STATUS_FAILED;
    }
    uint64_t end = 0;
    for (uint32_t index = 0; index < topic->partition_count; index++) {
        if (is_chosen(consumption, index) && topic->partitions[index].end_offset > end) {
            end = topic->partitions[index].end_offset;
        }
    }
    if (position->whence == WEIR_SEEK_OFFSET && (uint64_t)position->target > end) {
        return report(STATUS_FAILED, "offset %" PRId64 " is past the end of %s, which is %" PRIu64,
                      position->target, topic->info.name, end);
    }
    return STATUS_DONE;
}

/* The other partitions are still printed, but the output is not the whole topic. */
static enum status check_online(const struct consumption *consumption)
{
    enum status status = STATUS_DONE;
    for (uint32_t index = 0; index < consumption->topic.partition_count; index++) {
        if (is_chosen(consumption, index) &&
            consumption->topic.partitions[index].current_mask == 0) {
            status = report(STATUS_FAILED,
                            "%s/%" PRIu32 " is offline: no working broker has a current copy",
                            consumption->topic.info.name, index);
        }
    }
    return status;
}

static enum status find_bounds(struct consumption *consumption, const struct request *request)
{
    struct weir_error error;
    const int result =
        snapshot_take_topic(&consumption->topic, request->proxy, request->operands[0], &error);
    if (report_result(result, &error) != STATUS_DONE ||
        check_position(consumption) != STATUS_DONE) {
        return STATUS_FAILED;
    }
    return bounds_find(request, &consumption->topic, &consumption->ranges);
}

static enum status open_consumer(struct consumption *consumption, const struct request *request)
{
    const struct reader_options options = {
        .topic = request->operands[0],
        .partitions = (uint32_t)consumption->topic.partition_count,
        .group = request->arguments->text[OPTION_GROUP],
        .fold_window_ns = request->arguments->number[OPTION_FOLD],
        .place = place_partition,
        .context = consumption,
    };
    struct weir_error error;
    const bool follows = options_has(request->arguments, OPTION_FOLLOW);
    if (proxy_is_remote(request->proxy) && options.group != NULL && follows &&
        options.partitions > 1 && options_has(request->arguments, OPTION_PARTITION)) {
        return report(STATUS_FAILED,
                      "beside an owner, --partition cannot go with --group and --follow: the "
                      "member would keep other partitions from those who join");
    }
    int result = reader_open(&consumption->reader, request->proxy, &options, &error);
    consumption->is_started = true;
    const uint32_t share = consumption->reader.first_share;
    if (result >= 0 && !stop_requested() && (result = check_share(consumption, &error)) >= 0 &&
        share < (follows ? 1 : options.partitions)) {
        (void)report(STATUS_DONE, "warning: other members of %s have %s the partitions for now",
                     options.group, share == 0 ? "all" : "some of");
    }
    return report_result(result, &error);
}

static void start_progress(const struct consumption *consumption)
{
    const uint64_t narrowing = OPTION_BIT(GROUP) | OPTION_BIT(PARTITION) | OPTION_BIT(FROM) |
                               OPTION_BIT(SINCE) | OPTION_BIT(UNTIL) | OPTION_BIT(LAST) |
                               OPTION_BIT(COUNT);
    const struct topic_snapshot *topic = &consumption->topic;
    const bool sheds =
        topic->options.when_full == WEIR_FULL_FAIR || topic->options.keep_per_key > 0;
    const bool is_total_known = !sheds && (consumption->arguments->given & narrowing) == 0;
    if (!consumption->style.terminal && !options_has(consumption->arguments, OPTION_FOLLOW)) {
        progress_start("reading", "messages", is_total_known ? topic->retained : 0);
    }
}

static enum status print_topic(struct consumption *consumption)
{
    const enum status completeness = check_online(consumption);
    start_progress(consumption);
    enum status status = print_messages(consumption);
    if (consumption->style.folded && print_summaries(consumption) != STATUS_DONE) {
        status = STATUS_FAILED;
    }
    progress_stop();
    gaps_sum_up(&consumption->gaps);
    if (status == STATUS_DONE && !options_has(consumption->arguments, OPTION_GROUP)) {
        status = follower_check_gaps(&consumption->follower, &consumption->topic);
    }
    return status == STATUS_DONE ? completeness : status;
}

static enum status consume(const struct request *request)
{
    const struct arguments *arguments = request->arguments;
    struct consumption consumption = {
        .arguments = arguments,
        .position = position_of(arguments),
        .follower = {.request = request, .partition = position_of(arguments).partition},
        .style = {.delimiter = &arguments->delimiter,
                  .folded = options_has(arguments, OPTION_FOLD),
                  .terminal = isatty(STDOUT_FILENO) != 0},
        .wanted = (uint64_t)options_number(arguments, OPTION_COUNT, INT64_MAX),
    };
    struct weir_error error;
    enum status status = find_bounds(&consumption, request);
    /* A search that was stopped has found the wrong place, to which no group may be moved. */
    if (status == STATUS_DONE && !stop_requested() &&
        (status = open_consumer(&consumption, request)) == STATUS_DONE) {
        status = print_topic(&consumption);
    }
    if (report_result(reader_close(&consumption.reader, &error), &error) != STATUS_DONE) {
        status = STATUS_FAILED;
    }
    free(consumption.ranges);
    free(consumption.topic.partitions);
    buffer_free(&consumption.text);
    return status;
}

enum status command_consume(const struct request *request)
{
    const bool has_group = options_has(request->arguments, OPTION_GROUP);
    stop_listen();
    return store_run(request, has_group ? STORE_OWN : STORE_READ, consume);
}
