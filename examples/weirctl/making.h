/* For the commands that may make a store. */
#ifndef WEIRCTL_MAKING_H
#define WEIRCTL_MAKING_H

#include "commands.h"

/* As store_run, but a refusal leaves no new store. `command` may first run on a scratch store. */
enum status making_run(const struct request *request, uint32_t flags, command_fn *command);

#endif
