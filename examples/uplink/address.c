#include "address.h"

#include <stdio.h>
#include <string.h>

#include "cli.h"
#include "sink.h"

static bool split(const char *text, struct address *address)
{
    const char *colon = strrchr(text, ':');
    int64_t port = 0;

    if (colon == NULL || colon == text || colon[1 + strspn(colon + 1, "0123456789")] != '\0' ||
        !cli_parse_count(colon + 1, &port) || port == 0 || port > UINT16_MAX) {
        return false;
    }
    const bool has_brackets = colon - text > 2 && text[0] == '[' && colon[-1] == ']';
    const size_t size = (size_t)(colon - text) - (has_brackets ? 2 : 0);

    snprintf(address->host, sizeof address->host, "%.*s", (int)size, text + has_brackets);
    snprintf(address->port, sizeof address->port, "%u", (unsigned)(uint16_t)port);
    return size < sizeof address->host &&
           strpbrk(address->host, has_brackets ? " ?/[]" : " ?/[]:") == NULL;
}

static size_t scheme_size(const char *text, const char *scheme)
{
    const size_t size = strlen(scheme);

    return strncmp(text, scheme, size) == 0 && strncmp(text + size, "://", 3) == 0 ? size + 3 : 0;
}

int address_parse(const char *text, size_t size, const char *scheme, const char *tls_advice,
                  struct address *address, struct weir_error *error)
{
    char copy[300] = "";

    /* Not quoted, since it holds a secret. */
    if (memchr(text, '@', size) != NULL) {
        return sink_fail(error, WEIR_E_INVALID, "credentials do not go in a server's address");
    }
    for (size_t index = 0; index < size && index < sizeof copy - 1; index++) {
        copy[index] = (char)(text[index] >= ' ' && text[index] <= '~' ? text[index] : '?');
    }
    if (scheme_size(copy, "tls") + scheme_size(copy, "ssl") + scheme_size(copy, "mqtts") > 0) {
        return sink_fail(error, WEIR_E_INVALID, "%s: for TLS, %s", copy, tls_advice);
    }
    if (size >= sizeof copy || !split(copy + scheme_size(copy, scheme), address)) {
        return sink_fail(error, WEIR_E_INVALID, "the server \"%s\" is not HOST:PORT", copy);
    }
    return WEIR_OK;
}
