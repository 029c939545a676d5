/*
 * A consumer: a source for each of its topics, and in each a reader for each partition it owns.
 *
 * All of it belongs to the one thread that is using the consumer. It takes the registry's lock only
 * to learn of changes and to commit, and a log's only once for each view.
 */
#ifndef WEIR_CONSUMER_CONSUMER_H
#define WEIR_CONSUMER_CONSUMER_H

#include "balancer/balancer.h"
#include "base/bitset.h"
#include "consumer/dead_letter.h"
#include "consumer/fold.h"
#include "consumer/outputs.h"
#include "group/member.h"
#include "log/read.h"
#include "os/stamp.h"

/* A batch lies in at most this many segments, which bounds what one consumer keeps mapped. */
#define WEIR_VIEWS 64U

/* It is allocated on its own, and keeps its address for as long as the partition is owned. */
struct weir_partition_reader {
    struct weir_source *source;
    struct weir_listener listener;
    struct weir_cursor cursor;
    struct weir_commit commit; /* as the group has it */
    struct weir_fold_partition fold;
    uint64_t stop;
    uint64_t seek_to;
    uint64_t seen_end;       /* in this poll; what lies beyond has only just left the ring */
    uint64_t caught_up_at;   /* while catching up, the end of the backlog; otherwise 0 */
    uint64_t suspect_end;    /* messages below it come singly */
    uint64_t batch_start;    /* the first offset of the last batch */
    uint64_t awaited_commit; /* these two wait for a stage's outputs, or are 0 */
    uint64_t next_commit;
    int64_t retry_ns; /* when to try its rejected message again, or its dead letter */
    uint32_t partition;
    uint32_t tenure;
    bool is_announced;
    bool owes_gap; /* for a topic that was made again */
    bool is_rejected;
    bool is_leaving; /* it is yielded once its summaries are out */
    char *reason;    /* of the last rejection, while its dead letter waits */
};

struct weir_source {
    struct weir_topic *topic;               /* NULL while there is none of that name */
    struct weir_partition_reader **readers; /* by partition */
    size_t reader_capacity;
    uint32_t reader_count;
    uint32_t turn;
    uint32_t seen_pressure;
    bool is_crowded_out; /* the reader whose turn it is needs an empty batch */
    bool is_pressed;     /* its windows close once more, when all that is stored has been read */
    /* These two may also hold partitions that are no longer owned. */
    struct weir_bitset ready;   /* may have more; taken before reading, and put back if so */
    struct weir_bitset moved;   /* may have something to commit */
    struct weir_open_pack pack; /* the reader that is within it keeps the turn */
    char name[WEIR_NAME_SIZE];
};

struct weir_consumer {
    struct weir_balancer *balancer;
    struct weir_consumer_options options;
    struct weir_source *sources;
    uint32_t *order; /* of the sources, by falling priority */
    uint32_t source_count;
    uint32_t generation;
    uint32_t polls;
    uint32_t view_count;
    struct weir_view views[WEIR_VIEWS];
    struct weir_read_buffer buffer;
    struct weir_fold *fold;
    struct weir_dead_letters letters;
    struct weir_outputs *outputs;
    struct weir_stamper stamper;
    struct weir_consumer_stats stats;
    int64_t retry_ns; /* the earliest of its readers' */
    bool has_dead_letters;
    bool has_fd;
    bool is_flowing;    /* the last look found messages, so a lingering one need not listen */
    bool has_caught_up; /* the last poll took several messages, and left none */
    bool is_in_callback;
    bool is_gaining; /* that callback may seek */
    bool has_awaited_commit;
    bool has_next_commit;
    _Atomic bool is_asleep; /* or about to be, so the logs that it listens to must wake it */
    _Atomic uint64_t delivered;
    _Atomic uint32_t partitions;
    struct weir_member member;
    struct weir_membership *memberships; /* one for each source; the member fills them in */
    struct weir_client client;
};

static inline struct weir_waiter *weir_consumer_waiter(const struct weir_consumer *consumer)
{
    return &consumer->balancer->work.waiters[consumer->client.slot];
}

/* The caller's array, as a poll fills it. */
struct weir_batch {
    uint8_t *messages;
    size_t stride;
    size_t count;
    size_t capacity;
    int64_t now_ns;         /* monotonic; only for folding and retries */
    bool is_closed;         /* nothing may join it */
    bool has_emptied_rings; /* a drain for it has found less than it could take */
};

static inline bool weir_batch_is_open(const struct weir_batch *batch)
{
    return batch->count < batch->capacity && !batch->is_closed;
}

void weir_batch_add(struct weir_consumer *consumer, struct weir_batch *batch,
                    const struct weir_message *message);

/* `moves` is for the calls that a callback may not make. */
int weir_consumer_check(const struct weir_consumer *consumer, bool moves, struct weir_error *error);

static inline size_t weir_source_index(const struct weir_consumer *consumer,
                                       const struct weir_source *source)
{
    return (size_t)(source - consumer->sources);
}

static inline struct weir_lease weir_reader_lease(const struct weir_consumer *consumer,
                                                  const struct weir_partition_reader *reader)
{
    return (struct weir_lease){reader->source->topic, weir_source_index(consumer, reader->source),
                               reader->partition, reader->tenure};
}

static inline struct weir_log *weir_reader_log(const struct weir_partition_reader *reader)
{
    return weir_topic_log(reader->source->topic, reader->partition);
}

static inline void weir_reader_set_ready(const struct weir_partition_reader *reader)
{
    weir_bitset_add(&reader->source->ready, reader->partition);
}

static inline void weir_reader_set_moved(const struct weir_partition_reader *reader)
{
    weir_bitset_add(&reader->source->moved, reader->partition);
}

static inline bool weir_reader_is_staged(const struct weir_partition_reader *reader)
{
    return (reader->awaited_commit | reader->next_commit) != 0;
}

static inline bool weir_consumer_is_staged(const struct weir_consumer *consumer)
{
    return consumer->has_awaited_commit || consumer->has_next_commit;
}

/* commit.c: completes those of a stage's commits whose outputs are durable. */
void weir_consumer_settle(struct weir_consumer *consumer);

/* source.c: a partition's reader, or NULL if it is not owned. */
struct weir_partition_reader *weir_source_reader(const struct weir_source *source,
                                                 uint32_t partition);
/* Fetches what the readers after this partition's will need. */
void weir_source_prefetch(const struct weir_source *source, uint32_t partition);
/* Makes a blank reader, or returns NULL for want of memory. */
struct weir_partition_reader *weir_source_add_reader(struct weir_source *source,
                                                     uint32_t partition);
/* Frees it. */
void weir_source_remove_reader(struct weir_partition_reader *reader);
void weir_source_set_all_ready(struct weir_source *source);

/* tenure.c: takes up, announces and gives up partitions as the group assigns them. */
int weir_consumer_reconcile(struct weir_consumer *consumer, bool announces,
                            struct weir_error *error);
void weir_consumer_give_up_all(struct weir_consumer *consumer);

enum weir_reader_outcome {
    WEIR_READER_EXHAUSTED,
    WEIR_READER_MAY_HAVE_MORE,
    WEIR_READER_WITHIN_PACK, /* it has more, and would have to inflate them again after another */
    WEIR_READER_CROWDED_OUT, /* its next message can only be the first of a batch */
};

/* reader.c: reads one partition into a batch. Returns a weir_reader_outcome. */
int weir_reader_read(struct weir_consumer *consumer, struct weir_partition_reader *reader,
                     struct weir_batch *batch, bool has_drained, struct weir_error *error);

/*
 * look.c: one pass over the topics. With `waits`, it waits for other threads' drains. Returns 1 if
 * another is worth taking at once.
 */
int weir_consumer_look(struct weir_consumer *consumer, struct weir_batch *batch, bool waits,
                       struct weir_error *error);

/* poison.c: what a dead-letter topic adds. */
void weir_poison_inherit(struct weir_partition_reader *reader);
/* For a seek: what has been committed is read again as if for the first time. */
void weir_poison_forgive(struct weir_partition_reader *reader);
/* Returns 1 to deliver the message, 0 to pass over it, or WEIR_E_AGAIN to stop before it. */
int weir_poison_screen(struct weir_consumer *consumer, struct weir_partition_reader *reader,
                       struct weir_message *message, struct weir_batch *batch);
/* Records what is being delivered, before it is. */
void weir_poison_record(struct weir_consumer *consumer, struct weir_partition_reader *reader);

/* state.c: stores a reader's commit, or returns false if its tenure is over. */
bool weir_reader_store(struct weir_consumer *consumer, const struct weir_partition_reader *reader);
int weir_reader_fail_fenced(const struct weir_source *source, uint32_t partition,
                            struct weir_error *error);
int weir_consumer_find_source(struct weir_consumer *consumer, const char *name,
                              struct weir_source **source, struct weir_error *error);
int weir_consumer_find_reader(struct weir_consumer *consumer, const struct weir_message *message,
                              struct weir_partition_reader **reader, struct weir_error *error);

/* For a relay, which keeps messages: the age by which one was stored, and whether it is too old
 * for its topic or its deadline. */
int64_t weir_consumer_stored_by_ns(struct weir_consumer *consumer,
                                   const struct weir_message *message);
bool weir_consumer_has_expired(struct weir_consumer *consumer, const struct weir_message *message,
                               int64_t stored_by_ns);

/* As weir_consumer_open. */
int weir_consumer_create(struct weir_balancer *balancer, const char *const *topics,
                         size_t topic_count, const struct weir_consumer_options *options,
                         struct weir_consumer **consumer, struct weir_error *error);

#endif
