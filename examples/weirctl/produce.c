/*
 * Publishes standard input, a line at a time.
 *
 * It stops at the first line that it cannot publish. So the accepted lines are always a prefix of
 * the input, and their number says where to resume.
 */
#include "lines.h"
#include "position.h"
#include "progress.h"
#include "record.h"
#include "snapshot.h"
#include "stop.h"
#include "store.h"
#include "writer.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "units.h"

/* A message takes up to half a ring, and JSON spells a byte with up to six. */
#define LINE_BYTES_PER_RING_BYTE 4
#define SMALLEST_LINE_LIMIT (INT64_C(8) << 20)
#define LARGEST_LINE_LIMIT (INT64_C(1) << 30)

struct production {
    const struct arguments *arguments;
    const char *topic_name;
    struct weir_topic_options topic;
    struct writer writer;
    struct lines lines;
    struct record record;
    uint64_t accepted_lines;
    uint64_t gap_lines;
    uint64_t duplicates;
    bool is_topic_shared; /* so the duplicates may be other producers' */
};

static enum status refuse_line(const struct production *production, const char *cause)
{
    return report(STATUS_FAILED, "line %" PRIu64 ": %s", production->accepted_lines + 1, cause);
}

static enum status send_message(struct production *production, struct weir_envelope *envelope,
                                const char *value, size_t size)
{
    struct weir_error error;
    if (options_has(production->arguments, OPTION_PARTITION)) {
        envelope->flags |= WEIR_ENVELOPE_PARTITION;
        envelope->partition = (uint32_t)production->arguments->number[OPTION_PARTITION];
    }
    if (writer_send(&production->writer, envelope, value, size, &error) < 0) {
        return refuse_line(production, stop_requested() ? "interrupted" : error.text);
    }
    return STATUS_DONE;
}

static enum status publish_plain(struct production *production, const char *line, size_t size)
{
    const struct buffer *delimiter = &production->arguments->delimiter;
    const char *split =
        delimiter->size > 0 ? memmem(line, size, delimiter->bytes, delimiter->size) : NULL;
    struct weir_envelope envelope = {.size = sizeof envelope};
    size_t value_start = 0;
    if (split != NULL) {
        envelope.key = line;
        envelope.key_size = (size_t)(split - line);
        value_start = envelope.key_size + delimiter->size;
    }
    return send_message(production, &envelope, line + value_start, size - value_start);
}

/* A key picks its own partition. Without one, messages that shared a partition keep their order. */
static void route(const struct production *production, struct record *record)
{
    const bool exactly = options_has(production->arguments, OPTION_KEEP_PARTITION);
    if (record->partition >= 0 && (exactly || record->envelope.key == NULL)) {
        const uint32_t partition = (uint32_t)record->partition;
        record->envelope.flags |= WEIR_ENVELOPE_PARTITION;
        record->envelope.partition = exactly ? partition : partition % production->topic.partitions;
    }
}

static enum status publish_json(struct production *production, const char *line, size_t size)
{
    struct record *record = &production->record;
    const enum record_kind kind = record_parse(record, line, size);
    if (kind == RECORD_BROKEN) {
        return report(STATUS_FAILED, "line %" PRIu64 ", column %zu: %s",
                      production->accepted_lines + 1, record->column, record->problem);
    }
    if (kind != RECORD_MESSAGE) {
        production->gap_lines += kind == RECORD_GAP ? 1 : 0;
        return STATUS_DONE;
    }
    route(production, record);
    return send_message(production, &record->envelope, record->value, record->value_size);
}

static enum status explain_end(const struct production *production, enum lines_result result)
{
    switch (result) {
    case LINES_TOO_LONG:
        return report(STATUS_FAILED,
                      "line %" PRIu64 ": longer than the limit of %s for a line; a message may "
                      "take half of --ring-bytes",
                      production->accepted_lines + 1,
                      units_format_size(production->lines.limit).text);
    case LINES_STOPPED:
        return report(STATUS_FAILED, "interrupted");
    case LINES_FAILED:
        return report(STATUS_FAILED, "cannot read standard input: %s", strerror(errno));
    default:
        return STATUS_DONE;
    }
}

static enum status publish_input(struct production *production)
{
    const bool is_json = options_has(production->arguments, OPTION_JSON);
    for (;;) {
        const char *line = NULL;
        size_t size = 0;
        const enum lines_result result = lines_next(&production->lines, &line, &size);
        if (result != LINES_OK) {
            return explain_end(production, result);
        }
        if ((is_json ? publish_json : publish_plain)(production, line, size) != STATUS_DONE) {
            return STATUS_FAILED;
        }
        progress_set(++production->accepted_lines);
    }
}

static enum status open_producer(struct production *production, const struct request *request)
{
    const uint64_t ring_bytes = (uint64_t)request->arguments->number[OPTION_RING_BYTES];
    const char *topic = production->topic_name;
    struct weir_error error;
    const int result = proxy_topic_get(request->proxy, topic, &production->topic, &error);
    if (report_result(result, &error) != STATUS_DONE ||
        position_check(position_of(request->arguments).partition, topic,
                       production->topic.partitions) != STATUS_DONE) {
        return STATUS_FAILED;
    }
    return report_result(
        writer_open(&production->writer, request->proxy, topic, ring_bytes, &error), &error);
}

static enum status publish_durably(struct production *production, struct proxy *proxy)
{
    if (!isatty(STDIN_FILENO)) {
        progress_start("publishing", "lines", 0);
    }
    const uint64_t earlier = snapshot_topic_info(proxy, production->topic_name).duplicates;
    const enum status status = publish_input(production);

    struct weir_error error;
    const int result = writer_flush(&production->writer, &error);
    progress_stop();
    const uint64_t later = snapshot_topic_info(proxy, production->topic_name).duplicates;
    production->duplicates = later > earlier ? later - earlier : 0;
    production->is_topic_shared = proxy_is_remote(proxy);
    return result < 0
               ? report(STATUS_FAILED, "what was accepted is not yet durable: %s", error.text)
               : status;
}

static enum status produce(const struct request *request)
{
    struct production *production = request->state;
    struct weir_error ignored;
    enum status status = open_producer(production, request);
    if (status == STATUS_DONE) {
        status = publish_durably(production, request->proxy);
    }
    /* The flush has said what became of the messages. */
    (void)writer_close(&production->writer, &ignored);
    return status;
}

static size_t line_limit(const struct arguments *arguments)
{
    const int64_t limit = arguments->number[OPTION_RING_BYTES] * LINE_BYTES_PER_RING_BYTE;
    if (limit < SMALLEST_LINE_LIMIT) {
        return (size_t)SMALLEST_LINE_LIMIT;
    }
    return (size_t)(limit < LARGEST_LINE_LIMIT ? limit : LARGEST_LINE_LIMIT);
}

static void report_totals(const struct production *production, enum status status)
{
    if (production->gap_lines > 0) {
        (void)report(status, "warning: the input had %" PRIu64 " gap%s, which cannot be published",
                     production->gap_lines, report_plural(production->gap_lines));
    }
    if (production->duplicates > 0) {
        (void)report(status, "%" PRIu64 " duplicate%s dropped%s", production->duplicates,
                     production->duplicates == 1 ? " was" : "s were",
                     production->is_topic_shared ? " meanwhile, of all the topic's producers" : "");
    }
    if (status != STATUS_DONE) {
        (void)report(status, "%" PRIu64 " %s accepted", production->accepted_lines,
                     production->accepted_lines == 1 ? "line was" : "lines were");
    }
}

enum status command_produce(const struct request *request)
{
    const struct arguments *arguments = request->arguments;
    if (options_has(arguments, OPTION_KEEP_PARTITION) && !options_has(arguments, OPTION_JSON)) {
        return report(STATUS_USAGE, "--keep-partition needs --json");
    }
    struct production production = {
        .arguments = arguments,
        .topic_name = request->operands[0],
        .topic = {.size = sizeof production.topic},
        .lines = {.limit = line_limit(arguments)},
    };
    struct request producing = *request;
    producing.state = &production;
    stop_listen();
    const enum status status = store_run(&producing, STORE_OWN, produce);
    report_totals(&production, status);
    buffer_free(&production.lines.held);
    record_free(&production.record);
    return status;
}
