/*
 * A sink that runs a program for each batch. The acknowledgement is exit 0 and, with `confirm`, a
 * line of output for each message. A batch that keeps failing is taken apart, as isolation.h says.
 *
 * The program reads one record for each message on its standard input:
 *
 *     [key key_delimiter] [id space] value delimiter
 *
 * A message that would not be read back as the same one record is refused, never split. A tombstone
 * is its key with an empty value, and so is refused where keys are not written.
 *
 * Programs run one at a time, inside the sink's call, so use a relay that has its own thread. The
 * host must neither ignore SIGCHLD nor reap children that it did not start.
 *
 * Shut down in this order: weir_relay_stop, command_sink_stop, weir_relay_close,
 * command_sink_close.
 */
#ifndef UPLINK_COMMAND_SINK_H
#define UPLINK_COMMAND_SINK_H

#include <stdbool.h>

#include <weir.h>

struct command_sink;

/* The strings are borrowed until the sink is closed. */
struct command_sink_options {
    /* Ends with NULL. The first is looked up in PATH. "{topic}" in any is replaced by the topic. */
    const char *const *arguments;
    const char *delimiter;     /* "\n" */
    const char *key_delimiter; /* without one, keys are not written */
    int64_t timeout_ns;        /* for one run. 60 s */
    bool with_id;
    const char *confirm;        /* the text of the line that the program prints for each message */
    uint64_t max_message_bytes; /* of key, headers and value. Larger ones are refused. No limit */
    bool has_dead_letters;      /* whether the relay has a dead-letter topic for refused messages */
    /*
     * Whether the host was told to stop, asked on the relay's thread. A service manager tells the
     * program too, which may then exit with 0 and its work undone. So from then on no run starts,
     * and one that ends counts only if it is confirmed. May be NULL.
     */
    bool (*is_host_stopping)(void);
};

int command_sink_open(const struct command_sink_options *options, struct command_sink **sink,
                      struct weir_error *error);

/* The weir_sink_fn. Its context is the sink. */
void command_sink_take(void *context, struct weir_relay *relay, uint64_t first_ticket,
                       const struct weir_message *messages, size_t count, size_t stride);

/* From any thread: kills the program that runs now, whose batch is then sent again later. */
void command_sink_stop(struct command_sink *sink);

/* NULL is ignored. */
void command_sink_close(struct command_sink *sink);

#endif
