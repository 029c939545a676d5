/* The wrappers for memory, files and mappings. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "seam_wrap.h"

static struct {
    bool has_real_syncs;
    uint32_t remounts;
    struct seam_filter foreign_files;
    uint32_t foreign_magic;
} machine;

void seam_reset_files(void)
{
    machine.has_real_syncs = false;
    machine.remounts = 0;
    machine.foreign_files.kinds = 0;
}

void seam_use_real_syncs(void)
{
    machine.has_real_syncs = true;
}

void seam_remount(void)
{
    machine.remounts++;
}

void seam_set_filesystem(const char *path, uint32_t magic)
{
    machine.foreign_files = (struct seam_filter){CALL_STAT, path};
    machine.foreign_magic = magic;
}

WRAP(void *, allocate, size_t size)
{
    struct seam_call call = PLAIN_CALL(CALL_ALLOCATE);
    void *memory = seam_enter(&call) ? real_allocate(size) : NULL;
    if (memory != NULL) {
        seam_add(SEAM_ALLOCATIONS, 1);
        seam_add(SEAM_LIVE_ALLOCATIONS, 1);
        seam_add(SEAM_ALLOCATED_BYTES, (int64_t)size);
    }
    seam_leave(&call, memory != NULL ? 0 : -ENOMEM);
    return memory;
}

WRAP(void, free, void *memory)
{
    struct seam_call call = PLAIN_CALL(CALL_RELEASE);
    seam_add(SEAM_LIVE_ALLOCATIONS, -(memory != NULL));
    PERFORM(call, real_free(memory));
}

static uint32_t kind_of_open(int directory, const char *path, int flags)
{
    if ((flags & O_CREAT) != 0 && faccessat(directory, path, F_OK, 0) != 0) {
        return CALL_CREATE_FILE;
    }
    return (flags & O_ACCMODE) == O_RDONLY ? CALL_OPEN_READ : CALL_OPEN_WRITE;
}

WRAP(int, open, int directory, const char *path, int flags)
{
    struct seam_call call = FILE_CALL(kind_of_open(directory, path, flags), directory, path);
    const int fd = ATTEMPT(call, real_open(directory, path, flags));
    seam_add(SEAM_LIVE_DESCRIPTORS, fd >= 0);
    return fd;
}

WRAP(void, close, int fd)
{
    struct seam_call call = FILE_CALL(CALL_RELEASE, fd, "");
    seam_add(SEAM_LIVE_DESCRIPTORS, -(fd >= 0));
    PERFORM(call, real_close(fd));
}

WRAP(ssize_t, pread, int fd, void *bytes, size_t size, uint64_t position)
{
    struct seam_call call = FILE_CALL(CALL_READ, fd, "");
    const int result = ATTEMPT(call, real_pread(fd, bytes, size, position));
    seam_add(SEAM_BYTES_READ, result > 0 ? result : 0);
    return result;
}

/* A write that is to fail is still made, for as many bytes as the fault lets through. */
WRAP(ssize_t, pwrite, int fd, const void *bytes, size_t size, uint64_t position)
{
    struct seam_call call = FILE_CALL(CALL_WRITE, fd, "");
    call.position = position;
    call.size = size;
    const bool is_allowed = seam_enter(&call);
    const ssize_t written = real_pwrite(fd, bytes, call.size, position);
    call.size = written > 0 ? (size_t)written : 0;
    return seam_leave(&call, is_allowed ? (int)written : call.result);
}

WRAP(ssize_t, read_directory, int fd, void *entries, size_t size)
{
    struct seam_call call = FILE_CALL(CALL_STAT, fd, "");
    call.output = entries;
    call.size = size;
    return ATTEMPT(call, real_read_directory(fd, entries, size));
}

WRAP(int, stat, int directory, const char *path, struct stat *status)
{
    struct seam_call call = FILE_CALL(CALL_STAT, directory, path);
    call.output = status;
    const int result = ATTEMPT(call, real_stat(directory, path, status));
    if (result == 0) {
        status->st_ino += machine.remounts;
    }
    return result;
}

WRAP(uint64_t, created_ns, int fd)
{
    struct seam_call call = FILE_CALL(CALL_STAT, fd, "");
    uint64_t created_ns = seam_enter(&call) ? real_created_ns(fd) : 0;
    call.output = &created_ns;
    seam_leave(&call, call.result);
    return created_ns;
}

WRAP(int, set_owner, int fd, uid_t user, gid_t group)
{
    struct seam_call call = FILE_CALL(CALL_SET_ACCESS, fd, "");
    return ATTEMPT(call, real_set_owner(fd, user, group));
}

WRAP(int, set_mode, int fd, mode_t mode)
{
    struct seam_call call = FILE_CALL(CALL_SET_ACCESS, fd, "");
    return ATTEMPT(call, real_set_mode(fd, mode));
}

WRAP(int, fallocate, int fd, uint64_t size)
{
    struct seam_call call = FILE_CALL(CALL_FALLOCATE, fd, "");
    return ATTEMPT(call, real_fallocate(fd, size));
}

WRAP(int, unshare, int fd, uint64_t size)
{
    struct seam_call call = FILE_CALL(CALL_UNSHARE, fd, "");
    return ATTEMPT(call, real_unshare(fd, size));
}

WRAP(int, truncate, int fd, uint64_t size)
{
    struct seam_call call = FILE_CALL(CALL_TRUNCATE, fd, "");
    return ATTEMPT(call, real_truncate(fd, size));
}

WRAP(int, sync_file, int fd)
{
    struct seam_call call = FILE_CALL(CALL_SYNC_FILE, fd, "");
    return ATTEMPT(call, machine.has_real_syncs ? real_sync_file(fd) : 0);
}

WRAP(int, sync_directory, int fd)
{
    struct seam_call call = FILE_CALL(CALL_SYNC_DIRECTORY, fd, "");
    return ATTEMPT(call, machine.has_real_syncs ? real_sync_directory(fd) : 0);
}

WRAP(int, make_directory, int directory, const char *path)
{
    /* Even a full or read-only disk gives this answer first, so no fault applies. */
    if (faccessat(directory, path, F_OK, 0) == 0) {
        seam_add(SEAM_WRITES, 1);
        return -EEXIST;
    }
    struct seam_call call = FILE_CALL(CALL_CREATE_DIRECTORY, directory, path);
    return ATTEMPT(call, real_make_directory(directory, path));
}

WRAP(int, rename, int directory, const char *from, const char *to)
{
    struct seam_call call = FILE_CALL(CALL_RENAME, directory, to);
    call.old_path = from;
    return ATTEMPT(call, real_rename(directory, from, to));
}

WRAP(int, unlink, int directory, const char *path, int flags)
{
    struct seam_call call = FILE_CALL(CALL_UNLINK, directory, path);
    return ATTEMPT(call, real_unlink(directory, path, flags));
}

WRAP(int, lock, int fd)
{
    struct seam_call call = FILE_CALL(CALL_OTHER, fd, "");
    return ATTEMPT(call, real_lock(fd));
}

WRAP(int, filesystem, int fd, uint32_t *magic)
{
    struct seam_call call = FILE_CALL(CALL_STAT, fd, "");
    const int result = ATTEMPT(call, real_filesystem(fd, magic));
    if (result == 0 && seam_matches(machine.foreign_files, &call)) {
        *magic = machine.foreign_magic;
    }
    return result;
}

WRAP(int, map, int fd, size_t size, bool writable, void **address)
{
    struct seam_call call = FILE_CALL(CALL_MAP, fd, "");
    call.size = size;
    const int mapped = seam_enter(&call) ? real_map(fd, size, writable, address) : call.result;
    call.output = mapped == 0 ? *address : NULL;
    const int result = seam_leave(&call, mapped);
    seam_add(SEAM_LIVE_MAPPINGS, result == 0);
    return result;
}

WRAP(void, unmap, void *address, size_t size)
{
    struct seam_call call = PLAIN_CALL(CALL_RELEASE);
    call.output = address;
    call.size = size;
    seam_add(SEAM_LIVE_MAPPINGS, -(address != NULL));
    PERFORM(call, real_unmap(address, size));
}

WRAP(int, advise, void *address, size_t size, int advice)
{
    struct seam_call call = PLAIN_CALL(CALL_OTHER);
    return ATTEMPT(call, real_advise(address, size, advice));
}
