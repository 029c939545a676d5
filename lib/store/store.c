#include "store/store.h"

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
}

static void release_topic(struct weir_topic *topic)
{
    weir_topic_unlist(topic);
    weir_lock(&topic->drain_lock);
    while (topic->producer_rings != NULL) {
        weir_producer_ring_destroy(topic, topic->producer_rings, true);
    }
    weir_unlock(&topic->drain_lock);
    weir_budget_remove(topic->registry->budget, &topic->quota);
    weir_topic_release(topic);
}

void weir_store_release(struct weir_store *store, bool is_recorded)
{
    weir_assert(weir_holds_rank(WEIR_RANK_ADMIN));
    while (store->coordinator->groups != NULL) {
        struct weir_group *group = store->coordinator->groups;
        weir_group_unlist(store->coordinator, group);
        weir_group_destroy(store->coordinator, group, !is_recorded);
    }
    while (store->registry->topic_count > 0) {
        release_topic(store->registry->topics[store->registry->topic_count - 1]);
    }
}
