/*
 * The filter of shedding: which messages may go, so that each key keeps its newest.
 *
 * A *survey* counts each key's messages, oldest first, and decides from the counts how many a key
 * may keep. The same messages are then *judged* in the same order, which sets each tally's cut. It
 * only sees what is durable, so a crash cannot take the newer messages that let an older one go.
 */
#ifndef WEIR_REWRITE_SURVEY_H
#define WEIR_REWRITE_SURVEY_H

#include "rewrite/tally.h"

/* Each pass reads the whole topic, so it aims to free as large a part as an eviction may take. */
#define WEIR_GOAL_PART (1.0 / 8)

/* Counts are sorted into classes that are exact up to 32, and a sixteenth apart from there on. */
#define WEIR_COUNT_CLASSES 464U

/* What the counts say, in bytes. These are estimates, which take a key's messages to be alike. */
struct weir_estimate {
    double all;
    double lossless; /* may go, and is committed */
    double unkept;   /* further ones that go in any loss: those that a tombstone has deleted */
    struct {
        double all;
        double one; /* of one message of each key */
    } classes[WEIR_COUNT_CLASSES];
};

/* It starts as zeros, but for the first three fields. */
struct weir_survey {
    struct weir_tallies tallies;
    uint32_t keep;
    uint32_t when_full;

    /* Of the partition at hand. */
    uint64_t needed_from;
    bool may_forget; /* no crash can bring back what lay before its start */

    struct weir_estimate estimate;
    bool is_decided;
    bool is_lossy;
    uint32_t most;    /* that a key keeps in a loss */
    double goal_part; /* of all bytes, that is expected to go */
};

/* A weir_visit_fn. It stops once the table is full. */
bool weir_survey_count(void *context, const struct weir_message *message);

/* After a round has been counted. */
void weir_survey_end_round(struct weir_survey *survey);

/* After all rounds. Returns whether anything may go. */
bool weir_survey_decide(struct weir_survey *survey, bool may_lose);

/* Returns whether the message may go, and notes that. `may_lose` can end a loss early. */
bool weir_survey_judge(struct weir_survey *survey, const struct weir_message *message,
                       bool may_lose);

/* Whether it was judged so. */
bool weir_survey_drops(const struct weir_survey *survey, const struct weir_message *message);

/* Whether dropping it takes nothing from a group. */
bool weir_survey_is_committed(const struct weir_survey *survey, const struct weir_message *message);

/* What a message counts for, here and in a rewritten segment with a head that is long. */
static inline uint64_t weir_survey_bytes(const struct weir_message *message)
{
    return weir_message_bytes(message) + 48;
}

#endif
