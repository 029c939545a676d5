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
#include "reader.h"
#include "snapshot.h"
#include "stop.h"
#include "store.h"
#include "writer.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define GROUP "weirctl.requeue"
#define BATCH_MESSAGES WEIR_MOST_POLLED
#define OPEN_TARGETS 16

/* A ring counts against its topic, which may be small. */
#define SMALLEST_RING_BYTES (UINT64_C(16) << 10)
#define LARGEST_RING_BYTES (UINT64_C(1) << 30)
#define ID_ROOM_BYTES 256

struct target {
    char topic[WEIR_NAME_SIZE];
    struct writer writer;
    uint64_t ring_bytes;
    uint64_t earlier_duplicates;
};

struct requeuing {
    const struct request *request;
    struct topic_snapshot dead;
    struct reader reader;
    struct gaps gaps;
    struct letter letter;
    struct target targets[OPEN_TARGETS];
    size_t next_target; /* the one that gives way to a new topic */
    uint64_t sent;
    uint64_t duplicates; /* of the targets that are closed */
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

static int close_target(struct requeuing *requeuing, struct target *target,
                        struct weir_error *error)
{
    if (target->topic[0] == '\0') {
        return WEIR_OK;
    }
    const int result = writer_close(&target->writer, error);
    const uint64_t duplicates =
        snapshot_topic_info(requeuing->request->proxy, target->topic).duplicates;
    requeuing->duplicates +=
        duplicates > target->earlier_duplicates ? duplicates - target->earlier_duplicates : 0;
    *target = (struct target){0};
    return result;
}

/* Closing a producer stores its messages, so those of the next one cannot overtake them. */
static int prepare_target(struct requeuing *requeuing, struct target *target, uint64_t ring_bytes,
                          struct weir_error *error)
{
    struct proxy *proxy = requeuing->request->proxy;
    const char *topic = requeuing->letter.topic;
    if (strcmp(target->topic, topic) == 0 && target->ring_bytes >= ring_bytes) {
        return WEIR_OK;
    }
    const int result = close_target(requeuing, target, error);
    memcpy(target->topic, topic, sizeof target->topic);
    target->ring_bytes = ring_bytes;
    target->earlier_duplicates = snapshot_topic_info(proxy, topic).duplicates;
    return result < 0 ? result : writer_open(&target->writer, proxy, topic, ring_bytes, error);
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
    result = writer_send(&target->writer, &requeuing->letter.envelope, message->value,
                         message->value_size, error);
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
    int result = proxy_topic_get(requeuing->request->proxy, letter->topic, &topic, &error);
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
    int result = proxy_flush(requeuing->request->proxy, &error);
    for (size_t index = 0; index < done && result >= 0; index++) {
        result = reader_commit_through(&requeuing->reader, &requeuing->batch[index], &error);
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
        const int count =
            reader_poll(&requeuing->reader, requeuing->batch, BATCH_MESSAGES, 0, &error);
        if (count <= 0) {
            return report_result(count, &error);
        }
        if (take_batch(requeuing, (size_t)count) != STATUS_DONE) {
            return STATUS_FAILED;
        }
    }
}

/* It reads up to the present end, so that it ends even if what it sends comes back. */
static int bound_partition(void *context, struct reader *reader, uint32_t partition,
                           struct weir_error *error)
{
    const struct topic_snapshot *dead = context;
    const bool is_online =
        partition < dead->partition_count && dead->partitions[partition].current_mask != 0;
    return reader_stop_at(reader, partition, is_online ? dead->partitions[partition].end_offset : 0,
                          error);
}

/* All is first made durable, since a letter that a power cut took would come with another id. */
static int open_consumer(struct requeuing *requeuing, struct weir_error *error)
{
    struct proxy *proxy = requeuing->request->proxy;
    const char *topic = requeuing->request->operands[0];
    int result = snapshot_take_topic(&requeuing->dead, proxy, topic, error);
    result = result < 0 ? result : proxy_flush(proxy, error);
    const struct reader_options options = {.topic = topic,
                                           .partitions = (uint32_t)requeuing->dead.partition_count,
                                           .group = GROUP,
                                           .place = bound_partition,
                                           .context = &requeuing->dead};
    return result < 0 ? result : reader_open(&requeuing->reader, proxy, &options, error);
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

static enum status print_totals(const struct requeuing *requeuing)
{
    const uint64_t duplicates =
        requeuing->duplicates < requeuing->sent ? requeuing->duplicates : requeuing->sent;
    struct buffer text = {0};
    /* The topics count them, and beside an owner they have other producers. */
    const bool is_unsure = duplicates > 0 && proxy_is_remote(requeuing->request->proxy);
    buffer_format(&text, "%" PRIu64 " requeued, %s%" PRIu64 " duplicate%s, %" PRIu64 " not sent\n",
                  requeuing->sent - (is_unsure ? 0 : duplicates),
                  is_unsure ? "of which up to " : "", duplicates, report_plural(duplicates),
                  requeuing->skipped);
    return output_print(&text);
}

static enum status requeue_topic(struct requeuing *requeuing)
{
    const enum status completeness = check_online(&requeuing->dead);
    progress_start("requeuing", "letters", 0);
    const enum status status = take_all(requeuing);
    progress_stop();
    gaps_sum_up(&requeuing->gaps);
    for (size_t index = 0; index < OPEN_TARGETS; index++) {
        struct weir_error ignored;
        /* A letter is committed only after a flush, which has said what became of it. */
        (void)close_target(requeuing, &requeuing->targets[index], &ignored);
    }
    if (print_totals(requeuing) != STATUS_DONE) {
        return STATUS_FAILED;
    }
    return status == STATUS_DONE ? completeness : status;
}

static enum status requeue(const struct request *request)
{
    struct requeuing requeuing = {.request = request};
    struct weir_error error;
    enum status status = report_result(open_consumer(&requeuing, &error), &error);
    if (status == STATUS_DONE) {
        status = requeue_topic(&requeuing);
    }
    if (report_result(reader_close(&requeuing.reader, &error), &error) != STATUS_DONE) {
        status = STATUS_FAILED;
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
