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

# lib/meson.build gives the order of the folders, and each folder's lists the headers that it shares.
step_layers() {
    layers=$(sed -n "s/^subdir('\(.*\)')$/\1/p" lib/meson.build | tr '\n' ' ')
    shared=$(grep -o "'[a-z0-9_]*\.h'" lib/*/meson.build | sed "s|lib/||; s|meson.build:||; s|'||g" |
        tr '\n' ' ')
    find lib bench examples -name '*.[ch]' -exec awk -v layers="$layers" -v shared="$shared" '
        BEGIN {
            for (count = split(layers, names, " "); count; count--) rank[names[count]] = count
            for (count = split(shared, names, " "); count; count--) is_shared[names[count]]
        }
        /^# *include/ {
            split(FILENAME, from, "/")
            path = $0
            sub(/^[^"<]*["<]/, "", path)
            sub(/[">].*/, "", path)
            split(path, to, "/")
            if (from[1] != "lib") {
                wrong = path ~ /(^|\/)lib\// || system("test -f lib/" path) == 0
            } else if (to[1] in rank && to[1] != from[2]) {
                wrong = rank[to[1]] > rank[from[2]] || !(path in is_shared)
            } else {
                wrong = path ~ /\.\./
            }
            if (wrong) { print FILENAME ":" FNR ": may not include " path; failed = 1 }
        }
        END { exit failed }' {} +
}

# Calls go one way between files too, and only the seam calls the system.
step_calls() {
    build_release
    nm -A "$work/release/lib/libweir.a" >"$scratch/symbols"
    awk '
        { split($1, place, ":") }
        $(NF - 1) == "T" { home[$NF] = place[2] }
        $(NF - 1) == "U" { calls[place[2] " " $NF] }
        END { for (call in calls) { split(call, of, " "); if (of[2] in home) print of[1], home[of[2]] } }
    ' "$scratch/symbols" | tsort >/dev/null || fail 'These files call each other in a circle'
    pure='weir_|_GLOBAL_|__stack_chk|__errno_location|(__)?(mem|str|v?snprintf)|qsort|getauxval'
    pure="$pure|pthread_(mutex_init|mutex_destroy|self|equal|once|atfork|setcancelstate)|__popcount|__cpu_"
    if grep -v ':os_sys\.c\.o:' "$scratch/symbols" | grep ' U ' | grep -Ev " U ($pure)"; then
        fail 'These calls go past lib/os/sys.h, or would abort a release'
    fi
}

# A struct is written only by its own folder. Those named here are values that their holder owns.
step_owners() {
    need clang-tools
    values='amounts|append|backup_state|backup_topic|batch_header|commit|cursor|encoder|entry'
    values="$values|export_target|failed_message|fingerprint"
    values="$values|handle|index|loading|log_checkpoint|loss|losses|mapped|origin|point|progress"
    values="$values|read_buffer|record_place|rewrite_order|shortage|stamper|view"
    for folder in lib/*/; do
        field="fieldDecl(isExpansionInFileMatching(\"(^|/)lib/[a-z]*/[a-z0-9_]*.h\"), unless(isExpansionInFileMatching(\"$folder\")),
            unless(hasDeclContext(recordDecl(matchesName(\"::weir_($values)\$\")))))"
        target="ignoringParenImpCasts(anyOf(memberExpr(member($field)),
            arraySubscriptExpr(hasBase(ignoringImpCasts(memberExpr(member($field)))))))"
        changes="hasAnyOperatorName(\"++\", \"--\")"
        query="match expr(isExpansionInFileMatching(\"$folder\"), anyOf(
            binaryOperator(isAssignmentOperator(), hasLHS($target)),
            unaryOperator($changes, hasUnaryOperand($target)),
            callExpr(callee(functionDecl(matchesName(\"::writes\$\"))),
                hasArgument(0, ignoringParenImpCasts(unaryOperator(hasUnaryOperand($target)))))))"
        clang-query -c "$(echo "$query" | tr -d '\n')" "$folder"*.c -- -std=c11 -D_GNU_SOURCE -w \
            -Ilib -Iinclude -include .ci/atomic_writes.h >"$scratch/writes"
        if ! grep -qx '0 matches.' "$scratch/writes"; then
            cat "$scratch/writes"
            fail "$folder writes a struct of another folder"
        fi
    done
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
