/* Where a server listens, as a user names it. */
#ifndef UPLINK_ADDRESS_H
#define UPLINK_ADDRESS_H

#include <weir.h>

struct address {
    char host[256];
    char port[8];
};

/* Parses [SCHEME://]HOST:PORT, with an IPv6 address in brackets. `tls_advice` is for an error. */
int address_parse(const char *text, size_t size, const char *scheme, const char *tls_advice,
                  struct address *address, struct weir_error *error);

#endif
