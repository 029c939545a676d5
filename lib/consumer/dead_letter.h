/*
 * Sends a message that cannot be handled to a dead-letter topic, with its origin and the reason.
 */
#ifndef WEIR_CONSUMER_DEAD_LETTER_H
#define WEIR_CONSUMER_DEAD_LETTER_H

#include <stdbool.h>

#include <weir.h>

struct weir_dead_letters {
    struct weir_balancer *balancer;
    struct weir_producer *producer; /* opened on first use, with a ring that fits the message */
    uint64_t ring_bytes;
    bool owes_sync; /* the last letter is accepted, and not durable */
    char topic[WEIR_NAME_SIZE];
    char group[WEIR_NAME_SIZE];
};

/* Checks that `topic` exists and is none of the `sources`. */
int weir_dead_letters_init(struct weir_dead_letters *letters, struct weir_balancer *balancer,
                           const char *topic, const char *group, const char *const *sources,
                           size_t source_count, struct weir_error *error);
void weir_dead_letters_destroy(struct weir_dead_letters *letters);

/* Returns once the copy is durable. A large one may be cut. A full topic refuses at once. */
int weir_dead_letters_send(struct weir_dead_letters *letters, const struct weir_message *message,
                           const char *reason, struct weir_error *error);

/*
 * A send in parts, so that many letters share a sync. After a beginning that succeeded, add others
 * until one is not taken, which can begin the next lot. All are durable if the end succeeds.
 */
int weir_dead_letters_begin(struct weir_dead_letters *letters, const struct weir_message *message,
                            const char *reason, struct weir_error *error);
bool weir_dead_letters_add(struct weir_dead_letters *letters, const struct weir_message *message,
                           const char *reason);
int weir_dead_letters_end(struct weir_dead_letters *letters, struct weir_error *error);

#endif
