/*
 * Ownership of directories, and what fork does to it. This is the library's only global state.
 *
 * A claim is a flock on a directory, which nobody maps and nobody can delete from under it. A child
 * would share that lock and keep it alive after its parent, so the child's copies are closed as it
 * starts. It also starts a new generation, by which inherited handles know that they are the
 * parent's.
 */
#ifndef WEIR_OS_FORK_H
#define WEIR_OS_FORK_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct weir_claim {
    struct weir_claim *next;
    int fd;
    bool is_held;
};

/* Returns a negated errno, and -EWOULDBLOCK if someone else has the directory. */
int weir_claim_take(struct weir_claim *claim, int directory);
void weir_claim_drop(struct weir_claim *claim);

extern _Atomic uint32_t weir_fork_count __attribute__((visibility("hidden")));

/* The generation for a new handle to remember. */
uint32_t weir_fork_generation(void);

static inline bool weir_fork_is_child(uint32_t generation)
{
    return atomic_load_explicit(&weir_fork_count, memory_order_relaxed) != generation;
}

#define weir_fail_forked(error)                                                                    \
    weir_fail(error, WEIR_E_FORKED, "the bus belongs to the process that this one was forked from")

#endif
