#include "balancer/checkpoint.h"

#include <inttypes.h>

#include "balancer/bulletin.h"
#include "log/sync.h"

static uint32_t mirrors_of(const struct weir_balancer *balancer)
{
    uint32_t mirrors = 0;
    for (uint32_t rest = balancer->known; rest != 0; rest &= rest - 1) {
        const uint32_t broker = weir_bit_first(rest);
        mirrors |= balancer->brokers[broker].location[0] == '/' ? weir_bit(broker) : 0;
    }
    return mirrors;
}

static int record(struct weir_balancer *balancer, struct weir_document *document,
                  void (*encode)(struct weir_balancer *, struct weir_encoder *),
                  struct weir_error *error)
{
    encode(balancer, weir_document_draft(document));
    if (document->draft.has_failed) {
        return weir_fail_memory(error);
    }
    weir_lock(&balancer->lock);
    weir_document_finish(document);
    weir_unlock(&balancer->lock);
    return WEIR_OK;
}

static int write_document(struct weir_balancer *balancer, struct weir_document *document,
                          struct weir_error *error)
{
    return weir_document_write(document->name, &document->image, &balancer->site.access,
                               balancer->directory, balancer->path, &document->pair, error);
}

static void confirm_topic(struct weir_topic *topic)
{
    struct weir_balancer *balancer = topic->balancer;
    uint32_t chores = 0;
    for (uint32_t partition = 0; partition < topic->partitions; partition++) {
        struct weir_log *log = weir_topic_log(topic, partition);
        struct weir_placement *placement = &topic->placements[partition];
        const uint64_t durable = log->durable;
        weir_log_recorded(log, &topic->pledges[partition]);
        if (log->durable != durable) {
            weir_bulletin_note(balancer);
        }
        weir_lock(&balancer->lock);
        placement->recorded_current = placement->drafted_current;
        placement->maybe_current = placement->drafted_current;
        placement->recorded_placed = placement->drafted_placed;
        chores |= placement->placed & ~log->current;
        weir_unlock(&balancer->lock);
    }
    weir_site_give_chores(&balancer->site, chores & balancer->site.online);
    if (topic->is_stuck) {
        weir_site_wake(&balancer->site, WEIR_SLOT_TENDER);
    }
    weir_topic_announce(topic);
}

static void charge_metadata(struct weir_balancer *balancer)
{
    const uint64_t places = 1 + weir_bit_count(mirrors_of(balancer));
    const uint64_t bytes =
        2 * places * (balancer->catalog.pair.file_bytes + balancer->offsets.pair.file_bytes) +
        3 * (uint64_t)WEIR_BLOCK * weir_bit_count(balancer->known) +
        weir_whole_blocks(balancer->offsets.image.size); /* the bulletin is never larger */
    weir_budget_charge(&balancer->budget, NULL, (int64_t)(bytes - balancer->metadata_bytes));
    balancer->metadata_bytes = bytes;
}

/* Sets `has_landed` once one file of the `decisive` document durably says what memory says. */
static int checkpoint(struct weir_balancer *balancer, const struct weir_document *decisive,
                      bool *has_landed, struct weir_error *error)
{
    struct weir_site *site = &balancer->site;
    struct weir_error cause;
    site->wants_checkpoint = false;
    balancer->has_edits = false;
    const uint32_t edits = balancer->edits;
    /* The marks are taken first and written last: what they count on is then in the catalog. */
    int code = record(balancer, &balancer->offsets, weir_offsets_encode, &cause);
    if (code == WEIR_OK &&
        (code = record(balancer, &balancer->catalog, weir_catalog_encode, &cause)) == WEIR_OK) {
        code = write_document(balancer, &balancer->catalog, &cause);
        code = code < 0 ? code : write_document(balancer, &balancer->offsets, &cause);
        *has_landed = decisive->pair.synced == decisive->generation;
    }
    if (*has_landed) {
        balancer->has_tentative_images = false;
    }
    weir_balancer_note(balancer, WEIR_TROUBLE_CHECKPOINT, code, &cause);
    charge_metadata(balancer);
    if (code == WEIR_OK) {
        for (uint32_t index = 0; index < balancer->topic_count; index++) {
            confirm_topic(balancer->topics[index]);
        }
        balancer->recorded_edits = edits;
        weir_site_give_chores(site, mirrors_of(balancer) & site->online);
        weir_bell_ring(&site->room, site->waiters);
    } else {
        weir_site_ask_checkpoint(site);
    }
    weir_event_raise(&balancer->progress);
    return code < 0 ? weir_fail_with(error, &cause) : WEIR_OK;
}

int weir_checkpoint(struct weir_balancer *balancer, struct weir_error *error)
{
    bool has_landed = false;
    return checkpoint(balancer, &balancer->offsets, &has_landed, error);
}

int weir_checkpoint_fail_in_doubt(struct weir_error *error, const struct weir_error *cause)
{
    if (cause->code == WEIR_E_IN_DOUBT) {
        return weir_fail_with(error, cause);
    }
    weir_error_set(error, WEIR_E_IN_DOUBT, "the change may or may not last: %s", cause->text);
    if (error != NULL) {
        error->system_code = cause->system_code;
    }
    return WEIR_E_IN_DOUBT;
}

int weir_checkpoint_change(struct weir_balancer *balancer, const struct weir_document *document,
                           weir_undo_fn *undo, void *context, struct weir_error *error)
{
    const uint64_t written = document->pair.written;
    struct weir_error cause;
    bool has_landed = false;
    balancer->has_tentative_images = true;
    if (checkpoint(balancer, document, &has_landed, &cause) == WEIR_OK || has_landed) {
        return WEIR_OK;
    }
    undo(context);
    if (document->pair.written == written) {
        return weir_fail_with(error, &cause);
    }
    /* A file holds the change and only its sync failed, so a newer image must outrank it. */
    (void)checkpoint(balancer, document, &has_landed, NULL);
    return has_landed ? weir_fail_with(error, &cause)
                      : weir_checkpoint_fail_in_doubt(error, &cause);
}

int weir_checkpoint_claim(struct weir_balancer *balancer, struct weir_share *share, uint64_t bytes,
                          bool keeps, struct weir_error *error)
{
    int code = weir_budget_claim(&balancer->budget, share, bytes, keeps);
    for (uint32_t tries = 0; code == WEIR_E_AGAIN && tries < 64; tries++) {
        code = weir_checkpoint(balancer, error);
        if (code < 0) {
            return code;
        }
        code = weir_budget_claim(&balancer->budget, share, bytes, keeps);
    }
    return code == WEIR_OK ? code
                           : weir_fail(error, WEIR_E_FULL,
                                       "the budget of %s has no room for %" PRIu64 " more bytes",
                                       balancer->path, bytes);
}

static int mirror_document(struct weir_balancer *balancer, const struct weir_document *document,
                           uint32_t broker, struct weir_pair *pair, struct weir_error *error)
{
    struct weir_encoder image = {0};
    char place[WEIR_PATH_SIZE];
    weir_lock(&balancer->lock);
    if (balancer->brokers[broker].location[0] == '/' && document->image.size > 0 &&
        pair->generation != document->generation && !balancer->has_tentative_images) {
        weir_put_bytes(&image, document->image.bytes, document->image.size);
    }
    weir_unlock(&balancer->lock);
    if (image.size == 0) {
        return image.has_failed ? weir_fail_memory(error) : WEIR_OK;
    }
    weir_site_path(&balancer->site, broker, place);
    const int code =
        weir_document_write(document->name, &image, &balancer->site.access,
                            balancer->site.volumes[broker].directory, place, pair, error);
    weir_encoder_destroy(&image);
    return code;
}

int weir_checkpoint_mirror(struct weir_balancer *balancer, uint32_t broker,
                           struct weir_error *error)
{
    struct weir_pair *pairs = balancer->mirrors[broker];
    const int code = mirror_document(balancer, &balancer->catalog, broker, &pairs[0], error);
    return code < 0 ? code
                    : mirror_document(balancer, &balancer->offsets, broker, &pairs[1], error);
}
