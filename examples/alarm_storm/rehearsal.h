/*
 * One run, from an empty store to the last alarm. A publisher and two groups each have a thread,
 * and the calling thread takes samples, shows progress and listens for Ctrl-C.
 */
#ifndef ALARM_STORM_REHEARSAL_H
#define ALARM_STORM_REHEARSAL_H

#include "group.h"
#include "publisher.h"

struct rehearsal {
    struct run run;
    struct publisher publisher;
    struct group groups[ROLE_COUNT];
    struct timeline timeline;
    int64_t elapsed_ns;
    int64_t cpu_ns; /* of the whole process, so making and checking the alarms count too */
    uint64_t peak_disk_bytes;
    uint64_t peak_saved_bytes;
    uint64_t peak_memory_bytes;
};

/* Returns NULL if the run could not be made or broke off. One that was interrupted is returned. */
struct rehearsal *rehearsal_run(const struct options *options, const struct source *source,
                                struct failure *failure);

void rehearsal_free(struct rehearsal *rehearsal);

#endif
