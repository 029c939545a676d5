/*
 * The files of one segment: their names, their header, and handles on them.
 *
 * A file is TOPIC/PARTITION/BASE-SALT.seg, or TOPIC/spare-SALT once it is released, where TOPIC is
 * the topic's directory on a broker. The name holds all that reading needs, so a damaged header
 * (see format/segment_header.h) costs no message. A rewritten segment's has five more numbers.
 *
 * Whatever takes a log that is not const is called with it locked.
 */
#ifndef WEIR_LOG_SEGMENT_H
#define WEIR_LOG_SEGMENT_H

#include "log/log.h"

#define WEIR_SEGMENT_PATH_SIZE (WEIR_TOPIC_DIRECTORY_SIZE + 96)
#define WEIR_SPARE_PREFIX "spare-"

struct weir_path {
    char text[WEIR_SEGMENT_PATH_SIZE];
};

struct weir_path weir_log_path(const struct weir_log *log);
struct weir_path weir_segment_path(const struct weir_log *log, const struct weir_segment *segment);
struct weir_path weir_spare_path(const struct weir_topic_files *topic_files, uint32_t salt);

struct weir_segment_name {
    uint64_t base;
    uint32_t salt;
    struct weir_rewriting rewriting;
    uint32_t brokers;
    bool is_superseded;
};

bool weir_segment_parse_name(const char *text, struct weir_segment_name *name);

/* A sealed segment with no file, which ends where it starts unless its name tells more. */
static inline struct weir_segment weir_segment_named(const struct weir_segment_name *name)
{
    return (struct weir_segment){.base = name->base,
                                 .end = name->base + name->rewriting.span,
                                 .salt = name->salt,
                                 .rewriting = name->rewriting};
}

uint32_t weir_segment_new_salt(void);

/* Removes a directory's segments with a lower base, and no other file. Returns a negated errno. */
int weir_segment_remove_below(int directory, const char *path, uint64_t limit);

void weir_segment_encode_header(const struct weir_log *log, const struct weir_segment *segment,
                                uint8_t header[WEIR_SEGMENT_HEADER]);

/* Returns whether the header is this segment's, and gives the store's age at its creation. */
bool weir_segment_decode_header(const struct weir_log *log, const struct weir_segment *segment,
                                const uint8_t header[WEIR_SEGMENT_HEADER], int64_t *created_ns);

/* Opens a path on a broker, closing idle descriptors if the process has none left. */
int weir_storage_open_file(struct weir_storage *storage, uint32_t broker, const char *path,
                           int flags);

/* With either lock. A descriptor or a mapping that the cache has, or NULL. */
struct weir_handle *weir_segment_find_open(const struct weir_log *log, struct weir_segment *segment,
                                           uint32_t broker, enum weir_handle_kind kind);

/* Both return a negated errno. Release the handle to the cache. */
int weir_segment_open(struct weir_log *log, struct weir_segment *segment, uint32_t broker,
                      struct weir_handle **handle);
int weir_segment_map(struct weir_log *log, struct weir_segment *segment, uint32_t broker,
                     struct weir_handle **handle);

/* The store's age at the segment's creation, from a sound header, or -1. */
int64_t weir_segment_read_created_ns(struct weir_log *log, struct weir_segment *segment);

/* A copy of the store may share its blocks. If they stay shared, it is not written mapped. */
void weir_segment_unshare(struct weir_log *log, struct weir_segment *segment, uint32_t broker);

/* Both return a negated errno. */
int weir_segment_read(struct weir_log *log, struct weir_segment *segment, uint32_t broker,
                      void *bytes, size_t size, uint32_t position);
int weir_segment_write(struct weir_log *log, struct weir_segment *segment, uint32_t broker,
                       const void *bytes, size_t size, uint32_t position);

/* As weir_segment_write, but through the mapping if the log is busy, since it will need one. */
int weir_segment_store(struct weir_log *log, struct weir_segment *segment, uint32_t broker,
                       const void *bytes, size_t size, uint32_t position);

int weir_segment_fail(const struct weir_log *log, const struct weir_segment *segment,
                      uint32_t broker, int result, const char *action, struct weir_error *error);

/* As weir_log_fail_over, for a negated errno from one of the segment's files. */
int weir_segment_fail_over(struct weir_log *log, const struct weir_segment *segment,
                           uint32_t broker, int result, const char *action,
                           struct weir_error *error);

/* Makes the log's directory on a broker, if it is not known to be there. */
int weir_log_make_directory(struct weir_log *log, uint32_t broker);

/*
 * Fills a new file and syncs it. Returns a negated errno, and sets `*failed_broker` if the source
 * failed.
 */
int weir_copy_bytes(const struct weir_handle *source, int fd, uint32_t capacity,
                    uint32_t *failed_broker);

#endif
