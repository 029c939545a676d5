/*
 * Publishes dead letters again, to the topics that they came from.
 *
 * Each batch is sent, made durable and only then committed. That sync also covers the commit before
 * it, so a crash sends at most two batches again, with the same ids to the same partitions. A
 * letter that must not be sent is passed with a warning. One that its topic refuses ends the run,
 * and is the first of the next.
 */
#include "gaps.h"
#include "letter.h"
#include "output.h"
#include "progress.h"
#include "snapshot.h"
#include "stop.h"
#include "store.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define GROUP "weirctl.requeue"
#define BATCH_MESSAGES 256
#define OPEN_TARGETS 16

/* A ring counts against its topic, which may be small. */
#define SMALLEST_RING_BYTES (UINT64_C(16) << 10)
#define LARGEST_RING_BYTES (UINT64_C(1) << 30)
#define ID_ROOM_BYTES 256

/* While this process owns the store, no group can commit and so make room in a full topic. */
#define FULL_TOPIC_WAIT_NS (2 * WEIR_SECOND)

/* A pager may block our warnings for hours, and no other member can take our partitions. */
#define STALL_TIMEOUT_NS (WEIR_SECOND * 3600 * 24 * 365)

struct target {
    char topic[WEIR_NAME_SIZE];
    struct weir_producer *producer;
    uint64_t ring_bytes;
};

struct requeuing {
    const struct request *request;
    struct topic_snapshot dead;
    struct weir_consumer *consumer;
    struct gaps gaps;
    struct letter letter;
    struct target targets[OPEN_TARGETS];
    size_t next_target; /* the one that gives way to a new topic */
    uint64_t sent;
    uint64_t skipped;
    struct weir_message batch[BATCH_MESSAGES];
};

static struct target *choose_target(struct requeuing *requeuing, const char *topic)
{
    for (size_t index = 0; index < OPEN_TARGETS; index++) {
        if (strcmp(requeuing->targets[index].topic, topic) == 0) {
            return &requeuing->targets[index];
        }
    }
    return &requeuing->targets[requeuing->next_target++ % OPEN_TARGETS];
}

static uint64_t ring_bytes_for(const struct weir_message *message)
{
    const uint64_t needed = 2 * ((uint64_t)message->key_size + message->headers_size +
                                 message->value_size + ID_ROOM_BYTES);
    if (needed < SMALLEST_RING_BYTES) {
        return SMALLEST_RING_BYTES;
    }
    return needed < LARGEST_RING_BYTES ? needed : LARGEST_RING_BYTES;
}

/* Closing a producer stores its messages, so those of the next one cannot overtake them. */
static int prepare_target(const struct requeuing *requeuing, struct target *target,
                          uint64_t ring_bytes, struct weir_error *error)
{
    const char *topic = requeuing->letter.topic;
    if (strcmp(target->topic, topic) == 0 && target->ring_bytes >= ring_bytes) {
        return WEIR_OK;
    }
    const int result = weir_producer_close(target->producer, error);
    *target = (struct target){.ring_bytes = ring_bytes};
    memcpy(target->topic, topic, sizeof target->topic);
    const struct weir_producer_options options = {
        .size = sizeof options, .ring_bytes = ring_bytes, .name = "weirctl"};
    return result < 0 ? result
                      : weir_producer_open(requeuing->request->bus, topic, &options,
                                           &target->producer, error);
}

/* A key picks its own partition. Without one, letters that shared a partition keep their order. */
static void route(struct letter *letter, uint32_t partitions)
{
    if (letter->envelope.key == NULL && letter->partition >= 0) {
        letter->envelope.flags |= WEIR_ENVELOPE_PARTITION;
        letter->envelope.partition = (uint32_t)(letter->partition % partitions);
    }
}

static int send_letter(struct requeuing *requeuing, const struct weir_message *message,
                       struct weir_error *error)
{
    struct target *target = choose_target(requeuing, requeuing->letter.topic);
    int result = prepare_target(requeuing, target, ring_bytes_for(message), error);
    if (result < 0) {
        return result;
    }
    stop_wakes(target->producer);
    /* WEIR_E_AGAIN means that draining, packing or shedding can still make room. */
    do {
        result = weir_producer_send(target->producer, &requeuing->letter.envelope, message->value,
                                    message->value_size, FULL_TOPIC_WAIT_NS, error);
    } while (result == WEIR_E_AGAIN && !stop_requested());
    stop_wakes(NULL);
    requeuing->sent += result >= 0 ? 1 : 0;
    return result;
}

static enum status skip(struct requeuing *requeuing, const struct weir_message *message,
                        const char *cause)
{
    requeuing->skipped++;
    return report(STATUS_DONE, "warning: %s/%" PRIu32 " offset %" PRIu64 " is not sent: %s",
                  message->topic, message->partition, message->offset, cause);
}

static enum status stop_before(const struct weir_message *message, const char *cause)
{
    return report(STATUS_FAILED, "stopped before %s/%" PRIu32 " offset %" PRIu64 ": %s",
                  message->topic, message->partition, message->offset,
                  stop_requested() ? "interrupted" : cause);
}

static enum status take_letter(struct requeuing *requeuing, const struct weir_message *message)
{
    struct letter *letter = &requeuing->letter;
    const char *obstacle = letter_read(letter, message);
    if (letter->headers.has_failed || stop_requested()) {
        return stop_before(message, "out of memory");
    }
    if (obstacle != NULL) {
        return skip(requeuing, message, obstacle);
    }
    struct weir_topic_options topic = {.size = sizeof topic};
    struct weir_error error;
    int result = weir_topic_get(requeuing->request->balancer, letter->topic, &topic, &error);
    if (result == WEIR_E_NOT_FOUND || result == WEIR_E_INVALID) {
        return skip(requeuing, message, error.text);
    }
    if (result >= 0) {
        route(letter, topic.partitions);
        result = send_letter(requeuing, message, &error);
    }
    return result < 0 ? stop_before(message, error.text) : STATUS_DONE;
}

static enum status commit(struct requeuing *requeuing, size_t done)
{
    struct weir_error error;
    int result = weir_bus_flush(requeuing->request->bus, WEIR_LEVEL_DURABLE, WEIR_FOREVER, &error);
    for (size_t index = 0; index < done && result >= 0; index++) {
        result =
            weir_consumer_commit_through(requeuing->consumer, &requeuing->batch[index], &error);
    }
    return report_result(result, &error);
}

static enum status take_batch(struct requeuing *requeuing, size_t count)
{
    size_t done = 0;
    for (; done < count; done++) {
        const struct weir_message *message = &requeuing->batch[done];
        if (message->kind == WEIR_KIND_GAP) {
            gaps_warn(&requeuing->gaps, message);
        } else if (take_letter(requeuing, message) != STATUS_DONE) {
            break;
        }
    }
    progress_set(requeuing->sent + requeuing->skipped);
    return commit(requeuing, done) == STATUS_DONE && done == count ? STATUS_DONE : STATUS_FAILED;
}

static enum status take_all(struct requeuing *requeuing)
{
    for (;;) {
        struct weir_error error;
        const int count = weir_consumer_poll(requeuing->consumer, requeuing->batch, BATCH_MESSAGES,
                                             sizeof requeuing->batch[0], 0, &error);
        if (count <= 0) {
            return report_result(count, &error);
        }
        if (take_batch(requeuing, (size_t)count) != STATUS_DONE) {
            return STATUS_FAILED;
        }
    }
}

/*
 * It reads up to the present end, so that it ends even if what it sends comes back. All of that is
 * first made durable, since a letter that a power cut took would be written again with another id.
 */
static int open_consumer(struct requeuing *requeuing, struct weir_error *error)
{
    const struct request *request = requeuing->request;
    const struct weir_consumer_options options = {.size = sizeof options,
                                                  .group = GROUP,
                                                  .name = "weirctl",
                                                  .stall_timeout_ns = STALL_TIMEOUT_NS};
    const char *topic = request->operands[0];
    int result = snapshot_take_topic(&requeuing->dead, request->balancer, topic, error);
    if (result >= 0) {
        result = weir_bus_flush(request->bus, WEIR_LEVEL_DURABLE, WEIR_FOREVER, error);
    }
    if (result >= 0) {
        result = weir_consumer_open(request->bus, &topic, 1, &options, &requeuing->consumer, error);
    }
    for (uint32_t index = 0; index < requeuing->dead.partition_count && result >= 0; index++) {
        const struct weir_partition_info *partition = &requeuing->dead.partitions[index];
        result =
            weir_consumer_stop_at(requeuing->consumer, topic, index,
                                  partition->current_mask != 0 ? partition->end_offset : 0, error);
    }
    return result;
}

static enum status check_online(const struct topic_snapshot *dead)
{
    enum status status = STATUS_DONE;
    for (size_t index = 0; index < dead->partition_count; index++) {
        if (dead->partitions[index].current_mask == 0) {
            status =
                report(STATUS_FAILED, "%s/%zu is offline: no working broker has a current copy",
                       dead->info.name, index);
        }
    }
    return status;
}

static enum status print_totals(const struct requeuing *requeuing, uint64_t duplicates)
{
    struct buffer text = {0};
    buffer_format(&text, "%" PRIu64 " requeued, %" PRIu64 " duplicate%s, %" PRIu64 " not sent\n",
                  requeuing->sent > duplicates ? requeuing->sent - duplicates : 0, duplicates,
                  report_plural(duplicates), requeuing->skipped);
    return output_print(&text);
}

static enum status requeue_topic(struct requeuing *requeuing)
{
    struct weir_balancer *balancer = requeuing->request->balancer;
    const uint64_t earlier_duplicates = snapshot_duplicates(balancer);
    const enum status completeness = check_online(&requeuing->dead);
    progress_start("requeuing", "letters", 0);
    const enum status status = take_all(requeuing);
    progress_stop();
    gaps_sum_up(&requeuing->gaps);
    if (print_totals(requeuing, snapshot_duplicates(balancer) - earlier_duplicates) !=
        STATUS_DONE) {
        return STATUS_FAILED;
    }
    return status == STATUS_DONE ? completeness : status;
}

/* Closing the bus closes the consumer and the producers, and makes the last commit durable. */
static enum status requeue(const struct request *request)
{
    struct requeuing requeuing = {.request = request};
    struct weir_error error;
    enum status status = report_result(open_consumer(&requeuing, &error), &error);
    if (status == STATUS_DONE) {
        status = requeue_topic(&requeuing);
    }
    free(requeuing.dead.partitions);
    letter_free(&requeuing.letter);
    return status;
}

enum status command_requeue(const struct request *request)
{
    stop_listen();
    return store_run(request, STORE_OWN, requeue);
}
