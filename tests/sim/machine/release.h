/*
 * Which format the library writes. With 1 it stamps its files so, and writes only lone records and
 * small windows, as release 1.0 did.
 */
#ifndef TESTS_SIM_RELEASE_H
#define TESTS_SIM_RELEASE_H

#include <stdbool.h>

/* Between lives. */
void release_choose(bool is_first);
bool release_is_first(void);

#endif
