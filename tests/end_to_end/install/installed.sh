#!/usr/bin/env bash
# Installs Paceline in a mount namespace, hides the checkout, and runs as_user.sh as `nobody`. Needs root.
# Usage: installed.sh deb|tarball|clone SOURCE BUILD WERROR
set -euo pipefail
way=$1 source=$2 build=$3 werror=$4
fail() { echo "FAILED: $*" >&2; exit 1; }

if (($# == 4)); then
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  chmod 755 "$scratch"
  unshare --mount "$0" "$@" "$scratch"
  exit
fi
scratch=$5
cd "$scratch"

# What is written to the folder goes to memory, and ends with the namespace.
shield() {
  local layer=$scratch/layers$1
  mkdir -p "$layer"/{upper,work}
  mount -t overlay -o "lowerdir=$1,upperdir=$layer/upper,workdir=$layer/work" overlay "$1"
}

from_deb() {
  cpack --config "$build/CPackConfig.cmake" -B packages
  local depends
  depends=$(dpkg-deb --field packages/*.deb Depends)
  [[ $depends == *libdw* && $depends == *libre2* ]] || fail "Depends lacks what the programs link: $depends"
  if grep -Ei 'cuda|nvidia|[nr]ccl|rocm|hip|mpi|mongoc' <<<"$depends"; then fail "Depends has too much"; fi
  mkdir layers
  mount -t tmpfs tmpfs layers
  shield /usr
  shield /var
  dpkg --no-triggers --path-include='/usr/share/*' --install packages/*.deb
  prefix=/usr
}

from_tarball() {
  mkdir "$prefix"
  tar -xf "$build"/packages/*.tar.gz -C "$prefix" --strip-components=1
}

# With the build's own flags ccache has every object. Whoever installs may keep their files private.
from_clone() {
  git clone --quiet "file://$source" clone
  (umask 077 && make -C clone install PREFIX="$prefix" WERROR="$werror" >make.log) || fail "$(tail -50 make.log)"
  make -C clone install PREFIX="$scratch/linked" LINKS=yes >make.log
  rm -rf clone
  for name in aorta cloudai madengine; do [[ -x linked/bin/$name ]] || fail "LINKS=yes made no $name"; done
  linked/bin/aorta triage list-patterns --version
}

prefix=$scratch/prefix
"from_$way"

if [[ $way != clone ]]; then
  for helper in "$build"/libexec/paceline/*; do
    [[ -e $prefix/libexec/paceline/${helper##*/} ]] || fail "${helper##*/} was not installed"
  done
fi

install -m 755 "$source/tests/end_to_end/install/as_user.sh" .
install -d -o nobody home
mount -t tmpfs tmpfs "$build"
mount -t tmpfs tmpfs "$source"
cd home
setpriv --reuid nobody --regid nogroup --clear-groups \
  env -i HOME="$PWD" TMPDIR="$PWD" PATH="$prefix/bin:/usr/bin:/bin" ../as_user.sh "$prefix"
