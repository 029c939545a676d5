/*
 * Writing one segment in the place of a run of sealed ones. Offsets, ids and times stay.
 *
 * Each copy gets the same bytes under a spare's name, and is synced. A rename then makes the file
 * count, since its name says which offsets it covers. The superseded files go once that name is
 * durable on every copy, and until then recovery can take either. One thread at a time rewrites a
 * log. Only what a checkpoint has recorded as synced is rewritten, so recovery never reads it.
 */
#ifndef WEIR_LOG_REWRITE_H
#define WEIR_LOG_REWRITE_H

#include "log/visit.h"

/* A sealed segment, as a rewrite sees it. */
struct weir_sealed {
    uint64_t base;
    uint64_t end;
    int64_t created_ns; /* both only if the topic has an age limit */
    int64_t last_append_ns;
    uint64_t plain_bytes; /* of a rewritten one, before compression */
    uint32_t capacity;
    uint32_t form;
    uint32_t futile_forms;
};

/* Gives the first sealed segment that ends after `offset`, or returns false. */
bool weir_log_next_sealed(struct weir_log *log, uint64_t offset, struct weir_sealed *sealed);

/* The same for the first that lacks one of the forms, and may be worth having it. */
bool weir_log_next_unformed(struct weir_log *log, uint64_t offset, uint32_t forms,
                            struct weir_sealed *sealed);

/* Whether a message is to be left out. */
typedef bool weir_drop_fn(void *context, const struct weir_message *message);

struct weir_rewrite_order {
    uint64_t base;
    uint64_t end;
    uint32_t form;
    uint32_t capacity; /* of the largest file that it may make, on each of `brokers` */
    uint32_t brokers;
    uint64_t paid_bytes;   /* for those files. The rewrite gives back what it does not use */
    bool is_short_of_room; /* so that a larger capacity may be had later */
    weir_drop_fn *drops;   /* or NULL, and then only a file that is worth it is kept */
    /* Locked. Whether what has been left out may still go. */
    bool (*still_holds)(void *context, const struct weir_log *log);
    void *context;
};

enum weir_rewrite_outcome {
    WEIR_REWRITE_DONE,
    WEIR_REWRITE_FUTILE,    /* it would take too much, which is noted in the segments */
    WEIR_REWRITE_CRAMPED,   /* it is short of room, and does not fit */
    WEIR_REWRITE_OVERTAKEN, /* the segments or the copies have changed meanwhile */
};

/* Gives the brokers to write, or WEIR_E_AGAIN while copies are being repaired or dropped. */
int weir_log_check_rewritable(struct weir_log *log, uint32_t *brokers, struct weir_error *error);

/* Returns a weir_rewrite_outcome. `*written_bytes` gets the size of a file that has come to count.
 */
int weir_log_rewrite(struct weir_log *log, const struct weir_rewrite_order *order,
                     uint32_t *written_bytes, struct weir_error *error);

/* Releases the superseded segments, or returns WEIR_E_AGAIN while a copy is being dropped. */
int weir_log_end_rewrite(struct weir_log *log, struct weir_error *error);

#endif
