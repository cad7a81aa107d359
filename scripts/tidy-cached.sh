#!/usr/bin/env bash
# Runs clang-tidy on one file, unless it has passed before with the same flags, checks and project headers.
set -euo pipefail
file=$1
cache=${XDG_CACHE_HOME:-$HOME/.cache}/paceline/tidy

command=$(jq -r --arg file "$PWD/$file" 'first(.[] | select(.file == $file) | .command)' build/lint/compile_commands.json)
if [[ -z $command ]]; then
  echo "$file belongs to no CMake target" >&2
  exit 1
fi
flags=${command%% -o *}
key=$(
  {
    clang-tidy-19 --version | grep version
    cat .clang-tidy
    sed -e "s|$PWD||g" -e 's/ -Werror//' <<<"$flags"
    sh -c "$flags -MM \"\$0\"" "$file" | sed -e 's/^[^ ]*://' -e 's/\\$//' | xargs cat
  } | sha256sum | cut -d ' ' -f 1
)
[[ -e $cache/$key ]] && exit 0

# A precompiled header fits only the options with which lint.sh made it, which rules out C and shared libraries.
extra=(-Wno-error -w)
if [[ $file == *.cpp && $flags != *-fPIC* ]]; then
  headers=standard
  [[ $flags != *GTEST_HAS_PTHREAD* ]] || headers=gtest
  extra+=(-O0 -pthread -include-pch "$PWD/build/lint/$headers.pch")
fi
if ! output=$(clang-tidy-19 --load=build/skip_system_headers.so --quiet -p build/lint \
  "${extra[@]/#/--extra-arg=}" "$file" 2>&1); then
  echo "$output" >&2
  exit 1
fi
mkdir -p "$cache"
touch "$cache/$key"
