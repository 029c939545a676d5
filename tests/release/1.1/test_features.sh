#!/bin/sh
# test_features.sh SAMPLE_FEATURES [ARCHIVE]
#
# The released store opens whole, and so it does from its mirrors alone. Without an archive, the
# same for one that was written now.
set -eu

program=$(realpath "$1")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

for action in check check-mirrors; do
    mkdir -p "$scratch/$action/features"
    [ $# -eq 1 ] || tar -C "$scratch/$action" -xzf "$2"
    (
        cd "$scratch/$action/features"
        [ $# -gt 1 ] || "$program" write
        [ "$action" = check ] || rm -r home
        "$program" "$action"
    )
done
