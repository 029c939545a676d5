#!/bin/sh
# A reader whose looks at the directory are slowed by strace, so that segments retire between them.
# shellcheck source=tests/weirctl/harness.sh
. "$(dirname "$0")/harness.sh"

# slowly COMMAND...
slowly() {
    calls=getdents64,%%stat
    strace -f -o /dev/null -e trace=$calls -e inject=$calls:delay_exit=1000 "$@"
}

slowly true 2>/dev/null || skip 'this needs strace, and leave to trace a child'

test_segment_retired_just_after_it_is_listed_is_evicted_and_not_damaged() {
    weirctl create s t --max-bytes 1M --segment-bytes 128K --when-full drop-oldest
    yes "$(numbers 1 1)" | "$WEIRCTL" produce s t 2>/dev/null &
    producer=$!
    trap 'kill $producer; wait' EXIT
    slowly "$WEIRCTL" consume s t --follow --json | grep -m 20 '"gap"' >gaps
    same "$(grep -c '"reason":"evicted"' gaps)" 20
}

run_tests "$@"
