/*
 * The bytes of a broker's identity file.
 *
 *   0 magic, 8 format, 12 id, 16 store id, 24 unique id, 32 checksum
 */
#ifndef WEIR_FORMAT_IDENTITY_H
#define WEIR_FORMAT_IDENTITY_H

#include <stdbool.h>
#include <weir.h>

#define WEIR_IDENTITY_BYTES 36U

/*
 * Of the store as a whole. Identities and metadata files carry it, so that older releases refuse.
 * The simulator makes it a variable, to begin with a store of an earlier one.
 */
#ifndef WEIR_FORMAT
#define WEIR_FORMAT 2U
#endif

struct weir_identity {
    uint64_t store_id;
    uint64_t uid; /* tells it from an earlier broker that had the same id */
    uint32_t id;
    bool is_outdated; /* it was read in an earlier format */
};

void weir_identity_encode(const struct weir_identity *identity, uint8_t bytes[WEIR_IDENTITY_BYTES]);

/* Returns 1 if it is sound, 0 if not, and -EPROTO for a newer format. */
int weir_identity_decode(const uint8_t bytes[WEIR_IDENTITY_BYTES], struct weir_identity *identity);

#endif
