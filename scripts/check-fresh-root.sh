#!/usr/bin/env bash
# Runs `make demo` and `make test` on this checkout's HEAD in a Debian 12 that has only git and make added,
# which shows that the package lists are complete. Needs root. CI does not run it, since it takes a whole build.
set -euo pipefail

usage() {
  cat >&2 <<'END'
Usage: check-fresh-root.sh [--ccache] [--keep] [--rootless] ROOT [MAKE_ARGUMENT...]
  ROOT           is made by debootstrap, from $MIRROR if set. One that this script made before is used again,
                 with the packages that it has got since.
  --ccache       shares this machine's compiler cache. It hits what was built with the same value of $CI.
  --keep         goes on in the last run's clone and build, instead of cloning anew.
  --rootless     makes a Debian 13 without apt, and runs as a plain user who has this machine's micromamba.
  MAKE_ARGUMENT  replaces `demo test`.
END
  exit 2
}
die() { echo "${0##*/}: $*" >&2; exit 1; }

cache='' keep=false release=bookworm user=0
while [[ ${1:--} == -* ]]; do
  case ${1:-} in
    --ccache) cache=$(ccache --get-config cache_dir) ;;
    --keep) keep=true ;;
    --rootless) release=trixie user=54321 ;;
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
  debootstrap --variant=minbase --include=ca-certificates,git,make $release "$root" ${MIRROR:+"$MIRROR"}
  touch "$mark"
fi
cp --dereference /etc/hosts /etc/resolv.conf "$root/etc/"
install -m 755 <(printf '#!/bin/sh\nexit 101\n') "$root/usr/sbin/policy-rc.d"
if ((user != 0)); then
  rm -f "$root"/usr/bin/{apt,dpkg}*
  cp "$(command -v micromamba)" "$root/usr/local/bin/"
  cp /etc/ssl/certs/ca-certificates.crt "$root/etc/ssl/certs/"
  grep -q "^user:" "$root/etc/passwd" || echo "user:x:$user:$user::/home/user:/bin/sh" >>"$root/etc/passwd"
fi

home=$root/home/user
$keep || rm -rf "$home/paceline"
[[ -d $home/paceline ]] || git clone --quiet "file://$checkout" "$home/paceline"
git -C "$checkout" log --oneline -1
mkdir -p "$home/.cache/ccache"
chown -R $user:$user "$home"

# The mounts end with the namespace. pivot_root, because a process under chroot may make no user namespace.
enter() {
  local root=$1 cache=$2 user=$3
  shift 3
  mount --bind "$root" "$root"
  for folder in dev proc sys; do mount --rbind "/$folder" "$root/$folder"; done
  if [[ -n $cache ]]; then
    mkdir -p "$cache"
    mount --bind "$cache" "$root/home/user/.cache/ccache"
  fi
  cd "$root"
  PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
  pivot_root . mnt
  umount --lazy /mnt
  # ccache counts the locale among a compilation's inputs.
  local kept=() name
  for name in CI http_proxy LANG LC_ALL LC_CTYPE LC_MESSAGES; do kept+=(${!name+"$name=${!name}"}); done
  exec setpriv --reuid "$user" --regid "$user" --clear-groups \
    env -i HOME=/home/user PATH="$PATH" "${kept[@]}" make -C /home/user/paceline "$@"
}
export -f enter
unshare --mount bash -ec 'enter "$@"' - "$root" "$cache" $user "$@"
