#!/bin/sh
# Topics that compress, keep or shed; tombstones; get and keys.
# shellcheck source=tests/weirctl/harness.sh
. "$(dirname "$0")/harness.sh"

test_options_are_shown_kept_and_turned_off() {
    weirctl create s t --compress --keep-per-key 3 --when-full fair --key-table-bytes 1M
    weirctl topic s set t --priority 1
    exits 0 stat s --json
    has out '"when_full":"fair"'
    has out '"compression":"deflate","keep_per_key":3,"key_table_bytes":1048576,'
    same "$(weirctl topic s list | awk 'END { print $4, $(NF - 3), $(NF - 2), $(NF - 1) }')" \
        'fair deflate 3 1.0'
    weirctl topic s set t --no-compress --keep-per-key 0
    exits 0 topic s list --json
    has out '"compression":"none","keep_per_key":0,"key_table_bytes":1048576,'
}

test_produce_waits_for_packing_and_the_saving_is_shown() {
    weirctl create s t --max-bytes 1M
    weirctl topic s set t --compress
    numbers 1 20000 >in
    weirctl produce s t <in
    weirctl consume s t | cmp - in
    [ "$(weirctl stat s --json | field saved_bytes)" -gt 1000000 ]
    same "$(weirctl stat s | awk '$1 == "TOPIC" || $1 == "t" { printf "%s ", $NF }')" 'SAVED MiB '
}

test_fair_topic_keeps_quiet_keys_and_its_many_gaps_are_added_up() {
    weirctl create s t --max-bytes 1M --when-full fair
    flood 20000 | weirctl produce s t -K :
    exits 0 consume s t --json
    same "$(grep -c '"key":"quiet' out)" 200
    [ "$(grep -c '"gap"' out)" -gt 50 ]
    lost=$(field count <out | awk '{ sum += $1 } END { print sum }')
    exits 0 consume s t
    same $(($(wc -l <out) + lost)) 20000
    same $(($(wc -l <err))) 21
    same "$(awk '{ sum += $(NF - 2) } END { print sum }' err)" "$lost"
    prints "$(numbers 1 1)" get s t quiet1
    prints "$(numbers 20000 20000)" get s t loud
}

test_topic_that_is_full_of_what_it_keeps_refuses_all_but_a_tombstone() {
    weirctl create s t --max-bytes 1M --keep-per-key 1 --when-full drop-oldest
    numbers 1 20000 | awk '{ print NR ":" $0 }' >in
    exits 1 produce s t -K : <in
    has err 'is full'
    prints "$(numbers 1 1)" get s t 1
    echo '{"key":"1","delete":true}' | weirctl produce s t --json
    exits 1 get s t 1
}

test_get_gives_the_newest_values_oldest_first_and_writes_nothing() {
    weirctl create s t --partitions 3 --keep-per-key 2
    printf 'k:a\nother:x\nk:b\nk:c\n:empty\n-k:dash\nblank:\n' | weirctl produce s t -K :
    before=$(digest s)
    prints c get s t k
    prints 'b c' get s t k --last 2
    prints 'a b c' get s t k --last 2147483647
    prints empty get s t ''
    prints dash get s t -- -k
    prints '' get s t blank
    same "$(weirctl get s t k --json --last 3)" "$(weirctl consume s t --json --key k)"
    exits 1 get s t "$(printf 'no\033[2J')"
    has err "no value for the key 'no\\x1b[2J'"
    [ ! -s out ]
    exits 1 get s missing k
    exits 0 keys s t
    same "$(digest s)" "$before"
}

test_tombstone_deletes_shows_and_survives_a_trip_through_json() {
    weirctl create s t --partitions 2 --keep-per-key 5
    weirctl create copy t --partitions 2
    printf '%s\n' '{"key":"k","value":"a"}' '{"key":"k","value":"b"}' \
        '{"key":"k","delete":true,"headers":{"by":"me"}}' | weirctl produce s t --json
    exits 1 get s t k
    prints 'k=a k=b k=(deleted)' consume s t -K =
    prints 'a (deleted)' consume s t --fold 1h
    exits 0 consume s t --json
    same "$(grep -c '"delete"' out)" 1
    has out '"key":"k","headers":[{"name":"by","value":"me"}],"delete":true,"value":""}'
    weirctl produce copy t --json --keep-partition <out
    weirctl produce copy t --json --partition "$(field partition <out | uniq)" <out
    prints 'a b (deleted) a b (deleted)' consume copy t
    echo k:c | weirctl produce s t -K :
    prints c get s t k --last 5
}

test_keys_lists_those_with_the_most_first() {
    weirctl create s t
    prints '[]' keys s t --json
    flood 3000 | weirctl produce s t -K :
    prints '[{"key":"loud","key_size":4,"partition":0,"messages":2970,"bytes":308880}]' \
        keys s t --top 1 --json
    [ ! -s err ]
    exits 0 keys s t
    same "$(awk 'NR == 2 { print $1, $NF } END { print NR }' out | paste -s -d ' ')" '2970 loud 21'
    has err '20 of 31 keys'
    exits 1 keys s missing
}

test_keys_stay_text_and_a_cut_one_is_marked() {
    weirctl create s t
    printf 'a\tb\033\377:v\n%0300d:v\n' 7 | weirctl produce s t -K :
    exits 0 keys s t
    has out 'a\tb\x1b\xff'
    has out '000... (300 bytes)'
    exits 0 keys s t --json
    has out '{"key_base64":"YQliG/8=","key_size":5,'
    has out "{\"key_prefix\":\"$(printf '%0256d' 0)\",\"key_size\":300,"
}

run_tests "$@"
