#include "pipeline.h"

#include <string.h>

#include "actors.h"
#include "release.h"

/* The horizon lags by a window, a stage by another, and a ring may be replayed from before both. */
#define LEAST_IDS (UINT64_C(6) * PIPELINE_WINDOW)
#define MOST_VALUE_BYTES 900
#define MOST_ROWS 128

struct pipeline pipeline;

bool pipeline_runs(void)
{
    return pipeline.exists && !world.has_promoted && !pipeline.has_lost_ids;
}

void pipeline_judge_finding(const struct weir_finding *finding)
{
    if (finding->kind == WEIR_FOUND_METADATA && strstr(finding->text, "/ids-") != NULL) {
        PROMISE("damage", faults_have_failed_a_call() || faults_have_torn_a_write(),
                "a crash has cost ids: %s", finding->text);
        pipeline.has_lost_ids = true;
    }
}

static uint64_t draw_ids(struct dice *dice, const char *topic)
{
    return (strcmp(topic, REFINED) == 0 ? MOST_OUTPUTS : 1) * LEAST_IDS + dice_below(dice, 2) * 37;
}

/* It is small, so that retention frees its segments all the time. */
static bool make_topic(struct dice *dice, const char *topic)
{
    struct weir_topic_options options = {
        .size = sizeof options, .flags = WEIR_TOPIC_IF_MISSING, .segment_bytes = 4 * KIB};
    options.partitions = 1 + dice_below(dice, PIPELINE_PARTITIONS);
    options.replicas = world.plan.most_replicas > 1 ? 1 + dice_below(dice, 2) : 1;
    options.compression = dice_one_in(dice, 4) ? WEIR_COMPRESSION_DEFLATE : 0;
    options.max_bytes =
        ((options.compression != 0 ? 96 : 48) + 8 * options.partitions) * KIB * options.replicas;
    options.reserve_bytes = 48 * KIB * options.replicas;
    options.dedup_ids = draw_ids(dice, topic);
    plan_trace_topic("create", topic, &options);
    return CALL(MAY_NOT_FIT | MAY(WEIR_E_INVALID), weir_topic_create, world_balancer(), topic,
                &options) == WEIR_OK;
}

void pipeline_prepare(struct dice *dice)
{
    memset(pipeline.in_hand, 0, sizeof pipeline.in_hand);
    memset(pipeline.is_refused, 0, sizeof pipeline.is_refused);
    if (!pipeline.exists && cast_has(act_source) && !release_is_first()) {
        pipeline.exists = make_topic(dice, INGEST) && make_topic(dice, REFINED);
    }
}

void pipeline_change_ids(struct dice *dice)
{
    const char *topic = dice_one_in(dice, 2) ? INGEST : REFINED;
    struct weir_topic_options options = {.size = sizeof options};
    PROMPT_CALL(0, weir_topic_get, world_balancer(), topic, &options);
    options.dedup_ids = draw_ids(dice, topic);
    plan_trace_topic("set", topic, &options);
    trouble_before_change(dice);
    if (CALL(MAY_NOT_FIT, weir_topic_set, world_balancer(), topic, &options) == WEIR_OK) {
        record_tally("pipeline: numbers of ids set");
    }
    trouble_after_change(dice);
}

int pipeline_open_producer(struct dice *dice, const char *topic, struct weir_producer **producer)
{
    const struct weir_producer_options options = {
        .size = sizeof options, .ring_bytes = (dice_one_in(dice, 3) ? 8 : 4) * KIB};
    return CALL(MAY_NOT_FIT, weir_producer_open, world.life.bus, topic, &options, producer);
}

static size_t write_value(struct parcel parcel, uint8_t value[MOST_VALUE_BYTES])
{
    const size_t size = sizeof parcel + parcel.serial * 37 % (MOST_VALUE_BYTES - sizeof parcel);
    memset(value, (uint8_t)parcel.serial, size);
    memcpy(value, &parcel, sizeof parcel);
    return size;
}

int pipeline_send(struct weir_producer *producer, struct parcel parcel, int64_t ttl_ns,
                  int64_t timeout_ns)
{
    uint8_t value[MOST_VALUE_BYTES];
    const uint8_t key = (uint8_t)((parcel.serial + parcel.output) % KEYS);
    const bool has_id = parcel.output != COMMAND;
    const struct weir_envelope envelope = {.size = sizeof envelope,
                                           .key = key % 3 != 0 ? &key : NULL,
                                           .key_size = key % 3 != 0,
                                           .dedup_id = has_id ? &parcel : NULL,
                                           .dedup_id_size = has_id ? sizeof parcel : 0,
                                           .ttl_ns = ttl_ns};
    const size_t size = write_value(parcel, value);
    const int result = CALL(MAY_WAIT | MAY(WEIR_E_LIMIT), weir_producer_send, producer, &envelope,
                            value, size, timeout_ns);
    trial_trace("parcel %u.%d: %d", parcel.serial, (int)parcel.output, result);
    return result;
}

struct parcel pipeline_read(const struct weir_message *message)
{
    uint8_t value[MOST_VALUE_BYTES];
    struct parcel parcel;
    size_t id_size = 0;
    const void *id = weir_message_dedup_id(message, &id_size);
    REQUIRE(message->value_size >= sizeof parcel, "a parcel has bad bytes");
    memcpy(&parcel, message->value, sizeof parcel);
    const bool is_command = parcel.output == COMMAND;
    REQUIRE(parcel.serial < (is_command ? pipeline.command_count : pipeline.count),
            "a parcel has bad bytes");
    PROMISE("intact",
            message->value_size == write_value(parcel, value) &&
                memcmp(message->value, value, message->value_size) == 0 &&
                (weir_message_ttl(world.life.bus, message) > 0) == is_command &&
                (is_command ? id == NULL
                            : id_size == sizeof parcel && memcmp(id, &parcel, id_size) == 0),
            "parcel %u.%u has bad bytes", parcel.serial, parcel.output);
    return parcel;
}

/* Returns the lag in all partitions, or UINT64_MAX if that is unknown. */
static uint64_t list_commits(const char *group, uint64_t commits[PIPELINE_PARTITIONS])
{
    struct weir_group_info cursors[MOST_ROWS];
    const int count =
        CALL(0, weir_group_list, world_balancer(), cursors, MOST_ROWS, sizeof *cursors);
    uint64_t lag = UINT64_MAX;
    for (int i = 0; i < count; i++) {
        if (strcmp(cursors[i].group, group) == 0) {
            commits[cursors[i].partition] = cursors[i].committed_offset;
            lag = (lag == UINT64_MAX ? 0 : lag) + cursors[i].lag_messages;
        }
    }
    return lag;
}

/* The inputs below the result have receipts, and the stage's commits have passed them. */
static uint32_t find_staged(void)
{
    uint64_t commits[PIPELINE_PARTITIONS] = {0};
    const uint64_t lag = list_commits(STAGE_GROUP, commits);
    uint32_t serial = pipeline.horizon;
    for (; serial < pipeline.count && pipeline.inputs[serial].has_receipt; serial++) {
        const struct input *input = &pipeline.inputs[serial];
        PROMISE("pipeline",
                input->next_offset != 0 || lag != 0 || faults_have_failed_a_call() ||
                    !pipeline_runs(),
                "input %u has a receipt, and is lost", serial);
        if (input->next_offset == 0 || commits[input->partition] < input->next_offset) {
            break;
        }
    }
    return serial;
}

static void make_due(uint32_t serial)
{
    struct weir_partition_info partitions[PIPELINE_PARTITIONS];
    const int count = PROMPT_CALL(0, weir_partition_list, world_balancer(), REFINED, partitions,
                                  PIPELINE_PARTITIONS, sizeof *partitions);
    for (int i = 0; i < count; i++) {
        if (partitions[i].current_mask == 0) {
            return;
        }
    }
    for (int i = 0; i < count; i++) {
        pipeline.due_offsets[i] = partitions[i].end_offset;
    }
    pipeline.due = serial;
}

void pipeline_advance(void)
{
    uint32_t serial = find_staged();
    if (serial == pipeline.horizon || world_flush(WEIR_LEVEL_DURABLE, 4 * world.life.pace_ns) < 0) {
        return;
    }
    if (pipeline.checked == pipeline.due) {
        make_due(serial);
    }
    for (uint32_t stage = 0; stage < MOST_STAGES; stage++) {
        if (pipeline.in_hand[stage] != 0 && serial >= pipeline.in_hand[stage] + PIPELINE_WINDOW) {
            serial = pipeline.in_hand[stage] + PIPELINE_WINDOW - 1;
        }
    }
    trial_trace("the horizon is at %u", serial);
    pipeline.horizon = serial;
}

static bool has_arrived(uint32_t serial)
{
    return pipeline.inputs[serial].arrived == (1U << outputs_of(serial)) - 1;
}

void pipeline_check_due(void)
{
    for (uint32_t partition = 0; partition < PIPELINE_PARTITIONS; partition++) {
        if (pipeline.sink_offsets[partition] < pipeline.due_offsets[partition]) {
            return;
        }
    }
    for (; pipeline.checked < pipeline.due && pipeline_runs(); pipeline.checked++) {
        PROMISE("pipeline", has_arrived(pipeline.checked), "an output of input %u is lost",
                pipeline.checked);
    }
}

bool pipeline_has_drained(char *obstacle, size_t capacity)
{
    uint64_t commits[PIPELINE_PARTITIONS];
    if (!pipeline_runs() || memchr(pipeline.is_refused, true, sizeof pipeline.is_refused) != NULL) {
        return true;
    }
    for (uint32_t serial = 0; serial < pipeline.count; serial++) {
        const struct input *input = &pipeline.inputs[serial];
        if ((input->has_receipt || input->next_offset != 0) && !has_arrived(serial)) {
            snprintf(obstacle, capacity, "the sink lacks an output of input %u", serial);
            return false;
        }
    }
    snprintf(obstacle, capacity, "the stage's last commit does not count");
    const bool has_drained = list_commits(STAGE_GROUP, commits) == 0;
    if (has_drained) {
        record_tally("pipeline: drains that ended");
    }
    return has_drained;
}
