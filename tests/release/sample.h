/*
 * The sample store: a small one with each kind of record and file, written and checked through
 * weir.h alone. A copy that release 1.0 wrote is kept, so what is checked here may never change.
 * It runs where cmocka does not, and a failure ends the program with a message.
 *
 *   shapes   every form of key, headers and value, in three partitions with two copies each
 *   evicted  has lost its start for room, and expired for age
 *   cut      has been through a power cut
 *   dead     holds a message that the group "picky" rejected
 *   long     has a segment with an index, and in it a damaged message
 *   again    was deleted and made again, and has left a tombstone
 *   pending  has messages that are still in the ring of a killed process
 *   wrapped  the same, on both sides of the ring's end
 */
#ifndef RELEASE_SAMPLE_H
#define RELEASE_SAMPLE_H

#include <stdbool.h>

#include <weir.h>

#define SAMPLE_BUDGET_BYTES (UINT64_C(16) << 20)
#define SAMPLE_EPOCH_NS (INT64_C(1700000000) * WEIR_SECOND)

#define SAMPLE_PARTITIONS 3U
#define SAMPLE_SHAPES 96U
#define SAMPLE_EVICTED 1000U
#define SAMPLE_LONG 600U
#define SAMPLE_DAMAGED 301U /* the offset in long */
#define SAMPLE_WRAPPED 200U
#define SAMPLE_FEW 6U
#define SAMPLE_COMMITTED 5U /* by the group "reader", in partition 1 of shapes */

#define SAMPLE_BOOT_BEFORE_CUT 1U
#define SAMPLE_BOOT_AFTER_CUT 2U

/* All of it follows from its number, which is its timestamp less SAMPLE_EPOCH_NS. */
struct sample_message {
    struct weir_envelope envelope;
    struct weir_header headers[2];
    size_t value_size;
    uint8_t value[6000];
};

extern struct weir_error sample_why;

/* What the library takes for the machine's boot. */
extern uint64_t sample_boot;

#define must(call) sample_must((call), __FILE__, __LINE__)
#define require(condition) sample_require((condition), #condition, __FILE__, __LINE__)

int sample_must(int result, const char *file, int line);
void sample_require(bool holds, const char *condition, const char *file, int line);

void sample_message_make(struct sample_message *message, uint32_t number, uint32_t partitions);
struct weir_topic_options sample_shapes_options(void);
struct weir_consumer *sample_consumer(struct weir_bus *bus, const char *topic, const char *group);

/* Waits for one message or gap. */
struct weir_message sample_next(struct weir_consumer *consumer);

void sample_write(const char *directory);
void sample_check(const char *directory);

#endif
