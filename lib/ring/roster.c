#include "ring/roster.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/name.h"

struct weir_roster_path weir_roster_ring(uint64_t producer_id, uint64_t topic_id)
{
    struct weir_roster_path path;
    (void)snprintf(path.text, sizeof path.text, WEIR_ROSTER "/%016" PRIx64 ".%016" PRIx64 ".open",
                   producer_id, topic_id);
    return path;
}

struct weir_roster_path weir_roster_cursors(uint64_t subscription_id)
{
    struct weir_roster_path path;
    (void)snprintf(path.text, sizeof path.text, WEIR_ROSTER "/%016" PRIx64 ".cursors",
                   subscription_id);
    return path;
}

bool weir_roster_parse_ring(const char *name, uint64_t *producer_id, uint64_t *topic_id)
{
    if (!weir_name_number(&name, 16, 16, producer_id) || *name != '.') {
        return false;
    }
    name++;
    return weir_name_number(&name, 16, 16, topic_id) && strcmp(name, ".open") == 0;
}

int weir_roster_make(const struct weir_ring_directory *rings)
{
    return weir_access_make_directory(&rings->storage->access, rings->storage->directory,
                                      WEIR_ROSTER);
}

int weir_roster_open(const struct weir_ring_directory *rings, struct weir_roster_path entry)
{
    const struct weir_access *access = &rings->storage->access;
    const int fd = weir_access_create(access, rings->storage->directory, entry.text, O_WRONLY);
    if (fd != -ENOENT) {
        return fd;
    }
    const int result = weir_roster_make(rings);
    return result < 0 ? result
                      : weir_access_create(access, rings->storage->directory, entry.text, O_WRONLY);
}

int weir_roster_add(const struct weir_ring_directory *rings, struct weir_roster_path entry)
{
    const int fd = weir_roster_open(rings, entry);
    if (fd < 0) {
        return fd;
    }
    weir_sys_close(fd);
    return 0;
}

int weir_roster_remove(const struct weir_ring_directory *rings, struct weir_roster_path entry)
{
    return weir_file_remove(rings->storage->directory, entry.text);
}
