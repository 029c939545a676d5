#include "os/file.h"

#include <stdio.h>
#include <string.h>

/* From linux/magic.h and linux/fs.h, which musl's compilers do not see. */
#define MAGIC_EXT4 0xef53U
#define MAGIC_XFS 0x58465342U
#define MAGIC_TMPFS 0x01021994U
#define MAGIC_BTRFS 0x9123683eU
#define FLAG_NO_COPY_ON_WRITE 0x00800000

/* The layout of struct linux_dirent64. */
#define DIRENT_LENGTH_AT 16
#define DIRENT_NAME_AT 19

int weir_file_read(int fd, void *bytes, size_t size, uint64_t position)
{
    for (size_t done = 0; done < size;) {
        const ssize_t got = weir_sys_pread(fd, (char *)bytes + done, size - done, position + done);
        if (got == 0) {
            memset((char *)bytes + done, 0, size - done);
            break;
        }
        if (got < 0 && got != -EINTR) {
            return (int)got;
        }
        done += got < 0 ? 0 : (size_t)got;
    }
    return 0;
}

int weir_file_write(int fd, const void *bytes, size_t size, uint64_t position)
{
    for (size_t done = 0; done < size;) {
        const ssize_t put =
            weir_sys_pwrite(fd, (const char *)bytes + done, size - done, position + done);
        if (put <= 0 && put != -EINTR) {
            return put == 0 ? -EIO : (int)put;
        }
        done += put < 0 ? 0 : (size_t)put;
    }
    return 0;
}

int weir_file_size(int directory, const char *path, uint64_t *size)
{
    struct stat status;
    const int result = weir_sys_stat(directory, path, &status);
    if (result < 0) {
        return result;
    }
    *size = (uint64_t)status.st_size;
    return S_ISREG(status.st_mode) ? 0 : -EISDIR;
}

int weir_file_grow(int fd, uint64_t size)
{
    int result = -EINTR;
    while (result == -EINTR) {
        result = weir_sys_fallocate(fd, size);
    }
    if (result == -EOPNOTSUPP || result == -ENOSYS) {
        return weir_sys_truncate(fd, size);
    }
    return result < 0 ? result : 1;
}

int weir_file_unshare(int fd, uint64_t size)
{
    const int result = weir_sys_unshare(fd, size);
    return result == -EOPNOTSUPP || result == -ENOSYS ? 0 : result;
}

bool weir_file_may_share(int fd)
{
    uint32_t magic = 0;
    return weir_sys_filesystem(fd, &magic) < 0 || (magic != MAGIC_EXT4 && magic != MAGIC_TMPFS);
}

int weir_file_is_safe_to_map(int fd, bool *is_safe)
{
    uint32_t magic = 0;
    const int result = weir_sys_filesystem(fd, &magic);
    *is_safe = magic == MAGIC_EXT4 || magic == MAGIC_XFS || magic == MAGIC_TMPFS;
    return result;
}

void weir_file_prefer_in_place(int fd)
{
    uint32_t magic = 0;
    if (weir_sys_filesystem(fd, &magic) == 0 && magic == MAGIC_BTRFS) {
        (void)weir_sys_set_file_flags(fd, FLAG_NO_COPY_ON_WRITE);
    }
}

int weir_file_remove(int directory, const char *path)
{
    const int result = weir_sys_unlink(directory, path, 0);
    return result == -ENOENT ? 0 : result;
}

int weir_directory_open(int directory, const char *path)
{
    return weir_sys_open(directory, path, O_RDONLY | O_DIRECTORY);
}

int weir_directory_make(int directory, const char *path)
{
    const int result = weir_sys_make_directory(directory, path);
    return result == -EEXIST ? 0 : result;
}

int weir_directory_sync(int directory, const char *path)
{
    const int fd = path[0] == '\0' ? directory : weir_directory_open(directory, path);
    if (fd < 0) {
        return fd;
    }
    const int result = weir_sys_sync_directory(fd);
    if (path[0] != '\0') {
        weir_sys_close(fd);
    }
    /* The filesystem has no such operation, so there is nothing more that could be asked of it. */
    return result == -EINVAL ? 0 : result;
}

static int visit_entries(int fd, const char *entries, size_t size, weir_entry_fn *visit,
                         void *context)
{
    int result = 0;
    uint16_t length = 0;
    for (size_t at = 0; at < size && result == 0; at += length) {
        const char *name = entries + at + DIRENT_NAME_AT;
        memcpy(&length, entries + at + DIRENT_LENGTH_AT, sizeof length);
        if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0) {
            result = visit(context, fd, name);
        }
    }
    return result;
}

int weir_directory_list(int directory, const char *path, weir_entry_fn *visit, void *context)
{
    _Alignas(8) char entries[4096];
    const int fd = weir_directory_open(directory, path);
    if (fd < 0) {
        return fd == -ENOENT ? 0 : fd;
    }
    int result = 0;
    ssize_t size = 1;
    while (result == 0 && size > 0) {
        size = weir_sys_read_directory(fd, entries, sizeof entries);
        if (size < 0) {
            result = (int)size;
        } else {
            result = visit_entries(fd, entries, (size_t)size, visit, context);
        }
    }
    weir_sys_close(fd);
    return result;
}

int weir_directory_remove(int directory, const char *path)
{
    const int result = weir_sys_unlink(directory, path, AT_REMOVEDIR);
    return result == -ENOENT || result == -ENOTEMPTY || result == -EEXIST ? 0 : result;
}

int weir_path_absolute(const char *path, char *absolute, size_t capacity)
{
    absolute[0] = '\0';
    const int result = path[0] == '/' ? 0 : weir_sys_working_directory(absolute, capacity);
    if (result < 0) {
        return result == -ERANGE ? -ENAMETOOLONG : result;
    }
    size_t length = strlen(absolute);
    const int added =
        snprintf(absolute + length, capacity - length, "%s%s", length > 1 ? "/" : "", path);
    if (added < 0 || (size_t)added >= capacity - length) {
        return -ENAMETOOLONG;
    }
    for (length += (size_t)added; length > 1 && absolute[length - 1] == '/'; length--) {
        absolute[length - 1] = '\0';
    }
    return 0;
}
