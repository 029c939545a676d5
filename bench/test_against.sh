#!/bin/sh
# Usage: test_against.sh FIRST SECOND DIRECTORY
# Two builds stay in step through every case, and each case gives a ratio. SECOND is built as
# bench/run would build it for a revision called "self".
set -eu

results=$(WEIR_BENCH_AGAINST=$2 "$1" --brief --json --against self --directory "$3")

cases_with() {
    printf '%s\n' "$results" | grep -- "$1" | cut -d , -f 1 | uniq
}

[ -n "$results" ] && [ "$(cases_with '@self",.*"unit":"ratio"')" = "$(cases_with case)" ] && exit
printf 'A case has no ratio:\n%s\n' "$results" >&2
exit 1
