#include "position.h"

#include <inttypes.h>

struct position position_of(const struct arguments *arguments)
{
    struct position position = {
        .partition = (uint32_t)options_number(arguments, OPTION_PARTITION, WEIR_ALL_PARTITIONS),
    };
    const int64_t from = arguments->number[OPTION_FROM];
    if (options_has(arguments, OPTION_SINCE)) {
        position.whence = WEIR_SEEK_TIME;
        position.target = arguments->number[OPTION_SINCE];
    } else if (from < 0) {
        position.whence = from == FROM_START ? WEIR_SEEK_START : WEIR_SEEK_END;
    } else if (options_has(arguments, OPTION_FROM)) {
        position.whence = WEIR_SEEK_OFFSET;
        position.target = from;
    }
    return position;
}

enum status position_check(uint32_t partition, const char *topic, size_t partitions)
{
    if (partition == WEIR_ALL_PARTITIONS || partition < partitions) {
        return STATUS_DONE;
    }
    return report(STATUS_FAILED, "topic %s has no partition %" PRIu32 ": it has %zu, from 0", topic,
                  partition, partitions);
}
