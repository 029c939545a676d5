/*
 * A pull reader for one line of JSON (RFC 8259).
 *
 * It reads each byte once, does not recurse, and allocates only for the strings asked of it. The
 * first problem is kept and leaves `next` where it was found; every later call then does nothing,
 * so a caller reads what it wants and checks `problem` once.
 */
#ifndef WEIRCTL_JSON_H
#define WEIRCTL_JSON_H

#include "buffer.h"

#include <stdint.h>

/* The deepest nesting of arrays and objects within one field. */
#define JSON_MAX_DEPTH 64

struct json {
    const char *next;
    const char *end;
    const char *problem;
};

/* Records a problem, unless there already is one. */
void json_fail(struct json *json, const char *problem);

/* Passes white space and returns the next byte, or -1 at the end or after a problem. */
int json_peek(struct json *json);

/* Passes `word`, such as "null" or "{", if it comes next. */
bool json_take(struct json *json, const char *word);

/*
 * Moves to the next item of an array or object whose opening bracket has been taken, or passes
 * `closer` and returns false. `*count` starts at 0.
 */
bool json_next(struct json *json, char closer, size_t *count);

/* These add what they decode to `out`, which may be NULL. A name's colon is passed too. */
void json_string(struct json *json, struct buffer *out);
void json_name(struct json *json, struct buffer *out);

/* Reads a whole number exactly, also when it is written as 1.7e+18. */
int64_t json_integer(struct json *json);

/* Checks and passes any one value. */
void json_skip(struct json *json);

#endif
