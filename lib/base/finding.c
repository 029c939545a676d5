#include "base/finding.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/cancel.h"

void weir_report(struct weir_reporter *reporter, struct weir_finding finding, const char *format,
                 ...)
{
    if (reporter == NULL) {
        return;
    }
    char text[2 * WEIR_PATH_SIZE];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    struct weir_error printable;
    weir_error_set(&printable, WEIR_E_DAMAGED, "%s", text);
    if (reporter->first_damage.code == WEIR_OK && finding.kind != WEIR_FOUND_STRANGER) {
        reporter->first_damage = printable;
    }
    finding.size = sizeof finding;
    finding.text = printable.text;
    if (reporter->on_finding != NULL) {
        const int cancel_state = weir_cancel_suspend();
        reporter->on_finding(reporter->context, &finding);
        weir_cancel_resume(cancel_state);
    }
}
