/*
 * A producer, a consumer and a threadless bus in one event loop, in a process with one thread.
 *
 * A timer stands for the network: each tick brings a burst of readings, larger than the topic can
 * hold. The producer is therefore pushed back, and goes on when its descriptor says that the
 * consumer has made room. Every timeout is zero, so the loop waits only in epoll_wait.
 *
 * Usage: epoll_service [STORE]
 */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>
#include <weir.h>

#define BURST 5000
#define READINGS (10 * BURST)
#define TICK_NS (20 * WEIR_MILLISECOND)
#define BATCH 64

static const char *const topic = "readings";
static const char group[] = "service";

enum event {
    EVENT_TICK,
    EVENT_ROOM,
    EVENT_MESSAGES,
    EVENT_BUS,
    EVENT_COUNT,
};

struct reading {
    uint64_t number;
    char samples[192];
};

struct service {
    struct weir_bus *bus;
    struct weir_producer *producer;
    struct weir_consumer *consumer;
    struct weir_error error;
    int epoll;
    int timer;
    int room; /* the producer's descriptor */
    uint64_t arrived;
    uint64_t published;
    uint64_t received;
    uint64_t misplaced;
    uint64_t refusals;
};

static int must(const struct service *service, int result)
{
    if (result < 0) {
        fprintf(stderr, "epoll_service: %s\n", service->error.text);
        exit(EXIT_FAILURE);
    }
    return result;
}

static int must_system(const char *call, int result)
{
    if (result < 0) {
        fprintf(stderr, "epoll_service: %s: %s\n", call, strerror(errno));
        exit(EXIT_FAILURE);
    }
    return result;
}

static void watch(const struct service *service, int operation, int descriptor, enum event event)
{
    /* Room matters only after a refusal, so each refusal asks to hear of it once. */
    struct epoll_event interest = {.events = event == EVENT_ROOM ? EPOLLIN | EPOLLONESHOT : EPOLLIN,
                                   .data.u32 = event};
    must_system("epoll_ctl", epoll_ctl(service->epoll, operation, descriptor, &interest));
}

static void publish(struct service *service)
{
    for (; service->published < service->arrived; service->published++) {
        const struct reading reading = {.number = service->published};
        const int result = weir_producer_send(service->producer, NULL, &reading, sizeof reading, 0,
                                              &service->error);
        if (result == WEIR_E_AGAIN || result == WEIR_E_FULL) {
            service->refusals++;
            watch(service, EPOLL_CTL_MOD, service->room, EVENT_ROOM);
            return;
        }
        must(service, result);
    }
}

static void tick(struct service *service)
{
    uint64_t ticks;
    must_system("read", (int)read(service->timer, &ticks, sizeof ticks));
    /* No more is taken in while the last burst waits: that is how back-pressure travels on. */
    if (service->published == service->arrived && service->arrived < READINGS) {
        service->arrived += BURST;
        publish(service);
    }
}

/* The poll that returns nothing is the one that clears the descriptor. */
static void consume(struct service *service)
{
    struct weir_message batch[BATCH];
    int count;
    do {
        count = must(service, weir_consumer_poll(service->consumer, batch, BATCH, sizeof batch[0],
                                                 0, &service->error));
        for (int index = 0; index < count; index++, service->received++) {
            const struct reading *reading = batch[index].value;
            if (batch[index].value_size != sizeof *reading ||
                reading->number != service->received) {
                service->misplaced++;
            }
        }
        must(service, weir_consumer_commit(service->consumer, &service->error));
    } while (count > 0);
}

/* Does the bus's background work, and returns how many milliseconds the loop may then sleep. */
static int step(struct service *service)
{
    int64_t wait_ns;
    must(service, weir_bus_step(service->bus, &wait_ns, &service->error));
    if (wait_ns < 0) {
        return -1;
    }
    return wait_ns > 60 * WEIR_SECOND ? 60000
                                      : (int)((wait_ns + WEIR_MILLISECOND - 1) / WEIR_MILLISECOND);
}

static void turn(struct service *service)
{
    struct epoll_event events[EVENT_COUNT];
    const int count = epoll_wait(service->epoll, events, EVENT_COUNT, step(service));
    must_system("epoll_wait", count < 0 && errno == EINTR ? 0 : count);
    /* EVENT_BUS needs no handler: the next turn begins with a step. */
    for (int index = 0; index < count; index++) {
        if (events[index].data.u32 == EVENT_TICK) {
            tick(service);
        } else if (events[index].data.u32 == EVENT_ROOM) {
            publish(service);
        } else if (events[index].data.u32 == EVENT_MESSAGES) {
            consume(service);
        }
    }
}

static void open_store(struct service *service, const char *directory)
{
    const struct weir_bus_options store = {
        .size = sizeof store, .flags = WEIR_OPEN_THREADLESS, .budget_bytes = 8 << 20};
    const struct weir_topic_options small = {
        .size = sizeof small, .flags = WEIR_TOPIC_IF_MISSING, .max_bytes = 1 << 20};
    const struct weir_producer_options ring = {.size = sizeof ring, .ring_bytes = 64 << 10};
    const struct weir_consumer_options member = {.size = sizeof member, .group = group};
    struct weir_error *error = &service->error;
    must(service, weir_bus_open(directory, &store, &service->bus, error));
    struct weir_balancer *balancer = weir_bus_balancer(service->bus);
    must(service, weir_topic_create(balancer, topic, &small, error));
    /* The readings count from 0 again, so whatever an interrupted run left behind is skipped. */
    must(service,
         weir_group_reset(balancer, group, topic, WEIR_ALL_PARTITIONS, WEIR_SEEK_END, 0, error));
    must(service, weir_producer_open(service->bus, topic, &ring, &service->producer, error));
    must(service, weir_consumer_open(service->bus, &topic, 1, &member, &service->consumer, error));
}

static void open_loop(struct service *service)
{
    const struct itimerspec ticks = {.it_value.tv_nsec = 1, .it_interval.tv_nsec = TICK_NS};
    service->epoll = must_system("epoll_create1", epoll_create1(EPOLL_CLOEXEC));
    service->timer = must_system("timerfd_create", timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC));
    must_system("timerfd_settime", timerfd_settime(service->timer, 0, &ticks, NULL));
    service->room = must(service, weir_producer_fd(service->producer, &service->error));
    const int descriptors[EVENT_COUNT] = {
        [EVENT_TICK] = service->timer,
        [EVENT_ROOM] = service->room,
        [EVENT_MESSAGES] = must(service, weir_consumer_fd(service->consumer, &service->error)),
        [EVENT_BUS] = must(service, weir_bus_fd(service->bus, &service->error)),
    };
    for (enum event event = EVENT_TICK; event < EVENT_COUNT; event++) {
        watch(service, EPOLL_CTL_ADD, descriptors[event], event);
    }
}

int main(int count, char **arguments)
{
    struct service service = {0};
    if (count > 2 || (count == 2 && arguments[1][0] == '-')) {
        fputs("Usage: epoll_service [STORE]\n", stderr);
        return 2;
    }
    open_store(&service, count > 1 ? arguments[1] : "readings.weir");
    open_loop(&service);
    while (service.received < READINGS) {
        turn(&service);
    }
    close(service.epoll);
    close(service.timer);
    must(&service, weir_bus_close(service.bus, &service.error));
    printf("%" PRIu64 " of %" PRIu64 " readings arrived, %" PRIu64 " of them out of order.\n"
           "The producer was pushed back %" PRIu64 " times.\n",
           service.received, service.published, service.misplaced, service.refusals);
    return service.received == service.published && service.misplaced == 0 ? EXIT_SUCCESS
                                                                           : EXIT_FAILURE;
}
