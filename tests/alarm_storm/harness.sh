# Sourced by the scripts that run an example. $1 is the program. The script then works in an empty
# directory, which is also where the program makes its temporary store.
set -eu

program=$(cd "$(dirname "$1")" && pwd)/$(basename "$1")
seed=${WEIR_SEED:-1}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir stores
TMPDIR=$work/stores
export TMPDIR
scenario=setup

fail() {
    echo "FAILED: $scenario, with WEIR_SEED=$seed: $*" >&2
    cat out err >&2
    exit 1
}

# exits STATUS ARGUMENT...: runs the program, which must leave no temporary store behind.
exits() {
    wanted=$1
    shift
    status=0
    "$program" "$@" >out 2>err || status=$?
    [ "$status" -eq "$wanted" ] || fail "exit status $status, not $wanted, from: $*"
    [ -z "$(ls stores)" ] || fail "a store was left behind"
}

# has FILE TEXT
has() {
    grep -qF -- "$2" "$1" || fail "$1 lacks: $2"
}

# holds EXPRESSION: a condition in the shell's arithmetic.
holds() {
    [ $(($1)) -ne 0 ] || fail "untrue: $1"
}

# figure NAME [GROUP]: a number from the JSON of the last run.
figure() {
    if [ $# -eq 2 ]; then
        sed "s/.*\"$2\":{//; s/,\"latency_ns.*//" out
    else
        sed 's/"groups".*//' out
    fi | tr '{},' '[\n*]' | sed -n "s/^\"$1\"://p"
}

# rehearse ARGUMENT...: a run that passes its own checks, and whose figures add up.
rehearse() {
    exits 0 --json --seed "$seed" "$@"
    holds "$(wc -l <out) == 1"
    has out '{"ok":true,'
    for group in analysis storage; do
        holds "$(figure published) == $(figure delivered $group) + $(figure folded $group) +
            $(figure lost $group)"
        holds "$(figure out_of_order $group) == 0"
        holds "$(figure critical $group) == $(figure critical)"
    done
    holds "$(figure folded storage) == 0"
}

# all_arrived COUNT: each group was given that many alarms, one by one.
all_arrived() {
    holds "$(figure published) == $1"
    holds "$(figure delivered analysis) == $1 && $(figure delivered storage) == $1"
}

run_scenarios() {
    for scenario in "$@"; do
        "$scenario"
        echo "ok: $scenario"
    done
}
