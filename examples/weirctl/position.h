/* What --partition, --from and --since ask for, in the terms of a seek. */
#ifndef WEIRCTL_POSITION_H
#define WEIRCTL_POSITION_H

#include "options.h"

struct position {
    uint32_t partition; /* or WEIR_ALL_PARTITIONS */
    uint32_t whence;    /* WEIR_SEEK_, or 0 if no start was given */
    int64_t target;
};

struct position position_of(const struct arguments *arguments);

/* Reports a partition that the topic does not have. */
enum status position_check(uint32_t partition, const char *topic, size_t partitions);

#endif
