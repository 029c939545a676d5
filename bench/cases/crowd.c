#include "cases/crowd.h"

#include "harness/support.h"
#include "harness/trial.h"

#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef WEIR_OPEN_CONTROL

#include "weir_protocol.h"

#define CLIENTS 20
#define RETRY_NS (10 * MILLISECOND)

struct request {
    struct weir_request_head head;
    uint64_t name_size;
    char name[8];
};

static const char *topic_name;

static struct request request_of(enum weir_call call, uint64_t number)
{
    struct request request = {.head = {sizeof request - sizeof request.head,
                                       WEIR_PROTOCOL_VERSION,
                                       (uint16_t)call,
                                       {number}},
                              .name_size = strlen(topic_name)};
    snprintf(request.name, sizeof request.name, "%s", topic_name);
    return request;
}

static bool ask(int fd, enum weir_call call, uint64_t number)
{
    const struct request request = request_of(call, number);
    return send(fd, &request, sizeof request, MSG_NOSIGNAL) == sizeof request;
}

static bool hear(int fd)
{
    char reply[65536];
    return recv(fd, reply, sizeof reply, 0) > 0;
}

static void stay_silent(int fd)
{
    hear(fd);
}

static void hang_in_a_request(int fd)
{
    const struct request request = request_of(WEIR_CALL_TOPIC_GET, 0);
    send(fd, &request, sizeof request - 3, MSG_NOSIGNAL);
    hear(fd);
}

static void never_read(int fd)
{
    while (ask(fd, WEIR_CALL_BUS_METRICS, 0)) {
    }
}

static void flood_with_calls(int fd)
{
    while (ask(fd, WEIR_CALL_TOPIC_LIST, 0) && hear(fd) && ask(fd, WEIR_CALL_BUS_METRICS, 0) &&
           hear(fd)) {
    }
}

static void talk_nonsense(int fd)
{
    const char nonsense[] = "GET / HTTP/1.1\r\n\r\n";
    send(fd, nonsense, sizeof nonsense, MSG_NOSIGNAL);
    hear(fd);
}

static void die_in_a_poll(int fd)
{
    bool lives = ask(fd, WEIR_CALL_CONSUMER_OPEN, 0) && hear(fd);
    for (int round = 0; round < 2 && lives; round++) {
        lives = ask(fd, WEIR_CALL_CONSUMER_POLL, WEIR_MOST_POLLED) && hear(fd);
    }
    ask(fd, WEIR_CALL_CONSUMER_POLL, WEIR_MOST_POLLED);
}

typedef void habit_fn(int fd);

static habit_fn *const habits[] = {stay_silent,      hang_in_a_request, never_read,
                                   flood_with_calls, talk_nonsense,     die_in_a_poll};

static void *misbehave(void *argument)
{
    habit_fn *const *habit = argument;
    const struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = WEIR_SOCKET_NAME};
    for (;;) {
        const int fd = socket(AF_UNIX, SOCK_STREAM, 0);
        require(fd >= 0, "make", "a socket");
        if (connect(fd, (const struct sockaddr *)&address, sizeof address) == 0) {
            (*habit)(fd);
        } else {
            sleep_until(monotonic_ns() + RETRY_NS);
        }
        close(fd);
    }
    return NULL;
}

pid_t crowd_start(const char *store, const char *topic)
{
    static habit_fn *chosen[CLIENTS];
    directory_make(store);
    const pid_t crowd = trial_fork();
    if (crowd != 0) {
        return crowd;
    }
    topic_name = topic;
    require(chdir(store) == 0, "enter", store);
    for (size_t index = 0; index < CLIENTS; index++) {
        chosen[index] = habits[index % COUNT_OF(habits)];
        thread_start(misbehave, &chosen[index]);
    }
    for (;;) {
        pause();
    }
}

void crowd_stop(pid_t crowd)
{
    int status = 0;
    require(kill(crowd, SIGKILL) == 0 && waitpid(crowd, &status, 0) == crowd, "end", "the crowd");
    if (!WIFSIGNALED(status) || WTERMSIG(status) != SIGKILL) {
        fail("the crowd has ended early");
    }
}

#endif
