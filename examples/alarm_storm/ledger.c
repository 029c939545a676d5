#include "ledger.h"

#include <stdlib.h>

bool ledger_open(struct ledger *ledger, const struct source *source, bool is_folding)
{
    *ledger =
        (struct ledger){.entries = (size_t)source->keys * SEVERITY_COUNT, .is_folding = is_folding};
    ledger->keys = calloc(ledger->entries, sizeof *ledger->keys);
    ledger->device_last_numbers =
        calloc((size_t)source->devices * SEVERITY_COUNT, sizeof *ledger->device_last_numbers);
    return ledger->keys != NULL && ledger->device_last_numbers != NULL;
}

void ledger_close(struct ledger *ledger)
{
    free(ledger->keys);
    free(ledger->device_last_numbers);
}

void ledger_enter(struct ledger *ledger, const struct alarm *alarm, uint32_t count)
{
    struct ledger_entry *entry = &ledger->keys[alarm->key * SEVERITY_COUNT + alarm->severity];
    uint32_t *device_last =
        &ledger->device_last_numbers[alarm->device * SEVERITY_COUNT + alarm->severity];
    if (alarm->number <= (ledger->is_folding ? entry->last_number : *device_last)) {
        ledger->out_of_order++;
    }
    entry->count += count;
    entry->last_number = alarm->number;
    *device_last = alarm->number;
}

uint64_t ledger_mismatches(const struct ledger *received, const struct ledger *published,
                           bool has_losses)
{
    uint64_t mismatches = 0;
    for (size_t index = 0; index < published->entries; index++) {
        const struct ledger_entry got = received->keys[index];
        const struct ledger_entry sent = published->keys[index];
        const bool is_whole = got.count == sent.count && got.last_number == sent.last_number;
        if (!is_whole && !(has_losses && got.count < sent.count)) {
            mismatches++;
        }
    }
    return mismatches;
}
