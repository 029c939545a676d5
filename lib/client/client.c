#include "client/client.h"

#include <string.h>

#define SINK_TIMEOUT_NS (60 * WEIR_SECOND)

void weir_clients_init(struct weir_clients *clients, struct weir_work *work)
{
    clients->work = work;
    weir_mutex_init(&clients->lock, WEIR_RANK_CLIENTS);
}

void weir_clients_destroy(struct weir_clients *clients)
{
    weir_mutex_destroy(&clients->lock);
}

void weir_client_init(struct weir_client *client, const struct weir_client_info *info, void *handle,
                      void (*describe)(const struct weir_client *, struct weir_client_info *))
{
    client->info = *info;
    client->handle = handle;
    client->describe = describe;
}

/* The lowest number that no other client of the same description has. */
static uint32_t lowest_free_instance(const struct weir_clients *clients,
                                     const struct weir_client_info *info)
{
    weir_assert(weir_holds(&clients->lock));
    bool is_taken[WEIR_MAX_CLIENTS + 1] = {false};
    for (uint32_t slot = WEIR_SLOT_CLIENTS; slot < WEIR_WAITERS; slot++) {
        const struct weir_client *other = clients->table[slot];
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

int weir_client_register(struct weir_clients *clients, struct weir_client *client,
                         struct weir_error *error)
{
    const uint32_t end = WEIR_SLOT_CLIENTS + WEIR_MAX_CLIENTS;
    uint32_t slot = WEIR_SLOT_CLIENTS;
    weir_lock(&clients->lock);
    while (slot < end && clients->table[slot] != NULL) {
        slot++;
    }
    if (slot < end) {
        client->slot = slot;
        client->info.instance = lowest_free_instance(clients, &client->info);
        clients->table[slot] = client;
    }
    weir_unlock(&clients->lock);
    if (slot == end) {
        return weir_fail(error, WEIR_E_LIMIT, "a bus has at most %d clients at once",
                         WEIR_MAX_CLIENTS);
    }
    return WEIR_OK;
}

void weir_client_unregister(struct weir_clients *clients, const struct weir_client *client)
{
    weir_waiter_close_fd(&clients->work->waiters[client->slot]);
    weir_lock(&clients->lock);
    clients->table[client->slot] = NULL;
    weir_unlock(&clients->lock);
}

int weir_client_status(struct weir_work *work, const struct weir_client *client,
                       struct weir_error *error)
{
    const int code = weir_background_error_get(work, &client->failure, error);
    if (code < 0) {
        return code;
    }
    const int64_t since_ns = atomic_load(&client->unanswered_ns);
    const int64_t span_ns = since_ns == 0 ? 0 : weir_clock_now_ns() - since_ns;
    if (span_ns < SINK_TIMEOUT_NS) {
        return WEIR_OK;
    }
    return weir_fail(error, WEIR_E_AGAIN, "the sink has given no outcome for %d seconds",
                     (int)(span_ns / WEIR_SECOND));
}

void weir_client_set_alarm(struct weir_clients *clients, struct weir_client *client,
                           int64_t alarm_ns)
{
    if (alarm_ns == 0) {
        weir_waiter_signal(&clients->work->waiters[client->slot]);
    } else if (alarm_ns != WEIR_NEVER && atomic_exchange(&client->alarm_ns, alarm_ns) != alarm_ns) {
        atomic_store(&clients->has_alarms, true);
        weir_work_wake_drainers(clients->work);
    }
}

int64_t weir_clients_fire_alarms(struct weir_clients *clients)
{
    int64_t next_ns = WEIR_NEVER;
    const int64_t now_ns = weir_clock_now_ns();
    weir_lock(&clients->lock);
    const bool has_alarms = atomic_exchange(&clients->has_alarms, false);
    for (uint32_t slot = WEIR_SLOT_CLIENTS; has_alarms && slot < WEIR_WAITERS; slot++) {
        struct weir_client *client = clients->table[slot];
        int64_t alarm_ns = client == NULL ? 0 : atomic_load(&client->alarm_ns);
        if (alarm_ns > now_ns) {
            next_ns = weir_clock_earlier(next_ns, alarm_ns);
            atomic_store(&clients->has_alarms, true);
        } else if (alarm_ns != 0) {
            (void)atomic_compare_exchange_strong(&client->alarm_ns, &alarm_ns, 0);
            weir_waiter_signal(&clients->work->waiters[slot]);
        }
    }
    weir_unlock(&clients->lock);
    return next_ns;
}

void weir_client_wake(struct weir_clients *clients, struct weir_client *client)
{
    atomic_store(&client->is_woken, true);
    weir_waiter_signal(&clients->work->waiters[client->slot]);
}

bool weir_client_take_wake(struct weir_client *client)
{
    return atomic_load(&client->is_woken) && atomic_exchange(&client->is_woken, false);
}

void weir_client_note_sink(struct weir_client *client, bool owes, bool has_answered)
{
    if (!owes) {
        atomic_store(&client->unanswered_ns, 0);
    } else if (has_answered || atomic_load(&client->unanswered_ns) == 0) {
        atomic_store(&client->unanswered_ns, weir_clock_now_ns());
    }
}

void weir_clients_list(struct weir_clients *clients, struct weir_listing *listing)
{
    weir_lock(&clients->lock);
    for (uint32_t slot = WEIR_SLOT_CLIENTS; slot < WEIR_WAITERS; slot++) {
        const struct weir_client *client = clients->table[slot];
        if (client != NULL) {
            struct weir_client_info info = client->info;
            info.state = atomic_load(&client->is_waiting) ? WEIR_CLIENT_STATE_WAITING
                                                          : WEIR_CLIENT_STATE_ACTIVE;
            info.status = weir_client_status(clients->work, client, NULL);
            client->describe(client, &info);
            weir_listing_add(listing, &info, sizeof info);
        }
    }
    weir_unlock(&clients->lock);
}

/* A sink that fails is an outage, which a relay expects, and shows in its own status. */
int weir_clients_status(struct weir_clients *clients, struct weir_error *error)
{
    struct weir_error cause;
    int code = WEIR_OK;
    weir_lock(&clients->lock);
    for (uint32_t slot = WEIR_SLOT_CLIENTS; slot < WEIR_WAITERS && code == WEIR_OK; slot++) {
        const struct weir_client *client = clients->table[slot];
        const int status =
            client == NULL ? WEIR_OK : weir_client_status(clients->work, client, &cause);
        if (status < 0 && status != WEIR_E_CALLBACK && status != WEIR_E_AGAIN) {
            code = weir_fail(error, status, "the group \"%s\" stands still: %s",
                             client->info.subject, cause.text);
        }
    }
    weir_unlock(&clients->lock);
    return code;
}
