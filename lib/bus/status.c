/* How the bus is: its standing failures, its use of the budget, and the check of all its files. */
#include "base/sized.h"
#include "broker/identity.h"
#include "bus/bus.h"
#include "log/verify.h"

static int brokers_status(struct weir_balancer *balancer, struct weir_error *error)
{
    /* One that is being added or removed is known either before the look or after it, not both. */
    uint32_t offline = atomic_load(&balancer->storage.known);
    offline &= ~atomic_load(&balancer->storage.online);
    offline &= atomic_load(&balancer->storage.known);
    if (offline == 0) {
        return WEIR_OK;
    }
    weir_lock(&balancer->storage.lock);
    const int code =
        weir_fail(error, WEIR_E_OFFLINE, "broker %u is offline: %s", weir_bit_first(offline),
                  balancer->storage.brokers[weir_bit_first(offline)].problem.text);
    weir_unlock(&balancer->storage.lock);
    return code;
}

int weir_bus_status(struct weir_bus *bus, struct weir_error *error)
{
    struct weir_balancer *balancer = weir_bus_balancer(bus);
    struct weir_topic_snapshot snapshot;
    int code = weir_balancer_check(balancer, false, error);
    if (code < 0) {
        return code;
    }
    weir_topic_snapshot_take(&snapshot, &balancer->registry);
    for (uint32_t index = 0; index < snapshot.count && code == WEIR_OK; index++) {
        code = weir_topic_status(snapshot.topics[index], error);
    }
    for (uint32_t kind = 0; kind < WEIR_BACKGROUND_KINDS && code == WEIR_OK; kind++) {
        code = weir_work_get_error(&balancer->work, kind, error);
    }
    code = code < 0 ? code : brokers_status(balancer, error);
    weir_topic_snapshot_release(&snapshot);
    return code < 0 ? code : weir_clients_status(&balancer->clients, error);
}

static bool is_degraded(const struct weir_topic *topic, uint32_t partition)
{
    return weir_bit_count(weir_log_serving(weir_topic_log(topic, partition))) <
           atomic_load(&topic->replicas);
}

int weir_bus_get_stats(struct weir_bus *bus, struct weir_bus_stats *stats, struct weir_error *error)
{
    struct weir_balancer *balancer = weir_bus_balancer(bus);
    struct weir_topic_snapshot snapshot;
    const int code = weir_balancer_check(balancer, false, error);
    if (code < 0) {
        return code;
    }
    struct weir_bus_stats ours = {.status = weir_bus_status(bus, NULL)};
    weir_topic_snapshot_take(&snapshot, &balancer->registry);
    weir_lock(&balancer->storage.accounts.lock);
    ours.budget_bytes = atomic_load(&balancer->budget.total_bytes);
    ours.used_bytes = balancer->storage.accounts.sums.files;
    for (uint32_t index = 0; index < snapshot.count; index++) {
        ours.ring_bytes += snapshot.topics[index]->quota.topic_files.account.amounts.rings;
        for (uint32_t partition = 0; partition < snapshot.topics[index]->partitions; partition++) {
            ours.degraded_partitions += is_degraded(snapshot.topics[index], partition);
        }
    }
    weir_unlock(&balancer->storage.accounts.lock);
    weir_topic_snapshot_release(&snapshot);
    ours.left_bytes = weir_less(ours.budget_bytes, ours.used_bytes);
    weir_cache_usage(&balancer->storage.cache, &ours.open_files, &ours.mapped_bytes);
    return weir_sized_write(stats, &ours, sizeof ours, "weir_bus_stats", error);
}

static int verify_metadata_file(const struct weir_balancer *balancer, const char *name,
                                struct weir_reporter *reporter, struct weir_error *error)
{
    struct weir_metadata_file metadata_file = {.name = name, .store_id = balancer->store.store_id};
    struct weir_pair pair;
    const int sound = weir_metadata_file_read(&metadata_file, balancer->storage.directory,
                                              balancer->storage.path, &pair, reporter, error);
    weir_metadata_file_destroy(&metadata_file);
    if (sound == 0) {
        weir_report(reporter, WEIR_FINDING(WEIR_FOUND_METADATA), "%s/%s.0 and %s.1 are both lost",
                    balancer->storage.path, name, name);
    }
    return sound < 0 ? sound : WEIR_OK;
}

static void verify_broker(struct weir_balancer *balancer, uint32_t broker,
                          struct weir_reporter *reporter)
{
    struct weir_identity identity;
    char path[WEIR_PATH_SIZE];
    weir_storage_path(&balancer->storage, broker, path);
    if ((atomic_load(&balancer->storage.online) & weir_bit(broker)) == 0) {
        weir_report(reporter, (struct weir_finding){.kind = WEIR_FOUND_BROKER, .broker = broker},
                    "broker %u is offline, so %s was not checked", broker, path);
    } else if (weir_identity_read(atomic_load(&balancer->storage.brokers[broker].directory),
                                  &identity) < 2) {
        weir_report(reporter, (struct weir_finding){.kind = WEIR_FOUND_METADATA, .broker = broker},
                    "%s/identity or its copy is damaged or missing", path);
    }
}

static int verify_topic(struct weir_topic *topic, struct weir_reporter *reporter,
                        struct weir_error *error)
{
    const bool is_live = topic->registry->storage->is_read_only && topic->is_live;
    int code = WEIR_OK;
    for (uint32_t partition = 0; partition < topic->partitions && code == WEIR_OK; partition++) {
        struct weir_log *log = weir_topic_log(topic, partition);
        const uint32_t copies = weir_bit_count(weir_log_serving(log));
        const uint32_t replicas = atomic_load(&topic->replicas);
        if (copies < replicas && !weir_topic_is_deleted(topic)) {
            const struct weir_finding finding = {
                .kind = WEIR_FOUND_BROKER, .topic = topic->name, .partition = partition};
            weir_report(reporter, finding, "%s/%u has %u of its %u copies", topic->name, partition,
                        copies, replicas);
        }
        code = copies == 0 ? WEIR_OK : weir_log_verify(log, topic->name, is_live, reporter, error);
    }
    return weir_topic_is_deleted(topic) ? WEIR_OK : code;
}

int weir_bus_verify(struct weir_bus *bus, weir_finding_fn *on_finding, void *context,
                    struct weir_error *error)
{
    struct weir_balancer *balancer = weir_bus_balancer(bus);
    struct weir_reporter reporter = {.on_finding = on_finding, .context = context};
    struct weir_topic_snapshot snapshot;
    int code = weir_balancer_check(balancer, false, error);
    if (code < 0) {
        return code;
    }
    weir_lock(&balancer->admin);
    weir_lock(&balancer->store.lock);
    code = verify_metadata_file(balancer, balancer->store.catalog.name, &reporter, error);
    code = code < 0
               ? code
               : verify_metadata_file(balancer, balancer->store.offsets.name, &reporter, error);
    weir_unlock(&balancer->store.lock);
    for (uint32_t rest = atomic_load(&balancer->storage.known); rest != 0; rest &= rest - 1) {
        verify_broker(balancer, weir_bit_first(rest), &reporter);
    }
    /* Under `admin`, no topic is half made. */
    weir_topic_snapshot_take(&snapshot, &balancer->registry);
    weir_unlock(&balancer->admin);
    for (uint32_t index = 0; index < snapshot.count && code == WEIR_OK; index++) {
        code = verify_topic(snapshot.topics[index], &reporter, error);
    }
    weir_topic_snapshot_release(&snapshot);
    return code == WEIR_OK && reporter.first_damage.code < 0
               ? weir_fail_with(error, &reporter.first_damage)
               : code;
}
