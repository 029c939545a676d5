#include "log/listing.h"

#include <stdlib.h>

#include "log/segment.h"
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
    struct weir_segment_name name = {.brokers = weir_bit(lister->broker)};
    if (!weir_segment_parse_name(text, &name.base, &name.salt)) {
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
    weir_log_count(log, segment->present, (uint64_t)used - segment->used, end - segment->end, 1);
    segment->used = used;
    segment->end = end;
    weir_log_account(log, segment);
}

int weir_log_adopt(struct weir_log *log, const struct weir_segment_name *name,
                   struct weir_error *error)
{
    weir_assert(weir_holds(&log->lock));
    struct weir_segment *segment =
        weir_log_make_slot(log) ? weir_sys_allocate(sizeof *segment) : NULL;
    if (segment == NULL) {
        return weir_fail_memory(error);
    }
    *segment = (struct weir_segment){.base = name->base, .end = name->base, .salt = name->salt};
    const int code = measure(log, segment, name->brokers, error);
    if (code < 0) {
        weir_sys_free(segment);
        return code;
    }
    segment->used = segment->capacity;
    if (atomic_load(&log->count) > 0) {
        struct weir_segment *before = weir_log_last_segment(log);
        weir_log_resize(log, before, before->used, name->base);
    }
    weir_log_push(log, segment);
    return WEIR_OK;
}
