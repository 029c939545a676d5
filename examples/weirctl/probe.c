#include "probe.h"

#define BATCH_MESSAGES 64

/* Between reads every partition is paused, so that a poll gives only the one that is asked for. */
static int stop_at(struct probe *probe, uint32_t partition, uint64_t offset)
{
    return weir_consumer_stop_at(probe->consumer, probe->topic, partition, offset, &probe->error);
}

int probe_open(struct probe *probe, struct weir_bus *bus, const char *topic)
{
    *probe = (struct probe){.topic = topic};
    const int result = weir_consumer_open(bus, &topic, 1, NULL, &probe->consumer, &probe->error);
    return result < 0 ? result : stop_at(probe, WEIR_ALL_PARTITIONS, 0);
}

void probe_close(struct probe *probe)
{
    (void)weir_consumer_close(probe->consumer, NULL);
    probe->consumer = NULL;
}

static int visit_all(struct probe *probe, probe_fn *visit, void *context)
{
    struct weir_message batch[BATCH_MESSAGES];
    int count = 0;
    while ((count = weir_consumer_poll(probe->consumer, batch, BATCH_MESSAGES, sizeof batch[0], 0,
                                       &probe->error)) > 0) {
        for (int index = 0; index < count; index++) {
            if (!visit(context, &batch[index])) {
                return WEIR_OK;
            }
        }
    }
    return count;
}

static int read_up_to(struct probe *probe, uint32_t partition, uint64_t end, probe_fn *visit,
                      void *context)
{
    int result = stop_at(probe, partition, end);
    if (result >= 0) {
        result = visit_all(probe, visit, context);
    }
    return result < 0 ? result : stop_at(probe, partition, 0);
}

int probe_read(struct probe *probe, uint32_t partition, struct range range, probe_fn *visit,
               void *context)
{
    const int result = weir_consumer_seek(probe->consumer, probe->topic, partition,
                                          WEIR_SEEK_OFFSET, (int64_t)range.from, &probe->error);
    return result < 0 ? result : read_up_to(probe, partition, range.to, visit, context);
}

static bool note_offset(void *context, const struct weir_message *message)
{
    uint64_t *offset = context;
    *offset = message->first_offset;
    return false;
}

int probe_find_time(struct probe *probe, uint32_t partition, int64_t time_ns, uint64_t *offset)
{
    const int result = weir_consumer_seek(probe->consumer, probe->topic, partition, WEIR_SEEK_TIME,
                                          time_ns, &probe->error);
    return result < 0 ? result : read_up_to(probe, partition, *offset, note_offset, offset);
}
