/*
 * The catalog: brokers, topics and placement.
 */
#include "specimen.h"

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size)
{
    return specimen_try_metadata("*/store/catalog.[01]", input, size);
}
