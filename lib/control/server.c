#include "control/server.h"

#include "base/error.h"
#include "control/connection.h"
#include "control/listener.h"
#include "os/clock.h"
#include "os/sys.h"

/* Those below belong to the connections. */
#define TOKEN_LISTENER (2 * WEIR_MOST_CONNECTIONS)
#define TOKEN_WAKE (TOKEN_LISTENER + 1)
#define TOKENS (TOKEN_WAKE + 1)

/* A client that cannot be accepted, for want of descriptors, keeps the listener readable. */
#define ACCEPT_RETRY_NS (250 * WEIR_MILLISECOND)

struct weir_server {
    struct weir_server_place place;
    int poller;
    int listener;
    int64_t listen_ns; /* when the listener is watched again, or WEIR_NEVER while it is */
    int64_t backup_ns; /* until when a backup leaves the thread to clients that are busy */
    int64_t due_ns;
    struct weir_connection *connections[WEIR_MOST_CONNECTIONS];
};

int weir_server_open(const struct weir_server_place *place, int wake_fd,
                     struct weir_server **server, struct weir_error *error)
{
    struct weir_server *made = weir_sys_allocate(sizeof *made);
    if (made == NULL) {
        return weir_fail_memory(error);
    }
    *made = (struct weir_server){.place = *place,
                                 .poller = weir_sys_poller(),
                                 .listener = weir_listener_open(place, error),
                                 .listen_ns = WEIR_NEVER,
                                 .due_ns = WEIR_NEVER};
    int result = made->poller;
    if (result >= 0 && made->listener >= 0) {
        result = weir_sys_poller_control(made->poller, EPOLL_CTL_ADD, made->listener, EPOLLIN,
                                         TOKEN_LISTENER);
    }
    if (result >= 0) {
        result = weir_sys_poller_control(made->poller, EPOLL_CTL_ADD, wake_fd, EPOLLIN, TOKEN_WAKE);
    }
    const int code =
        result < 0 ? weir_fail_system(error, result, "cannot make a descriptor") : made->listener;
    if (code < 0) {
        weir_server_close(made);
        return code;
    }
    *server = made;
    return WEIR_OK;
}

int weir_server_fd(const struct weir_server *server)
{
    return server->poller;
}

static void drop(struct weir_server *server, uint32_t slot)
{
    weir_connection_close(server->connections[slot]);
    server->connections[slot] = NULL;
}

/*
 * So that silent clients lock nobody out, the one that has been silent longest makes way, unless it
 * has opened something. Returns WEIR_MOST_CONNECTIONS if there is no room.
 */
static uint32_t make_room(struct weir_server *server)
{
    uint32_t idlest = WEIR_MOST_CONNECTIONS;
    int64_t idle_since_ns = WEIR_NEVER;
    for (uint32_t slot = 0; slot < WEIR_MOST_CONNECTIONS; slot++) {
        const struct weir_connection *connection = server->connections[slot];
        if (connection == NULL) {
            return slot;
        }
        if (!weir_remote_handle_is_open(&connection->exchange.handle) &&
            connection->served_ns < idle_since_ns) {
            idlest = slot;
            idle_since_ns = connection->served_ns;
        }
    }
    if (idlest < WEIR_MOST_CONNECTIONS) {
        drop(server, idlest);
    }
    return idlest;
}

static int admit(struct weir_server *server, int fd, struct weir_error *error)
{
    uid_t user = 0;
    const int result = weir_sys_peer_user(fd, &user);
    if (result < 0) {
        return weir_fail_system(error, result, "the store's owner cannot tell who is calling");
    }
    const bool is_peer = user == 0 || user == weir_sys_user();
    if (!is_peer && user != server->place.user) {
        return weir_fail(error, WEIR_E_INVALID,
                         "the store's owner lets in only root and the store's user, not user %u",
                         (unsigned)user);
    }
    const uint32_t slot = make_room(server);
    if (slot == WEIR_MOST_CONNECTIONS) {
        return weir_fail(error, WEIR_E_BUSY, "the store's owner has %u clients, and takes no more",
                         WEIR_MOST_CONNECTIONS);
    }
    server->connections[slot] =
        weir_connection_open(server->place.bus, server->poller, fd, 2 * slot, is_peer);
    return WEIR_OK;
}

static void watch_listener(struct weir_server *server, bool watches)
{
    (void)weir_sys_poller_control(server->poller, EPOLL_CTL_MOD, server->listener,
                                  watches ? EPOLLIN : 0U, TOKEN_LISTENER);
    server->listen_ns = watches ? WEIR_NEVER : weir_clock_now_ns() + ACCEPT_RETRY_NS;
}

static void accept_client(struct weir_server *server)
{
    struct weir_error cause;
    const int fd = weir_sys_accept(server->listener);
    if (fd < 0 && fd != -EAGAIN) {
        watch_listener(server, false);
    } else if (fd >= 0 && admit(server, fd, &cause) < 0) {
        weir_connection_refuse(fd, &cause);
    }
}

/* Returns whether any client had a turn. A new one comes last, since it may take another's slot. */
static bool serve_events(struct weir_server *server, const struct epoll_event *events, int count)
{
    bool is_called = false;
    bool has_served = false;
    for (int at = 0; at < count; at++) {
        const uint32_t token = (uint32_t)events[at].data.u64;
        struct weir_connection *connection =
            token < TOKEN_LISTENER ? server->connections[token / 2] : NULL;
        is_called = is_called || token == TOKEN_LISTENER;
        has_served = has_served || connection != NULL;
        if (connection != NULL && !(token % 2 == 0 ? weir_connection_serve(connection)
                                                   : weir_connection_notify(connection))) {
            drop(server, token / 2);
        }
    }
    if (is_called) {
        accept_client(server);
    }
    return is_called || has_served;
}

/* A step takes far longer than a turn, so clients that are busy get as much time after it. */
static int64_t step_backup(struct weir_server *server, uint32_t slot, bool has_served,
                           int64_t now_ns)
{
    if (has_served && now_ns < server->backup_ns) {
        return server->backup_ns;
    }
    if (!weir_connection_step_backup(server->connections[slot])) {
        drop(server, slot);
    }
    server->backup_ns = 2 * weir_clock_now_ns() - now_ns;
    return 0;
}

static int64_t do_timed_work(struct weir_server *server, bool has_served)
{
    const int64_t now_ns = weir_clock_now_ns();
    if (server->listen_ns <= now_ns) {
        watch_listener(server, true);
    }
    int64_t due_ns = server->listen_ns;
    for (uint32_t slot = 0; slot < WEIR_MOST_CONNECTIONS; slot++) {
        struct weir_connection *connection = server->connections[slot];
        if (connection == NULL) {
            continue;
        }
        if (connection->deadline_ns <= now_ns &&
            (!weir_connection_serve(connection) || connection->deadline_ns <= now_ns)) {
            drop(server, slot);
        } else {
            due_ns = weir_clock_earlier(due_ns, weir_connection_is_backing_up(connection)
                                                    ? step_backup(server, slot, has_served, now_ns)
                                                    : connection->deadline_ns);
        }
    }
    return due_ns;
}

static int milliseconds_until(int64_t due_ns)
{
    const int64_t wait_ns = weir_clock_remaining(due_ns);
    return wait_ns < 0 ? -1 : (int)((wait_ns + WEIR_MILLISECOND - 1) / WEIR_MILLISECOND);
}

int64_t weir_server_step(struct weir_server *server, bool waits)
{
    struct epoll_event events[TOKENS];
    const int count = weir_sys_poller_wait(server->poller, events, TOKENS,
                                           waits ? milliseconds_until(server->due_ns) : 0);
    const bool has_served = serve_events(server, events, count);
    server->due_ns = do_timed_work(server, has_served);
    /* What a turn has left over gives no new edge to a host that waits for one. */
    return has_served ? 0 : server->due_ns;
}

void weir_server_close(struct weir_server *server)
{
    if (server->listener >= 0) {
        weir_listener_close(&server->place, server->listener);
    }
    for (uint32_t slot = 0; slot < WEIR_MOST_CONNECTIONS; slot++) {
        if (server->connections[slot] != NULL) {
            drop(server, slot);
        }
    }
    if (server->poller >= 0) {
        weir_sys_close(server->poller);
    }
    weir_sys_free(server);
}
