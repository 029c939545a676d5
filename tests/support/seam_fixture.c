/* The part of the seam that needs cmocka. */
#include "fixture.h"
#include "seam.h"

int seam_tear_down(void **state)
{
    seam_mend();
    const int result = fixture_tear_down(state);
    seam_reset();
    return seam_report_leaks() ? -1 : result;
}

static uint64_t count_activity(void)
{
    return seam_count(SEAM_WAKE_UPS) + seam_count(SEAM_WRITES) + seam_count(SEAM_SYNCS);
}

bool seam_is_quiet_for(int64_t span_ns)
{
    const uint64_t before = count_activity();
    check_sleep(span_ns);
    return count_activity() == before;
}
