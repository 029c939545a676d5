# shellcheck shell=sh disable=SC2154,SC2086
# Steps that hold the header, the ABI and the disk format to what has been released.

# What the newest release has recorded.
baseline=tests/release/1.1/libweir-1.1.abi
samples=tests/release/1.1/stores-1.1.tar.gz

release_1_0=47f9e64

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
    for released in tests/release/libweir-1.0.abi "$baseline"; do
        status=0
        abidiff --no-added-syms --leaf-changes-only "$released" "$scratch/now.abi" \
            >"$scratch/changes" || status=$?
        # 4 means that something differs, and other values an error or a removal.
        if [ "$status" != 0 ] && { [ "$status" != 4 ] || ! only_growth <"$scratch/changes"; }; then
            cat "$scratch/changes"
            fail "The ABI has changed from $released by more than additions"
        fi
    done
}

# The programs of release 1.0, built with its header and library, and tested by its own scripts.
step_old_programs() {
    if ! git cat-file -e "$release_1_0^{commit}" 2>/dev/null; then
        echo "Skipped: this copy lacks the history back to $release_1_0"
        return
    fi
    build_release
    mkdir "$scratch/old"
    git archive "$release_1_0" | tar -C "$scratch/old" -xf -
    # They are linked with their own shared library, which is then taken away.
    echo 'weir_dep = declare_dependency(link_with: libweir_shared, dependencies: threads,
        include_directories: public_include)' >>"$scratch/old/lib/meson.build"
    configure "$scratch/build" "$scratch/old" -Dtests=disabled -Dbenchmarks=disabled \
        --buildtype=plain
    quietly ninja -C "$scratch/build"
    rm "$scratch"/build/lib/libweir.so.1
    programs=$scratch/build/examples
    export LD_LIBRARY_PATH="$work/release/lib" WEIRCTL="$programs/weirctl/weirctl"
    for script in messages administration; do
        quietly "$scratch/old/tests/weirctl/$script.sh"
    done
    for program in hello worker_pool epoll_service; do
        needs_shared_weir "$programs/$program"
        say_hello "$programs/$program"
    done
    needs_shared_weir "$WEIRCTL"
    "$WEIRCTL" create "$scratch/store" alarms
    echo hot | "$WEIRCTL" produce "$scratch/store" alarms
    [ "$("$programs/uplink/uplink" "$scratch/store" alarms -- cat 2>/dev/null)" = hot ]
    quietly "$programs/alarm_storm/alarm_storm" --duration 1s
}

step_abi_baseline() {
    describe_abi "$baseline"
}

step_sample_store() {
    build_release
    build_sample_store release gcc
    "$work/release/sample_store" write "$scratch/store"
    mkdir "$scratch/features"
    (cd "$scratch/features" && "$work/release/sample_features" write)
    if grep -rlF "$scratch" "$scratch/store" "$scratch/features"; then
        fail 'The store names the place where it was made'
    fi
    tar -C "$scratch" --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner -cf - features store |
        gzip -9n >"$samples"
}
