#include "plan.h"

#include <inttypes.h>

#include "record.h"
#include "release.h"
#include "scheduler.h"
#include "volumes.h"

#define PICK(dice, choices) ((choices)[dice_below(dice, sizeof(choices) / sizeof((choices)[0]))])

static const uint32_t eighths[] = {0, 2, 4, 4, 6, 8};

static void describe(const struct plan *plan)
{
    record_describe("budget %" PRIu64 " KiB, %u outside brokers, up to %u replicas, %u topics, "
                    "values up to %u bytes",
                    plan->budget_bytes / KIB, plan->brokers, plan->most_replicas, plan->topic_count,
                    plan->most_value_bytes);
    record_describe("%u/8 of the topics drop, %u/8 of the crashes cut the power",
                    plan->dropping_eighths, plan->power_cut_eighths);
    record_describe("%u/8 of the topics compress, keep or are fair", plan->rewriting_eighths);
    record_describe("format 1 for %u crashes", plan->old_crashes);
    record_describe("options:%s%s%s%s%s%s%s%s%s", plan->is_threadless ? " threadless" : "",
                    plan->has_rings_outside ? " rings-outside" : "",
                    plan->has_limits ? " limits" : "", plan->has_reserves ? " reserves" : "",
                    plan->has_priorities ? " priorities" : "", plan->has_ages ? " ages" : "",
                    plan->has_ids ? " ids" : "", plan->changes_budget ? " changing-budget" : "",
                    plan->hides_power_cuts ? " hidden-cuts" : "");
}

uint64_t plan_draw_budget(struct dice *dice)
{
    static const uint64_t budgets[] = {MIB, MIB, MIB, MIB + 200 * KIB, 2 * MIB, 4 * MIB};
    return PICK(dice, budgets);
}

/* Each draw is a statement of its own, since C leaves the order within an initializer open. */
struct plan plan_draw(struct dice *dice)
{
    static const uint32_t value_sizes[] = {200, 1500, 1500, 6000, 32768};
    static const uint32_t brokers[] = {0, 0, 0, 1, 2, 2, 3, 3};
    struct plan plan = {0};
    plan.is_threadless = dice_one_in(dice, 6);
    plan.has_rings_outside = dice_one_in(dice, 4);
    plan.has_limits = dice_one_in(dice, 2);
    plan.has_reserves = dice_one_in(dice, 3);
    plan.has_priorities = dice_one_in(dice, 2);
    plan.has_ages = dice_one_in(dice, 4);
    plan.has_ids = dice_one_in(dice, 3);
    plan.changes_budget = dice_one_in(dice, 4);
    plan.hides_power_cuts = dice_one_in(dice, 12);
    plan.old_crashes = dice_one_in(dice, 3) ? 1 + dice_below(dice, 12) : 0;
    plan.power_cut_eighths = PICK(dice, eighths);
    plan.dropping_eighths = PICK(dice, eighths);
    plan.rewriting_eighths = dice_one_in(dice, 3) ? 0 : PICK(dice, eighths);
    plan.brokers = PICK(dice, brokers);
    plan.most_replicas = plan.brokers > 1 ? 1 + dice_below(dice, plan.brokers) : 1;
    plan.topic_count = 2 + dice_below(dice, LEDGER_TOPICS - 1);
    plan.most_value_bytes = PICK(dice, value_sizes);
    plan.budget_bytes = plan_draw_budget(dice);
    const uint32_t shared = (1U << (plan.topic_count - FIRST_SHARED_TOPIC)) - 1;
    for (uint32_t group = 0; group < LEDGER_GROUPS; group++) {
        const uint32_t topics = dice_one_in(dice, 2) ? shared : 1 + dice_below(dice, shared);
        plan.group_topics[group] =
            group == GROUP_PROBE ? 1U << PROBE_TOPIC : topics << FIRST_SHARED_TOPIC;
    }
    describe(&plan);
    return plan;
}

struct weir_bus_options plan_draw_bus(const struct plan *plan, struct dice *dice)
{
    static const int64_t intervals_ms[] = {10, 10, 100, 100, 1000, -1};
    static const int64_t lingers_us[] = {200, 5000, 5000, 50000};
    static const uint64_t mapped_bytes[] = {0, 0, 64 * KIB};
    static const uint32_t open_files[] = {4, 16, 128};
    struct weir_bus_options options = {.size = sizeof options};
    options.flags = (plan->is_threadless ? WEIR_OPEN_THREADLESS : 0) |
                    (dice_one_in(dice, 5) ? WEIR_OPEN_PREAD : 0);
    options.append_mode = dice_below(dice, 3);
    options.sync_interval_ns = PICK(dice, intervals_ms) * WEIR_MILLISECOND;
    options.linger_ns = PICK(dice, lingers_us) * MICROSECOND;
    options.mapped_bytes = PICK(dice, mapped_bytes);
    options.open_files = PICK(dice, open_files);
    options.ring_directory = plan->has_rings_outside ? volume_path(MEMORY_VOLUME) : NULL;
    return options;
}

static void draw_rewriting(const struct plan *plan, struct dice *dice,
                           struct weir_topic_options *options)
{
    const uint32_t part = release_is_first() ? 0 : plan->rewriting_eighths;
    options->compression = dice_below(dice, 8) < part ? WEIR_COMPRESSION_DEFLATE : 0;
    options->keep_per_key = dice_below(dice, 12) < part ? 1 + dice_below(dice, 3) : 0;
    if (dice_below(dice, 8) < part && options->when_full == WEIR_FULL_DROP_OLDEST &&
        !dice_one_in(dice, 4)) {
        options->when_full = WEIR_FULL_FAIR;
    }
}

struct weir_topic_options plan_draw_topic(const struct plan *plan, struct dice *dice)
{
    static const uint64_t segments[] = {4 * KIB, 4 * KIB, 16 * KIB, 16 * KIB, 64 * KIB, 8 * MIB};
    static const uint64_t limits[] = {0, 96 * KIB, 160 * KIB, 256 * KIB, 512 * KIB};
    static const uint64_t reserves[] = {0, 0, 64 * KIB, 96 * KIB};
    static const uint64_t ids[] = {0, 1, 40, 700};
    static const int64_t ages_ms[] = {0, 0, 20, 500, 5000};
    struct weir_topic_options options = {.size = sizeof options};
    options.partitions = 1 + dice_below(dice, LEDGER_PARTITIONS);
    options.replicas = 1 + dice_below(dice, plan->most_replicas);
    options.when_full =
        dice_below(dice, 8) < plan->dropping_eighths ? WEIR_FULL_DROP_OLDEST : WEIR_FULL_REJECT;
    options.priority = plan->has_priorities ? (int32_t)dice_below(dice, 3) - 1 : 0;
    options.segment_bytes = PICK(dice, segments);
    options.segment_messages = dice_one_in(dice, 8) ? 5 + dice_below(dice, 50) : 0;
    options.max_bytes = plan->has_limits ? PICK(dice, limits) * options.replicas : 0;
    options.reserve_bytes = plan->has_reserves ? PICK(dice, reserves) : 0;
    options.max_age_ns = plan->has_ages ? PICK(dice, ages_ms) * WEIR_MILLISECOND : 0;
    options.dedup_ids = plan->has_ids && !release_is_first() ? PICK(dice, ids) : 0;
    draw_rewriting(plan, dice, &options);
    return options;
}

void plan_trace_topic(const char *verb, const char *name, const struct weir_topic_options *options)
{
    static const char *const policies[] = {"rejects", "rejects", "drops", "is fair"};
    trial_trace("%s %s: %u partitions, %u replicas, %s, priority %d, segments of %" PRIu64
                ", limit %" PRIu64 ", reserve %" PRIu64 ", age %" PRId64
                " ms, compression %u, keeps %u, %" PRIu64 " ids",
                verb, name, options->partitions, options->replicas, policies[options->when_full],
                options->priority, options->segment_bytes, options->max_bytes,
                options->reserve_bytes, options->max_age_ns / WEIR_MILLISECOND,
                options->compression, options->keep_per_key, options->dedup_ids);
}
