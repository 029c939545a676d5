#!/bin/sh
# uplink, which UPLINK names, on a topic that weirctl has flooded.
# shellcheck source=tests/weirctl/harness.sh
. "$(dirname "$0")/harness.sh"

test_shed_topic_is_forwarded_to_its_end_with_few_complaints() {
    weirctl create s t --max-bytes 1M --when-full fair
    weirctl group s reset relay t
    flood 20000 | weirctl produce s t -K :
    echo '{"key":"quiet1","delete":true}' | weirctl produce s t --json
    "${UPLINK:?}" s t -K : -- cat >out 2>err
    same "$(grep -c '^quiet' out)" 201
    same "$(tail -n 1 out)" quiet1:
    forwarded=$(($(wc -l <out)))
    has err "$forwarded forwarded, 0 retries, 0 dead-lettered, $((20001 - forwarded)) lost, 0 left"
    same $(($(wc -l <err))) 22
}

test_uplink_that_follows_serves_the_socket_and_outlasts_a_lull() {
    weirctl create s t
    start uplink "${UPLINK:?}" s t --follow --give-up 200ms -- cat
    eventually [ -S s/control.sock ]
    sleep 0.5
    seq 1 3 | weirctl produce s t
    eventually grep -qx 3 uplink.out
    finish uplink TERM 0
    has uplink.err '3 forwarded, 0 retries, 0 dead-lettered, 0 lost, 0 left'
}

run_tests "$@"
