#include "holder.h"

#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

/* The fields of a line are: number, kind, mode, access, process, and MAJOR:MINOR:INODE. */
static long process_of(char *line, const struct stat *status, bool *is_same_device)
{
    const char *fields[6] = {0};
    char *rest = NULL;
    char device[32];
    char inode[32];
    for (size_t index = 0; index < 6; index++) {
        fields[index] = strtok_r(index == 0 ? line : NULL, " ", &rest);
    }
    (void)snprintf(device, sizeof device, "%02x:%02x:", major(status->st_dev),
                   minor(status->st_dev));
    (void)snprintf(inode, sizeof inode, ":%" PRIu64, (uint64_t)status->st_ino);
    const char *ending = fields[5] == NULL ? NULL : strrchr(fields[5], ':');
    if (ending == NULL || strcmp(fields[1], "FLOCK") != 0 || strcmp(ending, inode) != 0) {
        return 0;
    }
    *is_same_device = strncmp(fields[5], device, strlen(device)) == 0;
    return strtol(fields[4], NULL, 10);
}

/* On btrfs and overlays the list gives another device than stat does, so that only breaks ties. */
static long find_process(const struct stat *status)
{
    FILE *locks = fopen("/proc/locks", "re");
    char line[256];
    long found = 0;
    bool is_certain = false;
    while (locks != NULL && !is_certain && fgets(line, sizeof line, locks) != NULL) {
        const long process = process_of(line, status, &is_certain);
        found = process > 0 ? process : found;
    }
    if (locks != NULL) {
        (void)fclose(locks);
    }
    return found;
}

struct holder holder_of(const char *directory)
{
    struct holder holder = {""};
    struct stat status;
    const long process = stat(directory, &status) == 0 ? find_process(&status) : 0;
    if (process == 0) {
        return holder;
    }
    char path[48];
    char name[20];
    (void)snprintf(path, sizeof path, "/proc/%ld/comm", process);
    FILE *file = fopen(path, "re");
    const bool has_name = file != NULL && fgets(name, sizeof name, file) != NULL;
    if (file != NULL) {
        (void)fclose(file);
    }
    if (has_name) {
        (void)snprintf(holder.text, sizeof holder.text, ", in process %ld (%.*s)", process,
                       (int)strcspn(name, "\n"), name);
    } else {
        (void)snprintf(holder.text, sizeof holder.text, ", in process %ld", process);
    }
    return holder;
}
