#!/bin/sh
# Usage: test_real_traces.sh ALARM_STORM DIRECTORY
# Replays two recorded traces from telecom networks, which are not part of the repository.
data=$2
for trace in microwave wireless; do
    if [ ! -r "$data/$trace-alarms.csv" ]; then
        echo "skipped: $data/$trace-alarms.csv is missing"
        exit 77
    fi
done
. "$(dirname "$0")/harness.sh"

# distinct FIELDS: how many different values the trace has in those columns.
distinct() {
    sed 1d "$trace" | cut -d, -f"$1" | sort -u | wc -l
}

# With no critical alarms to overtake the rest, the order is checked across all of a device's.
reaches_both_groups_whole_and_in_order_per_device() {
    rehearse --trace "$trace" --sink-rate 0 --critical 0
    all_arrived "$rows"
    holds "$(figure devices) == $(distinct 2)"
    has out 'in order per device."'
}

nothing_is_folded_or_lost_by_default() {
    rehearse --trace "$trace"
    all_arrived "$rows"
}

# How many alarms windows of five minutes fold away: all but the first and the last of each.
foldable() {
    awk -F, 'NR > 1 {
        key = $1 "," $2
        if (!(key in opened) || $3 >= opened[key] + 300) { opened[key] = $3; seen[key] = 0 }
        if (++seen[key] > 2) folded++
    } END { print folded }' "$trace"
}

# The program compares each key's count and last alarm with what it published.
folded_counts_add_up_to_the_rows_and_each_last_message_arrives() {
    rehearse --trace "$trace" --sink-rate 0 --critical 0 --fold 5m
    holds "$(figure folded analysis) == $(foldable)"
    holds "$(figure delivered analysis) + $(figure folded analysis) == $rows"
}

for trace in "$data/microwave-alarms.csv" "$data/wireless-alarms.csv"; do
    rows=$(sed 1d "$trace" | grep -c .)
    run_scenarios \
        reaches_both_groups_whole_and_in_order_per_device \
        nothing_is_folded_or_lost_by_default \
        folded_counts_add_up_to_the_rows_and_each_last_message_arrives
done
