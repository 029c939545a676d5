/*
 * Reading every record of every copy of a log, and reporting what is wrong.
 *
 * Holes that a power cut explains are no damage, and neither is a segment that a live owner retires
 * meanwhile. An owner heals what it finds, where another copy allows.
 */
#ifndef WEIR_LOG_VERIFY_H
#define WEIR_LOG_VERIFY_H

#include "base/finding.h"
#include "log/log.h"

/* `is_live` says that another process may be appending to the last segment. */
int weir_log_verify(struct weir_log *log, const char *topic, bool is_live,
                    struct weir_reporter *reporter, struct weir_error *error);

#endif
