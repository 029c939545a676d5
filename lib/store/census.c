#include "store/census.h"

#include "format/record.h"
#include "os/vector.h"

struct weir_known_ring *weir_census_find(const struct weir_census *census, uint64_t producer_id)
{
    for (size_t index = 0; index < census->count; index++) {
        if (census->rings[index].producer_id == producer_id) {
            return &census->rings[index];
        }
    }
    return NULL;
}

struct weir_known_ring *weir_census_obtain(struct weir_census *census, uint64_t producer_id)
{
    struct weir_known_ring *known = weir_census_find(census, producer_id);
    if (known != NULL) {
        return known;
    }
    struct weir_known_ring *rings =
        weir_vector_grow(census->rings, &census->capacity, census->count + 1, sizeof *rings);
    if (rings == NULL) {
        return NULL;
    }
    census->rings = rings;
    rings[census->count] = (struct weir_known_ring){.producer_id = producer_id};
    return &rings[census->count++];
}

void weir_census_expect(const struct weir_census *census, struct weir_known_ring *known,
                        const struct weir_topic *topic, const struct weir_ring *ring)
{
    /* A ring that the last owner inherited drains frames that it skips, which no tail holds. */
    if (ring->identity.serial < census->first_serial) {
        return;
    }
    /* Within a window frames are stored in any order, so only whole ones can be asked for. */
    known->topic = topic;
    known->first = known->recorded.sequence + known->recorded.window;
    known->end = weir_max(known->first, ring->progress.sequence);
}

void weir_census_count(const struct weir_census *census, const uint8_t *record)
{
    struct weir_known_ring *known = weir_census_find(census, weir_record_producer(record));
    const uint64_t sequence = weir_record_sequence(record);
    if (known != NULL && sequence >= known->first && sequence < known->end) {
        known->in_tails++;
    }
}

uint64_t weir_census_shortfall(const struct weir_census *census, const struct weir_topic *topic)
{
    uint64_t shortfall = 0;
    for (size_t index = 0; index < census->count; index++) {
        const struct weir_known_ring *known = &census->rings[index];
        if (known->topic == topic) {
            shortfall += weir_less(known->end - known->first, known->in_tails);
        }
    }
    return shortfall;
}
