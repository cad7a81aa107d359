#!/usr/bin/env bash
# Unpacks the .tar.gz in another system's root, and runs download_as_user.sh there as a user with no name. Needs root.
# Usage: download_in_root.sh TARBALL glibc228|debian13
set -euo pipefail
tarball=$1 system=$2
cache=${XDG_CACHE_HOME:-$HOME/.cache}/paceline

if (($# == 2)); then
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  unshare --mount --net --uts "$0" "$@" "$scratch"
  exit
fi
scratch=$3 root=$3/root
mount -t tmpfs tmpfs "$scratch"
mkdir "$scratch"/{root,upper,work}
ip link set lo up
hostname localhost

# Of the sysroot, only glibc's own libraries are taken.
make_glibc228() {
  mkdir "$root"/{bin,lib64,dev,proc,sys}
  cp -L "$cache"/conda/sysroot/x86_64-conda-linux-gnu/sysroot/lib64/{ld-linux-x86-64,lib{c,m,dl,pthread,rt}}.so.? "$root/lib64"
  cp /bin/busybox "$root/bin/sh"
  chroot "$root" /lib64/libc.so.6 | grep 'version 2\.28'
}

make_debian13() {
  mount -t overlay -o "lowerdir=$cache/debian13/mpi,upperdir=$scratch/upper,workdir=$scratch/work" overlay "$root"
  grep '^13\.' "$root/etc/debian_version"
}

"make_$system"
for folder in dev proc sys; do mount --rbind "/$folder" "$root/$folder"; done
install -d -m 1777 "$root/tmp"
user=54321 home=/home/someone
install -d -o $user "$root$home" "$root$home/my tools"
tar -xf "$tarball" -C "$root$home/my tools" --strip-components=1
install -m 755 "$(dirname "$0")/download_as_user.sh" "$root$home"
env -i HOME=$home PATH="$home/my tools/bin:/usr/bin:/bin" /usr/sbin/chroot --userspec=$user:$user "$root" \
  /bin/sh $home/download_as_user.sh "$system"
