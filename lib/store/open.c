#include "store/open.h"

#include <stdio.h>

#include "broker/attach.h"
#include "broker/identity.h"
#include "os/file.h"
#include "store/catalog.h"
#include "store/checkpoint.h"
#include "store/footprint.h"
#include "store/recover.h"

#define DEFAULT_BUDGET WEIR_GIB

static int read_metadata_files(struct weir_store *store, int directory, const char *place,
                               struct weir_pair *catalog, struct weir_pair *offsets,
                               struct weir_reporter *reporter, struct weir_error *error)
{
    store->catalog.store_id = store->store_id;
    int code = weir_metadata_file_read(&store->catalog, directory, place, catalog, reporter, error);
    store->offsets.store_id = store->catalog.store_id;
    if (code >= 0) {
        code = weir_metadata_file_read(&store->offsets, directory, place, offsets, reporter, error);
    }
    store->store_id = store->offsets.store_id;
    const bool has_any = code >= 0 && (catalog->written != 0 || offsets->written != 0);
    if (has_any && !store->storage->is_read_only) {
        code = weir_metadata_file_sync(store->catalog.name, directory, place, error);
        if (code == WEIR_OK) {
            code = weir_metadata_file_sync(store->offsets.name, directory, place, error);
        }
    }
    return code < 0 ? code : WEIR_OK;
}

/* Without a catalog, a directory's identity file is what says that it is a broker. */
static int discover_broker(struct weir_store *store, const char *location, struct weir_error *error)
{
    struct weir_identity identity = {0};
    struct weir_pair pairs[2];
    const int sound = weir_storage_identify(store->storage, location, &identity, error);
    if (sound <= 0) {
        return sound;
    }
    if (store->store_id != 0 && store->store_id != identity.store_id) {
        return weir_fail(error, WEIR_E_EXISTS, "%s is a broker of another store", location);
    }
    store->store_id = identity.store_id;
    weir_storage_define_broker(store->storage, &identity, location, 0);
    const int directory = weir_directory_open(store->storage->directory, location);
    if (directory < 0) {
        return weir_fail_system(error, directory, "cannot open the broker %s", location);
    }
    const int code =
        read_metadata_files(store, directory, location, &pairs[0], &pairs[1], NULL, error);
    weir_sys_close(directory);
    return code;
}

struct discovery {
    struct weir_store *store;
    struct weir_error *error;
    int code;
};

static int discover_subdirectory(void *context, int directory, const char *name)
{
    struct discovery *discovery = context;
    struct stat status;
    const int result = weir_sys_stat(directory, name, &status);
    if (result == 0 && S_ISDIR(status.st_mode) && strcmp(name, "lost+found") != 0) {
        discovery->code = discover_broker(discovery->store, name, discovery->error);
    }
    return result < 0 && result != -ENOENT ? result : discovery->code < 0;
}

static int discover_brokers(struct weir_store *store, const struct weir_bus_options *options,
                            struct weir_error *error)
{
    struct discovery discovery = {store, error, WEIR_OK};
    const int result =
        weir_directory_list(store->storage->directory, ".", discover_subdirectory, &discovery);
    if (result < 0) {
        return weir_fail_system(error, result, "cannot list %s", store->storage->path);
    }
    for (size_t at = 0; at < options->broker_count && discovery.code == WEIR_OK; at++) {
        char location[WEIR_PATH_SIZE];
        discovery.code = weir_storage_locate(store->storage, options->brokers[at], location, error);
        if (discovery.code == WEIR_OK) {
            discovery.code = discover_broker(store, location, error);
        }
    }
    return discovery.code;
}

static void undo_brokers(struct weir_store *store)
{
    for (uint32_t rest = atomic_load(&store->storage->known); rest != 0; rest &= rest - 1) {
        const char *location = store->storage->brokers[weir_bit_first(rest)].location;
        const int directory = weir_directory_open(store->storage->directory, location);
        if (directory >= 0) {
            (void)weir_identity_remove(directory);
            weir_sys_close(directory);
        }
        if (location[0] != '/') {
            (void)weir_directory_remove(store->storage->directory, location);
        }
    }
}

static int sync_parent(const struct weir_store *store, struct weir_error *error)
{
    const int result = weir_directory_sync(store->storage->directory, "..");
    return result < 0 && result != -EACCES
               ? weir_fail_system(error, result, "cannot sync the parent of %s",
                                  store->storage->path)
               : WEIR_OK;
}

static int create_broker(struct weir_store *store, const char *location, struct weir_error *error)
{
    const int id = weir_storage_create_broker(store->storage, store->store_id, location, 0, error);
    if (id >= 0) {
        weir_storage_set_known(store->storage, (uint32_t)id, true);
    }
    return id;
}

/* Brokers, but no metadata file anywhere: the making of the store may have been cut short. */
static int finish_store(struct weir_store *store, const struct weir_bus_options *options,
                        struct weir_error *error)
{
    int code = WEIR_OK;
    for (uint32_t rest = atomic_load(&store->storage->known); rest != 0 && code == WEIR_OK;
         rest &= rest - 1) {
        const struct weir_broker *broker = &store->storage->brokers[weir_bit_first(rest)];
        const int result = weir_directory_sync(store->storage->directory, broker->location);
        char parent[WEIR_PATH_SIZE + 3];
        (void)snprintf(parent, sizeof parent, "%s/..", broker->location);
        const int last =
            result < 0 ? result : weir_directory_sync(store->storage->directory, parent);
        if (last < 0 && last != -EACCES) {
            code = weir_fail_system(error, last, "cannot sync the broker %s", broker->location);
        }
    }
    for (size_t at = 0; at < options->broker_count && code >= 0; at++) {
        char location[WEIR_PATH_SIZE];
        struct weir_identity identity;
        code = weir_storage_locate(store->storage, options->brokers[at], location, error);
        if (code == WEIR_OK &&
            (code = weir_storage_identify(store->storage, location, &identity, error)) == 0) {
            code = create_broker(store, location, error);
        }
    }
    return code < 0 ? code : WEIR_OK;
}

static int create_store(struct weir_store *store, const struct weir_bus_options *options,
                        struct weir_error *error)
{
    int code = WEIR_OK;
    store->store_id = weir_sys_random() | 1U;
    store->catalog.store_id = store->store_id;
    store->offsets.store_id = store->store_id;
    if (options->broker_count == 0) {
        code = create_broker(store, weir_inner_broker_of(0).name, error);
    }
    for (size_t at = 0; at < options->broker_count && code >= 0; at++) {
        char location[WEIR_PATH_SIZE];
        struct weir_identity identity;
        code = weir_storage_locate(store->storage, options->brokers[at], location, error);
        if (code == WEIR_OK &&
            (code = weir_storage_identify(store->storage, location, &identity, error)) > 0) {
            code = weir_fail(error, WEIR_E_INVALID, "the broker %s is named twice", location);
        }
        if (code == WEIR_OK) {
            code = create_broker(store, location, error);
        }
    }
    if (code < 0 || (code = sync_parent(store, error)) < 0) {
        undo_brokers(store);
    }
    return code < 0 ? code : WEIR_OK;
}

/*
 * A broker that cannot be attached is reported and goes offline. A newer format, a lack of memory
 * or a busy broker fails the open instead.
 */
static int attach_broker(struct weir_store *store, uint32_t id, struct weir_reporter *reporter,
                         struct weir_error *error)
{
    struct weir_storage *storage = store->storage;
    struct weir_broker *broker = &storage->brokers[id];
    struct weir_error problem;
    int code = weir_broker_attach(broker, storage, broker->location, false, reporter, &problem);
    if (code == WEIR_OK && broker->location[0] == '/') {
        code =
            read_metadata_files(store, atomic_load(&broker->directory), broker->path,
                                &store->mirrors[id][0], &store->mirrors[id][1], reporter, &problem);
    }
    if (code == WEIR_E_VERSION || code == WEIR_E_NO_MEMORY || code == WEIR_E_BUSY) {
        return weir_fail_with(error, &problem);
    }
    if (code < 0) {
        weir_storage_take_offline(storage, id, &problem);
        weir_recover_report_offline(reporter, id, &problem);
    } else {
        weir_storage_take_online(storage, id);
    }
    return WEIR_OK;
}

/* A mirror may hold a newer catalog, which may name other brokers. */
static int read_catalog(struct weir_store *store, struct weir_reporter *reporter,
                        struct weir_error *error)
{
    struct weir_decoder decoder = {0};
    uint64_t generation = 0;
    int code = WEIR_OK;
    do {
        generation = store->catalog.generation;
        if (generation != 0) {
            decoder = weir_metadata_file_content(&store->catalog);
            code = weir_catalog_decode_brokers(store, &decoder, error);
        }
        for (uint32_t rest = atomic_load(&store->storage->known); rest != 0 && code == WEIR_OK;
             rest &= rest - 1) {
            code = attach_broker(store, weir_bit_first(rest), reporter, error);
        }
    } while (code == WEIR_OK && generation != store->catalog.generation);
    return code < 0 || generation == 0 ? code : weir_catalog_decode_topics(store, &decoder, error);
}

/* Returns 1 for a store that was made just now. */
static int find_store(struct weir_store *store, const struct weir_bus_options *options,
                      bool may_make, struct weir_reporter *reporter, struct weir_error *error)
{
    struct stat status;
    const int result = weir_sys_stat(store->storage->directory, WEIR_UNFINISHED_FILE, &status);
    if (result != -ENOENT) {
        return result < 0
                   ? weir_fail_system(error, result, "cannot look into %s", store->storage->path)
                   : weir_fail(error, WEIR_E_DAMAGED,
                               "%s is a backup that was not finished, and is no store",
                               store->storage->path);
    }
    int code = read_metadata_files(store, store->storage->directory, store->storage->path,
                                   &store->catalog.pair, &store->offsets.pair, reporter, error);
    const bool has_catalog = store->catalog.generation != 0;
    if (code < 0 || (!has_catalog && (code = discover_brokers(store, options, error)) < 0)) {
        return code;
    }
    if (!has_catalog && atomic_load(&store->storage->known) == 0) {
        if (!may_make) {
            return weir_fail(error, WEIR_E_NOT_FOUND, "%s holds no store", store->storage->path);
        }
        code = create_store(store, options, error);
        return code < 0 ? code : 1;
    }
    if ((options->flags & WEIR_OPEN_NEW) != 0) {
        return weir_fail(error, WEIR_E_EXISTS, "%s or one of its brokers holds a store already",
                         store->storage->path);
    }
    if (!has_catalog) {
        weir_report(reporter, WEIR_FINDING(WEIR_FOUND_METADATA),
                    "%s/catalog.0 and catalog.1 are both lost, and the brokers stand in",
                    store->storage->path);
    }
    if (has_catalog || store->storage->is_read_only) {
        return 0;
    }
    if (may_make && store->catalog.generation == 0 && store->offsets.generation == 0) {
        code = finish_store(store, options, error);
    }
    return code < 0 ? code : sync_parent(store, error);
}

int weir_store_open(struct weir_store *store, const char *directory,
                    const struct weir_bus_options *options, struct weir_error *error)
{
    weir_assert(weir_holds_rank(WEIR_RANK_ADMIN));
    struct weir_reporter reporter = {.on_finding = options->on_finding,
                                     .context = options->context};
    const bool may_make = (options->flags & (WEIR_OPEN_EXISTING | WEIR_OPEN_READ_ONLY)) == 0;
    weir_lock(&store->lock);
    weir_budget_set_total(store->budget, DEFAULT_BUDGET, 0);
    int code = weir_storage_open_directory(store->storage, directory, may_make, error);
    const int is_new = code < 0 ? code : find_store(store, options, may_make, &reporter, error);
    code = is_new < 0 ? is_new : read_catalog(store, &reporter, error);
    if (code == WEIR_OK && options->budget_bytes != 0 && !store->storage->is_read_only) {
        const uint64_t former_bytes =
            store->catalog.generation == 0 ? 0 : atomic_load(&store->budget->total_bytes);
        weir_budget_set_total(store->budget, options->budget_bytes,
                              former_bytes > options->budget_bytes ? former_bytes : 0);
        code = weir_budget_check_total(store->budget, options->budget_bytes, 0, error);
    }
    weir_unlock(&store->lock);
    if (code == WEIR_OK) {
        code = weir_recover(store, options, is_new > 0, &reporter, error);
    }
    if (code < 0 && is_new > 0 && store->catalog.generation == 0) {
        undo_brokers(store);
    }
    return code;
}

int weir_store_lower_budget(struct weir_store *store, struct weir_error *error)
{
    if (store->budget->former_bytes == 0) {
        return WEIR_OK;
    }
    weir_lock(&store->lock);
    const int code =
        weir_footprint_check_budget(store, atomic_load(&store->budget->total_bytes), error);
    if (code == WEIR_OK) {
        weir_budget_end_former(store->budget);
        (void)weir_checkpoint(store, NULL);
    }
    weir_unlock(&store->lock);
    return code;
}
