/*
 * When a keeper syncs: at the interval, or at once for whoever waits.
 *
 * Writing back a flood in one burst stalls everything else that needs the disk or the processors.
 * So a heavy round starts early, and rests between files until the time when it was due.
 */
#include "bus/bus.h"
#include "log/sync.h"

#include "broker/identity.h"
#include "topic/bulletin.h"
#include "topic/feed.h"

#define HEAVY_BYTES (8 * WEIR_MIB)
#define BURST_BYTES WEIR_MIB
#define RESTS_PER_WORK 4
#define EARLY_PART 4 /* of the interval */
#define MOST_GATHER_NS 250000

struct round {
    struct weir_worker *worker;
    uint32_t broker;
    bool is_for_waiters; /* it covers only the logs that somebody waits for */
    int64_t rest_until_ns;
    uint64_t burst_bytes;
    int64_t burst_ns;
};

static struct weir_broker *volume_of(const struct weir_worker *worker)
{
    return &worker->bus->balancer.site.brokers[worker->slot - WEIR_SLOT_KEEPERS];
}

static void rest(void *context, uint64_t bytes, int64_t span_ns)
{
    struct round *round = context;
    struct weir_worker *worker = round->worker;
    struct weir_waiter *waiter = &worker->bus->balancer.work.waiters[worker->slot];
    round->burst_bytes += bytes;
    round->burst_ns += span_ns;
    if (round->burst_bytes < BURST_BYTES) {
        return;
    }
    const int64_t until_ns = weir_clock_earlier(
        round->rest_until_ns, weir_clock_now_ns() + RESTS_PER_WORK * round->burst_ns);
    round->burst_bytes = 0;
    round->burst_ns = 0;
    for (weir_waiter_clear(waiter); weir_clock_remaining(until_ns) != 0 &&
                                    !volume_of(worker)->is_urgent && !worker->bus->is_stopping;
         weir_waiter_clear(waiter)) {
        weir_waiter_sleep(waiter, until_ns);
    }
    /* Whatever signals were cleared here are for the keeper's next step. */
    weir_waiter_signal(waiter);
}

static int sync_topic(struct weir_topic *topic, struct round *round, struct weir_error *error)
{
    const struct weir_pace pace = {rest, round};
    int failure = WEIR_OK;
    bool has_moved = false;
    for (uint32_t partition = 0; partition < topic->partitions; partition++) {
        struct weir_log *log = weir_topic_log(topic, partition);
        const uint64_t durable = log->durable;
        if ((weir_log_writing(log) & weir_bit(round->broker)) != 0 &&
            (!round->is_for_waiters || log->wanted > durable)) {
            const int code =
                weir_log_sync(log, round->broker, round->rest_until_ns != 0 ? &pace : NULL,
                              failure < 0 ? NULL : error);
            failure = failure < 0 ? failure : code;
            has_moved = has_moved || log->durable != durable;
        }
    }
    if (has_moved) {
        weir_topic_announce(topic);
        weir_bulletin_note(topic->registry);
    }
    if (!round->is_for_waiters) {
        struct weir_error cause;
        weir_trouble_note(topic->registry->work, &topic->lost_ring,
                          weir_feeds_check_files(topic, &cause), &cause);
    }
    return (topic->gate & WEIR_GATE_DELETED) != 0 ? WEIR_OK : failure;
}

/* Without its identity, the next open would not look at what a broker holds. */
static int keep_identity(struct weir_balancer *balancer, uint32_t broker, struct weir_error *error)
{
    struct weir_site *site = &balancer->site;
    struct stat status;
    if (weir_sys_stat(site->brokers[broker].directory, WEIR_IDENTITY_FILE, &status) != -ENOENT) {
        return WEIR_OK;
    }
    /* It may be gone because the broker has been removed just now. */
    weir_lock(&balancer->admin);
    const int result = (site->online & weir_bit(broker)) == 0
                           ? 0
                           : weir_identity_write(&site->access, site->brokers[broker].directory,
                                                 &balancer->site.brokers[broker].identity);
    weir_unlock(&balancer->admin);
    return result < 0 ? weir_site_fail(site, broker, result, "make", WEIR_IDENTITY_FILE, error)
                      : WEIR_OK;
}

static int run_round(struct weir_bus *bus, struct round *round, struct weir_error *error)
{
    struct weir_tour tour;
    struct weir_error cause;
    const int identity = keep_identity(&bus->balancer, round->broker, &cause);
    int failure = WEIR_OK;
    weir_tour_start(&tour, &bus->balancer.registry);
    for (uint32_t index = 0; index < tour.count; index++) {
        const int code = sync_topic(tour.topics[index], round, failure < 0 ? NULL : error);
        failure = failure < 0 ? failure : code;
    }
    weir_tour_end(&tour);
    /* Its logs may have given the broker up meanwhile, and other copies serve. */
    const bool is_online = (bus->balancer.site.online & weir_bit(round->broker)) != 0;
    return failure == WEIR_OK && identity < 0 && is_online ? weir_fail_with(error, &cause)
                                                           : failure;
}

int weir_syncer_sync_all(struct weir_bus *bus, uint32_t broker, struct weir_error *error)
{
    return run_round(bus, &(struct round){.broker = broker}, error);
}

/*
 * Those whom the last sync released are about to ask again. Starting without them would split the
 * waiters into two parties that take turns, each for a whole sync.
 */
static void gather(const struct weir_worker *worker)
{
    const struct weir_broker *volume = volume_of(worker);
    while (volume->demands < worker->crowd && weir_clock_remaining(worker->gather_ns) != 0) {
        weir_sys_yield();
    }
}

static void sync_now(struct weir_worker *worker, struct round *round)
{
    struct weir_balancer *balancer = &worker->bus->balancer;
    struct weir_broker *volume = volume_of(worker);
    struct weir_error cause;
    if (weir_broker_take_urgency(volume)) {
        round->rest_until_ns = 0;
    }
    const uint32_t served = weir_broker_take_demands(volume);
    const int64_t start_ns = weir_clock_now_ns();
    const int code = run_round(worker->bus, round, &cause);
    const int64_t end_ns = weir_clock_now_ns();
    worker->crowd = served + volume->demands;
    worker->gather_ns = end_ns + weir_clock_earlier(end_ns - start_ns, MOST_GATHER_NS);
    weir_work_note(&balancer->work, WEIR_TROUBLE_SYNC + round->broker, code, &cause);
    if (code < 0) {
        (void)weir_broker_mark_dirty(volume);
    }
    weir_event_raise(&balancer->work.progress);
}

int64_t weir_syncer_step(struct weir_worker *worker, int64_t now_ns)
{
    const struct weir_balancer *balancer = &worker->bus->balancer;
    struct weir_broker *volume = volume_of(worker);
    const bool has_thread = !balancer->work.is_threadless;
    const int64_t early_ns = has_thread ? balancer->work.sync_interval_ns / EARLY_PART : 0;
    struct round round = {.worker = worker, .broker = worker->slot - WEIR_SLOT_KEEPERS};
    const bool is_heavy = volume->appended_bytes - worker->appended_bytes >= HEAVY_BYTES;
    if (worker->due_ns != 0 && now_ns >= worker->due_ns - (is_heavy ? early_ns : 0)) {
        round.rest_until_ns = now_ns < worker->due_ns ? worker->due_ns : 0;
        worker->due_ns = 0;
        worker->appended_bytes = volume->appended_bytes;
        weir_broker_take_dirty(volume);
        sync_now(worker, &round);
        weir_tender_watch_members(worker->bus);
    } else if (volume->is_urgent) {
        if (has_thread) {
            gather(worker);
        }
        round.is_for_waiters = true;
        sync_now(worker, &round);
    }
    if (volume->is_dirty && worker->due_ns == 0 && balancer->work.sync_interval_ns > 0) {
        /* The interval counts from acceptance, and a message may have lingered. */
        const int64_t linger_ns =
            weir_clock_earlier(balancer->work.linger_ns, balancer->work.sync_interval_ns / 2);
        worker->due_ns = weir_clock_after(now_ns, balancer->work.sync_interval_ns - linger_ns);
    }
    if (worker->due_ns == 0) {
        return WEIR_NEVER;
    }
    return now_ns < worker->due_ns - early_ns ? worker->due_ns - early_ns : worker->due_ns;
}
