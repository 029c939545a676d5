#include "audit.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "catalog.h"

#define BATCH 64

struct audit {
    struct ledger *ledger;
    struct ledger_topic *topic;
    uint32_t index;
    uint32_t partition_count;
    int64_t (*clock)(void);
    struct weir_partition_info partitions[LEDGER_PARTITIONS];
    uint64_t next_offsets[LEDGER_PARTITIONS];
    bool has_crash_gap[LEDGER_PARTITIONS];
    bool has_shed[LEDGER_PARTITIONS];
    uint64_t unseen_shed[LEDGER_PARTITIONS]; /* offsets in its gaps, since the last audit */
    uint32_t key_counts[LEDGER_PARTITIONS][UINT8_MAX + 1];
    struct {
        bool is_present;
        bool is_in_gap;
        uint32_t older; /* the messages of its key that are present before it */
    } messages[];
};

static void note_gap(struct audit *audit, const struct weir_message *gap)
{
    const uint32_t partition = gap->partition;
    if (!audit->topic->may_shed || gap->reason != WEIR_GAP_EVICTED) {
        return;
    }
    for (uint64_t offset = gap->first_offset; offset < gap->next_offset; offset++) {
        const uint32_t serial = ledger_serial_at(audit->ledger, audit->index, partition, offset);
        const bool is_new = offset >= audit->topic->partitions[partition].audited_offset;
        audit->has_shed[partition] |= is_new;
        audit->unseen_shed[partition] += is_new && serial == NO_SERIAL;
        if (serial != NO_SERIAL) {
            audit->messages[serial].is_in_gap = true;
            audit->messages[serial].older =
                audit->key_counts[partition][audit->ledger->notes[serial].key];
        }
    }
}

static void check_delivery(struct audit *audit, const struct weir_message *message)
{
    const uint32_t partition = message->partition;
    PROMISE("order", message->first_offset == audit->next_offsets[partition],
            "%s/%u went silently from offset %" PRIu64 " to %" PRIu64, message->topic, partition,
            audit->next_offsets[partition], message->first_offset);
    audit->next_offsets[partition] = message->next_offset;
    if (message->kind == WEIR_KIND_GAP) {
        ledger_judge_gap(audit->ledger, message, audit->clock());
        note_gap(audit, message);
        audit->has_crash_gap[partition] |=
            message->reason == WEIR_GAP_UNCLEAN &&
            message->next_offset > audit->topic->partitions[partition].risk_offset;
        return;
    }
    const uint32_t serial = ledger_recognise(audit->ledger, message);
    PROMISE("changes", ledger_is_current(audit->ledger, serial),
            "message %u was deleted with its topic, but is there", serial);
    audit->messages[serial].is_present = true;
    audit->key_counts[partition][audit->ledger->notes[serial].key]++;
    audit->ledger->notes[serial].is_shed = false;
}

static int read_everything(struct audit *audit, struct weir_bus *bus, struct weir_error *error)
{
    const char *name = audit->topic->name;
    struct weir_consumer *consumer = NULL;
    int result = weir_consumer_open(bus, &name, 1, NULL, &consumer, error);
    for (int count = 1; result >= 0 && count > 0;) {
        struct weir_message batch[BATCH];
        result = count = weir_consumer_poll(consumer, batch, BATCH, sizeof *batch, 0, error);
        for (int i = 0; i < count; i++) {
            check_delivery(audit, &batch[i]);
        }
    }
    (void)weir_consumer_close(consumer, NULL);
    return result;
}

static int check_ends(struct audit *audit, struct weir_bus *bus, struct weir_error *error)
{
    const int count = catalog_list(audit->ledger, bus, audit->index, audit->partitions, error);
    for (int i = 0; i < count; i++) {
        if (audit->partitions[i].current_mask == 0) {
            *error = (struct weir_error){.code = WEIR_E_OFFLINE};
            snprintf(error->text, sizeof error->text, "%s/%d is offline", audit->topic->name, i);
            return error->code;
        }
        PROMISE("kept", audit->next_offsets[i] == audit->partitions[i].end_offset,
                "%s/%d can be read to %" PRIu64 ", but ends at %" PRIu64, audit->topic->name, i,
                audit->next_offsets[i], audit->partitions[i].end_offset);
    }
    return count;
}

/* It takes in the messages that were seen and have since been retired. */
static void check_order(const struct audit *audit, uint32_t partition)
{
    const struct ledger *ledger = audit->ledger;
    uint32_t last[LEDGER_STREAMS];
    memset(last, UINT8_MAX, ledger->stream_count * sizeof *last);
    for (uint64_t offset = 0; offset < audit->next_offsets[partition]; offset++) {
        const uint32_t serial = ledger_serial_at(ledger, audit->index, partition, offset);
        if (serial == NO_SERIAL) {
            continue;
        }
        const struct note *note = &ledger->notes[serial];
        const uint32_t before = last[note->stream];
        PROMISE("order",
                before == NO_SERIAL ||
                    (before < serial && ledger->notes[before].next_sequence < note->next_sequence),
                "message %u comes after %u, at %s/%u offset %" PRIu64, serial, before,
                audit->topic->name, partition, offset);
        last[note->stream] = serial;
    }
}

/* The offsets that retention has rightly taken since the last audit, before anyone saw them. */
static uint64_t count_unseen_offsets(const struct audit *audit, uint32_t partition)
{
    const struct ledger_topic *topic = audit->topic;
    uint64_t end = audit->partitions[partition].start_offset;
    if (!ledger_may_drop(topic) && topic->least_age_ns == 0) {
        lower_to(&end, topic->partitions[partition].releasable);
    }
    uint64_t count = audit->unseen_shed[partition];
    for (uint64_t offset = topic->partitions[partition].audited_offset; offset < end; offset++) {
        count += ledger_serial_at(audit->ledger, audit->index, partition, offset) == NO_SERIAL;
    }
    return count;
}

static void settle_at_risk(const struct audit *audit, uint32_t serial)
{
    struct note *note = &audit->ledger->notes[serial];
    bool is_told = audit->ledger->hides_power_cut;
    bool may_be_retired = false;
    for (uint32_t i = 0; i < audit->partition_count; i++) {
        if (note->partition == i || note->partition == ANY_PARTITION) {
            is_told |= audit->has_crash_gap[i];
            may_be_retired |= audit->has_shed[i] || audit->partitions[i].start_offset >
                                                        audit->topic->partitions[i].audited_offset;
        }
    }
    PROMISE("kept", is_told || may_be_retired, "message %u vanished from %s/%u without a gap",
            serial, audit->topic->name, note->partition);
    /* A crash may yet undo what retention did. */
    note->fate = may_be_retired ? FATE_UNSURE : FATE_DISCARDED;
}

static bool is_absent(const struct audit *audit, uint32_t serial)
{
    const struct ledger *ledger = audit->ledger;
    return !audit->messages[serial].is_present && ledger_is_current(ledger, serial) &&
           ledger->streams[ledger->notes[serial].stream].topic == audit->index;
}

/* An accepted message has gone. If it was never seen, all that are present may be newer. */
static void check_key_kept(const struct audit *audit, uint32_t serial)
{
    const struct ledger_topic *topic = audit->topic;
    struct note *note = &audit->ledger->notes[serial];
    if (!note->is_shed && note->key != 0 && topic->least_age_ns == 0 &&
        (note->fate == FATE_ACCEPTED || note->fate == FATE_DURABLE)) {
        const uint32_t newer =
            audit->key_counts[note->partition][note->key] - audit->messages[serial].older;
        PROMISE("newest",
                newer >= topic->least_keep || audit->ledger->hides_power_cut ||
                    ledger_may_be_deleted(audit->ledger, audit->index, note->partition, note->key,
                                          note->next_offset == 0 ? 0 : note->next_offset - 1),
                "message %u has gone from %s/%u, where %u newer ones of its key are left", serial,
                topic->name, note->partition, newer);
    }
    note->is_shed = true;
}

/* One that was never seen has no known offset, so it is enough that there is an offset for each. */
static void settle_absences(const struct audit *audit)
{
    uint64_t unseen[LEDGER_PARTITIONS] = {0};
    uint64_t all_unseen = 0;
    for (uint32_t i = 0; i < audit->partition_count; i++) {
        all_unseen += unseen[i] = count_unseen_offsets(audit, i);
    }
    for (uint32_t serial = 0; serial < audit->ledger->count; serial++) {
        struct note *note = &audit->ledger->notes[serial];
        if (!is_absent(audit, serial)) {
            continue;
        }
        check_key_kept(audit, serial);
        const char *level = note->fate == FATE_DURABLE ? "durable" : "accepted";
        if (note->next_offset != 0) {
            PROMISE("kept",
                    audit->messages[serial].is_in_gap ||
                        note->next_offset <= audit->partitions[note->partition].start_offset,
                    "the %s message %u is missing from %s/%u offset %u", level, serial,
                    audit->topic->name, note->partition, note->next_offset - 1);
        } else if (note->fate == FATE_AT_RISK) {
            settle_at_risk(audit, serial);
        } else if (note->fate == FATE_ACCEPTED || note->fate == FATE_DURABLE) {
            const bool has_offset = all_unseen-- > 0 && (note->partition == ANY_PARTITION ||
                                                         unseen[note->partition]-- > 0);
            PROMISE("kept", has_offset, "the %s message %u is missing from %s/%u, with no gap",
                    level, serial, audit->topic->name, note->partition);
            note->fate = FATE_UNSURE;
        }
    }
}

/* From here on, a topic that keeps keys must keep what its groups have not committed. */
static void settle_shedding(const struct audit *audit)
{
    struct ledger_topic *topic = audit->topic;
    bool has_group = false;
    for (uint32_t group = 0; group < LEDGER_GROUPS; group++) {
        has_group |= topic->subscriptions[group].presence == PRESENT &&
                     topic->subscriptions[group].is_recorded;
    }
    for (uint32_t i = 0; i < audit->partition_count && topic->may_shed && topic->was_ungrouped;
         i++) {
        raise_to(&topic->partitions[i].releasable, audit->partitions[i].end_offset);
    }
    topic->was_ungrouped = !has_group;
    topic->least_keep = topic->options.keep_per_key < topic->proposed.keep_per_key
                            ? topic->options.keep_per_key
                            : topic->proposed.keep_per_key;
}

static void settle(const struct audit *audit)
{
    settle_absences(audit);
    settle_shedding(audit);
    for (uint32_t i = 0; i < audit->partition_count; i++) {
        check_order(audit, i);
        audit->topic->partitions[i].audited_offset = audit->partitions[i].end_offset;
    }
    audit->topic->is_at_risk = false;
}

int audit_topic(struct ledger *ledger, struct weir_bus *bus, uint32_t index, int64_t (*clock)(void),
                struct weir_error *error)
{
    const size_t size =
        sizeof(struct audit) + ledger->count * sizeof((struct audit *)NULL)->messages[0];
    struct audit *audit = memset(trial_resize(NULL, size), 0, size);
    audit->ledger = ledger;
    audit->topic = &ledger->topics[index];
    audit->index = index;
    audit->partition_count = audit->topic->options.partitions;
    audit->clock = clock;
    int result = read_everything(audit, bus, error);
    result = result < 0 ? result : check_ends(audit, bus, error);
    if (result >= 0 && !audit->topic->is_forfeit) {
        settle(audit);
    }
    free(audit);
    return result;
}
