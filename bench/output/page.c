/* A page is copied with one part replaced, and the copy takes its place only when it is whole. */
#include "output/page.h"

#include "harness/support.h"
#include "output/table.h"

#include <mntent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

typedef void part_fn(FILE *file, const void *context);

/* Reads up to and including a marker's line, and copies that to `copy` unless it is NULL. */
static bool pass_marker(FILE *page, FILE *copy, const char *marker)
{
    char *line = NULL;
    size_t capacity = 0;
    bool is_found = false;
    while (!is_found && getline(&line, &capacity, page) > 0) {
        is_found = marker != NULL && strncmp(line, marker, strlen(marker)) == 0;
        if (copy != NULL) {
            fputs(line, copy);
        }
    }
    free(line);
    return is_found;
}

static void put_part(const char *path, const char *name, part_fn *write_part, const void *context)
{
    char begin[64];
    char end[64];
    char copy_path[WEIR_PATH_SIZE + 8];
    snprintf(begin, sizeof begin, "<!-- begin %s -->", name);
    snprintf(end, sizeof end, "<!-- end %s -->", name);
    snprintf(copy_path, sizeof copy_path, "%s.new", path);
    FILE *page = file_open(path, "r");
    FILE *copy = file_open(copy_path, "w");
    if (!pass_marker(page, copy, begin) || !pass_marker(page, NULL, end)) {
        remove(copy_path);
        fail("%s needs a line %s and after it a line %s", path, begin, end);
    }
    fputc('\n', copy);
    write_part(copy, context);
    fprintf(copy, "%s\n", end);
    pass_marker(page, copy, NULL);
    file_close(page, path);
    file_close(copy, copy_path);
    require(rename(copy_path, path) == 0, "replace", path);
}

static void write_sheet(FILE *file, const void *context)
{
    table_write(file, context, TABLE_MARKDOWN);
}

void page_put_sheet(const char *path, const struct sheet *sheet)
{
    put_part(path, sheet->name, write_sheet, sheet);
}

static void write_processor(FILE *file, const char *architecture)
{
    static const char path[] = "/proc/cpuinfo";
    FILE *listing = file_open(path, "r");
    char line[256];
    char model[128] = "unnamed";
    while (fgets(line, sizeof line, listing) != NULL &&
           sscanf(line, "model name : %127[^\n]", model) != 1) {
    }
    file_close(listing, path);
    fprintf(file, "| Processor | %s, %s, %ld cores |\n", model, architecture,
            sysconf(_SC_NPROCESSORS_ONLN));
}

static void write_filesystem(FILE *file, const char *directory)
{
    static const char path[] = "/proc/self/mounts";
    struct stat wanted;
    require(stat(directory, &wanted) == 0, "examine", directory);
    FILE *mounts = file_open(path, "r");
    char type[32] = "unknown";
    for (const struct mntent *mount; (mount = getmntent(mounts)) != NULL;) {
        struct stat status;
        if (stat(mount->mnt_dir, &status) == 0 && status.st_dev == wanted.st_dev) {
            snprintf(type, sizeof type, "%s", mount->mnt_type);
        }
    }
    file_close(mounts, path);
    fprintf(file, "| Filesystem | %s |\n", type);
}

static void write_machine(FILE *file, const void *directory)
{
    struct utsname system;
    require(uname(&system) == 0, "name", "the kernel");
    const double memory = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    system.release[strspn(system.release, "0123456789.")] = '\0';
    fputs("| Part | As measured |\n| --- | --- |\n", file);
    write_processor(file, system.machine);
    fprintf(file, "| Memory | %.0f GiB |\n", memory / (double)GIB);
    fprintf(file, "| Kernel | %s %s |\n", system.sysname, system.release);
    write_filesystem(file, directory);
    fprintf(file, "| Build | weir %s, %s |\n\n", weir_version(), BENCH_BUILD);
}

void page_put_machine(const char *path, const char *directory)
{
    put_part(path, "machine", write_machine, directory);
}
