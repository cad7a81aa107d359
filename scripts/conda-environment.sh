#!/usr/bin/env bash
# Installs what the build needs from conda-forge, with no root, and prints the shell lines that make CMake use it.
# With `test`, it also installs what `make test` needs.
set -euo pipefail
here=$(realpath "$(dirname "$0")")
export PACELINE_CONDA=${PACELINE_CONDA:-${XDG_CACHE_HOME:-$HOME/.cache}/paceline/conda}
install_list() { "$here/install-conda.sh" "$here/packages/portable/$1.txt"; }

# conda-forge has no Chart.js, so it comes from its makers' npm package.
install_chart_js() {
  local folder=$PACELINE_CONDA/toolchain/share/javascript/chart.js release=3.9.1 authorities
  [[ ! -f $folder/chart.min.js ]] || return 0
  install_list npm
  mkdir -p "$folder"
  # Unlike micromamba, npm does not trust the system's certificate authorities, which a site's proxy may need.
  for authorities in /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt /etc/ssl/ca-bundle.pem; do
    [[ ! -f $authorities ]] || export NODE_EXTRA_CA_CERTS=${NODE_EXTRA_CA_CERTS:-$authorities}
  done
  if ! (cd "$folder" && PATH=$PACELINE_CONDA/npm/bin:$PATH npm pack --loglevel=error "chart.js@$release" >/dev/null); then
    echo "Chart.js is missing, and npm could not fetch it. Put chart.min.js and LICENSE.md of its release $release in $folder." >&2
    exit 1
  fi
  (cd "$folder" && cmake -E tar xf "chart.js-$release.tgz" && mv package/{LICENSE.md,dist/chart.min.js} . && rm -r package ./*.tgz)
  rm -rf "$PACELINE_CONDA/npm"
}

# The tests use two MPIs side by side, by the names that Debian gives their programs and libraries.
# Usage: install_mpi LIST SUFFIX SONAME DEBIAN_SONAME
install_mpi() {
  local prefix=$PACELINE_CONDA/$1 program
  install_list "$1"
  mkdir -p "$prefix"/debian/{bin,lib}
  ln -sf "$prefix/lib/$3" "$prefix/debian/lib/$4"
  # The library looks for those that it needs beside the link.
  env -u LD_LIBRARY_PATH ldd "$prefix/lib/$3" | while read -r _ _ needed _; do
    [[ $needed != "$prefix"/* ]] || ln -sf "$needed" "$prefix/debian/lib/"
  done
  for program in mpicc mpif90 mpirun; do
    # shellcheck disable=SC2016
    printf '#!/usr/bin/env bash\nPATH=$PATH:%q LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}%q exec %q "$@"\n' \
      "$prefix/bin" "$prefix/debian/lib" "$prefix/bin/$program" >"$prefix/debian/bin/$program.$2"
    chmod +x "$prefix/debian/bin/$program.$2"
    ln -sf "$program.$2" "$prefix/debian/bin/$program"
  done
}

install_list toolchain
install_list mongodb-client
PATH=$PACELINE_CONDA/toolchain/bin:$PATH install_chart_js
if [[ ${1:-} == test ]]; then
  install_list test-tools
  install_mpi open-mpi-4 openmpi libmpi.so.40 libmpi.so.40
  install_mpi mpich-4 mpich libmpi.so.12 libmpich.so.12
fi

printf 'export PACELINE_CONDA=%q CMAKE_TOOLCHAIN_FILE=%q\n' "$PACELINE_CONDA" "${here%/*}/cmake/Conda.cmake"
cat <<'END'
tools=$PACELINE_CONDA/toolchain/bin:$PACELINE_CONDA/test-tools/bin
tools=$tools:$PACELINE_CONDA/open-mpi-4/debian/bin:$PACELINE_CONDA/mpich-4/debian/bin
export PATH="$tools:$PATH" PACELINE_TEST_PATH="$tools:/usr/bin:/bin"
export LD_LIBRARY_PATH="$PACELINE_CONDA/open-mpi-4/debian/lib" PKG_CONFIG_PATH=
for name in toolchain mongodb-client open-mpi-4 mpich-4; do PKG_CONFIG_PATH=$PKG_CONFIG_PATH$PACELINE_CONDA/$name/lib/pkgconfig:; done
# A cluster's modules set these for the system's own compilers and libraries.
unset CFLAGS CXXFLAGS LDFLAGS CPATH C_INCLUDE_PATH CPLUS_INCLUDE_PATH LIBRARY_PATH LD_RUN_PATH CMAKE_PREFIX_PATH
END
