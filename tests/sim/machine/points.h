/*
 * Included by force in the simulator's copy of the library, to put a scheduling point before each
 * access to an atomic. A macro is not expanded within itself, so each of these ends in the builtin
 * that <stdatomic.h> meant.
 */
#ifndef TESTS_SIM_POINTS_H
#define TESTS_SIM_POINTS_H

void scheduler_touch(unsigned line);

extern unsigned simulated_format;
#define WEIR_FORMAT simulated_format
void scheduler_touch_to_store(unsigned line);

#define AFTER_POINT(access) (scheduler_touch(__LINE__), access)
#define AFTER_STORE_POINT(access) (scheduler_touch_to_store(__LINE__), access)

/* NOLINTBEGIN(bugprone-reserved-identifier) */
#ifdef __clang__
/* The value comes first, since it may hold a load, and the point belongs between the two. */
#define __c11_atomic_store(object, value, order)                                                   \
    ({                                                                                             \
        __auto_type stored_value = (value);                                                        \
        AFTER_STORE_POINT(__c11_atomic_store(object, stored_value, order));                        \
    })
#define __c11_atomic_load(...) AFTER_POINT(__c11_atomic_load(__VA_ARGS__))
#define __c11_atomic_exchange(...) AFTER_POINT(__c11_atomic_exchange(__VA_ARGS__))
#define __c11_atomic_compare_exchange_strong(...)                                                  \
    AFTER_POINT(__c11_atomic_compare_exchange_strong(__VA_ARGS__))
#define __c11_atomic_compare_exchange_weak(...)                                                    \
    AFTER_POINT(__c11_atomic_compare_exchange_weak(__VA_ARGS__))
#define __c11_atomic_fetch_add(...) AFTER_POINT(__c11_atomic_fetch_add(__VA_ARGS__))
#define __c11_atomic_fetch_sub(...) AFTER_POINT(__c11_atomic_fetch_sub(__VA_ARGS__))
#define __c11_atomic_fetch_and(...) AFTER_POINT(__c11_atomic_fetch_and(__VA_ARGS__))
#define __c11_atomic_fetch_or(...) AFTER_POINT(__c11_atomic_fetch_or(__VA_ARGS__))
#define __c11_atomic_fetch_xor(...) AFTER_POINT(__c11_atomic_fetch_xor(__VA_ARGS__))
#else
#define __atomic_store(...) AFTER_STORE_POINT(__atomic_store(__VA_ARGS__))
#define __atomic_load(...) AFTER_POINT(__atomic_load(__VA_ARGS__))
#define __atomic_exchange(...) AFTER_POINT(__atomic_exchange(__VA_ARGS__))
#define __atomic_compare_exchange(...) AFTER_POINT(__atomic_compare_exchange(__VA_ARGS__))
#define __atomic_fetch_add(...) AFTER_POINT(__atomic_fetch_add(__VA_ARGS__))
#define __atomic_fetch_sub(...) AFTER_POINT(__atomic_fetch_sub(__VA_ARGS__))
#define __atomic_fetch_and(...) AFTER_POINT(__atomic_fetch_and(__VA_ARGS__))
#define __atomic_fetch_or(...) AFTER_POINT(__atomic_fetch_or(__VA_ARGS__))
#define __atomic_fetch_xor(...) AFTER_POINT(__atomic_fetch_xor(__VA_ARGS__))
#endif
/* NOLINTEND(bugprone-reserved-identifier) */

#endif
