#include "store/catalog.h"

#include "base/name.h"
#include "broker/attach.h"
#include "format/identity.h"
#include "topic/placement.h"

#define ALL_BROKERS ((1U << WEIR_MAX_BROKERS) - 1)

static void encode_options(const struct weir_topic *topic, const struct weir_topic_options *options,
                           struct weir_encoder *encoder)
{
    weir_put_text(encoder, topic->name);
    weir_put(encoder, topic->quota.topic_files.topic_id);
    weir_put(encoder, options->partitions);
    weir_put(encoder, options->replicas);
    weir_put(encoder, options->when_full);
    weir_put(encoder, (uint32_t)options->priority);
    weir_put(encoder, options->segment_bytes);
    weir_put(encoder, options->segment_messages);
    weir_put(encoder, options->max_bytes);
    weir_put(encoder, options->reserve_bytes);
    weir_put(encoder, (uint64_t)options->max_age_ns);
    if (WEIR_FORMAT > 1) {
        weir_put(encoder, options->compression);
        weir_put(encoder, options->keep_per_key);
        weir_put(encoder, options->key_table_bytes);
        weir_put(encoder, options->dedup_ids);
    }
}

static void encode_topic(struct weir_topic *topic, const struct weir_change *change,
                         struct weir_encoder *encoder)
{
    struct weir_registry *registry = topic->registry;
    const struct weir_topic_options options =
        topic == change->topic ? *change->options
                               : weir_budget_options(registry->budget, &topic->quota);
    encode_options(topic, &options, encoder);
    weir_lock(&registry->lock);
    for (uint32_t partition = 0; partition < topic->partitions; partition++) {
        const struct weir_placement *placement = weir_placement_draft(topic, partition);
        weir_put(encoder, placement->drafted_current);
        weir_put(encoder, placement->drafted_placed & ~change->toggled_brokers);
    }
    weir_unlock(&registry->lock);
}

static void encode_topics(const struct weir_registry *registry, const struct weir_change *change,
                          struct weir_encoder *encoder)
{
    const struct weir_topic *deleted = change->options == NULL ? change->topic : NULL;
    weir_put(encoder, registry->topic_count - (deleted != NULL));
    for (uint32_t index = 0; index < registry->topic_count; index++) {
        if (registry->topics[index] != deleted) {
            encode_topic(registry->topics[index], change, encoder);
        }
    }
}

void weir_catalog_encode(struct weir_store *store, const struct weir_change *change,
                         struct weir_encoder *encoder)
{
    weir_assert(weir_holds_rank(WEIR_RANK_CATALOG));
    const uint32_t known = atomic_load(&store->storage->known) ^ change->toggled_brokers;
    const uint64_t budget_bytes =
        weir_max(atomic_load(&store->budget->total_bytes), store->budget->former_bytes);
    weir_put(encoder, change->budget_bytes != 0 ? change->budget_bytes : budget_bytes);
    weir_put_text(encoder, store->rings->choice);
    weir_put(encoder, known);
    weir_put(encoder, atomic_load(&store->storage->leaving) & known);
    for (uint32_t rest = known; rest != 0; rest &= rest - 1) {
        const struct weir_broker *broker = &store->storage->brokers[weir_bit_first(rest)];
        weir_put(encoder, broker->identity.uid);
        weir_put(encoder, atomic_load(&broker->flags));
        weir_put_text(encoder, broker->location);
    }
    encode_topics(store->registry, change, encoder);
    for (const struct weir_tombstone *tombstone = store->tombstones; tombstone != NULL;
         tombstone = tombstone->next) {
        weir_put_text(encoder, tombstone->directory_name);
    }
    weir_put_text(encoder, "");
}

void weir_catalog_encode_backup(const struct weir_backup_state *state, struct weir_encoder *encoder)
{
    weir_put(encoder, state->budget_bytes);
    weir_put_text(encoder, ""); /* the rings' directory */
    weir_put(encoder, weir_bit(state->broker_count) - 1);
    weir_put(encoder, 0); /* the brokers that are leaving */
    for (uint32_t id = 0; id < state->broker_count; id++) {
        weir_put(encoder, state->broker_uids[id]);
        weir_put(encoder, 0); /* its flags */
        weir_put_text(encoder, weir_inner_broker_of(id).name);
    }
    weir_put(encoder, state->topic_count);
    for (uint32_t index = 0; index < state->topic_count; index++) {
        const struct weir_backup_topic *saved = &state->topics[index];
        encode_options(saved->topic, &saved->options, encoder);
        /* Where each partition is current, and where it is placed. */
        for (uint32_t mask = 0; mask < 2 * saved->options.partitions; mask++) {
            weir_put(encoder, weir_bit(saved->options.replicas) - 1);
        }
    }
    weir_put_text(encoder, ""); /* the end of the tombstones */
}

static int fail_catalog(const struct weir_store *store, struct weir_error *error)
{
    return weir_fail(error, WEIR_E_DAMAGED, "%s/catalog.0 passes its checksum but makes no sense",
                     store->storage->path);
}

int weir_catalog_decode_brokers(struct weir_store *store, struct weir_decoder *decoder,
                                struct weir_error *error)
{
    weir_budget_set_total(store->budget, weir_get(decoder, UINT64_MAX / 2048), 0);
    char ring_choice[WEIR_PATH_SIZE];
    weir_get_text(decoder, ring_choice, sizeof ring_choice);
    weir_ring_directory_choose(store->rings, ring_choice);
    const uint32_t known = weir_get32(decoder, ALL_BROKERS);
    const uint32_t leaving = weir_get32(decoder, ALL_BROKERS);
    weir_storage_clear_brokers(store->storage);
    for (uint32_t rest = known; rest != 0; rest &= rest - 1) {
        const struct weir_identity identity = {.store_id = store->store_id,
                                               .uid = weir_get(decoder, UINT64_MAX),
                                               .id = weir_bit_first(rest)};
        const uint32_t flags = weir_get32(decoder, WEIR_BROKER_REMOVABLE);
        char location[WEIR_PATH_SIZE];
        weir_get_text(decoder, location, sizeof location);
        weir_storage_define_broker(store->storage, &identity, location, flags);
        weir_storage_set_leaving(store->storage, identity.id,
                                 (leaving & weir_bit(identity.id)) != 0);
    }
    return decoder->has_failed ? fail_catalog(store, error) : WEIR_OK;
}

static int decode_topic(struct weir_store *store, struct weir_decoder *decoder,
                        struct weir_error *error)
{
    char name[WEIR_NAME_SIZE];
    struct weir_topic_options options = {0};
    weir_get_text(decoder, name, sizeof name);
    const uint64_t id = weir_get(decoder, UINT64_MAX);
    options.partitions = weir_get32(decoder, UINT32_MAX);
    options.replicas = weir_get32(decoder, UINT32_MAX);
    options.when_full = weir_get32(decoder, UINT32_MAX);
    options.priority = (int32_t)weir_get32(decoder, UINT32_MAX);
    options.segment_bytes = weir_get(decoder, UINT64_MAX);
    options.segment_messages = weir_get(decoder, UINT64_MAX);
    options.max_bytes = weir_get(decoder, UINT64_MAX);
    options.reserve_bytes = weir_get(decoder, UINT64_MAX);
    options.max_age_ns = (int64_t)weir_get(decoder, INT64_MAX);
    if (weir_metadata_file_format(&store->catalog) > 1) {
        options.compression = weir_get32(decoder, UINT32_MAX);
        options.keep_per_key = weir_get32(decoder, UINT32_MAX);
        options.key_table_bytes = weir_get(decoder, UINT64_MAX);
        options.dedup_ids = weir_get(decoder, UINT64_MAX);
    }
    if (decoder->has_failed || weir_name_check(name, "topic", NULL) < 0 ||
        weir_topic_complete_options(&options, NULL) < 0 ||
        weir_topic_named(store->registry, name) != NULL ||
        weir_topic_with_id(store->registry, id) != NULL) {
        return fail_catalog(store, error);
    }
    struct weir_topic *topic = weir_topic_make(store->registry, name, id, &options);
    if (topic == NULL) {
        return weir_fail_memory(error);
    }
    weir_topic_enlist(topic);
    for (uint32_t partition = 0; partition < topic->partitions; partition++) {
        const uint32_t current =
            weir_get32(decoder, ALL_BROKERS) & atomic_load(&store->storage->known);
        const uint32_t placed =
            (weir_get32(decoder, ALL_BROKERS) & atomic_load(&store->storage->known)) | current;
        weir_placement_restore(topic, partition, current, placed);
    }
    return WEIR_OK;
}

int weir_catalog_decode_topics(struct weir_store *store, struct weir_decoder *decoder,
                               struct weir_error *error)
{
    int code = WEIR_OK;
    for (uint32_t left = weir_get32(decoder, WEIR_MAX_TOPICS); left > 0 && code == WEIR_OK;
         left--) {
        code = decode_topic(store, decoder, error);
    }
    for (struct weir_tombstone **link = &store->tombstones; code == WEIR_OK;
         link = &(*link)->next) {
        struct weir_tombstone read = {0};
        weir_get_text(decoder, read.directory_name, sizeof read.directory_name);
        if (read.directory_name[0] == '\0' || read.directory_name[0] == '.' ||
            strchr(read.directory_name, '/') != NULL) {
            break;
        }
        *link = weir_sys_allocate(sizeof read);
        if (*link == NULL) {
            return weir_fail_memory(error);
        }
        **link = read;
    }
    return code == WEIR_OK && decoder->has_failed ? fail_catalog(store, error) : code;
}
