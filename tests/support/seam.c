/* The path that every wrapped call takes: counters, the watcher, held syncs and the fault. */
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "seam_wrap.h"

/* A filter that the test may change while the library's threads read it. */
struct shared_filter {
    _Atomic uint32_t kinds;
    const char *_Atomic path;
};

static struct {
    struct shared_filter filter;
    _Atomic uint64_t nth;
    atomic_bool is_lasting;
    _Atomic int error_number;
    _Atomic uint32_t halves_written;
    _Atomic uint64_t matched_calls;
    _Atomic uint32_t failed_kinds;
} armed;

static struct shared_filter held;
static void (*watch)(void *context, struct seam_call *call);
static void *watch_context;
static _Atomic uint64_t counters[SEAM_COUNTERS];
static _Thread_local uint64_t own_calls;

static void find_path(const struct seam_call *call, char whole[PATH_MAX])
{
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", call->fd);
    const ssize_t found = call->path[0] == '/' ? 0 : readlink(link, whole, PATH_MAX - 1);
    const size_t length = found > 0 ? (size_t)found : 0;
    const bool has_two_parts = length > 0 && call->path[0] != '\0';
    snprintf(whole + length, PATH_MAX - length, "%s%s", has_two_parts ? "/" : "", call->path);
}

static bool has_part(const char *whole, const char *part)
{
    const size_t length = strlen(part);
    for (const char *at = strstr(whole, part); at != NULL; at = strstr(at + 1, part)) {
        if (at[length] == '/' || at[length] == '\0' || part[length - 1] == '.') {
            return true;
        }
    }
    return false;
}

bool seam_matches(struct seam_filter filter, const struct seam_call *call)
{
    if ((filter.kinds & call->kind) == 0 || filter.path == NULL) {
        return (filter.kinds & call->kind) != 0;
    }
    char whole[PATH_MAX];
    find_path(call, whole);
    return has_part(whole, filter.path);
}

static void set_filter(struct shared_filter *shared, struct seam_filter filter)
{
    STORE(shared->path, filter.path);
    /* Pairs with the acquire in get_filter: the path and the rest of a fault are written first. */
    atomic_store_explicit(&shared->kinds, filter.kinds, memory_order_release);
}

static struct seam_filter get_filter(struct shared_filter *shared)
{
    const uint32_t kinds = atomic_load_explicit(&shared->kinds, memory_order_acquire);
    return (struct seam_filter){kinds, LOAD(shared->path)};
}

void seam_fail(struct seam_fault fault)
{
    STORE(armed.filter.kinds, 0);
    STORE(armed.nth, fault.nth);
    STORE(armed.is_lasting, fault.is_lasting);
    STORE(armed.error_number, fault.error_number);
    STORE(armed.halves_written, fault.halves_written);
    STORE(armed.matched_calls, 0);
    STORE(armed.failed_kinds, 0);
    fault.filter.kinds &= CALL_FALLIBLE;
    set_filter(&armed.filter, fault.filter);
}

void seam_break(uint32_t kinds, const char *path, int error_number)
{
    seam_fail((struct seam_fault){
        .filter = {kinds, path}, .nth = 1, .is_lasting = true, .error_number = error_number});
}

void seam_hold_syncs(const char *path)
{
    set_filter(&held, (struct seam_filter){CALL_SYNC, path});
}

void seam_mend(void)
{
    STORE(armed.filter.kinds, 0);
    STORE(held.kinds, 0);
}

uint64_t seam_matched_calls(void)
{
    return LOAD(armed.matched_calls);
}

uint32_t seam_failed_kinds(void)
{
    return LOAD(armed.failed_kinds);
}

void seam_watch(void (*watcher)(void *context, struct seam_call *call), void *context)
{
    watch = watcher;
    watch_context = context;
}

void seam_reset(void)
{
    seam_mend();
    STORE(armed.failed_kinds, 0);
    seam_watch(NULL, NULL);
    seam_reset_files();
    seam_reset_time();
}

void seam_add(enum seam_counter counter, int64_t amount)
{
    ADD(counters[counter], (uint64_t)amount);
}

uint64_t seam_count(enum seam_counter counter)
{
    return LOAD(counters[counter]);
}

uint64_t seam_own_calls(void)
{
    return own_calls;
}

bool seam_report_leaks(void)
{
    static const char *const names[] = {"allocations", "descriptors", "mappings", "threads"};
    bool has_leaked = false;
    for (size_t i = 0; i < sizeof names / sizeof names[0]; i++) {
        const int64_t count = (int64_t)atomic_exchange(&counters[SEAM_LIVE_ALLOCATIONS + i], 0);
        if (count != 0) {
            fprintf(stderr, "the library leaked %" PRId64 " %s\n", count, names[i]);
            has_leaked = true;
        }
    }
    return has_leaked;
}

static void trace(const char *verdict, const struct seam_call *call)
{
    if (getenv("WEIR_TRACE") != NULL) {
        char whole[PATH_MAX];
        find_path(call, whole);
        fprintf(stderr, "    %s %s %s\n", verdict, call->name, whole);
    }
}

/* Where two errors are likely, a sweep over `nth` meets them in turn. */
static int suitable_error(uint32_t kind, uint64_t nth)
{
    if ((kind & (CALL_ALLOCATE | CALL_MAP | CALL_START_THREAD | CALL_OTHER)) != 0) {
        return ENOMEM;
    }
    if (nth % 2 == 0 && (kind & (CALL_CREATE | CALL_WRITE | CALL_GROW | CALL_UNSHARE)) != 0) {
        return ENOSPC;
    }
    return nth % 2 == 0 && (kind & CALL_OPEN) != 0 ? EMFILE : EIO;
}

static void apply_fault(struct seam_call *call)
{
    const uint64_t number = ADD(armed.matched_calls, 1) + 1;
    const uint64_t nth = LOAD(armed.nth);
    if (number < nth || (number > nth && !LOAD(armed.is_lasting))) {
        return;
    }
    const int error_number = LOAD(armed.error_number);
    call->result = -(error_number != 0 ? error_number : suitable_error(call->kind, nth));
    call->size = call->size * LOAD(armed.halves_written) / 2;
    atomic_fetch_or_explicit(&armed.failed_kinds, call->kind, memory_order_relaxed);
    seam_add(SEAM_NO_SPACE_FAULTS, call->result == -ENOSPC);
    trace("FAILED", call);
}

bool seam_enter(struct seam_call *call)
{
    own_calls += call->kind != CALL_CLOCK;
    if ((call->kind & (CALL_MODIFY | CALL_SYNC)) != 0) {
        seam_add((call->kind & CALL_SYNC) != 0 ? SEAM_SYNCS : SEAM_WRITES, 1);
    }
    if ((call->kind & CALL_CHANGE) != 0) {
        trace("call", call);
    }
    if (watch != NULL) {
        watch(watch_context, call);
    }
    if (seam_matches(get_filter(&held), call)) {
        seam_add(SEAM_SYNCS_HELD, 1);
        while (LOAD(held.kinds) != 0) {
            usleep(1000);
        }
    }
    if (call->result < 0) {
        call->size = call->torn_size;
    } else if (seam_matches(get_filter(&armed.filter), call)) {
        apply_fault(call);
    }
    return call->result == 0;
}

int seam_leave(struct seam_call *call, int result)
{
    call->is_over = true;
    call->result = result;
    if (watch != NULL) {
        watch(watch_context, call);
    }
    return call->result;
}
