#include "group/commit.h"

#include "base/bytes.h"
#include "base/crc32c.h"

#define MOST_OFFSET (UINT64_C(1) << 62U)

uint32_t weir_commit_attempts(const struct weir_commit *commit, uint64_t offset)
{
    for (uint32_t at = 0; at < WEIR_FAILED_MESSAGES; at++) {
        if (commit->failed[at].attempts > 0 && commit->failed[at].offset == offset) {
            return commit->failed[at].attempts;
        }
    }
    return 0;
}

void weir_commit_set_attempts(struct weir_commit *commit, uint64_t offset, uint32_t attempts)
{
    struct weir_failed_message *chosen = commit->failed;
    for (struct weir_failed_message *failed = chosen;
         failed < commit->failed + WEIR_FAILED_MESSAGES; failed++) {
        if (failed->attempts > 0 && failed->offset == offset) {
            chosen = failed;
            break;
        }
        if (chosen->attempts > 0 && (failed->attempts == 0 || failed->offset < chosen->offset)) {
            chosen = failed;
        }
    }
    *chosen = (struct weir_failed_message){offset, attempts};
}

uint64_t weir_commit_reach(const struct weir_commit *commit)
{
    uint64_t reach = weir_max(commit->offset, commit->on_trial);
    for (uint32_t at = 0; at < WEIR_FAILED_MESSAGES; at++) {
        if (commit->failed[at].attempts > 0 && commit->failed[at].offset < MOST_OFFSET) {
            reach = weir_max(reach, commit->failed[at].offset + 1);
        }
    }
    return reach;
}

size_t weir_commit_slot_at(uint32_t partition, uint32_t version)
{
    return (2 * (size_t)partition + version % 2) * WEIR_COMMIT_SLOT;
}

static uint8_t *commit_slot(const struct weir_mapped *file, uint32_t partition, uint32_t version)
{
    const size_t at = weir_commit_slot_at(partition, version);
    return file->memory == NULL || at + WEIR_COMMIT_SLOT > file->size ? NULL : file->memory + at;
}

static uint32_t slot_checksum(const uint8_t *slot, uint32_t partition)
{
    return weir_crc32c(partition ^ weir_load32(slot + 4), slot + 8, WEIR_COMMIT_SLOT - 8);
}

void weir_commit_fill_slot(const struct weir_commit *commit, uint8_t *slot, uint32_t partition)
{
    weir_store32(slot + 4, commit->version);
    weir_store64(slot + 8, commit->offset);
    weir_store64(slot + 16, commit->delivered);
    weir_store64(slot + 24, commit->on_trial);
    weir_store32(slot + 32, commit->flags);
    for (size_t at = 0; at < WEIR_FAILED_MESSAGES; at++) {
        weir_store64(slot + 40 + 8 * at, commit->failed[at].offset);
        weir_store32(slot + 72 + 4 * at, commit->failed[at].attempts);
    }
    weir_store32(slot, slot_checksum(slot, partition));
}

void weir_commit_save(const struct weir_commit *commit, const struct weir_mapped *file,
                      uint32_t partition)
{
    uint8_t *slot = commit_slot(file, partition, commit->version);
    if (slot != NULL) {
        weir_commit_fill_slot(commit, slot, partition);
    }
}

void weir_commit_restore(struct weir_commit *commit, const struct weir_mapped *file,
                         uint32_t partition)
{
    for (uint32_t side = 0; side < 2; side++) {
        const uint8_t *slot = commit_slot(file, partition, side);
        if (slot == NULL || weir_load32(slot) != slot_checksum(slot, partition) ||
            (int32_t)(weir_load32(slot + 4) - commit->version) <= 0 ||
            (weir_load64(slot + 8) | weir_load64(slot + 16) | weir_load64(slot + 24)) >=
                MOST_OFFSET) {
            continue;
        }
        commit->version = weir_load32(slot + 4);
        commit->offset = weir_load64(slot + 8);
        commit->delivered = weir_load64(slot + 16);
        commit->on_trial = weir_load64(slot + 24);
        commit->flags = weir_load32(slot + 32);
        for (size_t at = 0; at < WEIR_FAILED_MESSAGES; at++) {
            commit->failed[at] = (struct weir_failed_message){weir_load64(slot + 40 + 8 * at),
                                                              weir_load32(slot + 72 + 4 * at)};
        }
    }
}

void weir_commit_encode(const struct weir_commit *commit, struct weir_encoder *encoder)
{
    weir_put(encoder, commit->version);
    weir_put(encoder, commit->offset);
    weir_put(encoder, commit->delivered);
    weir_put(encoder, commit->on_trial);
    weir_put(encoder, commit->flags);
    for (uint32_t at = 0; at < WEIR_FAILED_MESSAGES; at++) {
        weir_put(encoder, commit->failed[at].attempts);
        if (commit->failed[at].attempts > 0) {
            weir_put(encoder, commit->failed[at].offset);
        }
    }
}

void weir_commit_decode(struct weir_commit *commit, struct weir_decoder *decoder)
{
    commit->version = weir_get32(decoder, UINT32_MAX);
    commit->offset = weir_get(decoder, MOST_OFFSET);
    commit->delivered = weir_get(decoder, MOST_OFFSET);
    commit->on_trial = weir_get(decoder, MOST_OFFSET);
    commit->flags = weir_get32(decoder, UINT32_MAX);
    for (uint32_t at = 0; at < WEIR_FAILED_MESSAGES; at++) {
        commit->failed[at].attempts = weir_get32(decoder, UINT32_MAX);
        commit->failed[at].offset =
            commit->failed[at].attempts > 0 ? weir_get(decoder, UINT64_MAX) : 0;
    }
}
