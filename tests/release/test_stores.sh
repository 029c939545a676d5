#!/bin/sh
# test_stores.sh SAMPLE_STORE [ARCHIVE]
#
# A released store opens whole. Without an archive, so does one that was written now and then moved.
set -eu

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

if [ $# -gt 1 ]; then
    tar -C "$scratch" -xzf "$2"
else
    "$1" write "$scratch/original"
    mv "$scratch/original" "$scratch/store"
fi
"$1" check "$scratch/store"
