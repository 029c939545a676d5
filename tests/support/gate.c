#include "gate.h"

#include <stdio.h>

#include "process.h"
#include "seam.h"
#include "traffic.h"

#define LONGEST_HOLD_NS (PATIENCE_NS / 4)

struct gate gate;
static struct errand errands[GATE_ERRANDS];

static void wait_at_gate(void)
{
    const int64_t deadline_ns = check_now_ns() + LONGEST_HOLD_NS;
    const uint32_t place = atomic_fetch_add(&gate.arrived, 1);
    while (atomic_load(&gate.kinds) != 0 && place >= atomic_load(&gate.admitted)) {
        if (check_now_ns() > deadline_ns) {
            atomic_store(&gate.has_given_up, true);
            atomic_store(&gate.kinds, 0);
        }
        check_sleep(WEIR_MILLISECOND);
    }
}

static void watch_call(void *context, struct seam_call *call)
{
    (void)context;
    if (!call->is_over) {
        if (seam_matches((struct seam_filter){atomic_load(&gate.kinds), gate.path}, call)) {
            wait_at_gate();
        }
    } else if (seam_matches((struct seam_filter){CALL_SYNC_FILE, "/store/offsets."}, call)) {
        atomic_fetch_add(&gate.checkpoints, 1);
    }
}

void gate_shut(uint32_t kinds, const char *path)
{
    (void)snprintf(gate.path, sizeof gate.path, "%s", path);
    atomic_store(&gate.kinds, kinds);
}

void gate_await_arrival(void)
{
    assert_eventually(atomic_load(&gate.arrived) > 0);
}

static void *run_errand(void *context)
{
    struct errand *errand = context;
    errand->code = errand->run(errand);
    errand->calls = seam_own_calls();
    atomic_store(&errand->is_done, true);
    return NULL;
}

struct errand *gate_start_errand(struct errand plan)
{
    struct errand *errand = errands;
    while (errand->run != NULL) {
        errand++;
        assert_true(errand < errands + GATE_ERRANDS);
    }
    *errand = plan;
    errand->thread = process_start_thread(run_errand, errand);
    return errand;
}

int gate_thaw(void)
{
    int code = WEIR_OK;
    atomic_store(&gate.kinds, 0);
    for (struct errand *errand = errands; errand < errands + GATE_ERRANDS; errand++) {
        if (errand->run != NULL) {
            atomic_store(&errand->must_stop, true);
            process_join(errand->thread);
            errand->run = NULL;
            code = code < 0 ? code : errand->code;
        }
    }
    return code;
}

int gate_set_up(void **state)
{
    gate = (struct gate){0};
    seam_watch(watch_call, NULL);
    return fixture_set_up(state);
}

int gate_tear_down(void **state)
{
    (void)gate_thaw();
    return seam_tear_down(state);
}

int errand_send_one(struct errand *errand)
{
    return traffic_send(errand->producer, TO_PARTITION(errand->partition), 0, TRAFFIC_VALUE_BYTES,
                        PATIENCE_NS);
}

int errand_store_one(struct errand *errand)
{
    const int code = errand_send_one(errand);
    return code < 0 ? code
                    : weir_producer_flush(errand->producer, WEIR_LEVEL_STORED, PATIENCE_NS, &why);
}
