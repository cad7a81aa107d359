#!/usr/bin/env bash
# Shows that each of check_manual.py's checks can fail. Usage: planted_faults.sh BIN
# shellcheck disable=SC2016  # The backquotes are Markdown's.
set -euo pipefail
here=$(dirname "$0") bin=$1
source=$(mktemp -d)
trap 'rm -rf "$source"' EXIT
mkdir "$source/examples"
touch "$source/examples/forgotten.yaml"

check() { PATH=${PACELINE_TEST_PATH:-/usr/bin:/bin} python3 -B "$here/check_manual.py" "$source" "$bin" "$@" 2>&1; }
# expect MESSAGE LINE...
expect() {
  printf '%s\n' '# Title' "${@:2}" >"$source/page.md"
  if said=$(check page "$source/page.md") || [[ $said != *"$1"* ]]; then
    echo "expected '$1', found '$said'" >&2
    exit 1
  fi
}

expect 'page.md:4: exited with 1' '```sh' 'true' 'paceline run -- false' '```'
expect 'page.md:3: exited' '```sh' 'true  # exits with 1' '```'
expect 'page.md:7: the commands did not print' '```sh' 'echo one and two' '```' '```output' 'one ... two' 'three' '```'
expect 'page.md:2: paceline run has no option --rank' '    srun paceline run --rank 2 -- app --any'
expect 'page.md:2: paceline aorta has no command tirage' 'Use `aorta tirage run`.'
expect 'page.md:2: #titel leads nowhere' '[here](#title) and [there](#titel)'
expect 'trails' '```yaml' 'command: [ls]' 'trails: 2' '```'
[[ $(check examples || true) == 'examples/forgotten.yaml: no '* ]]
