/*
 * A copier's step: it wipes, makes and mends the copies on one broker.
 *
 * That reads other brokers, so it has a thread apart from the one that syncs.
 */
#include "bus/bus.h"
#include "log/copy.h"
#include "quota/excess.h"
#include "topic/placement.h"

static int renew_copies(struct weir_topic *topic, uint32_t broker, struct weir_error *error)
{
    int code = WEIR_OK;
    if (!weir_topic_files_hold(&topic->quota.topic_files)) {
        return code;
    }
    for (uint32_t partition = 0; partition < topic->partitions && code == WEIR_OK; partition++) {
        code = weir_placement_renew(topic, partition, broker, error);
    }
    weir_topic_files_let_go(&topic->quota.topic_files);
    return weir_topic_is_deleted(topic) ? WEIR_OK : code;
}

/* Returns 1 if there is more to do at once, or WEIR_E_AGAIN once room has been announced. */
static int restore_topic(struct weir_balancer *balancer, struct weir_topic *topic, uint32_t broker,
                         struct weir_error *error)
{
    int code = WEIR_OK;
    if (!weir_topic_files_hold(&topic->quota.topic_files)) {
        return code;
    }
    for (uint32_t partition = 0; partition < topic->partitions && code == WEIR_OK; partition++) {
        code = weir_log_restore_step(weir_topic_log(topic, partition), broker, error);
    }
    if (code == WEIR_E_FULL) {
        weir_wait_set_arm(&balancer->work.room, WEIR_SLOT_COPIERS + broker);
        code = weir_excess_free(&balancer->budget, weir_shortage_lossless(&topic->quota), false,
                                error);
        code = code < 0 ? code : 1;
    }
    weir_topic_files_let_go(&topic->quota.topic_files);
    return weir_topic_is_deleted(topic) ? WEIR_OK : code;
}

static int tend_copies(struct weir_balancer *balancer, uint32_t broker, struct weir_error *error)
{
    struct weir_topic_snapshot snapshot;
    int code = WEIR_OK;
    weir_topic_snapshot_take(&snapshot, &balancer->registry);
    /* Every stale copy goes first, since a new one may need its room. */
    for (uint32_t index = 0; index < snapshot.count && code == WEIR_OK; index++) {
        code = renew_copies(snapshot.topics[index], broker, error);
    }
    for (uint32_t index = 0; index < snapshot.count && code == WEIR_OK; index++) {
        code = restore_topic(balancer, snapshot.topics[index], broker, error);
    }
    weir_topic_snapshot_release(&snapshot);
    return code;
}

static bool is_working(const struct weir_storage *storage, uint32_t broker)
{
    return (atomic_load(&storage->online) & weir_bit(broker)) != 0;
}

int64_t weir_copier_step(struct weir_worker *worker)
{
    struct weir_balancer *balancer = &worker->bus->balancer;
    const uint32_t broker = worker->slot - WEIR_SLOT_COPIERS;
    const int64_t now_ns = weir_clock_now_ns();
    struct weir_error cause;
    if (now_ns < worker->retry_ns && !worker->awaits_room) {
        return worker->retry_ns;
    }
    if (!atomic_exchange(&worker->is_asked, false) && worker->retry_ns == 0) {
        return WEIR_NEVER;
    }
    int code =
        is_working(&balancer->storage, broker) ? tend_copies(balancer, broker, &cause) : WEIR_OK;
    /* The failure may have taken it offline, which the status says. */
    code = is_working(&balancer->storage, broker) ? code : WEIR_OK;
    worker->awaits_room = code == WEIR_E_AGAIN;
    worker->retry_ns = code == WEIR_OK ? 0 : now_ns + (code < 0 ? WEIR_RETRY_NS : 0);
    weir_work_set_error(&balancer->work, WEIR_BACKGROUND_COPY + broker,
                        worker->awaits_room ? WEIR_OK : code, &cause);
    weir_event_raise(&balancer->work.progress);
    return worker->retry_ns == 0 ? WEIR_NEVER : worker->retry_ns;
}

int weir_copier_ask(struct weir_bus *bus, uint32_t broker, struct weir_error *error)
{
    struct weir_work *work = &bus->balancer.work;
    if ((atomic_load(&bus->balancer.storage.known) & ~weir_bit(broker)) == 0) {
        return WEIR_OK;
    }
    atomic_store(&bus->workers[WEIR_SLOT_COPIERS + broker].is_asked, true);
    weir_work_wake(work, WEIR_SLOT_COPIERS + broker);
    return weir_work_start(work, WEIR_SLOT_COPIERS + broker, error);
}
