#!/bin/sh
# Usage: test_against.sh FIRST SECOND DIRECTORY
# Two builds stay in step through every case, and each case has rows of both. SECOND is built as
# bench/run would build it for a revision called "self".
set -eu

results=$(WEIR_BENCH_AGAINST=$2 "$1" --brief --json --against self --directory "$3")

cases_with() {
    printf '%s\n' "$results" | grep -- "$1" | cut -d , -f 1 | uniq
}

# A brief window may count nothing on a busy machine, so not every case need have a ratio.
if [ "$(cases_with '@self"')" != "$(cases_with case)" ] || [ -z "$(cases_with '"ratio"')" ]; then
    printf 'Rows of the second build, or all ratios, are missing:\n%s\n' "$results" >&2
    exit 1
fi
