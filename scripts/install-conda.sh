#!/usr/bin/env bash
# Makes a conda-forge environment for each list under scripts/packages/conda/, where `conda_prefix` in the
# tests looks for it.
set -euo pipefail
root=${XDG_CACHE_HOME:-$HOME/.cache}/paceline/conda

for list in "$(dirname "$0")"/packages/conda/*.txt; do
  prefix=$root/$(basename "$list" .txt)
  cmp -s "$list" "$prefix/packages.txt" && continue
  if ! command -v micromamba >/dev/null; then
    echo "The extended tests take programs from conda-forge: put micromamba on PATH, or run 'make test'." >&2
    exit 1
  fi
  echo "Installing $prefix" >&2
  rm -rf "$prefix"
  micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge --file "$list"
  cp "$list" "$prefix/packages.txt"
done
