#include "broker/broker.h"

#include "base/crc32c.h"
#include "os/file.h"

#define IDENTITY_MAGIC "weirbrkr"
#define IDENTITY_CHECKSUM_AT 32U
#define IDENTITY_BYTES 36U

static const char *const identity_names[] = {"identity", "identity.copy"};

static int read_one(int directory, const char *name, struct weir_identity *identity)
{
    uint8_t bytes[IDENTITY_BYTES];
    const int fd = weir_sys_open(directory, name, O_RDONLY);
    if (fd < 0) {
        return fd == -ENOENT ? 0 : fd;
    }
    const int result = weir_file_read(fd, bytes, sizeof bytes, 0);
    weir_sys_close(fd);
    if (result < 0) {
        return result == -EISDIR ? 0 : result;
    }
    if (memcmp(bytes, IDENTITY_MAGIC, 8) != 0 || weir_load32(bytes + 12) >= WEIR_MAX_BROKERS ||
        weir_load32(bytes + IDENTITY_CHECKSUM_AT) != weir_crc32c(0, bytes, IDENTITY_CHECKSUM_AT)) {
        return 0;
    }
    *identity = (struct weir_identity){.id = weir_load32(bytes + 12),
                                       .store_id = weir_load64(bytes + 16),
                                       .uid = weir_load64(bytes + 24)};
    return weir_load32(bytes + 8) > WEIR_FORMAT ? -EPROTO : 1;
}

int weir_identity_read(int directory, struct weir_identity *identity)
{
    const int second = read_one(directory, identity_names[1], identity);
    const int first = read_one(directory, identity_names[0], identity);
    /* One unreadable file is what its twin is for. */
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
    int result = weir_file_write(fd, bytes, IDENTITY_BYTES, 0);
    if (result == 0) {
        result = weir_sys_sync_file(fd);
    }
    weir_sys_close(fd);
    return result;
}

int weir_identity_write(const struct weir_access *access, int directory,
                        const struct weir_identity *identity)
{
    uint8_t bytes[IDENTITY_BYTES];
    memcpy(bytes, IDENTITY_MAGIC, sizeof IDENTITY_MAGIC - 1);
    weir_store32(bytes + 8, WEIR_FORMAT);
    weir_store32(bytes + 12, identity->id);
    weir_store64(bytes + 16, identity->store_id);
    weir_store64(bytes + 24, identity->uid);
    weir_store32(bytes + IDENTITY_CHECKSUM_AT, weir_crc32c(0, bytes, IDENTITY_CHECKSUM_AT));
    int result = write_one(access, directory, identity_names[0], bytes);
    if (result == 0) {
        result = write_one(access, directory, identity_names[1], bytes);
    }
    return result < 0 ? result : weir_directory_sync(directory, "");
}

int weir_identity_remove(int directory)
{
    const int result = weir_file_remove(directory, identity_names[0]);
    return result < 0 ? result : weir_file_remove(directory, identity_names[1]);
}

/* Returns how many identity files are sound, if they are this broker's. */
static int recognise(const struct weir_broker *broker, int directory, const char *path,
                     struct weir_error *error)
{
    struct weir_identity found = {0};
    const int sound = weir_identity_read(directory, &found);
    if (sound == -EPROTO) {
        return weir_fail(error, WEIR_E_VERSION, "the broker %s has a newer format", path);
    }
    if (sound < 0) {
        return weir_fail_system(error, sound, "cannot read %s/identity", path);
    }
    if (sound == 0) {
        return weir_fail(
            error, WEIR_E_OFFLINE,
            "%s has no identity file; is its disk mounted? If it is, add the broker again", path);
    }
    if (found.store_id != broker->identity.store_id) {
        return weir_fail(error, WEIR_E_OFFLINE, "%s belongs to another store", path);
    }
    if (found.uid != broker->identity.uid) {
        return weir_fail(error, WEIR_E_OFFLINE, "%s is not broker %u but another, with the id %u",
                         path, broker->identity.id, found.id);
    }
    return sound;
}

static int take_over(struct weir_broker *broker, const struct weir_access *access, int directory,
                     const char *path, int sound, bool tests_writing, struct weir_error *error)
{
    weir_claim_drop(&broker->claim);
    int result = weir_claim_take(&broker->claim, directory);
    if (result == -EWOULDBLOCK) {
        return weir_fail(error, WEIR_E_BUSY, "another bus is using the broker %s", path);
    }
    if (result == 0 && (tests_writing || sound == 1)) {
        result = weir_identity_write(access, directory, &broker->identity);
        /* A file with a bad sector may refuse its repair too, and its twin still stands. */
        result = result == -EIO && !tests_writing ? 0 : result;
    } else if (result == 0) {
        /* Opening for writing shows a read-only mount, and needs no free block. */
        result = weir_sys_open(directory, identity_names[0], O_WRONLY);
        if (result >= 0) {
            weir_sys_close(result);
        }
    }
    return result < 0 && result != -ENOSPC && result != -EDQUOT
               ? weir_fail_system(error, result, "cannot write to the broker %s", path)
               : WEIR_OK;
}

/* Others may be using the old descriptor, so its number is kept. */
static int install(struct weir_volume *volume, int directory)
{
    const int old = volume->directory;
    int result = 0;
    if (old < 0) {
        volume->directory = directory;
    } else {
        result = weir_sys_redirect(directory, old);
        weir_sys_close(directory);
    }
    volume->generation++;
    return result;
}

void weir_broker_choose_access(const struct weir_broker *broker, struct weir_site *site)
{
    struct weir_volume *volume = &site->volumes[broker->identity.id];
    bool is_safe = false;
    (void)weir_file_is_safe_to_map(volume->directory, &is_safe);
    volume->is_readable_mapped = site->may_map && (broker->flags & WEIR_BROKER_REMOVABLE) == 0;
    volume->is_writable_mapped =
        volume->is_readable_mapped && is_safe && site->append_mode != WEIR_APPEND_PWRITE;
}

int weir_broker_attach(struct weir_broker *broker, struct weir_site *site, int store,
                       bool tests_writing, struct weir_reporter *reporter, struct weir_error *error)
{
    char path[WEIR_PATH_SIZE];
    weir_site_path(site, broker->identity.id, path);
    const int directory = weir_directory_open(store, broker->location);
    if (directory < 0) {
        return weir_fail_system(error, directory, "cannot open the broker %s", path);
    }
    int code = recognise(broker, directory, path, error);
    if (code == 1) {
        weir_report(reporter, WEIR_FINDING(WEIR_FOUND_METADATA),
                    "%s/identity or its copy is damaged or missing", path);
    }
    if (code > 0 && !site->is_read_only) {
        code = take_over(broker, &site->access, directory, path, code, tests_writing, error);
    }
    if (code < 0) {
        weir_sys_close(directory);
        return code;
    }
    const int result = install(&site->volumes[broker->identity.id], directory);
    weir_broker_choose_access(broker, site);
    return result < 0 ? weir_fail_system(error, result, "cannot open the broker %s", path) : 0;
}
