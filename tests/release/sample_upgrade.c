/* The first open for writing of a released store, interrupted at each of its steps. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/bytes.h"
#include "disk.h"
#include "files.h"
#include "format/identity.h"
#include "sample.h"

#define CUTS_EACH_STEP 2U

struct steps {
    struct disk *disk;
    struct disk **images; /* for each step: one for a kill, and then those for cuts */
    size_t count;
};

static void take_images(void *context, struct seam_call *call)
{
    struct steps *steps = context;
    if (!call->is_over || (call->kind & CALL_CHANGE) == 0) {
        return;
    }
    disk_follow(steps->disk, call);
    steps->images =
        trial_resize(steps->images, (steps->count + 1 + CUTS_EACH_STEP) * sizeof(struct disk *));
    for (uint32_t image = 0; image <= CUTS_EACH_STEP; image++) {
        steps->images[steps->count++] = disk_snapshot(steps->disk);
    }
}

static int open_and_close(const char *directory)
{
    const struct weir_bus_options options = {.size = sizeof options,
                                             .flags = WEIR_OPEN_EXISTING | WEIR_OPEN_THREADLESS};
    struct weir_bus *bus = NULL;
    must(weir_bus_open(directory, &options, &bus, &sample_why));
    struct weir_consumer *consumer = sample_consumer(bus, "shapes", NULL);
    for (uint32_t count = 0; count < SAMPLE_SHAPES; count++) {
        require(sample_next(consumer).kind == WEIR_KIND_MESSAGE);
    }
    return weir_bus_close(bus, &sample_why);
}

/* These are the files by which release 1.0 refuses a store. */
static void require_format(const char *directory, uint32_t format)
{
    static const char *const patterns[] = {"*/catalog.?", "*/offsets.?", "*/identity*"};
    for (size_t at = 0; at < sizeof patterns / sizeof *patterns; at++) {
        const struct files files = files_find(directory, patterns[at]);
        require(files.count >= 2);
        for (size_t file = 0; file < files.count; file++) {
            const struct contents contents = files_read(files.paths[file].text);
            require(weir_load32(contents.bytes + 8) == format);
            free(contents.bytes);
        }
        free(files.paths);
    }
}

static void restore(struct disk *image)
{
    disk_restore(image);
    disk_free(image);
}

static void upgrade_on_a_full_disk(const char *directory)
{
    seam_break(CALL_WRITE | CALL_CREATE_DIRECTORY, NULL, ENOSPC);
    require(open_and_close(directory) == WEIR_E_NO_SPACE);
    seam_mend();
    require_format(directory, 1);
    sample_check(directory, SAMPLE_OPENED);
    require_format(directory, WEIR_FORMAT);
}

void sample_upgrade(const char *directory)
{
    struct steps steps = {.disk = disk_watch(directory)};
    struct disk *original = disk_snapshot(steps.disk);
    struct dice dice = dice_stream(0);
    require_format(directory, 1);
    seam_watch(take_images, &steps);
    must(open_and_close(directory));
    seam_watch(NULL, NULL);
    disk_free(steps.disk);
    require_format(directory, WEIR_FORMAT);
    for (size_t at = 0; at < steps.count; at++) {
        const bool is_cut = at % (1 + CUTS_EACH_STEP) != 0;
        printf("step %zu, %s\n", at / (1 + CUTS_EACH_STEP), is_cut ? "cut" : "killed");
        fflush(stdout);
        if (is_cut) {
            disk_cut_power(steps.images[at], &dice);
        }
        restore(steps.images[at]);
        seam_set_boot_id(SAMPLE_BOOT_AFTER_CUT + is_cut);
        sample_check(directory, is_cut ? SAMPLE_CUT : SAMPLE_OPENED);
    }
    free(steps.images);
    restore(original);
    seam_set_boot_id(SAMPLE_BOOT_AFTER_CUT);
    upgrade_on_a_full_disk(directory);
}
