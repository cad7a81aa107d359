#!/usr/bin/env bash
# Installs the Debian packages that are listed in scripts/packages/GROUP.txt and are missing.
# Usage: install-packages.sh GROUP...
set -euo pipefail
lists=$(dirname "$0")/packages

wanted=()
for group in "$@"; do
  mapfile -t -O "${#wanted[@]}" wanted < <(sed -e 's/\s*#.*//' -e '/^$/d' "$lists/$group.txt")
done

if ! command -v dpkg-query >/dev/null; then
  echo "This is not Debian, so nothing is installed. Needed are the equivalents of: ${wanted[*]}" >&2
  exit 0
fi

installed=$(dpkg-query --show --showformat='${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p')
mapfile -t missing < <(printf '%s\n' "${wanted[@]}" | sort -u | grep -vxFf <(echo "$installed"))
((${#missing[@]} > 0)) || exit 0

as_root=()
if ((EUID != 0)); then
  if ! command -v sudo >/dev/null; then
    echo "sudo is missing. As root, run: apt-get install ${missing[*]}" >&2
    exit 1
  fi
  as_root=(sudo)
fi
echo "Installing ${missing[*]}" >&2
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
  apt-get install -y -qq --no-install-recommends -o DPkg::Lock::Timeout=300 "${missing[@]}" >/dev/null
