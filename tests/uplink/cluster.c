#include "cluster.h"

#include <arpa/inet.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#define ANSWER_MS 1000
#define PULL_MESSAGES 2000

static void configure_node(struct cluster *cluster, const struct fixture *fixture, size_t index,
                           const char *settings)
{
    struct node *node = &cluster->nodes[index];
    const char name[] = {(char)('a' + index), '\0'};

    node->configuration = scratch_join(fixture->root.text, (char[]){name[0], '.', 'c', '\0'});
    node->log = scratch_join(fixture->root.text, (char[]){name[0], '.', 'l', '\0'});
    FILE *file = fopen(node->configuration.text, "w");

    assert_non_null(file);
    fprintf(file, "server_name: %s\nlisten: 127.0.0.1:%u\njetstream { store_dir: \"%s/%s\" }\n%s\n",
            name, node->ports[0], fixture->root.text, name, settings);
    if (cluster->count > 1) {
        fprintf(file, "cluster {\nname: test\nlisten: 127.0.0.1:%u\nroutes: [\n", node->ports[1]);
        for (size_t other = 0; other < cluster->count; other++) {
            fprintf(file, "\"nats://127.0.0.1:%u\"\n", cluster->nodes[other].ports[1]);
        }
        fprintf(file, "]\n}\n");
    }
    assert_int_equal(fclose(file), 0);
}

void cluster_start(struct cluster *cluster, const struct fixture *fixture, size_t count,
                   const char *settings)
{
    *cluster = (struct cluster){.count = count, .fd = -1};
    for (size_t index = 0; index < count; index++) {
        struct node *node = &cluster->nodes[index];
        const size_t length = strlen(cluster->servers);

        node->reservations[0] = process_reserve_port(&node->ports[0]);
        node->reservations[1] = process_reserve_port(&node->ports[1]);
        snprintf(cluster->servers + length, sizeof cluster->servers - length, "%s127.0.0.1:%u",
                 index > 0 ? "," : "", node->ports[0]);
    }
    for (size_t index = 0; index < count; index++) {
        configure_node(cluster, fixture, index, settings);
        cluster_start_node(cluster, index);
    }
}

void cluster_start_node(struct cluster *cluster, size_t node)
{
    const struct path server = process_need("nats-server");

    cluster->nodes[node].process =
        process_start(WORDS(server.text, "-c", cluster->nodes[node].configuration.text),
                      cluster->nodes[node].log.text);
}

static void hang_up(struct cluster *cluster)
{
    if (cluster->fd >= 0) {
        close(cluster->fd);
    }
    cluster->fd = -1;
    cluster->input_read = 0;
    buffer_free(&cluster->input);
}

void cluster_end_node(struct cluster *cluster, size_t node, int signal_number)
{
    process_end(cluster->nodes[node].process, signal_number);
    cluster->nodes[node].process = 0;
    hang_up(cluster);
}

void cluster_finish(struct cluster *cluster)
{
    for (size_t index = 0; index < cluster->count; index++) {
        if (cluster->nodes[index].process != 0) {
            cluster_end_node(cluster, index, SIGKILL);
        }
        close(cluster->nodes[index].reservations[0]);
        close(cluster->nodes[index].reservations[1]);
    }
}

static bool transmit(const struct cluster *cluster, const char *bytes, size_t size)
{
    return send(cluster->fd, bytes, size, MSG_NOSIGNAL) == (ssize_t)size;
}

static bool dial(struct cluster *cluster)
{
    const struct node *node = cluster->nodes;
    struct buffer greeting = {0};

    while (node->process == 0) {
        node++;
    }
    const struct sockaddr_in address = {.sin_family = AF_INET,
                                        .sin_port = htons((uint16_t)node->ports[0]),
                                        .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};

    cluster->fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    nats_write_greeting(&greeting, &cluster->credentials, "test");
    const bool is_connected =
        connect(cluster->fd, (const struct sockaddr *)&address, sizeof address) == 0 &&
        transmit(cluster, greeting.bytes, greeting.size);

    buffer_free(&greeting);
    return is_connected;
}

static bool receive(struct cluster *cluster, int timeout_ms)
{
    struct pollfd watched = {.fd = cluster->fd, .events = POLLIN};

    buffer_drop(&cluster->input, cluster->input_read);
    cluster->input_read = 0;
    char *room = buffer_reserve(&cluster->input, 65536);
    const ssize_t count =
        poll(&watched, 1, timeout_ms) == 1 ? recv(cluster->fd, room, 65536, 0) : 0;

    cluster->input.size += count > 0 ? (size_t)count : 0;
    return count > 0;
}

static bool next_message(struct cluster *cluster, int timeout_ms, struct nats_frame *frame)
{
    frame->operation = NATS_OK;
    while (frame->operation != NATS_MSG) {
        if ((cluster->input.size == 0 || frame->operation == NATS_INCOMPLETE) &&
            !receive(cluster, timeout_ms)) {
            return false;
        }
        *frame = nats_read_frame((struct nats_text){cluster->input.bytes + cluster->input_read,
                                                    cluster->input.size - cluster->input_read});
        cluster->input_read += frame->size;
        assert_int_not_equal(frame->operation, NATS_BROKEN);
        if (frame->operation == NATS_PING) {
            transmit(cluster, "PONG\r\n", 6);
        }
    }
    return true;
}

static bool send_request(struct cluster *cluster, const char *api, const char *json)
{
    char request[1024];

    snprintf(request, sizeof request, "PUB $JS.API.%s test.%u %zu\r\n%s\r\n", api,
             ++cluster->requests, strlen(json), json);
    return (cluster->fd >= 0 || dial(cluster)) && transmit(cluster, request, strlen(request));
}

/* An answer counts if it has `member`. The connection is dropped after any other, and at a timeout.
 */
static bool try_request(struct cluster *cluster, const char *api, const char *json,
                        const char *member, struct nats_frame *answer)
{
    if (send_request(cluster, api, json) && next_message(cluster, ANSWER_MS, answer) &&
        nats_json_member(answer->text, member).bytes != NULL) {
        return true;
    }
    hang_up(cluster);
    check_sleep(50 * WEIR_MILLISECOND);
    return false;
}

static struct nats_text request(struct cluster *cluster, const char *api, const char *json,
                                const char *member)
{
    struct nats_frame answer = {0};

    assert_eventually(try_request(cluster, api, json, member, &answer));
    return nats_json_member(answer.text, member);
}

void cluster_make_stream(struct cluster *cluster, const char *settings)
{
    char json[256];

    snprintf(json, sizeof json,
             "{\"name\":\"SITE\",\"subjects\":[\"site.>\"],\"num_replicas\":%zu%s}", cluster->count,
             settings);
    request(cluster, "STREAM.CREATE.SITE", json, "config");
}

void cluster_purge_stream(struct cluster *cluster)
{
    request(cluster, "STREAM.PURGE.SITE", "", "success");
}

uint64_t cluster_stream_messages(struct cluster *cluster)
{
    const struct nats_text state = request(cluster, "STREAM.INFO.SITE", "", "state");
    uint64_t messages = 0;

    assert_true(nats_read_number(nats_json_member(state, "messages"), &messages));
    return messages;
}

size_t cluster_stream_leader(struct cluster *cluster)
{
    struct nats_text name = {0};

    assert_eventually(
        (name = nats_json_member(request(cluster, "STREAM.INFO.SITE", "", "cluster"), "leader"))
            .size == strlen("\"a\""));
    return (size_t)(name.bytes[1] - 'a');
}

static struct nats_text header_of(const struct nats_frame *frame, const char *label)
{
    const char *found = memmem(frame->headers.bytes, frame->headers.size, label, strlen(label));

    assert_non_null(found);
    found += strlen(label);
    return (struct nats_text){found, strcspn(found, "\r")};
}

/* Reads on from message `index` with a new consumer, and returns how far that came. */
static uint64_t read_from(struct cluster *cluster, struct payloads *payloads, uint64_t index,
                          uint64_t count)
{
    const unsigned name = cluster->requests;
    struct nats_frame frame = {0};
    char api[64];
    char json[256];

    snprintf(api, sizeof api, "CONSUMER.DURABLE.CREATE.SITE.check%u", name);
    snprintf(json, sizeof json,
             "{\"stream_name\":\"SITE\",\"config\":{\"durable_name\":\"check%u\","
             "\"ack_policy\":\"none\",\"deliver_policy\":\"by_start_sequence\","
             "\"opt_start_seq\":%llu}}",
             name, (unsigned long long)index + 1);
    request(cluster, api, json, "config");
    snprintf(api, sizeof api, "CONSUMER.MSG.NEXT.SITE.check%u", name);
    snprintf(json, sizeof json, "{\"batch\":%d}", PULL_MESSAGES);
    for (const uint64_t first = index; index < count; index++) {
        if (((index - first) % PULL_MESSAGES == 0 && !send_request(cluster, api, json)) ||
            !next_message(cluster, ANSWER_MS, &frame) ||
            !nats_text_is(frame.subject, "site.alarms")) {
            break;
        }
        payloads_receive(payloads, header_of(&frame, "\nWeir-Key: "),
                         header_of(&frame, "\nNats-Msg-Id: "), frame.text);
    }
    hang_up(cluster);
    return index;
}

/* A cluster that has lost a node may leave a pull unanswered while it elects a leader. */
void cluster_read_back(struct cluster *cluster, struct payloads *payloads)
{
    const uint64_t count = cluster_stream_messages(cluster);
    uint64_t index = 0;

    assert_eventually((index = read_from(cluster, payloads, index, count)) == count);
}
