#include "format/identity.h"

#include <errno.h>

#include "base/crc32c.h"

#define IDENTITY_MAGIC "weirbrkr"
#define IDENTITY_CHECKSUM_AT 32U

void weir_identity_encode(const struct weir_identity *identity, uint8_t bytes[WEIR_IDENTITY_BYTES])
{
    memcpy(bytes, IDENTITY_MAGIC, sizeof IDENTITY_MAGIC - 1);
    weir_store32(bytes + 8, WEIR_FORMAT);
    weir_store32(bytes + 12, identity->id);
    weir_store64(bytes + 16, identity->store_id);
    weir_store64(bytes + 24, identity->uid);
    weir_store32(bytes + IDENTITY_CHECKSUM_AT, weir_crc32c(0, bytes, IDENTITY_CHECKSUM_AT));
}

int weir_identity_decode(const uint8_t bytes[WEIR_IDENTITY_BYTES], struct weir_identity *identity)
{
    if (memcmp(bytes, IDENTITY_MAGIC, 8) != 0 || weir_load32(bytes + 12) >= WEIR_MAX_BROKERS ||
        weir_load32(bytes + IDENTITY_CHECKSUM_AT) != weir_crc32c(0, bytes, IDENTITY_CHECKSUM_AT)) {
        return 0;
    }
    *identity = (struct weir_identity){.id = weir_load32(bytes + 12),
                                       .store_id = weir_load64(bytes + 16),
                                       .uid = weir_load64(bytes + 24),
                                       .is_outdated = weir_load32(bytes + 8) < WEIR_FORMAT};
    return weir_load32(bytes + 8) > WEIR_FORMAT ? -EPROTO : 1;
}
