/*
 * One line of progress on standard error, if that is a terminal and the work takes a while.
 *
 * A thread draws it, so that it also moves during one long call into the library. There is one at
 * a time, and only the main thread calls these.
 */
#ifndef WEIRCTL_PROGRESS_H
#define WEIRCTL_PROGRESS_H

#include <stdint.h>

/* `unit` is NULL for work that cannot be counted, and `total` is 0 if it is not known. */
void progress_start(const char *activity, const char *unit, uint64_t total);
void progress_set(uint64_t done);
void progress_stop(void);

/* Keep the line off the screen while something else is printed. */
void progress_hide(void);
void progress_show(void);

#endif
