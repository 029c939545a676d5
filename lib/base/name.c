#include "base/name.h"

#include <stdio.h>
#include <string.h>

#include "base/error.h"

int weir_name_check(const char *name, const char *what, struct weir_error *error)
{
    static const char allowed[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-";
    if (name == NULL || name[0] == '\0') {
        return weir_fail(error, WEIR_E_INVALID, "the %s name is empty", what);
    }
    if (strnlen(name, WEIR_NAME_SIZE) == WEIR_NAME_SIZE) {
        return weir_fail(error, WEIR_E_INVALID, "the %s name is longer than %d bytes", what,
                         WEIR_NAME_SIZE - 1);
    }
    if (name[strspn(name, allowed)] != '\0' || name[0] == '.' || name[0] == '-') {
        return weir_fail(error, WEIR_E_INVALID,
                         "the %s name \"%s\" may hold only A-Z a-z 0-9 . _ - and may not start "
                         "with . or -",
                         what, name);
    }
    return WEIR_OK;
}

int weir_name_check_label(const char *name, struct weir_error *error)
{
    if (name != NULL && strnlen(name, WEIR_NAME_SIZE) == WEIR_NAME_SIZE) {
        return weir_fail(error, WEIR_E_INVALID, "the client's name is longer than %d bytes",
                         WEIR_NAME_SIZE - 1);
    }
    return WEIR_OK;
}

void weir_name_copy(char to[WEIR_NAME_SIZE], const char *from)
{
    (void)snprintf(to, WEIR_NAME_SIZE, "%s", from == NULL ? "" : from);
}

static uint32_t digit_value(char symbol)
{
    if (symbol >= '0' && symbol <= '9') {
        return (uint32_t)(symbol - '0');
    }
    return symbol >= 'a' && symbol <= 'f' ? (uint32_t)(symbol - 'a') + 10 : UINT32_MAX;
}

bool weir_name_number(const char **text, uint32_t digits, uint32_t base, uint64_t *number)
{
    const char *symbols = *text;
    uint64_t value = 0;
    for (uint32_t index = 0; index < digits; index++) {
        const uint32_t digit = digit_value(symbols[index]);
        if (digit >= base || __builtin_mul_overflow(value, base, &value) ||
            __builtin_add_overflow(value, digit, &value)) {
            return false;
        }
    }
    *number = value;
    *text += digits;
    return true;
}

bool weir_name_skip(const char **text, const char *literal)
{
    const size_t length = strlen(literal);
    if (strncmp(*text, literal, length) != 0) {
        return false;
    }
    *text += length;
    return true;
}
