/*
 * Moving a log's marks, and telling those who wait for them: consumers, flushes and brokers'
 * workers.
 *
 * The functions named weir_marks_ are called with the marks' lock held.
 */
#ifndef WEIR_LOG_MARKS_H
#define WEIR_LOG_MARKS_H

#include "log/log.h"

/* With both locks. Shows syncs and retention the log as it is now, and has a new tip synced. */
void weir_marks_show(struct weir_log *log);

/* Locked. The same. */
void weir_log_show(struct weir_log *log);

/* Has it synced on some brokers at the interval, or at once. */
void weir_marks_make_dirty(struct weir_log *log, uint32_t brokers);
void weir_marks_make_awaited(struct weir_log *log, uint32_t brokers);

/* Moves `synced` to what all copies have synced, and `durable` if it may follow. */
void weir_marks_advance(struct weir_log *log);
void weir_marks_set_durable(struct weir_log *log, uint64_t durable);

/* Tells the listeners for stored messages, those for durable ones, or both. */
void weir_marks_notify(const struct weir_log *log, bool is_stored, bool is_durable);

/* The store's age at the last append, or a little later. */
int64_t weir_marks_last_append_ns(struct weir_log *log);
int64_t weir_log_last_append_ns(struct weir_log *log);

/* The offset that every copy has synced. */
uint64_t weir_log_synced(struct weir_log *log);

/*
 * Has a checkpoint made once an offset is synced, and the topic's rewriter asked after that. An
 * offset that is awaited already stays, unless this one `replaces` it.
 */
void weir_log_await_record(struct weir_log *log, uint64_t offset, bool replaces);

/* What no crash can take back. */
struct weir_log_record {
    uint64_t end;         /* no recovery reads below it */
    uint64_t needed_from; /* as the log's */
    uint64_t awaited;     /* or 0 */
};

struct weir_log_record weir_log_read_record(struct weir_log *log);

/* Locked. As weir_losses_note. */
void weir_log_note_loss(struct weir_log *log, uint64_t from, uint64_t to, uint32_t reason);

void weir_log_listen(struct weir_log *log, struct weir_listener *listener);
void weir_log_stop_listening(struct weir_log *log, const struct weir_listener *listener);

/*
 * Whether the log has taken so much since its last sync that writing back a whole folio for a few
 * bytes more would add little. No folio is larger than its file.
 */
static inline bool weir_marks_is_flooded(const struct weir_log *log)
{
    return log->marks.unsynced_bytes >
           weir_min(512 * WEIR_KIB, atomic_load(&log->topic_files->segment_bytes) / 2);
}

#endif
