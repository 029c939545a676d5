#include "quota/rewrite_room.h"

#define MOST_EARLY_SEALS 16U
#define SLACK_BYTES (2 * WEIR_BLOCK) /* for a header, a footer and a last page of keys */

static uint64_t sealing_bytes(const struct weir_topic_options *options)
{
    return weir_min(options->partitions, MOST_EARLY_SEALS) * WEIR_BLOCK;
}

static uint64_t room_for(const struct weir_topic_options *options, uint64_t capacity)
{
    return weir_options_rewrite(options)
               ? (capacity + SLACK_BYTES + WEIR_FILE_OVERHEAD + sealing_bytes(options)) *
                     options->replicas
               : 0;
}

uint64_t weir_rewrite_room_least(const struct weir_topic_options *options)
{
    return room_for(options, 2 * WEIR_BLOCK);
}

static void set_aside(struct weir_quota *quota, uint64_t bytes)
{
    struct weir_account *account = &quota->topic_files.account;
    const uint64_t reserve_bytes = quota->options.reserve_bytes;
    weir_account_add_locked(account, &(struct weir_amounts){.fixed = bytes - quota->rewrite_bytes});
    /* A reserve is for messages. */
    weir_account_set_limits(account, quota->options.max_bytes,
                            reserve_bytes == 0 ? 0 : reserve_bytes + bytes);
    quota->rewrite_bytes = bytes;
}

void weir_rewrite_room_fill(struct weir_quota *quota)
{
    const struct weir_account *account = &quota->topic_files.account;
    if (quota->rewrite_bytes < quota->rewrite_target && !quota->is_rewrite_room_lent &&
        !account->is_closed) {
        /* Only a topic that begins to rewrite may be above its limit, as if that had been lowered.
         */
        const uint64_t room =
            weir_min(weir_account_shared_room(account, 0),
                     quota->has_lent_rewrite_room && !weir_options_shed(&quota->options)
                         ? weir_account_own_room(account)
                         : UINT64_MAX) *
            account->amounts.copies;
        set_aside(quota, weir_min(quota->rewrite_target, quota->rewrite_bytes + room));
    }
}

/* Segments that an earlier plan made larger count too, but not one that a huge message did. */
void weir_rewrite_room_plan(struct weir_quota *quota, uint64_t most_bytes)
{
    const struct weir_topic_files *topic_files = &quota->topic_files;
    const uint64_t largest = weir_min(atomic_load(&topic_files->largest_capacity),
                                      most_bytes / 8 / quota->options.replicas);
    const uint64_t capacity = weir_max(atomic_load(&topic_files->segment_bytes), largest);
    quota->rewrite_target = room_for(&quota->options, (capacity + weir_rewrite_small_bytes(quota)) /
                                                          WEIR_BLOCK * WEIR_BLOCK);
    set_aside(quota, weir_min(quota->rewrite_bytes, quota->rewrite_target));
    weir_rewrite_room_fill(quota);
}

uint32_t weir_rewrite_room_take(struct weir_quota *quota)
{
    struct weir_mutex *lock = &quota->topic_files.account.accounts->lock;
    weir_lock(lock);
    quota->is_rewrite_room_lent = false;
    weir_rewrite_room_fill(quota);
    const uint64_t capacity = weir_less(quota->rewrite_target / quota->options.replicas,
                                        WEIR_FILE_OVERHEAD + sealing_bytes(&quota->options));
    weir_unlock(lock);
    return (uint32_t)weir_min(capacity, WEIR_GIB + WEIR_MIB);
}

bool weir_rewrite_room_lend(struct weir_quota *quota)
{
    struct weir_mutex *lock = &quota->topic_files.account.accounts->lock;
    weir_lock(lock);
    const bool lends = !weir_options_shed(&quota->options) && quota->rewrite_bytes > 0 &&
                       !quota->topic_files.account.is_closed;
    if (lends) {
        quota->is_rewrite_room_lent = true;
        quota->has_lent_rewrite_room = true;
        set_aside(quota, 0);
    }
    weir_unlock(lock);
    return lends;
}

bool weir_rewrite_room_may_seal(struct weir_quota *quota)
{
    const struct weir_account *account = &quota->topic_files.account;
    weir_lock(&account->accounts->lock);
    const uint64_t replicas = quota->options.replicas;
    const bool may = weir_account_overdraft(account) + WEIR_BLOCK * replicas <=
                     weir_min(sealing_bytes(&quota->options) * replicas, quota->rewrite_bytes);
    weir_unlock(&account->accounts->lock);
    return may;
}
