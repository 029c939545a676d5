#!/bin/sh
# Ids, deadlines and requeue.
# shellcheck source=tests/weirctl/harness.sh
. "$(dirname "$0")/harness.sh"

# letters TOPIC prints a dead letter from that topic for each line of its input.
letters() {
    sed "s/.*/{\"headers\":{\"weir.topic\":\"$1\"},\"value\":\"&\"}/"
}

test_dedup_is_set_shown_and_kept_by_other_changes() {
    weirctl create s t --dedup 100
    weirctl topic s set t --priority 1
    same "$(weirctl topic s list --json | field dedup_ids)" 100
    same "$(weirctl topic s list | awk '{ printf "%s ", $(NF - (NR == 1 ? 3 : 4)) }')" 'DEDUP 100 '
    weirctl topic s set t --dedup 0
    same "$(weirctl stat s --json | field dedup_ids)" 0
    exits 2 topic s set t --dedup -1
    exits 2 create s u --dedup 16777217
    exits 1 create s u --dedup 16777216 --partitions 2
}

test_repeats_are_dropped_and_counted() {
    weirctl create s t --dedup 100 --partitions 4
    printf '{"dedup_id":%s,"value":"v"}\n' '"a"' 7 '"a"' null >in
    exits 0 produce s t --json <in
    has err '1 duplicate was dropped'
    exits 0 produce s t --json <in
    has err '3 duplicates were dropped'
    prints 'v v v v' consume s t
    same "$(weirctl stat s --json | field duplicates)" 4
    same "$(weirctl stat s | awk '$1 == "TOPIC" || $1 == "t" { printf "%s ", $(NF - 1) }')" \
        'DUPLICATES 4 '
}

test_ids_and_deadlines_survive_a_copy() {
    weirctl create s t
    weirctl create s u
    cat >in <<END
{"key":"a","dedup_id":"caf\u00e9","ttl_ms":3600000,"value":"1"}
{"key":"b","dedup_id_base64":"/wA=","delete":true}
{"key":"c","dedup_id":"$(printf '%0255d' 0)","ttl_ms":9223372036854,"value":"3"}
END
    weirctl produce s t --json <in
    weirctl consume s t --json | tee first | weirctl produce s u --json
    exits 0 consume s u --json
    has out '"dedup_id_base64":"/wA=","delete":true'
    strip='s/.*"key"/"key"/; s/"ttl_ms":[0-9]*/"ttl_ms"/'
    same "$(sed "$strip" out)" "$(sed "$strip" first)"
    left=$(weirctl get s u a --json | field ttl_ms)
    [ "$left" -gt 1800000 ] || fail "$left ms are left"
    [ "$left" -lt 3600000 ] || fail "the deadline started anew"
}

test_message_past_its_deadline_is_a_gap() {
    weirctl create s t
    echo '{"ttl_ms":1,"value":"late"}' | weirctl produce s t --json
    sleep 0.1
    exits 0 consume s t --json
    has out '"count":1,"reason":"expired"'
}

test_bad_ids_and_deadlines_name_their_field() {
    weirctl create s t
    for id in '""' "\"$(printf '%0256d' 0)\""; do
        echo "{\"dedup_id\":$id,\"value\":1}" | exits 1 produce s t --json
        has err '"dedup_id" is'
    done
    for ttl in 0 -1 1.5 '"5s"' true 9223372036855 1e30; do
        echo "{\"ttl_ms\":$ttl,\"value\":1}" | exits 1 produce s t --json
        has err '"ttl_ms" must be a whole number from 1'
    done
    echo '{"dedup_id":"a","dedup_id_base64":"YQ==","value":1}' | exits 1 produce s t --json
    has err 'given twice'
    prints '' consume s t
}

test_letters_that_must_not_be_sent_are_reported_once() {
    weirctl create s t
    weirctl create s dead
    weirctl produce s dead --json <<'END'
{"value":"stray"}
{"headers":{"weir.topic":"t","weir.cut":"900"},"value":"cut"}
{"headers":{"weir.topic":"gone"},"value":"homeless"}
{"headers":{"weir.topic":"../t"},"value":"misnamed"}
{"headers":{"weir.topic":"t","weir.expires":"1700000000000000000"},"value":"late"}
{"headers":{"weir.topic":"t","weir.expires":"soon"},"value":"vague"}
{"headers":{"weir.topic":"dead"},"value":"circular"}
{"headers":{"weir.topic":"t","weir.expires":"9223372036854775807"},"value":"good"}
END
    prints '1 requeued, 0 duplicates, 7 not sent' requeue s dead
    has err 'dead/0 offset 0 is not sent: no header weir.topic'
    has err 'offset 1 is not sent: it was cut short'
    has err '"gone"'
    has err 'offset 4 is not sent: its deadline has passed'
    prints good consume s t
    prints '0 requeued, 0 duplicates, 0 not sent' requeue s dead

    weirctl create s gone
    weirctl topic s set t --dedup 10
    weirctl group s reset weirctl.requeue dead
    weirctl requeue s dead >out 2>err
    prints homeless consume s gone
    exits 1 requeue s absent
    exits 2 requeue s .dead
}

test_letters_that_are_sent_again_are_duplicates() {
    weirctl create s t --dedup 10
    weirctl create s dead
    numbers 1 3 | letters t | weirctl produce s dead --json
    prints '3 requeued, 0 duplicates, 0 not sent' requeue s dead
    numbers 4 4 | letters t | weirctl produce s dead --json
    weirctl group s reset weirctl.requeue dead
    prints '1 requeued, 3 duplicates, 0 not sent' requeue s dead
}

test_full_target_stops_the_run_and_the_next_goes_on_there() {
    weirctl create s t --max-bytes 256K
    weirctl create s dead
    numbers 1 5000 >in
    letters t <in | weirctl produce s dead --json
    exits 1 requeue s dead
    has err "stopped before dead/0 offset $(($(weirctl consume s t | wc -l))):"
    weirctl topic s set t --max-bytes 0
    exits 0 requeue s dead
    weirctl consume s t | cmp - in
}

test_letters_of_any_size_reach_many_topics_in_order() {
    weirctl create s dead
    for topic in $(seq 18); do
        weirctl create s "t$topic"
    done
    { echo small && printf '%03000000d\n' 0 && echo last; } >in
    {
        for topic in $(seq 18) $(seq 18); do
            echo "$topic" | letters "t$topic"
        done
        letters t1 <in
    } | weirctl produce s dead --json --ring-bytes 8M
    prints '39 requeued, 0 duplicates, 0 not sent' requeue s dead
    prints '18 18' consume s t18
    weirctl consume s t1 --from 2 | cmp - in
}

run_tests "$@"
