#!/usr/bin/env bash
# Provides the packages that are listed in scripts/packages/GROUP.txt and are missing: through apt where that can be
# done, else through micromamba, and otherwise it names them. FROM=conda chooses micromamba.
# What comes through micromamba is described in build/conda.sh, and stays the choice until `make clean`.
# Usage: install-packages.sh GROUP...
set -euo pipefail
here=$(dirname "$0")
environment=$here/../build/conda.sh
has() { command -v "$1" >/dev/null; }

# A sign is a program, or a file below one of the prefixes in which CMake looks.
is_found() {
  local prefix prefixes
  [[ $1 == */* ]] || { has "$1"; return; }
  IFS=: read -ra prefixes <<<"/usr:/usr/local:${CMAKE_PREFIX_PATH:-}"
  for prefix in "${prefixes[@]}"; do [[ ! -e $prefix/$1 ]] || return 0; done
  return 1
}

use_conda() {
  local lines
  # shellcheck source=/dev/null
  if [[ -f $environment ]]; then source "$environment"; else rm -f "${environment%/*}"/{CMakeCache.txt,build.ninja}; fi
  lines=$("$here/conda-environment.sh" "$1")
  mkdir -p "${environment%/*}"
  [[ -f $environment && $(<"$environment") == "$lines" ]] || echo "$lines" >"$environment"
  exit
}

use_apt() {
  echo "Installing ${missing[*]}" >&2
  "$@" apt-get update -qq
  "$@" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends -o DPkg::Lock::Timeout=300 "${missing[@]}" >/dev/null
  exit
}

conda_has_them=false
[[ ! $* =~ ^build( test)?$ ]] || conda_has_them=true
if $conda_has_them && [[ ${FROM:-} == conda || -f $environment ]]; then use_conda "${!#}"; fi

missing=()
! has dpkg-query || installed=$(dpkg-query --show --showformat='${db:Status-Status} ${Package}\n')
for group in "$@"; do
  while read -r package sign; do
    if has dpkg-query; then
      grep -qxF "installed $package" <<<"$installed" || missing+=("$package")
    elif [[ -n $sign ]] && ! is_found "$sign"; then
      missing+=("$sign (in Debian's $package)")
    fi
  done < <(sed -e 's/\s*#.*//' -e '/^$/d' "$here/packages/$group.txt")
done
((${#missing[@]} > 0)) || exit 0

can_use_conda=false
if $conda_has_them && has micromamba; then can_use_conda=true; fi
# The lists are those of Debian 12. Another system's packages of those names may be too old or too new.
if has apt-get && has dpkg-query && { ! $can_use_conda || grep -qsx VERSION_CODENAME=bookworm /etc/os-release; }; then
  ((EUID != 0)) || use_apt
  if has sudo && { sudo -n true 2>/dev/null || { ! $can_use_conda && sudo -v; }; }; then use_apt sudo; fi
fi
! $can_use_conda || use_conda "${!#}"

printf '%s\n' "These are missing:" "${missing[@]/#/  }" >&2
! $conda_has_them || echo "With micromamba on PATH, this command takes them from conda-forge, and needs no root." >&2
! has dpkg-query || echo "As root, this installs them: apt-get install ${missing[*]}" >&2
exit 1
