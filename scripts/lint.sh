#!/usr/bin/env bash
# Checks the sources below the given paths (by default all of them). With --fix, formats them instead.
set -euo pipefail
cd "$(dirname "$0")/.."

fix=false
if [[ ${1:-} == --fix ]]; then
  fix=true
  shift
fi
# The stored runs hold scripts that an earlier release wrote, which must stay as they are.
sources=$(git ls-files --cached --others --exclude-standard -- "${@:-.}" ':!tests/fixtures/unfinished/' | xargs -r ls -d 2>/dev/null || true)
matching() { grep -E "$1" <<<"$sources" || true; }

if $fix; then
  matching '\.(c|cpp|h)$' | xargs -r clang-format-19 -i
  exit
fi

plugin=scripts/skip_system_headers.cpp
plugin_flags=(-std=c++20 -isystem /usr/lib/llvm-19/include)
if [[ ! build/skip_system_headers.so -nt $plugin ]]; then
  ccache g++ "${plugin_flags[@]}" -fPIC -c $plugin -o build/skip_system_headers.o
  g++ -shared build/skip_system_headers.o -o build/skip_system_headers.so
fi

precompile() { clang++-19 -std=c++20 -pthread -w -fpch-instantiate-templates -x c++-header "$1" -o "build/lint/$2.pch"; }
precompile cmake/standard_headers.h standard
precompile tests/support/precompiled.h gtest

status=0
matching '\.(c|cpp|h)$' | xargs -r clang-format-19 --dry-run --Werror || status=1
matching '\.sh$|^\.ci/run$' | xargs -r shellcheck -x || status=1
matching '\.py$' | xargs -r /usr/bin/flake8 --max-line-length 110 || status=1
matching '^src/.*\.py$' | xargs -r /usr/bin/mypy --strict --cache-dir=build/mypy --no-error-summary || status=1
matching "^$plugin" |
  xargs -r -I FILE clang-tidy-19 --load=build/skip_system_headers.so --quiet FILE -- "${plugin_flags[@]}" || status=1
matching '^(src|tests|bench)/.*\.(c|cpp)$' | xargs -r -n 1 -P "${JOBS:-2}" scripts/tidy-cached.sh || status=1
exit $status
