#!/bin/sh
# Usage: test_floods.sh ALARM_STORM
# A few devices flood during an outage, under each policy. And folding hides no escalation.
. "$(dirname "$0")/harness.sh"

# About 2,000 quiet alarms and 29,000 of the flood, which is twice the budget.
flood() {
    rehearse --duration 1s --speed full --rate 2000 --devices 2000 --flooders 3 --outage \
        --budget 4M --sink-rate 0 --critical 0 "$@"
    holds "$(figure quiet_alarms) + $(figure flood_alarms) == 31400"
    holds "$(figure quiet_alarms) > 1800 && $(figure quiet_alarms) < 2200"
    holds "$(figure quiet_alarms_lost) + $(figure flood_alarms_lost) ==
        $(figure refused) + $(figure lost analysis)"
}

a_rejecting_topic_refuses_the_quiet_devices_too() {
    flood --when-full reject
    holds "$(figure refused) > 0 && $(figure lost analysis) == 0"
    holds "$(figure quiet_devices_silenced) > 0 && $(figure flooders_without_newest) == 3"
}

a_dropping_topic_loses_their_only_alarms() {
    flood --when-full drop-oldest
    holds "$(figure quiet_devices_silenced) > 0 && $(figure peak_saved_bytes) == 0"
}

a_fair_topic_takes_only_from_the_flooders() {
    flood --when-full fair
    holds "$(figure flood_alarms_lost) > 0 && $(figure flooders_without_newest) == 0"
    holds "$(figure quiet_alarms_lost) == 0 && $(figure quiet_devices_with_loss) == 0"
}

packing_holds_what_would_be_refused() {
    flood --when-full reject --compress
    all_arrived 31400
    holds "$(figure peak_saved_bytes) > $(figure budget_bytes)"
}

summaries_and_gaps_add_up() {
    flood --when-full fair --fold 1h --major 1
    holds "$(figure folded analysis) > 0 && $(figure quiet_alarms_lost) == 0"
}

an_outage_ends_although_the_critical_topic_is_full() {
    rehearse --duration 200ms --speed full --outage --budget 1M --critical 100 --sink-rate 0
    holds "$(figure refused) > 0 && $(figure published) + $(figure refused) == 7400"
    has out '"flood":null'
}

# The program's own check fails a run in which a summary hid a major alarm.
no_escalation_is_folded_away() {
    for folding in '--fold 1h' '--catch-up 20'; do
        # shellcheck disable=SC2086 # Each entry is several arguments.
        rehearse --duration 200ms --speed full --devices 50 --major 5 --outage $folding
        holds "$(figure folded analysis) > 0"
    done
}

the_report_says_what_was_lost_and_saved() {
    exits 0 --duration 1s --speed full --rate 2000 --flooders 3 --outage --budget 4M \
        --sink-rate 0 --when-full fair --compress --report report.html
    for file in out report.html; do
        has $file 'Quiet devices: 0 of their'
        has $file 'Packing saved up to'
    done
    has report.html 'saved by packing'
}

run_scenarios \
    a_rejecting_topic_refuses_the_quiet_devices_too \
    a_dropping_topic_loses_their_only_alarms \
    a_fair_topic_takes_only_from_the_flooders \
    packing_holds_what_would_be_refused \
    summaries_and_gaps_add_up \
    an_outage_ends_although_the_critical_topic_is_full \
    no_escalation_is_folded_away \
    the_report_says_what_was_lost_and_saved
