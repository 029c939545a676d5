#!/bin/sh
# Reading a store through a read-only mount, made in a mount namespace that ends with the test.
# shellcheck source=tests/weirctl/harness.sh
. "$(dirname "$0")/harness.sh"

if [ -z "${WEIR_IN_NAMESPACE:-}" ]; then
    unshare --mount mount -o bind,ro "$scratch" "$scratch" 2>/dev/null ||
        skip 'making a mount needs root and unshare'
    WEIR_IN_NAMESPACE=1 unshare --mount sh "$0" "$@"
    exit
fi

test_read_only_mount_can_be_read_and_not_owned() {
    weirctl create s t
    numbers 1 1000 >in
    weirctl produce s t <in
    mkdir mounted
    mount -o bind,ro s mounted
    trap 'umount mounted' EXIT
    weirctl consume mounted t | cmp - in
    prints 'ok: 1000 messages in 1 topic' verify mounted
    exits 0 stat mounted --json
    has out '"end_offset":1000'
    exits 0 top mounted --frames 1
    has out t/0
    exits 1 produce mounted t <in
    has err 'Read-only file system'
}

run_tests "$@"
