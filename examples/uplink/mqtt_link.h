/*
 * An MQTT client's connection, for the source and the sink: dialling, CONNECT, the server's limits,
 * pings, and the back-off between tries.
 *
 * Its thread goes round: mqtt_link_receive, mqtt_link_peek and mqtt_link_pass for each packet, its
 * own writes, mqtt_link_send, and a wait. After any failure, it calls mqtt_link_fail.
 */
#ifndef UPLINK_MQTT_LINK_H
#define UPLINK_MQTT_LINK_H

#include "mqtt_writer.h"
#include "stream.h"

/* The strings are borrowed for as long as the link lives. */
struct mqtt_link_options {
    const char *server;    /* HOST:PORT. Required */
    const char *client_id; /* names the session. Required */
    const char *user;
    const char *password;
    uint32_t version;               /* an mqtt_version. 5 */
    bool uses_qos_0;                /* in place of 1 */
    int64_t keep_alive_ns;          /* 60 s */
    int64_t timeout_ns;             /* for a connection or an answer. 30 s */
    int64_t retry_min_ns;           /* the first back-off, which then doubles. 100 ms */
    int64_t retry_max_ns;           /* 30 s */
    void (*tell)(const char *news); /* hears of trouble and of its end, on the link's thread */
};

/* Of the connection that is open, or was last. */
struct mqtt_limits {
    uint32_t packet_bytes;
    uint32_t in_flight;
    uint8_t qos; /* the server's maximum or the options', whichever is lower */
    bool can_retain;
    bool keeps_session;
};

struct mqtt_link {
    struct mqtt_link_options options; /* with the defaults filled in */
    struct mqtt_hello hello;
    struct address address;
    size_t most_input_bytes; /* of a packet */

    struct stream stream; /* the caller adds its packets to the output */
    struct mqtt_limits limits;
    bool is_open;           /* from a CONNACK on */
    bool is_paused;         /* set by the caller: it reads nothing for now, and pings go on */
    uint8_t parting_reason; /* of the server's DISCONNECT, or 0 */
    size_t skipped_bytes;   /* that are still to come of a packet that is too large */
    uint64_t pings;
    uint64_t pongs;
    int64_t keep_alive_ns;
    int64_t dialled_ns;
    int64_t greeting_ns; /* from then until the CONNACK */
    int64_t patience_ns; /* the timeout, or more after it was too short: a message may be slow */
    int64_t sent_ns;
    int64_t alive_ns;   /* from when the timeout of an answer counts */
    int64_t flowing_ns; /* when the socket last took part of the output, and not all */

    int64_t back_off_ns;
    int64_t redial_ns;
    struct weir_error told; /* the last trouble */
};

int mqtt_link_init(struct mqtt_link *link, const struct mqtt_link_options *options,
                   uint16_t receive_maximum, size_t most_input_bytes, struct weir_error *error);

/* Gives news of this server to the options' `tell`. */
void mqtt_link_tell(const struct mqtt_link *link, const char *format, ...) PRINTF_LIKE(2);

/* Reads what has come. A link that is closed is dialled, once its back-off is over. */
int mqtt_link_receive(struct mqtt_link *link, struct weir_error *error);

/* Returns 1 with the next packet, which is valid until the next receive, or 0 if there is none. */
int mqtt_link_peek(struct mqtt_link *link, struct mqtt_packet *packet, struct weir_error *error);

/* Moves on from that packet. A CONNACK opens the link. */
void mqtt_link_pass(struct mqtt_link *link, const struct mqtt_packet *packet);

void mqtt_link_ping(struct mqtt_link *link);

/* Pings if that is due, and sends what it can. Fails if an answer is overdue. */
int mqtt_link_send(struct mqtt_link *link, struct weir_error *error);

/* Until when the thread may wait. */
int64_t mqtt_link_deadline(const struct mqtt_link *link);

/* Tells of the cause, closes the connection and begins a back-off. */
void mqtt_link_fail(struct mqtt_link *link, const struct weir_error *cause);

/* Sends the rest and a DISCONNECT, for up to a second, and closes the connection. */
void mqtt_link_leave(struct mqtt_link *link);

#endif
