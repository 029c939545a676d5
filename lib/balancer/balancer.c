#include "balancer/balancer.h"

#include "base/sized.h"

#define SINK_PATIENCE_NS (60 * WEIR_SECOND)

int weir_balancer_check(const struct weir_balancer *balancer, bool writes, struct weir_error *error)
{
    if (balancer == NULL) {
        return weir_fail(error, WEIR_E_INVALID, "the bus or its balancer is NULL");
    }
    if (weir_fork_is_child(balancer->generation)) {
        return weir_fail_forked(error);
    }
    if (writes && balancer->site.is_read_only) {
        return weir_fail(error, WEIR_E_READ_ONLY, "%s was opened read-only", balancer->path);
    }
    return WEIR_OK;
}

void weir_trouble_note(struct weir_balancer *balancer, struct weir_trouble *latch, int code,
                       const struct weir_error *error)
{
    if (code >= 0) {
        latch->stands = false;
        return;
    }
    weir_lock(&balancer->lock);
    latch->error = *error;
    latch->stands = true;
    latch->failures++;
    weir_unlock(&balancer->lock);
}

int weir_trouble_check(struct weir_balancer *balancer, const struct weir_trouble *latch,
                       struct weir_error *error)
{
    if (!latch->stands) {
        return WEIR_OK;
    }
    weir_lock(&balancer->lock);
    const int code = weir_fail_with(error, &latch->error);
    weir_unlock(&balancer->lock);
    return code;
}

void weir_balancer_note(struct weir_balancer *balancer, uint32_t trouble, int code,
                        const struct weir_error *error)
{
    weir_trouble_note(balancer, &balancer->troubles[trouble], code, error);
}

int weir_balancer_trouble(struct weir_balancer *balancer, uint32_t trouble,
                          struct weir_error *error)
{
    return weir_trouble_check(balancer, &balancer->troubles[trouble], error);
}

void weir_balancer_edited(struct weir_balancer *balancer)
{
    balancer->edits++;
    if (!balancer->has_edits && !atomic_exchange(&balancer->has_edits, true)) {
        weir_site_wake(&balancer->site, WEIR_SLOT_SCRIBE);
    }
}

/* Returns how long the caller may sleep. */
static int64_t lend_a_hand(struct weir_balancer *balancer, int64_t deadline_ns)
{
    if (!balancer->site.is_threadless || balancer->site.is_read_only) {
        return deadline_ns;
    }
    const struct weir_waiter *tender = &balancer->site.waiters[WEIR_SLOT_TENDER];
    const int64_t due_ns = balancer->step(balancer);
    const bool has_more = weir_waiter_is_signalled(tender);
    if (due_ns != WEIR_NEVER) {
        /* The host's own idea of when to step next is out of date now. */
        weir_site_wake(&balancer->site, WEIR_SLOT_TENDER);
    }
    return has_more ? 0 : weir_clock_earlier(deadline_ns, due_ns);
}

void weir_balancer_sleep(struct weir_balancer *balancer, struct weir_waiter *waiter,
                         int64_t deadline_ns)
{
    weir_waiter_sleep(waiter, lend_a_hand(balancer, deadline_ns));
}

void weir_balancer_await(struct weir_balancer *balancer, uint32_t seen, int64_t deadline_ns)
{
    weir_event_wait(&balancer->progress, seen, lend_a_hand(balancer, deadline_ns));
}

/* Under `lock`. The lowest number that no other client of the same description has. */
static uint32_t free_instance(const struct weir_balancer *balancer,
                              const struct weir_client_info *info)
{
    bool is_taken[WEIR_MAX_CLIENTS + 1] = {false};
    for (uint32_t slot = WEIR_SLOT_CLIENTS; slot < WEIR_WAITERS; slot++) {
        const struct weir_client *other = balancer->clients[slot];
        if (other != NULL && other->info.kind == info->kind &&
            strcmp(other->info.name, info->name) == 0 &&
            strcmp(other->info.subject, info->subject) == 0) {
            is_taken[other->info.instance] = true;
        }
    }
    uint32_t instance = 0;
    while (is_taken[instance]) {
        instance++;
    }
    return instance;
}

int weir_client_register(struct weir_balancer *balancer, struct weir_client *client,
                         struct weir_error *error)
{
    const uint32_t end = WEIR_SLOT_CLIENTS + WEIR_MAX_CLIENTS;
    uint32_t slot = WEIR_SLOT_CLIENTS;
    weir_lock(&balancer->lock);
    while (slot < end && balancer->clients[slot] != NULL) {
        slot++;
    }
    if (slot < end) {
        client->slot = slot;
        client->info.instance = free_instance(balancer, &client->info);
        balancer->clients[slot] = client;
    }
    weir_unlock(&balancer->lock);
    return slot < end ? WEIR_OK
                      : weir_fail(error, WEIR_E_LIMIT, "a bus has at most %d clients at once",
                                  WEIR_MAX_CLIENTS);
}

void weir_client_unregister(struct weir_balancer *balancer, const struct weir_client *client)
{
    weir_waiter_close_fd(&balancer->site.waiters[client->slot]);
    weir_lock(&balancer->lock);
    balancer->clients[client->slot] = NULL;
    weir_unlock(&balancer->lock);
}

void weir_client_wake(struct weir_balancer *balancer, struct weir_client *client)
{
    if (!weir_fork_is_child(balancer->generation)) {
        client->is_woken = true;
        weir_waiter_signal(&balancer->site.waiters[client->slot]);
    }
}

int weir_client_status(const struct weir_client *client, struct weir_error *error)
{
    if (client->trouble.stands) {
        return weir_fail_with(error, &client->trouble.error);
    }
    const int64_t since_ns = client->unanswered_ns;
    const int64_t span_ns = since_ns == 0 ? 0 : weir_clock_now_ns() - since_ns;
    return span_ns < SINK_PATIENCE_NS
               ? WEIR_OK
               : weir_fail(error, WEIR_E_AGAIN, "the sink has given no outcome for %d seconds",
                           (int)(span_ns / WEIR_SECOND));
}

void weir_client_set_alarm(struct weir_balancer *balancer, struct weir_client *client,
                           int64_t alarm_ns)
{
    if (alarm_ns == 0) {
        weir_waiter_signal(&balancer->site.waiters[client->slot]);
    } else if (alarm_ns != WEIR_NEVER && atomic_exchange(&client->alarm_ns, alarm_ns) != alarm_ns) {
        balancer->has_alarms = true;
        weir_site_wake(&balancer->site, WEIR_SLOT_TENDER);
    }
}

int64_t weir_clients_ring_alarms(struct weir_balancer *balancer)
{
    int64_t next_ns = WEIR_NEVER;
    if (!atomic_exchange(&balancer->has_alarms, false)) {
        return next_ns;
    }
    const int64_t now_ns = weir_clock_now_ns();
    weir_lock(&balancer->lock);
    for (uint32_t slot = WEIR_SLOT_CLIENTS; slot < WEIR_WAITERS; slot++) {
        struct weir_client *client = balancer->clients[slot];
        int64_t alarm_ns = client == NULL ? 0 : client->alarm_ns;
        if (alarm_ns > now_ns) {
            next_ns = weir_clock_earlier(next_ns, alarm_ns);
            balancer->has_alarms = true;
        } else if (alarm_ns != 0) {
            (void)atomic_compare_exchange_strong(&client->alarm_ns, &alarm_ns, 0);
            weir_waiter_signal(&balancer->site.waiters[slot]);
        }
    }
    weir_unlock(&balancer->lock);
    return next_ns;
}

int weir_client_list(struct weir_balancer *balancer, struct weir_client_info *clients,
                     size_t capacity, size_t stride, struct weir_error *error)
{
    struct weir_listing listing;
    int code = weir_balancer_check(balancer, false, error);
    if (code < 0 || (code = weir_listing_start(&listing, clients, capacity, stride, error)) < 0) {
        return code;
    }
    weir_lock(&balancer->lock);
    for (uint32_t slot = WEIR_SLOT_CLIENTS; slot < WEIR_WAITERS; slot++) {
        const struct weir_client *client = balancer->clients[slot];
        if (client != NULL) {
            struct weir_client_info info = client->info;
            info.state = client->is_waiting ? WEIR_CLIENT_STATE_WAITING : WEIR_CLIENT_STATE_ACTIVE;
            info.status = weir_client_status(client, NULL);
            client->describe(client, &info);
            weir_listing_add(&listing, &info, sizeof info);
        }
    }
    weir_unlock(&balancer->lock);
    return (int)listing.count;
}
