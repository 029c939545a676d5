/*
 * Giving records and batches the checks that they need, so that a fuzzer gets beyond those.
 */
#ifndef FUZZ_RECORDS_H
#define FUZZ_RECORDS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* With `are_numbers_plain`, it also hides those of batched records under their key. */
void records_repair(uint8_t *bytes, size_t size, uint32_t salt, bool are_numbers_plain);

#endif
