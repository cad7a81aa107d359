#!/usr/bin/env bash
# Checks the size of the .tar.gz, what each of its files needs, and its licences.
# Usage: download_files.sh TARBALL PROGRAM_FOR_A_NEWER_GLIBC
set -euo pipefail
fail() { echo "FAILED: $*" >&2; exit 1; }
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
tar -xf "$1" -C "$scratch" --strip-components=1
cd "$scratch"

(($(stat -c %s "$1") < 25000000)) || fail "it is not under 25 MB"

# Prints the versions of glibc after 2.28 that a file asks for. Those with a name, such as GLIBC_ABI_DT_RELR, are later.
too_new() {
  readelf --version-info --wide "$1" | sed -n 's/.*Name: GLIBC_\([^ ]*\).*/\1/p' | cat - <(echo 2.28) | sort -uV |
    sed '1,/^2\.28$/d'
}
dynamic() { readelf --dynamic --wide "$2" | sed -n "s/.*($1).*\[\(.*\)\]/\1/p"; }
[[ -n $(too_new "$2") ]] || fail "the check passes $2, which was built for Debian 12"

checked=0
while read -r file; do
  [[ $(head -c 4 "$file" | tr -d '\0') == $'\177ELF' ]] || continue
  ((++checked))
  [[ -z $(too_new "$file") ]] || fail "$file needs glibc $(too_new "$file" | xargs)"
  for library in $(dynamic NEEDED "$file"); do
    [[ ! $library =~ ^(ld-linux-x86-64|lib(c|m|dl|pthread|rt))\.so ]] || continue
    [[ $file != ./libexec/* ]] || fail "$file runs in or beside users' jobs, but needs $library"
    [[ -f lib/paceline/$library ]] || fail "$file needs $library, which is not bundled"
  done
  for folder in $(dynamic 'R\(UN\)\?PATH' "$file" | tr : ' '); do
    [[ $file != ./libexec/* && $folder == \$ORIGIN* ]] || fail "$file looks for libraries in $folder"
  done
done < <(find . -type f)
((checked > 10)) || fail "only $checked programs and libraries were found"

licences=share/doc/paceline/licenses
for package in re2 simdjson elfutils libstdcxx libarchive eigen sysroot_linux-64; do
  grep -q "^$package-[0-9].*: ." $licences/packages.txt || fail "$package is not listed"
done
# SQLite is in the public domain.
while IFS=: read -r package _; do
  [[ $package == libsqlite-* || -n $(find "$licences/$package" -type f -size +0) ]] || fail "$package has no licence"
done <$licences/packages.txt
[[ -s $licences/chart.js/LICENSE.md && -s $licences/GPL-3.0.txt ]] || fail "a licence is missing"
