#!/bin/sh
# Usage: test_small_example.sh PROGRAM NAME
# The example passes its own checks, in a new store and again in the store that it left.
. "$(dirname "$0")/harness.sh"

scenario=$2
runs=2
[ "${WEIR_LONG:-0}" != 1 ] || runs=50
while [ $((runs -= 1)) -ge 0 ]; do
    exits 0
    case $scenario in
    hello) [ "$(cat out)" = "hello, weir" ] || fail "one greeting was expected" ;;
    worker_pool) has out "60000 of 60000 jobs were done, 0 of them" ;;
    epoll_service)
        has out "50000 of 50000 readings arrived, 0 of them"
        holds "$(sed -n 's/.*pushed back \([0-9]*\) times.*/\1/p' out) > 0"
        ;;
    device_shadow)
        has out "lock-17 is {\"state\":\"locked\"}"
        holds "$(grep -c 'cabinet-3/overheated' out) == 2"
        ! grep -q forced_open out || fail "a cleared alarm is active"
        has out "0 answers were wrong"
        ;;
    *) fail "no such example" ;;
    esac
done
