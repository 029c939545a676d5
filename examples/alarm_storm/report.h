/* The run as one HTML page that needs no other file, no script and no network. */
#ifndef ALARM_STORM_REPORT_H
#define ALARM_STORM_REPORT_H

#include "rehearsal.h"

/* Says before the run whether the page can be written. Leaves no file and changes none. */
bool report_check_path(const struct options *options, struct failure *failure);

bool report_write(const struct rehearsal *rehearsal, struct failure *failure);

#endif
