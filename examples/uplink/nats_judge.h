/*
 * Finds the retries of the NATS sink that can never succeed, and turns them into refusals.
 *
 * A stream says the same of a message that is larger than itself as of any when it is full. So it
 * is asked for its size, and the message's next failure is judged by the answer. Nothing waits for
 * that answer, which a user without the permission never gets.
 *
 * A message that the stream rejects for another reason is refused at its third rejection or later,
 * once another message of its topic was stored between two of them. A stream that is full or
 * unavailable counts against no message. Only the sink's thread may call.
 */
#ifndef UPLINK_NATS_JUDGE_H
#define UPLINK_NATS_JUDGE_H

#include "nats_link.h"
#include "pipeline.h"

#define NATS_JUDGE_STREAMS 64
#define NATS_JUDGE_SUSPECTS 256

struct nats_stream {
    char name[256];
    struct nats_capacity capacity;
    int64_t next_question_ns;
};

struct nats_suspect {
    char topic[WEIR_NAME_SIZE];
    uint64_t producer_id;
    uint64_t sequence;
    uint32_t rejections;
    bool has_witness;
};

/* Zero it to start. A message for which the tables have no room is retried, never refused. */
struct nats_judge {
    bool has_dead_letters; /* set by the caller. Without them there are no suspects */
    size_t stream_count;
    size_t suspect_count;
    struct nats_stream streams[NATS_JUDGE_STREAMS];
    struct nats_suspect suspects[NATS_JUDGE_SUSPECTS];
};

/* Takes each verdict on a publish. May change it, and may add a question to the link's output. */
void nats_judge_review(struct nats_judge *judge, struct nats_link *link,
                       const struct pipeline_item *item, struct nats_verdict *verdict);

/* Takes a reply that belongs to no publish. It is ignored unless it answers a question. */
void nats_judge_hear(struct nats_judge *judge, uint64_t ticket, struct nats_text json);

/* When the link closes. */
void nats_judge_forget(struct nats_judge *judge);

#endif
