#include "now.h"

int64_t now_ns(clockid_t clock)
{
    struct timespec time = {0};
    (void)clock_gettime(clock, &time);
    return (int64_t)time.tv_sec * WEIR_SECOND + time.tv_nsec;
}
