#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Paths and names come from users, and the text ends up on terminals and in logs. */
static void blank_control_bytes(char *text)
{
    for (; *text != '\0'; text++) {
        if ((unsigned char)*text < ' ' || *text == '\x7f') {
            *text = '?';
        }
    }
}

/* Long text is cut in its middle, where a path would be, so that the cause after it is kept. */
static void store_text(struct weir_error *error, const char *text)
{
    const size_t length = strlen(text);
    const int half = (int)(sizeof error->text / 2) - 2;
    if (length < sizeof error->text) {
        memcpy(error->text, text, length + 1);
    } else {
        (void)snprintf(error->text, sizeof error->text, "%.*s...%.*s", half, text, half,
                       text + length - half);
    }
    blank_control_bytes(error->text);
}

void weir_error_set(struct weir_error *error, int code, const char *format, ...)
{
    if (error == NULL) {
        return;
    }
    char text[3 * WEIR_PATH_SIZE];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    error->code = code;
    error->system_code = 0;
    store_text(error, text);
}

void weir_error_set_system(struct weir_error *error, int result, const char *format, ...)
{
    if (error == NULL) {
        return;
    }
    char text[2 * WEIR_PATH_SIZE];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    const char *remedy = result == -EFBIG ? "; raise the limit (ulimit -f, LimitFSIZE), or lower "
                                            "segment_bytes and ring_bytes"
                                          : "";
    /* For a known errno, both glibc and musl return constant text. */
    weir_error_set(error, weir_code_of_system(result), "%s: %s%s", text, strerror(-result), remedy);
    error->system_code = -result;
}

const char *weir_version(void)
{
    return WEIR_VERSION;
}

const char *weir_code_text(int code)
{
    static const char *const texts[] = {
        [WEIR_OK] = "success",
        [-WEIR_E_INVALID] = "invalid argument",
        [-WEIR_E_NOT_FOUND] = "not found",
        [-WEIR_E_EXISTS] = "already exists",
        [-WEIR_E_BUSY] = "busy",
        [-WEIR_E_AGAIN] = "try again",
        [-WEIR_E_FULL] = "topic or budget full",
        [-WEIR_E_LIMIT] = "beyond a limit",
        [-WEIR_E_NO_MEMORY] = "out of memory or descriptors",
        [-WEIR_E_NO_SPACE] = "disk full",
        [-WEIR_E_IO] = "input or output failed",
        [-WEIR_E_DAMAGED] = "damaged",
        [-WEIR_E_VERSION] = "newer format",
        [-WEIR_E_READ_ONLY] = "read-only",
        [-WEIR_E_FENCED] = "partition changed hands",
        [-WEIR_E_OFFLINE] = "partition offline",
        [-WEIR_E_FORKED] = "used after fork",
        [-WEIR_E_CALLBACK] = "callback failed",
        [-WEIR_E_IN_DOUBT] = "outcome in doubt",
    };
    return code <= 0 && code >= WEIR_E_IN_DOUBT ? texts[-code] : "unknown code";
}

const char *weir_gap_text(uint32_t reason)
{
    static const char *const texts[] = {
        [WEIR_GAP_EVICTED] = "evicted", [WEIR_GAP_EXPIRED] = "expired",
        [WEIR_GAP_DAMAGED] = "damaged", [WEIR_GAP_UNCLEAN] = "unclean-stop",
        [WEIR_GAP_DELETED] = "deleted",
    };
    return reason >= WEIR_GAP_EVICTED && reason <= WEIR_GAP_DELETED ? texts[reason] : "unknown";
}
