/* Names the process that owns a store, from the kernel's list of locks. */
#ifndef WEIRCTL_HOLDER_H
#define WEIRCTL_HOLDER_H

/* Such as ", in process 412 (gateway)". It is empty if this process cannot see which. */
struct holder {
    char text[64];
};

struct holder holder_of(const char *directory);

#endif
