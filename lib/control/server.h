/*
 * The control socket, through which other processes operate a store that is open.
 *
 * This folder uses the bus only through weir.h. It has no thread of its own: one caller at a time
 * steps it, and all its descriptors are watched through one.
 */
#ifndef WEIR_CONTROL_SERVER_H
#define WEIR_CONTROL_SERVER_H

#include <stdbool.h>
#include <sys/types.h>

#include <weir.h>

struct weir_server;

/* The store, which outlives the server. */
struct weir_server_place {
    struct weir_bus *bus;
    const char *path;
    int directory;
    uid_t user;
};

void weir_server_remove_socket(int directory);

/* The server's descriptor is also readable, and its step also returns, whenever `wake_fd` is. */
int weir_server_open(const struct weir_server_place *place, int wake_fd,
                     struct weir_server **server, struct weir_error *error);

int weir_server_fd(const struct weir_server *server);

/*
 * Gives each client that wants one a turn, and a backup a step. If it `waits`, it first does so for
 * anything to do. Returns when it is next due whatever its descriptor says, or WEIR_NEVER.
 */
int64_t weir_server_step(struct weir_server *server, bool waits);

/* Closes all that the clients have opened. */
void weir_server_close(struct weir_server *server);

#endif
