# shellcheck shell=sh disable=SC2154
# Steps that run the tests, the benchmarks and the fuzzers.

# counted DIRECTORY COMMAND... runs tests, and adds the log that they leave to the totals.
counted() {
    logs=$1/meson-logs
    shift
    rm -f "$logs"/run*
    outcome=0
    "$@" || outcome=$?
    cat "$logs"/run*.json >>"$totals"
    return "$outcome"
}

# instrumented NAME [OPTION...] builds with the options and runs the quick tests.
instrumented() {
    build "$@" -Dtests=enabled -Dchecks=true
    counted "$work/$1" meson test -C "$work/$1" --print-errorlogs --logbase run \
        --timeout-multiplier 5
}

step_tests() {
    counted build-tests tests/run
}

step_external() {
    need strace kcat nats-server mosquitto mosquitto-clients stunnel4 openssl python3 \
        e2fsprogs xfsprogs btrfs-progs
    counted build-tests tests/run --setup all --suite external
}

# Fixed seeds, so that a failure here is of the change and not of chance.
step_simulate() {
    configure "$work/simulate" -Dtests=enabled -Dexamples=disabled -Dbenchmarks=disabled
    quietly ninja -C "$work/simulate" tests/sim/simulate
    WEIR_SEED=1 "$work/simulate/tests/sim/simulate" -n 250
}

step_address() {
    export UBSAN_OPTIONS=print_stacktrace=1
    CC=gcc instrumented address -Db_sanitize=address,undefined -Doptimization=1 \
        -Dc_args='-fno-sanitize-recover=all -g1'
}

# gcc 12's runtime fails to start where addresses are randomized with 32 bits, and clang 14's too.
step_thread() {
    export TSAN_OPTIONS='halt_on_error=1 second_deadlock_stack=1'
    CC=gcc build thread -Db_sanitize=thread -Doptimization=1 -Dc_args='-g1 -Wno-tsan' \
        -Dtests=enabled
    set -- meson test -C "$work/thread" --print-errorlogs --logbase run --timeout-multiplier 10
    if setarch -R true 2>/dev/null; then
        set -- setarch -R "$@"
    fi
    counted "$work/thread" "$@"
}

# The quick tests run every case without the peers.
step_bench() {
    step_gcc
    counted "$work/gcc" meson test -C "$work/gcc" --print-errorlogs --logbase run --setup all \
        --suite bench
}

step_fuzz() {
    need clang libclang-rt-dev
    tests/fuzz/run 15
}

step_coverage() {
    need gcovr
    [ ! -d "$work/coverage" ] || find "$work/coverage" -name '*.gcda' -delete
    outcome=0
    CC=gcc instrumented coverage -Db_coverage=true -Doptimization=0 \
        -Dc_args=-fprofile-update=atomic || outcome=$?
    gcovr --root . --filter lib/ --print-summary --txt "$work/coverage.txt" "$work/coverage/lib"
    echo "The lines that never ran are listed in $work/coverage.txt"
    return "$outcome"
}
