#!/bin/sh
# The commands of docs/operations.md work as they are written, in order.
# shellcheck source=tests/weirctl/harness.sh
. "$(dirname "$0")/harness.sh"

test_every_block_of_commands_runs() {
    awk '/^```/ { inside = $0 == "```sh"; next } inside' "$here/../../docs/operations.md" >page.sh
    has page.sh 'weirctl verify'
    PATH=$(dirname "$WEIRCTL"):$PATH sh -ex page.sh >log 2>&1 || fail "$(tail -n 20 log)"
}

run_tests "$@"
