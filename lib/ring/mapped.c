#include "ring/mapped.h"

#include <sys/mman.h>

#include "base/bytes.h"
#include "os/file.h"

/* A full xfs refuses to reserve even the blocks that a file already has. */
static int reserve(int fd, uint32_t size)
{
    struct stat status;
    const int result = weir_file_grow(fd, size);
    const bool has_blocks = (result == -ENOSPC || result == -EDQUOT) &&
                            weir_sys_stat(fd, "", &status) == 0 && status.st_size == (off_t)size &&
                            (uint64_t)status.st_blocks * 512 >= size;
    return has_blocks ? 1 : result;
}

static int map_reserved(struct weir_mapped *mapped, int fd, uint32_t size)
{
    void *memory = NULL;
    int result = reserve(fd, size);
    if (result == 0) {
        return -EOPNOTSUPP;
    }
    if (result > 0) {
        result = weir_sys_map(fd, size, true, &memory);
    }
    if (result == 0) {
        /* Keeps folios small: the kernel writes back a whole one for each byte that changed. */
        (void)weir_sys_advise(memory, size, MADV_RANDOM);
        *mapped = (struct weir_mapped){.memory = memory, .size = size};
    }
    return result;
}

int weir_mapped_create(struct weir_mapped *mapped, int directory, const char *name, uint32_t size)
{
    const int fd = weir_sys_open(directory, name, O_RDWR | O_CREAT | O_TRUNC);
    if (fd < 0) {
        return fd;
    }
    const int result = map_reserved(mapped, fd, size);
    weir_sys_close(fd);
    if (result < 0) {
        (void)weir_file_remove(directory, name);
    }
    return result;
}

int weir_mapped_open(struct weir_mapped *mapped, int directory, const char *name)
{
    uint64_t size = 0;
    const int fd = weir_sys_open(directory, name, O_RDWR);
    if (fd < 0) {
        return fd;
    }
    int result = weir_file_size(fd, "", &size);
    if (result == 0 && (size == 0 || size % WEIR_BLOCK != 0 || size > WEIR_GIB + WEIR_BLOCK)) {
        result = -EINVAL;
    }
    if (result == 0) {
        result = map_reserved(mapped, fd, (uint32_t)size);
    }
    weir_sys_close(fd);
    return result;
}

void weir_mapped_close(struct weir_mapped *mapped)
{
    if (mapped->memory != NULL) {
        weir_sys_unmap(mapped->memory, mapped->size);
        mapped->memory = NULL;
    }
}

int weir_mapped_sync(int directory, const char *name)
{
    const int fd = weir_sys_open(directory, name, O_RDWR);
    if (fd < 0) {
        return fd;
    }
    const int result = weir_sys_sync_file(fd);
    weir_sys_close(fd);
    return result < 0 ? result : weir_sys_sync_directory(directory);
}
