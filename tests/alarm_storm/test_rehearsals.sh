#!/bin/sh
# Usage: test_rehearsals.sh ALARM_STORM
# Runs the program as a user would.
. "$(dirname "$0")/harness.sh"

printf '%s\n' alarm_id,device_id,start_timestamp 1,a,0 1,a,1 1,a,2 2,a,2 1,b,3 1,a,900 >small.csv

# A second of the fleet is 37,000 alarms, or about 11 MiB of log.
fleet() {
    rehearse --duration 1s --speed full "$@"
}

the_fleet_arrives_whole() {
    if [ "${WEIR_LONG:-0}" = 1 ]; then
        rehearse
        all_arrived 370000
    fi
    fleet --sink-rate 0
    all_arrived 37000
    holds "$(figure devices) == 100000 && $(figure critical) > 0"
}

a_small_budget_drops_routine_alarms_and_counts_them() {
    fleet --budget 1M --sink-rate 1000
    holds "$(figure lost analysis) > 0 && $(figure gaps analysis) > 0"
    holds "$(figure peak_disk_bytes) <= 1048576"
}

a_small_budget_that_rejects_loses_nothing() {
    fleet --budget 2M --when-full reject --sink-rate 0
    all_arrived 37000
}

a_long_window_closes_early_when_the_log_needs_the_room() {
    fleet --budget 2M --when-full reject --devices 100 --fold 1h
    holds "$(figure folded analysis) > 0 && $(figure lost analysis) == 0"
}

catching_up_folds_the_backlog() {
    fleet --devices 5 --sink-rate 300 --catch-up 20
    holds "$(figure folded analysis) > 0 && $(figure lost analysis) == 0"
}

# a/1 comes at 0, its repeats at 1 and 2 as one summary, and the one at 900 in a window of its own.
a_trace_is_folded_by_device_and_kind_in_its_own_time() {
    rehearse --trace small.csv --critical 0 --fold 5m
    holds "$(figure delivered analysis) == 5 && $(figure folded analysis) == 1"
}

critical_alarms_are_never_folded() {
    rehearse --trace small.csv --critical 100 --fold 5m
    all_arrived 6
    holds "$(figure critical) == 6"
}

a_paced_trace_is_never_early() {
    rehearse --trace - --speed 9000 <small.csv
    all_arrived 6
    holds "$(figure elapsed_ns) >= 100000000"
}

the_report_stands_alone_and_keeps_text_as_text() {
    cp small.csv '<b>&.csv'
    exits 0 --trace '<b>&.csv' --report report.html
    has out 'OK: both groups'
    has report.html '<code>&#60;b&#62;&#38;.csv</code>'
    holds "$(grep -c '<svg' report.html) == 4"
    ! grep -Eq 'nan|inf|<script|href=|src=' report.html || fail "the page is not sound"
}

nothing_of_the_users_is_overwritten() {
    cp small.csv copy.csv
    exits 1 --trace copy.csv --report ./copy.csv
    cmp -s small.csv copy.csv || fail "the trace was changed"
    exits 0 --trace small.csv --store kept
    exits 1 --trace small.csv --store kept
    has err 'cannot make a new store'
}

a_bad_file_is_named_with_its_line_and_cause() {
    printf 'alarm_id,device_id,start_timestamp\n1,2,\033[31m\n' >bad.csv
    exits 1 --json --trace bad.csv
    has err 'bad.csv: line 2: start_timestamp "\x1b[31m" is not a time'
    [ ! -s out ] || fail "there was output"
    exits 1 --trace missing.csv
    has err 'missing.csv: No such file'
    exits 1 --report missing/report.html
    has err 'cannot write the report'
}

wrong_usage_names_the_option() {
    for words in '--budget 12parsecs' '--budget 4K' '--fold 5' '--speed -1' '--speed nan' \
        '--critical 101' '--devices 0' '--sink-rate fast' '--when-full maybe' '--rate 5 --trace x' \
        '--flooders 5 --devices 5' '--flooders 5 --storm-rate 1' '--flooders 5 --trace x' \
        '--major 101' --trace --unknown stray; do
        # shellcheck disable=SC2086 # Each entry is several arguments.
        exits 2 $words
        has err "${words%% *}"
    done
    exits 0 --help
    has out 'Usage: alarm_storm'
}

a_signal_ends_the_run_and_removes_its_store() {
    "$program" --duration 1h --json >out 2>err &
    child=$!
    while [ -z "$(ls stores)" ] && kill -0 "$child"; do
        sleep 0.05
    done
    kill "$child"
    ! wait "$child" || fail "an interrupted run passed"
    has out '{"ok":false,"verdict":"Interrupted'
    [ -z "$(ls stores)" ] || fail "a store was left behind"
}

run_scenarios \
    the_fleet_arrives_whole \
    a_small_budget_drops_routine_alarms_and_counts_them \
    a_small_budget_that_rejects_loses_nothing \
    a_long_window_closes_early_when_the_log_needs_the_room \
    catching_up_folds_the_backlog \
    a_trace_is_folded_by_device_and_kind_in_its_own_time \
    critical_alarms_are_never_folded \
    a_paced_trace_is_never_early \
    the_report_stands_alone_and_keeps_text_as_text \
    nothing_of_the_users_is_overwritten \
    a_bad_file_is_named_with_its_line_and_cause \
    wrong_usage_names_the_option \
    a_signal_ends_the_run_and_removes_its_store
