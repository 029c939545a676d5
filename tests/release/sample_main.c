/* sample_store write|check DIRECTORY, and what the two halves share. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "sample.h"

struct weir_error sample_why;
uint64_t sample_boot = SAMPLE_BOOT_AFTER_CUT;

uint64_t __wrap_weir_sys_boot_id(void);

uint64_t __wrap_weir_sys_boot_id(void)
{
    return sample_boot;
}

int sample_must(int result, const char *file, int line)
{
    sample_require(result >= 0, sample_why.text, file, line);
    return result;
}

void sample_require(bool holds, const char *condition, const char *file, int line)
{
    if (!holds) {
        fprintf(stderr, "%s:%d: failed: %s\n", file, line, condition);
        _Exit(EXIT_FAILURE);
    }
}

void sample_message_make(struct sample_message *message, uint32_t number, uint32_t partitions)
{
    static const char *const keys[] = {NULL, "", "cabinet-17", "\xff\x80\x01"};
    const char *key = keys[number % 4];
    message->headers[0] = (struct weir_header){"trace", "\0\xfe\n", 3};
    message->headers[1] = (struct weir_header){"empty", "", 0};
    message->envelope = (struct weir_envelope){
        .size = sizeof message->envelope,
        .flags = WEIR_ENVELOPE_PARTITION,
        .key = key,
        .key_size = key == NULL ? 0 : strlen(key),
        .headers = message->headers,
        .header_count = number / 4 % 3,
        .timestamp_ns = SAMPLE_EPOCH_NS + number,
        .partition = number % partitions,
    };
    /* One is larger than a segment. */
    message->value_size = number == 50 ? sizeof message->value : number * 13 % 100;
    for (size_t i = 0; i < message->value_size; i++) {
        message->value[i] = (uint8_t)(number + i);
    }
}

struct weir_topic_options sample_shapes_options(void)
{
    return (struct weir_topic_options){
        .size = sizeof(struct weir_topic_options),
        .partitions = SAMPLE_PARTITIONS,
        .replicas = 2,
        .when_full = WEIR_FULL_REJECT,
        .priority = -3,
        .segment_bytes = 4096,
        .segment_messages = 20,
        .max_bytes = UINT64_C(4) << 20,
        .reserve_bytes = UINT64_C(1) << 20,
        .max_age_ns = WEIR_SECOND * 86400 * 365 * 200,
    };
}

struct weir_consumer *sample_consumer(struct weir_bus *bus, const char *topic, const char *group)
{
    const struct weir_consumer_options options = {
        .size = sizeof options,
        .group = group,
        .dead_letter_topic = group != NULL && strcmp(group, "picky") == 0 ? "dead" : NULL,
    };
    struct weir_consumer *consumer = NULL;
    must(weir_consumer_open(bus, &topic, 1, &options, &consumer, &sample_why));
    return consumer;
}

struct weir_message sample_next(struct weir_consumer *consumer)
{
    struct weir_message message;
    const int64_t patience_ns = 60 * WEIR_SECOND;
    require(must(weir_consumer_poll(consumer, &message, 1, sizeof message, patience_ns,
                                    &sample_why)) == 1);
    return message;
}

int main(int argc, char **argv)
{
    if (argc == 3 && strcmp(argv[1], "write") == 0) {
        sample_write(argv[2]);
    } else if (argc == 3 && strcmp(argv[1], "check") == 0) {
        sample_check(argv[2]);
    } else {
        fputs("usage: sample_store write|check DIRECTORY\n", stderr);
        return 2;
    }
    return EXIT_SUCCESS;
}
