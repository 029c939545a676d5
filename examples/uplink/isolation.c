#include "isolation.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "buffer.h"
#include "sink.h"

#define WHOLE_ATTEMPTS 2
#define PROBES 3
#define FOLLOWERS 3

/*
 * A probe that would send a duplicate or break the order is tried only at attempts 4, 12, 20 and so
 * on of an outage.
 */
#define COSTLY_PERIOD 8
#define COSTLY_PHASE 4

struct passed_copy {
    struct passed_copy *next;
    char topic[WEIR_NAME_SIZE];
    struct weir_message message;
    struct buffer bytes;
};

struct entry {
    const struct weir_message *message; /* NULL once it is acknowledged */
    bool has_failed_as_probe;
};

struct search {
    struct isolation *isolation;
    struct weir_relay *relay;
    uint64_t first_ticket;
    struct entry *entries;
    const struct weir_message **chosen; /* for a run */
    size_t count;
    size_t open;             /* not acknowledged */
    struct weir_error error; /* of the last run that failed */
    bool has_passed;         /* any run of this batch */
    bool is_halted;
};

/* ---- The message that passed last ------------------------------------------------------------ */

static struct passed_copy *find_copy(const struct isolation *isolation, const char *topic)
{
    struct passed_copy *copy = isolation->last_passed;

    while (copy != NULL && strcmp(copy->topic, topic) != 0) {
        copy = copy->next;
    }
    return copy;
}

static struct passed_copy *add_copy(struct isolation *isolation, const char *topic)
{
    struct passed_copy *copy = calloc(1, sizeof *copy);

    if (copy != NULL) {
        snprintf(copy->topic, sizeof copy->topic, "%s", topic);
        copy->next = isolation->last_passed;
        isolation->last_passed = copy;
    }
    return copy;
}

static void keep_copy(struct isolation *isolation, const struct weir_message *message)
{
    struct passed_copy *copy = find_copy(isolation, message->topic);

    copy = copy != NULL ? copy : add_copy(isolation, message->topic);
    if (copy == NULL) {
        return;
    }
    buffer_clear(&copy->bytes);
    buffer_add(&copy->bytes, message->value, message->value_size);
    buffer_add(&copy->bytes, message->key, message->key_size);
    buffer_add(&copy->bytes, message->headers, message->headers_size);
    if (!copy->bytes.has_failed) {
        const char *key = copy->bytes.bytes + message->value_size;

        copy->message = *message;
        copy->message.topic = copy->topic;
        copy->message.value = copy->bytes.bytes;
        copy->message.key = message->key != NULL ? key : NULL;
        copy->message.headers = key + message->key_size;
    }
}

void isolation_free(struct isolation *isolation)
{
    while (isolation->last_passed != NULL) {
        struct passed_copy *copy = isolation->last_passed;

        isolation->last_passed = copy->next;
        buffer_free(&copy->bytes);
        free(copy);
    }
}

/* ---- Runs ------------------------------------------------------------------------------------ */

static void settle(struct search *search, size_t index, uint32_t outcome, const char *reason)
{
    search->entries[index].message = NULL;
    search->open--;
    weir_relay_acknowledge(search->relay, search->first_ticket + index, 1, outcome, reason, NULL);
}

/* The first entry from `index` on that is not acknowledged, or the count. */
static size_t next_open(const struct search *search, size_t index)
{
    while (index < search->count && search->entries[index].message == NULL) {
        index++;
    }
    return index;
}

static bool run_chosen(struct search *search, size_t count)
{
    if (search->is_halted) {
        return false;
    }
    const enum isolation_result result =
        search->isolation->run(search->isolation->context, search->chosen, count, &search->error);

    search->is_halted = result == ISOLATION_HALTED;
    search->has_passed = search->has_passed || result == ISOLATION_PASSED;
    return result == ISOLATION_PASSED;
}

/* Runs up to `limit` open entries from `first` on, and acknowledges them if they pass. */
static bool send_run(struct search *search, size_t first, size_t limit)
{
    size_t count = 0;

    for (size_t index = first; index < search->count && count < limit;
         index = next_open(search, index + 1)) {
        search->chosen[count++] = search->entries[index].message;
    }
    if (count == 0 || !run_chosen(search, count)) {
        return false;
    }
    if (search->isolation->has_dead_letters) {
        keep_copy(search->isolation, search->chosen[count - 1]);
    }
    for (size_t index = first; count > 0; count--, index = next_open(search, index)) {
        settle(search, index, WEIR_SINK_DONE, NULL);
    }
    return true;
}

/* ---- Probes ------------------------------------------------------------------------------- */

/* Whether two messages must stay in order: those of one key, or keyless ones of one partition. */
static bool share_order(const struct weir_message *one, const struct weir_message *other)
{
    if (one == NULL || other == NULL) {
        return false;
    }
    if (one->key == NULL || other->key == NULL) {
        return one->key == other->key && one->partition == other->partition;
    }
    return one->key_size == other->key_size && memcmp(one->key, other->key, one->key_size) == 0;
}

/* Whether the entry at `index` may go ahead of the suspect. */
typedef bool may_go_fn(const struct search *search, size_t suspect, size_t index);

static bool is_first_of_its_key(const struct search *search, size_t suspect, size_t index)
{
    for (size_t earlier = suspect; earlier < index; earlier++) {
        if (share_order(search->entries[earlier].message, search->entries[index].message)) {
            return false;
        }
    }
    return true;
}

static bool follows_suspect(const struct search *search, size_t suspect, size_t index)
{
    return share_order(search->entries[suspect].message, search->entries[index].message);
}

/* Tries one message: the first that may go, looking from `skipped` entries past the suspect. */
static bool pass_one(struct search *search, size_t suspect, may_go_fn *may_go, uint64_t skipped)
{
    const size_t behind = search->count - suspect - 1;

    for (size_t step = 0; step < behind; step++) {
        const size_t index = suspect + 1 + (size_t)((skipped + step) % behind);
        struct entry *entry = &search->entries[index];

        if (entry->message != NULL && !entry->has_failed_as_probe &&
            may_go(search, suspect, index)) {
            entry->has_failed_as_probe = !send_run(search, index, 1);
            return !entry->has_failed_as_probe;
        }
    }
    return false;
}

/*
 * The second try starts at a place that changes with each attempt. Otherwise a few bad messages in
 * a row would keep every good one behind them from being tried.
 */
static bool pass_other_key(struct search *search, size_t suspect, uint32_t attempts)
{
    return pass_one(search, suspect, is_first_of_its_key, 0) ||
           pass_one(search, suspect, is_first_of_its_key, attempts * UINT64_C(2654435761) >> 16);
}

/*
 * Probes with the messages behind the suspect, in order. Not after a timeout: a program that waits
 * for its server is likely to be running when an outage ends, so its message would pass and
 * overtake a suspect that is good.
 */
static bool pass_follower(struct search *search, size_t suspect)
{
    for (int tries = 0; tries < FOLLOWERS && search->error.code != WEIR_E_AGAIN; tries++) {
        if (pass_one(search, suspect, follows_suspect, 0)) {
            return true;
        }
    }
    return false;
}

static bool pass_costly_probe(struct search *search, size_t suspect,
                              const struct weir_message *message)
{
    const struct passed_copy *copy = find_copy(search->isolation, message->topic);
    const bool has_copy = copy != NULL && !copy->bytes.has_failed;

    if (message->key == NULL && (search->has_passed || !has_copy) &&
        pass_follower(search, suspect)) {
        return true;
    }
    if (!has_copy) {
        return false;
    }
    search->chosen[0] = &copy->message;
    return run_chosen(search, 1);
}

static bool pass_probe(struct search *search, size_t suspect, const struct weir_message *message)
{
    if (pass_other_key(search, suspect, message->attempts)) {
        return true;
    }
    return search->isolation->has_dead_letters &&
           (search->has_passed || message->attempts % COSTLY_PERIOD == COSTLY_PHASE) &&
           pass_costly_probe(search, suspect, message);
}

/* ---- Suspects -------------------------------------------------------------------------------- */

static void retry_key(struct search *search, size_t suspect)
{
    for (size_t index = search->count - 1; index > suspect; index--) {
        if (share_order(search->entries[suspect].message, search->entries[index].message)) {
            settle(search, index, WEIR_SINK_RETRY, search->error.text);
        }
    }
    settle(search, suspect, WEIR_SINK_RETRY, search->error.text);
}

static void refuse(struct search *search, size_t suspect)
{
    char reason[sizeof search->error.text + 64];

    snprintf(reason, sizeof reason, "the message keeps failing while others pass: %s",
             search->error.text);
    settle(search, suspect, WEIR_SINK_REFUSED, reason);
}

/*
 * Returns how many messages the next run may have, or 0 if the batch cannot go on. A suspect that
 * passes shows that the far side was at fault, so all the rest may go at once.
 */
static size_t try_suspect(struct search *search, size_t suspect)
{
    const struct weir_message *message = search->entries[suspect].message;

    for (int probes = 0; probes < PROBES; probes++) {
        if (message == NULL || !pass_probe(search, suspect, message)) {
            return 0;
        }
        if (send_run(search, suspect, 1)) {
            return search->open;
        }
        if (!search->isolation->has_dead_letters) {
            retry_key(search, suspect);
            return 1;
        }
    }
    /*
     * The suspect must fail twice in a row, or a server that fails every other run would get good
     * messages refused.
     */
    if (send_run(search, suspect, 1)) {
        return search->open;
    }
    if (!search->is_halted) {
        refuse(search, suspect);
    }
    return 1;
}

static void send_in_parts(struct search *search)
{
    size_t first = 0;

    for (size_t limit = 1; limit > 0 && search->open > 0 && !search->is_halted;) {
        first = next_open(search, first);
        limit = limit < search->open ? limit : search->open;
        if (send_run(search, first, limit)) {
            limit *= 2;
        } else {
            limit = limit > 1 ? limit / 2 : try_suspect(search, first);
        }
    }
}

/* Returns the most attempts that any message which is fit to send has had. */
static uint32_t admit(struct search *search, const struct weir_message *messages, size_t stride)
{
    uint32_t attempts = 0;

    for (size_t index = 0; index < search->count; index++) {
        const struct weir_message *message = sink_message(messages, stride, index);
        struct weir_error error;

        if (search->isolation->check(search->isolation->context, message, &error) < 0) {
            settle(search, index, WEIR_SINK_REFUSED, error.text);
        } else {
            search->entries[index].message = message;
            attempts = message->attempts > attempts ? message->attempts : attempts;
        }
    }
    return attempts;
}

static void deliver(struct search *search, const struct weir_message *messages, size_t stride)
{
    if (admit(search, messages, stride) < WHOLE_ATTEMPTS) {
        send_run(search, next_open(search, 0), search->count);
    } else {
        send_in_parts(search);
    }
    for (size_t index = next_open(search, 0); index < search->count;
         index = next_open(search, index)) {
        settle(search, index, WEIR_SINK_RETRY, search->error.text);
    }
}

void isolation_deliver(struct isolation *isolation, struct weir_relay *relay, uint64_t first_ticket,
                       const struct weir_message *messages, size_t count, size_t stride)
{
    struct search search = {.isolation = isolation,
                            .relay = relay,
                            .first_ticket = first_ticket,
                            .entries = calloc(count, sizeof *search.entries),
                            .chosen = calloc(count, sizeof(const struct weir_message *)),
                            .count = count,
                            .open = count};

    if (search.entries != NULL && search.chosen != NULL) {
        deliver(&search, messages, stride);
    } else {
        weir_relay_acknowledge(relay, first_ticket, count, WEIR_SINK_RETRY, "out of memory", NULL);
    }
    free(search.entries);
    free(search.chosen);
}
