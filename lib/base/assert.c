#include "base/assert.h"

#include <stdio.h>
#include <stdlib.h>

#ifdef WEIR_CHECKS

_Noreturn void weir_assert_fail(const char *condition, const char *file, int line)
{
    (void)fprintf(stderr, "%s:%d: weir's invariant does not hold: %s\n", file, line, condition);
    abort();
}

#endif
