/* The three opens that take a bus. The layers that do the work know only its balancer. */
#include "consumer/consumer.h"
#include "producer/producer.h"
#include "relay/relay.h"

int weir_producer_open(struct weir_bus *bus, const char *topic,
                       const struct weir_producer_options *options, struct weir_producer **producer,
                       struct weir_error *error)
{
    return weir_producer_create(weir_bus_balancer(bus), topic, options, producer, error);
}

int weir_consumer_open(struct weir_bus *bus, const char *const *topics, size_t topic_count,
                       const struct weir_consumer_options *options, struct weir_consumer **consumer,
                       struct weir_error *error)
{
    return weir_consumer_create(weir_bus_balancer(bus), topics, topic_count, options, consumer,
                                error);
}

int weir_relay_open(struct weir_bus *bus, const char *const *topics, size_t topic_count,
                    const struct weir_relay_options *options, struct weir_relay **relay,
                    struct weir_error *error)
{
    return weir_relay_create(weir_bus_balancer(bus), topics, topic_count, options, relay, error);
}
