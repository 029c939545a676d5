/*
 * What passes over a store's control socket, between the library and weirctl. It is not installed.
 * docs/control.md describes it.
 */
#ifndef WEIR_PROTOCOL_H
#define WEIR_PROTOCOL_H

#include <weir.h>

#define WEIR_SOCKET_NAME "control.sock"
#define WEIR_PROTOCOL_VERSION 1U

/* Limits. A connection that has a producer may add the size of its ring to a request's. */
#define WEIR_MOST_CONNECTIONS 64U
#define WEIR_MOST_REQUEST_BYTES 8192U
#define WEIR_MOST_POLLED 256U

/* Each stands for the function of its name. The numbers never change. */
enum weir_call {
    WEIR_CALL_BUS_GET_STATS = 1,
    WEIR_CALL_BUS_STATUS,
    WEIR_CALL_BUS_METRICS,
    WEIR_CALL_BUS_FLUSH,
    WEIR_CALL_BUS_VERIFY,
    WEIR_CALL_BUS_SET_BUDGET,
    WEIR_CALL_TOPIC_CREATE,
    WEIR_CALL_TOPIC_GET,
    WEIR_CALL_TOPIC_SET,
    WEIR_CALL_TOPIC_DELETE,
    WEIR_CALL_TOPIC_LIST,
    WEIR_CALL_PARTITION_LIST,
    WEIR_CALL_BROKER_LIST,
    WEIR_CALL_CLIENT_LIST,
    WEIR_CALL_GROUP_LIST,
    WEIR_CALL_BROKER_ADD,
    WEIR_CALL_BROKER_REMOVE,
    WEIR_CALL_BROKER_REBALANCE,
    WEIR_CALL_BROKER_PROMOTE,
    WEIR_CALL_GROUP_RESET,
    WEIR_CALL_GROUP_FORCE_RESET,
    WEIR_CALL_GROUP_DELETE,
    WEIR_CALL_PRODUCER_OPEN,
    WEIR_CALL_PRODUCER_SEND,
    WEIR_CALL_PRODUCER_FLUSH,
    WEIR_CALL_CONSUMER_OPEN,
    WEIR_CALL_CONSUMER_POLL,
    WEIR_CALL_CONSUMER_COMMIT,
    WEIR_CALL_CONSUMER_COMMIT_THROUGH,
    WEIR_CALL_CONSUMER_SEEK,
    WEIR_CALL_CONSUMER_STOP_AT,
    WEIR_CALL_CONSUMER_CLOSE_WINDOWS,
    WEIR_CALL_BACKUP_OPEN,
    WEIR_CALL_BACKUP_STEP,
    WEIR_CALL_CLOSE,
    WEIR_CALL_END,
};

#define WEIR_REQUEST_NUMBERS 4U

/* Fields follow. Each is a uint64_t size, and unless that is WEIR_NO_FIELD, its padded bytes. */
struct weir_request_head {
    uint32_t size; /* of the fields */
    uint16_t version;
    uint16_t call;
    uint64_t numbers[WEIR_REQUEST_NUMBERS];
};

#define WEIR_NO_FIELD UINT64_MAX

/* Bytes are followed by one to eight zeros, so that they are aligned and are text as they lie. */
static inline uint64_t weir_padded(uint64_t size)
{
    return (size | 7U) + 1;
}

/* After a failure, a struct weir_error follows. */
struct weir_reply_head {
    uint64_t size; /* of what follows */
    int32_t result;
    uint32_t is_notice; /* it answers nothing, but says that a call is worth making again */
};

/* The fields of a struct weir_message that follow its pointers, as in release 1.0. */
#define WEIR_WIRE_FIELDS_AT offsetof(struct weir_message, offset)
#define WEIR_WIRE_FIELDS_BYTES 104U

/* Its key, headers and value follow, each padded. */
struct weir_wire_message {
    unsigned char fields[WEIR_WIRE_FIELDS_BYTES];
    int64_t ttl_ns;
    uint64_t has_key;
};

/* The reply to a poll starts with a bit for each partition that was gained, and is paused. */
struct weir_wire_gains {
    uint8_t bits[WEIR_MAX_PARTITIONS / 8];
};

#endif
