# shellcheck shell=sh disable=SC2154,SC2086
# Steps for small machines: the size of the library, and other processors and C libraries.

targets='aarch64 aarch64-16k aarch64-64k armv7 musl'

step_footprint() {
    build_release
    strip -o "$scratch/libweir.so" "$work/release/lib/libweir.so"
    size=$(wc -c <"$scratch/libweir.so")
    echo "The stripped library has $size bytes"
    [ "$size" -lt 458752 ] || fail 'That is not under 448 KiB'
    needed=$(readelf -d "$scratch/libweir.so" | sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p')
    [ "$(echo "$needed" | grep -v '^ld-linux')" = libc.so.6 ] || fail "It needs $needed"
    cc -O2 -D_GNU_SOURCE -Iinclude tests/release/test_small_profile.c tests/support/scratch.c \
        tests/support/dice.c -Itests/support -L"$work/release/lib" -lweir -o "$scratch/profile"
    LD_LIBRARY_PATH=$work/release/lib "$scratch/profile"
}

# cross_build TARGET COMPILER CPU_FAMILY builds the library, the examples and the sample store.
cross_build() {
    cat >"$work/$1.ini" <<END
[binaries]
c = '$2'
ar = 'ar'

[host_machine]
system = 'linux'
cpu_family = '$3'
cpu = '$3'
endian = 'little'

[properties]
needs_exe_wrapper = true
END
    build "$1" --cross-file "$work/$1.ini" -Dc_args="$strict" -Ddebug=false -Dtests=disabled \
        -Dbenchmarks=disabled
    build_sample_store "$1" "$2"
}

build_sample_store() {
    $2 -std=c11 -O1 $strict -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -Iinclude tests/release/sample_*.c \
        "$work/$1/lib/libweir.a" -pthread -Wl,--wrap=weir_sys_boot_id -o "$work/$1/sample_store"
    $2 -std=c11 -O1 $strict -D_GNU_SOURCE -Iinclude tests/release/1.1/sample_features.c \
        "$work/$1/lib/libweir.a" -pthread -Wl,--wrap=weir_sys_boot_id -o "$work/$1/sample_features"
}

# on TARGET PROGRAM [ARGUMENT...] runs a program of that target's build. A suffix is a page size.
on() {
    case $1 in
    aarch64) emulator='qemu-aarch64 -L /usr/aarch64-linux-gnu' ;;
    aarch64-16k) emulator='qemu-aarch64 -L /usr/aarch64-linux-gnu -p 16384' ;;
    aarch64-64k) emulator='qemu-aarch64 -L /usr/aarch64-linux-gnu -p 65536' ;;
    armv7) emulator='qemu-arm -L /usr/arm-linux-gnueabihf' ;;
    *) emulator= ;;
    esac
    program=$work/${1%-*}/$2
    shift 2
    $emulator "$program" "$@"
}

# Threads, rolling segments and two groups. The program fails unless counts and order hold.
run_storm() {
    awk 'BEGIN {
        print "alarm_id,device_id,start_timestamp,end_timestamp"
        for (row = 0; row < 50000; row++) print row % 23 "," row * 7 % 499 "," row "," row + 9
    }' >"$scratch/trace.csv"
    on "$1" examples/alarm_storm/alarm_storm --trace "$scratch/trace.csv" --json >"$scratch/storm"
    grep -q '"published": *50000' "$scratch/storm"
}

# verify_sample TARGET STORE requires the sample's one damaged record to be the only finding.
verify_sample() {
    on "$1" examples/weirctl/weirctl verify "$2" >"$scratch/findings" 2>&1 &&
        fail "Verifying $2 missed its damaged record"
    grep -q 'offsets 301 to 301$' "$scratch/findings" || fail "$(cat "$scratch/findings")"
    if grep -v '/long\..*damaged or missing, offsets 301 to 301$' "$scratch/findings"; then
        fail "Verifying $2 found more than its damaged record"
    fi
}

# Each target writes a store and reads those of all the others, and the released ones.
exchange_stores() {
    mkdir "$scratch/released"
    tar -C "$scratch/released" --strip-components=1 -xzf tests/release/store-1.0.tar.gz
    for writer in release $targets; do
        on "$writer" sample_store write "$scratch/$writer"
    done
    for reader in $targets; do
        mkdir "$scratch/newest-on-$reader"
        tar -C "$scratch/newest-on-$reader" -xzf "$samples"
        on "$reader" sample_store check "$scratch/newest-on-$reader/store"
        (cd "$scratch/newest-on-$reader/features" && on "$reader" sample_features check)
    done
    for writer in released release $targets; do
        for reader in release $targets; do
            cp -R "$scratch/$writer" "$scratch/$writer-on-$reader"
            on "$reader" sample_store check "$scratch/$writer-on-$reader"
            verify_sample "$reader" "$scratch/$writer-on-$reader"
        done
        echo "The store '$writer' opens whole on every target"
    done
}

step_cross() {
    need gcc-aarch64-linux-gnu libc6-dev-arm64-cross gcc-arm-linux-gnueabihf libc6-dev-armhf-cross \
        musl-tools qemu-user
    build_release
    build_sample_store release gcc
    cross_build aarch64 aarch64-linux-gnu-gcc aarch64
    cross_build armv7 arm-linux-gnueabihf-gcc arm
    cross_build musl musl-gcc "$(uname -m)"
    for target in $targets; do
        run_storm "$target"
    done
    exchange_stores
}
