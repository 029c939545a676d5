#include "log/ids.h"

#include "base/crc32c.h"
#include "base/siphash.h"

/* So many digests are made at once, while their buckets are being fetched. */
#define LEAST_DIGESTS 8U
#define MOST_DIGESTS 64U
#define DIGEST_BYTES 12U

/* Field by field: copying a struct that was just built would wait for each hash in turn. */
static inline void digest(const struct weir_log *log, const struct weir_extras *extras,
                          uint64_t offset, struct weir_id *id)
{
    const struct weir_wide key = {log->topic_files->topic_id, 0};
    const struct weir_wide hash =
        extras->id == NULL ? key : weir_siphash(key, extras->id, extras->id_size);
    id->high = extras->id == NULL ? 0 : hash.first | 1U;
    id->low = (uint32_t)hash.second;
    id->offset = offset;
}

static uint64_t oldest_number(const struct weir_ids *ids)
{
    return weir_less(ids->count, ids->table.size);
}

bool weir_ids_init(struct weir_log *log, uint32_t dedup_ids)
{
    return weir_id_table_init(&log->ids.table, dedup_ids);
}

void weir_ids_exchange(struct weir_log *log, struct weir_id_table *table)
{
    struct weir_ids *ids = &log->ids;
    weir_lock(&log->lock);
    const struct weir_id_table former = ids->table;
    weir_id_table_restart(table, weir_less(ids->count, weir_min(former.size, table->size)));
    while (table->next < ids->count) {
        weir_id_table_add(table, weir_id_table_at(&former, table->next));
    }
    weir_lock(&log->marks.lock);
    ids->table = *table;
    weir_unlock(&log->marks.lock);
    weir_unlock(&log->lock);
    *table = former;
}

static void digest_entries(const struct weir_log *log, const struct weir_append *append,
                           uint32_t first, uint32_t count, struct weir_id *digests)
{
    const struct weir_id_table *table = &log->ids.table;
    const uint64_t offset = atomic_load(&log->end) + first;
    for (uint32_t at = 0; at < count; at++) {
        const uint8_t *body = weir_entry_body(append, &append->entries[first + at]);
        const struct weir_extras extras =
            weir_extras_read(body + WEIR_BODY_HEAD + weir_load16(body + 4), weir_load16(body + 6));
        digest(log, &extras, offset + at, &digests[at]);
        weir_prefetch((const uint8_t *)weir_id_table_bucket(table, &digests[at]), true);
    }
}

struct weir_verdict weir_ids_screen(struct weir_log *log, const struct weir_append *append)
{
    struct weir_id_table *table = &log->ids.table;
    struct weir_id digests[MOST_DIGESTS];
    struct weir_verdict verdict = {0};
    weir_assert(weir_holds(&log->lock) && table->next == log->ids.count);
    weir_assert(!weir_append_has_unlisted(append));
    for (uint32_t at = 0, count = 0;
         verdict.count < append->count && table->next - log->ids.count < table->slack;
         verdict.count++, at++) {
        if (at == count) {
            /* Few at first, since those after a change of the verdict are made again. */
            count = (uint32_t)weir_min(weir_min(LEAST_DIGESTS + 4 * verdict.count, MOST_DIGESTS),
                                       append->count - verdict.count);
            at = 0;
            digest_entries(log, append, verdict.count, count, digests);
        }
        const bool is_duplicate = digests[at].high != 0 && weir_id_table_has(table, &digests[at]);
        if (verdict.count > 0 && is_duplicate != verdict.are_duplicates) {
            break;
        }
        verdict.are_duplicates = is_duplicate;
        if (digests[at].high != 0 && !is_duplicate) {
            weir_id_table_add(table, &digests[at]);
        }
    }
    return verdict;
}

static void count_proposals(struct weir_log *log)
{
    weir_lock(&log->marks.lock);
    log->ids.count = log->ids.table.next;
    weir_unlock(&log->marks.lock);
}

void weir_ids_settle(struct weir_log *log, uint64_t end)
{
    struct weir_id_table *table = &log->ids.table;
    while (table->next > log->ids.count &&
           weir_id_table_at(table, table->next - 1)->offset >= end) {
        weir_id_table_take_back(table);
    }
    count_proposals(log);
}

void weir_ids_note(struct weir_log *log, const struct weir_extras *extras, uint64_t offset)
{
    if (extras->id != NULL) {
        struct weir_id id;
        digest(log, extras, offset, &id);
        weir_id_table_add(&log->ids.table, &id);
        count_proposals(log);
    }
}

void weir_ids_forget_from(struct weir_log *log, uint64_t offset)
{
    struct weir_id_table *table = &log->ids.table;
    weir_lock(&log->marks.lock);
    while (table->size != 0 && table->next > 0) {
        struct weir_id *id = weir_id_table_at(table, table->next - 1);
        if (id->high == 0 || id->offset < offset) {
            break;
        }
        weir_id_table_take_back(table);
        /* Its place is now that of an id which it has pushed out. */
        id->high = 0;
    }
    log->ids.count = table->next;
    weir_unlock(&log->marks.lock);
}

void weir_ids_forget_all(struct weir_log *log)
{
    weir_lock(&log->marks.lock);
    log->ids.count += log->ids.table.size;
    weir_id_table_restart(&log->ids.table, log->ids.count);
    weir_unlock(&log->marks.lock);
}

uint64_t weir_ids_count_below(const struct weir_log *log, uint64_t offset)
{
    weir_assert(weir_holds(&log->marks.lock));
    uint64_t low = oldest_number(&log->ids);
    for (uint64_t high = log->ids.count; low < high;) {
        const uint64_t middle = low + (high - low) / 2;
        const struct weir_id *id = weir_id_table_at(&log->ids.table, middle);
        if (id->high == 0 || id->offset < offset) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

/* A saved id ends with its number XOR this. */
static uint32_t sum_of_digest(const struct weir_log *log, const uint8_t *saved)
{
    const uint64_t words[2] = {htole64(weir_load64(saved)), htole64(weir_load32(saved + 8))};
    return ~weir_crc32c_words(log->topic_files->storage->has_fast_crc, ~log->partition,
                              (const uint8_t *)words, sizeof words);
}

void weir_ids_save(struct weir_log *log, uint64_t first, size_t count, uint8_t *out)
{
    const struct weir_id_table *table = &log->ids.table;
    memset(out, 0, count * WEIR_SAVED_ID);
    weir_lock(&log->marks.lock);
    weir_assert(first + count <= log->ids.count);
    for (uint64_t at = weir_less(oldest_number(&log->ids), first); at < count; at++) {
        const struct weir_id *id = weir_id_table_at(table, first + at);
        weir_store64(out + at * WEIR_SAVED_ID, id->high);
        weir_store32(out + at * WEIR_SAVED_ID + 8, id->low);
    }
    weir_unlock(&log->marks.lock);
    for (size_t at = 0; at < count; at++, out += WEIR_SAVED_ID) {
        weir_store32(out + DIGEST_BYTES, (uint32_t)(first + at) ^ sum_of_digest(log, out));
    }
}

void weir_ids_restart(struct weir_log *log, uint64_t number)
{
    weir_assert(!atomic_load(&log->is_loaded));
    weir_id_table_restart(&log->ids.table, number);
    log->ids.count = number;
}

size_t weir_ids_restore(struct weir_log *log, const uint8_t *saved, size_t count, uint32_t file_ids)
{
    struct weir_ids *ids = &log->ids;
    size_t damaged = 0;
    for (; count > 0; count--, saved += WEIR_SAVED_ID) {
        const uint32_t check = weir_load32(saved + DIGEST_BYTES);
        const uint32_t ahead = (check ^ sum_of_digest(log, saved)) - (uint32_t)ids->count;
        const struct weir_id id = {.high = ahead == 0 ? weir_load64(saved) : 0,
                                   .low = weir_load32(saved + 8)};
        /*
         * A checkpoint that was cut short may have put the id of a later lap in its place. Zeros,
         * as a lost file reads, must not pass for one.
         */
        damaged += ahead % file_ids != 0 || ahead > INT32_MAX || (ahead != 0 && check == 0);
        weir_id_table_add(&ids->table, &id);
        ids->count++;
    }
    ids->saved = ids->count;
    return damaged;
}
