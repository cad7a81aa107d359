#!/usr/bin/env bash
# Fails when a folder includes a header from a later one, or is not in the list at all.
# Usage: check_layers.sh SRC FOLDER...
set -euo pipefail
cd "$1"
shift

status=0
for folder in */; do
  [[ " $* " == *" ${folder%/} "* ]] || { echo "src/$folder has no place in the order" && status=1; }
done
while (($# > 1)); do
  folder=$1
  shift
  later=$(IFS='|' && echo "$*")
  if grep -rnE "#include [\"<](\.\./)*($later)/" "$folder"; then status=1; fi
done
exit $status
