/*
 * A recorded series of alarms, read from a table with columns for the kind of alarm, the device,
 * the start and, if it has one, the end.
 *
 * The table is taken as people and spreadsheets save it. What is broken or ambiguous is refused
 * with its line and cause, so no row is ever skipped or guessed at.
 */
#ifndef ALARM_STORM_TRACE_H
#define ALARM_STORM_TRACE_H

#include <stddef.h>
#include <stdint.h>

#include "columns.h"

#define TRACE_MAX_MIB 256
#define TRACE_MAX_ROWS 5000000
#define TRACE_MAX_NAME_BYTES 120
#define TRACE_NOT_ENDED INT64_C(-1)

struct trace_row {
    const char *device_name; /* both are UTF-8, and not empty */
    const char *kind_name;
    int64_t start_ns;
    int64_t end_ns;
    uint32_t line;
    uint32_t device; /* below `devices` */
    uint32_t key;    /* the pair of device and kind; below `keys` */
};

struct trace {
    struct trace_row *rows; /* by start time, and then by line */
    char *names;
    uint32_t count; /* at least 1 */
    uint32_t devices;
    uint32_t keys;
};

/* The path "-" is standard input. After a failure there is nothing to free. */
bool trace_load(struct trace *trace, const char *path, const struct columns *columns,
                struct failure *failure);
bool trace_parse(struct trace *trace, const char *text, size_t size, const struct columns *columns,
                 struct failure *failure);
void trace_free(struct trace *trace);

#endif
