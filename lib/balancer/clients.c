/* The changes that opening and closing a producer or a consumer make to the store. */
#include <inttypes.h>

#include "balancer/balancer.h"
#include "store/checkpoint.h"

#define DEFAULT_RING_BYTES (2 * WEIR_MIB)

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

static int add_ring(struct weir_balancer *balancer, struct weir_topic *topic, uint64_t ring_bytes,
                    struct weir_producer_ring **producer_ring, struct weir_error *error)
{
    weir_assert(weir_holds(&balancer->admin));
    const uint64_t size = weir_ring_size(ring_bytes);
    int code = WEIR_OK;
    if ((atomic_load(&topic->blocked) & WEIR_BLOCKED_DELETED) != 0) {
        return weir_topic_fail_deleted(topic, error);
    }
    if (size >= balancer->budget.total_bytes) {
        return weir_fail(error, WEIR_E_LIMIT, "a ring of %" PRIu64 " bytes exceeds the budget",
                         ring_bytes);
    }
    if (balancer->rings.fd < 0) {
        return weir_fail(error, WEIR_E_NO_SPACE, "there was no room to make %s",
                         balancer->rings.path);
    }
    /* Before anything is accepted, the disk must know that a power cut could lose some of it. */
    if (!topic->is_live || atomic_load(&balancer->work.errors[WEIR_BACKGROUND_CHECKPOINT].is_set)) {
        weir_topic_set_live(topic, true);
        code = weir_checkpoint(&balancer->store, error);
    }
    if (code < 0 ||
        (code = weir_checkpoint_claim(&balancer->store, &topic->quota, size, true, error)) < 0) {
        return code;
    }
    code = weir_producer_ring_create(topic, (uint32_t)size, producer_ring, error);
    if (code < 0) {
        weir_budget_charge(&balancer->budget, &topic->quota, -(int64_t)size);
    }
    return code;
}

int weir_balancer_add_ring(struct weir_balancer *balancer, struct weir_topic *topic,
                           uint64_t *ring_bytes, struct weir_producer_ring **producer_ring,
                           struct weir_error *error)
{
    /* The lock keeps a checkpoint from seeing the ring's serial without the ring. */
    weir_lock(&balancer->admin);
    if (*ring_bytes == 0) {
        *ring_bytes = weir_min(DEFAULT_RING_BYTES, balancer->budget.total_bytes / 8);
    }
    const int code = add_ring(balancer, topic, *ring_bytes, producer_ring, error);
    weir_unlock(&balancer->admin);
    return code;
}

int weir_balancer_join(struct weir_balancer *balancer, struct weir_member *member,
                       const char *group, const char *const *topics, bool from_end,
                       struct weir_error *error)
{
    weir_lock(&balancer->admin);
    const int added = weir_member_subscribe(member, group, topics, from_end, error);
    if (added > 0) {
        /* On a failing disk reading must go on; the checkpointer tries again. */
        (void)weir_checkpoint(&balancer->store, NULL);
    }
    if (added >= 0) {
        weir_member_join(member);
    }
    weir_unlock(&balancer->admin);
    return added < 0 ? added : WEIR_OK;
}

void weir_balancer_leave(struct weir_balancer *balancer, struct weir_member *member)
{
    struct weir_group *group = member->group;
    const bool is_private = group->name[0] == '\0';
    weir_member_leave(member);
    if (is_private) {
        weir_lock(&balancer->admin);
        weir_group_unlist(&balancer->coordinator, group);
        weir_group_destroy(&balancer->coordinator, group, false);
        weir_unlock(&balancer->admin);
    }
}
