/*
 * Seeded inputs for the tests of DEFLATE. Each buffer has its exact size, so that ASan sees a step
 * past it, and is NULL if that is 0. The caller frees it.
 */
#ifndef FORMAT_SAMPLES_H
#define FORMAT_SAMPLES_H

#include "dice.h"

struct bytes {
    uint8_t *data;
    size_t size;
};

enum sample_kind {
    SAMPLE_ALARMS,
    SAMPLE_VARINTS,
    SAMPLE_NOISE,
    SAMPLE_RUN,
    SAMPLE_ECHOES, /* noise, and copies of every length from every distance */
    SAMPLE_SKEWED, /* noise, in which some bytes are very rare */
    SAMPLE_KINDS,
};

struct bytes sample_blank(size_t size);
struct bytes sample_copy(const uint8_t *data, size_t size);
struct bytes sample_make(enum sample_kind kind, size_t size, struct dice *dice);

/* Fails the test unless the stream keeps the bound that deflate.h gives. */
struct bytes sample_deflate(struct bytes plain);

/* Fails the test unless the stream starts with one that gives `plain`. Returns that one's size. */
size_t sample_expect(struct bytes stream, struct bytes plain);

#endif
