#!/usr/bin/env bash
# The completions in real shells, and the man page through groff.
# Usage: shells.sh BIN
set -euo pipefail
PATH=$1:$PATH
here=$(dirname "$(realpath "$0")")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
touch some-file.yaml

expect() { [[ $2 == "$3" ]] || { echo "$1: expected '$3', found '$2'" >&2; exit 1; }; }

in_bash() {
  read -ra COMP_WORDS <<<"$1"
  COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
  _paceline
  printf '%s\n' "${COMPREPLY[@]}" | sort -u | xargs
}
# shellcheck source=/dev/null
source <(paceline completion bash)
paceline completion zsh >_paceline

lines=('paceline diag' 'paceline run some-file.yaml --dry' 'paceline aorta tri' 'paceline aorta triage list-e'
  'paceline trace --full -- pacelin')
words=(diagnose --dry-run triage list-environments paceline)
mapfile -t from_zsh < <(zsh -f "$here/press_tab.zsh" "${lines[@]}" 'paceline run --trials 2 some-f')
for i in "${!lines[@]}"; do
  expect "bash, ${lines[i]}" "$(in_bash "${lines[i]}")" "${words[i]}"
  expect "zsh, ${lines[i]}" "${from_zsh[i]}" "${lines[i]% *} ${words[i]}"
done
expect "zsh, a file" "${from_zsh[-1]}" 'paceline run --trials 2 some-file.yaml'
expect "bash, an option's value" "$(in_bash 'paceline run --out --dry')" ''
expect "bash, the command's own option" "$(in_bash 'paceline run -- python3 --dry')" ''

paceline manual | groff -k -man -ww -Tascii -P-cbou -rLL=200n >page.txt 2>warnings.txt
expect "groff's warnings" "$(<warnings.txt)" ''
mapfile -t commands < <(paceline --help | sed -n '/^Subcommands/,$s/^  \([a-z]\+\) .*/\1/p')
((${#commands[@]} > 10))
for command in "${commands[@]}"; do
  grep -q "^   paceline $command\b" page.txt || expect "the man page" '' "$command"
  for option in $(paceline "$command" --help | sed -n 's/^  \(-[a-z],\)\?\(--[a-z-]*\).*/\2/p'); do
    grep -qe "$option" page.txt || expect "the man page" '' "$command $option"
  done
done
