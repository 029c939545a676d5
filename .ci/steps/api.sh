# shellcheck shell=sh disable=SC2154,SC2086
# Steps that hold the header, the ABI and the disk format to what has been released.

baseline=tests/release/libweir-1.0.abi

declared_calls() {
    cc -E -P include/weir.h | grep -oE '\<weir_[a-z0-9_]+\(' | tr -d '(' | grep -v '_fn$' | sort
}

# The library and the programs as a user builds them, without the tests.
build_release() {
    CC=gcc build release -Dtests=disabled -Dbenchmarks=disabled --prefix=/usr --libdir=lib
}

step_header() {
    need g++ clang
    for compiler in gcc clang; do
        for standard in c99 c11; do
            $compiler -std=$standard $strict -Wpadded -fsyntax-only -x c include/weir.h
        done
        $compiler -std=c++17 -Wall -Wextra -Wpedantic -Wshadow -Wold-style-cast -Werror -fsyntax-only \
            -x c++ include/weir.h
    done
    clang --target=armv7-linux-gnueabihf -ffreestanding $strict -Wpadded -fsyntax-only \
        -x c include/weir.h
    version=$(sed -n "s/^  version: '\(.*\)',$/\1/p" meson.build)
    grep -qxF "#define WEIR_VERSION \"$version\"" include/weir.h ||
        fail "WEIR_VERSION is not meson.build's $version"
}

step_symbols() {
    build_release
    declared_calls >"$scratch/header"
    sed -n 's/^ *\(weir_.*\);$/\1/p' lib/weir.map | sort >"$scratch/script"
    nm -D --defined-only "$work/release/lib/libweir.so" |
        awk '$2 != "A" { sub(/@@WEIR_.*/, "", $3); print $3 }' | sort >"$scratch/exported"
    diff -u "$scratch/header" "$scratch/script"
    diff -u "$scratch/header" "$scratch/exported"
    # Static linking ignores the version script.
    nm -g --defined-only "$work/release/lib/libweir.a" |
        awk 'NF == 3 && $3 !~ /^weir_/ { print "No prefix: " $3; failed = 1 } END { exit failed }'
    # The library is a guest in someone else's process.
    if nm -Du "$work/release/lib/libweir.so" | grep -wE \
        'abort|_?exit|__assert_fail|v?f?printf|f?puts|perror|signal|sigaction|stdout|stderr'; then
        fail 'The library may not exit, print or handle signals'
    fi
}

# describe_abi FILE records the calls and the types of weir.h, and nothing private.
describe_abi() {
    need abigail-tools
    build_release
    abidw --headers-dir include --drop-private-types --exported-interfaces-only --no-show-locs \
        --no-corpus-path --no-comp-dir-path --no-elf-needed --no-architecture \
        --no-parameter-names --type-id-style hash --out-file "$1" "$work/release/lib/libweir.so"
}

# A struct may gain fields past its old end. A suppression would hide its other changes as well.
only_growth() {
    awk '
        /^$|summary: / { next }
        /^.struct weir_[a-z_]*. changed:$/ { old_size = -1; next }
        /^  type size changed from / { old_size = $5; next }
        /^  [0-9]+ data member insertions?:$/ { next }
        /^    .*, at offset [0-9]+ \(in bits\)$/ && old_size >= 0 && $(NF - 2) >= old_size { next }
        { has_other = 1 }
        END { exit has_other }'
}

step_abi() {
    describe_abi "$scratch/now.abi"
    status=0
    abidiff --no-added-syms --leaf-changes-only "$baseline" "$scratch/now.abi" \
        >"$scratch/changes" || status=$?
    # 4 means that something differs, and other values an error or a removal.
    if [ "$status" != 0 ] && { [ "$status" != 4 ] || ! only_growth <"$scratch/changes"; }; then
        cat "$scratch/changes"
        fail 'The ABI has changed by more than additions'
    fi
}

step_abi_baseline() {
    describe_abi "$baseline"
}

step_sample_store() {
    build_release
    build_sample_store release gcc
    "$work/release/sample_store" write "$scratch/store"
    if grep -rlF "$scratch" "$scratch/store"; then
        fail 'The store names the place where it was made'
    fi
    tar -C "$scratch" --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner -cf - store |
        gzip -9n >tests/release/store-1.0.tar.gz
}
