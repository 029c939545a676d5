/* The command line. */
#ifndef ALARM_STORM_OPTIONS_H
#define ALARM_STORM_OPTIONS_H

#include <stdio.h>

#include "source.h"

#define FULL_SPEED 0.0

struct options {
    struct fleet fleet;
    struct columns columns;
    const char *trace_path; /* each path may be NULL */
    const char *store_path;
    const char *report_path;
    double speed;
    double critical_percent;
    double major_percent;
    uint64_t seed;
    uint64_t budget_bytes;
    uint64_t sink_rate; /* 0 for no limit */
    uint64_t catch_up_messages;
    int64_t fold_window_ns;
    uint32_t flooders;
    uint32_t when_full; /* WEIR_FULL_, for routine alarms */
    bool compresses;
    bool has_outage;
    bool wants_json;
    bool wants_help;
};

bool options_parse(struct options *options, char *const *words, struct failure *failure);
void options_print_help(FILE *out);

/* The word that --when-full takes for the policy in use. */
const char *options_policy(const struct options *options);

#endif
