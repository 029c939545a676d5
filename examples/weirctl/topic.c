/* Makes, changes and deletes topics. */
#include "making.h"
#include "snapshot.h"
#include "units.h"

static void apply_options(const struct arguments *given, struct weir_topic_options *topic)
{
    topic->partitions = (uint32_t)options_number(given, OPTION_PARTITIONS, topic->partitions);
    topic->replicas = (uint32_t)options_number(given, OPTION_REPLICAS, topic->replicas);
    topic->when_full = (uint32_t)options_number(given, OPTION_WHEN_FULL, topic->when_full);
    topic->priority = (int32_t)options_number(given, OPTION_PRIORITY, topic->priority);
    topic->max_age_ns = options_number(given, OPTION_MAX_AGE, topic->max_age_ns);
    topic->segment_bytes =
        (uint64_t)options_number(given, OPTION_SEGMENT_BYTES, (int64_t)topic->segment_bytes);
    topic->segment_messages =
        (uint64_t)options_number(given, OPTION_SEGMENT_MESSAGES, (int64_t)topic->segment_messages);
    topic->max_bytes = (uint64_t)options_number(given, OPTION_MAX_BYTES, (int64_t)topic->max_bytes);
    topic->reserve_bytes =
        (uint64_t)options_number(given, OPTION_RESERVE, (int64_t)topic->reserve_bytes);
    topic->keep_per_key = (uint32_t)options_number(given, OPTION_KEEP_PER_KEY, topic->keep_per_key);
    topic->key_table_bytes =
        (uint64_t)options_number(given, OPTION_KEY_TABLE_BYTES, (int64_t)topic->key_table_bytes);
    topic->dedup_ids = (uint64_t)options_number(given, OPTION_DEDUP, (int64_t)topic->dedup_ids);
    if (options_has(given, OPTION_COMPRESS)) {
        topic->compression = WEIR_COMPRESSION_DEFLATE;
    } else if (options_has(given, OPTION_NO_COMPRESS)) {
        topic->compression = WEIR_COMPRESSION_NONE;
    }
}

static enum status create_topic(const struct request *request)
{
    struct weir_topic_options options = {.size = sizeof options};
    struct weir_error error;
    apply_options(request->arguments, &options);
    if (options_has(request->arguments, OPTION_IF_MISSING)) {
        options.flags = WEIR_TOPIC_IF_MISSING;
    }
    const int result = proxy_topic_create(request->proxy, request->operands[0], &options, &error);
    const enum status status = report_result(result, &error);
    struct buffer brokers = {0};
    if (result == WEIR_E_LIMIT &&
        (int)options.replicas > proxy_list(request->proxy, WEIR_CALL_BROKER_LIST, NULL,
                                           sizeof(struct weir_broker_info), &brokers, &error)) {
        (void)report(status, "brokers come from 'weirctl init --broker' or 'broker DIR add'");
    }
    buffer_free(&brokers);
    return status;
}

enum status command_create(const struct request *request)
{
    return making_run(request, 0, create_topic);
}

static const char *fate_of_excess(const struct weir_topic_options *options)
{
    if (options->when_full == WEIR_FULL_REJECT) {
        return "it frees what all its groups have committed, and refuses new messages until it "
               "fits";
    }
    return options->when_full == WEIR_FULL_FAIR
               ? "it drops messages of the keys that hold the most, read or not, until it fits"
               : "it drops its oldest messages, read or not, until it fits";
}

static void explain_limits(const struct weir_topic_info *before,
                           const struct weir_topic_options *old,
                           const struct weir_topic_options *options)
{
    if (options->max_bytes != old->max_bytes && options->max_bytes != 0 &&
        options->max_bytes < before->disk_bytes) {
        (void)report(STATUS_DONE, "%s held %s: %s", before->name,
                     units_format_size(before->disk_bytes).text, fate_of_excess(options));
    }
    if (options->max_age_ns > 0 &&
        (old->max_age_ns <= 0 || options->max_age_ns < old->max_age_ns) && before->messages > 0) {
        (void)report(STATUS_DONE, "messages of %s that are older than %s now expire, read or not",
                     before->name, units_format_span(options->max_age_ns).text);
    }
}

enum status command_topic_set(const struct request *request)
{
    const char *topic = request->operands[0];
    struct weir_topic_options options = {.size = sizeof options};
    struct weir_error error;
    if (request->arguments->given == 0) {
        return report(STATUS_USAGE, "set needs a setting to change, such as --max-bytes");
    }
    const struct weir_topic_info before = snapshot_topic_info(request->proxy, topic);
    int result = proxy_topic_get(request->proxy, topic, &options, &error);
    const struct weir_topic_options old = options;
    apply_options(request->arguments, &options);
    result = result < 0 ? result : proxy_topic_set(request->proxy, topic, &options, &error);
    if (result >= 0) {
        explain_limits(&before, &old, &options);
    }
    return report_result(result, &error);
}

enum status command_topic_delete(const struct request *request)
{
    struct weir_error error;
    return report_result(proxy_topic_delete(request->proxy, request->operands[0], &error), &error);
}
