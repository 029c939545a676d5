#include "broker/identity.h"

static const char *const identity_names[] = {WEIR_IDENTITY_FILE, WEIR_IDENTITY_FILE ".copy"};

static int read_one(int directory, const char *name, struct weir_identity *identity)
{
    uint8_t bytes[WEIR_IDENTITY_BYTES];
    const int fd = weir_sys_open(directory, name, O_RDONLY);
    if (fd < 0) {
        return fd == -ENOENT ? 0 : fd;
    }
    const int result = weir_file_read(fd, bytes, sizeof bytes, 0);
    weir_sys_close(fd);
    if (result < 0) {
        return result == -EISDIR ? 0 : result;
    }
    return weir_identity_decode(bytes, identity);
}

int weir_identity_read(int directory, struct weir_identity *identity)
{
    const int second = read_one(directory, identity_names[1], identity);
    const int first = read_one(directory, identity_names[0], identity);
    /* There are two so that one may be unreadable. */
    if ((first == -EIO && second > 0) || (second == -EIO && first > 0)) {
        return 1;
    }
    if (first < 0 || second < 0) {
        return second < 0 ? second : first;
    }
    return first + second;
}

static int write_one(const struct weir_access *access, int directory, const char *name,
                     const uint8_t *bytes)
{
    const int fd = weir_access_create(access, directory, name, O_WRONLY);
    if (fd < 0) {
        return fd;
    }
    int result = weir_file_write(fd, bytes, WEIR_IDENTITY_BYTES, 0);
    if (result == 0) {
        result = weir_sys_sync_file(fd);
    }
    weir_sys_close(fd);
    return result;
}

int weir_identity_write(const struct weir_access *access, int directory,
                        const struct weir_identity *identity)
{
    uint8_t bytes[WEIR_IDENTITY_BYTES];
    weir_identity_encode(identity, bytes);
    int result = write_one(access, directory, identity_names[0], bytes);
    if (result == 0) {
        result = write_one(access, directory, identity_names[1], bytes);
    }
    return result < 0 ? result : weir_directory_sync(directory, "");
}

int weir_identity_remove(int directory)
{
    int result = weir_file_remove(directory, identity_names[0]);
    if (result >= 0) {
        result = weir_file_remove(directory, identity_names[1]);
    }
    /* A power cut must not bring it back beside the brokers of a store that is made next. */
    return result < 0 ? result : weir_directory_sync(directory, "");
}
