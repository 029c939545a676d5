#include "sockets.h"

#include <errno.h>
#include <string.h>

#include "descriptors.h"
#include "seam_wrap.h"
#include "system.h"

#define MOST_CHANNELS 8
#define MOST_WATCHES (2 * MOST_CHANNELS + 2)
#define QUEUE_BYTES 8192

struct queue {
    uint8_t bytes[QUEUE_BYTES];
    size_t size;
};

struct channel {
    bool is_used;
    bool has_client_left;
    bool has_owner_left;
    int fd; /* the owner's */
    struct queue requests;
    struct queue replies;
};

static struct dice dice;
static struct channel channels[MOST_CHANNELS];
static struct watch {
    int fd;
    struct epoll_event event;
} watches[MOST_WATCHES];
static size_t watch_count;
static int listener;

void sockets_begin_life(uint64_t seed)
{
    dice.state = seed;
    memset(channels, 0, sizeof channels);
    watch_count = 0;
    listener = -1;
}

static size_t draw_piece(size_t wanted, size_t possible)
{
    const size_t most = wanted < possible ? wanted : possible;
    return most > 0 && dice_one_in(&dice, 8) ? 1 + dice_below(&dice, (uint32_t)most) : most;
}

static size_t put(struct queue *queue, const void *bytes, size_t size)
{
    const size_t count = draw_piece(size, QUEUE_BYTES - queue->size);
    memcpy(queue->bytes + queue->size, bytes, count);
    queue->size += count;
    system_note_event();
    return count;
}

static size_t take(struct queue *queue, void *bytes, size_t size)
{
    const size_t count = draw_piece(size, queue->size);
    memcpy(bytes, queue->bytes, count);
    memmove(queue->bytes, queue->bytes + count, queue->size -= count);
    system_note_event();
    return count;
}

/* With -1, one that is waiting to be accepted. */
static struct channel *find_channel(int fd)
{
    for (struct channel *channel = channels; channel < channels + MOST_CHANNELS; channel++) {
        if (channel->is_used && !channel->has_owner_left && channel->fd == fd) {
            return channel;
        }
    }
    return NULL;
}

static bool is_ready(const struct watch *watch)
{
    const struct channel *channel = find_channel(watch->fd);
    if (watch->fd == listener) {
        return watch->event.events != 0 && find_channel(-1) != NULL;
    }
    if (channel == NULL) {
        REQUIRE(descriptors_has(watch->fd, "eventfd"),
                "a descriptor is watched after it was closed");
        return system_is_signalled(watch->fd);
    }
    return channel->has_client_left ||
           (watch->event.events == EPOLLIN ? channel->requests.size > 0
                                           : channel->replies.size < QUEUE_BYTES);
}

static int find_events(struct epoll_event events[MOST_WATCHES])
{
    int count = 0;
    const size_t first = dice_below(&dice, MOST_WATCHES);
    for (size_t at = 0; at < watch_count; at++) {
        const struct watch *watch = &watches[(first + at) % watch_count];
        if (is_ready(watch)) {
            events[count++] = watch->event;
        }
    }
    return count;
}

/* A real socket stands in for each, so that it has a number and can be closed. */
int real_descriptor(void) __asm__("__real_weir_sys_socket");

static int make_descriptor(struct seam_call *call, const char *name)
{
    const int fd = ATTEMPT(*call, real_descriptor());
    if (fd >= 0) {
        descriptors_add(fd, name);
        seam_add(SEAM_LIVE_DESCRIPTORS, 1);
    }
    return fd;
}

WRAP(int, socket, void)
{
    return make_descriptor(&PLAIN_CALL(CALL_OTHER), "socket");
}

WRAP(int, poller, void)
{
    watch_count = 0;
    return make_descriptor(&PLAIN_CALL(CALL_OTHER), "poller");
}

WRAP(int, bind, int fd, const char *path)
{
    (void)fd;
    (void)path;
    struct seam_call call = PLAIN_CALL(CALL_OTHER);
    return ATTEMPT(call, 0);
}

WRAP(int, listen, int fd)
{
    listener = fd;
    return 0;
}

WRAP(int, accept, int fd)
{
    (void)fd;
    const int made = make_descriptor(&PLAIN_CALL(CALL_OTHER), "connection");
    if (made >= 0) {
        find_channel(-1)->fd = made;
    }
    return made;
}

WRAP(int, peer_user, int fd, uid_t *user)
{
    (void)fd;
    *user = 0;
    return 0;
}

WRAP(ssize_t, receive, int fd, void *bytes, size_t size)
{
    scheduler_point();
    struct channel *channel = find_channel(fd);
    const size_t count = take(&channel->requests, bytes, size);
    return count > 0 || channel->has_client_left ? (ssize_t)count : -EAGAIN;
}

WRAP(ssize_t, send, int fd, const void *bytes, size_t size)
{
    scheduler_point();
    struct channel *channel = find_channel(fd);
    if (channel->has_client_left) {
        return -EPIPE;
    }
    const size_t count = put(&channel->replies, bytes, size);
    return count > 0 ? (ssize_t)count : -EAGAIN;
}

WRAP(void, shutdown, int fd)
{
    find_channel(fd)->has_owner_left = true;
    system_note_event();
}

WRAP(int, poller_control, int poller, int operation, int fd, uint32_t events, uint32_t token)
{
    struct seam_call call = PLAIN_CALL(CALL_OTHER);
    const int result = operation == EPOLL_CTL_ADD ? ATTEMPT(call, 0) : 0;
    struct watch *watch = watches;
    while (watch < watches + watch_count && watch->fd != fd) {
        watch++;
    }
    REQUIRE(descriptors_has(poller, "poller") &&
                (watch == watches + watch_count) == (operation == EPOLL_CTL_ADD),
            "the poller is told of a descriptor out of turn");
    if (operation == EPOLL_CTL_DEL) {
        *watch = watches[--watch_count];
    } else if (result == 0) {
        watch_count += operation == EPOLL_CTL_ADD;
        *watch = (struct watch){fd, {.events = events, .data.u64 = token}};
    }
    return result;
}

WRAP(int, poller_wait, int poller, struct epoll_event *events, int capacity, int timeout_ms)
{
    REQUIRE(descriptors_has(poller, "poller") && capacity >= MOST_WATCHES, "that is no poller");
    scheduler_point();
    const int64_t deadline_ns =
        timeout_ms < 0 ? NEVER : scheduler_now() + timeout_ms * WEIR_MILLISECOND;
    int count = 0;
    while ((count = find_events(events)) == 0 && scheduler_now() < deadline_ns) {
        system_await_event(WAIT_FUTEX, deadline_ns);
    }
    return count;
}

void sockets_await_descriptor(int fd, int64_t deadline_ns)
{
    struct epoll_event events[MOST_WATCHES];
    if (!descriptors_has(fd, "poller")) {
        system_await_descriptor(fd, deadline_ns);
        return;
    }
    while (find_events(events) == 0 && system_await_event(WAIT_REST, deadline_ns)) {
    }
}

struct channel *sockets_connect(void)
{
    struct channel *channel = channels;
    while (channel->is_used) {
        REQUIRE(++channel < channels + MOST_CHANNELS, "there are too many connections");
    }
    if (!descriptors_has(listener, "socket")) {
        return NULL;
    }
    *channel = (struct channel){.is_used = true, .fd = -1};
    system_note_event();
    return channel;
}

bool sockets_write(struct channel *channel, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size && !channel->has_owner_left; scheduler_point()) {
        if (channel->requests.size == QUEUE_BYTES) {
            system_await_event(WAIT_FUTEX, NEVER);
        } else {
            done += put(&channel->requests, (const uint8_t *)bytes + done, size - done);
        }
    }
    return !channel->has_owner_left;
}

bool sockets_read(struct channel *channel, void *bytes, size_t size)
{
    size_t done = 0;
    while (done < size && (channel->replies.size > 0 || !channel->has_owner_left)) {
        if (channel->replies.size == 0) {
            system_await_event(WAIT_FUTEX, NEVER);
        } else {
            done += take(&channel->replies, (uint8_t *)bytes + done, size - done);
        }
    }
    return done == size;
}

bool sockets_await(const struct channel *channel, int64_t deadline_ns)
{
    while (channel->replies.size == 0 && !channel->has_owner_left &&
           system_await_event(WAIT_REST, deadline_ns)) {
    }
    return channel->replies.size > 0 || channel->has_owner_left;
}

void sockets_close(struct channel *channel)
{
    channel->has_client_left = true;
    system_note_event();
    while (!channel->has_owner_left) {
        system_await_event(WAIT_FUTEX, NEVER);
    }
    channel->is_used = false;
}
