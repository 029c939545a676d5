/*
 * Delivers a batch through runs that pass or fail as a whole, and finds the message that makes
 * them fail.
 *
 * A batch is one run until it has failed twice. Then its runs start at one message, double after
 * a pass and halve after a failure, until a message fails alone: the suspect. An outage looks just
 * the same, so a failure counts against the suspect only if another message, a probe, has passed
 * since its last try. If none passes, all that is left is retried and nothing is held against
 * anyone.
 *
 * Each key keeps its order. A probe is, by preference:
 *
 *   1. the next message of another key;
 *   2. for a suspect without a key, the message behind it, if something has just passed;
 *   3. the message that passed last, which so arrives again;
 *   4. for a suspect without a key, the message behind it, if nothing has ever passed.
 */
#ifndef UPLINK_ISOLATION_H
#define UPLINK_ISOLATION_H

#include <stdbool.h>

#include <weir.h>

enum isolation_result {
    ISOLATION_PASSED,
    ISOLATION_FAILED, /* with WEIR_E_AGAIN if it timed out */
    ISOLATION_HALTED, /* by something that no message can have caused, such as a stop */
};

/* Zero all but what the caller sets. For one thread at a time. */
struct isolation {
    /* Set by the caller, once. A message that `check` fails is refused, and is in no run. */
    int (*check)(void *context, const struct weir_message *message, struct weir_error *error);
    enum isolation_result (*run)(void *context, const struct weir_message *const *messages,
                                 size_t count, struct weir_error *error);
    void *context;
    bool has_dead_letters; /* without them, a suspect and the rest of its key are retried */

    struct passed_copy *last_passed; /* for each topic, a copy of the message that passed last */
};

/* Acknowledges each message of the batch before it returns. */
void isolation_deliver(struct isolation *isolation, struct weir_relay *relay, uint64_t first_ticket,
                       const struct weir_message *messages, size_t count, size_t stride);

void isolation_free(struct isolation *isolation);

#endif
