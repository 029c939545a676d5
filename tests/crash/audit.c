#include "audit.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define BATCH 64

struct stream {
    uint64_t producer_id;
    uint64_t sequences[LANES]; /* one past the last that was seen, as are the serials */
    uint32_t serials[LANES];
};

struct audit {
    struct ledger *ledger;
    struct weir_partition_info partitions[LANES];
    uint64_t next_offsets[LANES];
    uint64_t commits[LANES];
    bool has_crash_gap[LANES];
    struct stream streams[LEDGER_STREAMS];
    bool is_present[];
};

int audit_list_lanes(struct weir_bus *bus, struct weir_partition_info lanes[LANES],
                     struct weir_error *error)
{
    struct weir_balancer *balancer = weir_bus_balancer(bus);
    const int result =
        weir_partition_list(balancer, KEPT_TOPIC, lanes, KEPT_LANES, sizeof *lanes, error);
    return result < 0 ? result
                      : weir_partition_list(balancer, SHED_TOPIC, &lanes[KEPT_LANES], 1,
                                            sizeof *lanes, error);
}

static void check_marks(struct audit *audit, struct weir_bus *bus)
{
    struct weir_error error;
    SUCCEED(audit_list_lanes(bus, audit->partitions, &error), &error);
    for (size_t i = 0; i < LANES; i++) {
        const struct weir_partition_info *partition = &audit->partitions[i];
        REQUIRE(partition->current_mask != 0, "lane %zu has no current copy", i);
        REQUIRE(partition->end_offset >= audit->ledger->lanes[i].durable_offset,
                "lane %zu ends at %" PRIu64 ", but was durable to %" PRIu64, i,
                partition->end_offset, audit->ledger->lanes[i].durable_offset);
    }
}

static void check_commits(struct audit *audit, struct weir_bus *bus)
{
    struct weir_group_info cursors[LANES];
    struct weir_error error;
    const int count = SUCCEED(
        weir_group_list(weir_bus_balancer(bus), cursors, LANES, sizeof *cursors, &error), &error);
    REQUIRE(count == KEPT_LANES || (count == 0 && !audit->ledger->has_group),
            "the group has %d cursors", count);
    for (int i = 0; i < count; i++) {
        const uint64_t promised = audit->ledger->lanes[i].committed_offset;
        audit->commits[i] = cursors[i].committed_offset;
        REQUIRE(audit->commits[i] >= promised,
                "the commit of lane %d went back from %" PRIu64 " to %" PRIu64, i, promised,
                audit->commits[i]);
        REQUIRE(audit->commits[i] <= audit->partitions[i].end_offset,
                "the commit of lane %d is past its end", i);
    }
}

static void check_gap(struct audit *audit, uint8_t lane, const struct weir_message *gap)
{
    const struct lane *promised = &audit->ledger->lanes[lane];
    trial_trace("  lane %u: gap %s from %" PRIu64 " to %" PRIu64, lane, weir_gap_text(gap->reason),
                gap->first_offset, gap->next_offset);
    audit->has_crash_gap[lane] |= gap->reason == WEIR_GAP_UNCLEAN;
    if (gap->next_offset <= audit->partitions[lane].start_offset) {
        return;
    }
    const bool is_old = gap->next_offset <= promised->audited_offset;
    REQUIRE(is_old || (audit->ledger->had_power_cut && gap->next_offset > promised->whole_offset),
            "lane %u has a gap (%s) from %" PRIu64 " to %" PRIu64 ", and was durable to %" PRIu64,
            lane, weir_gap_text(gap->reason), gap->first_offset, gap->next_offset,
            promised->durable_offset);
    REQUIRE(gap->reason == WEIR_GAP_UNCLEAN || audit->ledger->hides_power_cut,
            "a power cut left a gap that says %s in lane %u", weir_gap_text(gap->reason), lane);
}

static void check_order(struct audit *audit, uint32_t serial, const struct weir_message *message)
{
    const struct note *note = &audit->ledger->notes[serial];
    struct stream *stream = &audit->streams[note->stream];
    REQUIRE(serial >= stream->serials[note->lane] &&
                message->sequence >= stream->sequences[note->lane],
            "message %u is out of order at offset %" PRIu64 " of lane %u", serial, message->offset,
            note->lane);
    stream->serials[note->lane] = serial + 1;
    stream->sequences[note->lane] = message->sequence + 1;
    if (stream->producer_id != message->producer_id) {
        REQUIRE(stream->producer_id == 0, "the producer of message %u changed its id", serial);
        for (uint32_t i = 0; i < audit->ledger->streams; i++) {
            REQUIRE(audit->streams[i].producer_id != message->producer_id,
                    "two producers were given the id %" PRIu64, message->producer_id);
        }
        stream->producer_id = message->producer_id;
    }
}

static void check_message(struct audit *audit, uint8_t lane, const struct weir_message *message)
{
    const uint32_t serial = ledger_recognise(audit->ledger, message);
    const struct note *note = &audit->ledger->notes[serial];
    REQUIRE(!audit->is_present[serial], "message %u is there twice", serial);
    REQUIRE(note->fate != FATE_REFUSED, "message %u was refused, but is there", serial);
    REQUIRE(note->fate != FATE_DISCARDED,
            "message %u was discarded, but came back at offset %" PRIu64 " of lane %u", serial,
            message->offset, lane);
    REQUIRE(note->is_handled || message->offset >= audit->commits[lane],
            "the group would skip message %u at offset %" PRIu64, serial, message->offset);
    check_order(audit, serial, message);
    audit->is_present[serial] = true;
}

static void check_delivery(struct audit *audit, const struct weir_message *message)
{
    const uint8_t lane = ledger_lane_of(message);
    REQUIRE(message->first_offset == audit->next_offsets[lane],
            "lane %u went silently from offset %" PRIu64 " to %" PRIu64, lane,
            audit->next_offsets[lane], message->first_offset);
    audit->next_offsets[lane] = message->next_offset;
    if (message->kind == WEIR_KIND_GAP) {
        check_gap(audit, lane, message);
    } else {
        check_message(audit, lane, message);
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
        SUCCEED(audit_list_lanes(bus, audit->partitions, &error), &error);
        for (int i = 0; i < count; i++) {
            check_delivery(audit, &batch[i]);
        }
    }
    SUCCEED(weir_consumer_close(consumer, &error), &error);
    for (size_t i = 0; i < LANES; i++) {
        REQUIRE(audit->next_offsets[i] == audit->partitions[i].end_offset,
                "lane %zu can be read to %" PRIu64 ", but ends at %" PRIu64, i,
                audit->next_offsets[i], audit->partitions[i].end_offset);
    }
}

/* Whether retention may have taken an absent message. `is_passed`: an older one is retained. */
static bool may_be_freed(const struct audit *audit, const struct note *note, bool is_passed)
{
    const uint64_t start_offset = audit->partitions[note->lane].start_offset;
    if (note->lane < KEPT_LANES && !note->is_handled) {
        return false;
    }
    return note->next_offset != 0 ? note->next_offset <= start_offset
                                  : start_offset > 0 && !is_passed;
}

static void check_absence(const struct audit *audit, uint32_t serial, bool is_passed)
{
    struct note *note = &audit->ledger->notes[serial];
    if (note->fate == FATE_REFUSED || may_be_freed(audit, note, is_passed)) {
        return;
    }
    REQUIRE(note->fate != FATE_ACCEPTED && note->fate != FATE_DURABLE,
            "the %s message %u is missing from lane %u; it was at offset %" PRId64,
            note->fate == FATE_DURABLE ? "durable" : "accepted", serial, note->lane,
            (int64_t)note->next_offset - 1);
    const bool is_told = audit->has_crash_gap[note->lane] || audit->ledger->hides_power_cut;
    REQUIRE(note->fate != FATE_AT_RISK || note->is_handled || is_told,
            "message %u vanished from lane %u without a gap", serial, note->lane);
    /* One that was handled may have been freed, and freeing need not be durable. */
    note->fate = note->is_handled ? FATE_UNSURE : FATE_DISCARDED;
}

static void settle_fates(struct audit *audit)
{
    bool is_passed[LEDGER_STREAMS][LANES] = {{false}};
    for (uint32_t serial = 0; serial < audit->ledger->count; serial++) {
        struct note *note = &audit->ledger->notes[serial];
        if (!audit->is_present[serial]) {
            check_absence(audit, serial, is_passed[note->stream][note->lane]);
            continue;
        }
        is_passed[note->stream][note->lane] = true;
        if (note->fate != FATE_DURABLE) {
            note->fate = FATE_ACCEPTED;
        }
    }
    for (size_t i = 0; i < LANES; i++) {
        audit->ledger->lanes[i].audited_offset = audit->partitions[i].end_offset;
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
    check_marks(audit, bus);
    check_commits(audit, bus);
    read_everything(audit, bus);
    settle_fates(audit);
    free(audit);
}
