/*
 * The steps that the script `filesystems` takes on a mounted filesystem, with real syncs and
 * threads.
 *
 *   on_filesystem fill  DIRECTORY LEDGER ROUND   work while something else fills the disk
 *   on_filesystem work  DIRECTORY LEDGER ROUND   audit, work, and die without closing
 *   on_filesystem share DIRECTORY LEDGER ROUND   after `work` and a copy, go on with a full disk
 *   on_filesystem check DIRECTORY LEDGER ROUND   audit and close
 *
 * Each round is a boot of its own, with a power cut before it.
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "host.h"
#include "seam.h"

#define MOST_FILLERS 2000

static struct path filler_path(const struct host *host, uint32_t number)
{
    char name[32];
    snprintf(name, sizeof name, "filler/%u", number);
    return scratch_join(host->plan.directory, name);
}

/* Large writes, then smaller ones down to a byte, then empty files for the inodes. */
static void fill_disk(const struct host *host)
{
    static const char zeros[1 << 20];
    mkdir(scratch_join(host->plan.directory, "filler").text, 0777);
    for (uint32_t number = 0; number < MOST_FILLERS; number++) {
        const int fd = open(filler_path(host, number).text, O_WRONLY | O_CREAT | O_APPEND, 0666);
        if (fd < 0) {
            return;
        }
        for (size_t size = number < 4 ? sizeof zeros : 0; size > 0;) {
            size = write(fd, zeros, size) > 0 ? size : size / 16;
        }
        if (number < 4) {
            fsync(fd);
        }
        close(fd);
    }
}

static void free_disk(const struct host *host)
{
    scratch_remove(scratch_join(host->plan.directory, "filler").text);
    const int fd = open(host->plan.directory, O_RDONLY);
    REQUIRE(fd >= 0 && syncfs(fd) == 0, "cannot sync the filesystem");
    close(fd);
}

static void publish_until_refused(struct host *host)
{
    struct weir_error error;
    int result = WEIR_OK;
    while (result == WEIR_OK || result == WEIR_E_AGAIN) {
        result = host_send(host, 0, 0, WEIR_SECOND, &error);
    }
    REQUIRE(result == WEIR_E_NO_SPACE, "a full disk gave another error: %s", error.text);
}

static void require_publishing_resumes(struct host *host)
{
    for (int tries = 0;
         !host_open_clients(host) || !host_publish(host, 0, &host->dice, 0) || !host_flush(host);
         tries++) {
        REQUIRE(tries < 1200, "publishing does not resume");
        usleep(50000);
    }
    host_audit(host);
}

static void survive_full_disk(struct host *host)
{
    host->plan.topic_bytes = 0;
    host_fill(host, 0, 300);
    host_flush(host);
    fill_disk(host);
    host->expects_errors = true;
    publish_until_refused(host);
    host_consume(host, WEIR_SECOND);
    const struct ledger_partition *partitions = host->ledger->topics[KEPT].partitions;
    REQUIRE(partitions[0].cursors[0].committed + partitions[1].cursors[0].committed > 0,
            "reading stopped with the disk full");
    free_disk(host);
    require_publishing_resumes(host);

    fill_disk(host);
    publish_until_refused(host);
    host_close(host);
    fill_disk(host);
    REQUIRE(host_open_bus(host), "the store does not open on a full disk");
    host_open_clients(host);
    REQUIRE(host->consumer != NULL, "the group cannot join on a full disk");
    host_catch_up(host);
    REQUIRE(host->ledger->notes[299].is_handled, "the group cannot read on a full disk");
    free_disk(host);
    require_publishing_resumes(host);
    REQUIRE(host_close(host), "the bus does not close");
}

/* The files share their blocks with a copy, so even overwriting needs room. */
static void survive_shared_blocks(struct host *host)
{
    fill_disk(host);
    host->expects_errors = true;
    if (host_open_bus(host)) {
        host_open_clients(host);
        host_consume(host, 0);
        host_close(host);
    }
    free_disk(host);
    host_recover(host);
    REQUIRE(host_close(host), "the bus does not close");
}

static void work_and_die(struct host *host)
{
    REQUIRE(host_open_clients(host), "the clients do not open");
    const uint32_t count = 200 + dice_below(&host->dice, 600);
    const uint32_t last_flush = count - 1 - dice_below(&host->dice, 100);
    for (uint32_t i = 0; i < count; i++) {
        host_publish(host, dice_below(&host->dice, HOST_PRODUCERS), &host->dice, WEIR_SECOND);
        if (i % 20 == 0) {
            host_consume(host, 0);
        }
        if (i == last_flush) {
            host_flush(host);
        }
    }
    _exit(0);
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 5, "usage: on_filesystem fill|work|share|check DIRECTORY LEDGER ROUND");
    const uint64_t round = strtoull(argv[4], NULL, 10);
    struct host host = {.dice = dice_stream(round), .ledger = ledger_map(argv[3])};
    host.plan = (struct plan){argv[2], 0, (uint32_t)(round % 3), 0, 1, 16384, 256 * 1024, 0};
    trial_describe("%s in %s, round %s", argv[1], argv[2], argv[4]);
    seam_use_real_syncs();
    seam_set_boot_id(1 + round);
    if (strcmp(argv[1], "fill") == 0) {
        survive_full_disk(&host);
        return 0;
    }
    if (strcmp(argv[1], "share") == 0) {
        survive_shared_blocks(&host);
        return 0;
    }
    if (round > 0) {
        ledger_cut_power(host.ledger);
    }
    host_recover(&host);
    if (strcmp(argv[1], "work") == 0) {
        work_and_die(&host);
    }
    return host_close(&host) ? 0 : 1;
}
