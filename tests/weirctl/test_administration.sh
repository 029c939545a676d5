#!/bin/sh
# The command line, and the commands that change or inspect a store.
# shellcheck source=tests/weirctl/harness.sh
. "$(dirname "$0")/harness.sh"

# Overwrites a few bytes of message 500 in the segment below the directory that holds it.
damage() {
    victim=$(numbers 500 500)
    segment=$(grep -rlF --include='*.seg' "$victim" "$1")
    position=$(grep -aboF "$victim" "$segment" | cut -d : -f 1)
    printf XXXX | dd of="$segment" bs=1 seek="$position" conv=notrunc 2>/dev/null
}

make_mirrored_store() {
    weirctl init s --broker a --broker b
    weirctl create s t --replicas 2
    numbers 1 1000 >in
    weirctl produce s t <in
}

test_wrong_usage_exits_2_names_the_cause_and_makes_nothing() {
    while IFS='|' read -r words cause; do
        # shellcheck disable=SC2086
        exits 2 $words
        has err "$cause"
        [ ! -s out ]
        [ ! -e s ]
    done <<'END'
|usage
frobnicate s|unknown command 'frobnicate'
create s|create DIR TOPIC
create s t extra|unexpected argument 'extra'
create s ../t|invalid name
consume s ../t|invalid name
group s reset g .t|invalid name
group s delete g/|invalid name
create s t --partitions 0|1 to 4096
create s t --partitions|--partitions needs
create s t --max-bytes 5X|not '5X'
create s t --max-age 30|a time such as
create s t --when-full maybe|reject, drop-oldest or fair
create s t --compress --no-compress|either
create s t --keep-per-key -1|from 0
create s t --key-table-bytes 1K|from 256K
consume s t --until 5m --follow|either
get s t|get DIR TOPIC KEY
get s t k --last 0|from 1
keys s t --top 0|from 1
create s t --follow|has no option --follow
create s t --part 2|unknown option
init s --budget 1K|from 1M
consume s t --from 1 --since 5m|either
consume s t --since 01/02/2024|2024-03-01
consume s t --count 1 --count 2|twice
consume s t --json=yes|takes no value
topic list s|DIR ACTION
END
}

test_every_command_and_option_in_the_help_is_in_the_manual() {
    sed 's/\\-/-/g' "$here/../../docs/man/weirctl.1" >manual
    weirctl --help | sed -n 's/^  \([a-z]*\) DIR.*/\1/p' | uniq >commands
    has commands consume
    while read -r command; do
        has manual "\\fB$command\\fR"
        weirctl "$command" --help | sed -n 's/^  \(-[-a-zA-Z]*\) .*/\1/p'
    done <commands >options
    has options --fold
    while read -r option; do
        has manual "$option"
    done <options
}

test_only_init_and_create_make_a_store() {
    mkdir unmounted
    for words in 'stat s' 'top s' 'verify s' 'consume s t' 'produce s t' 'recover s' \
        'recover s --broker typo' 'recover s --broker unmounted' \
        'get s t k' 'keys s t' 'topic s delete t' 'create s t --replicas 2'; do
        # shellcheck disable=SC2086
        exits 1 $words
        [ -s err ]
        [ ! -e s ]
    done
    weirctl init s
    exits 1 init s
}

test_refused_init_or_create_leaves_nothing_behind() {
    mkdir work work/empty work/tmp
    before=$(digest work)
    TMPDIR=$PWD/work/tmp
    export TMPDIR
    for store in work/s work/empty; do
        for words in "create $store t --reserve 2G" "create $store t --max-bytes 1K" \
            "create $store t --replicas 2" "init $store --ring-directory work/no/rings" \
            "init $store --broker work/a --ring-directory work/no/rings" \
            "init $store --broker work/a --broker work/no/b" \
            "init $store --broker $store/a --broker $store/a"; do
            # shellcheck disable=SC2086
            exits 1 $words
            same "$words: $(digest work)" "$words: $before"
        done
    done
    exits 0 init work/s --broker work/a --ring-directory work/empty
    same "$(cat err)$(ls work/tmp)" ''
    TMPDIR=$PWD/no/tmp
    exits 0 create other t
}

test_settings_are_kept_and_changed_one_by_one() {
    weirctl init s --budget 64mb
    weirctl create s t --partitions 3 --segment-bytes 64K --max-bytes 16MiB --max-age 2h \
        --when-full drop-oldest --priority -2 --reserve 1M
    exits 1 create s t
    exits 0 create s t --if-missing
    weirctl topic s set t --max-age 0 --priority 5
    weirctl set s --budget 1G
    exits 0 stat s --json
    has out '{"budget_bytes":1073741824,'
    has out '"when_full":"drop-oldest","priority":5,"segment_bytes":65536,"segment_messages":0,'
    has out '"max_bytes":16777216,"max_age_ns":0,"reserve_bytes":1048576,'
    weirctl topic s delete t
    prints '[]' topic s list --json
}

test_groups_show_their_lag_and_can_be_moved_and_deleted() {
    weirctl create s t
    printf 'a\nb\nc\n' | weirctl produce s t
    prints a consume s t --group g --count 1
    exits 0 group s list --json
    has out '"committed_offset":1,"lag_messages":2,'
    weirctl group s reset g t --from 2
    prints c consume s t --group g
    weirctl group s reset g t
    prints 'a b c' consume s t --group g
    weirctl group s delete g
    prints '[]' group s list --json
    exits 1 group s delete g
}

test_paths_stay_text_in_tables_json_and_errors() {
    odd=$(printf 'a"\033[2J\tb')
    weirctl init s --broker "$odd"
    exits 0 broker s list
    has out 'a"\x1b[2J\tb'
    exits 0 broker s list --json
    has out 'a\"\u001b[2J\tb'
    exits 1 broker s remove "$odd/missing"
    has err '\x1b[2J'
}

test_reading_changes_nothing_and_works_on_a_copy() {
    weirctl create s t --partitions 2
    numbers 1 1000 | weirctl produce s t
    cp -R s copy
    rm -r s
    before=$(digest copy)
    prints 'ok: 1000 messages in 1 topic' verify copy
    same $(($(weirctl consume copy t | wc -l))) 1000
    exits 0 stat copy --json
    has out '"messages":1000,"backlog":1000,'
    exits 0 top copy --frames 1
    has out t/1
    same "$(digest copy)" "$before"
}

test_damage_is_named_by_verify_and_is_a_gap_to_readers() {
    weirctl create s t
    numbers 1 1000 | weirctl produce s t
    damage s
    exits 1 verify s
    has out "$(basename "$segment")"
    has out 499
    exits 0 consume s t --json
    has out '"from":499,"count":1,"reason":"damaged"'
    exits 1 verify s --heal
}

test_damaged_copy_is_healed_from_the_other() {
    make_mirrored_store
    damage a
    exits 1 verify s
    exits 0 verify s --heal
    exits 0 verify s
    rm -r b
    weirctl consume s t 2>err | cmp - in
}

test_lost_broker_is_replaced() {
    make_mirrored_store
    exits 1 broker s remove b
    rm -r a
    exits 0 stat s
    has out offline
    has out degraded
    prints 2 broker s add c --removable
    exits 0 broker s remove 0
    exits 0 broker s rebalance
    exits 0 verify s
    exits 0 broker s list
    has out online,removable
    rm -r b
    weirctl consume s t 2>err | cmp - in
}

test_export_fails_if_its_partition_moves_meanwhile() {
    weirctl create s t --segment-bytes 64K
    numbers 1 20000 | weirctl produce s t
    { weirctl consume s t 2>err || echo $? >failure; } | {
        read -r _
        weirctl broker s add b
        weirctl broker s remove 0
        cat
    } >/dev/null
    same "$(cat failure)" 1
    has err 't/0 moved to another broker'
}

test_stale_copy_serves_only_once_it_is_promoted() {
    make_mirrored_store
    mv a away
    echo newer | exits 0 produce s t
    rm -r b
    mv away a
    exits 1 consume s t
    has err offline
    prints '1 partition promoted' broker s promote a
    weirctl consume s t 2>err | cmp - in
}

test_store_whose_directory_was_lost_comes_back_from_a_broker() {
    make_mirrored_store
    weirctl consume s t --group g --count 999 >/dev/null
    rm -r s
    exits 0 recover s --broker b
    prints "$(numbers 1000 1000)" consume s t --group g
}

run_tests "$@"
