#include "release.h"

#include "broker/storage.h"

unsigned simulated_format = WEIR_FORMAT;

void release_choose(bool is_first)
{
    simulated_format = is_first ? 1 : WEIR_FORMAT;
}

bool release_is_first(void)
{
    return simulated_format == 1;
}

/* NOLINTBEGIN(bugprone-reserved-identifier) */
void __real_weir_storage_set_upgraded(struct weir_storage *storage);
void __wrap_weir_storage_set_upgraded(struct weir_storage *storage);

void __wrap_weir_storage_set_upgraded(struct weir_storage *storage)
{
    if (!release_is_first()) {
        __real_weir_storage_set_upgraded(storage);
    }
}
/* NOLINTEND(bugprone-reserved-identifier) */
