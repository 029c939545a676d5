/*
 * weir: a persistent message bus inside one process.
 *
 * The model
 *
 *   A bus owns a store, which is a directory. A topic is split into partitions, and a partition is
 *   an ordered log in which each message has an offset. A producer writes one topic through a ring
 *   of its own. A consumer pulls from one or several topics. Consumers that name the same group
 *   share its partitions and its committed offsets. A broker is a storage directory, and the
 *   balancer decides which brokers keep which partitions and which consumers read them.
 *
 *   A message is accepted when publishing returns WEIR_OK: it then survives a kill and a close,
 *   exactly once. It is stored when it has an offset and consumers see it. It is durable when it
 *   would survive a power cut. Order holds per producer and partition. A group gets each message at
 *   least once, or a gap in its place.
 *
 * Conventions
 *
 *   Results.  A call that returns int gives a negative WEIR_E_ code on failure, and otherwise zero
 *             or a count. Its last argument may be NULL, or a struct weir_error to fill on failure.
 *             After a success, that holds nothing of use.
 *   Structs.  One that starts with `size` must have it set to its sizeof, whether the call reads or
 *             fills it. In options, zero means the default, with which a field's comment ends, and
 *             NULL means all defaults. Arrays come with a stride: the sizeof of an element. Both
 *             let a program run with a library newer than its header.
 *   Pointers. What a call is given is not used after it returns, except callbacks and contexts.
 *             An open that fails sets its handle to NULL. An envelope may be NULL.
 *   Callbacks must return: no exception and no longjmp may leave one.
 *   Times.    All are nanoseconds. Timestamps count from 1970. Timeouts are relative and
 *             monotonic: zero tries once, and a negative one waits for ever.
 *   Threads.  Any thread may call a bus, its balancer or a relay. A producer, a consumer or a
 *             backup belongs to one thread at a time, and may move; only a wake call may overlap.
 *   Names.    Of topics and groups: 1 to 127 of A-Z a-z 0-9 . _ - and not starting with . or -
 *
 * Caveats
 *
 *   - One process owns a store. Others may open it with WEIR_OPEN_READ_ONLY, and operate it with
 *     weirctl if its owner has WEIR_OPEN_CONTROL.
 *   - Nothing is committed for you. A group that stops committing fills a topic that rejects.
 *   - Segments are read through mappings, so a media error, or a file truncated behind the bus's
 *     back, raises SIGBUS. WEIR_OPEN_PREAD avoids that.
 *   - A bus does not cross fork. In the child its calls fail with WEIR_E_FORKED and touch nothing.
 *   - A signal does not end a wait. The two wake calls do, and only they are safe in a handler.
 *   - No call is a cancellation point. Cancellation is held off during callbacks, except those that
 *     run for each message: a serializer and a fold's functions must not reach one.
 *   - Network filesystems are not supported.
 */
#ifndef WEIR_H
#define WEIR_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define WEIR_VERSION "1.1.0"

#define WEIR_MILLISECOND INT64_C(1000000)
#define WEIR_SECOND INT64_C(1000000000)
#define WEIR_FOREVER INT64_C(-1)

/* Limits. The sizes of text include its final NUL. */
#define WEIR_NAME_SIZE 128
#define WEIR_PATH_SIZE 1024
#define WEIR_ID_SIZE 33
#define WEIR_MAX_BROKERS 16
#define WEIR_MAX_REPLICAS 4
#define WEIR_MAX_TOPICS 1024
#define WEIR_MAX_PARTITIONS 4096 /* of one topic */
#define WEIR_MAX_GROUPS 1024
#define WEIR_MAX_CLIENTS 1000 /* producers and consumers open at once */
#define WEIR_MAX_KEY_BYTES 65535
#define WEIR_MAX_DEDUP_ID_BYTES 255
#define WEIR_MAX_DEDUP_IDS 16777216 /* of one topic, in all its partitions together */
#define WEIR_MAX_HEADER_BYTES 65535 /* of one message: names, values and 5 bytes a header */

struct weir_bus;
struct weir_balancer;
struct weir_producer;
struct weir_consumer;
struct weir_relay;
struct weir_backup;

/* ---- Errors ---------------------------------------------------------------------------------- */

#define WEIR_OK 0
#define WEIR_E_INVALID (-1)    /* a bad argument, or a call out of turn */
#define WEIR_E_NOT_FOUND (-2)  /* no such store, topic, group, broker or offset */
#define WEIR_E_EXISTS (-3)     /* the name or directory is taken */
#define WEIR_E_BUSY (-4)       /* another owner has the store, or the thing is in use */
#define WEIR_E_AGAIN (-5)      /* not done within the timeout, or woken; try again */
#define WEIR_E_FULL (-6)       /* the topic's limit or the store's budget has no room */
#define WEIR_E_LIMIT (-7)      /* beyond a stated limit; trying again cannot help */
#define WEIR_E_NO_MEMORY (-8)  /* out of memory, address space, threads or descriptors */
#define WEIR_E_NO_SPACE (-9)   /* the disk is full */
#define WEIR_E_IO (-10)        /* a system call failed */
#define WEIR_E_DAMAGED (-11)   /* stored bytes fail their checks */
#define WEIR_E_VERSION (-12)   /* the store was written in a newer format */
#define WEIR_E_READ_ONLY (-13) /* the bus was opened for reading */
#define WEIR_E_FENCED (-14)    /* the partition has changed hands */
#define WEIR_E_OFFLINE (-15)   /* no working broker has a current copy */
#define WEIR_E_FORKED (-16)    /* the handle belongs to the parent process */
#define WEIR_E_CALLBACK (-17)  /* a callback of the caller's failed */
#define WEIR_E_IN_DOUBT (-18)  /* a change may or may not outlast the process; repeat the call */

struct weir_error {
    int32_t code;
    int32_t system_code; /* errno, or 0 */
    char text[504];      /* the cause, and the file if there is one */
};

/* These three never block, and their text lives for ever. */
const char *weir_version(void);
const char *weir_code_text(int code);
const char *weir_gap_text(uint32_t reason); /* "evicted", "expired", "damaged", ... */

/* ---- The bus --------------------------------------------------------------------------------- */

#define WEIR_FOUND_DAMAGE 1U   /* messages are unreadable in a copy, or copies differ */
#define WEIR_FOUND_UNCLEAN 2U  /* the last owner did not close; the text says what that cost */
#define WEIR_FOUND_REPLAY 3U   /* accepted messages were taken over from a ring */
#define WEIR_FOUND_METADATA 4U /* a metadata file is damaged or missing */
#define WEIR_FOUND_BROKER 5U   /* a broker is missing or unusable, or a copy is not current */
#define WEIR_FOUND_STRANGER 6U /* a file was not understood, and is left alone */

/* Something that opening or verifying found. It lives until the callback returns. */
struct weir_finding {
    uint32_t size;
    uint32_t kind;
    const char *text;  /* one sentence that names the file and the offsets */
    const char *topic; /* or NULL */
    uint64_t offset;   /* the first of `count` messages concerned */
    uint64_t count;
    uint32_t partition; /* this and `broker`: if the text names one, and otherwise 0 */
    uint32_t broker;
};

/* Runs inside the call that found something, and must not call weir. */
typedef void weir_finding_fn(void *context, const struct weir_finding *finding);

#define WEIR_OPEN_EXISTING 0x01U   /* fail rather than make a store */
#define WEIR_OPEN_NEW 0x02U        /* fail rather than open an existing store */
#define WEIR_OPEN_READ_ONLY 0x04U  /* see weir_bus_open */
#define WEIR_OPEN_THREADLESS 0x08U /* start no thread; the host calls weir_bus_step */
#define WEIR_OPEN_PREAD 0x10U      /* never map a segment, for reading or for writing */
#define WEIR_OPEN_CONTROL 0x20U    /* let weirctl in meanwhile; see weir_bus_open */

#define WEIR_APPEND_AUTO 0U   /* pwrite for slow partitions, a mapping for busy ones */
#define WEIR_APPEND_MAPPED 1U /* a mapping, on the filesystems where that is safe */
#define WEIR_APPEND_PWRITE 2U

struct weir_bus_options {
    uint32_t size;
    uint32_t flags;           /* WEIR_OPEN_ */
    uint64_t budget_bytes;    /* disk for the whole store, from 1 MiB. As before, or 1 GiB */
    uint64_t mapped_bytes;    /* segments kept mapped, apart from those under views. 96 MiB */
    int64_t linger_ns;        /* the longest that an accepted message waits to be stored. 5 ms */
    int64_t sync_interval_ns; /* the longest until a sync starts. 1 s; negative: only on request */
    uint32_t append_mode;     /* WEIR_APPEND_ */
    uint32_t open_files;      /* segments kept open. A quarter of the process's limit, up to 256 */
    /*
     * The brokers of a new store, in place of one inside it. To get back a store whose own
     * directory was lost, name any of its brokers. An intact store ignores them.
     */
    const char *const *brokers;
    size_t broker_count;
    /*
     * Where rings live. As before; at first the store, or /dev/shm if its filesystem is not
     * safe to write through a mapping.
     */
    const char *ring_directory;
    weir_finding_fn *on_finding;
    void *context;
    const void *reserved; /* NULL; keeps 32-bit builds free of padding */
};

/*
 * Opens the store in `directory`, making it and its last path component if need be, and recovers
 * it. Blocks on the disk. Fails with WEIR_E_BUSY while another bus owns it.
 *
 * With WEIR_OPEN_CONTROL it serves a socket in the directory, to the store's user and root. Through
 * it other processes administer the store, publish, join groups and take backups. That takes one
 * more thread, or part of each step of a threadless bus.
 *
 * A read-only bus takes no lock, starts no thread and writes nothing, so it works on a live store.
 * It shows topics, groups and commits as they were when it opened. Its consumers have no group and
 * no descriptor, copy what they read, and follow the logs as they grow. They keep to the copies
 * that there were: if a partition moves or its topic is deleted, open the store anew. A poll says
 * so with WEIR_E_OFFLINE once files that it knew have gone, but a gap may come first.
 */
int weir_bus_open(const char *directory, const struct weir_bus_options *options,
                  struct weir_bus **bus, struct weir_error *error);

/*
 * Closes the producers and consumers that are left, makes everything durable and frees the bus,
 * even when it returns an error. What could not be stored stays in its ring for the next open.
 * Close relays and backups first. No other call may be running. Blocks on the disk. NULL is
 * ignored.
 */
int weir_bus_close(struct weir_bus *bus, struct weir_error *error);

#define WEIR_LEVEL_STORED 1U
#define WEIR_LEVEL_DURABLE 2U

/*
 * Waits until all that was accepted before the call has reached `level`. WEIR_LEVEL_DURABLE covers
 * commits too, and concurrent calls share syncs. Returns WEIR_E_AGAIN at the timeout, or the
 * failure that stands in the way. With a zero timeout it starts the sync, and does not wait for it.
 */
int weir_bus_flush(struct weir_bus *bus, uint32_t level, int64_t timeout_ns,
                   struct weir_error *error);

/*
 * Returns the failure that stands now, or WEIR_OK: a disk or a file that fails, accepted messages
 * that find no room, or a group that waits for its dead-letter topic. Back-pressure and a relay's
 * outage are no failures of the bus, and show in the topic's and the client's status. Does not
 * block.
 */
int weir_bus_status(struct weir_bus *bus, struct weir_error *error);

/*
 * For a threadless bus: does the background work that is due, which may block on the disk. Call it
 * again when the descriptor is readable or after `*wait_ns`, which is negative if nothing is due.
 * Calls that wait do this work themselves meanwhile.
 */
int weir_bus_step(struct weir_bus *bus, int64_t *wait_ns, struct weir_error *error);

/*
 * Returns a threadless bus's descriptor. Like all of weir's, it is closed with its handle: watch
 * it, and never read or close it.
 */
int weir_bus_fd(struct weir_bus *bus, struct weir_error *error);

/*
 * Reads the metadata and every copy of every message, and reports each fault to `on_finding`, which
 * may be NULL. Returns WEIR_E_DAMAGED if there was any. A bus that owns the store also heals one
 * copy from another. Blocks on the disk.
 */
int weir_bus_verify(struct weir_bus *bus, weir_finding_fn *on_finding, void *context,
                    struct weir_error *error);

struct weir_bus_stats {
    uint32_t size;
    int32_t status; /* as weir_bus_status */
    uint64_t budget_bytes;
    uint64_t used_bytes; /* segments, spares, rings and metadata */
    uint64_t left_bytes;
    uint64_t ring_bytes;
    uint64_t mapped_bytes;
    uint32_t open_files;
    uint32_t degraded_partitions; /* with fewer current copies than their topic asks for */
};

/* Does not block. */
int weir_bus_get_stats(struct weir_bus *bus, struct weir_bus_stats *stats,
                       struct weir_error *error);

/*
 * Writes all statistics in Prometheus's text format. Like snprintf, it returns the length of the
 * whole text, and ends what fits with a NUL. Reads one message for each lagging partition.
 */
int weir_bus_metrics(struct weir_bus *bus, char *text, size_t capacity, struct weir_error *error);

/*
 * Changes the budget to 1 MiB or more, as an open can, and blocks until that is durable. A store
 * that holds more comes down as far as its topics allow, and those that reject refuse meanwhile.
 */
int weir_bus_set_budget(struct weir_bus *bus, uint64_t budget_bytes, struct weir_error *error);

/* The bus's balancer, which lives as long as the bus. */
struct weir_balancer *weir_bus_balancer(struct weir_bus *bus);

/* ---- Topics ---------------------------------------------------------------------------------- */

/*
 * Calls that change topics, groups or brokers block until the change is durable, and change nothing
 * if they are refused. Calls that list fill up to `capacity` elements and return how many exist;
 * with a capacity of 0 the array may be NULL.
 */

#define WEIR_FULL_REJECT 1U      /* free only what every group has committed, then push back */
#define WEIR_FULL_DROP_OLDEST 2U /* make room; consumers that are overtaken get a gap */
#define WEIR_FULL_FAIR 3U        /* likewise, from the oldest of the keys that have the most */

#define WEIR_COMPRESSION_NONE 0U
#define WEIR_COMPRESSION_DEFLATE 1U

#define WEIR_TOPIC_IF_MISSING 0x01U /* an existing topic is left as it is, and is no error */

struct weir_topic_options {
    uint32_t size;
    uint32_t flags;            /* WEIR_TOPIC_ */
    uint32_t partitions;       /* 1. Never changes, so that a key keeps its partition */
    uint32_t replicas;         /* copies, each on another broker. 1 */
    uint32_t when_full;        /* WEIR_FULL_. Reject */
    int32_t priority;          /* higher is drained first, polled first and shed last. 0 */
    uint64_t segment_bytes;    /* the size that segments grow to, 4 KiB to 1 GiB. 8 MiB */
    uint64_t segment_messages; /* the most in one segment. No limit */
    uint64_t max_bytes;        /* disk for the topic, all copies counted. Only the budget */
    uint64_t reserve_bytes;    /* the part of the budget that no other topic can take. None */
    int64_t max_age_ns;        /* older messages expire, read or not. Negative or 0: never */
    uint32_t compression;      /* WEIR_COMPRESSION_, of a backlog once it is durable. None */
    /*
     * A key's newest so many are never dropped for room, read or not, and can be looked up. If they
     * alone fill the topic, it refuses. `max_age_ns` still expires them. Older ones go as
     * `when_full` says, and while the topic has no group even if it rejects. 0
     */
    uint32_t keep_per_key;
    /*
     * Memory for counting keys, from 256 KiB: 72 bytes and the key for each. With more keys, the
     * counting takes several rounds. Lookups may take as much again, and indexing a segment 32
     * bytes for each of its messages. 0 stays 0, and means 16 MiB
     */
    uint64_t key_table_bytes;
    /*
     * Each partition remembers so many of the latest `dedup_id`s, through retention and restarts,
     * and drops a message that has one of them, whatever its key. Publishing it succeeds all the
     * same. Each id takes 32 bytes of memory and 16 of the budget. None
     */
    uint64_t dedup_ids;
};

int weir_topic_create(struct weir_balancer *balancer, const char *topic,
                      const struct weir_topic_options *options, struct weir_error *error);

/* Reads a topic's options, with the defaults filled in but for key_table_bytes. Does not block. */
int weir_topic_get(struct weir_balancer *balancer, const char *topic,
                   struct weir_topic_options *options, struct weir_error *error);

/*
 * Replaces all of a topic's options, so a zero restores a default: get them, change some, set them.
 * The number of partitions stays, and must be given as it is or as 0. More replicas than the budget
 * has room for get WEIR_E_FULL.
 */
int weir_topic_set(struct weir_balancer *balancer, const char *topic,
                   const struct weir_topic_options *options, struct weir_error *error);

/*
 * Deletes a topic and its messages. Its producers fail from then on. Views stay valid. If the topic
 * is made again, its groups and consumers go on there after one gap.
 */
int weir_topic_delete(struct weir_balancer *balancer, const char *topic, struct weir_error *error);

/* Counts are of messages, since the topic was made. A crash may lose a second of those refused. */
struct weir_topic_info {
    char name[WEIR_NAME_SIZE];
    uint64_t accepted;
    uint64_t refused_ring;  /* the ring stayed full */
    uint64_t refused_full;  /* the limit or the budget had no room */
    uint64_t refused_size;  /* too large */
    uint64_t refused_fault; /* a disk was full, failing or offline */
    uint64_t evicted;       /* dropped for room, before every group had committed them */
    uint64_t expired;       /* dropped for age, likewise */
    uint64_t messages;      /* retained now */
    uint64_t backlog;       /* retained, and not yet committed by every group */
    uint64_t disk_bytes;    /* with the spare files that it keeps for reuse */
    uint32_t partitions;
    uint32_t replicas;
    int32_t status; /* what holds its producers up, such as WEIR_E_FULL, or WEIR_OK */
    uint32_t reserved;
    uint64_t saved_bytes;     /* by compression, of one copy of what is retained */
    uint64_t rewritten_bytes; /* this and the rest: since the bus opened */
    uint64_t shed;            /* dropped by key; also in `evicted` unless all had committed it */
    uint64_t keys;            /* when they were last counted to make room; 0 before that */
    uint64_t key_rounds;      /* that it took: more than 1 if key_table_bytes is too small */
    uint64_t lookups;
    uint64_t duplicates; /* accepted, and dropped for their ids; since the topic was made */
};

/* Lists topics by falling priority. May wait for a write, but never for a sync. */
int weir_topic_list(struct weir_balancer *balancer, struct weir_topic_info *topics, size_t capacity,
                    size_t stride, struct weir_error *error);

/* Runs on the bus's thread or in a step. It must be brief, and must not call weir. */
typedef void weir_backlog_fn(void *context, const char *topic, uint64_t backlog, int is_high);

/*
 * Calls `on_cross` when the topic's backlog reaches `high` messages, and again when it has fallen
 * to `low`. A topic has one watch, which NULL removes. Does not block on the disk.
 */
int weir_topic_watch(struct weir_balancer *balancer, const char *topic, uint64_t high, uint64_t low,
                     weir_backlog_fn *on_cross, void *context, struct weir_error *error);

/* Masks have bit N set for the broker with id N. */
struct weir_partition_info {
    uint64_t start_offset;   /* the oldest retained */
    uint64_t durable_offset; /* all below it is durable */
    uint64_t end_offset;     /* the next to be stored */
    uint64_t bytes;          /* of one copy */
    uint32_t partition;
    uint32_t segments;
    uint32_t current_mask; /* copies that serve; none means that the partition is offline */
    uint32_t behind_mask;  /* copies that are stale, unreachable or being restored */
};

/* Lists a topic's partitions in order. Never waits for a write or a sync. */
int weir_partition_list(struct weir_balancer *balancer, const char *topic,
                        struct weir_partition_info *partitions, size_t capacity, size_t stride,
                        struct weir_error *error);

/* The partition that Kafka's default partitioner gives to a key. */
uint32_t weir_partition_of_key(const void *key, size_t key_size, uint32_t partitions);

struct weir_place {
    uint32_t size;
    uint32_t broker; /* the idlest that has a current copy */
    uint64_t segment_offset;
    uint64_t segment_messages;
    char path[WEIR_PATH_SIZE]; /* of the segment, within the broker */
};

/* Says where a message is, or returns WEIR_E_NOT_FOUND if it is not retained. */
int weir_partition_locate(struct weir_balancer *balancer, const char *topic, uint32_t partition,
                          uint64_t offset, struct weir_place *place, struct weir_error *error);

/* ---- Keys ------------------------------------------------------------------------------------ */

struct weir_message;

/* The message lives until the callback returns. Of weir, it may call only weir_message_... */
typedef void weir_message_fn(void *context, const struct weir_message *message);

/*
 * Gives up to `most` of a key's newest messages to `on_message`, the oldest first, and returns how
 * many. It gives only what follows the key's last tombstone, and ignores deadlines. It looks in the
 * key's own partition, and sees all that was accepted before the call. It reads the disk, but only
 * a little if the topic has `keep_per_key`.
 */
int weir_key_lookup(struct weir_balancer *balancer, const char *topic, const void *key,
                    size_t key_size, uint32_t most, weir_message_fn *on_message, void *context,
                    struct weir_error *error);

#define WEIR_KEY_INFO_BYTES 256

struct weir_key_info {
    unsigned char key[WEIR_KEY_INFO_BYTES]; /* as much of it as fits */
    uint64_t messages;                      /* that are retained */
    uint64_t bytes;                         /* of their keys, headers and values */
    uint32_t key_size;
    uint32_t partition;
};

/* Lists keys, deleted ones too, those with the most messages first. Reads the whole topic. */
int weir_key_list(struct weir_balancer *balancer, const char *topic, struct weir_key_info *keys,
                  size_t capacity, size_t stride, struct weir_error *error);

/* ---- Brokers and clients --------------------------------------------------------------------- */

#define WEIR_BROKER_REMOVABLE 0x01U /* may vanish at any moment, so it is never mapped */

#define WEIR_BROKER_STATE_ONLINE 1U
#define WEIR_BROKER_STATE_OFFLINE 2U /* missing or failing; it is tried again every few seconds */
#define WEIR_BROKER_STATE_LEAVING 3U /* being emptied */

struct weir_broker_info {
    char path[WEIR_PATH_SIZE];
    char problem[504]; /* why it is offline */
    uint32_t id;       /* below WEIR_MAX_BROKERS */
    uint32_t flags;
    uint32_t state;
    uint32_t partitions;
    uint32_t readers;    /* cursors that read from it now */
    uint32_t load_level; /* 0 to 100: its share of stored bytes, stored messages and readers */
    uint64_t messages;
    uint64_t bytes;
    uint64_t read_bytes; /* this and the rest: since the bus opened */
    uint64_t syncs;
    int64_t sync_total_ns;
    int64_t sync_max_ns;
};

/* Does not block. */
int weir_broker_list(struct weir_balancer *balancer, struct weir_broker_info *brokers,
                     size_t capacity, size_t stride, struct weir_error *error);

/*
 * Makes `directory` a broker, and returns its id. Given a broker of this store, it updates the path
 * and the flags. It refuses a copy of a broker that is online, and a former broker that still holds
 * topics. To replace a lost disk, add the new one and remove the old.
 */
int weir_broker_add(struct weir_balancer *balancer, const char *directory, uint32_t flags,
                    struct weir_error *error);

/*
 * Moves a broker's copies to the others and forgets it. Refuses if that would lose a partition's
 * only current copy or leave a topic too few brokers, and with WEIR_E_FULL if the budget has no
 * room for one more copy of the largest. After WEIR_E_AGAIN the copies go on moving, and a later
 * call forgets the broker.
 */
int weir_broker_remove(struct weir_balancer *balancer, uint32_t broker, int64_t timeout_ns,
                       struct weir_error *error);

/*
 * Waits until every copy that can be restored is current, then moves partitions until no move would
 * even out the stored bytes. After WEIR_E_AGAIN, call it again. A move never evicts, and one that
 * finds no room gives WEIR_E_FULL.
 */
int weir_broker_rebalance(struct weir_balancer *balancer, int64_t timeout_ns,
                          struct weir_error *error);

/*
 * Lets the stale copies on `broker` serve the partitions that are offline, and returns how many.
 * What they lack is lost for good, and consumers get a gap.
 */
int weir_broker_promote(struct weir_balancer *balancer, uint32_t broker, struct weir_error *error);

#define WEIR_CLIENT_PRODUCER 1U
#define WEIR_CLIENT_CONSUMER 2U

#define WEIR_CLIENT_STATE_ACTIVE 1U
#define WEIR_CLIENT_STATE_WAITING 2U /* for room or for messages */
#define WEIR_CLIENT_STATE_STALLED 3U /* it stopped polling and lost its partitions */

struct weir_client_info {
    char name[WEIR_NAME_SIZE];
    char subject[WEIR_NAME_SIZE]; /* a producer's topic or a consumer's group */
    uint64_t id;                  /* a producer's is the producer_id of its messages */
    uint64_t messages;            /* accepted or delivered */
    uint64_t ring_bytes;
    uint64_t ring_peak_bytes; /* the most that was seen waiting in the ring */
    uint32_t kind;
    uint32_t state;
    uint32_t partitions; /* that a consumer owns */
    uint32_t pending;    /* messages waiting in a producer's ring */
    int32_t status;      /* what holds a consumer or a relay up, or WEIR_OK */
    uint32_t instance;   /* from 0, among the clients of this kind, name and subject */
};

/* Lists the open producers and consumers. Does not block. */
int weir_client_list(struct weir_balancer *balancer, struct weir_client_info *clients,
                     size_t capacity, size_t stride, struct weir_error *error);

/* ---- Groups ---------------------------------------------------------------------------------- */

#define WEIR_ALL_PARTITIONS UINT32_MAX /* for a reset, a seek or a stop */

#define WEIR_SEEK_START 1U  /* the oldest retained message */
#define WEIR_SEEK_END 2U    /* the next to be stored */
#define WEIR_SEEK_OFFSET 3U /* below the start gives a gap; past the end is refused */
#define WEIR_SEEK_TIME 4U   /* the first message whose timestamp_ns is not earlier, or the end */

/* Where one group stands in one partition. */
struct weir_group_info {
    char group[WEIR_NAME_SIZE];
    char topic[WEIR_NAME_SIZE];
    uint64_t committed_offset;
    uint64_t lag_messages;
    uint64_t lag_bytes;
    int64_t lag_ns; /* since the oldest uncommitted message was stored */
    uint64_t owner; /* a client's id, or 0 */
    uint32_t partition;
    uint32_t members;
};

/* Lists by group, topic and partition. Reads one message for each element that lags. */
int weir_group_list(struct weir_balancer *balancer, struct weir_group_info *cursors,
                    size_t capacity, size_t stride, struct weir_error *error);

/*
 * Sets a group's commits in one topic as weir_consumer_seek would, making the group if need be.
 * From then on a topic that rejects keeps messages for it. Fails with WEIR_E_BUSY while it has
 * members.
 */
int weir_group_reset(struct weir_balancer *balancer, const char *group, const char *topic,
                     uint32_t partition, uint32_t whence, int64_t target, struct weir_error *error);

/*
 * The same, whether or not it has members. They lose those partitions as in a stall, and gain them
 * again at the new place. They may lose them even if the reset fails.
 */
int weir_group_force_reset(struct weir_balancer *balancer, const char *group, const char *topic,
                           uint32_t partition, uint32_t whence, int64_t target,
                           struct weir_error *error);

/* Forgets a group, and so frees what it held back. Fails with WEIR_E_BUSY while it has members. */
int weir_group_delete(struct weir_balancer *balancer, const char *group, struct weir_error *error);

/* ---- Producers ------------------------------------------------------------------------------- */

#define WEIR_PRODUCER_DURABLE 0x01U /* each publish waits until its message is durable */

struct weir_producer_options {
    uint32_t size;
    uint32_t flags; /* WEIR_PRODUCER_ */
    /*
     * 4 KiB to 1 GiB, taken from the budget. 2 MiB, or an eighth of a budget under 16 MiB.
     * A message's key, headers and value may add up to half of it.
     */
    uint64_t ring_bytes;
    const char *name;     /* for the registry: any text that fits WEIR_NAME_SIZE */
    const void *reserved; /* NULL */
};

/* Blocks on the disk. */
int weir_producer_open(struct weir_bus *bus, const char *topic,
                       const struct weir_producer_options *options, struct weir_producer **producer,
                       struct weir_error *error);

/*
 * Stores what is in the ring and frees the producer. After an error the bus keeps the ring, and
 * stores its messages when it can. May block on the disk. NULL is ignored.
 */
int weir_producer_close(struct weir_producer *producer, struct weir_error *error);

struct weir_header {
    const char *name; /* any text that ends with a NUL. Headers keep their order, and may repeat */
    const void *value;
    size_t value_size;
};

#define WEIR_ENVELOPE_PARTITION 0x01U /* use `partition`, whatever the key */
/*
 * Deletes its key: lookups find nothing older, and `keep_per_key` no longer keeps it. It needs a
 * key and an empty value, and takes 5 bytes of the headers. A topic that `keep_per_key` has filled
 * still takes some. It folds like any other message.
 */
#define WEIR_ENVELOPE_TOMBSTONE 0x02U

/* All of a message but its value. An empty key that is not NULL is a key like any other. */
struct weir_envelope {
    uint32_t size;
    uint32_t flags;  /* WEIR_ENVELOPE_ */
    const void *key; /* NULL for none: such messages go to the least loaded broker */
    size_t key_size;
    const struct weir_header *headers;
    size_t header_count;
    int64_t timestamp_ns;   /* any but 0, which stands for now */
    uint32_t partition;     /* counts only with WEIR_ENVELOPE_PARTITION */
    uint32_t header_stride; /* 0 for headers as version 1.0 declares them */
    /*
     * What a topic with `dedup_ids` knows a repeat by: 1 to 255 bytes, or NULL. A repeat must go to
     * the same partition, so a message without a key is placed by this.
     */
    const void *dedup_id;
    size_t dedup_id_size;
    /*
     * So long after it was published, consumers get an expired gap in its place. Time without power
     * counts only if the wall clock was set when it was published. Negative or 0: never
     */
    int64_t ttl_ns;
};

/*
 * Reserves room for a value, and points `*value` at it, 8-byte aligned, until the commit or abort.
 * While the ring has room this takes no lock, allocates nothing and makes no system call.
 * Otherwise it drains the ring itself or waits, and at the timeout returns WEIR_E_AGAIN for a full
 * ring or WEIR_E_FULL for a full topic, but WEIR_E_AGAIN while compressing or shedding that topic
 * may make room. A message that could never fit gets WEIR_E_LIMIT.
 */
int weir_producer_reserve(struct weir_producer *producer, const struct weir_envelope *envelope,
                          size_t value_size, void **value, int64_t timeout_ns,
                          struct weir_error *error);

/*
 * Publishes the first `value_size` bytes of the reservation; more than was reserved aborts it.
 * Only a durable producer blocks here. After its WEIR_E_IO or WEIR_E_IN_DOUBT the message may be
 * accepted all the same; after any other error it is not.
 */
int weir_producer_commit(struct weir_producer *producer, size_t value_size,
                         struct weir_error *error);

/* Gives up the reservation, if there is one, without a trace. */
void weir_producer_abort(struct weir_producer *producer);

/* Reserves, copies `value` and commits. */
int weir_producer_send(struct weir_producer *producer, const struct weir_envelope *envelope,
                       const void *value, size_t value_size, int64_t timeout_ns,
                       struct weir_error *error);

/*
 * Writes a value into the ring and returns its size. A size above `capacity` asks to be called
 * again with that much, and a negative one gives up. It may publish through other producers.
 */
typedef int64_t weir_serialize_fn(void *context, void *value, size_t capacity);

/* Reserves, runs `serialize` up to four times and commits, or returns WEIR_E_CALLBACK. */
int weir_producer_serialize(struct weir_producer *producer, const struct weir_envelope *envelope,
                            weir_serialize_fn *serialize, void *context, int64_t timeout_ns,
                            struct weir_error *error);

/* As weir_bus_flush, for this producer's messages. */
int weir_producer_flush(struct weir_producer *producer, uint32_t level, int64_t timeout_ns,
                        struct weir_error *error);

/* Counts of a producer's messages, from its first. One whose `sequence` is below has that level. */
struct weir_receipt {
    uint32_t size;
    uint32_t reserved;
    uint64_t accepted; /* which is also the sequence of the next */
    uint64_t stored;
    uint64_t durable; /* a duplicate counts once its original is durable */
};

#define WEIR_RECEIPT_SYNC 0x01U /* first start a sync, as a flush with a zero timeout does */

/*
 * Says how far the producer's messages have come. If a failure holds the rest up, it returns that,
 * and fills `receipt` all the same. WEIR_RECEIPT_SYNC may block on a write, but never on the sync.
 *
 * It clears the producer's descriptor, which then becomes readable when the next receipt may
 * differ. So an event loop takes one before each wait.
 */
int weir_producer_receipt(struct weir_producer *producer, uint32_t flags,
                          struct weir_receipt *receipt, struct weir_error *error);

/*
 * Returns a descriptor that becomes readable when a refused publish is worth trying again, or a
 * receipt worth taking again.
 */
int weir_producer_fd(struct weir_producer *producer, struct weir_error *error);

/* From any thread: ends the producer's present or next wait for room as a timeout would. */
void weir_producer_wake(struct weir_producer *producer);

/* ---- Consumers ------------------------------------------------------------------------------- */

#define WEIR_KIND_MESSAGE 0U
#define WEIR_KIND_SUMMARY 1U /* the newest of `count` folded messages */
#define WEIR_KIND_GAP 2U     /* messages that will never come; it has no key, headers or value */

#define WEIR_GAP_EVICTED 1U
#define WEIR_GAP_EXPIRED 2U
#define WEIR_GAP_DAMAGED 3U
#define WEIR_GAP_UNCLEAN 4U /* a power cut may have taken messages that were not yet durable */
#define WEIR_GAP_DELETED 5U /* the topic was deleted and made again */

/*
 * What a poll returns. Its pointers are views, valid until the consumer's next poll, seek, release
 * or close. It stands for `count` messages among the offsets from first_offset up to, but without,
 * next_offset. Summaries of different keys interleave, and after a crash they may overlap.
 */
struct weir_message {
    const char *topic;
    const void *key; /* NULL for none */
    const void *headers;
    const void *value; /* 8-byte aligned */
    uint64_t offset;
    uint64_t first_offset;
    uint64_t next_offset;
    uint64_t count;       /* 1 for a message; 0 for a gap whose count is unknown */
    uint64_t producer_id; /* with `sequence`, an id that no other message is ever given */
    uint64_t sequence;    /* counts a producer's messages from 0 */
    int64_t timestamp_ns; /* when it was produced */
    int64_t first_ns;     /* the timestamp of the first message that it stands for */
    int64_t stored_ns;
    uint32_t key_size;
    uint32_t headers_size;
    uint32_t value_size;
    uint32_t stored_size; /* its bytes in the log */
    uint32_t partition;
    uint32_t tenure;   /* changes whenever the partition changes hands */
    uint16_t kind;     /* WEIR_KIND_ */
    uint16_t reason;   /* WEIR_GAP_ */
    uint32_t attempts; /* earlier deliveries that are known to have failed */
};

/* Walks the headers, from `*position` 0. Returns 1 and a view of the next one, or 0 at the end. */
int weir_message_header(const struct weir_message *message, size_t *position,
                        struct weir_header *header);

/* Returns 1 if the message was published with WEIR_ENVELOPE_TOMBSTONE, and otherwise 0. */
int weir_message_is_tombstone(const struct weir_message *message);

/* Returns a view of its envelope's `dedup_id` and gives its size, or returns NULL and gives 0. */
const void *weir_message_dedup_id(const struct weir_message *message, size_t *size);

/*
 * Returns what is left of its envelope's `ttl_ns`: 1 once that has passed, and 0 if it had none.
 * That suits the envelope of a message that is made from it.
 */
int64_t weir_message_ttl(struct weir_bus *bus, const struct weir_message *message);

/* Writes the message's id as 32 hexadecimal digits. */
void weir_message_id(const struct weir_message *message, char id[WEIR_ID_SIZE]);

#define WEIR_CHANGE_GAINED 1U
#define WEIR_CHANGE_YIELDING 2U /* the last chance to commit */
#define WEIR_CHANGE_LOST 3U     /* by a stall, a reset or a deletion; too late to commit */

/*
 * Runs inside poll or close. Of the consumer's calls, it may make only the commits, and for
 * WEIR_CHANGE_GAINED also weir_consumer_seek and weir_consumer_stop_at.
 */
typedef void weir_assignment_fn(void *context, struct weir_consumer *consumer, uint32_t change,
                                const char *topic, uint32_t partition);

/*
 * Derives what to fold by. As a serializer, it writes up to `capacity` bytes, which is 256, and
 * returns how many. A larger or negative size lets the message pass unfolded. It must not call the
 * consumer.
 */
typedef int64_t weir_fold_key_fn(void *context, const struct weir_message *message, void *key,
                                 size_t capacity);

/* Says how grave a message is, for folding. It must not call the consumer. */
typedef int32_t weir_fold_rank_fn(void *context, const struct weir_message *message);

#define WEIR_CONSUMER_SPIN 0x01U     /* wait by spinning: the least latency, for a whole core */
#define WEIR_CONSUMER_DURABLE 0x02U  /* deliver only what is durable */
#define WEIR_CONSUMER_FROM_END 0x04U /* without a commit, start at the end and not at offset 0 */

struct weir_consumer_options {
    uint32_t size;
    uint32_t flags; /* WEIR_CONSUMER_ */
    /* Without a group, a consumer reads every partition and holds nothing back. */
    const char *group;
    const char *name; /* for the registry */
    weir_assignment_fn *on_assignment;
    weir_fold_key_fn *fold_key; /* the message's key; messages without one are not folded */
    void *context;              /* for all callbacks */
    const char *dead_letter_topic;
    int64_t linger_ns;        /* while messages flow, look only this often, and save wake-ups */
    int64_t stall_timeout_ns; /* between polls, before others may take its partitions. 30 s */
    /*
     * Folding. A key's first message comes at once. Its repeats within the window, by their
     * timestamps and by the clock, come as one summary when the window closes. A message with a
     * deadline is never held back, and ends its window. Off.
     */
    int64_t fold_window_ns;
    /* From this lag on, a partition's backlog comes as one summary for each key. Off. */
    uint64_t catch_up_messages;
    /* The table takes fold_keys * (fold_message_bytes + 220) bytes at most. */
    uint32_t fold_keys;          /* when it is full, messages pass unfolded. 16,384 */
    uint32_t fold_message_bytes; /* fold key, key, headers and value; larger ones pass. 512 */
    /*
     * With a dead-letter topic, which needs a group and excludes folding: how often a message may
     * be rejected or crash its handler before it is sent there. Commit after every poll. 3
     */
    uint32_t max_attempts;
    uint32_t reserved; /* 0 */
    /*
     * A message that outranks the rest of its window comes at once, after their summary, and opens
     * a new one. While catching up, the highest so far ends a summary. Higher is graver. NULL, for
     * which all rank the same
     */
    weir_fold_rank_fn *fold_rank;
    const void *reserved_pointer; /* NULL */
    /* The wait of a rejected message's partition, which doubles with each attempt. None */
    int64_t retry_min_ns;
    int64_t retry_max_ns; /* 30 s */
};

/*
 * Joins or makes a group, which blocks on the disk the first time that it names a topic. Members
 * need not name the same topics. Partitions are gained here if they are free, and otherwise in a
 * later poll; `on_assignment` hears of them in a poll either way.
 */
int weir_consumer_open(struct weir_bus *bus, const char *const *topics, size_t topic_count,
                       const struct weir_consumer_options *options, struct weir_consumer **consumer,
                       struct weir_error *error);

/* Hands its partitions on, commits nothing new, and frees the consumer. NULL is ignored. */
int weir_consumer_close(struct weir_consumer *consumer, struct weir_error *error);

/*
 * Ends the last batch's views and fills a new one, from higher topics first. Returns as soon as it
 * has anything, with the count, which is 0 at the timeout or when woken.
 */
int weir_consumer_poll(struct weir_consumer *consumer, struct weir_message *messages,
                       size_t capacity, size_t stride, int64_t timeout_ns,
                       struct weir_error *error);

/* Ends the last batch's views, so that an idle consumer keeps no segment from being freed. */
void weir_consumer_release(struct weir_consumer *consumer);

/*
 * Commits all that has been delivered. A commit survives a kill at once, and a power cut after the
 * next sync. It never passes a rejected message or a repeat that is not yet reported. Returns
 * WEIR_E_FENCED if a partition was lost, and WEIR_E_INVALID without a group. Does not block,
 * except for a page fault on the group's cursors file.
 */
int weir_consumer_commit(struct weir_consumer *consumer, struct weir_error *error);

/*
 * The same for one partition, up to and including `message`. That may be a copy from an earlier
 * poll, as long as its `topic` points to the topic's name. A commit never moves back this way,
 * and never passes the summaries that follow `message` in the last batch.
 */
int weir_consumer_commit_through(struct weir_consumer *consumer, const struct weir_message *message,
                                 struct weir_error *error);

/*
 * For a stage between topics: as weir_consumer_commit, but the commit counts only once all that
 * these producers have accepted is durable. It stores their messages, starts that sync and returns.
 * A later poll or call of this completes the commit. Yielding a partition and closing wait for it.
 * A plain commit overtakes it, so a stage uses only this one. Messages of a topic that is deleted
 * hold it up no longer. The producers must not be in use on another thread meanwhile, and may be
 * closed afterwards.
 */
int weir_consumer_commit_after(struct weir_consumer *consumer,
                               struct weir_producer *const *producers, size_t producer_count,
                               struct weir_error *error);

/*
 * Fails a message of the last batch. Skip the rest of its partition in that batch: polls start
 * again from this message after `retry_min_ns`, or after it if its attempts are used up. It has
 * then gone to the dead-letter topic, durably, with the headers weir.topic, weir.partition,
 * weir.offset, weir.id, weir.group and weir.reason, and no deadline: weir.expires says when that
 * was. If it finds no room and is over a quarter of that topic, it goes cut short, with the size of
 * its whole value in weir.cut. For any other, a full topic gives WEIR_E_FULL and the partition
 * waits there until it has room. Needs the option dead_letter_topic. May block.
 */
int weir_consumer_reject(struct weir_consumer *consumer, const struct weir_message *message,
                         const char *reason, struct weir_error *error);

/*
 * Moves in one partition that the consumer owns, or in all of them, and forgets their folded
 * repeats. A NULL topic means each of its topics. `target` is an offset or a timestamp, as `whence`
 * says. May read the disk.
 */
int weir_consumer_seek(struct weir_consumer *consumer, const char *topic, uint32_t partition,
                       uint32_t whence, int64_t target, struct weir_error *error);

/*
 * Stops reading, before `offset`, the partitions that are named as in a seek: 0 pauses,
 * and UINT64_MAX reads on. The bound lasts until the partition changes hands. Does not block.
 */
int weir_consumer_stop_at(struct weir_consumer *consumer, const char *topic, uint32_t partition,
                          uint64_t offset, struct weir_error *error);

/* Closes every fold window, so that the next polls deliver the summaries. */
void weir_consumer_close_windows(struct weir_consumer *consumer);

/*
 * Returns a descriptor that is readable when a poll may have something. Poll with a zero timeout
 * until that returns 0, which also clears the descriptor. Waiting on it is not a stall.
 */
int weir_consumer_fd(struct weir_consumer *consumer, struct weir_error *error);

/* From any thread: ends the consumer's present or next wait as a timeout would. */
void weir_consumer_wake(struct weir_consumer *consumer);

struct weir_consumer_stats {
    uint32_t size;
    uint32_t partitions;  /* that it owns */
    int64_t requested_ns; /* when the last poll was called */
    int64_t delivered_ns; /* when it returned */
    uint64_t delivered;   /* messages and summaries */
    uint64_t folded;      /* further messages that the summaries stood for */
    uint64_t lost;        /* messages in gaps */
    uint64_t dead_lettered;
    uint64_t held; /* repeats that are not yet reported */
};

/* Does not block. */
int weir_consumer_get_stats(struct weir_consumer *consumer, struct weir_consumer_stats *stats,
                            struct weir_error *error);

/* ---- The relay ------------------------------------------------------------------------------- */

/*
 * Takes a batch from one topic, on the relay's thread or in its step. Message N has the ticket
 * `first_ticket + N`, and stays valid until that is acknowledged or the relay is closed. A key is
 * in one batch at a time. Within a batch the sink keeps each key's order: after a message that is
 * to be retried, it delivers none with the same key.
 */
typedef void weir_sink_fn(void *context, struct weir_relay *relay, uint64_t first_ticket,
                          const struct weir_message *messages, size_t count, size_t stride);

/* Hears of a gap, on the relay's thread or in its step. */
typedef void weir_gap_fn(void *context, const struct weir_message *gap);

#define WEIR_RELAY_THREADLESS 0x01U /* start no thread; the host calls weir_relay_step */
#define WEIR_RELAY_DURABLE 0x02U    /* forward only what is durable */

struct weir_relay_options {
    uint32_t size;
    uint32_t flags;                /* WEIR_RELAY_ */
    const char *group;             /* "relay" */
    const char *dead_letter_topic; /* without one, a refused message is retried */
    weir_sink_fn *sink;            /* required */
    weir_gap_fn *on_gap;
    void *context;
    const void *reserved;         /* NULL */
    uint32_t batch_messages;      /* 256 */
    uint32_t in_flight_messages;  /* 4,096; at most 1,048,576 */
    uint64_t in_flight_bytes;     /* 4 MiB; a larger message travels alone */
    uint64_t messages_per_second; /* no limit */
    int64_t retry_min_ns;         /* the first back-off, which then doubles. 100 ms */
    int64_t retry_max_ns;         /* 30 s */
    /*
     * With a dead-letter topic: after so many failures of a message, it goes there with all of its
     * key that wait behind it. A failure counts only if another message has passed since its last
     * try, so an outage costs none, and nor does an idle link. While failing keys fill the bounds,
     * one more message at a time is sent out of turn, which keeps the order of each key. No limit
     */
    uint32_t max_attempts;
    uint32_t reserved_number; /* 0 */
};

/* Starts to forward the topics to a sink, as a member of a group. Blocks on the disk. */
int weir_relay_open(struct weir_bus *bus, const char *const *topics, size_t topic_count,
                    const struct weir_relay_options *options, struct weir_relay **relay,
                    struct weir_error *error);

#define WEIR_SINK_DONE 1U
#define WEIR_SINK_RETRY 2U
#define WEIR_SINK_REFUSED 3U /* for good: it goes to the dead-letter topic with `reason` */

/*
 * Gives the outcome of `count` tickets: once for each, from any thread, in any order, and also from
 * inside the sink. `reason` may be NULL. Does not block.
 */
int weir_relay_acknowledge(struct weir_relay *relay, uint64_t first_ticket, size_t count,
                           uint32_t outcome, const char *reason, struct weir_error *error);

/* Ends every back-off, for when the link has returned. From any thread. Does not block. */
int weir_relay_retry_now(struct weir_relay *relay, struct weir_error *error);

/* As weir_bus_step and weir_bus_fd, for a threadless relay. */
int weir_relay_step(struct weir_relay *relay, int64_t *wait_ns, struct weir_error *error);
int weir_relay_fd(struct weir_relay *relay, struct weir_error *error);

/*
 * Returns the failure that holds the relay up now, or WEIR_OK. While messages wait for a retry,
 * that is WEIR_E_CALLBACK with the sink's reason, and after a minute without an outcome that is
 * owed, WEIR_E_AGAIN. Does not block.
 */
int weir_relay_status(struct weir_relay *relay, struct weir_error *error);

struct weir_relay_stats {
    uint32_t size;
    int32_t status; /* the failure that holds the relay up now, or WEIR_OK */
    uint64_t forwarded;
    uint64_t retried;
    uint64_t dead_lettered;
    uint64_t lost; /* messages in gaps */
    uint64_t in_flight_messages;
    uint64_t in_flight_bytes;
};

/* Does not block. */
int weir_relay_get_stats(struct weir_relay *relay, struct weir_relay_stats *stats,
                         struct weir_error *error);

/*
 * Calls the sink no more, and waits for the outcomes that are owed. Returns WEIR_E_AGAIN if some
 * are still owed at the timeout: those messages are sent again by the next relay.
 */
int weir_relay_stop(struct weir_relay *relay, int64_t timeout_ns, struct weir_error *error);

/*
 * Stops without waiting, commits what is acknowledged and frees the relay. The sink must be done
 * with it by now: stop the relay, then the sink, then close. NULL is ignored.
 */
int weir_relay_close(struct weir_relay *relay, struct weir_error *error);

/* ---- Backups --------------------------------------------------------------------------------- */

struct weir_backup_options {
    uint32_t size;
    uint32_t flags; /* 0 */
    /*
     * A topic that rejects or has `keep_per_key` holds on to what the backup needs. If that keeps
     * it from making room for so long, the backup fails and publishing goes on. 5 s; negative:
     * never
     */
    int64_t hold_timeout_ns;
};

/*
 * Begins to copy the store as it is now into `directory`, which must be new or empty and lie
 * outside it. The copy is a store of its own, with its brokers inside: the topics, commits and ids,
 * and each partition up to its present end. What a topic drops before it is copied is a gap there.
 * To restore it, move it anywhere and open it. A bus takes one backup at a time, and none while a
 * partition is offline. Blocks on both disks.
 */
int weir_backup_open(struct weir_bus *bus, const char *directory,
                     const struct weir_backup_options *options, struct weir_backup **backup,
                     struct weir_error *error);

struct weir_backup_progress {
    uint32_t size;
    uint32_t reserved;
    uint64_t total_offsets; /* that were retained at the start */
    uint64_t done_offsets;
    uint64_t messages; /* copied */
    uint64_t bytes;    /* written */
    uint64_t dropped;  /* offsets that were evicted or expired before their turn */
    uint64_t damaged;  /* and those that no copy could give */
};

/*
 * Copies a few megabytes at most, unless one message is larger. Returns 1 while more is left, and 0
 * once the backup is whole and durable. A failure is final. `progress` may be NULL.
 */
int weir_backup_step(struct weir_backup *backup, struct weir_backup_progress *progress,
                     struct weir_error *error);

/*
 * Frees the backup, and removes its files unless it is whole. Those that a crash leaves do not open
 * as a store. Blocks on the disk. NULL is ignored.
 */
void weir_backup_close(struct weir_backup *backup);

#ifdef __cplusplus
}
#endif

#endif
