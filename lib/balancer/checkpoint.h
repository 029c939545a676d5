/*
 * The checkpoint, which writes the two documents: the catalog, if it has changed, and the offsets.
 *
 * Both live in the store's directory. Each broker outside it keeps a mirror, written by its own
 * keeper, so that a slow broker holds up nobody and the store's directory can be lost too.
 */
#ifndef WEIR_BALANCER_CHECKPOINT_H
#define WEIR_BALANCER_CHECKPOINT_H

#include "balancer/feed.h"

#include "balancer/census.h"

/* Under `admin`. A failure is also latched, and the scribe tries again. */
int weir_checkpoint(struct weir_balancer *balancer, struct weir_error *error);

/* Takes a change back out of memory. */
typedef void weir_undo_fn(void *context);

/*
 * Under `admin`. The checkpoint for a change that `document` records, and that nothing may act on
 * before this returns. WEIR_OK means that it is durable. Otherwise it has been undone, and is in no
 * file either, unless the code is WEIR_E_IN_DOUBT.
 */
int weir_checkpoint_change(struct weir_balancer *balancer, const struct weir_document *document,
                           weir_undo_fn *undo, void *context, struct weir_error *error);

/* For a change that cannot be undone, and that `cause` kept from being recorded or completed. */
int weir_checkpoint_fail_in_doubt(struct weir_error *error, const struct weir_error *cause);

/* Under `admin`. Frees budget as weir_budget_claim does, making the checkpoints that it needs. */
int weir_checkpoint_claim(struct weir_balancer *balancer, struct weir_share *share, uint64_t bytes,
                          bool keeps, struct weir_error *error);

/* Brings one broker's mirror up to date. Only its keeper calls, without `admin`. */
int weir_checkpoint_mirror(struct weir_balancer *balancer, uint32_t broker,
                           struct weir_error *error);

/* The catalog: budget, brokers, topics, their placement, and tombstones. */
void weir_catalog_encode(struct weir_balancer *balancer, struct weir_encoder *encoder);
int weir_catalog_decode_brokers(struct weir_balancer *balancer, struct weir_decoder *decoder,
                                struct weir_error *error);
int weir_catalog_decode_topics(struct weir_balancer *balancer, struct weir_decoder *decoder,
                               struct weir_error *error);

/* The offsets: the clock of ages, each log's mark, each ring's progress, and the commits. */
void weir_offsets_encode(struct weir_balancer *balancer, struct weir_encoder *encoder);
int weir_offsets_decode(struct weir_balancer *balancer, struct weir_decoder *decoder,
                        struct weir_census *census, struct weir_error *error);

#endif
