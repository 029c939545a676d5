#include "descriptors.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "trial.h"

#define MOST_MAPPINGS 4096

/* The layout of struct linux_dirent64. */
#define DIRENT_LENGTH_AT 16
#define DIRENT_NAME_AT 19

struct name {
    char text[80];
};

static struct descriptor {
    bool is_open;
    char path[SHORT_PATH_SIZE]; /* by which it was opened */
    struct name *names;         /* of a directory, from the first reading on */
    size_t name_count;
    size_t names_read;
} descriptors[MOST_DESCRIPTORS];
static int highest_fd;

static struct mapping {
    void *address;
    size_t size;
} mappings[MOST_MAPPINGS];
static size_t mapping_count;

void descriptors_add(int fd, const char *path)
{
    REQUIRE(fd < MOST_DESCRIPTORS, "the library has too many descriptors");
    highest_fd = fd > highest_fd ? fd : highest_fd;
    descriptors[fd] = (struct descriptor){.is_open = true};
    snprintf(descriptors[fd].path, sizeof descriptors[fd].path, "%s", path);
}

bool descriptors_has(int fd, const char *path)
{
    return fd >= 0 && descriptors[fd].is_open && strcmp(descriptors[fd].path, path) == 0;
}

static void forget(int fd)
{
    free(descriptors[fd].names);
    descriptors[fd] = (struct descriptor){0};
}

void descriptors_find_path(const struct seam_call *call, char path[SHORT_PATH_SIZE])
{
    const bool is_absolute = strncmp(call->path, SCRATCH, strlen(SCRATCH)) == 0;
    const char *rest = is_absolute ? call->path + strlen(SCRATCH) : call->path;
    const char *start = is_absolute || call->fd < 0 ? "" : descriptors[call->fd].path;
    rest = strcmp(rest, ".") == 0 ? "" : rest;
    REQUIRE(strlen(start) + strlen(rest) + 1 < SHORT_PATH_SIZE, "the path %s is too long", rest);
    char *end = stpcpy(path, start);
    stpcpy(start[0] != '\0' && rest[0] != '\0' ? stpcpy(end, "/") : end, rest);
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(((const struct name *)left)->text, ((const struct name *)right)->text);
}

static void read_names(struct descriptor *descriptor, int fd)
{
    DIR *directory = fdopendir(openat(fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    descriptor->names = trial_resize(NULL, 0);
    for (struct dirent *entry = NULL; directory != NULL && (entry = readdir(directory)) != NULL;) {
        const size_t count = descriptor->name_count++;
        descriptor->names = trial_resize(descriptor->names, (count + 1) * sizeof(struct name));
        REQUIRE(strlen(entry->d_name) < sizeof(struct name), "%s is too long", entry->d_name);
        stpcpy(descriptor->names[count].text, entry->d_name);
    }
    if (directory != NULL) {
        closedir(directory);
    }
    qsort(descriptor->names, descriptor->name_count, sizeof(struct name), compare_names);
}

/* The order of a directory's entries depends on the kernel. */
static void list_in_order(struct seam_call *call)
{
    struct descriptor *descriptor = &descriptors[call->fd];
    const uint16_t length = DIRENT_NAME_AT + sizeof(struct name) + 5;
    if (descriptor->names == NULL) {
        read_names(descriptor, call->fd);
    }
    size_t size = 0;
    for (; descriptor->names_read < descriptor->name_count && size + length <= call->size;
         size += length) {
        char *entry = memset((char *)call->output + size, 0, length);
        memcpy(entry + DIRENT_LENGTH_AT, &length, sizeof length);
        stpcpy(entry + DIRENT_NAME_AT, descriptor->names[descriptor->names_read++].text);
    }
    call->result = (int)size;
}

static uint32_t hash_path(const char *path)
{
    uint32_t hash = 1;
    for (; *path != '\0'; path++) {
        hash = hash * 31 + (uint8_t)*path;
    }
    return hash;
}

/* A power cut makes every file anew, and the store writes down who its directory is. */
static void steady_status(struct stat *status, const char *path)
{
    status->st_dev = 1;
    if (S_ISDIR(status->st_mode)) {
        /* Two levels up stands for the root, which is its own parent. */
        status->st_ino = strstr(path, "/../..") != NULL ? 1 : hash_path(path);
    }
}

static void forget_mapping(const void *address)
{
    for (size_t i = 0; i < mapping_count; i++) {
        if (mappings[i].address == address) {
            mappings[i] = mappings[--mapping_count];
            return;
        }
    }
}

static bool is_call(const struct seam_call *call, const char *name)
{
    return strcmp(call->name, name) == 0;
}

void descriptors_follow(struct seam_call *call, const char *path)
{
    if (call->result < 0) {
        return;
    }
    if ((call->kind & (CALL_OPEN | CALL_CREATE_FILE)) != 0) {
        descriptors_add(call->result, path);
    } else if (call->kind == CALL_MAP) {
        REQUIRE(mapping_count < MOST_MAPPINGS, "the library has too many mappings");
        mappings[mapping_count++] = (struct mapping){call->output, call->size};
    } else if (call->kind == CALL_RELEASE && call->fd >= 0) {
        REQUIRE(descriptors[call->fd].is_open, "a descriptor is closed twice");
        forget(call->fd);
    } else if (call->kind == CALL_RELEASE && call->output != NULL) {
        forget_mapping(call->output);
    } else if (call->kind == CALL_STAT && is_call(call, "stat")) {
        steady_status(call->output, path);
    } else if (call->kind == CALL_STAT && is_call(call, "created_ns")) {
        *(uint64_t *)call->output = hash_path(path);
    } else if (call->kind == CALL_STAT && is_call(call, "read_directory")) {
        list_in_order(call);
    }
}

void descriptors_release_all(void)
{
    for (int fd = 0; fd <= highest_fd; fd++) {
        if (descriptors[fd].is_open) {
            close(fd);
            forget(fd);
        }
    }
    for (; mapping_count > 0; mapping_count--) {
        munmap(mappings[mapping_count - 1].address, mappings[mapping_count - 1].size);
    }
}
