/* What all calls share: errors, structs that start with their size, and arrays with a stride. */
#include <errno.h>

#include "base/error.h"
#include "base/sized.h"
#include "check.h"

struct older {
    uint32_t size;
    uint32_t first;
};

struct newer {
    uint32_t size;
    uint32_t first;
    uint64_t second;
};

static void every_code_and_reason_has_its_own_text(void **state)
{
    (void)state;
    for (int code = WEIR_OK; code >= WEIR_E_IN_DOUBT; code--) {
        for (int other = code - 1; other >= WEIR_E_IN_DOUBT - 1; other--) {
            assert_string_not_equal(weir_code_text(code), weir_code_text(other));
        }
    }
    assert_string_equal(weir_gap_text(WEIR_GAP_EVICTED), "evicted");
    assert_string_equal(weir_gap_text(WEIR_GAP_EXPIRED), "expired");
    assert_string_equal(weir_gap_text(WEIR_GAP_DAMAGED), "damaged");
    assert_string_not_equal(weir_gap_text(WEIR_GAP_UNCLEAN), weir_gap_text(WEIR_GAP_DELETED));
    assert_non_null(weir_gap_text(UINT32_MAX));
    assert_non_null(weir_code_text(INT32_MIN));
    assert_non_null(weir_code_text(INT32_MAX));
    assert_string_equal(weir_version(), WEIR_VERSION);
}

static void system_failure_keeps_its_errno_and_names_the_file(void **state)
{
    (void)state;
    int result = weir_fail_system(&why, -ENOSPC, "cannot write %s", "a.seg");
    assert_int_equal(why.system_code, ENOSPC);
    assert_refused(result, WEIR_E_NO_SPACE, "a.seg");
    assert_refused(weir_fail_system(&why, -EMFILE, "open"), WEIR_E_NO_MEMORY, "open");
    assert_refused(weir_fail_system(&why, -EIO, "read"), WEIR_E_IO, "read");
    assert_int_equal(weir_fail_system(NULL, -EIO, "read"), WEIR_E_IO);
}

static void long_error_text_is_cut_and_ended(void **state)
{
    (void)state;
    weir_error_set_system(&why, -EIO, "%2000s", "path");
    assert_int_equal(why.text[sizeof why.text - 1], '\0');
}

static void fields_that_an_older_caller_lacks_read_as_zero(void **state)
{
    struct older theirs = {sizeof theirs, 7};
    struct newer ours = {1, 1, 1};
    (void)state;
    assert_ok(weir_sized_read(&ours, sizeof ours, &theirs, "options", &why));
    assert_int_equal(ours.first, 7);
    assert_int_equal(ours.second, 0);
    assert_ok(weir_sized_read(&ours, sizeof ours, NULL, "options", &why));
    assert_int_equal(ours.first, 0);
}

static void unknown_fields_of_a_newer_caller_must_be_zero(void **state)
{
    struct newer theirs = {sizeof theirs, 7, 0};
    struct older ours;
    (void)state;
    assert_ok(weir_sized_read(&ours, sizeof ours, &theirs, "options", &why));
    theirs.second = 1;
    assert_refused(weir_sized_read(&ours, sizeof ours, &theirs, "options", &why), WEIR_E_INVALID,
                   "options");
    theirs.size = 0;
    assert_refused(weir_sized_read(&ours, sizeof ours, &theirs, "options", &why), WEIR_E_INVALID,
                   "size");
}

static void results_fit_the_size_that_the_caller_gave(void **state)
{
    const struct newer ours = {sizeof ours, 7, 8};
    struct newer theirs = {sizeof(struct older), 0, 99};
    (void)state;
    assert_ok(weir_sized_write(&theirs, &ours, sizeof ours, "stats", &why));
    assert_int_equal(theirs.size, sizeof(struct older));
    assert_int_equal(theirs.first, 7);
    assert_int_equal(theirs.second, 99);
    theirs.size = sizeof theirs;
    assert_ok(weir_sized_write(&theirs, &ours, sizeof(struct older), "stats", &why));
    assert_int_equal(theirs.second, 0);
}

static void listing_follows_the_stride_and_counts_past_its_capacity(void **state)
{
    struct newer theirs[3] = {{9, 9, 9}, {9, 9, 9}, {9, 9, 9}};
    struct weir_listing listing;
    (void)state;
    assert_ok(weir_listing_start(&listing, theirs, 2, sizeof *theirs, &why));
    for (uint32_t i = 0; i < 5; i++) {
        weir_listing_add(&listing, &(struct older){0, i}, sizeof(struct older));
    }
    assert_int_equal(listing.count, 5);
    assert_int_equal(theirs[1].first, 1);
    assert_int_equal(theirs[1].second, 0);
    assert_int_equal(theirs[2].first, 9);
    assert_refused(weir_listing_start(&listing, NULL, 2, 8, &why), WEIR_E_INVALID, "");
    assert_refused(weir_listing_start(&listing, theirs, 2, 0, &why), WEIR_E_INVALID, "stride");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_code_and_reason_has_its_own_text),
        cmocka_unit_test(system_failure_keeps_its_errno_and_names_the_file),
        cmocka_unit_test(long_error_text_is_cut_and_ended),
        cmocka_unit_test(fields_that_an_older_caller_lacks_read_as_zero),
        cmocka_unit_test(unknown_fields_of_a_newer_caller_must_be_zero),
        cmocka_unit_test(results_fit_the_size_that_the_caller_gave),
        cmocka_unit_test(listing_follows_the_stride_and_counts_past_its_capacity),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
