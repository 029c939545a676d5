#include "tally.h"

#include <stdlib.h>

bool tally_open(struct tally *tally, const struct source *source, bool is_folding)
{
    *tally =
        (struct tally){.entries = (size_t)source->keys * SEVERITY_COUNT, .is_folding = is_folding};
    tally->keys = calloc(tally->entries, sizeof *tally->keys);
    tally->device_last_numbers =
        calloc((size_t)source->devices * SEVERITY_COUNT, sizeof *tally->device_last_numbers);
    return tally->keys != NULL && tally->device_last_numbers != NULL;
}

void tally_close(struct tally *tally)
{
    free(tally->keys);
    free(tally->device_last_numbers);
}

void tally_add(struct tally *tally, const struct alarm *alarm, uint32_t count)
{
    struct tally_entry *entry = &tally->keys[alarm->key * SEVERITY_COUNT + alarm->severity];
    uint32_t *device_last =
        &tally->device_last_numbers[alarm->device * SEVERITY_COUNT + alarm->severity];
    if (alarm->number <= (tally->is_folding ? entry->last_number : *device_last)) {
        tally->out_of_order++;
    }
    entry->count += count;
    entry->last_number = alarm->number;
    *device_last = alarm->number;
}

uint64_t tally_mismatches(const struct tally *received, const struct tally *published,
                          bool has_losses)
{
    uint64_t mismatches = 0;
    for (size_t index = 0; index < published->entries; index++) {
        const struct tally_entry got = received->keys[index];
        const struct tally_entry sent = published->keys[index];
        const bool is_whole = got.count == sent.count && got.last_number == sent.last_number;
        if (!is_whole && !(has_losses && got.count < sent.count)) {
            mismatches++;
        }
    }
    return mismatches;
}
