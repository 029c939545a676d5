#include "balancer/feed.h"

#include <inttypes.h>
#include <stdio.h>

#include "balancer/ring_folder.h"
#include "balancer/roster.h"

struct weir_ring_name weir_feed_name(uint64_t producer_id)
{
    struct weir_ring_name name;
    (void)snprintf(name.text, sizeof name.text, "%016" PRIx64 ".ring", producer_id);
    return name;
}

void weir_feed_free(struct weir_feed *feed)
{
    weir_mapped_close(&feed->file);
    weir_sys_free(feed->ends);
    weir_sys_free(feed);
}

void weir_feed_enlist(struct weir_topic *topic, struct weir_feed *feed)
{
    weir_lock(&topic->drain_lock);
    struct weir_feed **link = &topic->feeds;
    while (*link != NULL && (*link)->ring.identity.serial < feed->ring.identity.serial) {
        link = &(*link)->next;
    }
    feed->next = *link;
    *link = feed;
    weir_unlock(&topic->drain_lock);
}

int weir_feed_create(struct weir_topic *topic, uint32_t size, struct weir_feed **feed,
                     struct weir_error *error)
{
    struct weir_balancer *balancer = topic->balancer;
    const struct weir_ring_identity identity = {.producer_id = weir_sys_random() | 1U,
                                                .topic_id = topic->share.shelf.topic_id,
                                                .serial = balancer->next_ring_serial++};
    const struct weir_ring_name name = weir_feed_name(identity.producer_id);
    struct weir_feed *made = weir_sys_allocate(sizeof *made);
    if (made == NULL) {
        return weir_fail_memory(error);
    }
    weir_ring_folder_revive(balancer);
    made->ends = weir_sys_allocate(topic->partitions * sizeof *made->ends);
    int result = made->ends == NULL ? -ENOMEM
                                    : weir_mapped_create(&made->file, &balancer->site.access,
                                                         balancer->ring_directory, name.text, size);
    if (result < 0) {
        weir_feed_free(made);
        return weir_fail_system(error, result, "cannot make the ring %s/%s", balancer->ring_path,
                                name.text);
    }
    weir_ring_format(&made->ring, made->file.memory, size, &identity);
    const struct weir_roster_path entry = weir_roster_ring(identity.producer_id, identity.topic_id);
    result = weir_roster_add(balancer, entry);
    if (result < 0) {
        weir_feed_free(made);
        (void)weir_file_remove(balancer->ring_directory, name.text);
        return weir_fail_system(error, result, "cannot make %s/%s", balancer->path, entry.text);
    }
    made->tariff = weir_share_tariff(&topic->share);
    weir_feed_enlist(topic, made);
    *feed = made;
    return WEIR_OK;
}

static void remove_files(const struct weir_balancer *balancer, uint64_t producer_id,
                         uint64_t topic_id)
{
    /* A ring that stays behind is found empty, or older than the checkpoint, by the next open. */
    if (weir_roster_remove(balancer, weir_roster_ring(producer_id, topic_id)) == 0) {
        (void)weir_file_remove(balancer->ring_directory, weir_feed_name(producer_id).text);
    }
}

void weir_feed_destroy(struct weir_topic *topic, struct weir_feed *feed, bool is_kept)
{
    struct weir_balancer *balancer = topic->balancer;
    const int64_t size = feed->file.size;
    struct weir_feed **link = &topic->feeds;
    while (*link != feed) {
        link = &(*link)->next;
    }
    *link = feed->next;
    /* If it was another ring that was lost, the next round of syncs says so again. */
    weir_trouble_note(balancer, &topic->lost_ring, WEIR_OK, NULL);
    if (!is_kept) {
        remove_files(balancer, feed->ring.identity.producer_id, feed->ring.identity.topic_id);
    }
    weir_feed_free(feed);
    weir_budget_charge(&balancer->budget, &topic->share, -size);
}

int weir_feed_sync(const struct weir_balancer *balancer, const struct weir_feed *feed)
{
    return weir_mapped_sync(balancer->ring_directory,
                            weir_feed_name(feed->ring.identity.producer_id).text);
}

int weir_feeds_check_files(struct weir_topic *topic, struct weir_error *error)
{
    const struct weir_balancer *balancer = topic->balancer;
    int code = WEIR_OK;
    weir_lock(&topic->drain_lock);
    for (const struct weir_feed *feed = topic->feeds; feed != NULL && code == WEIR_OK;
         feed = feed->next) {
        const struct weir_ring_name name = weir_feed_name(feed->ring.identity.producer_id);
        struct stat status;
        if (weir_sys_stat(balancer->ring_directory, name.text, &status) == -ENOENT) {
            code = weir_fail(error, WEIR_E_DAMAGED,
                             "the ring %s/%s was removed, so a kill would lose what waits in it; "
                             "open its producer of \"%s\" anew",
                             balancer->ring_path, name.text, topic->name);
        }
    }
    weir_unlock(&topic->drain_lock);
    return code;
}
