/*
 * Telling the caller what opening or verifying found.
 */
#ifndef WEIR_BASE_FINDING_H
#define WEIR_BASE_FINDING_H

#include "base/error.h"

struct weir_reporter {
    weir_finding_fn *on_finding; /* or NULL */
    void *context;
    struct weir_error first_damage; /* of messages or metadata; its code is 0 while there is none */
};

#define WEIR_FINDING(what) ((struct weir_finding){.kind = (what)})

/* Fills in the finding's size and text. Does nothing if the reporter is NULL. */
void weir_report(struct weir_reporter *reporter, struct weir_finding finding, const char *format,
                 ...) WEIR_PRINTF(3, 4);

#endif
