/* Opens and closes the store for a command, showing progress and reporting what recovery found. */
#ifndef WEIRCTL_STORE_H
#define WEIRCTL_STORE_H

#include "commands.h"

#define STORE_READ (WEIR_OPEN_EXISTING | WEIR_OPEN_READ_ONLY)
#define STORE_OWN WEIR_OPEN_EXISTING

/*
 * Runs `command` on the store, opened with the WEIR_OPEN_ `flags` and the request's store options.
 * If another process owns it, the command
 * goes through that one's socket, unless the flags ask for a new store or for a socket of its own.
 * A failure to close fails the whole. With no command, it only opens and closes.
 */
enum status store_run(const struct request *request, uint32_t flags, command_fn *command);

#endif
