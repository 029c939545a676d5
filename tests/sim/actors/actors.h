/*
 * The actors, by file. Each runs until actor_goes_on says no, and closes what it has opened.
 */
#ifndef TESTS_SIM_ACTORS_H
#define TESTS_SIM_ACTORS_H

#include "cast.h"

/* producers.c */
void act_produce(struct actor *actor);
void act_flush(struct actor *actor);

/* consumers.c */
void act_consume(struct actor *actor);
void act_fold(struct actor *actor);
void act_reject(struct actor *actor);
void act_browse(struct actor *actor);

/* relay.c */
void act_relay(struct actor *actor);
void relay_note_letters(void);

/* letters.c */
void act_read_letters(struct actor *actor);
/* Once all has drained: requires every dead letter that is owed. */
void letters_audit(void);

/* stages.c */
void act_source(struct actor *actor);
void act_stage(struct actor *actor);
void act_sink(struct actor *actor);

/* pipeline.c */
/* At the start of each life: makes the topics, if the seed has a source. */
void pipeline_prepare(struct dice *dice);
void pipeline_judge_finding(const struct weir_finding *finding);
/* Whether the sink has all that it is owed. Otherwise it says what is lacking. */
bool pipeline_has_drained(char *obstacle, size_t capacity);

/* probe.c */
void act_probe(struct actor *actor);

/* outsider.c */
void act_read_from_outside(struct actor *actor);

/* keys.c */
void act_look_up_keys(struct actor *actor);
/* Requires only that what it finds is whole, in order and of the key. */
int keys_look_up(struct actor *actor, struct weir_bus *bus, const char *topic, uint32_t allowed);

/* administrators.c */
void act_change_topics(struct actor *actor);
void act_change_groups(struct actor *actor);
void act_change_budget(struct actor *actor);

/* operator.c */
#define MOST_OPERATORS 3
void act_operate(struct actor *actor);

/* archivist.c */
void act_back_up(struct actor *actor);

/* brokers.c */
void act_change_brokers(struct actor *actor);
/* Just after an open: requires the brokers to be as noted, and settles what was in doubt. */
void brokers_audit(void);

/* inspector.c */
void act_inspect(struct actor *actor);
void act_step_bus(struct actor *actor);

/* timekeeper.c */
void act_keep_time(struct actor *actor);
void act_ambush(struct actor *actor);

/* trouble.c */
void act_fail_disks(struct actor *actor);
void act_fill_disks(struct actor *actor);
void act_slow_disks(struct actor *actor);
void act_freeze_disks(struct actor *actor);
/* Whether a copy of any topic is yet to be made or wiped. */
bool is_any_copy_behind(void);
void act_isolate(struct actor *actor);
void act_fail_calls(struct actor *actor);
void act_step_clock(struct actor *actor);
/* May start a fault of a kind that the seed has, for recovery to meet. */
void trouble_before_open(struct dice *dice);
/* Or for an administrative change to meet halfway. Returns whether it has. */
bool trouble_before_change(struct dice *dice);
/* May crash soon after a change, before a later checkpoint makes up for what it left undone. */
void trouble_after_change(struct dice *dice);

#endif
