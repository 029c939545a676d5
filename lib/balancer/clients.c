/* The changes that opening and closing a producer or a consumer make to the store. */
#include <inttypes.h>

#include "balancer/balancer.h"
#include "quota/room.h"
#include "store/checkpoint.h"
#include "store/footprint.h"

void weir_balancer_wake_client(struct weir_balancer *balancer, struct weir_client *client)
{
    if (!weir_fork_is_child(balancer->generation)) {
        weir_client_wake(&balancer->clients, client);
    }
}

int weir_client_list(struct weir_balancer *balancer, struct weir_client_info *clients,
                     size_t capacity, size_t stride, struct weir_error *error)
{
    struct weir_listing listing;
    int code = weir_balancer_check(balancer, false, error);
    if (code < 0 || (code = weir_listing_start(&listing, clients, capacity, stride, error)) < 0) {
        return code;
    }
    weir_clients_list(&balancer->clients, &listing);
    return (int)listing.count;
}

static int add_ring(struct weir_balancer *balancer, struct weir_topic *topic, uint32_t size,
                    struct weir_producer_ring **producer_ring, struct weir_error *error)
{
    int code = WEIR_OK;
    if (weir_topic_is_deleted(topic)) {
        return weir_topic_fail_deleted(topic, error);
    }
    weir_ring_directory_revive(&balancer->rings);
    if (balancer->rings.fd < 0) {
        return weir_fail(error, WEIR_E_NO_SPACE, "there was no room to make %s",
                         balancer->rings.path);
    }
    /* Before anything is accepted, the disk must know that a power cut could lose some of it. */
    if (!topic->is_live || atomic_load(&balancer->work.errors[WEIR_BACKGROUND_CHECKPOINT].is_set)) {
        weir_topic_set_live(topic, true);
        code = weir_checkpoint(&balancer->store, error);
    }
    return code < 0 ? code : weir_producer_ring_create(topic, size, producer_ring, error);
}

int weir_balancer_add_ring(struct weir_balancer *balancer, struct weir_topic *topic,
                           uint64_t *ring_bytes, struct weir_producer_ring **producer_ring,
                           struct weir_error *error)
{
    if (*ring_bytes == 0) {
        *ring_bytes = weir_budget_default_ring(&balancer->budget);
    }
    const uint64_t size = weir_ring_size(*ring_bytes);
    if (size >= atomic_load(&balancer->budget.total_bytes)) {
        return weir_fail(error, WEIR_E_LIMIT, "a ring of %" PRIu64 " bytes exceeds the budget",
                         *ring_bytes);
    }
    int code = weir_room_claim_ring(&balancer->budget, &topic->quota, size, error);
    if (code < 0) {
        return code;
    }
    /* The lock keeps a checkpoint from seeing the ring's serial without the ring. */
    weir_lock(&balancer->store.lock);
    code = add_ring(balancer, topic, (uint32_t)size, producer_ring, error);
    weir_unlock(&balancer->store.lock);
    if (code < 0) {
        weir_budget_count_ring(&balancer->budget, &topic->quota, 0 - size);
    }
    return code;
}

/* Under the catalog's lock. */
static uint32_t brokers_of(struct weir_balancer *balancer, const char *const *topics, size_t count)
{
    uint32_t brokers = 0;
    for (size_t at = 0; at < count; at++) {
        const struct weir_topic *topic = weir_topic_named(&balancer->registry, topics[at]);
        brokers |= topic == NULL ? 0 : atomic_load(&topic->quota.topic_files.brokers);
    }
    return brokers;
}

int weir_balancer_begin_group(struct weir_balancer *balancer, const char *group,
                              const char *const *topics, size_t topic_count,
                              struct weir_account *claim, struct weir_error *error)
{
    weir_account_init(claim, balancer->budget.accounts);
    /* Claiming may wait for a checkpoint, and other groups may come meanwhile. */
    for (uint64_t claimed = 0;;) {
        weir_lock(&balancer->store.lock);
        const uint64_t bytes =
            weir_footprint_of_group(&balancer->store, group, topics, topic_count);
        if (bytes <= claimed) {
            return WEIR_OK;
        }
        const uint64_t footprint = balancer->store.footprint_bytes + bytes;
        const struct weir_shortage shortage = {.brokers =
                                                   brokers_of(balancer, topics, topic_count)};
        weir_unlock(&balancer->store.lock);
        weir_room_end(&balancer->budget, claim);
        if (weir_budget_check_total(&balancer->budget, atomic_load(&balancer->budget.total_bytes),
                                    footprint, NULL) < 0) {
            return weir_fail(error, WEIR_E_FULL,
                             "another group would leave the topics of %s no room in the budget",
                             balancer->storage.path);
        }
        const int code =
            weir_room_begin(&balancer->budget, claim, bytes, shortage, "another group", error);
        if (code < 0) {
            return code;
        }
        claimed = bytes;
    }
}

void weir_balancer_end_group(struct weir_balancer *balancer, struct weir_account *claim)
{
    weir_unlock(&balancer->store.lock);
    weir_room_end(&balancer->budget, claim);
}

int weir_balancer_join(struct weir_balancer *balancer, struct weir_member *member,
                       const char *group, const char *const *topics, bool from_end,
                       struct weir_error *error)
{
    struct weir_account claim;
    const int code =
        weir_balancer_begin_group(balancer, group, topics, member->membership_count, &claim, error);
    if (code < 0) {
        return code;
    }
    const int added = weir_member_subscribe(member, group, topics, from_end, error);
    if (added > 0) {
        weir_footprint_update(&balancer->store);
        /* On a failing disk reading must go on; the checkpointer tries again. */
        (void)weir_checkpoint(&balancer->store, NULL);
    }
    if (added >= 0) {
        weir_member_join(member);
    }
    weir_balancer_end_group(balancer, &claim);
    return added < 0 ? added : WEIR_OK;
}

void weir_balancer_leave(struct weir_balancer *balancer, struct weir_member *member)
{
    struct weir_group *group = member->group;
    const bool is_private = group->name[0] == '\0';
    weir_member_leave(member);
    if (is_private) {
        weir_lock(&balancer->store.lock);
        weir_group_unlist(&balancer->coordinator, group);
        weir_group_destroy(&balancer->coordinator, group, false);
        weir_unlock(&balancer->store.lock);
    }
}
