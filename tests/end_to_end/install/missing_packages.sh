#!/usr/bin/env bash
# Runs install-packages.sh on lists of its own, with a PATH that has no apt and no sudo.
# Usage: missing_packages.sh SOURCE
set -euo pipefail
fail() { echo "FAILED: $*" >&2; exit 1; }
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir -p "$scratch"/{bin,scripts/packages,prefix/include}
cp "$1/scripts/install-packages.sh" "$scratch/scripts"
cd "$scratch"
for program in bash dirname grep mkdir rm sed; do ln -s "$(command -v $program)" bin/; done
touch prefix/include/present.h
printf '%s\n' 'sed sed' 'optional' 'libpresent-dev include/present.h' >scripts/packages/build.txt
printf '%s\n' 'libabsent-dev include/absent.h # why' 'absent-bin absent' >scripts/packages/test.txt
provide() { env -u FROM PATH="$scratch/bin" CMAKE_PREFIX_PATH="$scratch/prefix" scripts/install-packages.sh "$@" 2>said; }

provide build || fail "it misses what is there: $(<said)"
if provide build test; then fail "it goes on without what is missing"; fi
[[ $(grep '^  ' said) == "  include/absent.h (in Debian's libabsent-dev)"$'\n'"  absent (in Debian's absent-bin)" ]] ||
  fail "it does not name exactly what is missing: $(<said)"
grep -q micromamba said || fail "it does not name the remedy"

# The real conda-environment.sh runs whenever the .tar.gz is built. Here it only tells what it was asked for.
install -m 755 /dev/null bin/micromamba
install -m 755 <(printf '%s\n' '#!/usr/bin/env bash' 'echo "asked=$*"') scripts/conda-environment.sh
mkdir build
touch build/CMakeCache.txt
provide build test || fail "it does not use micromamba: $(<said)"
[[ $(<build/conda.sh) == asked=test ]] || fail "the tests' packages were not asked for"
[[ ! -e build/CMakeCache.txt ]] || fail "the build keeps the system's compiler"
provide build
[[ $(<build/conda.sh) == asked=build ]] || fail "the choice of micromamba does not last"
