#!/usr/bin/env bash
# Runs clang-tidy on one file, unless it has passed before with the same flags, checks and project headers.
set -euo pipefail
file=$1
cache=${XDG_CACHE_HOME:-$HOME/.cache}/paceline/tidy

command=$(jq -r --arg file "$PWD/$file" 'first(.[] | select(.file == $file) | .command)' build/compile_commands.json)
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

if ! output=$(clang-tidy-19 --load=build/skip_system_headers.so --quiet -p build \
  --extra-arg=-Wno-error --extra-arg=-w "$file" 2>&1); then
  echo "$output" >&2
  exit 1
fi
mkdir -p "$cache"
touch "$cache/$key"
