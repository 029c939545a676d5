#include "faults.h"

#include <errno.h>
#include <sys/stat.h>

#include "record.h"
#include "scheduler.h"
#include "usage.h"
#include "volumes.h"

#define BLOCK_BYTES 4096
#define CALL_TAKE_SPACE (CALL_CREATE | CALL_WRITE | CALL_GROW)

static struct volume {
    enum ailment ailment;
    int64_t until_ns;
} volumes[VOLUMES + 1];

static struct dice dice;
static int64_t longest_sync_ns;
static uint32_t once_kinds;
static uint32_t once_countdown;
static int64_t once_span_ns;
static uint32_t count;
static bool has_failed_a_call;
static bool has_torn_a_write;

bool faults_stand(void)
{
    bool stands = once_countdown > 0;
    for (uint32_t volume = 0; volume <= NO_VOLUME; volume++) {
        stands = stands || volumes[volume].until_ns > scheduler_now();
    }
    return stands;
}

void faults_begin_life(uint64_t seed)
{
    dice.state = seed;
    longest_sync_ns = draw_scale(&dice, 4 * WEIR_MILLISECOND);
    once_countdown = 0;
    count = faults_stand();
    has_failed_a_call = false;
}

void faults_afflict(uint32_t volume, enum ailment ailment, int64_t span_ns)
{
    static const char *const names[] = {"fails", "is full", "is slow", "freezes"};
    trial_trace("FAULT: %s %s for %.6f s", volume_path(volume), names[ailment],
                (double)span_ns / WEIR_SECOND);
    volumes[volume] = (struct volume){ailment, scheduler_now() + span_ns};
    scheduler_wake(&volumes[volume]);
    count++;
}

void faults_fail_call(uint32_t kinds, uint32_t nth, int64_t span_ns)
{
    once_span_ns = span_ns;
    once_kinds = kinds;
    once_countdown = nth;
    count++;
}

void faults_mend(void)
{
    trial_trace("all faults end");
    once_countdown = 0;
    for (uint32_t volume = 0; volume <= NO_VOLUME; volume++) {
        volumes[volume].until_ns = 0;
        scheduler_wake(&volumes[volume]);
    }
}

uint32_t faults_count(void)
{
    return count;
}

bool faults_have_failed_a_call(void)
{
    return has_failed_a_call;
}

bool faults_have_torn_a_write(void)
{
    return has_torn_a_write;
}

static bool suffers(const struct volume *volume, enum ailment ailment)
{
    return volume->ailment == ailment && volume->until_ns > scheduler_now();
}

static void take_time(const struct seam_call *call, const struct volume *volume)
{
    if (suffers(volume, DISK_SLOW)) {
        record_tally("fault: calls on a slow disk");
        scheduler_delay(draw_scale(&dice, 100 * WEIR_MILLISECOND));
    } else if ((call->kind & CALL_SYNC) != 0) {
        scheduler_delay(draw_scale(&dice, longest_sync_ns));
    } else if (dice_one_in(&dice, 32)) {
        scheduler_delay(draw_scale(&dice, 200 * MICROSECOND));
    }
    while (suffers(volume, DISK_FROZEN)) {
        record_tally("fault: calls on a frozen disk");
        scheduler_wait(WAIT_DELAY, volume, volume->until_ns);
    }
}

static bool needs_space(const struct seam_call *call)
{
    struct stat status;
    if (call->kind != CALL_WRITE || fstat(call->fd, &status) != 0) {
        return (call->kind & (CALL_CREATE | CALL_FALLOCATE)) != 0;
    }
    const uint64_t blocks = ((uint64_t)status.st_size + BLOCK_BYTES - 1) / BLOCK_BYTES;
    return call->position + call->size > blocks * BLOCK_BYTES;
}

static int suitable_error(uint32_t kind)
{
    if ((kind & CALL_DISK) == 0 || kind == CALL_MAP) {
        return ENOMEM;
    }
    if ((kind & CALL_TAKE_SPACE) != 0 && dice_one_in(&dice, 2)) {
        return ENOSPC;
    }
    return (kind & CALL_OPEN) != 0 && dice_one_in(&dice, 2) ? EMFILE : EIO;
}

static int choose_error(const struct seam_call *call, const struct volume *volume)
{
    if ((call->kind & CALL_DISK) != 0 && suffers(volume, DISK_FAILED)) {
        record_tally("fault: calls on a failed disk");
        return EIO;
    }
    if (suffers(volume, DISK_FULL) && needs_space(call)) {
        record_tally("fault: calls on a full disk");
        return ENOSPC;
    }
    if ((call->kind & once_kinds) != 0 && once_countdown > 0 && --once_countdown == 0) {
        record_tally(call->kind == CALL_ALLOCATE ? "fault: single allocations"
                                                 : "fault: single calls");
        if (once_span_ns > 0) {
            faults_afflict((uint32_t)(volume - volumes), DISK_FAILED, once_span_ns);
        }
        return suitable_error(call->kind);
    }
    return 0;
}

void faults_apply(struct seam_call *call, uint32_t volume)
{
    if ((call->kind & CALL_DISK) != 0) {
        take_time(call, &volumes[volume]);
    }
    const int error_number = choose_error(call, &volumes[volume]);
    if (error_number == 0) {
        return;
    }
    has_failed_a_call = true;
    call->result = -error_number;
    if (call->kind == CALL_WRITE && error_number == EIO) {
        call->torn_size = call->size * dice_below(&dice, 3) / 2;
        has_torn_a_write =
            has_torn_a_write || (call->torn_size > 0 && call->torn_size < call->size);
    }
    /* The broker may go offline, or be left with files that could not be deleted. */
    if (error_number != ENOSPC) {
        usage_count_volume(volume, false);
    }
}
