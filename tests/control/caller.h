/* A client of the fixture's control socket. While it waits, it steps a bus that is threadless. */
#ifndef TESTS_CONTROL_CALLER_H
#define TESTS_CONTROL_CALLER_H

#include "fixture.h"
#include "wire.h"

/* No code of the library's. */
#define HUNG_UP (-99)

struct caller {
    struct fixture *fixture;
    int fd;
    uint32_t notices;
    size_t size; /* of the last reply */
    uint8_t *reply;
    struct wire_request request;
};

struct path caller_socket_path(const struct fixture *fixture);

/* Returns a socket, or a negated errno. */
int caller_connect(const struct fixture *fixture);

struct caller *caller_open(struct fixture *fixture);
void caller_close(struct caller *caller);

/* Sends what the socket takes. */
void caller_write(const struct caller *caller, const void *bytes, size_t size);

/* Returns the result of the next reply, with its error in `why`, or HUNG_UP. */
int caller_hear(struct caller *caller);
void caller_await_notice(struct caller *caller);

/* Sends `request`, and hears the reply. */
int caller_call(struct caller *caller);

/* The same for a request with these texts as its fields. */
int caller_ask(struct caller *caller, struct weir_request_head head, const char *first,
               const char *second);

/* Joins the group "g" of "alarms", and lets all that it has gained flow. */
struct caller *caller_join(struct fixture *fixture);

/* Returns the count. The views last until the next call. */
int caller_poll(struct caller *caller, struct weir_message *batch, size_t capacity);

#endif
