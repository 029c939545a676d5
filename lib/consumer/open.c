/* Opening and closing a consumer, and the public calls that neither read nor move it. */
#include "consumer/consumer.h"

#include "base/name.h"
#include "base/sized.h"

#define DEFAULT_STALL_NS (30 * WEIR_SECOND)
#define DEFAULT_RETRY_MAX_NS (30 * WEIR_SECOND)
#define DEFAULT_FOLD_KEYS 16384U
#define DEFAULT_FOLD_BYTES 512U
#define DEFAULT_ATTEMPTS 3U
#define MOST_FOLD_KEYS (1U << 24U)
#define MOST_FOLD_BYTES (1U << 20U)
#define CONSUMER_FLAGS (WEIR_CONSUMER_SPIN | WEIR_CONSUMER_DURABLE | WEIR_CONSUMER_FROM_END)

static bool folds(const struct weir_consumer_options *options)
{
    return options->fold_window_ns > 0 || options->catch_up_messages > 0;
}

static int complete_options(struct weir_consumer_options *options, struct weir_error *error)
{
    if ((options->flags & ~CONSUMER_FLAGS) != 0 || options->reserved != 0 ||
        options->reserved_pointer != NULL) {
        return weir_fail(error, WEIR_E_INVALID,
                         "the consumer's options set an unknown flag or field");
    }
    if (options->linger_ns < 0 || options->stall_timeout_ns < 0 || options->fold_window_ns < 0 ||
        options->retry_min_ns < 0 || options->retry_max_ns < 0) {
        return weir_fail(error, WEIR_E_INVALID,
                         "a linger, stall timeout, fold window or retry time is negative");
    }
    if (options->fold_keys > MOST_FOLD_KEYS || options->fold_message_bytes > MOST_FOLD_BYTES) {
        return weir_fail(error, WEIR_E_LIMIT, "fold_keys is at most %u, and fold_message_bytes %u",
                         MOST_FOLD_KEYS, MOST_FOLD_BYTES);
    }
    if (options->dead_letter_topic != NULL && (options->group == NULL || folds(options))) {
        return weir_fail(error, WEIR_E_INVALID,
                         "a dead-letter topic needs a group, and excludes folding");
    }
    options->stall_timeout_ns =
        options->stall_timeout_ns == 0 ? DEFAULT_STALL_NS : options->stall_timeout_ns;
    options->fold_keys = options->fold_keys == 0 ? DEFAULT_FOLD_KEYS : options->fold_keys;
    if (options->fold_message_bytes == 0) {
        options->fold_message_bytes = DEFAULT_FOLD_BYTES;
    }
    options->retry_max_ns =
        options->retry_max_ns == 0 ? DEFAULT_RETRY_MAX_NS : options->retry_max_ns;
    options->max_attempts = options->max_attempts == 0 ? DEFAULT_ATTEMPTS : options->max_attempts;
    const int code =
        options->group == NULL ? WEIR_OK : weir_name_check(options->group, "group", error);
    return code < 0 ? code : weir_name_check_label(options->name, error);
}

static int check_topics(struct weir_balancer *balancer, const char *const *topics, size_t count,
                        struct weir_error *error)
{
    if (topics == NULL || count == 0 || count > WEIR_MAX_TOPICS) {
        return weir_fail(error, WEIR_E_INVALID, "a consumer reads 1 to %d topics", WEIR_MAX_TOPICS);
    }
    for (size_t at = 0; at < count; at++) {
        struct weir_topic *topic = NULL;
        const int code = weir_balancer_find_topic(balancer, topics[at], &topic, error);
        if (code < 0) {
            return code;
        }
        weir_topic_release(topic);
        for (size_t before = 0; before < at; before++) {
            if (strcmp(topics[before], topics[at]) == 0) {
                return weir_fail(error, WEIR_E_INVALID, "the topic \"%s\" is named twice",
                                 topics[at]);
            }
        }
    }
    return WEIR_OK;
}

static void describe_consumer(const struct weir_client *client, struct weir_client_info *info)
{
    const struct weir_consumer *consumer = client->handle;
    const bool is_stalled = atomic_load(&consumer->member.is_stalled);
    info->messages = atomic_load(&consumer->delivered);
    info->partitions = is_stalled ? 0 : atomic_load(&consumer->partitions);
    info->state = is_stalled ? WEIR_CLIENT_STATE_STALLED : info->state;
}

static void free_consumer(struct weir_consumer *consumer)
{
    for (uint32_t at = 0; at < consumer->source_count; at++) {
        weir_sys_free((void *)consumer->sources[at].readers);
        weir_open_pack_destroy(&consumer->sources[at].pack);
    }
    weir_dead_letters_destroy(&consumer->letters);
    weir_fold_destroy(consumer->fold);
    weir_sys_free(consumer->buffer.bytes);
    weir_sys_free(consumer->memberships);
    weir_sys_free(consumer->order);
    weir_sys_free(consumer->sources);
    weir_sys_free(consumer);
}

static struct weir_consumer *make_consumer(struct weir_balancer *balancer,
                                           const char *const *topics, uint32_t count,
                                           const struct weir_consumer_options *options)
{
    struct weir_consumer *consumer = weir_sys_allocate(sizeof *consumer);
    if (consumer == NULL) {
        return NULL;
    }
    consumer->sources = weir_sys_allocate(count * sizeof *consumer->sources);
    consumer->order = weir_sys_allocate(count * sizeof *consumer->order);
    consumer->memberships = weir_sys_allocate(count * sizeof *consumer->memberships);
    consumer->fold = folds(options) ? weir_fold_create(options) : NULL;
    if (consumer->sources == NULL || consumer->order == NULL || consumer->memberships == NULL ||
        (folds(options) && consumer->fold == NULL)) {
        free_consumer(consumer);
        return NULL;
    }
    for (uint32_t at = 0; at < count; at++) {
        weir_name_copy(consumer->sources[at].name, topics[at]);
        consumer->order[at] = at;
    }
    consumer->balancer = balancer;
    consumer->options = *options;
    consumer->source_count = count;
    consumer->generation = balancer->generation;
    consumer->retry_ns = WEIR_NEVER;
    consumer->stamper.has_counter = balancer->storage.has_counter;
    consumer->has_dead_letters = options->dead_letter_topic != NULL;
    const struct weir_member_options membership = {.client = &consumer->client,
                                                   .memberships = consumer->memberships,
                                                   .membership_count = count,
                                                   .stall_timeout_ns = options->stall_timeout_ns,
                                                   .counts_attempts = consumer->has_dead_letters};
    weir_member_init(&consumer->member, &balancer->coordinator, &membership);
    struct weir_client_info info = {.kind = WEIR_CLIENT_CONSUMER, .id = weir_sys_random() | 1U};
    weir_name_copy(info.name, options->name);
    weir_name_copy(info.subject, options->group);
    weir_client_init(&consumer->client, &info, consumer, describe_consumer);
    return consumer;
}

static int start_consumer(struct weir_consumer *consumer, struct weir_balancer *balancer,
                          const char *const *topics, struct weir_error *error)
{
    const struct weir_consumer_options *options = &consumer->options;
    int code = WEIR_OK;
    if (consumer->has_dead_letters) {
        code = weir_dead_letters_init(&consumer->letters, balancer, options->dead_letter_topic,
                                      options->group, topics, consumer->source_count, error);
    }
    if (code < 0 ||
        (code = weir_client_register(&consumer->balancer->clients, &consumer->client, error)) < 0) {
        return code;
    }
    code = weir_balancer_join(balancer, &consumer->member, consumer->client.info.subject, topics,
                              (options->flags & WEIR_CONSUMER_FROM_END) != 0, error);
    if (code < 0) {
        weir_client_unregister(&consumer->balancer->clients, &consumer->client);
    } else {
        /* The group exists now, so the open stands. The first poll tries again, and reports. */
        (void)weir_consumer_reconcile(consumer, false, NULL);
    }
    return code;
}

int weir_consumer_create(struct weir_balancer *balancer, const char *const *topics,
                         size_t topic_count, const struct weir_consumer_options *options,
                         struct weir_consumer **consumer, struct weir_error *error)
{
    struct weir_consumer_options ours;
    if (consumer == NULL) {
        return weir_fail(error, WEIR_E_INVALID, "the place for the consumer is NULL");
    }
    *consumer = NULL;
    int code = weir_sized_read(&ours, sizeof ours, options, "weir_consumer_options", error);
    if (code == WEIR_OK) {
        code = weir_balancer_check(balancer, ours.group != NULL, error);
    }
    if (code == WEIR_OK) {
        code = complete_options(&ours, error);
    }
    if (code < 0 || (code = check_topics(balancer, topics, topic_count, error)) < 0) {
        return code;
    }
    struct weir_consumer *made = make_consumer(balancer, topics, (uint32_t)topic_count, &ours);
    if (made == NULL) {
        return weir_fail_memory(error);
    }
    code = start_consumer(made, balancer, topics, error);
    if (code < 0) {
        free_consumer(made);
        return code;
    }
    *consumer = made;
    return WEIR_OK;
}

int weir_consumer_close(struct weir_consumer *consumer, struct weir_error *error)
{
    const int code = consumer == NULL ? WEIR_OK : weir_consumer_check(consumer, true, error);
    if (consumer == NULL || code < 0) {
        return code;
    }
    weir_consumer_release(consumer);
    weir_consumer_give_up_all(consumer);
    weir_outputs_destroy(&consumer->outputs, consumer->client.slot);
    weir_balancer_leave(consumer->balancer, &consumer->member);
    weir_client_unregister(&consumer->balancer->clients, &consumer->client);
    free_consumer(consumer);
    return WEIR_OK;
}

int weir_consumer_fd(struct weir_consumer *consumer, struct weir_error *error)
{
    int code = weir_consumer_check(consumer, true, error);
    if (code < 0 || (code = weir_balancer_check(consumer->balancer, true, error)) < 0) {
        return code;
    }
    struct weir_waiter *waiter = weir_consumer_waiter(consumer);
    code = weir_waiter_fd(waiter, error);
    if (code >= 0 && !consumer->has_fd) {
        consumer->has_fd = true;
        weir_waiter_signal(waiter);
    }
    return code;
}

void weir_consumer_wake(struct weir_consumer *consumer)
{
    if (consumer != NULL) {
        weir_balancer_wake_client(consumer->balancer, &consumer->client);
    }
}

int weir_consumer_get_stats(struct weir_consumer *consumer, struct weir_consumer_stats *stats,
                            struct weir_error *error)
{
    const int code = weir_consumer_check(consumer, false, error);
    if (code < 0) {
        return code;
    }
    consumer->stats.partitions = atomic_load(&consumer->partitions);
    consumer->stats.held = consumer->fold == NULL ? 0 : weir_fold_held(consumer->fold);
    return weir_sized_write(stats, &consumer->stats, sizeof consumer->stats, "weir_consumer_stats",
                            error);
}
