/* Packets on their way are kept in a binary heap, by the time of their next arrival. */
#include "model/network.h"

#include "harness/support.h"

#include <stdlib.h>
#include <string.h>

struct packet {
    int64_t due_ns;
    struct transfer *transfer;
    size_t offset;
    size_t size;
    bool is_past_hub;
};

/* When each direction of a node's link has sent all that waits for it. */
struct link {
    int64_t up_free_ns;
    int64_t down_free_ns;
};

struct network {
    struct links links;
    struct link *by_node;
    struct packet *heap;
    size_t count;
    size_t capacity;
};

struct network *network_open(struct links links)
{
    struct network *network = allocate(1, sizeof *network);
    network->links = links;
    network->by_node = allocate(links.nodes, sizeof *network->by_node);
    return network;
}

void network_close(struct network *network)
{
    free(network->by_node);
    free(network->heap);
    free(network);
}

static void heap_push(struct network *network, struct packet packet)
{
    if (network->count == network->capacity) {
        network->capacity = 2 * network->capacity + 64;
        network->heap = reallocate(network->heap, network->capacity, sizeof packet);
    }
    size_t place = network->count++;
    for (; place > 0 && network->heap[(place - 1) / 2].due_ns > packet.due_ns;
         place = (place - 1) / 2) {
        network->heap[place] = network->heap[(place - 1) / 2];
    }
    network->heap[place] = packet;
}

static struct packet heap_pop(struct network *network)
{
    struct packet *heap = network->heap;
    const struct packet first = heap[0];
    const struct packet last = heap[--network->count];
    size_t place = 0;
    for (size_t child = 1; child < network->count; child = 2 * place + 1) {
        child += child + 1 < network->count && heap[child + 1].due_ns < heap[child].due_ns;
        if (heap[child].due_ns >= last.due_ns) {
            break;
        }
        heap[place] = heap[child];
        place = child;
    }
    heap[place] = last;
    return first;
}

/* Puts a packet that is ready at its `due_ns` on a link. */
static void transmit(struct network *network, struct packet packet, int64_t *free_ns)
{
    const int64_t start_ns = packet.due_ns > *free_ns ? packet.due_ns : *free_ns;
    const int64_t bits = (int64_t)packet.size * 8;
    *free_ns = start_ns + (bits * MICROSECOND - 1) / network->links.mbps + 1;
    packet.due_ns = *free_ns + network->links.delay_ns;
    heap_push(network, packet);
}

void network_send(struct network *network, uint32_t from, uint32_t to, size_t tag,
                  const void *bytes, size_t size, int64_t time_ns)
{
    struct transfer *transfer = allocate(1, sizeof *transfer + 2 * size);
    *transfer = (struct transfer){.from = from, .to = to, .tag = tag, .size = size};
    transfer->sent = memcpy(transfer + 1, bytes, size);
    transfer->assembled = transfer->sent + size;
    const size_t most = network->links.packet_bytes;
    for (size_t offset = 0; offset < size; offset += most) {
        const size_t left = size - offset;
        const struct packet packet = {time_ns, transfer, offset, left < most ? left : most, false};
        transmit(network, packet, &network->by_node[from].up_free_ns);
    }
}

int64_t network_due(const struct network *network)
{
    return network->count == 0 ? INT64_MAX : network->heap[0].due_ns;
}

struct transfer *network_step(struct network *network)
{
    struct packet packet = heap_pop(network);
    struct transfer *transfer = packet.transfer;
    if (!packet.is_past_hub) {
        packet.is_past_hub = true;
        transmit(network, packet, &network->by_node[transfer->to].down_free_ns);
        return NULL;
    }
    memcpy(transfer->assembled + packet.offset, transfer->sent + packet.offset, packet.size);
    transfer->arrived += packet.size;
    return transfer->arrived == transfer->size ? transfer : NULL;
}
