/*
 * The commands. main.c checks the command line, opens the store as the command's entry says, runs
 * one of these and closes the store. Each reports its own errors.
 */
#ifndef WEIRCTL_COMMANDS_H
#define WEIRCTL_COMMANDS_H

#include "proxy.h"

struct request {
    const struct arguments *arguments;
    const char *directory;
    const char *const *operands; /* after the directory and the action */
    struct proxy *proxy;         /* NULL for a command that opens the store itself */
    void *state;                 /* what a command hands to its own part that store_run calls */
};

typedef enum status command_fn(const struct request *request);

/* making.c */
command_fn command_init;

/* store.c */
command_fn command_recover;
command_fn command_set;
command_fn command_serve;

/* topic.c */
command_fn command_create;
command_fn command_topic_set;
command_fn command_topic_delete;

/* group.c */
command_fn command_group_reset;
command_fn command_group_delete;

/* broker.c */
command_fn command_broker_add;
command_fn command_broker_remove;
command_fn command_broker_rebalance;
command_fn command_broker_promote;

/* stat.c */
command_fn command_stat;
command_fn command_topic_list;
command_fn command_group_list;
command_fn command_broker_list;

/* keys.c */
command_fn command_get;
command_fn command_keys;

/* Each in the file of its name. */
command_fn command_backup;
command_fn command_produce;
command_fn command_consume;
command_fn command_requeue;
command_fn command_top;
command_fn command_verify;

#endif
