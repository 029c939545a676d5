/*
 * A device shadow and a table of active alarms, each in a topic that keeps a key's newest message.
 *
 * One device reports several times as much as its topic holds, and a quiet one's only report stays
 * all the same. An alarm is raised by a message and cleared by a tombstone. Nobody consumes: the
 * answers are looked up, first by the owner and then, once it has gone, from a read-only bus.
 *
 * Usage: device_shadow [STORE]
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <weir.h>

#define REPORTS 50000
#define MOST_ALARMS 16
#define TEXT_BYTES 64

static const char shadow[] = "shadow"; /* keyed by device */
static const char active[] = "active"; /* keyed by device and kind of alarm */

static struct weir_error error;

static int must(int result)
{
    if (result < 0) {
        fprintf(stderr, "device_shadow: %s\n", error.text);
        exit(EXIT_FAILURE);
    }
    return result;
}

static struct weir_producer *open_table(struct weir_bus *bus, const char *topic)
{
    const struct weir_topic_options table = {.size = sizeof table,
                                             .flags = WEIR_TOPIC_IF_MISSING,
                                             .max_bytes = 1 << 20,
                                             .keep_per_key = 1};
    const struct weir_producer_options ring = {.size = sizeof ring, .ring_bytes = 64 << 10};
    struct weir_producer *producer;
    must(weir_topic_create(weir_bus_balancer(bus), topic, &table, &error));
    must(weir_producer_open(bus, topic, &ring, &producer, &error));
    return producer;
}

/* A NULL value deletes the key. A full topic makes this wait while older values are shed. */
static void put(struct weir_producer *producer, const char *key, const char *value)
{
    const struct weir_envelope envelope = {.size = sizeof envelope,
                                           .flags = value == NULL ? WEIR_ENVELOPE_TOMBSTONE : 0,
                                           .key = key,
                                           .key_size = strlen(key)};
    must(weir_producer_send(producer, &envelope, value, value == NULL ? 0 : strlen(value),
                            60 * WEIR_SECOND, &error));
}

static void play_a_day(struct weir_bus *bus)
{
    struct weir_producer *states = open_table(bus, shadow);
    struct weir_producer *alarms = open_table(bus, active);
    put(states, "lock-17", "{\"state\":\"locked\"}");
    put(alarms, "lock-17/forced_open", "since 02:10");
    put(alarms, "cabinet-3/overheated", "since 11:45");
    put(alarms, "cover-9/tilted", "since 12:30");
    put(alarms, "lock-17/forced_open", NULL);
    for (int number = 1; number <= REPORTS; number++) {
        char report[TEXT_BYTES];
        snprintf(report, sizeof report, "{\"report\":%d}", number);
        put(states, "cover-9", report);
    }
}

/* The message lives only until this returns. */
static void copy_value(void *context, const struct weir_message *message)
{
    snprintf(context, TEXT_BYTES, "%.*s", (int)message->value_size, (const char *)message->value);
}

/* Returns 1 and the key's newest value, or 0 if it has none or was deleted. */
static int get(struct weir_bus *bus, const char *topic, const void *key, size_t key_size,
               char value[TEXT_BYTES])
{
    return must(weir_key_lookup(weir_bus_balancer(bus), topic, key, key_size, 1, copy_value, value,
                                &error));
}

/* Returns 1 if the state is not the one that is expected. */
static int show_state(struct weir_bus *bus, const char *device, const char *expected)
{
    char state[TEXT_BYTES] = "unknown";
    get(bus, shadow, device, strlen(device), state);
    printf("  %s is %s\n", device, state);
    return strcmp(state, expected) != 0;
}

/* A deleted key is listed for as long as any of its messages is retained, so each is looked up. */
static int show_alarms(struct weir_bus *bus)
{
    struct weir_key_info keys[MOST_ALARMS];
    const int count = must(
        weir_key_list(weir_bus_balancer(bus), active, keys, MOST_ALARMS, sizeof keys[0], &error));
    int shown = 0;
    for (int index = 0; index < count && index < MOST_ALARMS; index++) {
        const struct weir_key_info *key = &keys[index];
        char since[TEXT_BYTES];
        if (key->key_size <= sizeof key->key && get(bus, active, key->key, key->key_size, since)) {
            printf("    %.*s, %s\n", (int)key->key_size, (const char *)key->key, since);
            shown++;
        }
    }
    return shown;
}

/* Returns how many answers were wrong. */
static int show(struct weir_bus *bus, const char *title)
{
    char last_report[TEXT_BYTES];
    snprintf(last_report, sizeof last_report, "{\"report\":%d}", REPORTS);
    puts(title);
    int wrong = show_state(bus, "lock-17", "{\"state\":\"locked\"}");
    wrong += show_state(bus, "cover-9", last_report);
    puts("  Active alarms:");
    return wrong + (show_alarms(bus) != 2);
}

int main(int count, char **arguments)
{
    if (count > 2 || (count == 2 && arguments[1][0] == '-')) {
        fputs("Usage: device_shadow [STORE]\n", stderr);
        return 2;
    }
    const char *directory = count > 1 ? arguments[1] : "shadow.weir";
    const struct weir_bus_options owner = {.size = sizeof owner, .budget_bytes = 8 << 20};
    const struct weir_bus_options reader = {.size = sizeof reader, .flags = WEIR_OPEN_READ_ONLY};
    struct weir_bus *bus;
    must(weir_bus_open(directory, &owner, &bus, &error));
    play_a_day(bus);
    int wrong = show(bus, "As the owner sees it:");
    must(weir_bus_close(bus, &error));

    must(weir_bus_open(directory, &reader, &bus, &error));
    wrong += show(bus, "After reopening, read-only:");
    must(weir_bus_close(bus, &error));
    printf("%d answers were wrong.\n", wrong);
    return wrong == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
