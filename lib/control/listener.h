/*
 * The socket's name in the store's directory. Only the store's owner calls, so a socket that is
 * there already is one that a kill has left behind.
 */
#ifndef WEIR_CONTROL_LISTENER_H
#define WEIR_CONTROL_LISTENER_H

#include "control/server.h"

/* Returns a socket that listens. */
int weir_listener_open(const struct weir_server_place *place, struct weir_error *error);

void weir_listener_close(const struct weir_server_place *place, int fd);

#endif
