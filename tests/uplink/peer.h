/*
 * An MQTT server that a test plays, packet by packet, on the loopback address.
 */
#ifndef TESTS_UPLINK_PEER_H
#define TESTS_UPLINK_PEER_H

#include "mqtt_link.h"

#define BYTES(literal) ((struct mqtt_bytes){literal, sizeof(literal) - 1})

#define NEW_SESSION BYTES("\x20\3\0\0\0")
#define OLD_SESSION BYTES("\x20\3\1\0\0")

struct peer {
    int listener;
    int connection;
    char server[32];
    char packet[4096]; /* the last that was heard */
    size_t size;
};

/* Fills in the server, the client id, short back-offs and a `tell` for peer_has_told. */
void peer_open(struct peer *peer, struct mqtt_link_options *options);
void peer_close(const struct peer *peer);

void peer_hang_up(struct peer *peer);

/* Takes the next connection and its CONNECT. */
void peer_greet(struct peer *peer, struct mqtt_bytes connack);

void peer_say(const struct peer *peer, struct mqtt_bytes bytes);

/* Returns the type of the next packet. */
enum mqtt_type peer_hear(struct peer *peer);
void peer_expect(struct peer *peer, struct mqtt_bytes packet);

bool peer_has_told(const char *words);

#endif
