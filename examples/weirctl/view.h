/* A snapshot as tables for people, and as JSON for programs. */
#ifndef WEIRCTL_VIEW_H
#define WEIRCTL_VIEW_H

#include "buffer.h"
#include "snapshot.h"

typedef void view_fn(struct buffer *out, const struct snapshot *snapshot);

/* view_text.c */
view_fn view_text_store;
view_fn view_text_settings;
view_fn view_text_cursors;
view_fn view_text_brokers;

/* As view_text_store, with the rates since `earlier`, which may be a zeroed snapshot. */
void view_text_rates(struct buffer *out, const struct snapshot *snapshot,
                     const struct snapshot *earlier);

/* view_json.c: the store is one object, and the others are arrays that it holds. */
view_fn view_json_store;
view_fn view_json_topics;
view_fn view_json_groups;
view_fn view_json_brokers;

#endif
