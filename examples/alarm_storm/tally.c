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
    entry->has_major = entry->has_major || alarm->is_major;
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

uint64_t tally_hidden_escalations(const struct tally *received, const struct tally *published)
{
    uint64_t hidden = 0;
    for (size_t index = 0; index < published->entries; index++) {
        const struct tally_entry got = received->keys[index];
        const struct tally_entry sent = published->keys[index];
        hidden += got.count == sent.count && sent.has_major && !got.has_major;
    }
    return hidden;
}

/* In a fleet, every device has as many keys, and they lie together. */
static struct tally_entry sum_device(const struct tally *tally, const struct source *source,
                                     uint32_t device)
{
    const size_t entries = tally->entries / source->devices;
    struct tally_entry sum = {0};
    for (size_t index = device * entries; index < (device + 1) * entries; index++) {
        sum.count += tally->keys[index].count;
        if (tally->keys[index].last_number > sum.last_number) {
            sum.last_number = tally->keys[index].last_number;
        }
    }
    return sum;
}

struct flood_losses tally_flood_losses(const struct tally *received, const struct tally *raised,
                                       const struct source *source)
{
    struct flood_losses losses = {0};
    for (uint32_t device = 0; device < source->devices; device++) {
        const struct tally_entry got = sum_device(received, source, device);
        const struct tally_entry sent = sum_device(raised, source, device);
        const uint32_t lost = sent.count > got.count ? sent.count - got.count : 0;
        if (device < source->flooders) {
            losses.flood_alarms += sent.count;
            losses.flood_alarms_lost += lost;
            losses.flooders_without_newest += got.last_number != sent.last_number;
        } else if (sent.count > 0) {
            losses.quiet_alarms += sent.count;
            losses.quiet_alarms_lost += lost;
            losses.quiet_devices++;
            losses.quiet_devices_with_loss += lost > 0;
            losses.quiet_devices_silenced += got.count == 0;
        }
    }
    return losses;
}
