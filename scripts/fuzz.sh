#!/usr/bin/env bash
# Runs each fuzzer for SECONDS, seeded from a folder seeds/NAME/ below tests/. What it learns is kept beside the build.
# Usage: fuzz.sh SECONDS FUZZER...
set -euo pipefail
shopt -s nullglob globstar
seconds=$1
shift

for fuzzer in "$@"; do
  name=${fuzzer##*/}
  work=build/fuzz/work/$name
  mkdir -p "$work/corpus"
  echo "== $name"
  if ! "$fuzzer" -max_total_time="$seconds" -timeout=20 -malloc_limit_mb=512 -artifact_prefix="$work/" \
    "$work/corpus" tests/**/seeds/"$name" >"$work/log" 2>&1; then
    tail -n 60 "$work/log"
    exit 1
  fi
  tail -n 1 "$work/log"
done
