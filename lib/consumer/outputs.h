/*
 * What a stage's commits wait for: how far each log that it has published to must be durable.
 *
 * It keeps offsets and no producer, so those may be closed or used elsewhere meanwhile.
 */
#ifndef WEIR_CONSUMER_OUTPUTS_H
#define WEIR_CONSUMER_OUTPUTS_H

#include "balancer/balancer.h"

/* A list, with an element for each topic. It starts as NULL. */
struct weir_outputs;

/* Stores what a producer has accepted, starts its sync, and has the next commit wait for it. */
int weir_outputs_follow(struct weir_outputs **list, const struct weir_balancer *balancer,
                        struct weir_producer *producer, struct weir_error *error);

/* For the awaited commit. If they are not, the waiter in `slot` is signalled when they may be. */
bool weir_outputs_are_durable(struct weir_outputs **list, uint32_t slot);

/* The next commit becomes the awaited one. */
void weir_outputs_advance(struct weir_outputs *list);

/* Waits for those of both commits, or until that fails. */
void weir_outputs_await(const struct weir_outputs *list);

void weir_outputs_destroy(struct weir_outputs **list, uint32_t slot);

#endif
