#include "peer.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "process.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char told[16384];

static void note(const char *news)
{
    pthread_mutex_lock(&lock);
    snprintf(told + strlen(told), sizeof told - strlen(told), "%s\n", news);
    pthread_mutex_unlock(&lock);
}

bool peer_has_told(const char *words)
{
    pthread_mutex_lock(&lock);
    const bool has = strstr(told, words) != NULL;

    pthread_mutex_unlock(&lock);
    return has;
}

void peer_open(struct peer *peer, struct mqtt_link_options *options)
{
    unsigned port = 0;

    *peer = (struct peer){.listener = process_reserve_port(&port), .connection = -1};
    assert_int_equal(listen(peer->listener, 8), 0);
    snprintf(peer->server, sizeof peer->server, "127.0.0.1:%u", port);
    told[0] = '\0';
    options->server = peer->server;
    options->client_id = "gateway";
    options->retry_max_ns = WEIR_MILLISECOND;
    options->timeout_ns = options->timeout_ns != 0 ? options->timeout_ns : PATIENCE_NS;
    options->tell = note;
}

void peer_close(const struct peer *peer)
{
    close(peer->listener);
    if (peer->connection >= 0) {
        close(peer->connection);
    }
}

void peer_hang_up(struct peer *peer)
{
    if (peer->connection >= 0) {
        close(peer->connection);
    }
    peer->connection = -1;
}

void peer_greet(struct peer *peer, struct mqtt_bytes connack)
{
    const int on = 1;

    assert_true(process_is_readable(peer->listener, PATIENCE_NS));
    peer_hang_up(peer);
    peer->connection = accept4(peer->listener, NULL, NULL, SOCK_CLOEXEC);
    assert_int_equal(setsockopt(peer->connection, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on), 0);
    assert_int_equal(peer_hear(peer), MQTT_CONNECT);
    peer_say(peer, connack);
}

void peer_say(const struct peer *peer, struct mqtt_bytes bytes)
{
    assert_int_equal(send(peer->connection, bytes.bytes, bytes.size, MSG_NOSIGNAL), bytes.size);
}

static uint8_t hear_bytes(struct peer *peer, size_t size)
{
    assert_in_range(size, 1, sizeof peer->packet - peer->size);
    assert_true(process_is_readable(peer->connection, PATIENCE_NS));
    assert_int_equal(recv(peer->connection, peer->packet + peer->size, size, MSG_WAITALL), size);
    peer->size += size;
    return (uint8_t)peer->packet[peer->size - 1];
}

enum mqtt_type peer_hear(struct peer *peer)
{
    peer->size = 0;
    size_t remaining = hear_bytes(peer, 2);

    if (remaining >= 128) {
        remaining += ((size_t)hear_bytes(peer, 1) - 1) * 128;
    }
    if (remaining > 0) {
        hear_bytes(peer, remaining);
    }
    return (enum mqtt_type)((uint8_t)peer->packet[0] >> 4U);
}

void peer_expect(struct peer *peer, struct mqtt_bytes packet)
{
    peer_hear(peer);
    assert_memory_equal(peer->packet, packet.bytes, packet.size);
    assert_int_equal(peer->size, packet.size);
}
