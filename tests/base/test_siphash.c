/* SipHash-1-3 with its 128-bit result. */
#include "base/siphash.h"
#include "check.h"

/*
 * Key and input count up from 0. The results are those of `openssl mac SIPHASH` with c-rounds:1,
 * d-rounds:3 and size:16, in the order that it prints them.
 */
static void digests_match_those_of_openssl(void **state)
{
    (void)state;
    static const struct {
        size_t size;
        uint64_t first;
        uint64_t second;
    } vectors[] = {
        {0, 0xE77EBCB22788A5BE, 0xFD62DB6ADD303001},  {1, 0xFC6F370460D3EDA8, 0x5E0573CC2B2FF063},
        {7, 0x1084B923F2AAE0C3, 0xA62F2EC80848AB77},  {8, 0xAA12FEE1D5E3DAB4, 0x724F16AB35F9C799},
        {15, 0xC17E5505B2BD526C, 0x2921CDEC1E7E0109}, {16, 0xD0A8D95715518EEB, 0xB513B0F83D9E1793},
        {63, 0x4C5800E34EFE426F, 0x079F6B0AA75260AD},
    };
    const struct weir_wide key = {0x0706050403020100, 0x0f0e0d0c0b0a0908};
    uint8_t input[64];
    for (size_t i = 0; i < sizeof input; i++) {
        input[i] = (uint8_t)i;
    }
    for (size_t i = 0; i < COUNT_OF(vectors); i++) {
        const struct weir_wide digest = weir_siphash(key, input, vectors[i].size);
        assert_int_equal(__builtin_bswap64(digest.first), vectors[i].first);
        assert_int_equal(__builtin_bswap64(digest.second), vectors[i].second);
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(digests_match_those_of_openssl),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
