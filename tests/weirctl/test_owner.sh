#!/bin/sh
# Commands on a store that another process owns.
# shellcheck source=tests/weirctl/harness.sh
. "$(dirname "$0")/harness.sh"

has_lines() {
    [ "$(wc -l <"$1")" -ge "$2" ]
}

shows() {
    weirctl stat s --json | grep -q -- "$1"
}

test_busy_names_the_process_and_the_option() {
    weirctl create s t
    start holder "$WEIRCTL" consume s t --group g --follow
    eventually shows '"name":"g"'
    exits 1 topic s delete t
    has err "busy: another bus owns it, in process $(cat holder.pid) (weirctl)"
    has err WEIR_OPEN_CONTROL
    finish holder TERM 0
}

test_serve_owns_a_store_until_it_is_stopped() {
    long=$(printf '%0150d' 0)
    weirctl create "$long" t
    for signal in KILL TERM; do
        start server "$WEIRCTL" serve "$long"
        eventually grep -q ready server.out
        echo "$signal" | weirctl produce "$long" t
        exits 1 serve "$long"
        has err "in process $(cat server.pid)"
        exits 1 init "$long"
        exits 0 recover "$long"
        has err 'its owner has recovered it'
        finish server "$signal" "$([ "$signal" = KILL ] && echo 137 || echo 0)"
    done
    [ ! -e "$long/control.sock" ] || fail 'the socket is left'
    prints 'KILL TERM' consume "$long" t
}

test_stat_and_top_show_what_only_the_owner_knows() {
    own s
    exits 0 stat s
    has out 'heart\x1b'
    has out SYNC-MAX
    exits 0 top s --frames 2 --interval 10ms
    has out 'heart\x1b'
    exits 0 stat s --json
    has out '{"kind":"producer","name":"heart\u001b","topic":"pulse"'
    has out '"ring_bytes":16384'
    has out '"members":1'
    exits 0 stat s --prometheus
    has out 'weir_failing 0'
    rm -r s/rings
    eventually shows '"problem":"[^"]*ring'
}

test_reading_commands_use_the_files_when_the_owner_hangs() {
    own s
    freeze owner
    exits 0 stat s
    has out pulse
    has err 'does not answer; this is what the files say'
    exits 0 stat s --prometheus
    exits 0 verify s
    kill -CONT "$(cat owner.pid)"
    finish owner TERM 0
}

test_json_is_the_same_through_the_socket() {
    own s threadless
    weirctl create s t --dedup 8 --partitions 2
    cat >in <<'END'
{"key":"","headers":{"a":"b","":""},"timestamp_ns":5,"dedup_id":"x","value":"one"}
{"key":null,"partition":1,"value_base64":"AP8="}
{"key":"gone","delete":true}
{"key":"","dedup_id":"x","value":"a repeat"}
END
    exits 0 produce s t --json <in
    has err '1 duplicate was dropped'
    weirctl consume s t --json | sort >files
    weirctl consume s t --json --group g | sort >socket
    same "$(wc -l <socket)" 3
    cmp files socket
    echo '{"ttl_ms":90000000,"value":"v"}' | weirctl produce s t --json
    exits 0 consume s t --json --group g
    has out '"ttl_ms":899'
}

test_line_that_is_too_large_ends_a_produce_after_the_others() {
    own s
    weirctl create s t
    for size in 1500000 5000000; do
        (echo small && head -c "$size" /dev/zero | tr '\0' x && echo && echo never) >in
        exits 1 produce s t <in
        has err 'line 2: '
        has err '1 line was accepted'
        ! grep -q 'not yet durable' err || fail "$(cat err)"
    done
    prints 'small small' consume s t
}

test_options_of_consume_work_through_the_socket() {
    own s
    weirctl create s t
    printf 'a:1\nb:2\na:3\na:4\nb:5\n' | weirctl produce s t -K :
    prints '1 2' consume s t --group g --count 2
    prints '3' consume s t --group g --key a --count 1
    prints '4 5' consume s t --group g
    prints '' consume s t --group g
    prints '2 3' consume s t --group g --from 1 --count 2
    prints '4 5' consume s t --group g --last 2
    prints '' consume s t --group g --from start --count 0
    exits 0 consume s t --group g --fold 1h --json
    same "$(field count <out | sort | paste -s -d ' ')" '1 1 1 2'
    prints '' consume s t --group g
}

test_member_holds_messages_back_and_loses_none_when_it_is_killed() {
    own s
    weirctl create s t --max-bytes 512K --partitions 2
    weirctl group s reset g t 2>/dev/null
    numbers 1 30000 >in
    # shellcheck disable=SC2016
    start producer sh -c 'exec "$0" produce s t --ring-bytes 16K <in' "$WEIRCTL"
    eventually shows '"name":"t"[^}]*"refused_full":[1-9]'
    for round in 1 2 3 4 5; do
        start "member$round" "$WEIRCTL" consume s t --group g --follow
        eventually has_lines "member$round.out" 1
        finish "member$round" KILL 137
    done
    start member6 "$WEIRCTL" consume s t --group g --follow
    eventually sh -c 'cat member?.out | grep -xE "[0-9]{100}" | sort -u | cmp -s - in'
    finish member6 TERM 0
    finish producer 0 0
}

test_members_share_the_partitions() {
    own s
    weirctl create s t --partitions 2
    start one "$WEIRCTL" consume s t --group g --follow
    start two "$WEIRCTL" consume s t --group g --follow
    eventually sh -c "'$WEIRCTL' stat s --json | grep -o '\"group\":\"g\"[^}]*\"partitions\":1' | wc -l | grep -qx 2"
    echo left | weirctl produce s t --partition 0
    echo right | weirctl produce s t --partition 1
    eventually has_lines one.out 1
    eventually has_lines two.out 1
    exits 0 consume s t --group g
    has err 'other members of g have all the partitions'
    finish one TERM 0
    printf 'x:3\ny:4\nz:5\n' | weirctl produce s t -K :
    eventually has_lines two.out 4
    finish owner TERM 0
    finish two 0 1
    has two.err 'has closed the connection'
    same "$(cat one.out two.out | sort | paste -s -d ' ')" '3 4 5 left right'
}

test_member_neither_moves_nor_starves_the_others() {
    own s
    weirctl create s t --partitions 2
    start one "$WEIRCTL" consume s t --group g --follow --from end
    eventually shows '"group":"g"[^}]*"partitions":2'
    exits 1 consume s t --group g --from start
    has err 'reset --force'
    exits 1 consume s t --group g --partition 1
    has err 'g has other members'
    exits 1 consume s t --group h --partition 1 --follow
    has err 'keep other partitions'
    exits 0 consume s t --group g
    has err 'have some of the partitions'
    echo left | weirctl produce s t --partition 0
    echo right | weirctl produce s t --partition 1
    eventually has_lines one.out 2
    finish one TERM 0
}

test_forced_reset_moves_a_member() {
    own s
    weirctl create s t
    seq 1 4 | weirctl produce s t
    start member "$WEIRCTL" consume s t --group g --follow
    eventually has_lines member.out 4
    exits 1 group s reset g t --from 2
    has err --force
    exits 0 group s reset g t --from 2 --force
    same "$(cat err)" ''
    eventually has_lines member.out 6
    finish member TERM 0
    same "$(paste -s -d ' ' member.out)" '1 2 3 4 3 4'
    exits 0 group s reset typo t
    has err 'made the group typo'
}

test_lowering_a_limit_says_what_follows() {
    own s
    weirctl create s t --when-full drop-oldest
    weirctl create s r
    numbers 1 20000 | weirctl produce s t
    numbers 1 20000 | weirctl produce s r
    exits 0 topic s set t --max-bytes 64M
    same "$(cat err)" ''
    exits 0 topic s set t --max-bytes 1M
    has err 'it drops its oldest messages, read or not'
    exits 0 topic s set r --max-bytes 1M
    has err 'refuses new messages until it fits'
    exits 0 topic s set t --max-age 1d
    has err 'now expire, read or not'
    exits 0 topic s delete r
    numbers 1 40000 | (weirctl topic s set t --max-bytes 0 && weirctl produce s t)
    exits 0 set s --budget 3M
    has err 'the store held'
    shows '"budget_bytes":3145728'
    exits 1 set s --ring-directory elsewhere
    has err 'rings cannot move while the store is open'
}

test_owner_heals_a_damaged_copy() {
    weirctl init s --broker a --broker b
    weirctl create s t --replicas 2 --segment-bytes 16K
    numbers 1 1000 | weirctl produce s t
    printf XXXX | dd of="$(echo a/t.*/0/00000000000000000000-*)" bs=1 seek=500 conv=notrunc 2>/dev/null
    own s
    exits 1 verify s
    exits 0 verify s --heal
    has out damaged
    exits 0 verify s
}

run_tests "$@"
