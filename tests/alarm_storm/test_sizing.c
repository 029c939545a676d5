/* The formula in docs/storms.md gives a budget that is large enough, and not much larger. */
#include "check.h"
#include "dice.h"
#include "scratch.h"

#define KEY_BYTES 16
#define RING_BYTES (256 * KIB)

static const char *const topic = "alarms";

struct plan {
    uint32_t messages; /* the rate times the outage */
    uint32_t value_bytes;
    uint32_t partitions;
    uint32_t replicas;
};

struct rig {
    struct weir_bus *bus;
    struct weir_producer *producer;
    struct dice dice;
};

static uint64_t record_bytes(const struct plan *plan)
{
    return 48 + KEY_BYTES + (plan->value_bytes + 7) / 8 * 8;
}

static uint64_t budget_for(const struct plan *plan)
{
    return record_bytes(plan) * plan->messages * plan->replicas * 5 / 4 + RING_BYTES + 256 * KIB;
}

static void open_rig(struct rig *rig, const struct plan *plan, const char *directory)
{
    const struct path disks[] = {scratch_join(directory, "one"), scratch_join(directory, "two")};
    const char *const brokers[] = {disks[0].text, disks[1].text};
    const struct weir_bus_options store = {.size = sizeof store,
                                           .budget_bytes = budget_for(plan),
                                           .brokers = brokers,
                                           .broker_count = plan->replicas};
    const struct weir_topic_options options = {
        .size = sizeof options, .partitions = plan->partitions, .replicas = plan->replicas};
    const struct weir_producer_options ring = {.size = sizeof ring, .ring_bytes = RING_BYTES};
    assert_ok(weir_bus_open(scratch_join(directory, "store").text, &store, &rig->bus, &why));
    assert_ok(weir_topic_create(weir_bus_balancer(rig->bus), topic, &options, &why));
    assert_ok(weir_producer_open(rig->bus, topic, &ring, &rig->producer, &why));
}

/* Returns how many were accepted before the topic was full. */
static uint32_t publish(struct rig *rig, const struct plan *plan, uint32_t most)
{
    static const char value[4096];
    char key[KEY_BYTES];
    const struct weir_envelope envelope = {
        .size = sizeof envelope, .key = key, .key_size = sizeof key};
    uint32_t accepted = 0;
    for (bool has_flushed = false; accepted < most;) {
        dice_fill(&rig->dice, key, sizeof key);
        const int result =
            weir_producer_send(rig->producer, &envelope, value, plan->value_bytes, 0, &why);
        if (result == WEIR_E_FULL && has_flushed) {
            break;
        }
        has_flushed = result == WEIR_E_FULL || result == WEIR_E_AGAIN;
        assert_ok(has_flushed ? weir_bus_flush(rig->bus, WEIR_LEVEL_STORED, PATIENCE_NS, &why)
                              : result);
        accepted += result == WEIR_OK;
    }
    return accepted;
}

static void check_plan(const struct plan *plan)
{
    const struct path directory = scratch_make();
    struct rig rig = {.dice = dice_stream(plan->messages)};
    open_rig(&rig, plan, directory.text);
    /* The outage begins somewhere inside a segment, with everything before it committed. */
    const uint32_t before = dice_below(&rig.dice, plan->messages / 2);
    assert_int_equal(publish(&rig, plan, before), before);
    assert_ok(weir_bus_flush(rig.bus, WEIR_LEVEL_STORED, PATIENCE_NS, &why));
    assert_ok(weir_group_reset(weir_bus_balancer(rig.bus), "sink", topic, WEIR_ALL_PARTITIONS,
                               WEIR_SEEK_END, 0, &why));
    const uint32_t held = publish(&rig, plan, 2 * plan->messages);
    print_message("planned for %u messages, and held %u\n", plan->messages, held);
    /* The formula is for lone records, and a batched one is 24 bytes smaller. */
    assert_in_range(held, plan->messages,
                    record_bytes(plan) * plan->messages / (record_bytes(plan) - 24) * 4 / 3);
    assert_ok(weir_bus_close(rig.bus, &why));
    assert_true(scratch_disk_bytes(directory.text) <= budget_for(plan));
    scratch_remove(directory.text);
}

static void a_store_sized_by_the_formula_outlasts_its_outage(void **state)
{
    static const struct plan plans[] = {
        {4000, 200, 1, 1},  {32000, 200, 8, 1},   {16000, 200, 4, 2},   {50000, 20, 4, 1},
        {1100, 4000, 4, 1}, {200000, 200, 48, 1}, {1000000, 200, 4, 1}, {1000000, 200, 1, 2},
    };
    (void)state;
    for (size_t index = 0; index < quick_or_long(5, COUNT_OF(plans)); index++) {
        check_plan(&plans[index]);
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_store_sized_by_the_formula_outlasts_its_outage),
    };
    check_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
