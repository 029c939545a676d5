#include "store/store.h"

#include <stdio.h>

#include "topic/producer_ring.h"

void weir_store_init(struct weir_store *store, struct weir_coordinator *coordinator)
{
    store->coordinator = coordinator;
    store->registry = coordinator->registry;
    store->work = coordinator->work;
    store->storage = coordinator->storage;
    store->budget = coordinator->budget;
    store->rings = coordinator->rings;
    store->catalog.name = "catalog";
    store->offsets.name = "offsets";
    store->boot_id = weir_sys_boot_id();
    weir_mutex_init(&store->lock, WEIR_RANK_CATALOG);
    weir_mutex_init(&store->image_lock, WEIR_RANK_METADATA);
}

void weir_store_destroy(struct weir_store *store)
{
    while (store->tombstones != NULL) {
        struct weir_tombstone *tombstone = store->tombstones;
        store->tombstones = tombstone->next;
        weir_sys_free(tombstone);
    }
    weir_metadata_file_destroy(&store->catalog);
    weir_metadata_file_destroy(&store->offsets);
    weir_mutex_destroy(&store->image_lock);
    weir_mutex_destroy(&store->lock);
}

static void release_topic(struct weir_store *store, struct weir_topic *topic)
{
    weir_lock(&store->lock);
    weir_topic_unlist(topic);
    weir_unlock(&store->lock);
    weir_topic_empty(topic);
    weir_topic_release(topic);
}

void weir_store_release(struct weir_store *store, bool is_recorded)
{
    weir_assert(weir_holds_rank(WEIR_RANK_ADMIN));
    weir_lock(&store->lock);
    while (store->coordinator->groups != NULL) {
        struct weir_group *group = store->coordinator->groups;
        weir_group_unlist(store->coordinator, group);
        weir_group_destroy(store->coordinator, group, !is_recorded);
    }
    weir_unlock(&store->lock);
    while (store->registry->topic_count > 0) {
        release_topic(store, store->registry->topics[store->registry->topic_count - 1]);
    }
}

struct weir_inner_broker weir_inner_broker_of(uint32_t id)
{
    struct weir_inner_broker broker;
    (void)snprintf(broker.name, sizeof broker.name, "broker-%u", id);
    return broker;
}
