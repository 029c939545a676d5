/* Turns what a poll returned into one line of output. */
#ifndef WEIRCTL_RENDER_H
#define WEIRCTL_RENDER_H

#include "buffer.h"

#include <weir.h>

struct render_style {
    const struct buffer *delimiter; /* between key and value; when it is empty, no key is shown */
    bool folded;                    /* say how many messages a line stands for */
    bool terminal;                  /* a person is reading */
};

/* Takes a message, a summary or a gap, and what is left of its deadline. */
void render_json(struct buffer *out, const struct weir_message *message, int64_t ttl_ns,
                 const struct render_style *style);

/* Takes a message or a summary. */
void render_plain(struct buffer *out, const struct weir_message *message,
                  const struct render_style *style);

#endif
