#include "balancer/feed.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/name.h"
#include "log/record.h"
#include "os/file.h"

struct ring_name {
    char text[32];
};

static struct ring_name name_ring(uint64_t producer_id)
{
    struct ring_name name;
    (void)snprintf(name.text, sizeof name.text, "%016" PRIx64 ".ring", producer_id);
    return name;
}

static void free_feed(struct weir_feed *feed)
{
    weir_mapped_close(&feed->file);
    weir_sys_free(feed->ends);
    weir_sys_free(feed);
}

/* At the end, so that what an earlier producer left is stored first. */
static void enlist(struct weir_topic *topic, struct weir_feed *feed)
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
    const struct ring_name name = name_ring(identity.producer_id);
    struct weir_feed *made = weir_sys_allocate(sizeof *made);
    if (made == NULL) {
        return weir_fail_memory(error);
    }
    made->ends = weir_sys_allocate(topic->partitions * sizeof *made->ends);
    const int result = made->ends == NULL
                           ? -ENOMEM
                           : weir_mapped_create(&made->file, &balancer->site.access,
                                                balancer->ring_directory, name.text, size);
    if (result < 0) {
        free_feed(made);
        return weir_fail_system(error, result, "cannot make the ring %s/%s", balancer->ring_path,
                                name.text);
    }
    weir_ring_format(&made->ring, made->file.memory, size, &identity);
    made->tariff = weir_share_tariff(&topic->share);
    enlist(topic, made);
    *feed = made;
    return WEIR_OK;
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
    if (!is_kept) {
        /* One that stays behind is found empty, or older than the checkpoint, by the next open. */
        (void)weir_file_remove(balancer->ring_directory,
                               name_ring(feed->ring.identity.producer_id).text);
    }
    free_feed(feed);
    weir_budget_charge(&balancer->budget, &topic->share, -size);
}

int weir_feed_sync(const struct weir_balancer *balancer, const struct weir_feed *feed)
{
    return weir_mapped_sync(balancer->ring_directory,
                            name_ring(feed->ring.identity.producer_id).text);
}

static bool is_record(const struct weir_topic *topic, const struct weir_frame *frame)
{
    uint8_t record[WEIR_RECORD_LEAST] = {0};
    if (frame->size < WEIR_BODY_HEAD || frame->lane >= topic->partitions) {
        return false;
    }
    memcpy(record + WEIR_RECORD_HEAD, frame->content, WEIR_BODY_HEAD);
    return weir_record_size(record) != 0;
}

/* Returns the credit that the waiting frames stand for. */
static uint64_t mark_frames(const struct weir_topic *topic, const struct weir_feed *feed)
{
    const struct weir_ring *ring = &feed->ring;
    uint32_t position = ring->progress.position;
    uint64_t cost = 0;
    for (uint64_t sequence = ring->progress.sequence; sequence != ring->writer.sequence;
         sequence++) {
        struct weir_frame frame;
        position = weir_ring_read(ring, position, sequence, &frame);
        cost += weir_tariff_cost(feed->tariff, WEIR_RECORD_HEAD + frame.size);
        if (!frame.is_skipped && (!is_record(topic, &frame) || sequence < feed->ends[frame.lane])) {
            weir_frame_skip(&frame);
        }
    }
    return cost;
}

void weir_feed_skip_stored(struct weir_topic *topic, struct weir_feed *feed)
{
    (void)mark_frames(topic, feed);
    /* The next checkpoint moves the logs' marks past the records that told us this. */
    (void)weir_feed_sync(topic->balancer, feed);
}

void weir_feed_note_stored(void *topic, uint32_t partition, const uint8_t *record)
{
    for (struct weir_feed *feed = ((struct weir_topic *)topic)->feeds; feed != NULL;
         feed = feed->next) {
        if (feed->ring.identity.producer_id == weir_record_producer(record) && feed->was_found) {
            feed->ends[partition] =
                weir_max(feed->ends[partition], weir_record_sequence(record) + 1);
        }
    }
}

void weir_feed_forget_stored(struct weir_topic *topic, uint32_t partition)
{
    for (struct weir_feed *feed = topic->feeds; feed != NULL; feed = feed->next) {
        if (feed->was_found) {
            feed->ends[partition] = 0;
        }
    }
}

static int keep(struct weir_topic *topic, struct weir_feed *feed, const char *name,
                struct weir_reporter *reporter, struct weir_error *error)
{
    struct weir_balancer *balancer = topic->balancer;
    const struct weir_ring *ring = &feed->ring;
    feed->ends = weir_sys_allocate(topic->partitions * sizeof *feed->ends);
    if (feed->ends == NULL) {
        free_feed(feed);
        return weir_fail_memory(error);
    }
    feed->is_orphan = true;
    feed->was_found = true;
    feed->drained = ring->progress.sequence;
    feed->tariff = weir_share_tariff(&topic->share);
    topic->share.outstanding += mark_frames(topic, feed);
    topic->is_live = true;
    weir_budget_charge(&balancer->budget, &topic->share, feed->file.size);
    enlist(topic, feed);
    const struct weir_finding finding = {.kind = WEIR_FOUND_REPLAY,
                                         .topic = topic->name,
                                         .count = ring->writer.sequence - ring->progress.sequence -
                                                  ring->progress.done};
    weir_report(reporter, finding, "%s/%s holds up to %" PRIu64 " accepted messages for \"%s\"",
                balancer->ring_path, name, finding.count, topic->name);
    return WEIR_OK;
}

/* Nobody can say which partitions the messages were for, so each gets a gap. */
static void report_torn(struct weir_balancer *balancer, struct weir_topic *topic, const char *name,
                        uint32_t missing, struct weir_reporter *reporter)
{
    for (uint32_t index = 0; index < balancer->topic_count; index++) {
        struct weir_topic *victim = balancer->topics[index];
        for (uint32_t partition = 0;
             (topic == NULL ? victim->is_live : victim == topic) && partition < victim->partitions;
             partition++) {
            victim->placements[partition].pending |= WEIR_PENDING_UNCLEAN | WEIR_PENDING_CUT;
        }
    }
    const struct weir_finding finding = {
        .kind = WEIR_FOUND_UNCLEAN, .topic = topic == NULL ? NULL : topic->name, .count = missing};
    weir_report(reporter, finding, "the ring %s/%s is damaged, and accepted messages may be lost",
                balancer->ring_path, name);
}

static const struct weir_progress *find_known(const struct weir_known_ring *known, size_t count,
                                              uint64_t producer_id)
{
    for (size_t index = 0; index < count; index++) {
        if (known[index].producer_id == producer_id) {
            return &known[index].progress;
        }
    }
    return NULL;
}

/* Returns the ring's topic if the ring has anything for it. */
static struct weir_topic *examine(struct weir_balancer *balancer, struct weir_ring *ring,
                                  const char *name, const struct weir_progress *recorded,
                                  uint64_t known_serial, struct weir_reporter *reporter)
{
    struct weir_topic *topic = weir_topic_with_id(balancer, ring->identity.topic_id);
    if (ring->identity.serial < INT64_MAX) {
        balancer->next_ring_serial =
            weir_max(balancer->next_ring_serial, ring->identity.serial + 1);
    }
    /* A checkpoint that is younger than a ring and does not list it saw it drained and removed. */
    if (topic == NULL || (recorded == NULL && ring->identity.serial < known_serial)) {
        return NULL;
    }
    const uint32_t missing = weir_ring_recover(ring, recorded);
    if (missing > 0) {
        report_torn(balancer, topic, name, missing, reporter);
    }
    return weir_ring_used(ring) > 0 ? topic : NULL;
}

int weir_feed_adopt(struct weir_balancer *balancer, const char *name,
                    const struct weir_known_ring *known, size_t known_count, uint64_t known_serial,
                    struct weir_reporter *reporter, struct weir_error *error)
{
    const char *rest = name;
    uint64_t producer_id = 0;
    if (!weir_name_number(&rest, 16, 16, &producer_id) || strcmp(rest, ".ring") != 0) {
        return WEIR_OK;
    }
    struct weir_feed *feed = weir_sys_allocate(sizeof *feed);
    const int result =
        feed == NULL ? -ENOMEM : weir_mapped_open(&feed->file, balancer->ring_directory, name);
    if (result < 0 && result != -EINVAL && result != -EISDIR) {
        weir_sys_free(feed);
        return weir_fail_system(error, result, "cannot open the ring %s/%s", balancer->ring_path,
                                name);
    }
    const struct weir_progress *recorded = find_known(known, known_count, producer_id);
    struct weir_topic *topic = NULL;
    if (result == 0 && weir_ring_attach(&feed->ring, feed->file.memory, feed->file.size) &&
        feed->ring.identity.producer_id == producer_id) {
        topic = examine(balancer, &feed->ring, name, recorded, known_serial, reporter);
    } else if (recorded != NULL || (result == 0 && weir_ring_written(&(struct weir_ring){
                                                       .memory = feed->file.memory}) != 0)) {
        /* Any other is a ring that a kill caught in the making. */
        report_torn(balancer, NULL, name, 0, reporter);
    }
    if (topic != NULL) {
        return keep(topic, feed, name, reporter, error);
    }
    free_feed(feed);
    (void)weir_file_remove(balancer->ring_directory, name);
    return WEIR_OK;
}
