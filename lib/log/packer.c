#include "log/packer.h"

#include <stdlib.h>

#include "base/hash.h"
#include "format/key_page.h"
#include "log/segment.h"
#include "os/file.h"
#include "os/vector.h"

/* What has not shrunk by an eighth after this much is given up. */
#define TRIAL_BYTES (4 * (uint64_t)WEIR_PACK_BYTES)
#define PAGES_AT_ONCE 64U

static bool has_form(const struct weir_packer *packer, uint32_t form)
{
    return (packer->segment->rewriting.form & form) != 0;
}

static void fail_packer(struct weir_packer *packer, int result)
{
    packer->result = packer->result == 0 ? result : packer->result;
}

void weir_packer_start(struct weir_packer *packer)
{
    packer->segment->used = WEIR_SEGMENT_HEADER;
    weir_index_start(&packer->index, packer->segment->capacity);
    if (has_form(packer, WEIR_FORM_DEFLATED)) {
        packer->deflater = weir_sys_allocate(weir_deflater_size());
        fail_packer(packer, packer->deflater == NULL ? -ENOMEM : 0);
    }
}

static bool make_out(struct weir_packer *packer, size_t size)
{
    uint8_t *out = size == 0 ? NULL : weir_vector_grow(packer->out, &packer->out_capacity, size, 1);
    packer->out = out == NULL ? packer->out : out;
    fail_packer(packer, out == NULL ? -ENOMEM : 0);
    return packer->result == 0;
}

static void write_all(struct weir_packer *packer, const void *bytes, size_t size, uint32_t position)
{
    for (uint32_t rest = packer->segment->present; rest != 0 && packer->result == 0;
         rest &= rest - 1) {
        packer->failed_broker = weir_bit_first(rest);
        packer->result = weir_file_write(packer->fds[packer->failed_broker], bytes, size, position);
    }
}

/* Returns the size of a file whose content ends there. */
static uint32_t check_fit(struct weir_packer *packer, uint64_t end)
{
    const uint32_t most = packer->segment->capacity;
    const uint32_t capacity = end > most ? UINT32_MAX : weir_segment_capacity_for((uint32_t)end);
    fail_packer(packer, capacity > most ? WEIR_PACKER_CRAMPED : 0);
    return capacity;
}

static void check_shrinking(struct weir_packer *packer)
{
    if (packer->must_shrink && packer->segment->used > packer->plain_bytes / 8 * 7) {
        fail_packer(packer, WEIR_PACKER_FUTILE);
    }
}

static void flush_pack(struct weir_packer *packer)
{
    struct weir_segment *segment = packer->segment;
    if (!make_out(packer, weir_pack_finish(&packer->writer))) {
        return;
    }
    const struct weir_pack_header *header = &packer->writer.header;
    const uint32_t position = segment->used;
    weir_index_note(&packer->index, (struct weir_record_place){header->first_index, position},
                    header->latest_ns);
    const uint32_t size =
        weir_pack_write(&packer->writer, packer->deflater, segment->salt, packer->out);
    segment->used += size;
    if (packer->plain_bytes >= TRIAL_BYTES) {
        check_shrinking(packer);
    }
    (void)check_fit(packer, segment->used);
    write_all(packer, packer->out, size, position);
}

static void note_key(struct weir_packer *packer, const struct weir_message *message)
{
    uint64_t *keys =
        weir_vector_grow(packer->keys, &packer->key_capacity, packer->key_count + 1, sizeof *keys);
    if (keys == NULL) {
        fail_packer(packer, -ENOMEM);
        return;
    }
    keys[packer->key_count++] = weir_key_entry(weir_hash_key(message->key, message->key_size),
                                               (uint32_t)(message->offset - packer->segment->base));
    packer->keys = keys;
}

void weir_packer_add(struct weir_packer *packer, const struct weir_message *message)
{
    if (weir_pack_is_full(&packer->writer, message)) {
        flush_pack(packer);
    }
    if (packer->result != 0) {
        return;
    }
    weir_pack_add(&packer->writer, message);
    if (message->kind != WEIR_KIND_GAP) {
        packer->segment->rewriting.messages++;
        packer->plain_bytes +=
            weir_pack_record_size(message) - WEIR_RECORD_HEAD + WEIR_BATCHED_HEAD;
    }
    if (message->key != NULL && has_form(packer, WEIR_FORM_KEYED)) {
        note_key(packer, message);
    }
}

static int compare_key_entries(const void *left, const void *right)
{
    const uint64_t left_entry = *(const uint64_t *)left;
    const uint64_t right_entry = *(const uint64_t *)right;
    return (left_entry > right_entry) - (left_entry < right_entry);
}

static void write_key_pages(struct weir_packer *packer)
{
    const struct weir_segment *segment = packer->segment;
    if (packer->key_count > 0) {
        qsort(packer->keys, packer->key_count, sizeof *packer->keys, compare_key_entries);
    }
    for (uint32_t first = 0;
         first < segment->key_pages && make_out(packer, (size_t)PAGES_AT_ONCE * WEIR_KEY_PAGE);
         first += PAGES_AT_ONCE) {
        const size_t count = (size_t)weir_min(segment->key_pages - first, PAGES_AT_ONCE);
        for (uint32_t page = 0; page < count; page++) {
            weir_key_page_write(packer->out + (size_t)page * WEIR_KEY_PAGE, segment->salt,
                                first + page, packer->keys, packer->key_count);
        }
        write_all(packer, packer->out, count * WEIR_KEY_PAGE,
                  segment->used + first * WEIR_KEY_PAGE);
    }
}

static void write_ends(struct weir_packer *packer)
{
    const struct weir_segment *segment = packer->segment;
    const struct weir_summary summary = {segment->used, segment->rewriting.span,
                                         segment->last_append_ns};
    uint8_t bytes[WEIR_FOOTER_MOST];
    const uint32_t size = weir_footer_encode(bytes, &packer->index, &summary, segment->salt);
    write_all(packer, bytes, size, segment->capacity - size);
    weir_segment_encode_header(packer->log, segment, bytes);
    write_all(packer, bytes, WEIR_SEGMENT_HEADER, 0);
}

void weir_packer_finish(struct weir_packer *packer)
{
    struct weir_segment *segment = packer->segment;
    flush_pack(packer);
    check_shrinking(packer);
    segment->key_pages = has_form(packer, WEIR_FORM_KEYED) ? weir_key_pages(packer->key_count) : 0;
    const uint32_t capacity =
        check_fit(packer, segment->used + (uint64_t)segment->key_pages * WEIR_KEY_PAGE);
    if (packer->result != 0) {
        return;
    }
    segment->capacity = capacity;
    segment->rewriting.plain_kib = (uint32_t)weir_min(packer->plain_bytes / WEIR_KIB, UINT32_MAX);
    segment->latest_ns = packer->index.latest_ns;
    segment->has_latest = true;
    segment->is_known = true;
    write_key_pages(packer);
    write_ends(packer);
}

void weir_packer_destroy(struct weir_packer *packer)
{
    weir_pack_writer_destroy(&packer->writer);
    weir_sys_free(packer->deflater);
    weir_sys_free(packer->out);
    weir_sys_free(packer->keys);
}
