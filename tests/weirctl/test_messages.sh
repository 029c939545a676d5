#!/bin/sh
# produce and consume.
# shellcheck source=tests/weirctl/harness.sh
. "$(dirname "$0")/harness.sh"

test_bytes_pass_unchanged_and_the_last_line_needs_no_newline() {
    weirctl create s t
    printf 'a\r\n\n\000\377\033[2J\nlast' >in
    weirctl produce s t <in
    echo >>in
    weirctl consume s t | cmp - in
}

test_key_ends_at_the_first_delimiter_and_picks_kafkas_partition() {
    weirctl create s t --partitions 10
    printf 'kafka\ta\tb\n' | weirctl produce s t -K '\t'
    exits 0 consume s t --json --partition 0
    has out '"key":"kafka","value":"a\tb"}'
    printf '::empty\nnone\n' | weirctl produce s t -K:: --partition 4
    prints '=empty none' consume s t --partition 4 -K =
    prints empty consume s t --key ''
}

test_any_message_survives_a_trip_through_json() {
    cat >in <<'END'
{"timestamp_ns":1700000000123456789,"key":null,"value":""}
{"timestamp_ns":-5,"key":"","value":"\u0000\n\"\\\u001b\u009b é"}
{"timestamp_ns":7,"key_base64":"/wA=","value_base64":"wyg="}
{"timestamp_ns":8,"key":"k","headers":[{"name":"a","value":""},{"name_base64":"/w==","value_base64":"gA=="},{"name":"a","value":"2"}],"value":"v"}
END
    weirctl create s t
    weirctl create copy t
    weirctl produce s t --json <in
    weirctl consume s t --json | weirctl produce copy t --json
    weirctl consume copy t --json | sed 's/"topic".*"offset":[0-9]*,//; s/"id":"[0-9a-f]*",//' >back
    cmp in back
}

test_largest_message_survives_its_sixfold_spelling() {
    weirctl create s t
    weirctl create copy t
    head -c 1048576 /dev/zero >in
    echo >>in
    weirctl produce s t <in
    weirctl consume s t --json | weirctl produce copy t --json
    weirctl consume copy t | cmp - in
}

test_json_partition_is_kept_without_a_key_or_on_request() {
    weirctl create s t --partitions 10
    echo '{"partition":13,"value":"keyless"}' | weirctl produce s t --json
    echo '{"partition":3,"key":"kafka","value":"hashed"}' | weirctl produce s t --json
    echo '{"partition":3,"key":"kafka","value":"kept"}' | weirctl produce s t --json --keep-partition
    prints 'keyless kept' consume s t --partition 3
    prints hashed consume s t --partition 0
}

test_json_as_people_save_it_gives_the_same_messages() {
    weirctl create s t
    printf '\357\273\277{"value":"a"}\r\n\r\n  \n{"gap":{"count":3}}\n{"value":"b"}' >in
    exits 0 produce s t --json <in
    has err '1 gap'
    prints 'a b' consume s t
}

test_broken_line_is_named_and_those_before_it_are_kept() {
    weirctl create s t
    printf '{"value":"a"}\n\n{"value":oops}\n{"value":"b"}\n' >in
    exits 1 produce s t --json <in
    has err 'line 3, column 10: expected a JSON value'
    has err '2 lines were accepted'
    prints a consume s t
}

test_input_past_a_limit_is_refused_with_the_limit() {
    weirctl create s t
    exits 1 produce s t </dev/zero
    has err 'line 1: longer than the limit of 8.0 MiB'
    head -c 1500000 /dev/zero >large
    exits 1 produce s t <large
    has err 1048576
    exits 0 produce s t --ring-bytes 4M <large
    same $(($(weirctl consume s t | wc -c))) 1500001
}

test_full_topic_takes_a_prefix_and_the_rest_once_a_group_has_read() {
    weirctl create s t --max-bytes 1M
    numbers 1 20000 >in
    exits 1 produce s t <in
    accepted=$(sed -n 's/^weirctl: \([0-9]*\) lines were accepted$/\1/p' err)
    [ "$accepted" -gt 1000 ]
    weirctl consume s t --group g >got
    numbers $((accepted + 1)) $((accepted + 1000)) | weirctl produce s t
    weirctl consume s t --group g >>got
    numbers 1 $((accepted + 1000)) | cmp - got
}

test_what_was_dropped_is_a_gap_unless_reading_starts_at_the_start() {
    weirctl create s t --max-bytes 1M --when-full drop-oldest
    numbers 1 30000 | weirctl produce s t
    exits 0 consume s t --json
    has out '{"gap":{"topic":"t","partition":0,"from":0,"count":'
    has out '"reason":"evicted"}}'
    lost=$(field count <out)
    exits 0 consume s t
    has err "$lost messages evicted"
    numbers $((lost + 1)) 30000 | cmp - out
    exits 0 consume s t --from start
    same "$(cat err)" ''
}

test_reading_starts_and_ends_where_it_is_told() {
    weirctl create s t
    weirctl produce s t --json <<'END'
{"timestamp_ns":1709164799000000000,"key":"x","value":"a"}
{"timestamp_ns":1709164800000000000,"key":"y","value":"b"}
{"key":"x","value":"c"}
END
    prints 'b c' consume s t --from 1
    prints '' consume s t --from end
    prints 'a b' consume s t --count 2
    prints 'b c' consume s t --since 2024-02-29
    prints c consume s t --since 2h
    prints c consume s t --key x --from=1 --count 1
    exits 1 consume s t --from 4
    has err 'past the end'
    exits 1 consume s t --partition 1
    has err 'no partition 1'
}

test_group_resumes_after_exactly_what_it_printed() {
    weirctl create s t --partitions 3
    numbers 1 1000 >in
    sed 's/.*/&:&/' in | weirctl produce s t -K :
    weirctl consume s t --group g --partition 1 --count 7 >got
    weirctl consume s t --group g --count 300 >>got
    same $(($(wc -l <got))) 307
    weirctl consume s t --group g >>got
    sort got | cmp - in
    prints '' consume s t --group g
}

test_search_for_a_key_commits_up_to_the_last_line_that_it_printed() {
    weirctl create s t
    printf 'x:a\ny:b\nx:c\ny:d\nx:e\n' | weirctl produce s t -K :
    prints b consume s t --group g --key y --count 1
    prints 'c d e' consume s t --group g
    prints 'a c' consume s t --group g --from start --key x --count 2
    prints 'd e' consume s t --group g
}

test_group_keeps_its_new_position_although_the_output_stops_short() {
    weirctl create s t
    numbers 1 20000 | weirctl produce s t
    prints '' consume s t --group g --from end
    prints '' consume s t --group g
    weirctl consume s t --group g --from start | head -n 1 >/dev/null
    same "$(weirctl consume s t --group g | tail -n 1)" "$(numbers 20000 20000)"
    weirctl consume s t --group g --from start >/dev/full 2>err || :
    prints "$(numbers 1 1)" consume s t --group g --count 1
}

test_failed_output_commits_nothing() {
    weirctl create s t
    echo a | weirctl produce s t
    if weirctl consume s t --group g >/dev/full 2>err || weirctl consume s t --group g >&- 2>>err; then
        fail 'a failed write went unreported'
    fi
    has err 'cannot write to standard output'
    prints a consume s t --group g
}

test_folded_counts_add_up_and_each_keys_last_message_arrives() {
    weirctl create s t --partitions 2
    awk 'BEGIN { for (n = 1; n <= 5000; n++) print "k" n % 5 ":" n }' | weirctl produce s t -K :
    exits 0 consume s t --fold 1h --json --group g
    same $(($(wc -l <out))) 10
    same "$(field count <out | awk '{ sum += $1 } END { print sum }')" 5000
    has out '"key":"k0","value":"5000"}'
    has out '"first_ns":'
    prints '' consume s t --group g
    prints '1 4996' consume s t --fold 1h --key k1
}

run_tests "$@"
