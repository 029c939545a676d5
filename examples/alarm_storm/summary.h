/* What a finished run comes to: its checks, and its figures as text or as JSON. */
#ifndef ALARM_STORM_SUMMARY_H
#define ALARM_STORM_SUMMARY_H

#include "rehearsal.h"

#define SUMMARY_ROWS 13

struct summary_text {
    char text[160];
};

/* One line of the table that compares the groups. */
struct summary_row {
    struct summary_text label;
    struct summary_text cells[ROLE_COUNT];
};

/* Whether every check held. Either way, `verdict` says what was found. */
bool summary_check(const struct rehearsal *rehearsal, struct failure *verdict);

void summary_rows(const struct rehearsal *rehearsal, struct summary_row rows[SUMMARY_ROWS]);

/* Sentences on the run as a whole, with `ending` after each. None of it is the user's text. */
void summary_print_totals(FILE *out, const struct rehearsal *rehearsal, const char *ending);

void summary_print_text(FILE *out, const struct rehearsal *rehearsal);
void summary_print_json(FILE *out, const struct rehearsal *rehearsal);

#endif
