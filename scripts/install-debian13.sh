#!/usr/bin/env bash
# Makes a bare Debian 13 with the packages of each list under scripts/packages/debian13/, where `debian13_root` in
# the tests looks for it. Needs root.
set -euo pipefail
roots=${XDG_CACHE_HOME:-$HOME/.cache}/paceline/debian13
mkdir -p "$roots/downloads"

for list in "$(dirname "$0")"/packages/debian13/*.txt; do
  root=$roots/$(basename "$list" .txt)
  cmp -s "$list" "$root/packages.txt" && continue
  echo "Installing $root" >&2
  rm -rf "$root"
  # What debootstrap mounts ends with the namespace.
  unshare --mount debootstrap --variant=minbase --include="$(paste -sd, "$list")" --cache-dir="$roots/downloads" \
    trixie "$root" >"$root.log" || { tail "$root.log" >&2 && exit 1; }
  rm -rf "$root/var/cache/apt"
  cp "$list" "$root/packages.txt"
done
