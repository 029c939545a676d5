#include "store/recovered_state.h"

#include "os/vector.h"

struct weir_known_ring *weir_recovered_state_find(const struct weir_recovered_state *state,
                                                  uint64_t producer_id)
{
    for (size_t index = 0; index < state->count; index++) {
        if (state->rings[index].producer_id == producer_id) {
            return &state->rings[index];
        }
    }
    return NULL;
}

struct weir_known_ring *weir_recovered_state_obtain(struct weir_recovered_state *state,
                                                    uint64_t producer_id)
{
    struct weir_known_ring *known = weir_recovered_state_find(state, producer_id);
    if (known != NULL) {
        return known;
    }
    struct weir_known_ring *rings =
        weir_vector_grow(state->rings, &state->capacity, state->count + 1, sizeof *rings);
    if (rings == NULL) {
        return NULL;
    }
    state->rings = rings;
    rings[state->count] = (struct weir_known_ring){.producer_id = producer_id};
    return &rings[state->count++];
}

void weir_recovered_state_expect(const struct weir_recovered_state *state,
                                 struct weir_known_ring *known, const struct weir_topic *topic,
                                 const struct weir_ring *ring)
{
    /* A ring that the last owner inherited drains frames that it skips, which no tail holds. */
    if (ring->identity.serial < state->first_serial) {
        return;
    }
    /* Within a window frames are stored in any order, so only whole ones can be asked for. */
    known->topic = topic;
    known->first =
        weir_max(known->recorded.sequence + known->recorded.window, weir_ring_kept_from(ring));
    known->end = weir_max(known->first, ring->progress.sequence);
}

void weir_recovered_state_count(const struct weir_recovered_state *state,
                                const struct weir_origin *origin)
{
    struct weir_known_ring *known = weir_recovered_state_find(state, origin->producer_id);
    if (known != NULL && origin->sequence >= known->first && origin->sequence < known->end) {
        known->in_tails++;
    }
}

uint64_t weir_recovered_state_shortfall(const struct weir_recovered_state *state,
                                        const struct weir_topic *topic)
{
    uint64_t shortfall = 0;
    for (size_t index = 0; index < state->count; index++) {
        const struct weir_known_ring *known = &state->rings[index];
        if (known->topic == topic) {
            shortfall += weir_less(known->end - known->first, known->in_tails);
        }
    }
    return shortfall;
}
