#include "volumes.h"

#include <string.h>

#include "descriptors.h"

#define DISK(name) SCRATCH DISKS "/" name

static const char *const paths[VOLUMES] = {
    DISK("disk-0"), DISK("disk-1"), DISK("disk-2"), DISK("disk-3"), DISK("disk-4"),
    DISK("disk-5"), DISK("disk-6"), DISK("disk-7"), DISK("store"),  (SCRATCH "memory"),
};

const char *volume_path(uint32_t volume)
{
    return paths[volume];
}

uint32_t volume_of(const char *path)
{
    const size_t skipped = path[0] == '/' ? 0 : strlen(SCRATCH);
    uint32_t volume = 0;
    while (volume < VOLUMES &&
           strncmp(path, paths[volume] + skipped, strlen(paths[volume] + skipped)) != 0) {
        volume++;
    }
    return volume;
}
