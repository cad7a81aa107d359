#!/usr/bin/env bash
# Builds Paceline with conda-forge's toolchain in build/portable, and packs the .tar.gz into build/packages.
# Usage: build-portable.sh JOBS WERROR
set -euo pipefail
cd "$(dirname "$0")/.."
lines=$(scripts/conda-environment.sh)
eval "$lines"

cmake --preset portable -DPACELINE_WERROR="$2" --log-level=WARNING
cmake --build build/portable -j "$1"
umask 022
cpack --config build/portable/CPackConfig.cmake -B "$PWD/build/packages"
