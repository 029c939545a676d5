#include "ledger.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "catalog.h"
#include "commits.h"

#define HEADER_NAME "serial"

struct ledger *ledger_map(const char *path)
{
    const int fd = path != NULL ? open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666) : -1;
    REQUIRE(path == NULL || ftruncate(fd, sizeof(struct ledger)) == 0, "cannot make the ledger");
    void *ledger = mmap(NULL, sizeof(struct ledger), PROT_READ | PROT_WRITE,
                        MAP_SHARED | (path == NULL ? MAP_ANONYMOUS : 0), fd, 0);
    REQUIRE(ledger != MAP_FAILED, "cannot map the ledger");
    if (fd >= 0) {
        close(fd);
    }
    return ledger;
}

void ledger_unmap(struct ledger *ledger)
{
    munmap(ledger, sizeof *ledger);
}

void ledger_copy(struct ledger *to, const struct ledger *from)
{
    memset(to->serials, 0, to->offset_count * sizeof to->serials[0]);
    memcpy(to, from, offsetof(struct ledger, streams));
    memcpy(to->streams, from->streams, from->stream_count * sizeof to->streams[0]);
    memcpy(to->notes, from->notes, from->count * sizeof to->notes[0]);
    memcpy(to->serials, from->serials, from->offset_count * sizeof to->serials[0]);
}

uint16_t ledger_open_stream(struct ledger *ledger, uint32_t topic)
{
    const uint32_t stream = ledger->stream_count++;
    REQUIRE(stream < LEDGER_STREAMS, "the ledger has too many producers");
    ledger->streams[stream] =
        (struct stream){.topic = topic, .incarnation = ledger->topics[topic].incarnation};
    return (uint16_t)stream;
}

static uint32_t topic_of(const struct ledger *ledger, const struct note *note)
{
    return ledger->streams[note->stream].topic;
}

static bool has_header(const struct note *note, uint32_t serial)
{
    return serial % 5 == 0 || note->value_size == 0;
}

void ledger_draft(struct ledger *ledger, struct note note, struct draft *draft)
{
    const uint32_t serial = ledger->count++;
    REQUIRE(serial < LEDGER_NOTES, "the ledger is full");
    *draft = (struct draft){.serial = serial, .key = note.key};
    draft->header = (struct weir_header){HEADER_NAME, &draft->serial, sizeof serial};
    draft->envelope = (struct weir_envelope){
        .size = sizeof draft->envelope,
        .flags = (note.partition != ANY_PARTITION ? WEIR_ENVELOPE_PARTITION : 0) |
                 (note.value_size == 0 ? WEIR_ENVELOPE_TOMBSTONE : 0),
        .key = note.key != 0 ? &draft->key : NULL,
        .key_size = note.key != 0,
        .headers = &draft->header,
        .header_count = has_header(&note, serial),
        .partition = note.partition,
    };
    if (note.partition == ANY_PARTITION && note.key != 0) {
        const uint32_t partitions = ledger->topics[topic_of(ledger, &note)].options.partitions;
        note.partition = (uint8_t)weir_partition_of_key(&note.key, 1, partitions);
    }
    ledger->notes[serial] = note;
}

/* Some values are zeros after their serial number, as a lost sector is, and some compress. */
static uint64_t value_word(uint32_t serial, size_t at)
{
    const size_t place = serial / 64 % 4 == 0 ? at : at % 32;
    return serial % 16 == 7 ? 0
                            : (((uint64_t)serial << 24U) + place) * UINT64_C(0x9e3779b97f4a7c15);
}

static size_t word_size(size_t size, size_t at)
{
    return size - at < sizeof(uint64_t) ? size - at : sizeof(uint64_t);
}

void ledger_write_value(const struct ledger *ledger, uint32_t serial, void *value)
{
    const size_t size = ledger->notes[serial].value_size;
    memcpy(value, &serial, size == 0 ? 0 : sizeof serial);
    for (size_t at = sizeof serial; at < size; at += sizeof(uint64_t)) {
        const uint64_t word = value_word(serial, at);
        memcpy((uint8_t *)value + at, &word, word_size(size, at));
    }
}

static bool is_value_of(uint32_t serial, const uint8_t *value, size_t size)
{
    uint64_t difference = 0;
    size_t at = sizeof serial;
    for (uint64_t word = 0; at + sizeof word <= size; at += sizeof word) {
        memcpy(&word, value + at, sizeof word);
        difference |= word ^ value_word(serial, at);
    }
    const uint64_t last = value_word(serial, at);
    return difference == 0 && memcmp(value + at, &last, size - at) == 0;
}

uint32_t ledger_now(struct ledger *ledger)
{
    return ++ledger->tick;
}

void ledger_settle(struct ledger *ledger, uint32_t serial, enum fate fate)
{
    struct note *note = &ledger->notes[serial];
    PROMISE("refused", fate != FATE_REFUSED || note->next_offset == 0,
            "message %u was delivered, and then refused", serial);
    note->accepted_tick = ledger_now(ledger);
    if (fate != FATE_UNSURE) {
        note->fate = (uint8_t)fate;
    }
}

void ledger_flushed(struct ledger *ledger, struct flush flush)
{
    for (uint32_t serial = flush.first_serial; serial < ledger->count; serial++) {
        struct note *note = &ledger->notes[serial];
        if (note->fate == FATE_ACCEPTED && note->accepted_tick < flush.tick &&
            (!flush.is_of_stream || note->stream == flush.stream)) {
            note->fate = FATE_DURABLE;
        }
    }
    if (!flush.is_of_stream) {
        commits_flushed(ledger, flush.tick);
    }
}

static bool has_its_headers(const struct note *note, uint32_t serial,
                            const struct weir_message *message)
{
    size_t position = 0;
    struct weir_header header;
    if (weir_message_header(message, &position, &header) == 0) {
        return !has_header(note, serial);
    }
    return has_header(note, serial) && strcmp(header.name, HEADER_NAME) == 0 &&
           header.value_size == sizeof serial &&
           memcmp(header.value, &serial, sizeof serial) == 0 &&
           weir_message_header(message, &position, &header) == 0;
}

static bool is_intact(const struct note *note, uint32_t serial, const struct weir_message *message)
{
    return message->value_size == note->value_size &&
           weir_message_is_tombstone(message) == (note->value_size == 0) &&
           (note->value_size == 0 || is_value_of(serial, message->value, message->value_size)) &&
           message->key_size == (note->key != 0) &&
           (note->key == 0 || *(const uint8_t *)message->key == note->key) &&
           has_its_headers(note, serial, message);
}

uint32_t ledger_read_serial(const struct weir_message *message)
{
    uint32_t serial = NO_SERIAL;
    size_t position = 0;
    struct weir_header header;
    if (message->value_size >= sizeof serial) {
        memcpy(&serial, message->value, sizeof serial);
    } else if (weir_message_header(message, &position, &header) > 0 &&
               strcmp(header.name, HEADER_NAME) == 0 && header.value_size == sizeof serial) {
        memcpy(&serial, header.value, sizeof serial);
    }
    return serial;
}

uint32_t ledger_identify(const struct ledger *ledger, const struct weir_message *message)
{
    const uint32_t serial = ledger_read_serial(message);
    REQUIRE(serial < ledger->count, "bad bytes were delivered at %s/%u offset %" PRIu64,
            message->topic, message->partition, message->offset);
    const struct note *note = &ledger->notes[serial];
    PROMISE("intact", is_intact(note, serial, message), "message %u has bad bytes", serial);
    PROMISE("intact",
            topic_of(ledger, note) == catalog_find(ledger, message->topic) &&
                (note->partition == ANY_PARTITION || note->partition == message->partition),
            "message %u has strayed to %s/%u", serial, message->topic, message->partition);
    PROMISE("refused", note->fate != FATE_REFUSED, "message %u was refused, but is in %s/%u",
            serial, message->topic, message->partition);
    return serial;
}

bool ledger_is_current(const struct ledger *ledger, uint32_t serial)
{
    const struct stream *stream = &ledger->streams[ledger->notes[serial].stream];
    const struct ledger_topic *topic = &ledger->topics[stream->topic];
    return topic->presence != ABSENT && stream->incarnation == topic->incarnation;
}

uint32_t ledger_serial_at(const struct ledger *ledger, uint32_t topic, uint32_t partition,
                          uint64_t offset)
{
    return offset < ledger->offset_count ? ledger->serials[offset][topic][partition] - 1
                                         : NO_SERIAL;
}

bool ledger_may_be_deleted(const struct ledger *ledger, uint32_t topic, uint32_t partition,
                           uint8_t key, uint64_t offset)
{
    for (uint32_t serial = 0; serial < ledger->count; serial++) {
        const struct note *note = &ledger->notes[serial];
        if (note->value_size == 0 && note->key == key && note->partition == partition &&
            note->fate != FATE_REFUSED && topic_of(ledger, note) == topic &&
            (note->next_offset == 0 || note->next_offset > offset) &&
            ledger_is_current(ledger, serial)) {
            return true;
        }
    }
    return false;
}

static void note_id(struct ledger *ledger, uint32_t serial, const struct weir_message *message)
{
    struct note *note = &ledger->notes[serial];
    struct stream *stream = &ledger->streams[note->stream];
    for (uint32_t i = 0; stream->producer_id == 0 && i < ledger->stream_count; i++) {
        PROMISE("once", ledger->streams[i].producer_id != message->producer_id,
                "two producers were given the id %" PRIu64, message->producer_id);
    }
    PROMISE("once",
            (stream->producer_id == 0 || stream->producer_id == message->producer_id) &&
                (note->next_sequence == 0 || note->next_sequence == message->sequence + 1),
            "message %u has changed its id", serial);
    stream->producer_id = message->producer_id;
    note->next_sequence = (uint32_t)message->sequence + 1;
}

static void note_offset(struct ledger *ledger, uint32_t serial, const struct weir_message *message)
{
    struct note *note = &ledger->notes[serial];
    const uint32_t topic = topic_of(ledger, note);
    const uint64_t offset = message->offset;
    REQUIRE(offset < LEDGER_OFFSETS, "offset %" PRIu64 " is beyond the ledger", offset);
    const uint32_t former = ledger_serial_at(ledger, topic, message->partition, offset);
    PROMISE("once", note->next_offset == 0 || note->next_offset == offset + 1,
            "message %u of %s/%u was at offset %u, and is at %" PRIu64, serial, message->topic,
            message->partition, note->next_offset - 1, offset);
    PROMISE("offsets", former == NO_SERIAL || former == serial,
            "offset %" PRIu64 " of %s/%u had message %u, and has %u", offset, message->topic,
            message->partition, former, serial);
    if (offset >= ledger->offset_count) {
        ledger->offset_count = (uint32_t)offset + 1;
    }
    note->partition = (uint8_t)message->partition;
    note->next_offset = (uint32_t)offset + 1;
    ledger->serials[offset][topic][message->partition] = serial + 1;
    raise_to(&ledger->topics[topic].partitions[message->partition].stored_offset, offset + 1);
}

uint32_t ledger_recognise(struct ledger *ledger, const struct weir_message *message)
{
    const uint32_t serial = ledger_identify(ledger, message);
    struct note *note = &ledger->notes[serial];
    note_id(ledger, serial, message);
    if (!ledger_is_current(ledger, serial) || ledger->topics[topic_of(ledger, note)].is_forfeit) {
        return serial;
    }
    PROMISE("discarded", note->fate != FATE_DISCARDED,
            "message %u was discarded, but came back at %s/%u offset %" PRIu64, serial,
            message->topic, message->partition, message->offset);
    note_offset(ledger, serial, message);
    if (note->fate == FATE_UNSURE || note->fate == FATE_AT_RISK) {
        ledger_settle(ledger, serial, FATE_ACCEPTED);
    }
    return serial;
}

static bool is_reason_possible(const struct ledger *ledger, const struct ledger_topic *topic,
                               const struct weir_message *gap)
{
    switch (gap->reason) {
    case WEIR_GAP_EVICTED:
        /* Retention takes offsets that never had a message along with those before them. */
        return ledger_may_drop(topic) || topic->least_age_ns != 0 || topic->was_at_risk ||
               gap->next_offset <= topic->partitions[gap->partition].releasable;
    case WEIR_GAP_EXPIRED:
        return topic->least_age_ns != 0;
    case WEIR_GAP_UNCLEAN:
        return topic->was_at_risk;
    case WEIR_GAP_DELETED:
        return topic->incarnation > 1;
    default:
        return ledger->hides_power_cut;
    }
}

void ledger_judge_gap(const struct ledger *ledger, const struct weir_message *gap, int64_t now_ns)
{
    const uint32_t index = catalog_find(ledger, gap->topic);
    const struct ledger_topic *topic = &ledger->topics[index];
    trial_trace("gap in %s/%u from %" PRIu64 " to %" PRIu64 ": %s", gap->topic, gap->partition,
                gap->first_offset, gap->next_offset, weir_gap_text(gap->reason));
    if (topic->is_forfeit) {
        return;
    }
    PROMISE("gaps", is_reason_possible(ledger, topic, gap),
            "nothing explains the gap (%s) in %s/%u from %" PRIu64 " to %" PRIu64,
            weir_gap_text(gap->reason), gap->topic, gap->partition, gap->first_offset,
            gap->next_offset);
    uint64_t offset = gap->first_offset;
    raise_to(&offset, topic->partitions[gap->partition].releasable);
    for (; offset < gap->next_offset && !ledger_may_drop(topic); offset++) {
        const uint32_t serial = ledger_serial_at(ledger, index, gap->partition, offset);
        PROMISE("gaps",
                serial == NO_SERIAL ||
                    (topic->least_age_ns != 0 &&
                     now_ns - ledger->notes[serial].sent_ns >= topic->least_age_ns),
                "a gap (%s) took message %u at %s/%u offset %" PRIu64 ", which had to be kept",
                weir_gap_text(gap->reason), serial, gap->topic, gap->partition, offset);
    }
}

static struct ledger_partition *partition_of(struct ledger *ledger, const struct note *note)
{
    return &ledger->topics[topic_of(ledger, note)].partitions[note->partition];
}

static void put_topics_at_risk(struct ledger *ledger)
{
    for (struct ledger_topic *topic = ledger->topics; topic < ledger->topics + LEDGER_TOPICS;
         topic++) {
        for (uint32_t i = 0; i < LEDGER_PARTITIONS && !topic->is_at_risk; i++) {
            topic->partitions[i].risk_offset = topic->partitions[i].durable_offset;
        }
        topic->is_at_risk = true;
        topic->was_at_risk = true;
    }
    commits_put_at_risk(ledger);
}

void ledger_lose_rings(struct ledger *ledger)
{
    for (struct note *note = ledger->notes; note < ledger->notes + ledger->count; note++) {
        if (note->fate == FATE_ACCEPTED && note->next_offset == 0) {
            note->fate = FATE_AT_RISK;
        }
    }
    put_topics_at_risk(ledger);
}

/* A log is durable from its start, so one durable message vouches for those before it. */
static void raise_durable_offsets(struct ledger *ledger)
{
    for (uint32_t serial = 0; serial < ledger->count; serial++) {
        const struct note *note = &ledger->notes[serial];
        if (note->fate == FATE_DURABLE && note->next_offset != 0 &&
            ledger_is_current(ledger, serial)) {
            raise_to(&partition_of(ledger, note)->durable_offset, note->next_offset);
        }
    }
}

static void cut_message(struct ledger *ledger, struct note *note)
{
    if (note->next_offset != 0 && note->next_offset <= partition_of(ledger, note)->durable_offset) {
        note->fate = FATE_DURABLE;
        return;
    }
    if (note->fate == FATE_ACCEPTED) {
        note->fate = FATE_AT_RISK;
    }
    if (note->next_offset != 0) {
        ledger->serials[note->next_offset - 1][topic_of(ledger, note)][note->partition] = 0;
        note->next_offset = 0;
    }
}

void ledger_cut_power(struct ledger *ledger)
{
    raise_durable_offsets(ledger);
    for (uint32_t serial = 0; serial < ledger->count; serial++) {
        if (ledger_is_current(ledger, serial)) {
            cut_message(ledger, &ledger->notes[serial]);
        }
    }
    for (uint32_t topic = 0; topic < LEDGER_TOPICS; topic++) {
        for (uint32_t i = 0; i < LEDGER_PARTITIONS; i++) {
            struct ledger_partition *partition = &ledger->topics[topic].partitions[i];
            partition->stored_offset = partition->durable_offset;
            lower_to(&partition->audited_offset, partition->durable_offset);
        }
    }
    put_topics_at_risk(ledger);
}
