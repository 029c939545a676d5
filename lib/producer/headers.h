/* What an envelope puts between a message's key and its value: the extras, then the headers. */
#ifndef WEIR_PRODUCER_HEADERS_H
#define WEIR_PRODUCER_HEADERS_H

#include "producer/producer.h"

/* Checks them, and returns the bytes that they take. */
int weir_headers_measure(const struct weir_envelope *envelope, struct weir_error *error);

void weir_headers_write(const struct weir_producer *producer, const struct weir_envelope *envelope,
                        uint8_t *out);

#endif
