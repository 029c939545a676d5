/* Messages with the usual payload, whose key names a device. */
#ifndef BENCH_DEVICES_H
#define BENCH_DEVICES_H

#include "systems/bus.h"

/* As long as a name, and quicker to make. */
struct device_key {
    char prefix[12];
    uint32_t number;
};

static inline struct device_key device_key_of(uint32_t number)
{
    return (struct device_key){"device-key-", number};
}

static inline bool device_has_sent(uint32_t number, const struct weir_message *message)
{
    const struct device_key key = device_key_of(number);
    return message->key_size == sizeof key && memcmp(message->key, &key, sizeof key) == 0;
}

static inline void device_publish(struct weir_producer *producer, uint32_t number, size_t size,
                                  uint64_t sequence)
{
    const struct device_key key = device_key_of(number);
    const struct weir_envelope envelope = {
        .size = sizeof envelope, .key = &key, .key_size = sizeof key};
    bus_publish(producer, &envelope, size, &(const struct stamp){.sequence = sequence},
                WEIR_FOREVER);
}

#endif
