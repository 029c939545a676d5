/*
 * Fuzzing a parser of stored bytes where it is used: inside a store that is then opened and worked.
 *
 * The specimen is a small store that was killed at work. An input is a list of edits to one of its
 * files, so the empty input is already a sound file and no seeds are needed. Checksums are then
 * repaired, unless the input says otherwise.
 *
 * An input is one byte of settings, and then edits. An edit is a position of two bytes, a byte
 * whose low four bits are its size less one, and the new bytes. A size of 16 truncates the file
 * instead.
 */
#ifndef TESTS_FUZZ_SPECIMEN_H
#define TESTS_FUZZ_SPECIMEN_H

#include "files.h"

struct file_kind {
    const char *pattern; /* of the files that the settings choose from */
    bool has_two_copies; /* all of those files get the same bytes */
    size_t first_bytes;  /* edits go only to so many bytes at the start, */
    size_t last_bytes;   /* or at the end; with neither, anywhere */
    void (*repair)(const char *path, uint8_t *bytes, size_t size);
};

/* Aborts on a hang, a leak, a store that does not open, or offsets that skip or go back. */
int specimen_try(const struct file_kind *kind, const uint8_t *input, size_t size);

/* The same for both copies of a metadata file. */
int specimen_try_metadata(const char *pattern, const uint8_t *input, size_t size);

/* The salt in a segment's name. */
uint32_t specimen_salt(const char *path);

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size);

#endif
