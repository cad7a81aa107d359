#!/usr/bin/env bash
# Copies into an installation the conda-forge libraries that its `paceline` needs, and the licences of all the
# packages whose code it has.
# Usage: bundle-libraries.sh TOOLCHAIN BUILT_PROGRAM PREFIX
set -euo pipefail
toolchain=$1 program=$2
libraries=$3/lib/paceline licences=$3/share/doc/paceline/licenses
rm -rf "$libraries" "$licences"
mkdir -p "$libraries" "$licences/chart.js"

# These are compiled or linked into the programs. The sysroot is the glibc in the static agent.
records=()
for name in bzip2 cli11 eigen elfutils libarchive libboost-headers libiconv liblzma nlohmann_json sysroot_linux-64 \
  tomlplusplus zstd; do
  records+=("$toolchain/conda-meta/$name"-[0-9]*.json)
done

while read -r name _ path _; do
  [[ $path == "$toolchain"/* ]] || continue
  "$toolchain/bin/strip" --strip-unneeded -o "$libraries/$name" "$path"
  records+=("$(grep -lF "\"lib/$(basename "$(realpath "$path")")\"" "$toolchain"/conda-meta/*.json)")
done < <(ldd "$program")

for record in "${records[@]}"; do
  package=$(basename "$record" .json)
  cp -rT "$toolchain/licenses/$package" "$licences/$package"
  echo "$package: $(sed -n 's/^    "license": "\(.*\)",$/\1/p' "$record")"
done | sort -u >"$licences/packages.txt"
cp "$toolchain/share/javascript/chart.js/LICENSE.md" "$licences/chart.js/"
cp -r "$toolchain"/*/sysroot/usr/share/licenses/glibc "$licences/"
# The licences of elfutils and of GCC's libraries are additions to this one, which their packages leave out.
cp "$toolchain"/licenses/binutils_impl_*/COPYING3 "$licences/GPL-3.0.txt"
chmod -R u=rwX,go=rX "$libraries" "$licences"
