# shellcheck shell=sh
# Sourced by the scripts here. WEIRCTL names the program. Each function whose name starts with
# test_ runs in an empty directory of its own, and fails with the first command that does.

: "${WEIRCTL:?set it to the absolute path of weirctl}"
here=$(cd "$(dirname "$0")" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
trap 'exit 130' INT TERM
LC_ALL=C
export LC_ALL

weirctl() {
    "$WEIRCTL" "$@"
}

fail() {
    printf '%s\n' "$*" >&2
    exit 1
}

skip() {
    echo "skipped: $*"
    exit 77
}

# exits STATUS ARGUMENT... runs weirctl, and keeps what it printed in the files out and err.
exits() {
    wanted=$1
    shift
    status=0
    weirctl "$@" >out 2>err || status=$?
    [ "$status" -eq "$wanted" ] || fail "weirctl $* exited $status, not $wanted: $(cat err)"
}

# has FILE TEXT
has() {
    grep -qF -- "$2" "$1" || fail "expected '$2' in $1: $(head -c 2000 "$1")"
}

# same ACTUAL EXPECTED
same() {
    [ "$1" = "$2" ] || fail "got '$1', expected '$2'"
}

# prints 'LINE LINE...' ARGUMENT...
prints() {
    lines=$1
    shift
    exits 0 "$@"
    same "$(paste -s -d ' ' out)" "$lines"
}

# numbers FIRST LAST prints lines of 100 digits.
numbers() {
    awk -v first="$1" -v last="$2" 'BEGIN { for (n = first; n <= last; n++) printf "%0100d\n", n }'
}

# flood COUNT prints KEY:VALUE lines. Every hundredth has a key of its own, and the rest are loud's.
flood() {
    numbers 1 "$1" | awk '{ print (NR % 100 == 1 ? "quiet" NR : "loud") ":" $0 }'
}

# field NAME prints that number from each line of JSON, the last if there are several.
field() {
    sed -n "s/.*\"$1\":\(-\{0,1\}[0-9][0-9]*\).*/\1/p"
}

# Changes whenever a name or a byte below the directory does.
digest() {
    (find "$1" && find "$1" -type f -exec cksum {} +) | sort | cksum
}

# eventually COMMAND... runs it until it succeeds, for up to a minute.
eventually() {
    tries=0
    until "$@"; do
        [ $((tries += 1)) -lt 1200 ] || fail "it never came true: $*"
        sleep 0.05
    done
}

# start NAME COMMAND... runs it in the background until the test ends, with NAME.out and NAME.err.
start() {
    job=$1
    shift
    : >"$job.out"
    : >"$job.err"
    "$@" >>"$job.out" 2>>"$job.err" &
    echo $! >"$job.pid"
    trap 'cat ./*.pid 2>/dev/null | xargs -r kill -KILL 2>/dev/null || :' EXIT
}

is_frozen() {
    ! grep -h '^State:' "/proc/$1/task/"*/status | grep -qv stopped
}

# freeze NAME stops it. The thread that takes the signal may first have a sync to finish.
freeze() {
    kill -STOP "$(cat "$1.pid")"
    eventually is_frozen "$(cat "$1.pid")"
}

# finish NAME SIGNAL STATUS sends it the signal, which may be 0, and requires that exit status.
finish() {
    status=0
    kill -"$2" "$(cat "$1.pid")" 2>/dev/null || :
    wait "$(cat "$1.pid")" 2>/dev/null || status=$?
    rm "$1.pid"
    [ "$status" -eq "$3" ] || fail "$1 exited $status, not $3: $(cat "$1.err")"
}

# own STORE [threadless] starts the service that OWNER names, as the job `owner`.
own() {
    start owner "${OWNER:?}" "$@"
    eventually grep -q ready owner.out
}

# run_tests [NAME] runs them all, or the one that is named.
run_tests() {
    failures=0
    names=$(sed -n 's/^\(test_[a-z0-9_]*\)() {$/\1/p' "$here/$(basename "$0")")
    for name in ${1:-$names}; do
        mkdir "$scratch/$name"
        # Outside any `if` or `||`, where the shell would ignore set -e.
        (
            set -e
            cd "$scratch/$name"
            "$name"
        ) </dev/null
        case $? in
        0) echo "ok $name" ;;
        *) echo "FAILED $name" && failures=$((failures + 1)) ;;
        esac
    done
    [ "$failures" -eq 0 ]
}
