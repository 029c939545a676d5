/*
 * Many producers send three budgets through many partitions to a group that commits, with the
 * descriptors of a stock shell. The long form has the default budget and rings, and 1,000
 * partitions.
 */
#include <inttypes.h>
#include <sys/resource.h>

#include "fixture.h"
#include "process.h"
#include "seam.h"
#include "traffic.h"

#define PRODUCERS 64
#define MAX_PARTITIONS 1000
#define VALUE_BYTES 1000

struct sender {
    struct weir_producer *producer;
    uint64_t first;
    uint64_t count;
    pthread_t thread;
};

static void *send_all(void *context)
{
    const struct sender *sender = context;
    for (uint64_t number = sender->first; number < sender->first + sender->count; number++) {
        if (traffic_send(sender->producer, ENVELOPE(.key = &number, .key_size = sizeof number),
                         number, VALUE_BYTES, WEIR_FOREVER) < 0) {
            print_error("%s\n", why.text);
            break;
        }
    }
    return NULL;
}

static void consume_all(struct weir_consumer *consumer, uint64_t each)
{
    static uint64_t next[PRODUCERS][MAX_PARTITIONS];
    struct weir_message batch[256];
    for (uint64_t seen = 0; seen < PRODUCERS * each;) {
        int count = assert_ok(traffic_poll(consumer, batch, COUNT_OF(batch), PATIENCE_NS));
        assert_true(count > 0);
        for (int i = 0; i < count; i++, seen++) {
            uint64_t number = traffic_number(&batch[i]);
            assert_true(number / each < PRODUCERS);
            assert_true(number >= next[number / each][batch[i].partition]);
            next[number / each][batch[i].partition] = number + 1;
        }
        traffic_commit(consumer);
    }
}

static void three_budgets_pass_through_many_partitions_without_a_stall(void **state)
{
    struct fixture *fixture = *state;
    static struct sender senders[PRODUCERS];
    process_limit(RLIMIT_NOFILE, 1024);
    fixture->options.budget_bytes = quick_or_long(8, 0) * MIB;
    fixture_start(state, 0, TOPIC(.partitions = quick_or_long(24, MAX_PARTITIONS)));
    const uint64_t budget_bytes = fixture_stats(fixture).budget_bytes;
    const uint64_t each = 3 * budget_bytes / VALUE_BYTES / PRODUCERS + 1;
    struct weir_consumer *consumer = fixture_consumer(fixture, "alarms", CONSUMER(.group = "g"));
    for (size_t i = 0; i < PRODUCERS; i++) {
        senders[i] = (struct sender){.first = i * each, .count = each};
        assert_ok(weir_producer_open(fixture->bus, "alarms",
                                     PRODUCER(.ring_bytes = quick_or_long(16, 0) * KIB),
                                     &senders[i].producer, &why));
    }
    for (size_t i = 0; i < PRODUCERS; i++) {
        senders[i].thread = process_start_thread(send_all, &senders[i]);
    }
    consume_all(consumer, each);
    for (size_t i = 0; i < PRODUCERS; i++) {
        process_join(senders[i].thread);
    }
    traffic_expect_none(consumer);
    assert_ok(weir_bus_flush(fixture->bus, WEIR_LEVEL_DURABLE, PATIENCE_NS, &why));
    uint64_t disk_bytes = scratch_disk_bytes(fixture->store.text);
    print_message("%" PRIu64 " messages; %" PRIu64 " bytes of disk in a budget of %" PRIu64 "\n",
                  PRODUCERS * each, disk_bytes, budget_bytes);
    assert_in_range(disk_bytes, 0, budget_bytes);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SEAM_TEST(three_budgets_pass_through_many_partitions_without_a_stall),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
