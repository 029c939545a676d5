/*
 * What the files of the seam share. To wrap one more call, define it with WRAP, give it a kind in
 * seam.h and add it to seam.wraps. The link fails if the list and the definitions disagree.
 */
#ifndef SUPPORT_SEAM_WRAP_H
#define SUPPORT_SEAM_WRAP_H

#include <stdatomic.h>

#include "os/sys.h"
#include "seam.h"

/* Opens the definition that replaces `symbol`, and declares the original as real_NAME. */
#define WRAP_SYMBOL(type, name, symbol, ...)                                                       \
    __typeof__(symbol) real_##name __asm__("__real_" #symbol);                                     \
    __typeof__(symbol) wrap_##name __asm__("__wrap_" #symbol);                                     \
    type wrap_##name(__VA_ARGS__)
#define WRAP(type, name, ...) WRAP_SYMBOL(type, name, weir_sys_##name, __VA_ARGS__)

/* Describes the call that the enclosing wrapper stands for. */
#define FILE_CALL(its_kind, its_fd, its_path)                                                      \
    ((struct seam_call){                                                                           \
        .name = &__func__[sizeof "wrap"], .kind = (its_kind), .fd = (its_fd), .path = (its_path)})
#define PLAIN_CALL(its_kind) FILE_CALL(its_kind, -1, "")

/* Takes a call through the seam, and gives its result. `real` is evaluated unless it is to fail. */
#define ATTEMPT(call, real) seam_leave(&(call), seam_enter(&(call)) ? (int)(real) : (call).result)

/* The same for a call that cannot fail. */
#define PERFORM(call, real) (seam_enter(&(call)), (real), (void)seam_leave(&(call), 0))

/* Relaxed, so that the seam orders nothing between threads. */
#define LOAD(variable) atomic_load_explicit(&(variable), memory_order_relaxed)
#define STORE(variable, value) atomic_store_explicit(&(variable), value, memory_order_relaxed)
#define ADD(variable, amount) atomic_fetch_add_explicit(&(variable), amount, memory_order_relaxed)

/* Returns whether the call is to be made. If not, its result is set. */
bool seam_enter(struct seam_call *call);

/* Returns `result`, unless the watcher has changed it. */
int seam_leave(struct seam_call *call, int result);

void seam_add(enum seam_counter counter, int64_t amount);
void seam_reset_files(void);
void seam_reset_time(void);

#endif
