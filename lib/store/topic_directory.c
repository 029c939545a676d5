#include "store/topic_directory.h"

#include "base/name.h"
#include "log/segment.h"
#include "os/file.h"
#include "topic/placement.h"

static bool parse_partition(const char *name, uint32_t *partition)
{
    const size_t length = strlen(name);
    uint64_t number = 0;
    const bool parses = length <= 4 && (name[0] != '0' || length == 1) &&
                        weir_name_number(&name, (uint32_t)length, 10, &number);
    *partition = (uint32_t)number;
    return parses;
}

static int remove_spare(void *context, int directory, const char *name)
{
    (void)context;
    const char *rest = name;
    uint64_t salt = 0;
    const bool is_spare = weir_name_skip(&rest, WEIR_SPARE_PREFIX) &&
                          weir_name_number(&rest, 8, 16, &salt) && *rest == '\0';
    return is_spare ? weir_file_remove(directory, name) : 0;
}

static int remove_entry(void *context, int directory, const char *name)
{
    uint32_t partition = 0;
    if (!parse_partition(name, &partition)) {
        return remove_spare(context, directory, name);
    }
    const int result = weir_segment_remove_below(directory, name, UINT64_MAX);
    return result < 0 ? result : weir_directory_remove(directory, name);
}

int weir_topic_directory_remove(int directory, const char *directory_name)
{
    int result = weir_directory_list(directory, directory_name, remove_entry, NULL);
    if (result == 0) {
        result = weir_directory_remove(directory, directory_name);
    }
    return result < 0 ? result : weir_directory_sync(directory, "");
}

static const char *directory_name_at(const struct weir_store *store, uint32_t index)
{
    const struct weir_topic *topic = store->registry->topics[index];
    return topic->quota.topic_files.directory_name;
}

void weir_topic_directories_sweep(const struct weir_store *store, uint32_t broker)
{
    weir_assert(weir_holds_rank(WEIR_RANK_ADMIN));
    for (uint32_t index = 0; index < store->registry->topic_count; index++) {
        (void)weir_directory_list(atomic_load(&store->storage->brokers[broker].directory),
                                  directory_name_at(store, index), remove_spare, NULL);
    }
}

void weir_topic_directories_remove_deleted(struct weir_store *store,
                                           const struct weir_tombstone *kept)
{
    weir_assert(weir_holds_rank(WEIR_RANK_ADMIN));
    const uint32_t online =
        atomic_load(&store->storage->online) & atomic_load(&store->storage->known);
    for (struct weir_tombstone **link = &store->tombstones; *link != NULL;) {
        struct weir_tombstone *tombstone = *link;
        bool is_gone = online == atomic_load(&store->storage->known) && tombstone != kept;
        for (uint32_t rest = online; rest != 0; rest &= rest - 1) {
            const int directory =
                atomic_load(&store->storage->brokers[weir_bit_first(rest)].directory);
            struct stat status;
            is_gone = weir_topic_directory_remove(directory, tombstone->directory_name) == 0 &&
                      weir_sys_stat(directory, tombstone->directory_name, &status) == -ENOENT &&
                      is_gone;
        }
        if (is_gone) {
            weir_lock(&store->lock);
            *link = tombstone->next;
            weir_unlock(&store->lock);
            weir_sys_free(tombstone);
        } else {
            link = &tombstone->next;
        }
    }
}

struct survey {
    struct weir_store *store;
    struct weir_reporter *reporter;
    struct weir_topic *topic;
    uint32_t broker;
};

static int note_partition(void *context, int directory, const char *name)
{
    (void)directory;
    const struct survey *survey = context;
    uint32_t partition = 0;
    if (parse_partition(name, &partition) && partition < survey->topic->partitions) {
        weir_placement_note_seen(survey->topic, partition, survey->broker);
    }
    return 0;
}

static bool parse_topic_directory(const char *directory_name, char name[WEIR_NAME_SIZE],
                                  uint64_t *partitions, uint64_t *id)
{
    const size_t length = strlen(directory_name);
    if (length <= WEIR_TOPIC_DIRECTORY_SUFFIX ||
        length - WEIR_TOPIC_DIRECTORY_SUFFIX >= WEIR_NAME_SIZE) {
        return false;
    }
    const char *rest = directory_name + length - WEIR_TOPIC_DIRECTORY_SUFFIX;
    memcpy(name, directory_name, length - WEIR_TOPIC_DIRECTORY_SUFFIX);
    name[length - WEIR_TOPIC_DIRECTORY_SUFFIX] = '\0';
    return weir_name_check(name, "topic", NULL) == WEIR_OK && weir_name_skip(&rest, ".") &&
           weir_name_number(&rest, 4, 10, partitions) && weir_name_skip(&rest, ".") &&
           weir_name_number(&rest, 16, 16, id) && *partitions > 0 &&
           *partitions <= WEIR_MAX_PARTITIONS;
}

static int stop_at_topic_directory(void *context, int directory, const char *directory_name)
{
    (void)directory;
    char name[WEIR_NAME_SIZE];
    uint64_t partitions = 0;
    uint64_t id = 0;
    bool *has_any = context;
    *has_any = parse_topic_directory(directory_name, name, &partitions, &id);
    return *has_any;
}

int weir_topic_directories_require_none(const struct weir_store *store, const char *location,
                                        struct weir_error *error)
{
    weir_assert(weir_holds_rank(WEIR_RANK_ADMIN));
    bool has_any = false;
    const int result =
        weir_directory_list(store->storage->directory, location, stop_at_topic_directory, &has_any);
    if (result < 0) {
        return weir_fail_system(error, result, "cannot list %s", location);
    }
    return has_any ? weir_fail(error, WEIR_E_EXISTS,
                               "%s still holds topics from its time as a broker; empty it first",
                               location)
                   : WEIR_OK;
}

int weir_topic_directories_are_ours(const struct weir_store *store, const char *location,
                                    struct weir_error *error)
{
    weir_assert(weir_holds_rank(WEIR_RANK_ADMIN));
    const int directory = weir_directory_open(store->storage->directory, location);
    int result = directory < 0 ? directory : -ENOENT;
    for (uint32_t index = 0;
         directory >= 0 && index < store->registry->topic_count && result == -ENOENT; index++) {
        struct stat status;
        result = weir_sys_stat(directory, directory_name_at(store, index), &status);
    }
    if (directory >= 0) {
        weir_sys_close(directory);
    }
    if (result < 0 && result != -ENOENT) {
        return weir_fail_system(error, result, "cannot look into %s", location);
    }
    return result == 0;
}

static bool has_tombstone(const struct weir_store *store, const char *directory_name)
{
    const struct weir_tombstone *tombstone = store->tombstones;
    while (tombstone != NULL && strcmp(tombstone->directory_name, directory_name) != 0) {
        tombstone = tombstone->next;
    }
    return tombstone != NULL;
}

static int note_topic_directory(void *context, int directory, const char *directory_name)
{
    struct survey *survey = context;
    struct weir_store *store = survey->store;
    const char *root = store->storage->brokers[survey->broker].path;
    char name[WEIR_NAME_SIZE];
    uint64_t partitions = 0;
    uint64_t id = 0;
    if (!parse_topic_directory(directory_name, name, &partitions, &id) ||
        has_tombstone(store, directory_name)) {
        return 0;
    }
    survey->topic = weir_topic_named(store->registry, name);
    if (survey->topic == NULL && weir_topic_with_id(store->registry, id) == NULL &&
        store->registry->topic_count < WEIR_MAX_TOPICS) {
        struct weir_topic_options options = {.partitions = (uint32_t)partitions};
        (void)weir_topic_complete_options(&options, NULL);
        survey->topic = weir_topic_make(store->registry, name, id, &options);
        if (survey->topic == NULL) {
            return -ENOMEM;
        }
        weir_topic_enlist(survey->topic);
        weir_report(survey->reporter,
                    (struct weir_finding){.kind = WEIR_FOUND_METADATA, .topic = name},
                    "the catalog lacks %s/%s, which is taken back with default options", root,
                    directory_name);
    }
    if (survey->topic == NULL ||
        strcmp(survey->topic->quota.topic_files.directory_name, directory_name) != 0) {
        weir_report(survey->reporter, WEIR_FINDING(WEIR_FOUND_STRANGER),
                    "%s/%s belongs to no topic, and is left alone", root, directory_name);
        return 0;
    }
    const int result = weir_directory_list(directory, directory_name, note_partition, survey);
    return result == -ENOTDIR ? 0 : result;
}

int weir_topic_directories_adopt(struct weir_store *store, struct weir_reporter *reporter,
                                 struct weir_error *error)
{
    weir_assert(weir_holds_rank(WEIR_RANK_ADMIN));
    for (uint32_t rest = atomic_load(&store->storage->online); rest != 0; rest &= rest - 1) {
        struct survey survey = {store, reporter, NULL, weir_bit_first(rest)};
        const int result =
            weir_directory_list(atomic_load(&store->storage->brokers[survey.broker].directory), ".",
                                note_topic_directory, &survey);
        if (result < 0) {
            return weir_storage_fail(store->storage, survey.broker, result, "list", ".", error);
        }
    }
    for (uint32_t index = 0; index < store->registry->topic_count; index++) {
        weir_placement_adopt_seen(store->registry->topics[index]);
    }
    return WEIR_OK;
}
