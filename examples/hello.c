/* Publishes a message, then reads whatever its group has not read yet. */
#include <stdio.h>
#include <weir.h>

int main(void)
{
    const char *topic = "greetings";
    struct weir_topic_options once = {.size = sizeof once, .flags = WEIR_TOPIC_IF_MISSING};
    struct weir_consumer_options group = {.size = sizeof group, .group = "readers"};
    struct weir_bus *bus = NULL;
    struct weir_producer *producer;
    struct weir_consumer *consumer;
    struct weir_message message;
    struct weir_error error;

    int failed = weir_bus_open("hello.weir", NULL, &bus, &error) ||
                 weir_topic_create(weir_bus_balancer(bus), topic, &once, &error) ||
                 weir_producer_open(bus, topic, NULL, &producer, &error) ||
                 weir_producer_send(producer, NULL, "hello, weir", 11, WEIR_SECOND, &error) ||
                 weir_consumer_open(bus, &topic, 1, &group, &consumer, &error);
    while (!failed) {
        int count = weir_consumer_poll(consumer, &message, 1, sizeof message, 0, &error);
        if (count <= 0) {
            failed = count < 0 || weir_consumer_commit(consumer, &error);
            break;
        }
        if (message.kind == WEIR_KIND_MESSAGE) {
            printf("%.*s\n", (int)message.value_size, (const char *)message.value);
        }
    }
    if (weir_bus_close(bus, failed ? NULL : &error) || failed) {
        fprintf(stderr, "hello: %s\n", error.text);
        return 1;
    }
    return 0;
}
