#!/bin/sh
# weirctl backup, of a closed store and of one that is open.
# shellcheck source=tests/weirctl/harness.sh
. "$(dirname "$0")/harness.sh"

make_store() {
    weirctl init s --broker a --broker b
    weirctl create s t --replicas 2 --partitions 2 --dedup 10 --segment-bytes 4K
    flood 3000 | weirctl produce s t -K :
    echo '{"key":"k","dedup_id":"x","value":"v"}' | weirctl produce s t --json
    weirctl consume s t --group g --count 1000 >/dev/null
    weirctl consume s t --json | sort >messages
}

check_restored() {
    rm -r s a b
    weirctl consume 'the backup' t --json | sort | cmp - messages
    exits 0 consume 'the backup' t --group g
    same "$(wc -l <out) $(cat err)" '2001 '
    echo '{"key":"k","dedup_id":"x","value":"v"}' | exits 0 produce 'the backup' t --json
    has err '1 duplicate was dropped'
    exits 0 verify 'the backup'
}

test_backup_of_a_closed_store_stands_alone() {
    make_store
    exits 0 backup s 'the backup'
    has out 'ok: 3001 messages in '
    exits 1 backup s 'the backup'
    has err 'is not empty'
    exits 1 backup s s/inside
    has err 'within the store'
    check_restored
}

test_backup_of_an_open_store_stands_alone() {
    make_store
    own s
    exits 0 backup s 'the backup'
    exits 1 backup s missing/backup
    has err 'its parent does not exist'
    finish owner TERM 0
    check_restored
}

test_damage_is_reported_and_the_rest_is_kept() {
    weirctl create s t --segment-bytes 16K
    numbers 1 1000 | weirctl produce s t
    printf XXXX | dd of="$(echo s/broker-0/t.*/0/00000000000000000000-*)" bs=1 seek=500 conv=notrunc 2>/dev/null
    exits 1 backup s copy
    has err 'the backup is kept, but lacks 1 that'
    exits 0 consume copy t
    same "$(wc -l <out)" 999
    has err damaged
}

# Thousands of segments, each with its sync, leave time to step in.
begin_long_backup() {
    weirctl create s t --segment-bytes 4K --segment-messages 1
    seq 1 3000 | weirctl produce s t
    own s
    start backup "$WEIRCTL" backup s copy
    until [ -e copy/broker-0 ]; do kill -0 "$(cat backup.pid)"; done
    freeze owner
    [ -e copy/unfinished-backup ] || skip 'the backup was over too soon'
}

test_owner_removes_the_backup_of_a_command_that_is_killed() {
    begin_long_backup
    finish backup KILL 137
    kill -CONT "$(cat owner.pid)"
    eventually [ ! -e copy ]
    finish owner TERM 0
}

test_backup_of_an_owner_that_is_killed_is_no_store() {
    begin_long_backup
    finish owner KILL 137
    finish backup 0 1
    for command in stat verify recover init; do
        exits 1 "$command" copy
        has err 'is a backup that was not finished'
    done
    exits 1 create copy t
}

run_tests "$@"
