#include "topic/feed.h"

#include <inttypes.h>
#include <stdio.h>

#include "log/retire.h"
#include "log/spare.h"
#include "ring/directory.h"
#include "ring/roster.h"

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
    struct weir_registry *registry = topic->registry;
    const struct weir_ring_identity identity = {
        .producer_id = weir_sys_random() | 1U,
        .topic_id = topic->share.shelf.topic_id,
        .serial = weir_ring_directory_take_serial(registry->rings)};
    const struct weir_ring_name name = weir_feed_name(identity.producer_id);
    struct weir_feed *made = weir_sys_allocate(sizeof *made);
    if (made == NULL) {
        return weir_fail_memory(error);
    }
    weir_ring_directory_revive(registry->rings);
    made->ends = weir_sys_allocate(topic->partitions * sizeof *made->ends);
    int result = made->ends == NULL ? -ENOMEM
                                    : weir_mapped_create(&made->file, &registry->site->access,
                                                         registry->rings->fd, name.text, size);
    if (result < 0) {
        weir_feed_free(made);
        return weir_fail_system(error, result, "cannot make the ring %s/%s", registry->rings->path,
                                name.text);
    }
    weir_ring_format(&made->ring, made->file.memory, size, &identity);
    const struct weir_roster_path entry = weir_roster_ring(identity.producer_id, identity.topic_id);
    result = weir_roster_add(registry->rings, entry);
    if (result < 0) {
        weir_feed_free(made);
        (void)weir_file_remove(registry->rings->fd, name.text);
        return weir_fail_system(error, result, "cannot make %s/%s", registry->site->path,
                                entry.text);
    }
    made->tariff = weir_share_tariff(&topic->share);
    weir_feed_enlist(topic, made);
    *feed = made;
    return WEIR_OK;
}

static void remove_files(const struct weir_registry *registry, uint64_t producer_id,
                         uint64_t topic_id)
{
    /* A ring that stays behind is found empty, or older than the checkpoint, by the next open. */
    if (weir_roster_remove(registry->rings, weir_roster_ring(producer_id, topic_id)) == 0) {
        (void)weir_file_remove(registry->rings->fd, weir_feed_name(producer_id).text);
    }
}

void weir_feed_destroy(struct weir_topic *topic, struct weir_feed *feed, bool is_kept)
{
    struct weir_registry *registry = topic->registry;
    const int64_t size = feed->file.size;
    struct weir_feed **link = &topic->feeds;
    while (*link != feed) {
        link = &(*link)->next;
    }
    *link = feed->next;
    /* If it was another ring that was lost, the next round of syncs says so again. */
    weir_trouble_note(registry->work, &topic->lost_ring, WEIR_OK, NULL);
    if (!is_kept) {
        remove_files(registry, feed->ring.identity.producer_id, feed->ring.identity.topic_id);
    }
    weir_feed_free(feed);
    weir_budget_charge(registry->budget, &topic->share, -size);
}

int weir_feed_sync(const struct weir_registry *registry, const struct weir_feed *feed)
{
    return weir_mapped_sync(registry->rings->fd,
                            weir_feed_name(feed->ring.identity.producer_id).text);
}

int weir_feeds_check_files(struct weir_topic *topic, struct weir_error *error)
{
    const struct weir_registry *registry = topic->registry;
    int code = WEIR_OK;
    weir_lock(&topic->drain_lock);
    for (const struct weir_feed *feed = topic->feeds; feed != NULL && code == WEIR_OK;
         feed = feed->next) {
        const struct weir_ring_name name = weir_feed_name(feed->ring.identity.producer_id);
        struct stat status;
        if (weir_sys_stat(registry->rings->fd, name.text, &status) == -ENOENT) {
            code = weir_fail(error, WEIR_E_DAMAGED,
                             "the ring %s/%s was removed, so a kill would lose what waits in it; "
                             "open its producer of \"%s\" anew",
                             registry->rings->path, name.text, topic->name);
        }
    }
    weir_unlock(&topic->drain_lock);
    return code;
}

void weir_topic_empty(struct weir_topic *topic)
{
    weir_lock(&topic->drain_lock);
    weir_budget_remove(topic->registry->budget, &topic->share);
    for (struct weir_feed *feed = topic->feeds, *next = NULL; feed != NULL; feed = next) {
        next = feed->next;
        if (feed->is_orphan) {
            weir_feed_destroy(topic, feed, false);
        }
    }
    for (uint32_t partition = 0; partition < topic->partitions; partition++) {
        weir_log_unload(weir_topic_log(topic, partition));
    }
    weir_unlock(&topic->drain_lock);
    while (weir_spare_drop(&topic->share.shelf, false)) {
    }
    weir_topic_announce(topic);
}

void weir_feed_close(struct weir_feed *feed)
{
    feed->is_orphan = true;
}
