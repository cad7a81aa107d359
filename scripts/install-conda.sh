#!/usr/bin/env bash
# Makes a conda-forge environment for each list, under the list's name, where `conda_prefix` in the tests looks for it.
# Usage: install-conda.sh LIST...
set -euo pipefail
root=${PACELINE_CONDA:-${XDG_CACHE_HOME:-$HOME/.cache}/paceline/conda}

for list in "$@"; do
  prefix=$root/$(basename "$list" .txt)
  cmp -s "$list" "$prefix/packages.txt" && continue
  if ! command -v micromamba >/dev/null; then
    echo "micromamba is missing. It needs no root, and this step uses it to take these packages from conda-forge:" >&2
    sed -e '/^#/d' -e '/^$/d' "$list" | xargs >&2
    exit 1
  fi
  echo "Installing $prefix" >&2
  rm -rf "$prefix"
  if ! said=$(micromamba create --yes --prefix "$prefix" --override-channels --channel conda-forge --file "$list" 2>&1); then
    tail -n 40 <<<"$said" >&2
    exit 1
  fi

  # Licences stay behind in micromamba's cache, which may be cleaned before a package is made.
  sed -n 's/^ *"extracted_package_dir": "\(.*\)",$/\1/p' "$prefix"/conda-meta/*.json | while read -r package; do
    mkdir -p "$prefix/licenses/${package##*/}"
    for folder in "$package"/{info,share}/licenses; do
      [[ ! -d $folder ]] || cp -rL "$folder/." "$prefix/licenses/${package##*/}"
    done
  done
  cp "$list" "$prefix/packages.txt"
done
