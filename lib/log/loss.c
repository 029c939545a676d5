#include "log/loss.h"

#include <weir.h>

#include "base/assert.h"
#include "base/bytes.h"

static uint32_t find_note(const struct weir_losses *losses, uint32_t from, bool is_risk)
{
    while (from < losses->count && (losses->notes[from].reason == WEIR_LOSS_AT_RISK) != is_risk) {
        from++;
    }
    return from;
}

/* A forgotten risk would turn a power cut's hole into damage, so the oldest two are joined. */
static void forget_one(struct weir_losses *losses)
{
    uint32_t risks = 0;
    for (uint32_t at = 0; at < losses->count; at++) {
        if (losses->notes[at].reason == WEIR_LOSS_AT_RISK) {
            risks++;
        }
    }
    const bool joins = risks > WEIR_LOSSES / 2;
    const uint32_t oldest = find_note(losses, 0, joins);
    struct weir_loss *note = &losses->notes[oldest];
    if (joins) {
        struct weir_loss *next = &losses->notes[find_note(losses, oldest + 1, true)];
        next->from = weir_min(next->from, note->from);
        next->to = weir_max(next->to, note->to);
    }
    losses->count--;
    memmove(note, note + 1, (losses->count - oldest) * sizeof *note);
}

void weir_losses_note(struct weir_losses *losses, uint64_t from, uint64_t to, uint32_t reason)
{
    if (from >= to) {
        return;
    }
    for (uint32_t at = 0; at < losses->count; at++) {
        struct weir_loss *note = &losses->notes[at];
        if (note->reason == reason && from <= note->to && to >= note->from) {
            note->from = weir_min(note->from, from);
            note->to = weir_max(note->to, to);
            return;
        }
    }
    if (losses->count == WEIR_LOSSES) {
        forget_one(losses);
    }
    weir_assert(losses->count < WEIR_LOSSES);
    losses->notes[losses->count++] = (struct weir_loss){from, to, reason};
}

/* Where notes overlap: skipped offsets never were messages, and a risk is not yet a loss. */
static uint32_t weight_of(uint32_t reason, bool is_retired)
{
    if (reason == WEIR_LOSS_AT_RISK) {
        return is_retired ? 0 : 1;
    }
    return reason == WEIR_GAP_UNCLEAN ? 3 : 2;
}

static uint32_t reason_at(const struct weir_losses *losses, uint64_t offset, uint64_t log_start)
{
    const bool is_retired = offset < log_start;
    uint32_t reason = is_retired ? WEIR_GAP_EVICTED : WEIR_GAP_DAMAGED;
    uint32_t weight = 0;
    for (uint32_t at = 0; at < losses->count; at++) {
        const struct weir_loss *note = &losses->notes[at];
        if (offset >= note->from && offset < note->to &&
            weight_of(note->reason, is_retired) > weight) {
            reason = note->reason;
            weight = weight_of(reason, is_retired);
        }
    }
    return reason;
}

struct weir_gap weir_losses_explain(const struct weir_losses *losses, uint64_t from, uint64_t to,
                                    uint64_t log_start)
{
    const uint32_t reason = reason_at(losses, from, log_start);
    for (uint32_t edge = 0; edge < 2 * losses->count; edge++) {
        const struct weir_loss *note = &losses->notes[edge / 2];
        const uint64_t offset = edge % 2 == 0 ? note->from : note->to;
        if (offset > from && offset < to && reason_at(losses, offset, log_start) != reason) {
            to = offset;
        }
    }
    return (struct weir_gap){.from = from,
                             .to = to,
                             .reason = reason == WEIR_LOSS_AT_RISK ? WEIR_GAP_UNCLEAN : reason,
                             .is_counted = reason != WEIR_GAP_UNCLEAN};
}

bool weir_losses_is_at_risk(const struct weir_losses *losses, uint64_t from, uint64_t to)
{
    for (uint32_t at = 0; at < losses->count; at++) {
        const struct weir_loss *note = &losses->notes[at];
        if (note->reason == WEIR_LOSS_AT_RISK && from < note->to && to > note->from) {
            return true;
        }
    }
    return false;
}
