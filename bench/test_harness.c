/* The harness measures what it says, and a system that cheats does not get a figure. */
#include "harness/flow.h"
#include "harness/sheet.h"
#include "harness/trial.h"
#include "model/network.h"
#include "systems/systems.h"

#include <stdlib.h>

#define EXPECT(condition) expect(condition, #condition, __func__)
#define MESSAGES 100
#define MESSAGE_BYTES 200
#define VICTIM 40

enum fault {
    NO_FAULT,
    LOSES,
    DOUBLES,
    GARBLES
};

static void expect(bool holds, const char *condition, const char *test)
{
    if (!holds) {
        fail("%s: not so that %s", test, condition);
    }
}

static enum fault fault;

/* Makes the messages up, with the fault. */
static void receive_with_fault(void *state, uint32_t group, struct checker *checker)
{
    (void)state;
    (void)group;
    for (uint64_t sequence = 0; sequence < MESSAGES; sequence++) {
        const enum fault now = sequence == VICTIM ? fault : NO_FAULT;
        unsigned char value[MESSAGE_BYTES];
        payload_write(value, sizeof value,
                      &(struct stamp){.sequence = sequence, .is_last = sequence == MESSAGES - 1});
        if (now == GARBLES) {
            value[2 * CACHE_LINE]++;
        }
        for (int copies = 1 - (now == LOSES) + (now == DOUBLES); copies > 0; copies--) {
            checker_take(checker, 0, value, sizeof value);
        }
    }
}

static void run_flow(void *context, const char *directory)
{
    (void)context;
    const struct transport transport = {
        .name = "a faulty system", .send = pacing_transport.send, .receive = receive_with_fault};
    const struct workload workload = {.message_bytes = MESSAGE_BYTES,
                                      .producers = 1,
                                      .groups = 1,
                                      .partitions = 1,
                                      .messages = MESSAGES};
    struct outcome outcome;
    flow_run(&transport, &workload, directory, &outcome);
}

static void lost_doubled_and_garbled_messages_fail_the_run(const char *directory)
{
    for (fault = NO_FAULT; fault <= GARBLES; fault++) {
        EXPECT(trial_supervise(directory, run_flow, NULL) == (fault == NO_FAULT ? 0 : 1));
    }
}

static void percentiles_err_upwards_by_under_a_hundredth(void)
{
    for (int64_t span = 1; span < 100 * SECOND; span += span / 2 + 1) {
        struct histogram histogram = {0};
        for (int index = 0; index < 10000; index++) {
            histogram_add(&histogram, index < 9994 ? 0 : span);
        }
        const int64_t tail = histogram_percentile(&histogram, 99.95);
        EXPECT(histogram_percentile(&histogram, 99.9) == 0);
        EXPECT(tail >= span && tail <= span + span / 100);
    }
}

static void bars_judge_the_ratio_of_medians(void)
{
    static const double samples[][2] = {{9, 1}, {2, 2}, {4, 8}};
    struct sheet sheet = {0};
    struct verdict verdict = {0};
    for (size_t round = 0; round < COUNT_OF(samples); round++) {
        sheet_add(&sheet, "ours", "", samples[round][0]);
        sheet_add(&sheet, "theirs", "", samples[round][1]);
    }
    EXPECT(sheet_judge(&sheet, &(struct bar){"ours", "theirs", AT_LEAST, 2}, &verdict));
    EXPECT(verdict.is_met && verdict.spread.least == 0.5 && verdict.spread.most == 9);
    EXPECT(sheet_judge(&sheet, &(struct bar){"ours", "theirs", UNDER, 2}, &verdict));
    EXPECT(!verdict.is_met);
    EXPECT(!sheet_judge(&sheet, &(struct bar){"ours", "absent", AT_LEAST, 2}, &verdict));
    sheet_free(&sheet);
}

static void packets_queue_on_a_shared_link_and_are_reassembled(void)
{
    /* A byte takes a microsecond. Both transfers are three packets, and share the last link. */
    struct network *network = network_open(
        (struct links){.nodes = 3, .mbps = 8, .packet_bytes = 100, .delay_ns = 7 * MICROSECOND});
    unsigned char bytes[300];
    for (size_t index = 0; index < sizeof bytes; index++) {
        bytes[index] = (unsigned char)index;
    }
    network_send(network, 0, 2, 0, bytes, sizeof bytes, 0);
    network_send(network, 1, 2, 1, bytes, sizeof bytes, MICROSECOND);
    size_t done = 0;
    for (int64_t due_ns; (due_ns = network_due(network)) != INT64_MAX;) {
        struct transfer *transfer = network_step(network);
        if (transfer != NULL) {
            EXPECT(transfer->tag == done && memcmp(transfer->assembled, bytes, sizeof bytes) == 0);
            EXPECT(due_ns == (done == 0 ? 614 : 714) * MICROSECOND);
            done++;
            free(transfer);
        }
    }
    EXPECT(done == 2);
    network_close(network);
}

int main(int count, char **arguments)
{
    percentiles_err_upwards_by_under_a_hundredth();
    bars_judge_the_ratio_of_medians();
    packets_queue_on_a_shared_link_and_are_reassembled();
    lost_doubled_and_garbled_messages_fail_the_run(count > 1 ? arguments[1] : ".");
    return EXIT_SUCCESS;
}
