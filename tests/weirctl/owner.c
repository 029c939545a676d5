/*
 * owner STORE [threadless]: a service that has the store open with its socket. It keeps publishing
 * to the topic "pulse", and reads that in the group "service". It prints a line once it runs, and
 * at SIGTERM closes the store and exits 0, unless any of that has failed.
 */
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include <weir.h>

#define BATCH 64

static volatile sig_atomic_t is_stopping;
static struct weir_error why;

static void stop(int number)
{
    (void)number;
    is_stopping = 1;
}

static int check(int result)
{
    if (result < 0) {
        fprintf(stderr, "owner: %s\n", why.text);
        exit(1);
    }
    return result;
}

static void beat(struct weir_producer *producer, struct weir_consumer *consumer)
{
    struct weir_message batch[BATCH];
    check(weir_producer_send(producer, NULL, "beat", 4, WEIR_FOREVER, &why));
    check(weir_consumer_poll(consumer, batch, BATCH, sizeof *batch, 0, &why));
    const int result = weir_consumer_commit(consumer, &why);
    check(result == WEIR_E_FENCED ? WEIR_OK : result);
}

static void rest(struct weir_bus *bus, int is_threadless)
{
    struct pollfd watched = {.fd = is_threadless ? check(weir_bus_fd(bus, &why)) : -1,
                             .events = POLLIN};
    int64_t wait_ns = -1;
    if (is_threadless) {
        check(weir_bus_step(bus, &wait_ns, &why));
    }
    poll(&watched, 1, wait_ns == 0 ? 0 : 2);
}

int main(int count, char **words)
{
    const char *topic = "pulse";
    const struct weir_bus_options options = {.size = sizeof options,
                                             .flags = WEIR_OPEN_CONTROL |
                                                      (count > 2 ? WEIR_OPEN_THREADLESS : 0)};
    const struct weir_topic_options pulse = {.size = sizeof pulse,
                                             .flags = WEIR_TOPIC_IF_MISSING,
                                             .when_full = WEIR_FULL_DROP_OLDEST,
                                             .max_bytes = 1U << 20U};
    const struct weir_producer_options heart = {
        .size = sizeof heart, .ring_bytes = 16384, .name = "heart\033"};
    const struct weir_consumer_options service = {.size = sizeof service, .group = "service"};
    struct weir_bus *bus = NULL;
    struct weir_producer *producer = NULL;
    struct weir_consumer *consumer = NULL;
    signal(SIGTERM, stop);
    check(weir_bus_open(words[1], &options, &bus, &why));
    check(weir_topic_create(weir_bus_balancer(bus), topic, &pulse, &why));
    check(weir_producer_open(bus, topic, &heart, &producer, &why));
    check(weir_consumer_open(bus, &topic, 1, &service, &consumer, &why));
    puts("ready");
    fflush(stdout);
    while (!is_stopping) {
        beat(producer, consumer);
        rest(bus, count > 2);
    }
    return check(weir_bus_close(bus, &why));
}
