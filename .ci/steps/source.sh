# shellcheck shell=sh disable=SC2154,SC2086
# Steps that read the source. FILES='path...' narrows format and tidy to those files or folders.

# sources PATTERN prints the files of the tree whose names match.
sources() {
    find ${FILES:-include lib tests bench examples} -type f | grep -E "$1" | sort
}

step_format() {
    need clang-format
    sources '\.(c|h|cpp)$' | xargs -r clang-format --dry-run --Werror
    # The public header is the manual, and is one file on purpose.
    sources '\.[ch]$' | grep -v '^include/' | xargs -r awk '
        FNR == 601 { print FILENAME ": longer than 600 lines"; failed = 1 }
        END { exit failed }'
}

step_scripts() {
    need shellcheck
    grep -rlE '^#!/bin/sh|^# shellcheck shell=' .ci tests bench examples | xargs shellcheck -x -P SCRIPTDIR
}

# A folder of lib/ includes only itself and those before it, and programs include none of them.
step_layers() {
    layers=$(sed -n "s/^subdir('\(.*\)')$/\1/p" lib/meson.build | tr '\n' ' ')
    find lib bench examples -name '*.[ch]' -exec awk -v layers="$layers" '
        BEGIN { for (count = split(layers, names, " "); count; count--) rank[names[count]] = count }
        /^# *include/ {
            split(FILENAME, from, "/")
            path = $0
            sub(/^[^"<]*["<]/, "", path)
            sub(/[">].*/, "", path)
            split(path, to, "/")
            if (from[1] == "lib") {
                wrong = path ~ /\.\./ || (to[1] in rank && rank[to[1]] > rank[from[2]])
            } else {
                wrong = path ~ /(^|\/)lib\// || system("test -f lib/" path) == 0
            }
            if (wrong) { print FILENAME ":" FNR ": may not include " path; failed = 1 }
        }
        END { exit failed }' {} +
}

need_peers() {
    need libck-dev libzmq3-dev liblmdb-dev
}

# Optimized, since gcc finds some faults only then.
step_gcc() {
    need_peers
    CC=gcc build gcc -Dc_args="$strict" -Ddebug=false -Dtests=enabled -Dpeers=true
}

step_clang() {
    need clang libclang-rt-dev
    need_peers
    CC=clang build clang -Dc_args="$strict" --buildtype=plain -Dtests=enabled -Dchecks=true \
        -Dpeers=true
}

step_tidy() {
    need clang clang-tidy libclang-rt-dev
    need_peers
    CC=clang configure "$work/tidy" --buildtype=plain -Dtests=enabled -Dchecks=true \
        -Dpeers=true -Dfuzz=true
    quietly ninja -C "$work/tidy" build.ninja
    # A file that several programs share would be checked once for each of them.
    python3 - "$work/tidy/compile_commands.json" >"$scratch/compile_commands.json" <<'END'
import json, sys
json.dump(list({unit["file"]: unit for unit in json.load(open(sys.argv[1]))}.values()), sys.stdout)
END
    sources '\.c$' | xargs -r -n 4 -P "$jobs" clang-tidy --quiet -p "$scratch" \
        >"$scratch/findings" 2>&1 || fail "$(grep -v ' generated\.$' "$scratch/findings")"
}

# Every block of C in the documents is a translation unit, and every link leads to a file.
step_docs() {
    need groff-base
    awk -v scratch="$scratch" '
        /^```/ { unit = "" }
        unit { print > unit }
        /^```c$/ {
            unit = scratch "/" ++count ".c"
            print "#line " FNR + 1 " \"" FILENAME "\"" > unit
        }' README.md docs/*.md
    cc -std=c11 -D_GNU_SOURCE $strict -Wno-missing-prototypes -Iinclude -fsyntax-only "$scratch"/*.c
    grep -oE '\]\([^):#]+[)#]' README.md docs/*.md | while IFS=: read -r page link; do
        link=${link#??}
        [ -e "$(dirname "$page")/${link%?}" ] || fail "$page links to ${link%?}, which is missing"
    done
    for page in docs/man/*; do
        warnings=$(groff -t -man -ww -z "$page" 2>&1)
        [ -z "$warnings" ] || fail "$warnings"
    done
    for call in $(declared_calls); do
        grep -qw "$call" docs/man/weir.3 || fail "docs/man/weir.3 does not name $call"
    done
}
