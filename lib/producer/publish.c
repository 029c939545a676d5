/* The one path by which a message is published: reserve, then commit or abort. */
#include "producer/producer.h"

#include "base/hash.h"
#include "base/sized.h"
#include "format/extras.h"
#include "format/record.h"
#include "producer/headers.h"

#define HOT static inline __attribute__((always_inline))
#define COLD static __attribute__((noinline, cold))
#define RARELY(condition) __builtin_expect((condition), 0)

/* After this many commits that met no sleeper, the fence is left to whoever sleeps next. */
#define QUIET_COMMITS 32U
#define SERIALIZER_CALLS 4U
#define KEPT_SLACK_BYTES 1024U /* of a reservation, whose credit is not worth returning */

_Static_assert(WEIR_CRC_SHORT_BYTES <= KEPT_SLACK_BYTES, "a short commit returns no credit");
_Static_assert(WEIR_RECORD_HEAD + WEIR_CRC_SHORT_BYTES < WEIR_SHORT_RECORD, "it has a short cost");
_Static_assert(WEIR_CRC_SHORT_BYTES <= WEIR_BLOCK / 2, "and fits in half of any ring");

static const struct weir_envelope plain_envelope = {.size = sizeof plain_envelope};

COLD int refuse_misuse(const struct weir_producer *producer, struct weir_error *error)
{
    if (producer == NULL) {
        return weir_fail(error, WEIR_E_INVALID, "the producer is NULL");
    }
    if (weir_fork_is_child(producer->generation)) {
        return weir_fail_forked(error);
    }
    if (producer->is_serializing) {
        return weir_fail(error, WEIR_E_INVALID, "a serializer may not use its own producer");
    }
    if (producer->body != NULL) {
        return weir_fail(error, WEIR_E_INVALID, "the producer's last reservation is still open");
    }
    return weir_fail(error, WEIR_E_INVALID, "the producer has no reservation to commit");
}

COLD int refuse_size(struct weir_producer *producer, size_t key_size, size_t value_size,
                     struct weir_error *error)
{
    weir_topic_count_refusal(producer->topic, WEIR_REFUSED_SIZE);
    if (key_size > WEIR_MAX_KEY_BYTES) {
        return weir_fail(error, WEIR_E_LIMIT, "the key has %zu bytes, and the limit is %d",
                         key_size, WEIR_MAX_KEY_BYTES);
    }
    return weir_fail(error, WEIR_E_LIMIT,
                     "the message is too large, with a value of %zu bytes: key, headers and value "
                     "may take %u, which is half the ring",
                     value_size, producer->most_bytes);
}

HOT bool names_partition(const struct weir_envelope *envelope)
{
    return (envelope->flags & WEIR_ENVELOPE_PARTITION) != 0;
}

HOT bool is_tombstone(const struct weir_envelope *envelope)
{
    return (envelope->flags & WEIR_ENVELOPE_TOMBSTONE) != 0;
}

/* Returns the bytes of the headers. */
HOT int check_envelope(const struct weir_producer *producer, const struct weir_envelope *envelope,
                       size_t value_size, struct weir_error *error)
{
    if ((envelope->flags & ~(WEIR_ENVELOPE_PARTITION | WEIR_ENVELOPE_TOMBSTONE)) != 0 ||
        (envelope->key == NULL && envelope->key_size > 0)) {
        return weir_fail(error, WEIR_E_INVALID,
                         "the envelope has an unknown flag or a NULL key with a size");
    }
    if (is_tombstone(envelope) && (envelope->key == NULL || value_size > 0)) {
        return weir_fail(error, WEIR_E_INVALID, "a tombstone needs a key and an empty value");
    }
    if (names_partition(envelope) && envelope->partition >= producer->topic->partitions) {
        return weir_topic_check_partition(producer->topic, envelope->partition, error);
    }
    return (envelope->header_count | envelope->dedup_id_size | (uintptr_t)envelope->dedup_id |
            (uint64_t)envelope->ttl_ns) == 0 &&
                   !is_tombstone(envelope)
               ? 0
               : weir_headers_measure(envelope, error);
}

HOT struct weir_admission route(struct weir_producer *producer,
                                const struct weir_envelope *envelope, uint32_t size)
{
    const uint32_t partitions = producer->topic->partitions;
    struct weir_admission request = {.size = size, .is_tombstone = is_tombstone(envelope)};
    if (partitions == 1) {
        return request;
    }
    if (names_partition(envelope)) {
        request.partition = envelope->partition;
    } else if (envelope->key != NULL) {
        request.partition = weir_hash_partition(envelope->key, envelope->key_size, partitions);
    } else if (envelope->dedup_id != NULL) {
        request.partition =
            weir_hash_partition(envelope->dedup_id, envelope->dedup_id_size, partitions);
    } else {
        if (producer->spread.left_bytes <= 0) {
            weir_admission_pick_partition(producer);
        }
        producer->spread.left_bytes -= WEIR_FRAME_PREFIX + size;
        request.partition = producer->spread.partition;
        request.is_keyless = true;
    }
    return request;
}

/* After a bare value has been reserved. */
HOT void open_lane(struct weir_producer *producer)
{
    const struct weir_ring *ring = &producer->producer_ring->ring;
    const uint32_t room = (uint32_t)weir_less(
        ring->writer.limit, ring->writer.position + WEIR_FRAME_PREFIX + WEIR_CRC_SHORT_BYTES);
    const int64_t bytes = room < producer->spread.left_bytes ? room : producer->spread.left_bytes;
    if (bytes > 0) {
        producer->spread.left_bytes -= bytes;
        producer->lane_end = ring->writer.position + (uint32_t)bytes;
    }
}

HOT void close_lane(struct weir_producer *producer)
{
    if (producer->lane_end != 0) {
        producer->spread.left_bytes +=
            (int64_t)producer->lane_end - producer->producer_ring->ring.writer.position;
        producer->lane_end = 0;
    }
}

HOT void write_envelope(struct weir_producer *producer, const struct weir_envelope *envelope,
                        uint32_t headers_size, uint32_t value_at)
{
    uint8_t *body = producer->body;
    producer->sizes = (uint64_t)headers_size << 48U | (uint64_t)envelope->key_size << 32U |
                      (envelope->key != NULL ? WEIR_BODY_HAS_KEY : 0) | value_at;
    producer->timestamp_ns = envelope->timestamp_ns;
    if (value_at > WEIR_BODY_HEAD) {
        weir_store64(body + value_at - 8, 0);
        if (envelope->key != NULL) {
            memcpy(body + WEIR_BODY_HEAD, envelope->key, envelope->key_size);
        }
        if (headers_size > 0) {
            weir_headers_write(producer, envelope, body + WEIR_BODY_HEAD + envelope->key_size);
        }
    }
}

HOT int reserve_for(struct weir_producer *producer, const struct weir_envelope *envelope,
                    size_t value_size, int64_t timeout_ns, struct weir_error *error)
{
    struct weir_envelope converted;
    if (producer == NULL || producer->body != NULL || weir_fork_is_child(producer->generation)) {
        return refuse_misuse(producer, error);
    }
    close_lane(producer);
    if (envelope->size != sizeof converted) {
        const int code =
            weir_sized_read(&converted, sizeof converted, envelope, "weir_envelope", error);
        if (code < 0) {
            return code;
        }
        envelope = &converted;
    }
    const int headers_size = check_envelope(producer, envelope, value_size, error);
    if (headers_size < 0) {
        return headers_size;
    }
    if (envelope->key_size > WEIR_MAX_KEY_BYTES || value_size > producer->most_bytes ||
        envelope->key_size + (size_t)headers_size + value_size > producer->most_bytes) {
        return refuse_size(producer, envelope->key_size, value_size, error);
    }
    const uint32_t value_at =
        weir_body_value_at((uint32_t)envelope->key_size, (uint32_t)headers_size);
    struct weir_admission request =
        route(producer, envelope, value_at + weir_pad8((uint32_t)value_size));
    const uint32_t cost = weir_record_cost(producer->surcharge, WEIR_RECORD_HEAD + request.size);
    uint8_t *body = NULL;
    if (atomic_load_explicit(&producer->topic->blocked, memory_order_relaxed) == 0) {
        body = weir_ring_reserve(&producer->producer_ring->ring, request.size);
    }
    if (body != NULL && cost > producer->credit) {
        producer->credit += weir_quota_take(&producer->topic->quota, cost - producer->credit);
    }
    if (body == NULL || cost > producer->credit) {
        const int code = weir_admission_wait(producer, &request, timeout_ns, &body, error);
        if (code < 0) {
            return code;
        }
    }
    producer->body = body;
    producer->quick_most =
        value_at + value_size <= WEIR_CRC_SHORT_BYTES && envelope->timestamp_ns == 0
            ? (uint32_t)value_size & producer->quick_mask
            : 0;
    producer->capacity = (uint32_t)value_size;
    producer->partition = request.partition;
    write_envelope(producer, envelope, (uint32_t)headers_size, value_at);
    return WEIR_OK;
}

static __attribute__((noinline)) int reserve_any(struct weir_producer *producer,
                                                 const struct weir_envelope *envelope,
                                                 size_t value_size, void **value,
                                                 int64_t timeout_ns, struct weir_error *error)
{
    if (value == NULL) {
        return weir_fail(error, WEIR_E_INVALID, "the place for the value's address is NULL");
    }
    const int code = reserve_for(producer, envelope == NULL ? &plain_envelope : envelope,
                                 value_size, timeout_ns, error);
    if (code == WEIR_OK && envelope == NULL) {
        open_lane(producer);
    }
    *value = code < 0 ? NULL : producer->body + (producer->sizes & WEIR_BODY_SIZE_MASK);
    return code;
}

/* Whether a short body of this size needs nothing but room in the ring. */
HOT bool may_reserve(const struct weir_producer *producer, uint32_t size)
{
    return !RARELY(producer->body != NULL) && !RARELY(weir_fork_is_child(producer->generation)) &&
           !RARELY(weir_short_record_cost(producer->surcharge, WEIR_RECORD_HEAD + size) >
                   producer->credit) &&
           !RARELY(atomic_load_explicit(&producer->topic->blocked, memory_order_relaxed) != 0);
}

/* The commonest case, with no call or stack frame: a bare value, with credit and room at hand. */
HOT bool reserve_bare(struct weir_producer *producer, size_t value_size)
{
    struct weir_ring *ring = &producer->producer_ring->ring;
    if (RARELY(value_size > WEIR_CRC_SHORT_BYTES - WEIR_BODY_HEAD) ||
        RARELY(!may_reserve(producer, WEIR_BODY_HEAD + weir_pad8((uint32_t)value_size))) ||
        RARELY(ring->writer.position >= producer->lane_end)) {
        return false;
    }
    producer->body = weir_ring_reserve_near(ring);
    producer->capacity = (uint32_t)value_size;
    producer->quick_most = (uint32_t)value_size & producer->quick_mask;
    return true;
}

HOT bool is_bare_but_for_key(const struct weir_envelope *envelope)
{
    return envelope->size == sizeof *envelope && envelope->key != NULL &&
           (envelope->flags | envelope->header_count | envelope->dedup_id_size |
            (uintptr_t)envelope->dedup_id | (uint64_t)envelope->ttl_ns |
            (uint64_t)envelope->timestamp_ns) == 0;
}

/* The next commonest: a short message with a key. Its calls come last, so little outlives them. */
static __attribute__((noinline)) int reserve_keyed(struct weir_producer *producer,
                                                   const struct weir_envelope *envelope,
                                                   size_t value_size, void **value,
                                                   int64_t timeout_ns, struct weir_error *error)
{
    struct weir_ring *ring = &producer->producer_ring->ring;
    const size_t key_size = envelope->key_size;
    const uint32_t value_at = weir_body_value_at((uint32_t)key_size, 0);
    const uint32_t size = value_at + weir_pad8((uint32_t)value_size);
    if (RARELY(weir_max(key_size, value_size) > WEIR_CRC_SHORT_BYTES) ||
        RARELY(size > WEIR_CRC_SHORT_BYTES) || RARELY(!may_reserve(producer, size)) ||
        RARELY(producer->lane_end != 0) || RARELY(!weir_ring_has_room(ring, size))) {
        return reserve_any(producer, envelope, value_size, value, timeout_ns, error);
    }
    uint8_t *body = weir_ring_reserve_near(ring);
    producer->body = body;
    producer->capacity = (uint32_t)value_size;
    producer->quick_most = (uint32_t)value_size & producer->quick_mask;
    producer->sizes = (uint64_t)key_size << 32U | WEIR_BODY_HAS_KEY | value_at;
    producer->timestamp_ns = 0;
    *value = body + value_at;
    weir_store64(body + value_at - 8, 0); /* the padding, or else the timestamp's place */
    memcpy(body + WEIR_BODY_HEAD, envelope->key, key_size);
    const uint32_t partitions = producer->topic->partitions;
    producer->partition =
        partitions == 1 ? 0 : weir_hash_partition(envelope->key, key_size, partitions);
    return WEIR_OK;
}

HOT int reserve(struct weir_producer *producer, const struct weir_envelope *envelope,
                size_t value_size, void **value, int64_t timeout_ns, struct weir_error *error)
{
    if (RARELY(envelope != NULL) && producer != NULL && value != NULL &&
        is_bare_but_for_key(envelope)) {
        return reserve_keyed(producer, envelope, value_size, value, timeout_ns, error);
    }
    if (RARELY(envelope != NULL) || RARELY(producer == NULL) || RARELY(value == NULL) ||
        !reserve_bare(producer, value_size)) {
        return reserve_any(producer, envelope, value_size, value, timeout_ns, error);
    }
    *value = producer->body + WEIR_BODY_HEAD;
    return WEIR_OK;
}

/*
 * A thread that goes to sleep must either see this message or be seen here, which takes a fence.
 * While threads often sleep, the producer pays for it. In a flood it does not, and the rare sleeper
 * fences every thread instead. It returns WEIR_OK, so that a commit can end with it.
 */
static __attribute__((noinline)) int wake_sleepers(struct weir_producer *producer)
{
    struct weir_topic *topic = producer->topic;
    if (weir_wait_set_is_armed(&topic->accepted)) {
        weir_wait_set_wake_armed(&topic->accepted, topic->registry->work->waiters);
        if (!producer->is_fenced) {
            weir_topic_count_unfenced(topic, false);
        }
        producer->is_fenced = true;
        producer->quick_mask = 0;
        producer->quiet_commits = 0;
    } else if (producer->is_fenced && topic->registry->storage->can_fence_others &&
               ++producer->quiet_commits >= QUIET_COMMITS) {
        weir_topic_count_unfenced(topic, true);
        producer->is_fenced = false;
        producer->quick_mask = producer->has_fast_crc && !producer->is_durable ? UINT32_MAX : 0;
    }
    return WEIR_OK;
}

/* The message is accepted, so no code that could pass for a refusal may come of this. */
COLD int await_durable(struct weir_producer *producer, struct weir_error *error)
{
    struct weir_error cause;
    const int code = weir_producer_flush(producer, WEIR_LEVEL_DURABLE, WEIR_FOREVER, &cause);
    if (code == WEIR_OK || code == WEIR_E_IO) {
        return code == WEIR_OK ? code : weir_fail_with(error, &cause);
    }
    weir_error_set(error, WEIR_E_IN_DOUBT, "the message is accepted, but not durable: %s",
                   cause.text);
    if (error != NULL) {
        error->system_code = cause.system_code;
    }
    return WEIR_E_IN_DOUBT;
}

/* Writes all that the body lacks but its timestamp, and returns its first word. */
HOT uint64_t size_body(const struct weir_producer *producer, uint32_t value_size)
{
    weir_assert(producer->body != NULL && value_size <= producer->capacity);
    uint8_t *body = producer->body;
    const uint64_t sizes = producer->sizes + value_size;
    weir_store64(body, sizes);
    const uint32_t end = sizes & WEIR_BODY_SIZE_MASK;
    if (RARELY(end % 8 != 0)) {
        /* As one word, since a load that spans several recent stores must wait for them all. */
        weir_store64(body + (end - end % 8), weir_load64(body + end - 8) >> (64 - end % 8 * 8));
    }
    return sizes;
}

HOT void pay(struct weir_producer *producer, uint32_t cost)
{
    weir_assert(cost <= producer->credit);
    producer->credit -= cost;
}

HOT void accept_body(struct weir_producer *producer, uint32_t size, uint32_t sum, bool is_fenced)
{
    producer->body = NULL;
    producer->quick_most = 0;
    weir_ring_commit(&producer->producer_ring->ring, size, producer->partition, sum, is_fenced);
    /* The compiler must keep this order even where the processor is left to weir_fence_others. */
    atomic_signal_fence(memory_order_seq_cst);
}

static __attribute__((noinline)) int commit_any(struct weir_producer *producer, uint32_t value_size,
                                                struct weir_error *error)
{
    uint8_t *body = producer->body;
    const uint32_t size = weir_pad8(size_body(producer, value_size) & WEIR_BODY_SIZE_MASK);
    weir_store64(body + 8,
                 (uint64_t)(producer->timestamp_ns != 0 ? producer->timestamp_ns
                                                        : weir_stamp(&producer->stamper)));
    pay(producer, weir_record_cost(producer->surcharge, WEIR_RECORD_HEAD + size));
    accept_body(producer, size, weir_body_sum(producer->has_fast_crc, body, size),
                producer->is_fenced);
    (void)wake_sleepers(producer);
    const int code = producer->is_durable ? await_durable(producer, error) : WEIR_OK;
    if (producer->capacity - value_size > KEPT_SLACK_BYTES) {
        weir_admission_return_credit(producer);
    }
    return code;
}

HOT bool keeps_shape(const struct weir_producer *producer, uint32_t value_size)
{
    return producer->sizes + value_size == producer->shape.sizes;
}

/*
 * The commonest case makes no call: a short message in a flood, with the sizes of the last. The
 * cycle counter is slow to answer, so it is asked first, and what needs the time comes last.
 */
HOT int commit_alike(struct weir_producer *producer, uint32_t value_size, struct weir_error *error)
{
    uint64_t cycles = weir_cycles();
    const struct weir_shape *shape = &producer->shape;
    uint8_t *body = producer->body;
    size_body(producer, value_size);
    const struct weir_crc32c_part part = weir_crc32c_begin(&shape->plan, body + WEIR_BODY_HEAD);
    __asm__ volatile("" : "+r"(cycles));
    if (RARELY(!weir_stamper_advance(&producer->stamper, cycles))) {
        return commit_any(producer, value_size, error);
    }
    const uint64_t timestamp_ns = (uint64_t)producer->stamper.last_ns;
    weir_store64(body + 8, timestamp_ns);
    const uint32_t sum = weir_crc32c_end(
        &shape->plan, part, (uint32_t)weir_crc32c_instruction(shape->sum, timestamp_ns));
    pay(producer, shape->cost);
    accept_body(producer, shape->size, sum, false);
    return weir_wait_set_is_armed(&producer->topic->accepted) ? wake_sleepers(producer) : WEIR_OK;
}

static __attribute__((noinline)) int commit_reshaped(struct weir_producer *producer,
                                                     uint32_t value_size, struct weir_error *error)
{
    const uint64_t sizes = producer->sizes + value_size;
    const uint32_t size = weir_pad8(sizes & WEIR_BODY_SIZE_MASK);
    producer->shape = (struct weir_shape){
        .sizes = sizes,
        .size = size,
        .cost = weir_short_record_cost(producer->surcharge, WEIR_RECORD_HEAD + size),
        .sum = weir_crc32c_instruction(WEIR_CRC_START, sizes),
        .plan = weir_crc32c_plan(size - WEIR_BODY_HEAD)};
    return commit_alike(producer, value_size, error);
}

HOT bool is_quick(const struct weir_producer *producer, size_t value_size)
{
    return value_size - 1 < producer->quick_most;
}

int weir_producer_reserve(struct weir_producer *producer, const struct weir_envelope *envelope,
                          size_t value_size, void **value, int64_t timeout_ns,
                          struct weir_error *error)
{
    return reserve(producer, envelope, value_size, value, timeout_ns, error);
}

static void abandon(struct weir_producer *producer)
{
    producer->body = NULL;
    producer->quick_most = 0;
    weir_admission_return_credit(producer);
}

COLD int refuse_excess(struct weir_producer *producer, size_t value_size, struct weir_error *error)
{
    abandon(producer);
    return weir_fail(error, WEIR_E_INVALID, "%zu bytes were committed, but %u reserved", value_size,
                     producer->capacity);
}

static __attribute__((noinline)) int commit_checked(struct weir_producer *producer,
                                                    size_t value_size, struct weir_error *error)
{
    if (producer == NULL || producer->body == NULL || producer->is_serializing ||
        weir_fork_is_child(producer->generation)) {
        return refuse_misuse(producer, error);
    }
    return value_size > producer->capacity ? refuse_excess(producer, value_size, error)
                                           : commit_any(producer, (uint32_t)value_size, error);
}

int weir_producer_commit(struct weir_producer *producer, size_t value_size,
                         struct weir_error *error)
{
    if (RARELY(producer == NULL) || RARELY(weir_fork_is_child(producer->generation)) ||
        RARELY(!is_quick(producer, value_size))) {
        return commit_checked(producer, value_size, error);
    }
    return RARELY(!keeps_shape(producer, (uint32_t)value_size))
               ? commit_reshaped(producer, (uint32_t)value_size, error)
               : commit_alike(producer, (uint32_t)value_size, error);
}

void weir_producer_abort(struct weir_producer *producer)
{
    if (producer != NULL && !producer->is_serializing &&
        !weir_fork_is_child(producer->generation)) {
        abandon(producer);
    }
}

int weir_producer_send(struct weir_producer *producer, const struct weir_envelope *envelope,
                       const void *value, size_t value_size, int64_t timeout_ns,
                       struct weir_error *error)
{
    if (value == NULL && value_size > 0) {
        return weir_fail(error, WEIR_E_INVALID, "the value is NULL, but its size is not 0");
    }
    void *place = NULL;
    const int code = reserve(producer, envelope, value_size, &place, timeout_ns, error);
    if (code < 0) {
        return code;
    }
    if (value_size > 0) {
        memcpy(place, value, value_size);
    }
    return weir_producer_commit(producer, value_size, error);
}

/* The first offer must never be the reason for a refusal, so it stays well within the limits. */
static size_t first_offer(const struct weir_producer *producer,
                          const struct weir_envelope *envelope)
{
    struct weir_envelope ours = plain_envelope;
    if (envelope != NULL &&
        (weir_sized_read(&ours, sizeof ours, envelope, "", NULL) < 0 || is_tombstone(&ours))) {
        return 0;
    }
    const bool is_bare = ours.header_count == 0 &&
                         ours.key_size <= producer->most_bytes / 2 - weir_extras_measure(&ours);
    const uint64_t most =
        weir_min(producer->most_bytes / 2, atomic_load(&producer->topic->quota.largest) / 8);
    return is_bare || producer->most_bytes > 4 * WEIR_MAX_HEADER_BYTES
               ? (size_t)weir_min(producer->guess_bytes, most)
               : 0;
}

int weir_producer_serialize(struct weir_producer *producer, const struct weir_envelope *envelope,
                            weir_serialize_fn *serialize, void *context, int64_t timeout_ns,
                            struct weir_error *error)
{
    if (producer == NULL || serialize == NULL) {
        return weir_fail(error, WEIR_E_INVALID, "the producer or the serializer is NULL");
    }
    size_t capacity = first_offer(producer, envelope);
    for (uint32_t call = 0; call < SERIALIZER_CALLS; call++) {
        void *value = NULL;
        const int code =
            weir_producer_reserve(producer, envelope, capacity, &value, timeout_ns, error);
        if (code < 0) {
            return code;
        }
        const uint32_t quick_most = producer->quick_most;
        producer->quick_most = 0;
        producer->is_serializing = true;
        const int64_t size = serialize(context, value, capacity);
        producer->is_serializing = false;
        producer->quick_most = quick_most;
        if (size >= 0 && (uint64_t)size <= capacity) {
            /* The offer follows growth at once, and shrinks slowly. */
            const uint32_t ample = (uint32_t)size + (uint32_t)size / 4 + 64;
            producer->guess_bytes =
                (uint32_t)weir_max(ample, producer->guess_bytes - producer->guess_bytes / 1024);
            return weir_producer_commit(producer, (size_t)size, error);
        }
        abandon(producer);
        if (size < 0) {
            return weir_fail(error, WEIR_E_CALLBACK, "the serializer gave up, with %lld",
                             (long long)size);
        }
        capacity = (size_t)weir_min((uint64_t)size, SIZE_MAX);
    }
    return weir_fail(error, WEIR_E_CALLBACK, "the serializer asked for more room %u times",
                     SERIALIZER_CALLS);
}
