#include "topic/durable_offsets.h"

#include "base/crc32c.h"
#include "format/codec.h"
#include "log/follow.h"
#include "ring/roster.h"

#define FILE_HEADER 8U
#define WRITE_PERIOD_NS (200 * WEIR_MILLISECOND)
#define LARGEST_FILE (64 * WEIR_MIB)

static const struct weir_roster_path durable_offsets_path = {WEIR_ROSTER "/durable"};

void weir_durable_offsets_note(struct weir_registry *registry)
{
    if (!atomic_load(&registry->has_durable_changes) &&
        !atomic_exchange(&registry->has_durable_changes, true)) {
        weir_work_wake(registry->work, WEIR_SLOT_CHECKPOINTER);
    }
}

static void encode_durable_offsets(const struct weir_registry *registry,
                                   struct weir_encoder *encoder)
{
    const uint8_t header[FILE_HEADER] = {0};
    weir_put_bytes(encoder, header, sizeof header);
    for (uint32_t index = 0; index < registry->topic_count; index++) {
        const struct weir_topic *topic = registry->topics[index];
        weir_put(encoder, topic->quota.topic_files.topic_id);
        weir_put(encoder, topic->partitions);
        for (uint32_t partition = 0; partition < topic->partitions; partition++) {
            weir_put(encoder, atomic_load(&weir_topic_log(topic, partition)->durable));
        }
    }
    if (!encoder->has_failed) {
        weir_store32(encoder->bytes + 4, (uint32_t)(encoder->size - FILE_HEADER));
        weir_store32(encoder->bytes, weir_crc32c(0, encoder->bytes + 4, encoder->size - 4));
    }
}

int64_t weir_durable_offsets_write(struct weir_registry *registry, bool is_forced)
{
    weir_assert(weir_holds_rank(WEIR_RANK_CATALOG));
    struct weir_encoder encoder = {0};
    const int64_t now_ns = weir_clock_now_ns();
    if (!atomic_load(&registry->has_durable_changes)) {
        return WEIR_NEVER;
    }
    if (now_ns < registry->durable_offsets_ns && !is_forced) {
        return registry->durable_offsets_ns;
    }
    atomic_store(&registry->has_durable_changes, false);
    registry->durable_offsets_ns = now_ns + WRITE_PERIOD_NS;
    encode_durable_offsets(registry, &encoder);
    /* After a failure, readers are behind until the next change. */
    const int fd =
        encoder.has_failed ? -ENOMEM : weir_roster_open(registry->rings, durable_offsets_path);
    if (fd >= 0) {
        (void)weir_file_write(fd, encoder.bytes, encoder.size, 0);
        weir_sys_close(fd);
    }
    weir_encoder_destroy(&encoder);
    return WEIR_NEVER;
}

static void decode_durable_offsets(struct weir_registry *registry, struct weir_decoder *decoder)
{
    while (decoder->next < decoder->end && !decoder->has_failed) {
        const struct weir_topic *topic =
            weir_topic_with_id(registry, weir_get(decoder, UINT64_MAX));
        const uint32_t partitions = weir_get32(decoder, WEIR_MAX_PARTITIONS);
        for (uint32_t partition = 0; partition < partitions; partition++) {
            const uint64_t durable = weir_get(decoder, UINT64_MAX);
            if (topic != NULL && partition < topic->partitions) {
                weir_log_follow_durable(weir_topic_log(topic, partition), durable);
            }
        }
    }
}

static void read_durable_offsets(struct weir_registry *registry, int fd, size_t size)
{
    uint8_t *bytes = weir_sys_allocate(size);
    if (bytes != NULL && weir_file_read(fd, bytes, size, 0) == 0) {
        const size_t content = weir_load32(bytes + 4);
        if (content <= size - FILE_HEADER &&
            weir_load32(bytes) == weir_crc32c(0, bytes + 4, content + 4)) {
            decode_durable_offsets(registry,
                                   &(struct weir_decoder){.next = bytes + FILE_HEADER,
                                                          .end = bytes + FILE_HEADER + content});
        }
    }
    weir_sys_free(bytes);
}

void weir_durable_offsets_read(struct weir_registry *registry)
{
    uint64_t size = 0;
    const int fd = weir_sys_open(registry->storage->directory, durable_offsets_path.text, O_RDONLY);
    if (fd < 0) {
        return;
    }
    if (weir_file_size(fd, "", &size) == 0 && size >= FILE_HEADER && size <= LARGEST_FILE) {
        read_durable_offsets(registry, fd, (size_t)size);
    }
    weir_sys_close(fd);
}
