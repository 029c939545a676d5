/*
 * ZeroMQ between two threads: a pair of inproc sockets, which need no I/O thread. Messages are
 * written and read in ZeroMQ's own buffers, so neither side copies.
 */
#include "systems/systems.h"

#include <zmq.h>

#define ENDPOINT "inproc://bench"
#define RECEIVE_BATCH 256

struct socket_pair {
    void *sender;
    void *receiver;
    size_t size;
};

static void expect(bool is_done)
{
    if (!is_done) {
        fail("zeromq: %s", zmq_strerror(zmq_errno()));
    }
}

static void *open_socket(void *context, int option, int high_water)
{
    void *socket = zmq_socket(context, ZMQ_PAIR);
    expect(socket != NULL);
    expect(zmq_setsockopt(socket, option, &high_water, sizeof high_water) == 0);
    return socket;
}

static void *pair_open(const struct workload *workload, const char *directory)
{
    (void)directory;
    /* The limit of an inproc connection is the sum of those at its ends. */
    const int high_water = (int)queue_slots(workload) / 2;
    void *context = zmq_ctx_new();
    expect(context != NULL && zmq_ctx_set(context, ZMQ_IO_THREADS, 0) == 0);
    struct socket_pair *pair = allocate(1, sizeof *pair);
    pair->size = workload->message_bytes;
    pair->sender = open_socket(context, ZMQ_SNDHWM, high_water);
    pair->receiver = open_socket(context, ZMQ_RCVHWM, high_water);
    expect(zmq_bind(pair->receiver, ENDPOINT) == 0 && zmq_connect(pair->sender, ENDPOINT) == 0);
    return pair;
}

static void pair_send(void *state, const struct stamp *stamp)
{
    const struct socket_pair *pair = state;
    zmq_msg_t message;
    expect(zmq_msg_init_size(&message, pair->size) == 0);
    payload_write(zmq_msg_data(&message), pair->size, stamp);
    expect(zmq_msg_send(&message, pair->sender, 0) >= 0);
}

static void pair_receive(void *state, uint32_t group, struct checker *checker)
{
    (void)group;
    const struct socket_pair *pair = state;
    zmq_msg_t message;
    zmq_msg_init(&message);
    for (int count = 0; count < RECEIVE_BATCH && !checker_is_done(checker); count++) {
        expect(zmq_msg_recv(&message, pair->receiver, 0) >= 0);
        checker_take(checker, 0, zmq_msg_data(&message), zmq_msg_size(&message));
    }
    zmq_msg_close(&message);
}

const struct transport zeromq_transport = {
    .name = "zeromq", .open = pair_open, .send = pair_send, .receive = pair_receive};
