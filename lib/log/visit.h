/*
 * Reading a range of a log from within the library, as a consumer would see it.
 */
#ifndef WEIR_LOG_VISIT_H
#define WEIR_LOG_VISIT_H

#include "log/read.h"

/* Gets a message or a gap, with no lock held. Returns false to stop. */
typedef bool weir_visit_fn(void *context, const struct weir_message *message);

/* The memory of visits. It starts as zeros. */
struct weir_visitor {
    struct weir_read_buffer buffer;
    struct weir_open_pack pack;
    bool copies; /* so that no segment is pinned while a message is visited */
};

/* Visits the offsets from `from` up to `to`, which is not past the end. */
int weir_log_visit(struct weir_log *log, uint64_t from, uint64_t to, struct weir_visitor *visitor,
                   weir_visit_fn *visit, void *context, struct weir_error *error);

void weir_visitor_destroy(struct weir_visitor *visitor);

/* The first offset whose timestamp is not earlier, or the end. */
int weir_log_seek_time(struct weir_log *log, int64_t timestamp_ns, uint64_t *offset,
                       struct weir_error *error);

#endif
