/* The list of systems. */
#include "systems/systems.h"

static void send_nothing(void *state, const struct stamp *stamp)
{
    (void)state;
    (void)stamp;
}

const struct transport pacing_transport = {.name = "pacing", .send = send_nothing};

static const struct {
    const struct transport *transport;
    bool is_peer;
} systems[] = {
    {&bus_transport, false},    {&mutex_transport, false}, {&pwrite_transport, false},
#ifdef BENCH_PEERS
    {&ck_ring_transport, true}, {&lmdb_transport, true},   {&zeromq_transport, true},
#endif
};

const struct transport *transport_find(const char *name, bool with_peers)
{
    for (size_t index = 0; index < COUNT_OF(systems); index++) {
        if (strcmp(systems[index].transport->name, name) == 0) {
            return with_peers || !systems[index].is_peer ? systems[index].transport : NULL;
        }
    }
    return NULL;
}

uint32_t queue_slots(const struct workload *workload)
{
    uint32_t slots = 2;
    while (2 * (uint64_t)slots * workload->message_bytes <= QUEUE_BYTES) {
        slots *= 2;
    }
    return slots;
}
