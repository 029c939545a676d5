#!/bin/sh
# The commands of docs/operations.md work as they are written, in order: on a closed store, and beside
# an owner that publishes.
# shellcheck source=tests/weirctl/harness.sh
. "$(dirname "$0")/harness.sh"

extract_page() {
    awk '/^```/ { inside = $0 == "```sh"; next } inside' "$here/../../docs/operations.md" >page.sh
    has page.sh 'weirctl verify'
    has page.sh 'weirctl backup'
}

test_every_command_runs_on_a_closed_store() {
    extract_page
    PATH=$(dirname "$WEIRCTL"):$PATH sh -ex page.sh >log 2>&1 || fail "$(tail -n 20 log)"
}

# The owner starts once there is a store, and is down only while the store's directory is lost.
run_beside_an_owner() {
    extract_page
    sed -e "/^weirctl init store/a own store $1" -e '/^rm -r store$/i finish owner TERM 0' \
        -e "/^weirctl recover store --broker/a own store $1" page.sh >live.sh
    same "$(grep -c '^own store' live.sh)" 2
    echo 'finish owner TERM 0' >>live.sh
    PATH=$(dirname "$WEIRCTL"):$PATH sh -ec ". '$here/harness.sh'; unset -f weirctl; set -x; . ./live.sh" \
        >log 2>&1 || fail "$(tail -n 20 log)"
    has log 'heart'
}

test_every_command_runs_beside_an_owner() {
    run_beside_an_owner ''
}

test_every_command_runs_beside_a_threadless_owner() {
    run_beside_an_owner threadless
}

run_tests "$@"
