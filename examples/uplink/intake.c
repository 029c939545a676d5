#include "intake.h"

#include <string.h>

#include "sink.h"

int intake_open(struct intake *intake, struct weir_bus *bus, const char *topic, uint64_t ring_bytes,
                struct weir_error *error)
{
    const struct weir_producer_options options = {
        .size = sizeof options, .ring_bytes = ring_bytes, .name = "uplink"};

    for (size_t index = 0; index < intake->inlet_count; index++) {
        if (strcmp(intake->inlets[index].topic, topic) == 0) {
            return (int)index;
        }
    }
    struct inlet *inlet = &intake->inlets[intake->inlet_count];
    const int result = weir_producer_open(bus, topic, &options, &inlet->producer, error);

    if (result < 0) {
        return result;
    }
    inlet->topic = topic;
    inlet->fd = weir_producer_fd(inlet->producer, error);
    intake->inlet_count++;
    return inlet->fd < 0 ? inlet->fd : (int)intake->inlet_count - 1;
}

int intake_publish(struct intake *intake, size_t inlet, const struct weir_envelope *envelope,
                   const void *value, size_t value_size, struct weir_error *error)
{
    const int result =
        weir_producer_send(intake->inlets[inlet].producer, envelope, value, value_size, 0, error);

    intake->inlets[inlet].accepted += result == WEIR_OK;
    return result;
}

void intake_owe(struct intake *intake, size_t inlet, uint16_t id)
{
    const uint64_t count = intake->inlets[inlet].accepted;

    intake->inlets[inlet].awaited = count;
    intake->debts[(intake->first_debt + intake->debt_count++) % INTAKE_MOST_OWED] =
        (struct debt){.count = count, .inlet = (uint16_t)inlet, .id = id};
}

int intake_review(struct intake *intake, struct weir_error *error)
{
    int failure = WEIR_OK;

    for (struct inlet *inlet = intake->inlets; inlet < intake->inlets + intake->inlet_count;
         inlet++) {
        struct weir_receipt receipt = {.size = sizeof receipt};
        const int result = weir_producer_receipt(
            inlet->producer, inlet->awaited > inlet->asked ? WEIR_RECEIPT_SYNC : 0, &receipt,
            failure < 0 ? NULL : error);

        inlet->asked = result < 0 ? inlet->asked : inlet->awaited;
        inlet->durable = receipt.durable;
        failure = failure < 0 ? failure : result;
    }
    return failure;
}

bool intake_settle(struct intake *intake, uint16_t *id)
{
    const struct debt *debt = &intake->debts[intake->first_debt];

    if (intake->debt_count == 0 || intake->inlets[debt->inlet].durable < debt->count) {
        return false;
    }
    *id = debt->id;
    intake->first_debt = (intake->first_debt + 1) % INTAKE_MOST_OWED;
    intake->debt_count--;
    return true;
}

size_t intake_interest(const struct intake *intake, struct pollfd *watched)
{
    for (size_t index = 0; index < intake->inlet_count; index++) {
        watched[index] = (struct pollfd){.fd = intake->inlets[index].fd, .events = POLLIN};
    }
    return intake->inlet_count;
}

void intake_flush(struct intake *intake, int64_t timeout_ns)
{
    const int64_t deadline_ns = sink_deadline(timeout_ns);

    for (size_t index = 0; index < intake->inlet_count; index++) {
        const int64_t left_ns = deadline_ns - monotonic_ns();

        weir_producer_flush(intake->inlets[index].producer, WEIR_LEVEL_DURABLE,
                            left_ns > 0 ? left_ns : 0, NULL);
    }
}

void intake_close(struct intake *intake)
{
    while (intake->inlet_count > 0) {
        weir_producer_close(intake->inlets[--intake->inlet_count].producer, NULL);
    }
}
