#include "ring/mapped.h"

#include <sys/mman.h>

#include "base/bytes.h"
#include "os/file.h"

/* Writing a block allocates it, or fails with an error where a mapped store would raise SIGBUS. */
static int rewrite(int fd, uint32_t size)
{
    uint8_t block[WEIR_BLOCK];
    int result = 0;
    for (uint32_t at = 0; at < size && result == 0; at += WEIR_BLOCK) {
        result = weir_file_read(fd, block, sizeof block, at);
        if (result == 0) {
            result = weir_file_write(fd, block, sizeof block, at);
        }
    }
    return result;
}

static int reserve(int fd, uint32_t size, bool is_new)
{
    const int grown = weir_file_grow(fd, size);
    const int result = grown > 0 ? weir_file_unshare(fd, size) : grown;
    /* ext2 and ext3 cannot reserve, and a full xfs refuses even the blocks that a file has. */
    const bool may_have_blocks = !is_new && (result == -ENOSPC || result == -EDQUOT);
    return grown == 0 || may_have_blocks ? rewrite(fd, size) : result;
}

static int map_reserved(struct weir_mapped *mapped, int fd, uint32_t size, bool is_new)
{
    void *memory = NULL;
    int result = reserve(fd, size, is_new);
    if (result == 0) {
        result = weir_sys_map(fd, size, true, &memory);
    }
    if (result == 0) {
        /* Keeps folios small: the kernel writes back a whole one for each byte that changed. */
        (void)weir_sys_advise(memory, size, MADV_RANDOM);
        *mapped = (struct weir_mapped){.memory = memory, .size = size};
    }
    return result;
}

int weir_mapped_create(struct weir_mapped *mapped, const struct weir_access *access, int directory,
                       const char *name, uint32_t size)
{
    const int fd = weir_access_create(access, directory, name, O_RDWR | O_TRUNC);
    if (fd < 0) {
        return fd;
    }
    const int result = map_reserved(mapped, fd, size, true);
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
        result = map_reserved(mapped, fd, (uint32_t)size, false);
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
    return result < 0 ? result : weir_directory_sync(directory, "");
}
