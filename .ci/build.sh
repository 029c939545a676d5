# shellcheck shell=sh
# Source this file from the top of the tree. It has what the run scripts need to build weir.

. .ci/need.sh

# configure DIRECTORY [OPTION...] sets a build directory up, unless an earlier call has.
# It is silent unless it fails.
configure() {
    [ -f "$1/build.ninja" ] && return
    configure_output=$(meson setup "$@" 2>&1) && return
    printf '%s\n' "$configure_output" >&2
    return 1
}

# build_directory NAME prints where to build: in the tree, or in the user's cache if the tree
# belongs to someone else.
build_directory() {
    if [ -w "$1" ] || { [ ! -e "$1" ] && [ -w . ]; }; then
        echo "$PWD/$1"
    else
        echo "${XDG_CACHE_HOME:-$HOME/.cache}/weir/$(pwd | cksum | cut -d ' ' -f 1)/$1"
    fi
}

# tally LOG... prints the totals of meson's testlog.json files.
tally() {
    cat "$@" | awk '
        /"result": "(OK|EXPECTEDFAIL)"/ { passed++; next }
        /"result": "SKIP"/ { skipped++; next }
        /"result": / { failed++ }
        END { printf "%d passed, %d failed, %d skipped\n", passed, failed, skipped }'
}

# explain_skips LOG prints the last thing that each skipped test said, which meson does not show.
explain_skips() {
    python3 - "$1" <<'END'
import json, sys
for test in map(json.loads, open(sys.argv[1], encoding="utf-8")):
    if test["result"] == "SKIP":
        said = (test.get("stdout", "") + test.get("stderr", "")).strip().splitlines()
        print("Skipped", test["name"] + ":", said[-1] if said else "no reason given")
END
}
