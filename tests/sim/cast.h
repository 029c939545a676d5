/*
 * The features that a seed may draw, and the actors that exercise them: a thread each, started anew
 * in every life. To add a feature, write its function in actors/, and list it in actors.h and in
 * the table of cast.c.
 */
#ifndef TESTS_SIM_CAST_H
#define TESTS_SIM_CAST_H

#include "world.h"

struct actor {
    const struct feature *feature;
    uint32_t number; /* among those of its feature */
    struct dice dice;
    struct thread *thread;

    /* Set during a wait that has no end of its own, so that the actor can be stopped. */
    struct weir_producer *waiting_producer;
    struct weir_consumer *waiting_consumer;
    bool is_being_woken;
};

struct feature {
    const char *name;
    void (*act)(struct actor *actor);
    enum role role;
    uint32_t eighths; /* of the seeds have it */
    uint32_t most_actors;
};

/* For the host */

void cast_draw(struct dice *dice);
bool cast_has(void (*act)(struct actor *actor));
void cast_start(struct dice *dice);

/* Stops the actors of this role and those before it, and waits for them. */
void cast_stop(enum role role);

/* For actors */

bool actor_goes_on(const struct actor *actor);

/* Whether the sources are stopping, so that a sink must make no more trouble. */
bool actor_must_drain(void);

/* Rests for up to twice `paces` of the life's pace, or until the actors' orders change. */
void actor_rest(struct actor *actor, uint32_t paces);
void actor_rest_until(int64_t deadline_ns);

/* Rests while a long check is under way, which a fault or a move would make void. */
void actor_await_trials(struct actor *actor);

/* Zero, finite or endless. */
int64_t actor_draw_timeout(struct actor *actor);
uint32_t actor_draw_topic(struct actor *actor);

/* Ends a wait for which waiting_producer or waiting_consumer was set. */
void actor_end_wait(struct actor *actor);

#endif
