#!/bin/sh
# consume --until and --last.
# shellcheck source=tests/weirctl/harness.sh
. "$(dirname "$0")/harness.sh"

# Message N has the value N and is from N seconds past 1970. Odd and even ones share a key.
make_timed_topic() {
    weirctl create s t "$@"
    awk 'BEGIN { for (n = 1; n <= 9; n++)
        printf "{\"timestamp_ns\":%de9,\"partition\":%d,\"key\":%d,\"value\":%d}\n", n, n % 3, n % 2, n
    }' >in
}

second() {
    echo "1970-01-01T00:00:0$1"
}

test_until_ends_where_since_starts() {
    make_timed_topic
    weirctl produce s t --json <in
    prints '1 2 3' consume s t --until "$(second 4)"
    prints '4 5' consume s t --since "$(second 4)" --until "$(second 6)"
    prints '' consume s t --since "$(second 6)" --until "$(second 4)"
    prints '' consume s t --until 1970-01-01
    prints '1 2 3 4 5 6 7 8 9' consume s t --until 1h
    prints '1 2' consume s t --group g --until "$(second 3)"
    prints '3 4' consume s t --group g --count 2
}

test_last_stays_within_the_other_bounds() {
    make_timed_topic
    prints '' consume s t --last 3
    weirctl produce s t --json <in
    prints '7 8 9' consume s t --last 3
    prints '1 2 3 4 5 6 7 8 9' consume s t --last 100
    prints '6 8' consume s t --last 2 --key 0
    prints '3 4' consume s t --last 2 --until "$(second 5)"
    prints '8 9' consume s t --last 5 --since "$(second 8)"
    prints '8 9' consume s t --last 5 --from 7
    prints '' consume s t --last 5 --from end
    prints '8 9' consume s t --last 2 --follow --count 2
    prints 7 consume s t --last 3 --count 1 --group g
    prints '8 9' consume s t --group g
}

test_last_takes_the_newest_of_all_partitions() {
    make_timed_topic --partitions 4
    weirctl produce s t --json --keep-partition <in
    same "$(weirctl consume s t --last 4 | sort | paste -s -d ' ')" '6 7 8 9'
    same "$(weirctl consume s t --until "$(second 5)" | sort | paste -s -d ' ')" '1 2 3 4'
    prints '4 7' consume s t --last 2 --partition 1
}

test_last_counts_messages_and_not_gaps() {
    weirctl create s t --max-bytes 1M --when-full fair
    flood 30000 | weirctl produce s t -K :
    weirctl consume s t >all 2>/dev/null
    count=$(($(wc -l <all)))
    for last in 1 65 $((count - 100)) $((count - 1)) $count $((count + 1)); do
        exits 0 consume s t --last "$last"
        tail -n "$last" all | cmp - out
    done
    prints "$(numbers 1 1)" consume s t --last 1 --key quiet1
}

# The search has sped up over the other key, and then meets more messages than it holds at once.
test_last_finds_many_packed_messages_behind_many_others() {
    weirctl create s t --compress --segment-bytes 256K
    awk 'BEGIN { for (n = 1; n <= 110000; n++) print (n <= 44000 ? "early" : "late") ":" n }' |
        weirctl produce s t -K :
    exits 0 consume s t --key early --last 40000
    awk 'BEGIN { for (n = 4001; n <= 44000; n++) print n }' | cmp - out
}

run_tests "$@"
