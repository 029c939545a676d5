#include "json.h"

#include "text.h"

#include <string.h>

#include "utf8.h"

#define EXPONENT_CEILING 100000

void json_fail(struct json *json, const char *problem)
{
    if (json->problem == NULL) {
        json->problem = problem;
    }
}

/* A line that stops short has a likelier cause than the missing token. */
static void fail_expecting(struct json *json, const char *problem)
{
    json_fail(json, json_peek(json) < 0
                        ? "the line ends inside its JSON; each object must be whole, on one line"
                        : problem);
}

static bool take_one_of(struct json *json, const char *choices)
{
    if (json->next == json->end || *json->next == '\0' || strchr(choices, *json->next) == NULL) {
        return false;
    }
    json->next++;
    return true;
}

int json_peek(struct json *json)
{
    if (json->problem != NULL) {
        return -1;
    }
    for (; json->next != json->end; json->next++) {
        const int byte = (unsigned char)*json->next;
        if (byte != ' ' && byte != '\t' && byte != '\r' && byte != '\n') {
            return byte;
        }
    }
    return -1;
}

bool json_take(struct json *json, const char *word)
{
    const size_t length = strlen(word);
    if (json_peek(json) != (unsigned char)word[0] || (size_t)(json->end - json->next) < length ||
        memcmp(json->next, word, length) != 0) {
        return false;
    }
    json->next += length;
    return true;
}

bool json_next(struct json *json, char closer, size_t *count)
{
    if (json_peek(json) == closer) {
        json->next++;
        return false;
    }
    if ((*count)++ > 0 && !json_take(json, ",")) {
        fail_expecting(json, closer == '}' ? "expected , or }" : "expected , or ]");
    }
    return json->problem == NULL;
}

static uint32_t take_code_unit(struct json *json)
{
    uint32_t unit = 0;
    for (int index = 0; index < 4; index++, json->next++) {
        const int digit = json->next == json->end ? -1 : text_hex_digit(*json->next);
        if (digit < 0) {
            json_fail(json, "\\u needs four hexadecimal digits");
            return 0;
        }
        unit = unit << 4 | (uint32_t)digit;
    }
    return unit;
}

static uint32_t take_unicode_escape(struct json *json)
{
    const uint32_t high = take_code_unit(json);
    if (high < 0xd800 || high > 0xdfff) {
        return high;
    }
    if (high < 0xdc00 && take_one_of(json, "\\") && take_one_of(json, "u")) {
        const uint32_t low = take_code_unit(json);
        if (low >= 0xdc00 && low <= 0xdfff) {
            return 0x10000 + ((high - 0xd800) << 10) + (low - 0xdc00);
        }
    }
    json_fail(json, "half a surrogate pair is not text; give such bytes in base64");
    return 0;
}

/* Reads what follows a backslash. */
static uint32_t take_escape(struct json *json)
{
    static const char letters[] = "\"\\/bfnrt";
    static const unsigned char meanings[] = "\"\\/\b\f\n\r\t";
    for (size_t index = 0; json->next != json->end && letters[index] != '\0'; index++) {
        if (*json->next == letters[index]) {
            json->next++;
            return meanings[index];
        }
    }
    if (take_one_of(json, "u")) {
        return take_unicode_escape(json);
    }
    fail_expecting(json, "unknown escape in a string; write a backslash as \\\\");
    return 0;
}

/* Passes the characters of a string that stand for themselves. */
static void pass_plain(struct json *json)
{
    while (json->next != json->end && *json->next != '"' && *json->next != '\\') {
        uint32_t character = 0;
        const size_t length = utf8_decode(json->next, (size_t)(json->end - json->next), &character);
        if (length == 0) {
            json_fail(json, "the text is not UTF-8; save it as UTF-8, or give the bytes in base64");
            return;
        }
        if (character < 0x20) {
            fail_expecting(json, "a control character in a string must be escaped");
            return;
        }
        json->next += length;
    }
}

void json_string(struct json *json, struct buffer *out)
{
    if (!json_take(json, "\"")) {
        fail_expecting(json, "expected a string in double quotes");
    }
    while (json->problem == NULL) {
        const char *plain = json->next;
        pass_plain(json);
        if (json->problem != NULL) {
            return;
        }
        if (out != NULL) {
            buffer_add(out, plain, (size_t)(json->next - plain));
        }
        if (take_one_of(json, "\"")) {
            return;
        }
        (void)take_one_of(json, "\\");
        const uint32_t character = take_escape(json);
        if (out != NULL) {
            text_encode(out, character);
        }
    }
}

void json_name(struct json *json, struct buffer *out)
{
    json_string(json, out);
    if (!json_take(json, ":")) {
        fail_expecting(json, "expected : after a name");
    }
}

/* A number is its digits, read without the point, times ten to the power `scale`. */
struct number {
    const char *digits;
    const char *digits_end;
    int64_t scale;
    bool negative;
};

static int64_t pass_digits(struct json *json)
{
    const char *first = json->next;
    while (json->next != json->end && *json->next >= '0' && *json->next <= '9') {
        json->next++;
    }
    if (json->next == first) {
        fail_expecting(json, "expected a number");
        return 0;
    }
    return json->next - first;
}

static int64_t take_exponent(struct json *json)
{
    const bool negative = !take_one_of(json, "+") && take_one_of(json, "-");
    const char *digits = json->next;
    const int64_t count = pass_digits(json);
    int64_t exponent = 0;
    for (int64_t index = 0; index < count && exponent < EXPONENT_CEILING; index++) {
        exponent = exponent * 10 + (digits[index] - '0');
    }
    return negative ? -exponent : exponent;
}

static struct number take_number(struct json *json)
{
    struct number number = {.negative = json_take(json, "-")};
    number.digits = json->next;
    if (pass_digits(json) > 1 && *number.digits == '0') {
        json_fail(json, "a number must not start with 0");
    }
    if (take_one_of(json, ".")) {
        number.scale = -pass_digits(json);
    }
    number.digits_end = json->next;
    if (take_one_of(json, "eE")) {
        number.scale += take_exponent(json);
    }
    return number;
}

/* Drops the zeros that a negative scale cancels. Returns false if a fraction remains. */
static bool trim_fraction(struct number *number)
{
    while (number->scale < 0 && number->digits_end != number->digits) {
        const char last = *--number->digits_end;
        if (last != '0' && last != '.') {
            return false;
        }
        number->scale += last == '0' ? 1 : 0;
    }
    return true;
}

static bool append_digit(uint64_t *value, uint64_t digit, uint64_t limit)
{
    if (*value > (limit - digit) / 10) {
        return false;
    }
    *value = *value * 10 + digit;
    return true;
}

int64_t json_integer(struct json *json)
{
    if (json->problem != NULL) {
        return 0;
    }
    struct number number = take_number(json);
    const uint64_t limit = (uint64_t)INT64_MAX + (number.negative ? 1 : 0);
    uint64_t value = 0;
    bool fits = json->problem == NULL && trim_fraction(&number);
    for (const char *digit = number.digits; fits && digit != number.digits_end; digit++) {
        fits = *digit == '.' || append_digit(&value, (uint64_t)(*digit - '0'), limit);
    }
    for (; fits && value != 0 && number.scale > 0; number.scale--) {
        fits = append_digit(&value, 0, limit);
    }
    if (!fits) {
        json_fail(json, "expected a whole number that fits in 64 bits");
        return 0;
    }
    return number.negative && value != 0 ? -(int64_t)(value - 1) - 1 : (int64_t)value;
}

static void skip_scalar(struct json *json)
{
    const int first = json_peek(json);
    if (first == '"') {
        json_string(json, NULL);
    } else if (first == '-' || (first >= '0' && first <= '9')) {
        (void)take_number(json);
    } else if (!json_take(json, "null") && !json_take(json, "true") && !json_take(json, "false")) {
        fail_expecting(json, "expected a JSON value");
    }
}

struct level {
    size_t count;
    char closer;
};

void json_skip(struct json *json)
{
    struct level levels[JSON_MAX_DEPTH];
    size_t depth = 0;
    do {
        const int first = json_peek(json);
        if (first != '{' && first != '[') {
            skip_scalar(json);
        } else if (depth == JSON_MAX_DEPTH) {
            json_fail(json, "nesting is deeper than the limit of 64 levels");
        } else {
            json->next++;
            levels[depth++] = (struct level){.closer = first == '{' ? '}' : ']'};
        }
        while (depth > 0 && !json_next(json, levels[depth - 1].closer, &levels[depth - 1].count)) {
            depth--;
        }
        if (depth > 0 && levels[depth - 1].closer == '}') {
            json_name(json, NULL);
        }
    } while (depth > 0);
}
