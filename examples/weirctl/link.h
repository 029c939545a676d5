/*
 * One connection to the control socket of a store's owner. docs/control.md has the protocol.
 *
 * The calls return the library's codes. Once a link is broken, every call on it fails.
 */
#ifndef WEIRCTL_LINK_H
#define WEIRCTL_LINK_H

#include "buffer.h"
#include "weir_protocol.h"

struct link {
    const char *directory;
    int fd;
    int64_t patience_ns; /* for a reply; negative for no limit */
    bool has_notice;
    struct weir_error breakage; /* its code is WEIR_OK while there is none */
    struct buffer request;
    struct buffer reply; /* the body of the last one */
};

struct numbers {
    uint64_t at[WEIR_REQUEST_NUMBERS];
};

#define NO_NUMBERS ((struct numbers){{0}})

/*
 * Connects, and sees that the owner answers within `patience_ns`. Gives WEIR_E_NOT_FOUND if nobody
 * serves a socket there. Close the link after a failure too.
 */
int link_open(struct link *link, const char *directory, int64_t patience_ns,
              struct weir_error *error);
void link_close(struct link *link);

/* Add the fields of the next call. NULL is none. */
void link_add(struct link *link, const void *bytes, size_t size);
void link_add_text(struct link *link, const char *text);

int link_call(struct link *link, enum weir_call call, struct numbers numbers,
              struct weir_error *error);

/* The same, again for as long as it gives WEIR_E_AGAIN. It can have no fields. */
int link_insist(struct link *link, enum weir_call call, struct numbers numbers,
                struct weir_error *error);

/* Waits for a notice, and takes it. Returns 0 at the timeout or on a request to stop. */
int link_await_notice(struct link *link, int64_t timeout_ns, struct weir_error *error);

/* Copies the reply to a struct, which may be of another size than the owner's. */
void link_copy_reply(const struct link *link, void *to, size_t size);

/* Breaks the link over a reply that makes no sense. */
int link_reject_reply(struct link *link, struct weir_error *error);

#endif
