#include "ledger.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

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

size_t ledger_size(const struct ledger *ledger)
{
    return offsetof(struct ledger, notes) + ledger->count * sizeof(struct note);
}

/* Values are mostly short, and some span several sectors. Some are zeros, as a lost sector is. */
static size_t make_value(uint32_t serial, uint8_t value[MOST_VALUE_BYTES + 8])
{
    struct dice dice = {serial};
    const uint32_t bound = dice_one_in(&dice, 6) ? MOST_VALUE_BYTES : 250;
    const size_t size = sizeof serial + dice_below(&dice, bound - 4);
    const bool is_blank = dice_one_in(&dice, 16);
    for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
        const uint64_t word = is_blank ? 0 : dice_roll(&dice);
        memcpy(value + at, &word, sizeof word);
    }
    memcpy(value, &serial, sizeof serial);
    return size;
}

static size_t key_size_of(uint32_t serial)
{
    return serial % 3 == 0 ? 0 : sizeof serial;
}

int ledger_publish(struct ledger *ledger, struct weir_producer *producer, uint16_t stream,
                   uint8_t partition, int64_t timeout_ns, struct weir_error *error)
{
    const uint32_t serial = ledger->count++;
    REQUIRE(serial < LEDGER_NOTES, "the ledger is full");
    struct note *note = &ledger->notes[serial];
    *note = (struct note){.stream = stream, .partition = partition};
    const struct weir_envelope envelope = {
        .size = sizeof envelope,
        .flags = WEIR_ENVELOPE_PARTITION,
        .key = key_size_of(serial) > 0 ? &serial : NULL,
        .key_size = key_size_of(serial),
        .partition = partition % KEPT_PARTITIONS,
    };
    uint8_t value[MOST_VALUE_BYTES + 8];
    const size_t size = make_value(serial, value);
    const int result = weir_producer_send(producer, &envelope, value, size, timeout_ns, error);
    note->fate = result == WEIR_OK ? FATE_ACCEPTED : FATE_REFUSED;
    return result;
}

uint8_t ledger_partition_of(const struct weir_message *message)
{
    return strcmp(message->topic, KEPT_TOPIC) == 0 ? (uint8_t)message->partition : KEPT_PARTITIONS;
}

static uint32_t check_bytes(const struct ledger *ledger, const struct weir_message *message)
{
    uint32_t serial = UINT32_MAX;
    if (message->value_size >= sizeof serial) {
        memcpy(&serial, message->value, sizeof serial);
    }
    uint8_t value[MOST_VALUE_BYTES + 8];
    REQUIRE(serial < ledger->count && make_value(serial, value) == message->value_size &&
                memcmp(value, message->value, message->value_size) == 0 &&
                message->key_size == key_size_of(serial) && message->headers_size == 0 &&
                (message->key_size == 0 || memcmp(message->key, &serial, sizeof serial) == 0),
            "bad bytes were delivered at offset %" PRIu64 " of partition %u", message->offset,
            ledger_partition_of(message));
    return serial;
}

uint32_t ledger_recognise(struct ledger *ledger, const struct weir_message *message)
{
    const uint32_t serial = check_bytes(ledger, message);
    struct note *note = &ledger->notes[serial];
    REQUIRE(note->partition == ledger_partition_of(message), "message %u changed its partition",
            serial);
    REQUIRE(note->next_offset == 0 || note->next_offset == message->next_offset,
            "message %u of partition %u moved from offset %" PRIu64 " to %" PRIu64, serial,
            note->partition, note->next_offset - 1, message->offset);
    note->next_offset = message->next_offset;
    return serial;
}

void ledger_flushed(struct ledger *ledger, uint32_t count)
{
    for (uint32_t serial = 0; serial < count; serial++) {
        if (ledger->notes[serial].fate == FATE_ACCEPTED) {
            ledger->notes[serial].fate = FATE_DURABLE;
        }
    }
    for (size_t partition = 0; partition < PARTITIONS; partition++) {
        ledger->partitions[partition].durable_commit =
            ledger->partitions[partition].committed_offset;
    }
}

void ledger_cut_power(struct ledger *ledger)
{
    for (uint32_t serial = 0; serial < ledger->count; serial++) {
        struct note *note = &ledger->notes[serial];
        const bool is_durable =
            note->next_offset != 0 &&
            note->next_offset <= ledger->partitions[note->partition].durable_offset;
        if (note->fate == FATE_ACCEPTED) {
            note->fate = is_durable ? FATE_DURABLE : FATE_AT_RISK;
        }
        if (note->fate != FATE_DURABLE) {
            note->next_offset = 0;
        }
    }
    for (size_t i = 0; i < PARTITIONS; i++) {
        struct promised_offsets *partition = &ledger->partitions[i];
        partition->committed_offset = partition->durable_commit;
        partition->durable_at_cut =
            ledger->had_power_cut ? partition->durable_at_cut : partition->durable_offset;
    }
    ledger->had_power_cut = true;
}
