#include "log/listing.h"

#include <stdlib.h>

#include "os/file.h"
#include "os/vector.h"

#define LARGEST_SEGMENT (WEIR_GIB + WEIR_MIB)

struct lister {
    struct weir_log *log;
    struct weir_segment_names *names;
    struct weir_reporter *reporter;
    uint32_t broker;
};

static int add_name(void *context, int directory, const char *text)
{
    (void)directory;
    const struct lister *lister = context;
    struct weir_segment_names *names = lister->names;
    struct weir_segment_name name;
    if (!weir_segment_parse_name(text, &name)) {
        char root[WEIR_PATH_SIZE];
        weir_storage_path(lister->log->topic_files->storage, lister->broker, root);
        weir_report(lister->reporter, WEIR_FINDING(WEIR_FOUND_STRANGER),
                    "%s/%s/%s is not a segment, and is left alone", root,
                    weir_log_path(lister->log).text, text);
        return 0;
    }
    struct weir_segment_name *grown =
        weir_vector_grow(names->names, &names->capacity, names->count + 1, sizeof name);
    if (grown == NULL) {
        return -ENOMEM;
    }
    name.brokers = weir_bit(lister->broker);
    names->names = grown;
    names->names[names->count++] = name;
    return 0;
}

static int compare_names(const void *left_name, const void *right_name)
{
    const struct weir_segment_name *left = left_name;
    const struct weir_segment_name *right = right_name;
    if (left->base != right->base) {
        return left->base < right->base ? -1 : 1;
    }
    if (left->rewriting.generation != right->rewriting.generation) {
        return left->rewriting.generation > right->rewriting.generation ? -1 : 1;
    }
    return (left->salt > right->salt) - (left->salt < right->salt);
}

static void merge_copies(struct weir_segment_names *names)
{
    size_t kept = 0;
    qsort(names->names, names->count, sizeof *names->names, compare_names);
    for (size_t at = 1; at < names->count; at++) {
        if (compare_names(&names->names[kept], &names->names[at]) == 0) {
            names->names[kept].brokers |= names->names[at].brokers;
        } else {
            names->names[++kept] = names->names[at];
        }
    }
    names->count = kept + 1;
}

/*
 * No broker loses a superseded file before every copy has the new one. So if one has the first of
 * the old and lacks the new, it has them all, and the rewrite is undone.
 */
static bool is_unfinished(const struct weir_segment_names *names, size_t at)
{
    const struct weir_segment_name *name = &names->names[at];
    uint32_t brokers = 0;
    for (at++; at < names->count && names->names[at].base == name->base; at++) {
        brokers |= names->names[at].brokers;
    }
    return (brokers & ~name->brokers) != 0;
}

static void mark_superseded(struct weir_segment_names *names)
{
    uint64_t covered_end = 0;
    for (size_t at = 0; at < names->count; at++) {
        struct weir_segment_name *name = &names->names[at];
        name->is_superseded = name->base < covered_end ||
                              (name->rewriting.generation != 0 && is_unfinished(names, at));
        if (!name->is_superseded) {
            covered_end = name->base + name->rewriting.span;
        }
    }
}

int weir_log_list(struct weir_log *log, uint32_t brokers, struct weir_segment_names *names,
                  struct weir_reporter *reporter, struct weir_error *error)
{
    struct weir_storage *storage = log->topic_files->storage;
    const struct weir_path path = weir_log_path(log);
    names->count = 0;
    for (; brokers != 0; brokers &= brokers - 1) {
        struct lister lister = {log, names, reporter, weir_bit_first(brokers)};
        const int result = weir_directory_list(weir_storage_broker_fd(storage, lister.broker),
                                               path.text, add_name, &lister);
        if (result < 0) {
            return weir_storage_fail(storage, lister.broker, result, "list", path.text, error);
        }
    }
    if (names->count > 0) {
        merge_copies(names);
        mark_superseded(names);
    }
    return WEIR_OK;
}

/*
 * Files differ in size if one was cut short, or missed its trimming. Either may then hold records
 * that the other lacks, so all are read.
 */
static int measure(struct weir_log *log, struct weir_segment *segment, uint32_t brokers,
                   struct weir_error *error)
{
    const struct weir_storage *storage = log->topic_files->storage;
    for (; brokers != 0; brokers &= brokers - 1) {
        const uint32_t broker = weir_bit_first(brokers);
        uint64_t size = 0;
        const int result = weir_file_size(weir_storage_broker_fd(storage, broker),
                                          weir_segment_path(log, segment).text, &size);
        if (result < 0 && result != -ENOENT && result != -EISDIR) {
            return weir_segment_fail(log, segment, broker, result, "measure", error);
        }
        size = weir_min(size, LARGEST_SEGMENT);
        if (result == 0 && size > segment->capacity) {
            segment->needs_replacing = segment->present;
            segment->capacity = (uint32_t)size;
        }
        if (result == 0) {
            segment->present |= weir_bit(broker);
            if (size < segment->capacity) {
                segment->needs_replacing |= weir_bit(broker);
            }
        }
    }
    return WEIR_OK;
}

void weir_log_resize(struct weir_log *log, struct weir_segment *segment, uint32_t used,
                     uint64_t end)
{
    weir_assert(weir_holds(&log->lock));
    weir_log_count_segment(log, segment, -1);
    segment->used = used;
    segment->end = end;
    weir_log_count_segment(log, segment, 1);
    weir_log_account(log, segment);
}

static int make_segment(struct weir_log *log, const struct weir_segment_name *name,
                        struct weir_segment **made, struct weir_error *error)
{
    weir_assert(weir_holds(&log->lock));
    struct weir_segment *segment =
        weir_log_make_slot(log) ? weir_sys_allocate(sizeof *segment) : NULL;
    if (segment == NULL) {
        return weir_fail_memory(error);
    }
    *segment = weir_segment_named(name);
    const int code = measure(log, segment, name->brokers, error);
    if (code < 0) {
        weir_sys_free(segment);
        return code;
    }
    segment->used = segment->capacity;
    *made = segment;
    return WEIR_OK;
}

int weir_log_adopt(struct weir_log *log, const struct weir_segment_name *name,
                   struct weir_error *error)
{
    struct weir_segment *segment = NULL;
    const int code = make_segment(log, name, &segment, error);
    if (code < 0) {
        return code;
    }
    if (name->is_superseded) {
        weir_log_supersede(log, segment);
        return WEIR_OK;
    }
    if (atomic_load(&log->count) > 0) {
        struct weir_segment *before = weir_log_last_segment(log);
        weir_log_resize(log, before, before->used, name->base);
    }
    weir_log_push(log, segment);
    return WEIR_OK;
}

int weir_log_adopt_rewritten(struct weir_log *log, const struct weir_segment_name *name,
                             struct weir_error *error)
{
    struct weir_segment *segment = NULL;
    const int code = make_segment(log, name, &segment, error);
    if (code == WEIR_OK) {
        weir_log_replace(log, segment);
    }
    return code;
}
