#include "catalog.h"

#include <inttypes.h>
#include <string.h>

uint32_t catalog_find(const struct ledger *ledger, const char *name)
{
    for (uint32_t index = 0; index < LEDGER_TOPICS; index++) {
        if (strcmp(ledger->topics[index].name, name) == 0) {
            return index;
        }
    }
    trial_fail("the ledger has no topic \"%s\"", name);
}

bool catalog_is_steady(const struct ledger_topic *topic, uint32_t epoch)
{
    return topic->presence == PRESENT && topic->epoch == epoch;
}

static bool are_equal(const struct weir_topic_options *left, const struct weir_topic_options *right)
{
    return left->partitions == right->partitions && left->replicas == right->replicas &&
           left->when_full == right->when_full && left->priority == right->priority &&
           left->segment_bytes == right->segment_bytes && left->max_bytes == right->max_bytes &&
           left->reserve_bytes == right->reserve_bytes && left->max_age_ns == right->max_age_ns &&
           left->compression == right->compression && left->keep_per_key == right->keep_per_key &&
           left->dedup_ids == right->dedup_ids;
}

bool catalog_is_changing(const struct ledger_topic *topic)
{
    return !are_equal(&topic->options, &topic->proposed);
}

static void set_presence(struct ledger_topic *topic, enum presence presence)
{
    topic->epoch += topic->presence != presence;
    topic->presence = presence;
}

static void propose(struct ledger_topic *topic, const struct weir_topic_options *options)
{
    topic->proposed = *options;
    topic->may_drop = topic->may_drop || options->when_full > WEIR_FULL_REJECT;
    topic->may_shed =
        topic->may_shed || options->when_full == WEIR_FULL_FAIR || options->keep_per_key > 0;
    if (options->keep_per_key < topic->least_keep) {
        topic->least_keep = options->keep_per_key;
    }
    if (options->max_age_ns > 0 &&
        (topic->least_age_ns == 0 || options->max_age_ns < topic->least_age_ns)) {
        topic->least_age_ns = options->max_age_ns;
    }
}

static void begin_incarnation(struct ledger *ledger, uint32_t index,
                              const struct weir_topic_options *options)
{
    struct ledger_topic *topic = &ledger->topics[index];
    struct ledger_topic fresh = {.incarnation = topic->incarnation + 1,
                                 .epoch = topic->epoch,
                                 .options = *options,
                                 .was_ungrouped = true,
                                 .least_keep = options->keep_per_key,
                                 .is_forfeit = ledger->is_promoting};
    memcpy(fresh.name, topic->name, sizeof fresh.name);
    for (uint32_t group = 0; group < LEDGER_GROUPS; group++) {
        fresh.subscriptions[group].presence =
            topic->subscriptions[group].presence == ABSENT ? ABSENT : UNSURE;
    }
    *topic = fresh;
    propose(topic, options);
    for (uint32_t offset = 0; offset < ledger->offset_count; offset++) {
        memset(ledger->serials[offset][index], 0, sizeof ledger->serials[offset][index]);
    }
}

int catalog_create(struct ledger *ledger, struct weir_bus *bus, uint32_t index,
                   const struct weir_topic_options *options, struct weir_error *error)
{
    struct ledger_topic *topic = &ledger->topics[index];
    const enum presence before = topic->presence;
    if (before == ABSENT) {
        begin_incarnation(ledger, index, options);
        set_presence(topic, UNSURE);
    }
    const int result =
        weir_topic_create(weir_bus_balancer(bus), topic->name, &topic->options, error);
    if (result != WEIR_E_IN_DOUBT) {
        set_presence(topic, result == WEIR_OK ? PRESENT : before);
    }
    return result;
}

/* What was stored while the topic dropped its oldest may be gone, but nothing later. */
static void stop_dropping(struct ledger *ledger, struct weir_bus *bus, uint32_t index)
{
    struct ledger_topic *topic = &ledger->topics[index];
    struct weir_partition_info partitions[LEDGER_PARTITIONS];
    const int count = catalog_list(ledger, bus, index, partitions, NULL);
    bool is_known = count > 0;
    for (int i = 0; i < count; i++) {
        raise_to(&topic->partitions[i].releasable, partitions[i].end_offset);
        is_known = is_known && partitions[i].current_mask != 0;
    }
    topic->may_drop = !is_known;
}

int catalog_set(struct ledger *ledger, struct weir_bus *bus, uint32_t index,
                const struct weir_topic_options *options, struct weir_error *error)
{
    struct ledger_topic *topic = &ledger->topics[index];
    const bool was_in_doubt = catalog_is_changing(topic);
    if (!was_in_doubt) {
        propose(topic, options);
    }
    const int result = weir_topic_set(weir_bus_balancer(bus), topic->name, &topic->proposed, error);
    if (result == WEIR_OK) {
        topic->options = topic->proposed;
    } else if (result != WEIR_E_IN_DOUBT && !was_in_doubt) {
        topic->proposed = topic->options;
    }
    if (topic->may_drop && !catalog_is_changing(topic) &&
        topic->options.when_full == WEIR_FULL_REJECT) {
        stop_dropping(ledger, bus, index);
    }
    return result;
}

int catalog_delete(struct ledger *ledger, struct weir_bus *bus, uint32_t index,
                   struct weir_error *error)
{
    struct ledger_topic *topic = &ledger->topics[index];
    const enum presence before = topic->presence;
    set_presence(topic, UNSURE);
    const int result = weir_topic_delete(weir_bus_balancer(bus), topic->name, error);
    if (result != WEIR_E_IN_DOUBT) {
        set_presence(topic, result == WEIR_OK ? ABSENT : before);
    }
    return result;
}

static void note_partition(struct ledger_topic *topic, const struct weir_partition_info *info,
                           uint64_t stored_before)
{
    struct ledger_partition *partition = &topic->partitions[info->partition];
    PROMISE("offsets", info->end_offset >= stored_before,
            "%s/%u ends at %" PRIu64 ", but had reached %" PRIu64, topic->name, info->partition,
            info->end_offset, stored_before);
    raise_to(&partition->stored_offset, info->end_offset);
    raise_to(&partition->durable_offset, info->durable_offset);
}

int catalog_list(struct ledger *ledger, struct weir_bus *bus, uint32_t index,
                 struct weir_partition_info partitions[LEDGER_PARTITIONS], struct weir_error *error)
{
    struct ledger_topic *topic = &ledger->topics[index];
    const uint32_t epoch = topic->epoch;
    uint64_t stored_before[LEDGER_PARTITIONS];
    for (uint32_t i = 0; i < LEDGER_PARTITIONS; i++) {
        stored_before[i] = topic->partitions[i].stored_offset;
    }
    const int count = weir_partition_list(weir_bus_balancer(bus), topic->name, partitions,
                                          LEDGER_PARTITIONS, sizeof *partitions, error);
    for (int i = 0; i < count && catalog_is_steady(topic, epoch) && !topic->is_forfeit; i++) {
        if (partitions[i].current_mask != 0) {
            note_partition(topic, &partitions[i], stored_before[i]);
        }
    }
    return count;
}

static void audit_topic(struct ledger_topic *topic, struct weir_bus *bus)
{
    struct weir_topic_options options = {.size = sizeof options};
    const bool exists = weir_topic_get(weir_bus_balancer(bus), topic->name, &options, NULL) == 0;
    PROMISE("changes", topic->presence != (exists ? ABSENT : PRESENT), "the topic %s %s",
            topic->name, exists ? "exists, and should not" : "has gone");
    set_presence(topic, exists ? PRESENT : ABSENT);
    if (exists && are_equal(&options, &topic->proposed)) {
        topic->options = topic->proposed;
    }
    PROMISE("changes", !exists || are_equal(&options, &topic->options),
            "the options of %s are not those that were last set", topic->name);
    topic->proposed = topic->options;
}

void catalog_audit(struct ledger *ledger, struct weir_bus *bus)
{
    for (uint32_t index = 0; index < LEDGER_TOPICS; index++) {
        if (ledger->topics[index].name[0] != '\0') {
            audit_topic(&ledger->topics[index], bus);
        }
    }
}
