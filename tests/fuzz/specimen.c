#include "specimen.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/crc32c.h"
#include "image.h"
#include "store/metadata_file.h"

#define SETTING_NO_REPAIR 0x01U
#define SETTING_PREAD 0x02U
#define SETTING_REBOOT 0x04U
#define SETTING_READ_ONLY 0x08U
#define SETTING_FILE_SHIFT 4U
#define EDIT_HEAD 3U
#define EDIT_CUTS 16U
#define MOST_POLLS 2000

static struct host host;
static struct image image;
static struct files targets;

/* A fuzzed catalog may name any directory of the machine, so none exists but the test's own. */
static void refuse_outside_paths(void *context, struct seam_call *call)
{
    (void)context;
    const char *path = call->path;
    const size_t length = strlen(host.plan.directory);
    const bool is_inside = strncmp(path, host.plan.directory, length) == 0 &&
                           (path[length] == '/' || path[length] == '\0');
    const bool is_relative_to_store = path[0] != '/' && call->fd != AT_FDCWD;
    if (!call->is_over && (strstr(path, "../") != NULL || !(is_inside || is_relative_to_store))) {
        call->result = -ENOENT;
    }
}

static void make_specimen(const struct file_kind *kind)
{
    trial_aborts = true;
    image_begin(&host, 1);
    host.plan = (struct plan){host.plan.directory, WEIR_OPEN_THREADLESS, 0, 0, 1, 4096, 0, -1};
    host_fill(&host, 0, 24);
    host_consume(&host, 0);
    host_fill(&host, HOST_PRODUCERS - 1, 20);
    host_flush(&host);
    host_fill(&host, HOST_PRODUCERS - 1, 3);
    host_pass_time(&host, 10 * WEIR_MILLISECOND);
    host_fill(&host, 0, 6);
    host_fill(&host, HOST_PRODUCERS - 1, 3);
    /* An edited store may have lost anything. */
    host.ledger->topics[KEPT].is_forfeit = true;
    host.ledger->topics[SHED].is_forfeit = true;
    image = image_take(&host);
    targets = files_find(host.plan.directory, kind->pattern);
    REQUIRE(targets.count > 0, "the specimen has no file like %s", kind->pattern);
    host_close(&host);
    host.expects_errors = true;
    seam_watch(refuse_outside_paths, NULL);
}

static void edit(struct contents *file, const struct file_kind *kind, const uint8_t *edits,
                 size_t size)
{
    const size_t part = kind->first_bytes + kind->last_bytes;
    while (size >= EDIT_HEAD && file->size > part) {
        const size_t start = kind->last_bytes > 0 ? file->size - part : 0;
        const size_t position = start + weir_load16(edits) % (part > 0 ? part : file->size);
        const size_t asked = (edits[2] & 15U) + 1U;
        const size_t count = asked == EDIT_CUTS ? 0 : (size_t)weir_min(asked, size - EDIT_HEAD);
        memcpy(file->bytes + position, edits + EDIT_HEAD,
               (size_t)weir_min(count, file->size - position));
        file->size = asked == EDIT_CUTS ? position : file->size;
        edits += EDIT_HEAD + count;
        size -= EDIT_HEAD + count;
    }
}

static void edit_file(const struct file_kind *kind, uint8_t settings, const uint8_t *edits,
                      size_t size)
{
    const size_t chosen = (size_t)(settings >> SETTING_FILE_SHIFT) % targets.count;
    struct contents file = files_read(targets.paths[chosen].text);
    edit(&file, kind, edits, size);
    if ((settings & SETTING_NO_REPAIR) == 0) {
        kind->repair(targets.paths[chosen].text, file.bytes, file.size);
    }
    for (size_t i = 0; i < targets.count; i++) {
        if (i == chosen || kind->has_two_copies) {
            scratch_write(targets.paths[i].text, file.bytes, file.size);
        }
    }
    free(file.bytes);
}

/* The sanitizer sees whether the views lie in memory that exists. */
static void touch(const struct weir_message *message)
{
    static uint8_t copy[16384];
    struct weir_header header;
    size_t position = 0;
    REQUIRE((uint64_t)message->key_size + message->headers_size + message->value_size <=
                message->stored_size,
            "a message is larger than its record");
    if (message->value_size > 0) {
        memcpy(copy, message->value, (size_t)weir_min(message->value_size, sizeof copy));
    }
    while (weir_message_header(message, &position, &header) > 0) {
        REQUIRE(strlen(header.name) + header.value_size < message->headers_size,
                "a header is larger than all of them");
    }
}

static void read_to_end(struct weir_consumer *consumer)
{
    uint64_t next_offsets[KEPT_PARTITIONS] = {0};
    struct weir_message batch[32];
    for (int polls = 0, count = 1; count > 0; polls++) {
        REQUIRE(polls < MOST_POLLS, "reading never ends");
        count = weir_consumer_poll(consumer, batch, 32, sizeof *batch, 0, NULL);
        for (int i = 0; i < count && batch[i].partition < KEPT_PARTITIONS; i++) {
            uint64_t *next = &next_offsets[batch[i].partition];
            REQUIRE((*next == 0 || batch[i].first_offset == *next) &&
                        batch[i].next_offset > batch[i].first_offset,
                    "offsets go from %" PRIu64 " to %" PRIu64, *next, batch[i].first_offset);
            *next = batch[i].next_offset;
            touch(&batch[i]);
        }
    }
}

static void read_topic(const char *topic)
{
    struct weir_consumer *consumer = NULL;
    if (weir_consumer_open(host.bus, &topic, 1, NULL, &consumer, NULL) == WEIR_OK) {
        read_to_end(consumer);
        weir_consumer_seek(consumer, topic, 0, WEIR_SEEK_OFFSET, 7, NULL);
        read_to_end(consumer);
        weir_consumer_seek(consumer, topic, 0, WEIR_SEEK_TIME, INT64_MAX / 2, NULL);
        read_to_end(consumer);
        weir_consumer_close(consumer, NULL);
    }
}

static void exercise(bool is_read_only)
{
    struct weir_group_info cursors[4];
    struct weir_message batch[8];
    read_topic(KEPT_TOPIC);
    read_topic(SHED_TOPIC);
    weir_group_list(weir_bus_balancer(host.bus), cursors, 4, sizeof *cursors, NULL);
    weir_bus_verify(host.bus, NULL, NULL, NULL);
    if (is_read_only) {
        return;
    }
    host_open_clients(&host);
    for (uint32_t i = 0; i < 6; i++) {
        host_publish(&host, i % HOST_PRODUCERS, &host.dice, 0);
    }
    if (host.consumer != NULL) {
        weir_consumer_poll(host.consumer, batch, 8, sizeof *batch, 0, NULL);
        weir_consumer_commit(host.consumer, NULL);
    }
    host_pass_time(&host, 10 * WEIR_SECOND);
}

int specimen_try(const struct file_kind *kind, const uint8_t *input, size_t size)
{
    if (image.disk == NULL) {
        make_specimen(kind);
    }
    const uint8_t settings = size > 0 ? input[0] : 0;
    image_crash(&image, &host, CRASH_KILL);
    edit_file(kind, settings, size > 0 ? input + 1 : input, size > 0 ? size - 1 : 0);
    host.dice = (struct dice){2};
    seam_simulate(2);
    seam_pass(99 * WEIR_SECOND);
    seam_set_boot_id(seam_boot_id() + ((settings & SETTING_REBOOT) != 0));
    host.plan.flags = WEIR_OPEN_THREADLESS | (settings & SETTING_PREAD ? WEIR_OPEN_PREAD : 0) |
                      (settings & SETTING_READ_ONLY ? WEIR_OPEN_READ_ONLY : 0);
    /* Only metadata may be refused: it can be of a newer format, or name lost directories. */
    if (host_open_bus(&host)) {
        exercise((settings & SETTING_READ_ONLY) != 0);
    } else {
        REQUIRE(kind->has_two_copies, "the store does not open");
    }
    host_close(&host);
    return 0;
}

static void repair_metadata(const char *path, uint8_t *bytes, size_t size)
{
    (void)path;
    const size_t checksum_at = WEIR_METADATA_FILE_HEADER - 4;
    if (size >= WEIR_METADATA_FILE_HEADER &&
        weir_load32(bytes + 12) <= size - WEIR_METADATA_FILE_HEADER) {
        const uint32_t head = weir_crc32c(0, bytes, checksum_at);
        weir_store32(bytes + checksum_at,
                     weir_crc32c(head, bytes + WEIR_METADATA_FILE_HEADER, weir_load32(bytes + 12)));
    }
}

int specimen_try_metadata(const char *pattern, const uint8_t *input, size_t size)
{
    const struct file_kind kind = {
        .pattern = pattern, .has_two_copies = true, .first_bytes = 256, .repair = repair_metadata};
    return specimen_try(&kind, input, size);
}

uint32_t specimen_salt(const char *path)
{
    return (uint32_t)strtoul(strrchr(path, '-') + 1, NULL, 16);
}
