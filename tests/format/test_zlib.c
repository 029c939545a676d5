/*
 * The codec against zlib's, in both directions, through Python's module.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "fixture.h"
#include "process.h"
#include "samples.h"

/* Ten levels by five strategies, and four ways to flush. */
#define SETTINGS 54

static const size_t sizes[] = {0, 1, 100, 5000, 65536, 140000};
#define SAMPLES (SAMPLE_KINDS * COUNT_OF(sizes))

static struct path path_of(const struct fixture *fixture, size_t number, const char *suffix)
{
    char name[64];
    snprintf(name, sizeof name, "%zu.%s", number, suffix);
    return scratch_join(fixture->root.text, name);
}

static struct bytes write_sample(const struct fixture *fixture, size_t number)
{
    struct dice dice = dice_stream(number);
    const struct bytes plain =
        sample_make(number % SAMPLE_KINDS, sizes[number / SAMPLE_KINDS], &dice);
    scratch_write(path_of(fixture, number, "plain").text,
                  plain.size > 0 ? (const void *)plain.data : "", plain.size);
    return plain;
}

static struct bytes read_file(struct path path)
{
    struct stat status;
    assert_int_equal(stat(path.text, &status), 0);
    return sample_copy((const uint8_t *)scratch_text(path.text), (size_t)status.st_size);
}

static void run_peer(const struct fixture *fixture, const char *verb)
{
    const struct path python = process_need("python3");
    const struct path log = scratch_join(fixture->root.text, "log");
    const pid_t peer =
        process_start(WORDS(python.text, ZLIB_PEER, verb, fixture->root.text), log.text);
    if (process_finish(peer) != 0) {
        fail_msg("%s", scratch_text(log.text));
    }
    assert_int_equal(strtoul(scratch_text(log.text), NULL, 10), SAMPLES);
}

static void zlib_reads_what_the_deflater_writes(void **state)
{
    for (size_t number = 0; number < SAMPLES; number++) {
        const struct bytes plain = write_sample(*state, number);
        const struct bytes stream = sample_deflate(plain);
        scratch_write(path_of(*state, number, "deflate").text, stream.data, stream.size);
        free(stream.data);
        free(plain.data);
    }
    run_peer(*state, "read");
}

static void inflater_reads_what_zlib_writes_at_every_level_and_strategy(void **state)
{
    struct bytes plains[SAMPLES];
    for (size_t number = 0; number < SAMPLES; number++) {
        plains[number] = write_sample(*state, number);
    }
    run_peer(*state, "write");
    for (size_t number = 0; number < SAMPLES; number++) {
        const struct bytes streams = read_file(path_of(*state, number, "deflate"));
        size_t at = 0;
        for (int setting = 0; setting < SETTINGS; setting++) {
            const struct bytes rest = {streams.data + at, streams.size - at};
            at += sample_expect(rest, plains[number]);
        }
        assert_int_equal(at, streams.size);
        free(streams.data);
        free(plains[number].data);
    }
}

int main(int argc, char **argv)
{
    check_select(argc, argv);
    (void)process_need("python3");
    const struct CMUnitTest tests[] = {
        PROCESS_TEST(zlib_reads_what_the_deflater_writes),
        PROCESS_TEST(inflater_reads_what_zlib_writes_at_every_level_and_strategy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
