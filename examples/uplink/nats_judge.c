#include "nats_judge.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "sink.h"

#define REJECTIONS 3

/* ---- Streams --------------------------------------------------------------------------------- */

/* The name comes from the server and goes into a subject, so it must be one plain token. */
static struct nats_stream *find_stream(struct nats_judge *judge, struct nats_text name)
{
    struct nats_stream stream = {0};

    for (size_t index = 0; index < judge->stream_count; index++) {
        if (nats_text_is(name, judge->streams[index].name)) {
            return &judge->streams[index];
        }
    }
    nats_text_quote(name, stream.name, sizeof stream.name);
    if (judge->stream_count == NATS_JUDGE_STREAMS || !nats_text_is(name, stream.name) ||
        !nats_subject_is_valid(stream.name) || strchr(stream.name, '.') != NULL) {
        return NULL;
    }
    judge->streams[judge->stream_count] = stream;
    return &judge->streams[judge->stream_count++];
}

/* Requests for stream settings take the highest tickets, which the relay never reaches. */
static void ask_stream(const struct nats_judge *judge, struct nats_link *link,
                       struct nats_stream *stream)
{
    if (monotonic_ns() >= stream->next_question_ns) {
        stream->next_question_ns = sink_deadline(link->timeout_ns);
        nats_write_stream_question(&link->stream.output, stream->name, link->inbox,
                                   UINT64_MAX - (uint64_t)(stream - judge->streams));
    }
}

void nats_judge_hear(struct nats_judge *judge, uint64_t ticket, struct nats_text json)
{
    if (UINT64_MAX - ticket < judge->stream_count) {
        struct nats_stream *stream = &judge->streams[UINT64_MAX - ticket];

        stream->capacity = nats_read_capacity(json);
        stream->next_question_ns = 0;
    }
}

/* Never at the first attempt, when the answer may be from before the stream was made larger. */
static void review_size(struct nats_judge *judge, struct nats_link *link,
                        const struct pipeline_item *item, struct nats_verdict *verdict)
{
    struct nats_stream *stream = find_stream(judge, verdict->stream);

    if (stream == NULL) {
        return;
    }
    const uint64_t size = item->published_bytes + stream->capacity.overhead_bytes;
    const uint64_t max_bytes = stream->capacity.max_bytes;

    if (item->message->attempts > 0 && max_bytes > 0 && size > max_bytes) {
        verdict->outcome = WEIR_SINK_REFUSED;
        snprintf(verdict->reason, sizeof verdict->reason,
                 "the message can never fit: it takes %" PRIu64
                 " bytes, and the stream's max_bytes is %" PRIu64,
                 size, max_bytes);
    }
    ask_stream(judge, link, stream);
}

/* ---- Suspects -------------------------------------------------------------------------------- */

static struct nats_suspect *find_suspect(struct nats_judge *judge,
                                         const struct weir_message *message)
{
    for (size_t index = 0; index < judge->suspect_count; index++) {
        struct nats_suspect *suspect = &judge->suspects[index];

        if (suspect->sequence == message->sequence &&
            suspect->producer_id == message->producer_id) {
            return suspect;
        }
    }
    return NULL;
}

static void add_suspect(struct nats_judge *judge, const struct weir_message *message)
{
    if (judge->suspect_count < NATS_JUDGE_SUSPECTS) {
        struct nats_suspect *suspect = &judge->suspects[judge->suspect_count++];

        *suspect = (struct nats_suspect){
            .producer_id = message->producer_id, .sequence = message->sequence, .rejections = 1};
        snprintf(suspect->topic, sizeof suspect->topic, "%s", message->topic);
    }
}

static void drop_suspect(struct nats_judge *judge, const struct weir_message *message)
{
    struct nats_suspect *suspect = find_suspect(judge, message);

    if (suspect != NULL) {
        *suspect = judge->suspects[--judge->suspect_count];
    }
}

static void note_witness(struct nats_judge *judge, const struct weir_message *message)
{
    for (size_t index = 0; index < judge->suspect_count; index++) {
        if (strcmp(judge->suspects[index].topic, message->topic) == 0) {
            judge->suspects[index].has_witness = true;
        }
    }
}

static void review_rejection(struct nats_judge *judge, const struct weir_message *message,
                             struct nats_verdict *verdict)
{
    struct nats_suspect *suspect = find_suspect(judge, message);
    char words[sizeof verdict->reason];

    if (suspect == NULL) {
        add_suspect(judge, message);
    } else if (++suspect->rejections >= REJECTIONS && suspect->has_witness) {
        memcpy(words, verdict->reason, sizeof words);
        snprintf(verdict->reason, sizeof verdict->reason,
                 "the message keeps failing while others pass: %.150s", words);
        verdict->outcome = WEIR_SINK_REFUSED;
        drop_suspect(judge, message);
    }
}

void nats_judge_review(struct nats_judge *judge, struct nats_link *link,
                       const struct pipeline_item *item, struct nats_verdict *verdict)
{
    const bool is_retry = verdict->outcome == WEIR_SINK_RETRY;

    if (is_retry && verdict->cause == NATS_REJECTED && judge->has_dead_letters) {
        review_rejection(judge, item->message, verdict);
        return;
    }
    drop_suspect(judge, item->message);
    if (is_retry && verdict->cause == NATS_NO_ROOM) {
        review_size(judge, link, item, verdict);
    } else if (verdict->outcome == WEIR_SINK_DONE && !verdict->is_duplicate) {
        note_witness(judge, item->message);
    }
}

void nats_judge_forget(struct nats_judge *judge)
{
    judge->stream_count = 0;
    judge->suspect_count = 0;
}
