/*
 * The offsets file: the logs' checkpoints, commits and the rings' progress.
 */
#include "specimen.h"

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size)
{
    return specimen_try_metadata("*/store/offsets.[01]", input, size);
}
