#include "rewrite/survey.h"

#include "format/extras.h"

/* Nothing uncommitted goes while this much of what is committed can. */
#define ENOUGH_PART (1.0 / 64)

static uint32_t keep_of(const struct weir_survey *survey, bool has_key)
{
    return has_key ? survey->keep : 0;
}

/* With no group nothing is committed, but nobody waits for what a key has outlived. */
bool weir_survey_is_committed(const struct weir_survey *survey, const struct weir_message *message)
{
    return survey->needed_from == UINT64_MAX ? keep_of(survey, message->key != NULL) > 0
                                             : message->offset < survey->needed_from;
}

static double bytes_of_one(const struct weir_tally *tally)
{
    const struct weir_message empty = {0};
    return (double)tally->bytes / tally->count + (double)weir_survey_bytes(&empty);
}

/* The tally starts again, since only what follows a tombstone is kept. */
static void count_tombstone(struct weir_survey *survey, struct weir_tally *tally,
                            const struct weir_message *message)
{
    struct weir_estimate *estimate = &survey->estimate;
    const double one = survey->is_decided ? 0 : bytes_of_one(tally);
    tally->has_older = tally->count > 1 || tally->tombstone != 0;
    estimate->all += one * tally->count;
    estimate->lossless += one * tally->seen;
    estimate->unkept += one * (double)(tally->count - weir_max(tally->seen, 1));
    tally->tombstone = message->offset + 1;
    tally->count = 0;
    tally->seen = 0;
    tally->bytes = 0;
}

bool weir_survey_count(void *context, const struct weir_message *message)
{
    struct weir_survey *survey = context;
    struct weir_tally *tally =
        message->kind == WEIR_KIND_GAP ? NULL : weir_tallies_count(&survey->tallies, message);
    if (tally != NULL) {
        tally->seen += tally->seen < tally->count && weir_survey_is_committed(survey, message);
        if (tally->has_key && weir_extras_of(message).is_tombstone) {
            count_tombstone(survey, tally, message);
        }
    }
    return survey->tallies.failure == WEIR_OK;
}

static uint32_t class_of(uint32_t count)
{
    const uint32_t shift = count < 32 ? 0 : 27 - (uint32_t)__builtin_clz(count);
    return 16 * shift + (count >> shift);
}

static uint32_t least_count_of(uint32_t class)
{
    return class < 32 ? class : (16 + class % 16) << (class / 16 - 1);
}

static void estimate_tally(void *context, struct weir_tally *tally)
{
    struct weir_survey *survey = context;
    struct weir_estimate *estimate = &survey->estimate;
    const uint32_t committed = tally->seen;
    tally->seen = 0;
    if (survey->is_decided || tally->count == 0) {
        return;
    }
    const double one = bytes_of_one(tally);
    const uint32_t spare = (uint32_t)weir_less(tally->count, keep_of(survey, tally->has_key));
    estimate->all += one * tally->count;
    estimate->lossless += one * (double)weir_min(committed, spare);
    if (survey->when_full == WEIR_FULL_DROP_OLDEST) {
        estimate->unkept += one * (double)weir_less(spare, committed);
    } else if (spare > 0) {
        estimate->classes[class_of(tally->count)].all += one * tally->count;
        estimate->classes[class_of(tally->count)].one += one;
    }
}

void weir_survey_end_round(struct weir_survey *survey)
{
    weir_tallies_each(&survey->tallies, estimate_tally, survey);
}

/* Sets the highest limit for all keys that frees `goal` bytes, and returns what it frees. */
static double choose_most(struct weir_survey *survey, double goal)
{
    const uint32_t least = (uint32_t)weir_max(survey->keep, 1);
    double all = 0;
    double one = 0;
    double freed = 0;
    survey->most = UINT32_MAX;
    for (uint32_t class = WEIR_COUNT_CLASSES - 1; survey->most > least && freed < goal; class --) {
        all += survey->estimate.classes[class].all;
        one += survey->estimate.classes[class].one;
        survey->most = (uint32_t)weir_max(least_count_of(class) - 1, least);
        freed = all - one * survey->most;
    }
    return freed;
}

bool weir_survey_decide(struct weir_survey *survey, bool may_lose)
{
    const struct weir_estimate *estimate = &survey->estimate;
    double freed = estimate->lossless;
    survey->is_decided = true;
    survey->is_lossy = may_lose && survey->when_full != WEIR_FULL_REJECT &&
                       estimate->lossless < estimate->all * ENOUGH_PART;
    freed += survey->is_lossy ? estimate->unkept : 0;
    if (survey->is_lossy && survey->when_full == WEIR_FULL_FAIR) {
        freed += choose_most(survey, estimate->all * WEIR_GOAL_PART - freed);
    }
    survey->goal_part = freed > 0 ? freed / estimate->all : 0;
    return freed > 0;
}

/* `rank` is 1 for a key's newest message. */
static bool may_go(const struct weir_survey *survey, const struct weir_tally *tally,
                   const struct weir_message *message, uint64_t rank, bool may_lose)
{
    const uint32_t keep = keep_of(survey, tally->has_key);
    /* Should damage hide a message from the judging, at least the last is safe. */
    rank = message->offset >= tally->last ? 1 : rank;
    return rank > keep && (weir_survey_is_committed(survey, message) ||
                           (survey->is_lossy && may_lose && rank > survey->most));
}

bool weir_survey_judge(struct weir_survey *survey, const struct weir_message *message,
                       bool may_lose)
{
    struct weir_tally *tally = weir_tallies_find(&survey->tallies, message);
    uint64_t rank = UINT64_MAX;
    if (tally == NULL) {
        return false;
    }
    if (message->next_offset == tally->tombstone) {
        tally->drops_tombstone =
            !tally->has_older && survey->may_forget && weir_survey_is_committed(survey, message);
        return tally->drops_tombstone;
    }
    if (message->offset >= tally->tombstone) {
        rank = tally->count - tally->seen;
        tally->seen += tally->seen < tally->count;
    }
    const bool goes = may_go(survey, tally, message, rank, may_lose);
    tally->cut = goes ? message->next_offset : tally->cut;
    return goes;
}

bool weir_survey_drops(const struct weir_survey *survey, const struct weir_message *message)
{
    const struct weir_tally *tally = weir_tallies_find(&survey->tallies, message);
    return tally != NULL &&
           (message->next_offset == tally->tombstone ? tally->drops_tombstone
                                                     : message->offset < tally->cut);
}
