#!/usr/bin/env bash
# Runs `make demo` and `make test` on this checkout's HEAD in a Debian 12 that has only git and make added,
# which shows that the package lists are complete. Needs root. CI does not run it, since it takes a whole build.
set -euo pipefail

usage() {
  cat >&2 <<'END'
Usage: check-fresh-root.sh [--ccache] [--keep] ROOT [MAKE_ARGUMENT...]
  ROOT           is made by debootstrap, from $MIRROR if set. One that this script made before is used again,
                 with the packages that it has got since.
  --ccache       shares this machine's compiler cache. It hits what was built with the same value of $CI.
  --keep         goes on in the last run's clone and build, instead of cloning anew.
  MAKE_ARGUMENT  replaces `demo test`.
END
  exit 2
}
die() { echo "${0##*/}: $*" >&2; exit 1; }

cache='' keep=false
while [[ ${1:--} == -* ]]; do
  case ${1:-} in
    --ccache) cache=$(ccache --get-config cache_dir) ;;
    --keep) keep=true ;;
    *) usage ;;
  esac
  shift
done
((EUID == 0)) || die "debootstrap and chroot need root"
root=$(realpath -m "$1")
shift
(($# > 0)) || set -- demo test
checkout=$(realpath "$(dirname "$0")/..")

mark=$root/.paceline-fresh-root
if [[ ! -e $mark ]]; then
  [[ ! -e $root || -z $(ls -A "$root") ]] || die "$root is not empty, and this script did not finish making it"
  "$checkout/scripts/install-packages.sh" fresh-root
  debootstrap --variant=minbase --include=git,make bookworm "$root" ${MIRROR:+"$MIRROR"}
  touch "$mark"
fi
cp --dereference /etc/hosts /etc/resolv.conf "$root/etc/"
install -m 755 <(printf '#!/bin/sh\nexit 101\n') "$root/usr/sbin/policy-rc.d"

$keep || rm -rf "$root/root/paceline"
[[ -d $root/root/paceline ]] || git clone --quiet "file://$checkout" "$root/root/paceline"
git -C "$root/root/paceline" log --oneline -1

# The mounts end with the namespace. pivot_root, because a process under chroot may make no user namespace.
enter() {
  local root=$1 cache=$2
  shift 2
  mount --bind "$root" "$root"
  for folder in dev proc sys; do mount --rbind "/$folder" "$root/$folder"; done
  if [[ -n $cache ]]; then
    mkdir -p "$cache" "$root/root/.cache/ccache"
    mount --bind "$cache" "$root/root/.cache/ccache"
  fi
  cd "$root"
  PATH=/usr/sbin:/usr/bin:/sbin:/bin
  pivot_root . mnt
  umount --lazy /mnt
  # ccache counts the locale among a compilation's inputs.
  local kept=() name
  for name in CI http_proxy LANG LC_ALL LC_CTYPE LC_MESSAGES; do kept+=(${!name+"$name=${!name}"}); done
  exec env -i HOME=/root PATH="$PATH" "${kept[@]}" make -C /root/paceline "$@"
}
export -f enter
unshare --mount bash -ec 'enter "$@"' - "$root" "$cache" "$@"
