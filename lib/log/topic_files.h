/*
 * What the logs of one topic share: their directory's name, their account, the size of segments,
 * spare files, and the chores that they ask of the topic's drainer.
 */
#ifndef WEIR_LOG_TOPIC_FILES_H
#define WEIR_LOG_TOPIC_FILES_H

#include "broker/storage.h"

/* A topic's directory is its name and this. */
#define WEIR_TOPIC_DIRECTORY_SUFFIX (sizeof ".0000.0123456789abcdef" - 1)
#define WEIR_TOPIC_DIRECTORY_SIZE (WEIR_NAME_SIZE + 32)

#define WEIR_CHORE_PLAN 1U      /* decide where its copies belong */
#define WEIR_CHORE_EXPIRE 2U    /* look at the age of its messages */
#define WEIR_CHORE_TIDY 4U      /* release what is retired, and delete what is of no more use */
#define WEIR_CHORE_GIVE_BACK 8U /* another topic needs the disk of its excess files */
#define WEIR_CHORE_REWRITE 16U  /* have its rewriter look for work */

struct weir_segment;
struct weir_sync_queue;

struct weir_topic_files {
    struct weir_storage *storage;
    struct weir_sync_queue *queues; /* one for each broker */
    uint64_t topic_id;
    uint32_t partitions;
    char directory_name[WEIR_TOPIC_DIRECTORY_SIZE];
    _Atomic uint32_t segment_bytes;
    _Atomic uint32_t segment_messages;
    _Atomic int64_t max_age_ns; /* or 0 */
    _Atomic int32_t priority;
    _Atomic uint32_t form;  /* WEIR_FORM_: what its sealed segments should be rewritten into */
    _Atomic uint32_t seals; /* counts them */
    _Atomic uint32_t largest_capacity; /* of those that took appends */
    _Atomic bool is_resident;          /* small enough for all its segments to stay mapped */
    _Atomic uint32_t brokers;          /* those whose disks it needs */
    _Atomic uint32_t drainer; /* the slot of the worker that serves topics on those brokers */
    _Atomic uint32_t chores;
    _Atomic uint32_t users;
    _Atomic bool may_retire;       /* retention has not failed since the last commit or roll */
    _Atomic uint32_t retired_logs; /* those with retired segments that are not yet released */
    _Atomic uint32_t spares_wanted;
    _Atomic uint32_t spare_count;
    struct weir_segment *spares;   /* under the storage's lock */
    struct weir_event progress;    /* for those who wait for its messages to become durable */
    struct weir_wait_set watchers; /* and for those who do other work meanwhile */
    struct weir_account account;
};

/* No segment spans more than this, so no message outlives its limit by more. */
static inline int64_t weir_age_grain_ns(int64_t max_age_ns)
{
    return max_age_ns / 8 + 1;
}

/* What the budget decides, whenever a topic or a limit changes. */
struct weir_segment_plan {
    uint32_t segment_bytes;
    uint32_t segment_messages;
    int64_t max_age_ns;
    int32_t priority;
    uint32_t form;
    bool is_resident;
};

void weir_topic_files_init(struct weir_topic_files *topic_files, struct weir_storage *storage,
                           struct weir_sync_queue *queues);
void weir_topic_files_name(struct weir_topic_files *topic_files, const char *topic,
                           uint64_t topic_id, uint32_t partitions);
void weir_topic_files_follow_plan(struct weir_topic_files *topic_files,
                                  const struct weir_segment_plan *plan);
void weir_topic_files_place(struct weir_topic_files *topic_files, uint32_t brokers,
                            uint32_t drainer);

void weir_topic_files_note_capacity(struct weir_topic_files *topic_files, uint32_t capacity);

/* Tells all who wait or watch for its messages to become durable that something has happened. */
void weir_topic_files_announce(struct weir_topic_files *topic_files);

void weir_topic_files_wake(const struct weir_topic_files *topic_files);
void weir_topic_files_ask(struct weir_topic_files *topic_files, uint32_t chores);
uint32_t weir_topic_files_take_chores(struct weir_topic_files *topic_files);

/* Sets `may_retire`, and returns what it was. */
bool weir_topic_files_set_may_retire(struct weir_topic_files *topic_files, bool may_retire);

/* Keeps the topic from being torn down meanwhile, or returns false if that has begun. */
bool weir_topic_files_hold(struct weir_topic_files *topic_files);
void weir_topic_files_let_go(struct weir_topic_files *topic_files);

/* Refuses further holds, and waits for those that there are. */
void weir_topic_files_close(struct weir_topic_files *topic_files);
int weir_topic_files_check_open(const struct weir_topic_files *topic_files,
                                struct weir_error *error);

#endif
