/* Why something could not be done, as one sentence for the user. */
#ifndef ALARM_STORM_FAILURE_H
#define ALARM_STORM_FAILURE_H

#include <stdbool.h>

/* Enough to list the columns of a wide table. */
#define FAILURE_BYTES 3072

struct failure {
    char text[FAILURE_BYTES]; /* empty while nothing has failed */
};

/* Keeps the first cause, since later ones follow from it. Returns false, for the caller to return.
 */
bool failure_set(struct failure *failure, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

#endif
