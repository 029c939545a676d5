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

run_tests "$@"
