/* The reader of the dead-letter topic, which notes whose letters have come. */

#include "actors.h"

#define BATCH 16

static bool has_lost_letters;

static void note_letter(const struct weir_message *letter)
{
    if (letter->kind == WEIR_KIND_GAP) {
        return;
    }
    const uint32_t serial = ledger_read_serial(letter);
    if (serial == NO_SERIAL) {
        has_lost_letters = true;
        return;
    }
    REQUIRE(serial < world.ledger->count, "a dead letter has bad bytes");
    trial_trace("the dead letter of message %u", serial);
    record_tally("dead letters");
    world.ledger->notes[serial].has_letter = true;
}

static void read_batch(struct actor *actor, struct weir_consumer *consumer)
{
    struct weir_message batch[BATCH];
    actor->waiting_consumer = consumer;
    const int count =
        CALL(0, weir_consumer_poll, consumer, batch, BATCH, sizeof *batch, WEIR_FOREVER);
    for (int i = 0; i < count; i++) {
        note_letter(&batch[i]);
    }
    actor_end_wait(actor);
    PROMPT_CALL(MAY(WEIR_E_FENCED), weir_consumer_commit, consumer);
    if (count < 0) {
        actor_rest(actor, 1);
    }
}

/* Set once it has a group, whose lag a drain then waits for. */
static bool has_joined;

void act_read_letters(struct actor *actor)
{
    static const char *const topics[] = {LETTERS};
    const struct weir_consumer_options options = {.size = sizeof options, .group = "undertaker"};
    struct weir_consumer *consumer = NULL;
    has_joined = false;
    while (world.has_letters && actor_goes_on(actor)) {
        if (consumer != NULL) {
            read_batch(actor, consumer);
        } else if (CALL(MAY_NOT_FIT, weir_consumer_open, world.life.bus, topics, 1, &options,
                        &consumer) < 0) {
            actor_rest(actor, 1);
        }
        has_joined = consumer != NULL;
    }
    CALL(0, weir_consumer_close, consumer);
}

/* A relay may send some as it closes, when their reader has stopped. */
static bool read_last_letters(void)
{
    static const char *const topics[] = {LETTERS};
    struct weir_consumer *consumer = NULL;
    int count = CALL(0, weir_consumer_open, world.life.bus, topics, 1, NULL, &consumer) + 1;
    while (count > 0) {
        struct weir_message batch[BATCH];
        count = CALL(0, weir_consumer_poll, consumer, batch, BATCH, sizeof *batch, 0);
        for (int i = 0; i < count; i++) {
            note_letter(&batch[i]);
        }
    }
    const bool has_read_all = consumer != NULL && count == 0;
    CALL(0, weir_consumer_close, consumer);
    return has_read_all;
}

void letters_audit(void)
{
    if (!has_joined || !read_last_letters() || has_lost_letters || world.has_promoted ||
        world.ledger->hides_power_cut) {
        return;
    }
    relay_note_letters();
    for (uint32_t serial = 0; serial < world.ledger->count; serial++) {
        const struct note *note = &world.ledger->notes[serial];
        PROMISE("letters", !note->owes_letter || note->has_letter,
                "a group has passed message %u by, and there is no dead letter", serial);
    }
}
