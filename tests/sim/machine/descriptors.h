/*
 * The descriptors and mappings that the library holds, so that a crash can take them away, and so
 * that each call has a path which is the same in every run.
 *
 * A seed runs in its scratch directory, and the library reaches that through SCRATCH. Paths here
 * are relative to it.
 */
#ifndef TESTS_SIM_DESCRIPTORS_H
#define TESTS_SIM_DESCRIPTORS_H

#include "seam.h"

#define SCRATCH "/proc/self/cwd/"
#define MOST_DESCRIPTORS 8192 /* with those of the model of power cuts, one for each file */
#define SHORT_PATH_SIZE 192

void descriptors_add(int fd, const char *path);
bool descriptors_has(int fd, const char *path);
void descriptors_find_path(const struct seam_call *call, char path[SHORT_PATH_SIZE]);

/* Follows a call that is over, and takes from its output all that differs between runs. */
void descriptors_follow(struct seam_call *call, const char *path);

void descriptors_release_all(void);

#endif
