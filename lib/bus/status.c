/* How the bus is: its standing failures, its use of the budget, and the check of all its files. */
#include "base/sized.h"
#include "broker/identity.h"
#include "bus/bus.h"
#include "log/verify.h"
#include "topic/feed.h"

static int brokers_status(struct weir_balancer *balancer, struct weir_error *error)
{
    const uint32_t offline = balancer->site.known & ~balancer->site.online;
    if (offline == 0) {
        return WEIR_OK;
    }
    weir_lock(&balancer->site.ledger_lock);
    const int code =
        weir_fail(error, WEIR_E_OFFLINE, "broker %u is offline: %s", weir_bit_first(offline),
                  balancer->site.brokers[weir_bit_first(offline)].problem.text);
    weir_unlock(&balancer->site.ledger_lock);
    return code;
}

int weir_bus_status(struct weir_bus *bus, struct weir_error *error)
{
    struct weir_balancer *balancer = weir_bus_balancer(bus);
    struct weir_tour tour;
    int code = weir_balancer_check(balancer, false, error);
    if (code < 0) {
        return code;
    }
    weir_tour_start(&tour, &balancer->registry);
    for (uint32_t index = 0; index < tour.count && code == WEIR_OK; index++) {
        code = weir_topic_status(tour.topics[index], error);
    }
    for (uint32_t trouble = 0; trouble < WEIR_TROUBLES && code == WEIR_OK; trouble++) {
        code = weir_work_trouble(&balancer->work, trouble, error);
    }
    code = code < 0 ? code : brokers_status(balancer, error);
    weir_tour_end(&tour);
    return code < 0 ? code : weir_clients_status(&balancer->clients, error);
}

static bool is_degraded(const struct weir_topic *topic, uint32_t partition)
{
    return weir_bit_count(weir_log_serving(weir_topic_log(topic, partition))) < topic->replicas;
}

int weir_bus_get_stats(struct weir_bus *bus, struct weir_bus_stats *stats, struct weir_error *error)
{
    struct weir_balancer *balancer = weir_bus_balancer(bus);
    struct weir_tour tour;
    const int code = weir_balancer_check(balancer, false, error);
    if (code < 0) {
        return code;
    }
    struct weir_bus_stats ours = {.status = weir_bus_status(bus, NULL)};
    weir_tour_start(&tour, &balancer->registry);
    weir_lock(&balancer->budget.lock);
    ours.budget_bytes = balancer->budget.total_bytes;
    for (uint32_t index = 0; index < tour.count; index++) {
        ours.ring_bytes += tour.topics[index]->share.ring_bytes;
        for (uint32_t partition = 0; partition < tour.topics[index]->partitions; partition++) {
            ours.degraded_partitions += is_degraded(tour.topics[index], partition);
        }
    }
    weir_unlock(&balancer->budget.lock);
    weir_tour_end(&tour);
    weir_lock(&balancer->site.ledger_lock);
    ours.used_bytes = balancer->site.used_bytes;
    weir_unlock(&balancer->site.ledger_lock);
    ours.left_bytes = weir_less(ours.budget_bytes, ours.used_bytes);
    weir_cache_usage(&balancer->site.cache, &ours.open_files, &ours.mapped_bytes);
    return weir_sized_write(stats, &ours, sizeof ours, "weir_bus_stats", error);
}

static int verify_document(const struct weir_balancer *balancer, const char *name,
                           struct weir_reporter *reporter, struct weir_error *error)
{
    struct weir_document document = {.name = name, .store_id = balancer->store.store_id};
    struct weir_pair pair;
    const int sound = weir_document_read(&document, balancer->site.directory, balancer->site.path,
                                         &pair, reporter, error);
    weir_document_destroy(&document);
    if (sound == 0) {
        weir_report(reporter, WEIR_FINDING(WEIR_FOUND_METADATA), "%s/%s.0 and %s.1 are both lost",
                    balancer->site.path, name, name);
    }
    return sound < 0 ? sound : WEIR_OK;
}

static void verify_broker(struct weir_balancer *balancer, uint32_t broker,
                          struct weir_reporter *reporter)
{
    struct weir_broker *volume = &balancer->site.brokers[broker];
    struct weir_identity identity;
    char path[WEIR_PATH_SIZE];
    weir_site_path(&balancer->site, broker, path);
    if ((balancer->site.online & weir_bit(broker)) == 0) {
        weir_report(reporter, (struct weir_finding){.kind = WEIR_FOUND_BROKER, .broker = broker},
                    "broker %u is offline, so %s was not checked", broker, path);
    } else if (weir_identity_read(volume->directory, &identity) < 2) {
        weir_report(reporter, (struct weir_finding){.kind = WEIR_FOUND_METADATA, .broker = broker},
                    "%s/identity or its copy is damaged or missing", path);
    }
}

static int verify_topic(struct weir_topic *topic, struct weir_reporter *reporter,
                        struct weir_error *error)
{
    const bool is_live = topic->registry->site->is_read_only && topic->is_live;
    int code = WEIR_OK;
    for (uint32_t partition = 0; partition < topic->partitions && code == WEIR_OK; partition++) {
        struct weir_log *log = weir_topic_log(topic, partition);
        const uint32_t copies = weir_bit_count(weir_log_serving(log));
        const uint32_t replicas = topic->replicas;
        if (copies < replicas && (topic->gate & WEIR_GATE_DELETED) == 0) {
            const struct weir_finding finding = {
                .kind = WEIR_FOUND_BROKER, .topic = topic->name, .partition = partition};
            weir_report(reporter, finding, "%s/%u has %u of its %u copies", topic->name, partition,
                        copies, replicas);
        }
        code = copies == 0 ? WEIR_OK : weir_log_verify(log, topic->name, is_live, reporter, error);
        /* The segments that it pinned may have stood in a producer's way. */
        weir_work_announce_room(topic->registry->work);
    }
    return (topic->gate & WEIR_GATE_DELETED) != 0 ? WEIR_OK : code;
}

int weir_bus_verify(struct weir_bus *bus, weir_finding_fn *on_finding, void *context,
                    struct weir_error *error)
{
    struct weir_balancer *balancer = weir_bus_balancer(bus);
    struct weir_reporter reporter = {.on_finding = on_finding, .context = context};
    struct weir_tour tour;
    int code = weir_balancer_check(balancer, false, error);
    if (code < 0) {
        return code;
    }
    weir_lock(&balancer->admin);
    code = verify_document(balancer, balancer->store.catalog.name, &reporter, error);
    code =
        code < 0 ? code : verify_document(balancer, balancer->store.offsets.name, &reporter, error);
    for (uint32_t rest = balancer->site.known; rest != 0; rest &= rest - 1) {
        verify_broker(balancer, weir_bit_first(rest), &reporter);
    }
    /* Under `admin`, no topic is half made. */
    weir_tour_start(&tour, &balancer->registry);
    weir_unlock(&balancer->admin);
    for (uint32_t index = 0; index < tour.count && code == WEIR_OK; index++) {
        code = verify_topic(tour.topics[index], &reporter, error);
    }
    weir_tour_end(&tour);
    return code == WEIR_OK && reporter.first_damage.code < 0
               ? weir_fail_with(error, &reporter.first_damage)
               : code;
}
