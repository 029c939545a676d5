/*
 * The bus that a command works on: one that it has opened, or that of the store's owner, through
 * the control socket. Each call is the library's of the same name, and waits for as long as it
 * takes.
 */
#ifndef WEIRCTL_PROXY_H
#define WEIRCTL_PROXY_H

#include "link.h"
#include "position.h"

struct proxy {
    struct weir_bus *bus; /* NULL if the link is used */
    struct link link;
};

static inline bool proxy_is_remote(const struct proxy *proxy)
{
    return proxy->bus == NULL;
}

/*
 * Asks the store's owner for what a command that only reads can also get from the files, and
 * returns whether that worked. If it `warns`, it says why an owner that serves a socket was of no
 * use.
 */
typedef int proxy_ask_fn(struct proxy *proxy, void *context, struct weir_error *error);
bool proxy_ask_owner(const char *directory, bool warns, proxy_ask_fn *ask, void *context);

/* Opens a link that then waits for its replies without a limit. */
int proxy_connect(struct link *link, const char *directory, struct weir_error *error);

/* The owner has another working directory. */
int proxy_add_path(struct link *link, const char *path, struct weir_error *error);

int proxy_get_stats(struct proxy *proxy, struct weir_bus_stats *stats, struct weir_error *error);
int proxy_status(struct proxy *proxy, struct weir_error *error);
int proxy_flush(struct proxy *proxy, struct weir_error *error);
int proxy_verify(struct proxy *proxy, struct weir_error *error);
int proxy_set_budget(struct proxy *proxy, uint64_t budget_bytes, struct weir_error *error);

/*
 * Makes the list of a call, of elements of `stride` bytes, in an empty buffer that the caller
 * frees. The metrics are a list of bytes. Only the partitions need a topic.
 */
int proxy_list(struct proxy *proxy, enum weir_call call, const char *topic, size_t stride,
               struct buffer *list, struct weir_error *error);

int proxy_topic_create(struct proxy *proxy, const char *topic,
                       const struct weir_topic_options *options, struct weir_error *error);
int proxy_topic_get(struct proxy *proxy, const char *topic, struct weir_topic_options *options,
                    struct weir_error *error);
int proxy_topic_set(struct proxy *proxy, const char *topic,
                    const struct weir_topic_options *options, struct weir_error *error);
int proxy_topic_delete(struct proxy *proxy, const char *topic, struct weir_error *error);

int proxy_broker_add(struct proxy *proxy, const char *directory, uint32_t flags,
                     struct weir_error *error);
int proxy_broker_remove(struct proxy *proxy, uint32_t broker, struct weir_error *error);
int proxy_broker_rebalance(struct proxy *proxy, struct weir_error *error);
int proxy_broker_promote(struct proxy *proxy, uint32_t broker, struct weir_error *error);

int proxy_group_reset(struct proxy *proxy, const char *group, const char *topic,
                      struct position position, bool is_forced, struct weir_error *error);
int proxy_group_delete(struct proxy *proxy, const char *group, struct weir_error *error);

#endif
