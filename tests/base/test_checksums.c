/* CRC32C and Kafka's key hash, against published vectors. */
#include <string.h>

#include "base/crc32c.h"
#include "base/hash.h"
#include "check.h"
#include "dice.h"

static void expect_crc(const void *bytes, size_t size, uint32_t crc)
{
    assert_int_equal(weir_crc32c(0, bytes, size), crc);
    assert_int_equal(weir_crc32c_portable(0, bytes, size), crc);
#if defined(__x86_64__)
    /* A processor that can multiply vectors would not come to this one. */
    if (size % 8 == 0 && weir_crc32c_is_fast()) {
        assert_int_equal(~weir_crc32c_braided(WEIR_CRC_START, bytes, size), crc);
    }
#endif
}

/* The vectors of RFC 3720, B.4, and the usual check value. */
static void crc_matches_the_published_vectors(void **state)
{
    unsigned char bytes[4][32];
    (void)state;
    for (unsigned char i = 0; i < 32; i++) {
        bytes[0][i] = 0;
        bytes[1][i] = 0xff;
        bytes[2][i] = i;
        bytes[3][31 - i] = i;
    }
    expect_crc(bytes[0], 32, 0x8a9136aa);
    expect_crc(bytes[1], 32, 0x62a8ab43);
    expect_crc(bytes[2], 32, 0x46dd794e);
    expect_crc(bytes[3], 32, 0x113fdb5c);
    expect_crc("123456789", 9, 0xe3069283);
    expect_crc("", 0, 0);
}

static uint32_t crc_by_definition(const unsigned char *bytes, size_t size)
{
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < size; i++) {
        crc ^= bytes[i];
        for (int bit = 0; bit < 8; bit++) {
            crc = (crc >> 1) ^ ((crc & 1) != 0 ? 0x82f63b78 : 0);
        }
    }
    return ~crc;
}

static void crc_is_right_at_every_length_and_alignment(void **state)
{
    static unsigned char bytes[70000];
    struct dice dice = dice_stream(0);
    (void)state;
    dice_fill(&dice, bytes, sizeof bytes);
    for (size_t size = 0; size < sizeof bytes - 16; size += size < 1100 ? 1 : size / 7) {
        const unsigned char *start = bytes + dice_below(&dice, 16);
        expect_crc(start, size, crc_by_definition(start, size));
    }
}

static void crc_can_be_continued_at_any_point(void **state)
{
    unsigned char bytes[500];
    struct dice dice = dice_stream(1);
    (void)state;
    dice_fill(&dice, bytes, sizeof bytes);
    uint32_t whole = crc_by_definition(bytes, sizeof bytes);
    for (size_t cut = 0; cut <= sizeof bytes; cut++) {
        uint32_t start = weir_crc32c(0, bytes, cut);
        assert_int_equal(weir_crc32c(start, bytes + cut, sizeof bytes - cut), whole);
        assert_int_equal(weir_crc32c_portable(start, bytes + cut, sizeof bytes - cut), whole);
    }
}

/* From the test suites of Apache Kafka and librdkafka. The last is computed, for signed chars. */
static void keys_hash_and_partition_as_in_kafka(void **state)
{
    static const struct {
        const char *key;
        uint32_t hash;
    } vectors[] = {
        {"", 0x106e08d9},
        {"4", 0x5a4b5ca1},
        {"34", 0x873930da},
        {"234", 0xe7c009ca},
        {"1234", 0x9fc97b14},
        {"21", 0xc5f2f8ec},
        {"abc", 0x1c94221b},
        {"foobar", 0xd0e47bbe},
        {"kafka", 0xd067cf64},
        {"a-little-bit-longer-string", 0xa768c9c3},
        {"\xff\xfe\xfd\xfc\x80\x81\x82", 0xa99f7e58},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(vectors); i++) {
        size_t size = strlen(vectors[i].key);
        assert_int_equal(weir_hash_key(vectors[i].key, size), vectors[i].hash);
        for (uint32_t partitions = 1; partitions <= WEIR_MAX_PARTITIONS; partitions++) {
            assert_int_equal(weir_partition_of_key(vectors[i].key, size, partitions),
                             (vectors[i].hash & 0x7fffffff) % partitions);
        }
    }
}

static void partition_of_a_key_among_none_is_zero(void **state)
{
    (void)state;
    assert_int_equal(weir_partition_of_key("abc", 3, 0), 0);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(crc_matches_the_published_vectors),
        cmocka_unit_test(crc_is_right_at_every_length_and_alignment),
        cmocka_unit_test(crc_can_be_continued_at_any_point),
        cmocka_unit_test(keys_hash_and_partition_as_in_kafka),
        cmocka_unit_test(partition_of_a_key_among_none_is_zero),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
