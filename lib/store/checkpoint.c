#include "store/checkpoint.h"

#include "log/sync.h"
#include "store/catalog.h"
#include "store/footprint.h"
#include "store/id_file.h"
#include "store/offsets.h"
#include "topic/durable_offsets.h"
#include "topic/placement.h"

static const struct weir_change no_change;

/* The offsets are drafted first and written last, so the catalog has all that they rely on. */
static int draft_metadata_files(struct weir_store *store, const struct weir_change *change,
                                struct weir_error *error)
{
    weir_offsets_encode(store, change, weir_metadata_file_draft(&store->offsets));
    weir_catalog_encode(store, change, weir_metadata_file_draft(&store->catalog));
    if (store->offsets.draft.has_failed || store->catalog.draft.has_failed) {
        return weir_fail_memory(error);
    }
    /* Before there are images, since a mirror could take offsets that count these ids. */
    const int code = weir_id_files_write(store, change, error);
    if (code < 0) {
        return code;
    }
    weir_lock(&store->image_lock);
    weir_metadata_file_finish(&store->offsets);
    weir_metadata_file_finish(&store->catalog);
    weir_unlock(&store->image_lock);
    return WEIR_OK;
}

static int write_metadata_file(struct weir_store *store, struct weir_metadata_file *metadata_file,
                               struct weir_error *error)
{
    return weir_metadata_file_write(metadata_file, &metadata_file->image, &store->storage->access,
                                    store->storage->directory, store->storage->path,
                                    &metadata_file->pair, error);
}

static void confirm_topic(struct weir_topic *topic)
{
    struct weir_registry *registry = topic->registry;
    uint32_t maintenance = 0;
    for (uint32_t partition = 0; partition < topic->partitions; partition++) {
        struct weir_log *log = weir_topic_log(topic, partition);
        const uint64_t durable = atomic_load(&log->durable);
        weir_log_confirm_checkpoint(log, &topic->pending_checkpoints[partition]);
        if (atomic_load(&log->durable) != durable) {
            weir_durable_offsets_note(registry);
        }
        maintenance |= weir_placement_confirm(topic, partition);
    }
    weir_storage_ask_maintenance(registry->storage,
                                 maintenance & atomic_load(&registry->storage->online));
    weir_topic_files_ask(&topic->quota.topic_files, WEIR_CHORE_TIDY);
}

/* Sets `is_durable` once either file of the `decisive` pair durably holds the new image. */
static int checkpoint(struct weir_store *store, const struct weir_change *change,
                      const struct weir_metadata_file *decisive, bool *is_durable,
                      struct weir_error *error)
{
    struct weir_storage *storage = store->storage;
    struct weir_error cause;
    const uint32_t edits = weir_work_begin_checkpoint(store->work);
    int code = draft_metadata_files(store, change, &cause);
    if (code == WEIR_OK) {
        code = write_metadata_file(store, &store->catalog, &cause);
        if (code == WEIR_OK) {
            weir_storage_set_upgraded(storage);
            code = write_metadata_file(store, &store->offsets, &cause);
        }
        *is_durable = decisive->pair.synced == decisive->generation;
    }
    if (*is_durable) {
        atomic_store(&store->has_tentative_images, false);
    }
    if (code == WEIR_OK) {
        weir_id_files_confirm(store, change);
    }
    weir_work_set_error(store->work, WEIR_BACKGROUND_CHECKPOINT, code, &cause);
    weir_footprint_charge(store);
    if (code == WEIR_OK) {
        for (uint32_t index = 0; index < store->registry->topic_count; index++) {
            confirm_topic(store->registry->topics[index]);
        }
        weir_work_confirm_checkpoint(store->work, edits);
        weir_storage_ask_maintenance(storage,
                                     weir_footprint_mirrors(store) & atomic_load(&storage->online));
    } else {
        weir_work_ask_checkpoint(store->work);
        for (uint32_t index = 0; index < store->registry->topic_count; index++) {
            weir_topic_files_announce(&store->registry->topics[index]->quota.topic_files);
        }
    }
    weir_work_announce_progress(store->work);
    return code < 0 ? weir_fail_with(error, &cause) : WEIR_OK;
}

int weir_checkpoint(struct weir_store *store, struct weir_error *error)
{
    weir_assert(weir_holds_rank(WEIR_RANK_CATALOG));
    bool is_durable = false;
    return checkpoint(store, &no_change, &store->offsets, &is_durable, error);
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

int weir_checkpoint_change(struct weir_store *store, const struct weir_change *change,
                           struct weir_error *error)
{
    weir_assert(weir_holds_rank(WEIR_RANK_CATALOG));
    const bool is_of_group = change->group != NULL || change->subscription != NULL;
    const struct weir_metadata_file *metadata_file =
        is_of_group ? &store->offsets : &store->catalog;
    const uint64_t written = metadata_file->pair.written;
    struct weir_error cause;
    bool is_durable = false;
    atomic_store(&store->has_tentative_images, true);
    weir_footprint_update(store);
    if (checkpoint(store, change, metadata_file, &is_durable, &cause) == WEIR_OK || is_durable) {
        return WEIR_OK;
    }
    if (change->undo != NULL) {
        change->undo(change->context);
        weir_footprint_update(store);
    }
    if (metadata_file->pair.written == written) {
        return weir_fail_with(error, &cause);
    }
    /* A file may hold the change all the same, so a newer image must outrank it. */
    (void)checkpoint(store, &no_change, metadata_file, &is_durable, NULL);
    return is_durable ? weir_fail_with(error, &cause)
                      : weir_checkpoint_fail_in_doubt(error, &cause);
}

static void drop_first_tombstone(void *context)
{
    struct weir_store *store = context;
    struct weir_tombstone *tombstone = store->tombstones;
    store->tombstones = tombstone->next;
    weir_sys_free(tombstone);
}

int weir_checkpoint_delete_topic(struct weir_store *store, const struct weir_topic *topic,
                                 struct weir_error *error)
{
    weir_assert(weir_holds_rank(WEIR_RANK_CATALOG));
    struct weir_tombstone *tombstone = weir_sys_allocate(sizeof *tombstone);
    if (tombstone == NULL) {
        return weir_fail_memory(error);
    }
    memcpy(tombstone->directory_name, topic->quota.topic_files.directory_name,
           sizeof tombstone->directory_name);
    tombstone->next = store->tombstones;
    store->tombstones = tombstone;
    return weir_checkpoint_change(
        store,
        &(struct weir_change){.topic = topic, .undo = drop_first_tombstone, .context = store},
        error);
}

int weir_checkpoint_mirror(struct weir_store *store, uint32_t broker, struct weir_error *error)
{
    weir_assert(!weir_holds_rank(WEIR_RANK_CATALOG));
    const struct weir_metadata_file *files[2] = {&store->catalog, &store->offsets};
    struct weir_pair *pairs = store->mirrors[broker];
    struct weir_encoder images[2] = {0};
    char place[WEIR_PATH_SIZE];
    if (!weir_storage_is_outside(store->storage, broker)) {
        return WEIR_OK;
    }
    /* Both at one moment, so that these offsets too rely on nothing that the catalog lacks. */
    weir_lock(&store->image_lock);
    const bool are_final = !atomic_load(&store->has_tentative_images);
    for (size_t at = 0; at < 2 && are_final; at++) {
        if (files[at]->image.size > 0 && pairs[at].generation != files[at]->generation) {
            weir_put_bytes(&images[at], files[at]->image.bytes, files[at]->image.size);
        }
    }
    weir_unlock(&store->image_lock);
    weir_storage_path(store->storage, broker, place);
    int code = images[0].has_failed || images[1].has_failed ? weir_fail_memory(error) : WEIR_OK;
    for (size_t at = 0; at < 2; at++) {
        if (code == WEIR_OK && images[at].size > 0) {
            code = weir_metadata_file_write(files[at], &images[at], &store->storage->access,
                                            weir_storage_broker_fd(store->storage, broker), place,
                                            &pairs[at], error);
        }
        weir_encoder_destroy(&images[at]);
    }
    return code;
}
