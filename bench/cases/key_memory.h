/* The part of the case `lookup` that measures the memory for keys. It needs BUS_REWRITES. */
#ifndef BENCH_KEY_MEMORY_H
#define BENCH_KEY_MEMORY_H

#include "cases/cases.h"

/* Adds one round, with its stores in `directory`, which it makes and removes. */
void key_memory_measure(const struct settings *settings, const char *directory,
                        struct sheet *sheet);

#endif
