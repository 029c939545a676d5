/* For the step `owners`: shows clang-query each atomic that changes its object as a plain call. */
#include <stdatomic.h>

unsigned writes(volatile void *object, ...);

#define __c11_atomic_store writes
#define __c11_atomic_exchange writes
#define __c11_atomic_fetch_add writes
#define __c11_atomic_fetch_sub writes
#define __c11_atomic_fetch_or writes
#define __c11_atomic_fetch_and writes
#define __c11_atomic_compare_exchange_strong writes
#define __c11_atomic_compare_exchange_weak writes
