#include "image.h"

#include <stdlib.h>

static void run_camera(struct camera *camera)
{
    if (dice_one_in(&camera->dice, 3)) {
        disk_write_back(camera->host->disk, &camera->dice);
    }
    if (dice_one_in(&camera->dice, camera->odds)) {
        camera_shoot(camera);
    }
}

/* The camera acts before a call, and the disk model after it. */
static void watch_call(void *context, struct seam_call *call)
{
    struct host *host = context;
    if (!call->is_over && host->camera != NULL && seam_matches(host->camera->moments, call)) {
        run_camera(host->camera);
    }
    if (call->is_over) {
        disk_follow(host->disk, call);
    }
}

void image_begin(struct host *host, uint64_t seed)
{
    *host = (struct host){.dice = {seed}, .ledger = ledger_map(NULL)};
    host->plan = host_plan(trial_directory(), &host->dice);
    host->disk = disk_watch(host->plan.directory);
    seam_reset();
    seam_simulate(dice_roll(&host->dice));
    seam_set_boot_id(1);
    seam_watch(watch_call, host);
}

void image_end(struct host *host)
{
    host_close(host);
    seam_watch(NULL, NULL);
    disk_free(host->disk);
    ledger_unmap(host->ledger);
}

struct image image_take(const struct host *host)
{
    struct ledger *ledger = ledger_map(NULL);
    ledger_copy(ledger, host->ledger);
    return (struct image){
        .disk = disk_snapshot(host->disk),
        .ledger = ledger,
        .boot_id = seam_boot_id(),
    };
}

void image_free(struct image *image)
{
    disk_free(image->disk);
    ledger_unmap(image->ledger);
}

void image_crash(const struct image *image, struct host *host, enum crash crash)
{
    trial_trace("crash of kind %d", (int)crash);
    disk_free(host->disk);
    host->disk = disk_snapshot(image->disk);
    ledger_copy(host->ledger, image->ledger);
    seam_set_boot_id(image->boot_id + (crash == CRASH_POWER_CUT));
    if (crash != CRASH_KILL) {
        disk_cut_power(host->disk, &host->dice);
        ledger_cut_power(host->ledger);
    }
    disk_restore(host->disk);
}

static void refuse_damage(void *context, const struct weir_finding *finding)
{
    (void)context;
    REQUIRE(finding->kind != WEIR_FOUND_DAMAGE, "a crash is taken for damage: %s", finding->text);
}

static void verify_read_only(struct host *host)
{
    const struct weir_bus_options options = {
        .size = sizeof options, .flags = WEIR_OPEN_READ_ONLY, .on_finding = refuse_damage};
    struct weir_bus *bus = NULL;
    struct weir_error error;
    if (host_has_topics(host)) {
        const struct path store = scratch_join(host->plan.directory, "store");
        SUCCEED(weir_bus_open(store.text, &options, &bus, &error), &error);
        /* It may fail, since a crash can tear one of the two copies of a metadata file. */
        (void)weir_bus_verify(bus, refuse_damage, NULL, NULL);
        SUCCEED(weir_bus_close(bus, &error), &error);
    }
}

void image_check(const struct image *image, struct host *host, enum crash crash)
{
    image_crash(image, host, crash);
    verify_read_only(host);
    host->findings = 0;
    host_recover(host);
    REQUIRE((host->findings & 1U << WEIR_FOUND_DAMAGE) == 0, "recovery takes a crash for damage");
    host_close(host);
    if (dice_one_in(&host->dice, 4)) {
        host_recover(host);
        host_close(host);
    }
}

void camera_shoot(struct camera *camera)
{
    trial_trace("  image %zu", camera->count);
    camera->images = trial_resize(camera->images, (camera->count + 1) * sizeof *camera->images);
    camera->images[camera->count++] = image_take(camera->host);
}

void camera_start(struct camera *camera, struct host *host, uint32_t odds)
{
    *camera = (struct camera){.host = host, .dice = {dice_roll(&host->dice)}, .odds = odds};
    camera->moments.kinds = CALL_CHANGE;
    host->camera = camera;
}

void camera_stop(struct camera *camera)
{
    camera->host->camera = NULL;
}

void camera_free(struct camera *camera)
{
    for (size_t i = 0; i < camera->count; i++) {
        image_free(&camera->images[i]);
    }
    free(camera->images);
}
