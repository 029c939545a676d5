/*
 * Understands what a NATS server sends. Pure functions over bytes that nobody vouches for: they
 * allocate nothing, and what they return points into their input.
 *
 * The syntax is that of https://docs.nats.io/reference/protocols/client.md
 */
#ifndef UPLINK_NATS_READER_H
#define UPLINK_NATS_READER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define NATS_MAX_LINE_BYTES 65536 /* INFO lists every server of a cluster */
#define NATS_MAX_REPLY_BYTES (1024 * 1024)

struct nats_text {
    const char *bytes;
    size_t size;
};

enum nats_operation {
    NATS_INCOMPLETE, /* more bytes are needed */
    NATS_BROKEN,     /* `text` says how */
    NATS_INFO,
    NATS_MSG, /* also HMSG */
    NATS_PING,
    NATS_PONG,
    NATS_OK,
    NATS_ERR,
};

struct nats_frame {
    enum nats_operation operation;
    size_t size; /* that it takes of the input */
    struct nats_text subject;
    struct nats_text headers;
    struct nats_text text; /* the payload, the JSON of an INFO or the words of an -ERR */
};

/* Reads the frame at the start of `input`. */
struct nats_frame nats_read_frame(struct nats_text input);

struct nats_info {
    uint64_t max_payload; /* 0 if it is not given */
    bool has_headers;
    bool needs_tls;
    bool is_leaving; /* "lame duck mode" */
};

struct nats_info nats_read_info(struct nats_text json);

/* Why a publish is to be retried. */
enum nats_cause {
    NATS_UNAVAILABLE, /* nothing to do with this message */
    NATS_NO_ROOM,     /* the stream's max_bytes: it is full, or smaller than the message */
    NATS_REJECTED,    /* another error of the stream's, which may lie in the message */
};

struct nats_verdict {
    uint32_t outcome; /* WEIR_SINK_ */
    enum nats_cause cause;
    bool is_duplicate; /* done, as the stream has stored this id before */
    struct nats_text stream;
    char reason[200]; /* printable ASCII */
};

/* What the reply to a publish means. Nothing but a stream's receipt counts as done. */
struct nats_verdict nats_read_verdict(const struct nats_frame *reply);

struct nats_capacity {
    uint64_t max_bytes;      /* 0 if there is no limit, or none is given */
    uint64_t overhead_bytes; /* that a message takes beside its subject, headers and payload */
};

/* From the reply to STREAM.INFO. */
struct nats_capacity nats_read_capacity(struct nats_text json);

/* The value of one of an object's own members, as it is written. `bytes` is NULL if none. */
struct nats_text nats_json_member(struct nats_text object, const char *name);

/* Decimal digits only. */
bool nats_read_number(struct nats_text text, uint64_t *number);

bool nats_text_is(struct nats_text text, const char *expected);

/* Copies as much as fits, for people to read: anything but printable ASCII becomes '?'. */
void nats_text_quote(struct nats_text text, char *quote, size_t capacity);

#endif
