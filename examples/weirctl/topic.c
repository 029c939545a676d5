/* Makes, changes and deletes topics. */
#include "making.h"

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
    const int result = weir_topic_create(request->balancer, request->operands[0], &options, &error);
    const enum status status = report_result(result, &error);
    const int brokers =
        weir_broker_list(request->balancer, NULL, 0, sizeof(struct weir_broker_info), NULL);
    if (result == WEIR_E_LIMIT && (int)options.replicas > brokers) {
        (void)report(status, "brokers come from 'weirctl init --broker' or 'broker DIR add'");
    }
    return status;
}

enum status command_create(const struct request *request)
{
    return making_run(request, 0, create_topic);
}

enum status command_topic_set(const struct request *request)
{
    const char *topic = request->operands[0];
    struct weir_topic_options options = {.size = sizeof options};
    struct weir_error error;
    if (request->arguments->given == 0) {
        return report(STATUS_USAGE, "set needs a setting to change, such as --max-bytes");
    }
    int result = weir_topic_get(request->balancer, topic, &options, &error);
    if (result >= 0) {
        apply_options(request->arguments, &options);
        result = weir_topic_set(request->balancer, topic, &options, &error);
    }
    return report_result(result, &error);
}

enum status command_topic_delete(const struct request *request)
{
    struct weir_error error;
    return report_result(weir_topic_delete(request->balancer, request->operands[0], &error),
                         &error);
}
