/* Looks at any stretch of a topic's partitions, without a group and without printing. */
#ifndef WEIRCTL_PROBE_H
#define WEIRCTL_PROBE_H

#include <stdbool.h>

#include <weir.h>

/* The offsets from `from` up to, but without, `to`. */
struct range {
    uint64_t from;
    uint64_t to;
};

/* The calls return the library's codes, and leave the cause in `error`. */
struct probe {
    struct weir_consumer *consumer;
    const char *topic;
    struct weir_error error;
};

/* Takes a message or a gap. Returns false to stop. */
typedef bool probe_fn(void *context, const struct weir_message *message);

/* Close the probe after a failure too. */
int probe_open(struct probe *probe, struct weir_bus *bus, const char *topic);
void probe_close(struct probe *probe);

int probe_read(struct probe *probe, uint32_t partition, struct range range, probe_fn *visit,
               void *context);

/* Lowers `*offset` to that of the first message that is no older than the time, if one is below. */
int probe_find_time(struct probe *probe, uint32_t partition, int64_t time_ns, uint64_t *offset);

#endif
