/*
 * The table of a bus's producers and consumers. Each has a slot, with a waiter to sleep on, and a
 * status that any thread may ask for.
 */
#ifndef WEIR_CLIENT_CLIENT_H
#define WEIR_CLIENT_CLIENT_H

#include "base/sized.h"
#include "work/work.h"

/* The part of a producer or a consumer that other threads see. */
struct weir_client {
    struct weir_client_info info; /* its constant part */
    uint32_t slot;
    void *handle;
    void (*describe)(const struct weir_client *client, struct weir_client_info *info);
    struct weir_background_error failure; /* what holds it up */
    _Atomic int64_t unanswered_ns; /* since when its sink owes outcomes and gives none, or 0 */
    _Atomic bool is_waiting;
    _Atomic bool is_woken;
    _Atomic int64_t alarm_ns; /* when the drainer is to signal its descriptor, or 0 */
};

struct weir_clients {
    struct weir_work *work;
    struct weir_mutex lock;
    struct weir_client *table[WEIR_WAITERS];
    _Atomic bool has_alarms;
};

void weir_clients_init(struct weir_clients *clients, struct weir_work *work);
void weir_clients_destroy(struct weir_clients *clients);

/* `describe` fills in what changes, from any thread. */
void weir_client_init(struct weir_client *client, const struct weir_client_info *info, void *handle,
                      void (*describe)(const struct weir_client *, struct weir_client_info *));
int weir_client_register(struct weir_clients *clients, struct weir_client *client,
                         struct weir_error *error);
void weir_client_unregister(struct weir_clients *clients, const struct weir_client *client);
void weir_clients_list(struct weir_clients *clients, struct weir_listing *listing);

/* Ends the client's present or next wait, which then takes the flag. Safe in a signal handler. */
void weir_client_wake(struct weir_clients *clients, struct weir_client *client);
bool weir_client_take_wake(struct weir_client *client);

/* Only statistics read it. */
static inline void weir_client_set_waiting(struct weir_client *client, bool is_waiting)
{
    atomic_store_explicit(&client->is_waiting, is_waiting, memory_order_relaxed);
}

/* For a client that waits on its descriptor: has it signalled at a time, or WEIR_NEVER. */
void weir_client_set_alarm(struct weir_clients *clients, struct weir_client *client,
                           int64_t alarm_ns);

/* Signals the clients whose time has come, and returns the next such time. */
int64_t weir_clients_fire_alarms(struct weir_clients *clients);

/* For a relay: whether its sink owes outcomes, and whether it has given one since the last call. */
void weir_client_note_sink(struct weir_client *client, bool owes, bool has_answered);

/* What holds a client up, or WEIR_OK. */
int weir_client_status(struct weir_work *work, const struct weir_client *client,
                       struct weir_error *error);

/* The status of the first client that is held up by a failure in the bus, and not by its sink. */
int weir_clients_status(struct weir_clients *clients, struct weir_error *error);

#endif
