/*
 * Sleeping and waking, with no lock on the waking side.
 *
 * A waiter is what one thread sleeps on, with a descriptor to poll on request. A signal stays until
 * the waiter is cleared, so the sequence is always: clear, look for work, sleep.
 */
#ifndef WEIR_OS_WAKE_H
#define WEIR_OS_WAKE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include <weir.h>

struct weir_waiter {
    _Atomic uint32_t state;
    _Atomic int fd;
    _Atomic uint32_t writes_owed; /* to the descriptor, and not yet read back */
    _Atomic uint32_t writers;     /* signals that may be using the descriptor */
};

void weir_waiter_init(struct weir_waiter *waiter);

/* Returns a descriptor that is readable while the waiter is signalled, and signals it once. */
int weir_waiter_fd(struct weir_waiter *waiter, struct weir_error *error);
/* Only the sleeper calls. Signals may overlap, and the waiter can be used again. */
void weir_waiter_close_fd(struct weir_waiter *waiter);

/* From any thread, or a signal handler. Makes a system call only for a sleeper or a descriptor. */
void weir_waiter_signal(struct weir_waiter *waiter);
void weir_waiter_clear(struct weir_waiter *waiter);
bool weir_waiter_is_signalled(const struct weir_waiter *waiter);

/* Sleeps until a signal or a monotonic deadline, which may be WEIR_NEVER. May return early. */
void weir_waiter_sleep(struct weir_waiter *waiter, int64_t deadline_ns);

#endif
