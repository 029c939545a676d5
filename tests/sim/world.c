#include "world.h"

#define MAY_MEET_FAULT                                                                             \
    (MAY(WEIR_E_IO) | MAY(WEIR_E_NO_SPACE) | MAY(WEIR_E_NO_MEMORY) | MAY(WEIR_E_OFFLINE) |         \
     MAY(WEIR_E_IN_DOUBT) | MAY_WAIT)

struct world world;

/* A callback may make a call inside another. */
static _Thread_local const char *outer_calls[4];
static _Thread_local uint32_t depth;

struct weir_balancer *world_balancer(void)
{
    return weir_bus_balancer(world.life.bus);
}

void world_slow_down(int64_t span_ns)
{
    if (world.life.pace_ns < span_ns / 6) {
        world.life.pace_ns = span_ns / 6;
    }
}

void call_begin(const char *name, bool must_not_block)
{
    struct thread *self = scheduler_self();
    outer_calls[depth++] = self->call;
    self->call = name;
    self->must_not_block = must_not_block;
}

int call_end(uint32_t allowed, int result)
{
    struct thread *self = scheduler_self();
    if (result < 0) {
        trial_trace("%s: %s: %s", self->call, weir_code_text(result), why.text);
        allowed |= faults_have_failed_a_call() ? MAY_MEET_FAULT : 0;
        PROMISE("errors", why.code == result && why.text[0] != '\0', "%s does not explain its %s",
                self->call, weir_code_text(result));
        PROMISE("errors", (allowed & MAY(result)) != 0, "%s fails for no reason: %s: %s",
                self->call, weir_code_text(result), why.text);
    }
    self->call = outer_calls[--depth];
    self->must_not_block = false;
    return result;
}

void world_judge_flush(int result)
{
    PROMISE("storable", result != WEIR_E_FULL || world.may_lack_room || faults_count() > 0,
            "what was accepted cannot be stored: %s", why.text);
}

int world_flush(uint32_t level, int64_t timeout_ns)
{
    const struct flush flush = {.tick = ledger_now(world.ledger)};
    const int result = CALL(MAY_WAIT, weir_bus_flush, world.life.bus, level, timeout_ns);
    world_judge_flush(result);
    if (result == WEIR_OK && level == WEIR_LEVEL_DURABLE) {
        trial_trace("all is durable");
        ledger_flushed(world.ledger, flush);
    }
    return result;
}
