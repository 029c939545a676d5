/* Brings a trace's file into memory as UTF-8. */
#include <errno.h>
#include <iconv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "trace.h"

#define MAX_BYTES ((size_t)TRACE_MAX_MIB << 20)

struct contents {
    char *bytes;
    size_t size;
};

static bool refuse_size(struct failure *failure)
{
    return failure_set(failure, "the file is over the limit of %d MiB", TRACE_MAX_MIB);
}

static bool read_stream(FILE *file, struct contents *contents, struct failure *failure)
{
    struct stat status;
    if (fstat(fileno(file), &status) == 0 && status.st_size > (off_t)MAX_BYTES) {
        return refuse_size(failure);
    }
    /* A pipe has no size, so one byte too many is what shows it to be over the limit. */
    for (size_t capacity = 65536; capacity <= MAX_BYTES; capacity *= 2) {
        char *bytes = realloc(contents->bytes, capacity + 1);
        if (bytes == NULL) {
            return failure_set(failure, "out of memory");
        }
        contents->bytes = bytes;
        contents->size += fread(bytes + contents->size, 1, capacity + 1 - contents->size, file);
        if (contents->size <= capacity) {
            return ferror(file) == 0 || failure_set(failure, "%s", strerror(errno));
        }
    }
    return refuse_size(failure);
}

/* What spreadsheets call "Unicode text". */
static bool is_utf16(const struct contents *contents)
{
    return contents->size >= 2 && (memcmp(contents->bytes, "\xff\xfe", 2) == 0 ||
                                   memcmp(contents->bytes, "\xfe\xff", 2) == 0);
}

static bool convert_utf16(struct contents *contents, struct failure *failure)
{
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1) {
        return failure_set(failure, "this system cannot read UTF-16: save the file in UTF-8");
    }
    struct contents source = *contents;
    char *original = source.bytes;
    size_t room = 2 * source.size;
    char *next = malloc(room);
    contents->bytes = next;
    const bool is_converted =
        next != NULL && iconv(converter, &source.bytes, &source.size, &next, &room) != (size_t)-1;
    contents->size = 2 * contents->size - room;
    free(original);
    iconv_close(converter);
    return is_converted || failure_set(failure, "%s",
                                       next == NULL ? "out of memory"
                                                    : "the file starts as UTF-16, but is not that");
}

bool trace_load(struct trace *trace, const char *path, const struct columns *columns,
                struct failure *failure)
{
    FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "rb");
    if (file == NULL) {
        return failure_set(failure, "%s", strerror(errno));
    }
    struct contents contents = {0};
    const bool is_loaded = read_stream(file, &contents, failure) &&
                           (!is_utf16(&contents) || convert_utf16(&contents, failure)) &&
                           trace_parse(trace, contents.bytes, contents.size, columns, failure);
    free(contents.bytes);
    if (file != stdin) {
        fclose(file);
    }
    return is_loaded;
}
