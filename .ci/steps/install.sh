# shellcheck shell=sh disable=SC2154,SC2086,SC2046
# Steps that build examples/hello.c outside the tree, by each route that a user has, and run it.

# say_hello COMMAND... runs the example in an empty directory.
say_hello() {
    greeting=$(cd "$(mktemp -d "$scratch/run.XXXXXX")" && TMPDIR=$PWD "$@")
    [ -n "$greeting" ] || fail "$* printed nothing"
}

# commit_tree DIRECTORY makes a repository of the tree as it is now, committed or not.
commit_tree() {
    mkdir "$1"
    cp -R meson.build meson_options.txt README.md include lib tests bench examples docs .ci "$1"
    git -C "$1" init -q
    git -C "$1" add .
    git -C "$1" -c user.name=weir -c user.email=weir@invalid commit -qm 'The tree under test'
}

needs_shared_weir() {
    readelf -d "$1" | grep -q 'NEEDED.*\[libweir\.so\.1\]'
}

hello_by_pkg_config() {
    export PKG_CONFIG_PATH="$1/lib/pkgconfig"
    cc examples/hello.c $(pkg-config --define-prefix --cflags --libs weir) -o "$scratch/shared"
    needs_shared_weir "$scratch/shared"
    say_hello env LD_LIBRARY_PATH="$1/lib" "$scratch/shared"
    cc -static examples/hello.c $(pkg-config --define-prefix --static --cflags --libs weir) \
        -o "$scratch/static"
    say_hello "$scratch/static"
}

hello_by_cmake() {
    cp examples/hello.c "$scratch"
    cat >"$scratch/CMakeLists.txt" <<'END'
cmake_minimum_required(VERSION 3.13)
project(hello C)
find_package(weir 1.0 REQUIRED)
add_executable(shared hello.c)
target_link_libraries(shared weir::weir)
add_executable(static hello.c)
target_link_libraries(static weir::static)
END
    quietly cmake -G Ninja -S "$scratch" -B "$scratch/cmake" -DCMAKE_PREFIX_PATH="$1"
    quietly ninja -C "$scratch/cmake"
    needs_shared_weir "$scratch/cmake/shared"
    say_hello "$scratch/cmake/shared"
    say_hello "$scratch/cmake/static"
}

step_install() {
    need cmake
    build_release
    quietly meson install -C "$work/release" --destdir "$scratch/staged"
    prefix=$scratch/staged/usr
    (cd "$prefix/share" && ls man/man1/weirctl.1 man/man1/weir-uplink.1 man/man3/weir.3 \
        doc/weir/weir-uplink.service >/dev/null)
    "$prefix/bin/weirctl" create "$scratch/store" alarms
    quietly "$prefix/bin/weir-uplink" "$scratch/store" alarms -- cat
    hello_by_pkg_config "$prefix"
    hello_by_cmake "$prefix"
}

step_subproject() {
    commit_tree "$scratch/repository"
    mkdir -p "$scratch/parent/subprojects"
    cp examples/hello.c "$scratch/parent"
    cat >"$scratch/parent/subprojects/weir.wrap" <<END
[wrap-git]
url = file://$scratch/repository
revision = HEAD

[provide]
dependency_names = weir
END
    cat >"$scratch/parent/meson.build" <<'END'
project('hello', 'c')
executable('hello', 'hello.c', dependencies: dependency('weir'))
END
    configure "$scratch/build" "$scratch/parent" --force-fallback-for=weir
    quietly ninja -C "$scratch/build"
    say_hello "$scratch/build/hello"
}

# As a packager would: from the tarball, with flags of their own and with no cmocka to be found.
step_dist() {
    need xz-utils
    commit_tree "$scratch/repository"
    configure "$scratch/dist" "$scratch/repository"
    quietly meson dist -C "$scratch/dist" --no-tests
    tar -C "$scratch" -xf "$scratch"/dist/meson-dist/weir-*.tar.xz
    PKG_CONFIG_LIBDIR=$scratch CMAKE=false configure "$scratch/build" "$scratch"/weir-* \
        --buildtype=plain --prefix="$scratch/usr" --libdir=lib -Dbenchmarks=disabled
    if grep -oE -e ' -(Werror|O[1-3sg]|m(arch|tune|cpu)=)' -e cmocka \
        "$scratch/build/compile_commands.json"; then
        fail 'A plain build has what its packager did not ask for'
    fi
    quietly meson install -C "$scratch/build"
    hello_by_pkg_config "$scratch/usr"
}

step_amalgamation() {
    need clang
    build_release
    quietly ninja -C "$work/release" amalgamation
    cp "$work/release/amalgamation/weir.c" "$work/release/amalgamation/weir.h" examples/hello.c \
        "$scratch"
    cd "$scratch" || exit
    cc -c weir.c
    cc -I. hello.c weir.o -pthread -o hello
    say_hello "$scratch/hello"
    gcc -std=c11 $strict -fsyntax-only weir.c
    clang -std=c11 $strict -fsyntax-only weir.c
}
