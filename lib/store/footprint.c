#include "store/footprint.h"

#include "group/cursors.h"
#include "store/id_file.h"

/* The most that each takes in a metadata file, apart from names, with offsets below 2^42. */
#define CATALOG_BYTES 64U
#define CATALOG_BROKER_BYTES 16U
#define CATALOG_TOPIC_BYTES 100U
#define CATALOG_PARTITION_BYTES 6U
#define OFFSETS_BYTES 1024U /* with the progress of some rings */
#define OFFSETS_TOPIC_BYTES 100U
#define OFFSETS_PARTITION_BYTES 150U
#define OFFSETS_IDS_BYTES 7U /* more for each partition of a topic that de-duplicates */
#define OFFSETS_SUBSCRIPTION_BYTES 32U
#define OFFSETS_COMMIT_BYTES 72U
/* In the file of durable offsets. */
#define DURABLE_TOPIC_BYTES 12U
#define DURABLE_PARTITION_BYTES 6U

/* A directory and its two identity files. */
#define BROKER_BYTES (3 * WEIR_BLOCK)

struct footprint {
    uint64_t catalog; /* of one file of each pair */
    uint64_t offsets;
    uint64_t durable;
    uint64_t cursors;
    uint64_t ids;
    uint64_t topics;
    uint32_t brokers;
    uint32_t mirrors;
};

uint32_t weir_footprint_mirrors(const struct weir_store *store)
{
    uint32_t mirrors = 0;
    for (uint32_t rest = atomic_load(&store->storage->known); rest != 0; rest &= rest - 1) {
        const uint32_t broker = weir_bit_first(rest);
        mirrors |= store->storage->brokers[broker].location[0] == '/' ? weir_bit(broker) : 0;
    }
    return mirrors;
}

static struct footprint with_brokers_of(const struct weir_store *store)
{
    weir_assert(weir_holds(&store->lock));
    return (struct footprint){.brokers = weir_bit_count(atomic_load(&store->storage->known)),
                              .mirrors = weir_bit_count(weir_footprint_mirrors(store))};
}

/* A topic's directory comes to lie on every broker, and its quota pays for only one. */
static uint64_t total_of(const struct footprint *footprint)
{
    return 2 * (1 + (uint64_t)footprint->mirrors) * (footprint->catalog + footprint->offsets) +
           footprint->durable + footprint->cursors + footprint->ids +
           footprint->topics * weir_less(footprint->brokers, 1) * WEIR_BLOCK;
}

static void add_subscription(struct footprint *footprint, const struct weir_store *store,
                             uint32_t partitions)
{
    footprint->offsets += 2 * WEIR_NAME_SIZE + OFFSETS_SUBSCRIPTION_BYTES +
                          (uint64_t)partitions * OFFSETS_COMMIT_BYTES;
    footprint->cursors += weir_cursors_bytes(store->coordinator, partitions);
}

static uint32_t count_subscriptions(const struct weir_store *store, const char *group_name,
                                    const char *topic_name)
{
    uint32_t count = 0;
    for (const struct weir_group *group = store->coordinator->groups; group != NULL;
         group = group->next) {
        if (group->name[0] == '\0' ||
            (group_name != NULL && strcmp(group->name, group_name) != 0)) {
            continue;
        }
        for (const struct weir_subscription *subscription = group->subscriptions;
             subscription != NULL; subscription = subscription->next) {
            count += strcmp(subscription->topic_name, topic_name) == 0;
        }
    }
    return count;
}

static void add_topic(struct footprint *footprint, const struct weir_store *store, const char *name,
                      uint32_t partitions)
{
    footprint->topics++;
    footprint->catalog +=
        strlen(name) + CATALOG_TOPIC_BYTES + (uint64_t)partitions * CATALOG_PARTITION_BYTES;
    footprint->offsets += OFFSETS_TOPIC_BYTES + (uint64_t)partitions * OFFSETS_PARTITION_BYTES;
    footprint->durable += DURABLE_TOPIC_BYTES + (uint64_t)partitions * DURABLE_PARTITION_BYTES;
    for (uint64_t left = weir_max(count_subscriptions(store, NULL, name), 1); left > 0; left--) {
        add_subscription(footprint, store, partitions);
    }
}

static void add_ids(struct footprint *footprint, const struct weir_topic_options *options)
{
    footprint->ids += weir_id_file_bytes(options->partitions, options->dedup_ids);
    footprint->offsets +=
        options->dedup_ids == 0 ? 0 : (uint64_t)options->partitions * OFFSETS_IDS_BYTES;
}

static void add_leftovers_of_topics(struct footprint *footprint, const struct weir_store *store)
{
    for (const struct weir_tombstone *tombstone = store->tombstones; tombstone != NULL;
         tombstone = tombstone->next) {
        footprint->catalog += strlen(tombstone->directory_name) + 2;
    }
    for (const struct weir_group *group = store->coordinator->groups; group != NULL;
         group = group->next) {
        for (const struct weir_subscription *subscription = group->subscriptions;
             subscription != NULL; subscription = subscription->next) {
            if (subscription->topic == NULL) {
                add_subscription(footprint, store, 0);
            }
        }
    }
}

static struct footprint measure(const struct weir_store *store)
{
    struct footprint footprint = with_brokers_of(store);
    footprint.catalog = WEIR_METADATA_FILE_HEADER + CATALOG_BYTES + strlen(store->rings->choice);
    footprint.offsets = WEIR_METADATA_FILE_HEADER + OFFSETS_BYTES;
    for (uint32_t rest = atomic_load(&store->storage->known); rest != 0; rest &= rest - 1) {
        footprint.catalog +=
            CATALOG_BROKER_BYTES + strlen(store->storage->brokers[weir_bit_first(rest)].location);
    }
    for (uint32_t index = 0; index < store->registry->topic_count; index++) {
        const struct weir_topic *topic = store->registry->topics[index];
        add_topic(&footprint, store, topic->name, topic->partitions);
        add_ids(&footprint, &topic->quota.options);
    }
    add_leftovers_of_topics(&footprint, store);
    return footprint;
}

/* With a block for rounding each file, so that a change costs the same wherever it falls. Files
 * never shrink. */
static uint64_t total_on_disk(const struct weir_store *store, struct footprint footprint)
{
    footprint.catalog = weir_max(footprint.catalog + WEIR_BLOCK, store->catalog.pair.file_bytes);
    footprint.offsets = weir_max(footprint.offsets + WEIR_BLOCK, store->offsets.pair.file_bytes);
    footprint.durable += WEIR_BLOCK;
    return total_of(&footprint) + (uint64_t)footprint.brokers * BROKER_BYTES;
}

void weir_footprint_charge(struct weir_store *store)
{
    struct footprint footprint = with_brokers_of(store);
    struct weir_account *account = &store->budget->store;
    footprint.catalog = store->catalog.pair.file_bytes;
    footprint.offsets = store->offsets.pair.file_bytes;
    footprint.durable = store->durable_offsets_bytes;
    footprint.ids = store->id_file_bytes;
    footprint.topics = store->registry->topic_count;
    const uint64_t bytes = total_of(&footprint) + (uint64_t)footprint.brokers * BROKER_BYTES;
    weir_account_add(account, (struct weir_amounts){.other_files = bytes - store->metadata_bytes});
    store->metadata_bytes = bytes;
    weir_budget_set_aside(store->budget,
                          weir_max(store->footprint_bytes, weir_account_read(account).other_files));
}

void weir_footprint_update(struct weir_store *store)
{
    const struct footprint footprint = measure(store);
    atomic_store(&store->catalog.file_bytes, weir_whole_blocks(footprint.catalog));
    atomic_store(&store->offsets.file_bytes, weir_whole_blocks(footprint.offsets));
    store->durable_offsets_bytes = weir_whole_blocks(footprint.durable + 8);
    store->footprint_bytes = total_on_disk(store, footprint);
    weir_footprint_charge(store);
}

int weir_footprint_check_budget(const struct weir_store *store, uint64_t budget_bytes,
                                struct weir_error *error)
{
    uint64_t other_bytes = store->footprint_bytes;
    for (uint32_t index = 0; index < store->registry->topic_count; index++) {
        other_bytes +=
            weir_account_read(&store->registry->topics[index]->quota.topic_files.account).rings;
    }
    return weir_budget_check_total(store->budget, budget_bytes, other_bytes, error);
}

uint64_t weir_footprint_of_topic(const struct weir_store *store, const char *name,
                                 uint32_t partitions)
{
    struct footprint footprint = with_brokers_of(store);
    add_topic(&footprint, store, name, partitions);
    return total_of(&footprint);
}

uint64_t weir_footprint_of_ids(const struct weir_store *store,
                               const struct weir_topic_options *options)
{
    struct footprint footprint = with_brokers_of(store);
    add_ids(&footprint, options);
    return total_of(&footprint);
}

uint64_t weir_footprint_of_group(const struct weir_store *store, const char *group,
                                 const char *const *topics, size_t topic_count)
{
    struct footprint footprint = with_brokers_of(store);
    for (size_t at = 0; at < topic_count && group[0] != '\0'; at++) {
        const struct weir_topic *topic = weir_topic_named(store->registry, topics[at]);
        if (topic != NULL && count_subscriptions(store, group, topics[at]) == 0 &&
            count_subscriptions(store, NULL, topics[at]) > 0) {
            add_subscription(&footprint, store, topic->partitions);
        }
    }
    return total_of(&footprint);
}

uint64_t weir_footprint_of_broker(const struct weir_store *store, const char *location)
{
    const struct footprint before = measure(store);
    struct footprint after = before;
    after.brokers++;
    after.mirrors += location[0] == '/';
    after.catalog += CATALOG_BROKER_BYTES + strlen(location);
    return total_on_disk(store, after) - total_on_disk(store, before);
}
