#include "report.h"

#include "progress.h"
#include "text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum status report(enum status status, const char *format, ...)
{
    char message[2 * WEIR_PATH_SIZE];
    va_list values;
    va_start(values, format);
    (void)vsnprintf(message, sizeof message, format, values);
    va_end(values);

    struct buffer line = {0};
    text_add_printable(&line, message, strlen(message));
    buffer_add_byte(&line, '\0');
    progress_hide();
    (void)fprintf(stderr, "weirctl: %s\n", line.has_failed ? "out of memory" : line.bytes);
    progress_show();
    buffer_free(&line);
    return status;
}

enum status report_result(int result, const struct weir_error *error)
{
    return result < 0 ? report(STATUS_FAILED, "%s", error->text) : STATUS_DONE;
}

int report_set(struct weir_error *error, int code, const char *format, ...)
{
    va_list values;
    *error = (struct weir_error){.code = code};
    va_start(values, format);
    (void)vsnprintf(error->text, sizeof error->text, format, values);
    va_end(values);
    return code;
}

int report_no_memory(struct weir_error *error)
{
    return report_set(error, WEIR_E_NO_MEMORY, "out of memory");
}

const char *report_plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}
