#!/usr/bin/env bash
# Installs the test beds' Debian packages. The beds start their own daemons, so the system's services for
# those packages are neither started nor enabled.
set -euo pipefail

if ((EUID != 0)); then
  echo "The test beds make namespaces, so the extended tests need root. 'make test' does not." >&2
  exit 1
fi

temporary=()
trap 'rm -f "${temporary[@]}"' EXIT
write_for_now() {
  [[ ! -e $1 ]] || return 0
  temporary+=("$1")
  install -D -m 755 <(printf '%s\n' "${@:2}") "$1"
}
write_for_now /usr/sbin/policy-rc.d '#!/bin/sh' 'exit 101'
write_for_now /run/systemd/system-preset/00-paceline-testbeds.preset 'disable *'
"$(dirname "$0")/install-packages.sh" testbeds
