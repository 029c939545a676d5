#include "audit.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define BATCH 64

struct stream {
    uint64_t producer_id;
    uint64_t sequences[PARTITIONS]; /* this and `serials`: one past the last that was seen */
    uint32_t serials[PARTITIONS];
};

struct audit {
    struct ledger *ledger;
    struct weir_partition_info partitions[PARTITIONS];
    uint64_t next_offsets[PARTITIONS];
    uint64_t commits[PARTITIONS];
    bool has_crash_gap[PARTITIONS];
    struct stream streams[LEDGER_STREAMS];
    bool is_present[];
};

int audit_list_partitions(struct weir_bus *bus, struct weir_partition_info partitions[PARTITIONS],
                          struct weir_error *error)
{
    struct weir_balancer *balancer = weir_bus_balancer(bus);
    const int result = weir_partition_list(balancer, KEPT_TOPIC, partitions, KEPT_PARTITIONS,
                                           sizeof *partitions, error);
    return result < 0 ? result
                      : weir_partition_list(balancer, SHED_TOPIC, &partitions[KEPT_PARTITIONS], 1,
                                            sizeof *partitions, error);
}

static void check_end_offsets(struct audit *audit, struct weir_bus *bus)
{
    struct weir_error error;
    SUCCEED(audit_list_partitions(bus, audit->partitions, &error), &error);
    for (size_t i = 0; i < PARTITIONS; i++) {
        const struct weir_partition_info *partition = &audit->partitions[i];
        REQUIRE(partition->current_mask != 0, "partition %zu has no current copy", i);
        REQUIRE(partition->end_offset >= audit->ledger->partitions[i].durable_offset,
                "partition %zu ends at %" PRIu64 ", but was durable to %" PRIu64, i,
                partition->end_offset, audit->ledger->partitions[i].durable_offset);
    }
}

static void check_commits(struct audit *audit, struct weir_bus *bus)
{
    struct weir_group_info cursors[PARTITIONS];
    struct weir_error error;
    const int count = SUCCEED(
        weir_group_list(weir_bus_balancer(bus), cursors, PARTITIONS, sizeof *cursors, &error),
        &error);
    REQUIRE(count == KEPT_PARTITIONS || (count == 0 && !audit->ledger->has_group),
            "the group has %d cursors", count);
    for (int i = 0; i < count; i++) {
        const uint64_t promised = audit->ledger->partitions[i].committed_offset;
        audit->commits[i] = cursors[i].committed_offset;
        REQUIRE(audit->commits[i] >= promised,
                "the commit of partition %d went back from %" PRIu64 " to %" PRIu64, i, promised,
                audit->commits[i]);
        REQUIRE(audit->commits[i] <= audit->partitions[i].end_offset,
                "the commit of partition %d is past its end", i);
    }
}

static void check_gap(struct audit *audit, uint8_t partition, const struct weir_message *gap)
{
    const struct promised_offsets *promised = &audit->ledger->partitions[partition];
    trial_trace("  partition %u: gap %s from %" PRIu64 " to %" PRIu64, partition,
                weir_gap_text(gap->reason), gap->first_offset, gap->next_offset);
    audit->has_crash_gap[partition] |= gap->reason == WEIR_GAP_UNCLEAN;
    if (gap->next_offset <= audit->partitions[partition].start_offset) {
        return;
    }
    const bool is_old = gap->next_offset <= promised->audited_offset;
    REQUIRE(is_old || (audit->ledger->had_power_cut && gap->next_offset > promised->durable_at_cut),
            "partition %u has a gap (%s) from %" PRIu64 " to %" PRIu64
            ", and was durable to %" PRIu64,
            partition, weir_gap_text(gap->reason), gap->first_offset, gap->next_offset,
            promised->durable_offset);
    REQUIRE(gap->reason == WEIR_GAP_UNCLEAN || audit->ledger->hides_power_cut,
            "a power cut left a gap that says %s in partition %u", weir_gap_text(gap->reason),
            partition);
}

static void check_order(struct audit *audit, uint32_t serial, const struct weir_message *message)
{
    const struct note *note = &audit->ledger->notes[serial];
    struct stream *stream = &audit->streams[note->stream];
    REQUIRE(serial >= stream->serials[note->partition] &&
                message->sequence >= stream->sequences[note->partition],
            "message %u is out of order at offset %" PRIu64 " of partition %u", serial,
            message->offset, note->partition);
    stream->serials[note->partition] = serial + 1;
    stream->sequences[note->partition] = message->sequence + 1;
    if (stream->producer_id != message->producer_id) {
        REQUIRE(stream->producer_id == 0, "the producer of message %u changed its id", serial);
        for (uint32_t i = 0; i < audit->ledger->streams; i++) {
            REQUIRE(audit->streams[i].producer_id != message->producer_id,
                    "two producers were given the id %" PRIu64, message->producer_id);
        }
        stream->producer_id = message->producer_id;
    }
}

static void check_message(struct audit *audit, uint8_t partition,
                          const struct weir_message *message)
{
    const uint32_t serial = ledger_recognise(audit->ledger, message);
    const struct note *note = &audit->ledger->notes[serial];
    REQUIRE(!audit->is_present[serial], "message %u is there twice", serial);
    REQUIRE(note->fate != FATE_REFUSED, "message %u was refused, but is there", serial);
    REQUIRE(note->fate != FATE_DISCARDED,
            "message %u was discarded, but came back at offset %" PRIu64 " of partition %u", serial,
            message->offset, partition);
    REQUIRE(note->is_handled || message->offset >= audit->commits[partition],
            "the group would skip message %u at offset %" PRIu64, serial, message->offset);
    check_order(audit, serial, message);
    audit->is_present[serial] = true;
}

static void check_delivery(struct audit *audit, const struct weir_message *message)
{
    const uint8_t partition = ledger_partition_of(message);
    REQUIRE(message->first_offset == audit->next_offsets[partition],
            "partition %u went silently from offset %" PRIu64 " to %" PRIu64, partition,
            audit->next_offsets[partition], message->first_offset);
    audit->next_offsets[partition] = message->next_offset;
    if (message->kind == WEIR_KIND_GAP) {
        check_gap(audit, partition, message);
    } else {
        check_message(audit, partition, message);
    }
}

static void read_everything(struct audit *audit, struct weir_bus *bus)
{
    static const char *const topics[] = {KEPT_TOPIC, SHED_TOPIC};
    struct weir_consumer *consumer = NULL;
    struct weir_error error;
    SUCCEED(weir_consumer_open(bus, topics, 2, NULL, &consumer, &error), &error);
    for (int count = 1; count > 0;) {
        struct weir_message batch[BATCH];
        count =
            SUCCEED(weir_consumer_poll(consumer, batch, BATCH, sizeof *batch, 0, &error), &error);
        /* Retention may have moved on meanwhile. */
        SUCCEED(audit_list_partitions(bus, audit->partitions, &error), &error);
        for (int i = 0; i < count; i++) {
            check_delivery(audit, &batch[i]);
        }
    }
    SUCCEED(weir_consumer_close(consumer, &error), &error);
    for (size_t i = 0; i < PARTITIONS; i++) {
        REQUIRE(audit->next_offsets[i] == audit->partitions[i].end_offset,
                "partition %zu can be read to %" PRIu64 ", but ends at %" PRIu64, i,
                audit->next_offsets[i], audit->partitions[i].end_offset);
    }
}

/*
 * Whether retention may have taken an absent message. It cannot have if `has_older`: an older
 * message of the same producer and partition is still there.
 */
static bool may_be_freed(const struct audit *audit, const struct note *note, bool has_older)
{
    const uint64_t start_offset = audit->partitions[note->partition].start_offset;
    if (note->partition < KEPT_PARTITIONS && !note->is_handled) {
        return false;
    }
    return note->next_offset != 0 ? note->next_offset <= start_offset
                                  : start_offset > 0 && !has_older;
}

static void check_absence(const struct audit *audit, uint32_t serial, bool has_older)
{
    struct note *note = &audit->ledger->notes[serial];
    if (note->fate == FATE_REFUSED || may_be_freed(audit, note, has_older)) {
        return;
    }
    REQUIRE(note->fate != FATE_ACCEPTED && note->fate != FATE_DURABLE,
            "the %s message %u is missing from partition %u; it was at offset %" PRId64,
            note->fate == FATE_DURABLE ? "durable" : "accepted", serial, note->partition,
            (int64_t)note->next_offset - 1);
    const bool is_told = audit->has_crash_gap[note->partition] || audit->ledger->hides_power_cut;
    REQUIRE(note->fate != FATE_AT_RISK || note->is_handled || is_told,
            "message %u vanished from partition %u without a gap", serial, note->partition);
    /* Retention may have taken a committed message, and a power cut may yet undo that. */
    note->fate = note->is_handled ? FATE_UNSURE : FATE_DISCARDED;
}

static void settle_fates(struct audit *audit)
{
    bool has_older[LEDGER_STREAMS][PARTITIONS] = {{false}};
    for (uint32_t serial = 0; serial < audit->ledger->count; serial++) {
        struct note *note = &audit->ledger->notes[serial];
        if (!audit->is_present[serial]) {
            check_absence(audit, serial, has_older[note->stream][note->partition]);
            continue;
        }
        has_older[note->stream][note->partition] = true;
        if (note->fate != FATE_DURABLE) {
            note->fate = FATE_ACCEPTED;
        }
    }
    for (size_t i = 0; i < PARTITIONS; i++) {
        audit->ledger->partitions[i].audited_offset = audit->partitions[i].end_offset;
    }
    audit->ledger->had_power_cut = false;
}

/*
 * A power cut takes commits back and seals segments early, so a full topic may have no room for
 * what its rings still hold until its group commits again. The audit must not commit.
 */
static void store_what_rings_hold(struct weir_bus *bus, const struct ledger *ledger)
{
    struct weir_balancer *balancer = weir_bus_balancer(bus);
    struct weir_topic_options options = {.size = sizeof options};
    struct weir_error error;
    const int code = weir_bus_flush(bus, WEIR_LEVEL_STORED, 600 * WEIR_SECOND, &error);
    if (code != WEIR_E_FULL || !ledger->had_power_cut) {
        SUCCEED(code, &error);
        return;
    }
    SUCCEED(weir_topic_get(balancer, KEPT_TOPIC, &options, &error), &error);
    options.max_bytes += options.max_bytes / 4;
    SUCCEED(weir_topic_set(balancer, KEPT_TOPIC, &options, &error), &error);
    SUCCEED(weir_bus_flush(bus, WEIR_LEVEL_STORED, 600 * WEIR_SECOND, &error), &error);
}

void audit_bus(struct weir_bus *bus, struct ledger *ledger)
{
    if (!ledger->has_topics) {
        return;
    }
    const size_t size = sizeof(struct audit) + ledger->count * sizeof(bool);
    struct audit *audit = memset(trial_resize(NULL, size), 0, size);
    audit->ledger = ledger;
    store_what_rings_hold(bus, ledger);
    check_end_offsets(audit, bus);
    check_commits(audit, bus);
    read_everything(audit, bus);
    settle_fates(audit);
    free(audit);
}
