#include "store/open.h"

#include <stdio.h>

#include "group/group.h"
#include "os/file.h"
#include "ring/directory.h"
#include "store/catalog.h"
#include "store/checkpoint.h"
#include "store/recover.h"

#define DEFAULT_BROKER "broker-0"
#define DEFAULT_BUDGET WEIR_GIB

int weir_store_locate(const struct weir_store *store, const char *directory,
                      char location[WEIR_PATH_SIZE], struct weir_error *error)
{
    if (directory == NULL || directory[0] == '\0') {
        return weir_fail(error, WEIR_E_INVALID, "the directory's name is empty");
    }
    const size_t length = strlen(store->site->path);
    if (weir_path_absolute(directory, location, WEIR_PATH_SIZE) < 0) {
        return weir_fail(error, WEIR_E_LIMIT, "a directory's full path has at most %d bytes",
                         WEIR_PATH_SIZE - 1);
    }
    if (length > 0 && strcmp(location, store->site->path) == 0) {
        return weir_fail(error, WEIR_E_INVALID, "%s is the store itself", location);
    }
    if (length > 0 && strncmp(location, store->site->path, length) == 0 &&
        location[length] == '/' && location[length + 1] != '/' &&
        strstr(location + length, "/..") == NULL) {
        memmove(location, location + length + 1, strlen(location + length));
    }
    return WEIR_OK;
}

void weir_store_name_broker(struct weir_store *store, uint32_t broker, const char *location)
{
    char path[2 * WEIR_PATH_SIZE] = "";
    const bool is_inside = location[0] != '/';
    (void)snprintf(path, sizeof path, "%s%s%s", is_inside ? store->site->path : "",
                   is_inside ? "/" : "", location);
    path[WEIR_PATH_SIZE - 1] = '\0';
    weir_lock(&store->registry->lock);
    memmove(store->site->brokers[broker].location, location, strlen(location) + 1);
    weir_unlock(&store->registry->lock);
    weir_lock(&store->site->ledger_lock);
    memcpy(store->site->volumes[broker].path, path, WEIR_PATH_SIZE);
    weir_unlock(&store->site->ledger_lock);
}

int weir_store_identify(const struct weir_store *store, const char *location,
                        struct weir_identity *identity, struct weir_error *error)
{
    const int directory = weir_directory_open(store->site->directory, location);
    const int result = directory < 0 ? directory : weir_identity_read(directory, identity);
    if (directory >= 0) {
        weir_sys_close(directory);
    }
    if (result == -EPROTO) {
        return weir_fail(error, WEIR_E_VERSION, "the broker %s has a newer format", location);
    }
    if (result == -ENOTDIR) {
        return weir_fail(error, WEIR_E_INVALID, "%s is not a directory", location);
    }
    if (result < 0 && result != -ENOENT) {
        return weir_fail_system(error, result, "cannot read the broker %s", location);
    }
    return result < 0 ? 0 : result;
}

int weir_store_write_identity(const struct weir_store *store, const char *location,
                              const struct weir_identity *identity)
{
    int result = weir_access_make_directory(&store->site->access, store->site->directory, location);
    const int directory =
        result < 0 ? result : weir_directory_open(store->site->directory, location);
    if (directory < 0) {
        return directory;
    }
    result = weir_identity_write(&store->site->access, directory, identity);
    if (result == 0) {
        result = weir_directory_sync(directory, "..");
        result = result == -EACCES ? 0 : result;
    }
    if (result < 0) {
        (void)weir_identity_remove(directory);
    }
    weir_sys_close(directory);
    return result;
}

int weir_store_found_broker(struct weir_store *store, const char *location, uint32_t flags,
                            struct weir_error *error)
{
    const uint32_t id = weir_bit_first(~store->site->known);
    if (id >= WEIR_MAX_BROKERS) {
        return weir_fail(error, WEIR_E_LIMIT, "a store has at most %d brokers", WEIR_MAX_BROKERS);
    }
    struct weir_broker *broker = &store->site->brokers[id];
    broker->identity = (struct weir_identity){store->store_id, weir_sys_random(), id};
    broker->flags = flags;
    weir_store_name_broker(store, id, location);
    const int result = weir_store_write_identity(store, location, &broker->identity);
    if (result < 0) {
        return weir_fail_system(error, result, "cannot make the broker %s",
                                store->site->volumes[id].path);
    }
    store->site->known |= weir_bit(id);
    return (int)id;
}

static int read_documents(struct weir_store *store, int directory, const char *place,
                          struct weir_pair *catalog, struct weir_pair *offsets,
                          struct weir_reporter *reporter, struct weir_error *error)
{
    store->catalog.store_id = store->store_id;
    int code = weir_document_read(&store->catalog, directory, place, catalog, reporter, error);
    store->offsets.store_id = store->catalog.store_id;
    if (code >= 0) {
        code = weir_document_read(&store->offsets, directory, place, offsets, reporter, error);
    }
    store->store_id = store->offsets.store_id;
    const bool has_any = code >= 0 && (catalog->written != 0 || offsets->written != 0);
    if (has_any && !store->site->is_read_only &&
        (code = weir_document_sync(store->catalog.name, directory, place, error)) == WEIR_OK) {
        code = weir_document_sync(store->offsets.name, directory, place, error);
    }
    return code < 0 ? code : WEIR_OK;
}

/* Takes a directory as a broker by its own word, for when there is no catalog to ask. */
static int meet_broker(struct weir_store *store, const char *location, struct weir_error *error)
{
    struct weir_identity identity = {0};
    struct weir_pair pairs[2];
    const int sound = weir_store_identify(store, location, &identity, error);
    if (sound <= 0) {
        return sound;
    }
    if (store->store_id != 0 && store->store_id != identity.store_id) {
        return weir_fail(error, WEIR_E_EXISTS, "%s is a broker of another store", location);
    }
    store->store_id = identity.store_id;
    store->site->brokers[identity.id].identity = identity;
    store->site->known |= weir_bit(identity.id);
    weir_store_name_broker(store, identity.id, location);
    const int directory = weir_directory_open(store->site->directory, location);
    if (directory < 0) {
        return weir_fail_system(error, directory, "cannot open the broker %s", location);
    }
    const int code = read_documents(store, directory, location, &pairs[0], &pairs[1], NULL, error);
    weir_sys_close(directory);
    return code;
}

struct meeting {
    struct weir_store *store;
    struct weir_error *error;
    int code;
};

static int meet_inside(void *context, int directory, const char *name)
{
    struct meeting *meeting = context;
    struct stat status;
    const int result = weir_sys_stat(directory, name, &status);
    if (result == 0 && S_ISDIR(status.st_mode) && strcmp(name, "lost+found") != 0) {
        meeting->code = meet_broker(meeting->store, name, meeting->error);
    }
    return result < 0 && result != -ENOENT ? result : meeting->code < 0;
}

static int meet_brokers(struct weir_store *store, const struct weir_bus_options *options,
                        struct weir_error *error)
{
    struct meeting meeting = {store, error, WEIR_OK};
    const int result = weir_directory_list(store->site->directory, ".", meet_inside, &meeting);
    if (result < 0) {
        return weir_fail_system(error, result, "cannot list %s", store->site->path);
    }
    for (size_t at = 0; at < options->broker_count && meeting.code == WEIR_OK; at++) {
        char location[WEIR_PATH_SIZE];
        meeting.code = weir_store_locate(store, options->brokers[at], location, error);
        if (meeting.code == WEIR_OK) {
            meeting.code = meet_broker(store, location, error);
        }
    }
    return meeting.code;
}

static void undo_brokers(struct weir_store *store)
{
    for (uint32_t rest = store->site->known; rest != 0; rest &= rest - 1) {
        const char *location = store->site->brokers[weir_bit_first(rest)].location;
        const int directory = weir_directory_open(store->site->directory, location);
        if (directory >= 0) {
            (void)weir_identity_remove(directory);
            weir_sys_close(directory);
        }
        if (location[0] != '/') {
            (void)weir_directory_remove(store->site->directory, location);
        }
    }
}

static int sync_parent(const struct weir_store *store, struct weir_error *error)
{
    const int result = weir_directory_sync(store->site->directory, "..");
    return result < 0 && result != -EACCES
               ? weir_fail_system(error, result, "cannot sync the parent of %s", store->site->path)
               : WEIR_OK;
}

/* Brokers, but no document anywhere: the making of the store may have been cut short. */
static int finish_store(struct weir_store *store, const struct weir_bus_options *options,
                        struct weir_error *error)
{
    int code = WEIR_OK;
    for (uint32_t rest = store->site->known; rest != 0 && code == WEIR_OK; rest &= rest - 1) {
        const struct weir_broker *broker = &store->site->brokers[weir_bit_first(rest)];
        const int result = weir_directory_sync(store->site->directory, broker->location);
        char parent[WEIR_PATH_SIZE + 3];
        (void)snprintf(parent, sizeof parent, "%s/..", broker->location);
        const int last = result < 0 ? result : weir_directory_sync(store->site->directory, parent);
        if (last < 0 && last != -EACCES) {
            code = weir_fail_system(error, last, "cannot sync the broker %s", broker->location);
        }
    }
    for (size_t at = 0; at < options->broker_count && code >= 0; at++) {
        char location[WEIR_PATH_SIZE];
        struct weir_identity identity;
        code = weir_store_locate(store, options->brokers[at], location, error);
        if (code == WEIR_OK &&
            (code = weir_store_identify(store, location, &identity, error)) == 0) {
            code = weir_store_found_broker(store, location, 0, error);
        }
    }
    return code < 0 ? code : WEIR_OK;
}

static int found_store(struct weir_store *store, const struct weir_bus_options *options,
                       struct weir_error *error)
{
    int code = WEIR_OK;
    store->store_id = weir_sys_random() | 1U;
    store->catalog.store_id = store->store_id;
    store->offsets.store_id = store->store_id;
    if (options->broker_count == 0) {
        code = weir_store_found_broker(store, DEFAULT_BROKER, 0, error);
    }
    for (size_t at = 0; at < options->broker_count && code >= 0; at++) {
        char location[WEIR_PATH_SIZE];
        struct weir_identity identity;
        code = weir_store_locate(store, options->brokers[at], location, error);
        if (code == WEIR_OK &&
            (code = weir_store_identify(store, location, &identity, error)) > 0) {
            code = weir_fail(error, WEIR_E_INVALID, "the broker %s is named twice", location);
        }
        if (code == WEIR_OK) {
            code = weir_store_found_broker(store, location, 0, error);
        }
    }
    if (code < 0 || (code = sync_parent(store, error)) < 0) {
        undo_brokers(store);
    }
    return code < 0 ? code : WEIR_OK;
}

/* A broker that is not there is reported and served around. Trouble of the process's own is not. */
static int attach_broker(struct weir_store *store, uint32_t id, struct weir_reporter *reporter,
                         struct weir_error *error)
{
    struct weir_site *site = store->site;
    struct weir_broker *broker = &store->site->brokers[id];
    struct weir_error *problem = &site->volumes[id].problem;
    weir_store_name_broker(store, id, broker->location);
    int code = weir_broker_attach(broker, site, store->site->directory, false, reporter, problem);
    if (code == WEIR_OK && broker->location[0] == '/') {
        code = read_documents(store, site->volumes[id].directory, site->volumes[id].path,
                              &store->mirrors[id][0], &store->mirrors[id][1], reporter, problem);
    }
    if (code == WEIR_E_VERSION || code == WEIR_E_NO_MEMORY || code == WEIR_E_BUSY) {
        return weir_fail_with(error, problem);
    }
    if (code < 0) {
        weir_recover_report_offline(reporter, id, problem);
    }
    site->online |= code < 0 ? 0 : weir_bit(id);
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
            decoder = weir_document_content(&store->catalog);
            code = weir_catalog_decode_brokers(store, &decoder, error);
        }
        store->site->online = 0;
        for (uint32_t rest = store->site->known; rest != 0 && code == WEIR_OK; rest &= rest - 1) {
            code = attach_broker(store, weir_bit_first(rest), reporter, error);
        }
    } while (code == WEIR_OK && generation != store->catalog.generation);
    return code < 0 || generation == 0 ? code : weir_catalog_decode_topics(store, &decoder, error);
}

/* A directory of root's may be a mount point, and then the catalog shows whose the store is. */
static struct weir_access access_of(int directory, const struct stat *status)
{
    struct stat catalog;
    const bool asks_catalog =
        status->st_uid == 0 && weir_sys_stat(directory, "catalog.0", &catalog) == 0;
    return (struct weir_access){.user = asks_catalog ? catalog.st_uid : status->st_uid,
                                .group = status->st_gid,
                                .mode = status->st_mode};
}

static int enter(struct weir_store *store, const char *directory, bool may_make,
                 struct weir_error *error)
{
    char path[WEIR_PATH_SIZE];
    struct stat status = {0};
    const int code = weir_store_locate(store, directory, path, error);
    if (code < 0) {
        return code;
    }
    memcpy(store->site->path, path, sizeof path);
    int result = may_make ? weir_directory_make(AT_FDCWD, path) : 0;
    if (result == 0 && (result = weir_directory_open(AT_FDCWD, path)) >= 0) {
        store->site->directory = result;
        result = weir_sys_stat(store->site->directory, "", &status);
    }
    if (result == 0 && !store->site->is_read_only) {
        store->site->access = access_of(store->site->directory, &status);
        result = weir_claim_take(&store->site->claim, store->site->directory);
    }
    store->site->device = (uint64_t)status.st_dev;
    store->site->inode = (uint64_t)status.st_ino;
    if (result == -EWOULDBLOCK) {
        return weir_fail(error, WEIR_E_BUSY, "%s is busy: another bus owns it", path);
    }
    if (result == -ENOENT) {
        return weir_fail(error, WEIR_E_NOT_FOUND, "%s %s", path,
                         may_make ? "cannot be made: its parent does not exist"
                                  : "does not exist, so there is no store");
    }
    if (result == -ENOTDIR) {
        return weir_fail(error, WEIR_E_INVALID, "%s is not a directory", path);
    }
    return result < 0 ? weir_fail_system(error, result, "cannot open %s", path) : WEIR_OK;
}

/* Returns 1 for a store that was made just now. */
static int find_store(struct weir_store *store, const struct weir_bus_options *options,
                      bool may_make, struct weir_reporter *reporter, struct weir_error *error)
{
    int code = read_documents(store, store->site->directory, store->site->path,
                              &store->catalog.pair, &store->offsets.pair, reporter, error);
    const bool has_catalog = store->catalog.generation != 0;
    if (code < 0 || (!has_catalog && (code = meet_brokers(store, options, error)) < 0)) {
        return code;
    }
    if (!has_catalog && store->site->known == 0) {
        code = may_make
                   ? found_store(store, options, error)
                   : weir_fail(error, WEIR_E_NOT_FOUND, "%s holds no store", store->site->path);
        return code < 0 ? code : 1;
    }
    if ((options->flags & WEIR_OPEN_NEW) != 0) {
        return weir_fail(error, WEIR_E_EXISTS, "%s or one of its brokers holds a store already",
                         store->site->path);
    }
    if (!has_catalog) {
        weir_report(reporter, WEIR_FINDING(WEIR_FOUND_METADATA),
                    "%s/catalog.0 and catalog.1 are both lost, and the brokers stand in",
                    store->site->path);
    }
    if (has_catalog || store->site->is_read_only) {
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
    struct weir_reporter reporter = {.on_finding = options->on_finding,
                                     .context = options->context};
    const bool may_make = (options->flags & (WEIR_OPEN_EXISTING | WEIR_OPEN_READ_ONLY)) == 0;
    weir_budget_set_total(store->budget, DEFAULT_BUDGET);
    int code = enter(store, directory, may_make, error);
    const int is_new = code < 0 ? code : find_store(store, options, may_make, &reporter, error);
    code = is_new < 0 ? is_new : read_catalog(store, &reporter, error);
    if (code == WEIR_OK && options->budget_bytes != 0 && !store->site->is_read_only) {
        weir_budget_set_total(store->budget, options->budget_bytes);
        code = weir_budget_check(store->budget, NULL, NULL, error);
    }
    if (code == WEIR_OK) {
        code = weir_recover(store, options, is_new > 0, &reporter, error);
    }
    if (code < 0 && is_new > 0 && store->catalog.generation == 0) {
        undo_brokers(store);
    }
    return code;
}
