#include "disk.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SECTOR_BYTES 512
#define SHARD_BYTES 64 /* so that the small files of a test are torn too */
#define PAGE_BYTES 4096
#define FILES_PER_COMMIT 768
#define NOWHERE SIZE_MAX

struct bytes {
    uint8_t *data;
    size_t size;
};

struct place {
    size_t parent; /* a node, or NOWHERE */
    uint64_t time;
    char name[176];
};

/* An inode. Its first place is the durable one, and its last is the present one. */
struct node {
    bool is_directory;
    int fd; /* keeps the inode's number from being reused; -1 in a snapshot */
    ino_t inode;
    struct bytes cached; /* the real file's contents, as last read */
    struct bytes clean;  /* what the kernel believes that the medium has */
    struct bytes medium;
    struct place *places;
    size_t place_count;
};

/* The first node is the root, and a directory comes before the directories that it holds. */
struct disk {
    char root[TRIAL_PATH_SIZE];
    dev_t device;
    uint64_t time;
    struct node *nodes;
    size_t count;
};

static void bytes_resize(struct bytes *bytes, size_t size)
{
    bytes->data = trial_resize(bytes->data, size);
    if (size > bytes->size) {
        memset(bytes->data + bytes->size, 0, size - bytes->size);
    }
    bytes->size = size;
}

static struct bytes bytes_copy(const struct bytes *bytes)
{
    const struct bytes copy = {trial_resize(NULL, bytes->size), bytes->size};
    if (bytes->size > 0) {
        memcpy(copy.data, bytes->data, bytes->size);
    }
    return copy;
}

static size_t smaller(size_t left, size_t right)
{
    return left < right ? left : right;
}

static const struct place *present_place(const struct node *node)
{
    return &node->places[node->place_count - 1];
}

static void move_node(struct disk *disk, struct node *node, struct place place)
{
    place.time = ++disk->time;
    node->places = trial_resize(node->places, (node->place_count + 1) * sizeof place);
    node->places[node->place_count++] = place;
}

static void bind_node(struct node *node, int fd)
{
    struct stat status;
    REQUIRE(fd >= 0 && fstat(fd, &status) == 0, "the disk model cannot open a file");
    node->fd = fd;
    node->inode = status.st_ino;
    node->is_directory = S_ISDIR(status.st_mode);
}

static struct node *add_node(struct disk *disk, int directory, const char *path)
{
    disk->nodes = trial_resize(disk->nodes, (disk->count + 1) * sizeof *disk->nodes);
    struct node *node = &disk->nodes[disk->count++];
    *node = (struct node){0};
    bind_node(node, openat(directory, path, O_RDONLY | O_CLOEXEC));
    move_node(disk, node, (struct place){.parent = NOWHERE});
    return node;
}

/* Leaves a node that is nowhere and has nothing, so that the others keep their numbers. */
static void forget_node(struct node *node)
{
    if (node->fd >= 0) {
        close(node->fd);
    }
    free(node->cached.data);
    free(node->clean.data);
    free(node->medium.data);
    *node = (struct node){.fd = -1, .places = node->places, .place_count = 1};
    node->places[0].parent = NOWHERE;
}

void disk_free(struct disk *disk)
{
    for (size_t i = 0; i < disk->count; i++) {
        forget_node(&disk->nodes[i]);
        free(disk->nodes[i].places);
    }
    free(disk->nodes);
    free(disk);
}

static struct node *find_node(const struct disk *disk, int directory, const char *path)
{
    struct stat status;
    if (fstatat(directory, path, &status, AT_EMPTY_PATH) != 0 || status.st_dev != disk->device) {
        return NULL;
    }
    for (size_t i = 0; i < disk->count; i++) {
        if (disk->nodes[i].fd >= 0 && disk->nodes[i].inode == status.st_ino) {
            return &disk->nodes[i];
        }
    }
    return NULL;
}

static struct place place_of(const struct disk *disk, int directory, const char *path)
{
    const char *slash = strrchr(path, '/');
    char parent_path[TRIAL_PATH_SIZE];
    snprintf(parent_path, sizeof parent_path, "%.*s", slash != NULL ? (int)(slash - path) : 0,
             path);
    const struct node *parent = find_node(disk, directory, parent_path);
    struct place place = {.parent = parent != NULL ? (size_t)(parent - disk->nodes) : NOWHERE};
    snprintf(place.name, sizeof place.name, "%s", slash != NULL ? slash + 1 : path);
    return place;
}

static bool is_same_place(const struct place *left, const struct place *right)
{
    return left->parent != NOWHERE && left->parent == right->parent &&
           strcmp(left->name, right->name) == 0;
}

static struct node *node_at(const struct disk *disk, const struct place *place)
{
    for (size_t i = 0; i < disk->count; i++) {
        if (is_same_place(present_place(&disk->nodes[i]), place)) {
            return &disk->nodes[i];
        }
    }
    return NULL;
}

static void disk_unlinked(struct disk *disk, int directory, const char *path)
{
    const struct place place = place_of(disk, directory, path);
    struct node *node = node_at(disk, &place);
    if (node != NULL) {
        move_node(disk, node, (struct place){.parent = NOWHERE});
    }
}

static void disk_renamed(struct disk *disk, int directory, const char *from, const char *to)
{
    const struct place source = place_of(disk, directory, from);
    struct node *node = node_at(disk, &source);
    if (node != NULL) {
        disk_unlinked(disk, directory, to);
        move_node(disk, node, place_of(disk, directory, to));
    }
}

static void read_cache(struct node *node, int fd)
{
    struct stat status;
    REQUIRE(fstat(fd, &status) == 0, "the disk model lost a file");
    bytes_resize(&node->cached, (size_t)status.st_size);
    REQUIRE(pread(fd, node->cached.data, node->cached.size, 0) == (ssize_t)node->cached.size,
            "the disk model cannot read a file");
}

static void disk_wrote(struct disk *disk, int fd, uint64_t position, size_t size)
{
    struct node *node = find_node(disk, fd, "");
    if (node == NULL) {
        return;
    }
    /* Writing the same bytes again makes their pages dirty, which matters after a failed sync. */
    const size_t end = ((size_t)position + size + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES;
    for (size_t at = (size_t)position / PAGE_BYTES * PAGE_BYTES;
         at < smaller(end, node->clean.size); at++) {
        node->clean.data[at] = at < node->medium.size ? node->medium.data[at] : 0;
    }
}

/* Writes the dirty pages to the medium: all of them, or a random half. */
static void write_pages(struct node *node, struct dice *dice)
{
    bytes_resize(&node->clean, node->cached.size);
    bytes_resize(&node->medium, node->cached.size);
    for (size_t at = 0; at < node->cached.size; at += PAGE_BYTES) {
        const size_t size = smaller(PAGE_BYTES, node->cached.size - at);
        if (memcmp(node->clean.data + at, node->cached.data + at, size) != 0 &&
            (dice == NULL || dice_one_in(dice, 2))) {
            memcpy(node->clean.data + at, node->cached.data + at, size);
            memcpy(node->medium.data + at, node->cached.data + at, size);
        }
    }
}

static void settle_place(struct node *node, size_t index)
{
    node->place_count -= index;
    memmove(node->places, node->places + index, node->place_count * sizeof *node->places);
}

static void sync_names(struct disk *disk, size_t directory)
{
    for (size_t i = 1; i < disk->count; i++) {
        struct node *node = &disk->nodes[i];
        size_t last = node->place_count - 1;
        while (last > 0 && node->places[last].parent != directory &&
               node->places[last - 1].parent != directory) {
            last--;
        }
        settle_place(node, last);
        if (node->place_count == 1 && node->places[0].parent == NOWHERE) {
            forget_node(node);
        }
    }
}

static void disk_created(struct disk *disk, int directory, const char *path)
{
    const struct place place = place_of(disk, directory, path);
    if (place.parent == NOWHERE || node_at(disk, &place) != NULL) {
        return;
    }
    /* A filesystem also commits names unasked. Until then, each deleted file costs a descriptor. */
    for (size_t i = 0; i < disk->count && disk->count % FILES_PER_COMMIT == 0; i++) {
        if (disk->nodes[i].is_directory) {
            sync_names(disk, i);
        }
    }
    move_node(disk, add_node(disk, directory, path), place);
}

void disk_synced(struct disk *disk, int fd)
{
    struct node *node = find_node(disk, fd, "");
    if (node != NULL && node->is_directory) {
        sync_names(disk, (size_t)(node - disk->nodes));
    } else if (node != NULL) {
        read_cache(node, node->fd);
        write_pages(node, NULL);
    }
}

static void adopt_entries(struct disk *disk, size_t parent)
{
    const int fd = disk->nodes[parent].fd;
    DIR *directory = fdopendir(openat(fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    REQUIRE(directory != NULL, "the disk model cannot list a directory");
    for (const struct dirent *entry = NULL; (entry = readdir(directory)) != NULL;) {
        if (entry->d_name[0] != '.') {
            disk_created(disk, fd, entry->d_name);
        }
    }
    closedir(directory);
}

struct disk *disk_watch(const char *root)
{
    struct disk *disk = trial_resize(NULL, sizeof *disk);
    struct stat status;
    REQUIRE(stat(root, &status) == 0, "%s is missing", root);
    *disk = (struct disk){.device = status.st_dev};
    snprintf(disk->root, sizeof disk->root, "%s", root);
    add_node(disk, AT_FDCWD, root);
    for (size_t i = 0; i < disk->count; i++) {
        if (disk->nodes[i].is_directory) {
            adopt_entries(disk, i);
        }
        disk_synced(disk, disk->nodes[i].fd);
    }
    return disk;
}

static void disk_sync_failed(struct disk *disk, int fd)
{
    struct node *node = find_node(disk, fd, "");
    if (node != NULL && !node->is_directory) {
        read_cache(node, node->fd);
        free(node->clean.data);
        node->clean = bytes_copy(&node->cached);
    }
}

void disk_follow(struct disk *disk, const struct seam_call *call)
{
    const bool has_failed = call->result < 0;
    if (call->kind == CALL_WRITE && call->size > 0) {
        disk_wrote(disk, call->fd, call->position, call->size);
    } else if ((call->kind & CALL_SYNC) != 0) {
        (has_failed ? disk_sync_failed : disk_synced)(disk, call->fd);
    } else if ((call->kind & CALL_CREATE) != 0 && !has_failed) {
        disk_created(disk, call->fd, call->path);
    } else if (call->kind == CALL_RENAME && !has_failed) {
        disk_renamed(disk, call->fd, call->old_path, call->path);
    } else if (call->kind == CALL_UNLINK && !has_failed) {
        disk_unlinked(disk, call->fd, call->path);
    }
}

void disk_write_back(struct disk *disk, struct dice *dice)
{
    const size_t first = dice_below(dice, (uint32_t)disk->count);
    for (size_t i = 0; i < disk->count; i++) {
        struct node *node = &disk->nodes[(first + i) % disk->count];
        if (node->fd >= 0 && !node->is_directory) {
            read_cache(node, node->fd);
            write_pages(node, dice);
            return;
        }
    }
}

static struct node copy_node(const struct node *node)
{
    struct node copy = *node;
    copy.fd = -1;
    copy.cached = bytes_copy(&node->cached);
    copy.clean = bytes_copy(&node->clean);
    copy.medium = bytes_copy(&node->medium);
    copy.places = trial_resize(NULL, node->place_count * sizeof *node->places);
    memcpy(copy.places, node->places, node->place_count * sizeof *node->places);
    if (node->fd >= 0 && !node->is_directory) {
        read_cache(&copy, node->fd);
    }
    return copy;
}

struct disk *disk_snapshot(const struct disk *disk)
{
    struct disk *snapshot = trial_resize(NULL, sizeof *snapshot);
    *snapshot = *disk;
    snapshot->nodes = trial_resize(NULL, disk->count * sizeof *disk->nodes);
    for (size_t i = 0; i < disk->count; i++) {
        snapshot->nodes[i] = copy_node(&disk->nodes[i]);
    }
    return snapshot;
}

/* Chances are in eighths. The extremes are the likeliest, both here and on real disks. */
static uint32_t pick_chance(struct dice *dice)
{
    static const uint32_t chances[] = {0, 0, 1, 4, 7, 8, 8};
    return chances[dice_below(dice, sizeof chances / sizeof chances[0])];
}

static void cut_contents(struct node *node, uint32_t chance, struct dice *dice)
{
    static const size_t units[] = {PAGE_BYTES, SECTOR_BYTES, SECTOR_BYTES, SHARD_BYTES};
    const size_t unit = units[dice_below(dice, sizeof units / sizeof units[0])];
    if (dice_below(dice, 8) < chance || dice_one_in(dice, 4)) {
        bytes_resize(&node->medium, node->cached.size);
    }
    bytes_resize(&node->clean, node->cached.size);
    const size_t end = smaller(node->medium.size, node->cached.size);
    for (size_t at = 0; at < end; at += unit) {
        const size_t size = smaller(unit, end - at);
        if (dice_below(dice, 8) < chance &&
            memcmp(node->clean.data + at, node->cached.data + at, size) != 0) {
            memcpy(node->medium.data + at, node->cached.data + at, size);
        }
    }
    free(node->cached.data);
    free(node->clean.data);
    node->cached = bytes_copy(&node->medium);
    node->clean = bytes_copy(&node->medium);
}

/* Of two files with one name the later wins, and a lost directory takes its contents. */
static bool is_reachable(const struct disk *disk, const struct node *node)
{
    const struct place *place = present_place(node);
    for (size_t i = 1; i < disk->count; i++) {
        const struct place *other = present_place(&disk->nodes[i]);
        if (other->time > place->time && is_same_place(other, place)) {
            return false;
        }
    }
    return place->parent == 0 || (place->parent != NOWHERE &&
                                  present_place(&disk->nodes[place->parent])->parent != NOWHERE);
}

static void drop_if_unreachable(struct disk *disk, struct node *node)
{
    if (!is_reachable(disk, node)) {
        forget_node(node);
    }
}

static void visit_directories_first(struct disk *disk, void (*visit)(struct disk *, struct node *))
{
    for (int wants_directories = 1; wants_directories >= 0; wants_directories--) {
        for (size_t i = 1; i < disk->count; i++) {
            struct node *node = &disk->nodes[i];
            const bool exists = node->place_count > 1 || node->places[0].parent != NOWHERE;
            if (exists && node->is_directory == wants_directories) {
                visit(disk, node);
            }
        }
    }
}

void disk_cut_power(struct disk *snapshot, struct dice *dice)
{
    const uint32_t name_chance = pick_chance(dice);
    const uint32_t sector_chance = pick_chance(dice);
    const bool is_uniform = dice_one_in(dice, 3);
    for (size_t i = 1; i < snapshot->count; i++) {
        struct node *node = &snapshot->nodes[i];
        size_t kept = node->place_count - 1;
        while (kept > 0 && dice_below(dice, 8) >= name_chance) {
            kept--;
        }
        settle_place(node, kept);
        node->place_count = 1;
        cut_contents(node, is_uniform ? sector_chance : pick_chance(dice), dice);
    }
    visit_directories_first(snapshot, drop_if_unreachable);
}

/* A node that has no name now but may get one back after a power cut is made, then unlinked. */
static void restore_node(struct disk *disk, struct node *node)
{
    const struct place *place = present_place(node);
    const bool is_named = place->parent != NOWHERE;
    const int directory = disk->nodes[is_named ? place->parent : 0].fd;
    const char *name = is_named ? place->name : "unlinked";
    if (node->is_directory) {
        REQUIRE(mkdirat(directory, name, 0777) == 0, "cannot restore the directory %s", name);
        bind_node(node, openat(directory, name, O_RDONLY | O_CLOEXEC));
    } else {
        bind_node(node, openat(directory, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
        REQUIRE(write(node->fd, node->cached.data, node->cached.size) == (ssize_t)node->cached.size,
                "cannot restore the file %s", name);
    }
    if (!is_named) {
        unlinkat(directory, name, node->is_directory ? AT_REMOVEDIR : 0);
    }
}

void disk_restore(struct disk *snapshot)
{
    trial_empty_directory(snapshot->root);
    bind_node(&snapshot->nodes[0], open(snapshot->root, O_RDONLY | O_CLOEXEC));
    visit_directories_first(snapshot, restore_node);
}
